//! One sink's unacknowledged messages, without I/O.
//!
//! Invariants:
//! 1. A message leaves only by acknowledgement, or by a counted drop.
//! 2. Every unacknowledged id up to `saved` is on disk.
//! 3. `live` holds the unsent ids above `shelved`, in order. Those up to it are the backlog.
//! 4. At most one errand is out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use trundle_streams::Time;

use super::{Done, Errand, Id};
use crate::Message;

/// Half of the promised second, which leaves the other half to the disk.
const SAVE_AFTER: Duration = Duration::from_millis(500);
/// A burst or a hiccup shorter than this keeps its order. What waits longer yields to live data.
const LIVE_FOR: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The next page of backlog is fetched while this many are still in hand.
const PREFETCH_AT: usize = 256;
const MEMORY: usize = 1 << 20;
/// What may be held when memory is the only place left.
pub(super) const MEMORY_WITHOUT_DISK: usize = 8 << 20;

/// Stands for a message that is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(Id);

struct Entry {
    id: Id,
    at: Time,
    message: Message,
}

impl Entry {
    fn weight(&self) -> usize {
        self.message.payload.len() + self.message.topic.len() + size_of::<Self>()
    }
}

pub(super) struct Queue {
    live: VecDeque<Entry>,
    live_bytes: usize,
    backlog: VecDeque<Entry>,
    in_flight: BTreeMap<Id, Entry>,
    saved: Id,
    shelved: Id,
    /// The backlog has been read up to here.
    cursor: Id,
    /// Ids to delete, and when the first of them was acknowledged.
    acknowledged: (Vec<Id>, Time),
    /// Refused messages that are still in `in_flight`, until they are on disk.
    refused: BTreeSet<Id>,
    out: Option<Out>,
    /// When to try a failing disk again.
    retry_at: Option<Time>,
    closing: bool,
    /// Messages dropped because neither disk nor memory had room.
    pub(super) dropped: u64,
}

/// What must be remembered of the errand that is out.
struct Out {
    saving: Id,
    deleting: Vec<Id>,
    loading_after: Option<Id>,
}

impl Queue {
    pub(super) fn new() -> Self {
        Self {
            live: VecDeque::new(),
            live_bytes: 0,
            backlog: VecDeque::new(),
            in_flight: BTreeMap::new(),
            saved: -1,
            shelved: -1,
            cursor: Id::MIN,
            acknowledged: (Vec::new(), Time::ZERO),
            refused: BTreeSet::new(),
            out: None,
            retry_at: None,
            closing: false,
            dropped: 0,
        }
    }

    /// False while the disk works but has yet to catch up.
    pub(super) fn has_room(&self) -> bool {
        self.live_bytes < 2 * MEMORY || self.retry_at.is_some()
    }

    pub(super) fn push(&mut self, id: Id, message: Message, now: Time) {
        let entry = Entry {
            id,
            at: now,
            message,
        };
        self.live_bytes += entry.weight();
        self.live.push_back(entry);
        self.shelve(now);
        while self.live_bytes > MEMORY_WITHOUT_DISK && self.retry_at.is_some() {
            self.pop_live();
            self.dropped += 1;
        }
    }

    /// The next message to send: live ones first, then the backlog, each in order.
    pub(super) fn next(&mut self) -> Option<(Ticket, Message)> {
        let entry = self.pop_live().or_else(|| self.backlog.pop_front())?;
        let next = (Ticket(entry.id), entry.message.clone());
        self.in_flight.insert(entry.id, entry);
        Some(next)
    }

    pub(super) fn acknowledge(&mut self, Ticket(id): Ticket, now: Time) {
        let maybe_on_disk = self.out.as_ref().map_or(self.saved, |out| out.saving);
        if self.in_flight.remove(&id).is_some() && id <= maybe_on_disk {
            if self.acknowledged.0.is_empty() {
                self.acknowledged.1 = now;
            }
            self.acknowledged.0.push(id);
        }
    }

    /// Leaves a message that the far end refused on disk, where the next run finds it.
    pub(super) fn refuse(&mut self, Ticket(id): Ticket) {
        self.refused.insert(id);
        self.release_refused();
    }

    /// Takes back everything in flight, to be sent again.
    pub(super) fn rewind(&mut self) {
        for (id, entry) in mem::take(&mut self.in_flight).into_iter().rev() {
            if self.refused.contains(&id) {
                self.in_flight.insert(id, entry);
            } else if id > self.shelved {
                self.live_bytes += entry.weight();
                self.live.push_front(entry);
            } else {
                let first_owed = self.backlog.front().map_or(id, |entry| entry.id.min(id));
                self.cursor = self.cursor.min(first_owed - 1);
                self.backlog.clear();
            }
        }
    }

    /// Makes everything due at once, for a shutdown.
    pub(super) fn close(&mut self) {
        self.closing = true;
        self.retry_at = None;
    }

    /// Whether no live message waits to be sent or acknowledged.
    pub(super) fn is_caught_up(&self) -> bool {
        self.live.is_empty() && self.in_flight.len() <= self.refused.len()
    }

    /// Whether the disk has all that it can be given.
    pub(super) fn is_settled(&self) -> bool {
        self.out.is_none() && (self.retry_at.is_some() || self.write_due().is_none())
    }

    /// How many messages are held in memory alone.
    pub(super) fn unsaved_count(&self) -> usize {
        self.unsaved().count()
    }

    /// When [`errand`](Self::errand) next has something to do.
    pub(super) fn deadline(&self) -> Option<Time> {
        if self.out.is_some() {
            return None;
        }
        let shelve = self.live.front().filter(|entry| entry.id <= self.saved);
        let load = self.wants_page().then_some(Time::ZERO);
        [self.write_due(), load]
            .into_iter()
            .flatten()
            .map(|due| due.max(self.retry_at.unwrap_or_default()))
            .chain(shelve.map(|entry| entry.at + LIVE_FOR))
            .min()
    }

    /// The work that is due for the disk. Its result must come back through [`done`](Self::done).
    pub(super) fn errand(&mut self, now: Time) -> Option<Errand> {
        self.shelve(now);
        let write = self.write_due().is_some_and(|due| due <= now);
        let load = self.wants_page().then_some((self.cursor, self.shelved));
        let resting = self.retry_at.is_some_and(|at| now < at);
        if self.out.is_some() || resting || !(write || load.is_some()) {
            return None;
        }
        let save_due = self.closing || self.save_due().is_some_and(|due| due <= now);
        let unsaved = self.unsaved().filter(|_| save_due);
        let save: Vec<_> = unsaved
            .map(|entry| (entry.id, entry.message.clone()))
            .collect();
        let delete = mem::take(&mut self.acknowledged.0);
        self.out = Some(Out {
            saving: save.iter().map(|(id, _)| *id).fold(self.saved, Id::max),
            deleting: delete.clone(),
            loading_after: load.map(|(after, _)| after),
        });
        Some(Errand { save, delete, load })
    }

    pub(super) fn done(&mut self, done: Done, now: Time) {
        let Some(out) = self.out.take() else { return };
        let loaded = done.loaded.is_some();
        // A disk that can only be read still gives up its backlog at full speed.
        let failed = if out.loading_after.is_some() {
            !loaded
        } else {
            !done.written
        };
        let still_full = !done.written && self.live_bytes > MEMORY;
        self.retry_at = (failed || still_full).then_some(now + RETRY_AFTER);
        if done.written {
            self.saved = out.saving;
        } else {
            self.acknowledged.0.extend(out.deleting);
            self.acknowledged.1 = now;
        }
        // After a rewind the page may begin too late, and is read again.
        if let Some((page, covered)) = done
            .loaded
            .filter(|_| out.loading_after == Some(self.cursor))
        {
            self.cursor = covered;
            self.acknowledged.0.sort_unstable();
            let unsent = page.into_iter().filter(|(id, _)| {
                !self.in_flight.contains_key(id) && self.acknowledged.0.binary_search(id).is_err()
            });
            self.backlog.extend(unsent.map(|(id, message)| Entry {
                id,
                at: now,
                message,
            }));
        }
        self.shelve(now);
        self.release_refused();
    }

    /// Lets go of the refused messages that are saved, or that a failed disk cannot save.
    fn release_refused(&mut self) {
        let (saved, no_disk) = (self.saved, self.retry_at.is_some());
        for id in self.refused.extract_if(.., |id| *id <= saved || no_disk) {
            self.in_flight.remove(&id);
            self.dropped += u64::from(id > saved);
        }
    }

    /// Oldest first, because what is in flight left `live` from its front.
    fn unsaved(&self) -> impl Iterator<Item = &Entry> {
        let first_unsaved = self.live.partition_point(|entry| entry.id <= self.saved);
        let in_flight = self
            .in_flight
            .range(self.saved + 1..)
            .map(|(_, entry)| entry);
        in_flight.chain(self.live.range(first_unsaved..))
    }

    fn save_due(&self) -> Option<Time> {
        let oldest = self.unsaved().next()?;
        Some(if self.live_bytes > MEMORY {
            Time::ZERO
        } else {
            oldest.at + SAVE_AFTER
        })
    }

    fn write_due(&self) -> Option<Time> {
        let (ids, since) = &self.acknowledged;
        let delete_due = (!ids.is_empty()).then_some(*since + SAVE_AFTER);
        // A disk that has failed is tried until it works, even with nothing left to save.
        let retry = self.retry_at.filter(|_| !self.closing);
        let due = [self.save_due(), delete_due, retry]
            .into_iter()
            .flatten()
            .min()?;
        Some(if self.closing { Time::ZERO } else { due })
    }

    fn wants_page(&self) -> bool {
        let in_hand = || self.backlog.iter().map(Entry::weight).sum::<usize>();
        !self.closing
            && self.cursor < self.shelved
            && self.backlog.len() < PREFETCH_AT
            && in_hand() < MEMORY / 2
    }

    /// Lets go of saved messages that are stale or crowd memory, making them backlog.
    fn shelve(&mut self, now: Time) {
        while let Some(oldest) = self.live.front()
            && oldest.id <= self.saved
            && (now >= oldest.at + LIVE_FOR || self.live_bytes > MEMORY / 2)
        {
            self.shelved = oldest.id;
            self.pop_live();
        }
    }

    fn pop_live(&mut self) -> Option<Entry> {
        let entry = self.live.pop_front()?;
        self.live_bytes -= entry.weight();
        Some(entry)
    }
}
