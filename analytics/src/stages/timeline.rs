//! One key's sense of time. Each key has its own, because each device has its own clock.

use std::time::Duration;

use trundle_streams::Time;

use super::{At, Due, Stamp};

/// A step back of up to this much is items changing places, not the clock being set.
const JITTER: Duration = Duration::from_secs(1);
/// How long to allow for items that are still on their way.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Timeline {
    /// The furthest that the clock has got since it last stepped back.
    pub latest: Time,
    steady: Time,
    on_event_time: bool,
    /// When the last item came, and the one before it, on the driver's clock.
    pub seen: Time,
    seen_before: Time,
}

impl Timeline {
    pub fn new(first: Stamp, now: Time) -> Self {
        Self {
            latest: first.event.unwrap_or(first.arrived),
            steady: Time::ZERO,
            on_event_time: first.event.is_some(),
            seen: now,
            seen_before: now,
        }
    }

    #[inline]
    pub fn mark_seen(&mut self, now: Time) {
        self.seen_before = std::mem::replace(&mut self.seen, now);
    }

    /// Moves on to an item's time, believing it even if it is a step back.
    #[inline]
    pub fn follow(&mut self, stamp: Stamp) -> At {
        if let Some(time) = stamp.event.filter(|time| self.is_step_back(*time)) {
            self.latest = time;
        }
        self.place(stamp)
    }

    /// Moves on to an item's time, if that is forwards.
    #[inline]
    pub fn place(&mut self, stamp: Stamp) -> At {
        let clock = stamp.event.unwrap_or(stamp.arrived.max(self.latest));
        let ahead = clock.as_nanos().saturating_sub(self.latest.as_nanos());
        let exact = Time::from_nanos(self.steady.as_nanos().saturating_add(ahead));
        (self.latest, self.steady) = (self.latest.max(clock), self.steady.max(exact));
        self.on_event_time = stamp.event.is_some();
        At {
            stamp,
            clock,
            steady: self.steady,
            exact,
        }
    }

    #[inline]
    pub fn is_step_back(&self, time: Time) -> bool {
        time < self.latest && self.latest - time > JITTER
    }

    /// Whether `time` is more than `span` beyond what the wait for its item explains.
    #[inline]
    pub fn is_leap(&self, time: Time, span: Duration) -> bool {
        time > self.latest + (self.seen - self.seen_before) + span.max(GRACE)
    }

    /// Whether wild leaps have used up so much of the range of `steady` that it must start over.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.steady.as_nanos() > i64::MAX / 2
    }

    /// When `due` comes on the driver's clock.
    pub fn deadline(&self, due: Due) -> Time {
        match due {
            Due::At(time) if self.on_event_time => self.seen + (time - self.latest) + GRACE,
            Due::At(time) => time,
            Due::WhenQuiet => {
                self.seen + (self.seen - self.seen_before).saturating_mul(3).max(GRACE)
            }
        }
    }

    /// Keeps items that arrived before `due`, but are handled after it, out of the closed window.
    pub fn pass(&mut self, due: Due) {
        if let (Due::At(arrived), false) = (due, self.on_event_time) {
            self.place(Stamp {
                arrived,
                event: None,
            });
        }
    }
}
