//! Thinning a stream to a rate.

use std::time::Duration;

use trundle_streams::{Stage, Time};

/// Each period, takes the newest unseen item.
///
/// **Emits** an item at once if a period has passed since the last, and otherwise the newest when
/// it has. No timer runs while nothing waits. **Finishes** by emitting the item that waits.
#[derive(Clone, Debug)]
pub struct Period<T> {
    period: Duration,
    last: Option<Time>,
    newest: Option<T>,
    due: bool,
}

impl<T> Period<T> {
    /// With a period of zero, every item passes.
    pub fn new(period: Duration) -> Self {
        Self {
            period,
            last: None,
            newest: None,
            due: false,
        }
    }

    /// Changes the period, counting from the last output.
    pub fn set(&mut self, period: Duration) {
        self.period = period;
    }

    /// Whether an item waits for its turn.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.newest.is_some()
    }
}

impl<T> Stage<T> for Period<T> {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, now: Time) -> Option<T> {
        if self.newest.is_none() && self.last.is_none_or(|last| now >= last + self.period) {
            self.last = Some(now);
            return Some(item);
        }
        self.newest = Some(item);
        self.timer(now);
        self.pull(now)
    }

    #[inline]
    fn pull(&mut self, _now: Time) -> Option<T> {
        let due = std::mem::take(&mut self.due);
        self.newest.take_if(|_| due)
    }

    fn deadline(&self) -> Option<Time> {
        self.newest.as_ref().and(Some(self.last? + self.period))
    }

    fn timer(&mut self, now: Time) {
        if let Some(tick) = self.deadline().filter(|tick| *tick <= now) {
            // A slightly late timer keeps the beat, but missed ticks are not made up for.
            self.last = Some(if now - tick < self.period { tick } else { now });
            self.due = true;
        }
    }

    fn finish(&mut self, _now: Time) {
        self.due = true;
    }
}
