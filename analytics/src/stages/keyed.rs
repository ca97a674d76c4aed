//! Runs a rule for each key, with caps and timers.

use std::borrow::Borrow;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use trundle_streams::{Stage, Time};

use super::lane::Lane;
use super::table::Table;
use super::timeline::Timeline;
use super::{At, EventTime, Ledger, Locate, Outbox, Rule};

/// With no idle time set, a key silent for this long gives way when there is no room for a new one.
const GIVES_WAY_AFTER: Duration = Duration::from_secs(600);

/// A stage that applies a [`Rule`] to each key's items separately.
///
/// **Emits** what the rule does. An item whose new key finds no room is dropped and counted.
/// **Finishes** by flushing each key, in order of first appearance.
pub struct Keyed<T, R: Rule<T>, L: Locate<T>> {
    rule: R,
    locate: L,
    uses_time: bool,
    lanes: Table<L::Key, Lane<T, R>>,
    /// Lanes by index, each no later than its true deadline.
    alarms: BTreeSet<(Time, usize)>,
    /// The earliest that looking for idle keys is worth its cost.
    next_sweep: Time,
    outbox: Outbox<R::Out>,
}

impl<T, R: Rule<T>, L: Locate<T>> Keyed<T, R, L> {
    /// Applies `rule` per key, within the caps of `ledger`.
    pub fn new(rule: R, locate: L, ledger: Ledger) -> Self {
        Self {
            uses_time: rule.uses_time(),
            rule,
            locate,
            lanes: Table::default(),
            alarms: BTreeSet::new(),
            next_sweep: Time::from_nanos(i64::MIN),
            outbox: Outbox {
                queue: VecDeque::new(),
                ledger,
            },
        }
    }

    /// A fresh stage that goes by the time in each item instead of its arrival.
    pub fn event_time<F: FnMut(&T) -> Time>(self, time: F) -> Keyed<T, R, EventTime<L, F>> {
        Keyed::new(self.rule, EventTime(self.locate, time), self.outbox.ledger)
    }

    /// A fresh stage that keeps to the caps of `ledger` and reports to it.
    #[must_use]
    pub fn with_ledger(self, ledger: &Ledger) -> Self {
        Self::new(self.rule, self.locate, ledger.clone())
    }

    fn key_idle(&self) -> Option<Duration> {
        self.outbox
            .ledger
            .caps()
            .key_idle
            .filter(|_| self.locate.is_keyed())
    }

    #[cold]
    fn open_lane(&mut self, key: L::Key, item: &T, now: Time) -> Option<usize> {
        let caps = *self.outbox.ledger.caps();
        if self.lanes.len() >= caps.keys || self.outbox.ledger.is_full() {
            self.sweep(caps.key_idle.unwrap_or(GIVES_WAY_AFTER), now);
        }
        if self.lanes.len() >= caps.keys {
            self.outbox
                .ledger
                .count_dropped("a new key found no room: max_keys is reached");
            return None;
        }
        if let (Some(idle), true) = (caps.key_idle, self.lanes.len() == 0) {
            self.next_sweep = now + idle;
        }
        self.outbox.ledger.edit().keys += 1;
        let lane = Lane::new(&self.rule, self.locate.stamp(item, now), now);
        Some(self.lanes.insert(key, lane))
    }

    /// Forgets the keys that have been silent for `idle`.
    fn sweep(&mut self, idle: Duration, now: Time) {
        if now < self.next_sweep {
            return;
        }
        // A key is not idle while its window of time is still open.
        let idle = idle.max(self.rule.span().unwrap_or_default());
        let mut oldest = now;
        self.lanes.retain(|lane| {
            let keep = now - lane.timeline.seen < idle;
            if keep {
                oldest = oldest.min(lane.timeline.seen);
            } else {
                lane.discard(&mut self.rule, &mut self.outbox);
                self.outbox.ledger.edit().keys -= 1;
            }
            keep
        });
        self.next_sweep = (oldest + idle).max(now + idle / 16);
        let lanes = self.lanes.values_mut().enumerate();
        self.alarms = lanes
            .filter_map(|(index, lane)| Some((lane.alarm?, index)))
            .collect();
    }

    #[inline(never)]
    fn push_in_time(&mut self, index: usize, item: T, now: Time) -> Option<R::Out> {
        let (lane, stamp) = (&mut self.lanes[index], self.locate.stamp(&item, now));
        if lane.timeline.is_spent() {
            lane.discard(&mut self.rule, &mut self.outbox);
            (lane.state, lane.timeline) = (self.rule.start(), Timeline::new(stamp, now));
        }
        lane.timeline.mark_seen(now);
        let out = lane.push(&mut self.rule, item, stamp, &mut self.outbox);
        self.arm(index);
        out
    }

    /// Makes sure that a lane's alarm rings no later than its deadline.
    #[inline]
    fn arm(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let Some(due) = lane.due(&self.rule) else {
            return;
        };
        let deadline = lane.timeline.deadline(due);
        if lane.alarm.is_none_or(|alarm| deadline < alarm) {
            if let Some(alarm) = lane.alarm.replace(deadline) {
                self.alarms.remove(&(alarm, index));
            }
            self.alarms.insert((deadline, index));
        }
    }
}

impl<T, R: Rule<T>, L: Locate<T>> Stage<T> for Keyed<T, R, L> {
    type Out = R::Out;

    #[inline(always)]
    fn push(&mut self, item: T, now: Time) -> Option<R::Out> {
        let found = match self.locate.key(&item) {
            Some(key) => self
                .lanes
                .find(key.borrow())
                .ok_or_else(|| key.borrow().clone()),
            None => return self.outbox.reject(),
        };
        let index = found.map_or_else(|key| self.open_lane(key, &item, now), Some)?;
        let out = if self.uses_time {
            self.push_in_time(index, item, now)
        } else {
            let lane = &mut self.lanes[index];
            lane.timeline.seen = now;
            lane.apply(&mut self.rule, item, At::default(), &mut self.outbox)
        };
        if self.outbox.queue.is_empty() {
            return out;
        }
        self.outbox.emit_some(out);
        self.pull(now)
    }

    #[inline]
    fn pull(&mut self, _now: Time) -> Option<R::Out> {
        self.outbox.queue.pop_front()
    }

    fn deadline(&self) -> Option<Time> {
        let expires = self.key_idle().is_some() && self.lanes.len() > 0;
        let alarm = self.alarms.first().map(|(alarm, _)| *alarm);
        alarm
            .into_iter()
            .chain(expires.then_some(self.next_sweep))
            .min()
    }

    fn timer(&mut self, now: Time) {
        while let Some(&(_, index)) = self.alarms.first().filter(|(alarm, _)| *alarm <= now) {
            self.alarms.pop_first();
            let lane = &mut self.lanes[index];
            lane.alarm = None;
            match lane
                .due(&self.rule)
                .filter(|due| lane.timeline.deadline(*due) <= now)
            {
                Some(_) if lane.suspect.is_some() => lane.acquit(&mut self.rule, &mut self.outbox),
                Some(due) => {
                    lane.close(&mut self.rule, &mut self.outbox);
                    lane.timeline.pass(due);
                    continue;
                }
                None => {}
            }
            self.arm(index);
        }
        if let Some(idle) = self.key_idle() {
            self.sweep(idle, now);
        }
    }

    fn finish(&mut self, _now: Time) {
        for lane in self.lanes.values_mut() {
            lane.close(&mut self.rule, &mut self.outbox);
            lane.alarm = None;
        }
        self.alarms.clear();
    }
}
