//! What the feeds of a stream share during one turn.

use std::cell::Cell;
use std::task::{Context, Waker};

use super::Step;
use crate::Time;

/// One pass over a stream: its clock reading, its share of work, and the ways to ask for the next.
pub struct Turn<'a> {
    pub(super) waker: &'a Waker,
    pub(super) number: u64,
    pub(super) now: Time,
    pub(super) slice: usize,
    pub(super) again: Cell<bool>,
    pub(super) deadline: Cell<Option<Time>>,
}

impl<'a> Turn<'a> {
    /// The time since the run began, as read at the start of this turn.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// How many elements a source may emit before it has to [`pause`](Self::pause).
    #[inline]
    pub fn slice(&self) -> usize {
        self.slice
    }

    /// Asks for another turn at once, and gives way until then.
    #[inline]
    pub fn pause(&self) -> Step {
        self.again();
        Step::Waiting
    }

    /// Whether `time` has come. If not, there will be a turn when it has.
    pub fn has_reached(&self, time: Time) -> bool {
        if time > self.now {
            let earliest = self.deadline.get().map_or(time, |other| other.min(time));
            self.deadline.set(Some(earliest));
        }
        time <= self.now
    }

    /// The context in which to poll futures, whose wake-up brings another turn.
    #[inline]
    pub fn context(&self) -> Context<'a> {
        Context::from_waker(self.waker)
    }

    #[inline]
    pub(crate) fn waker(&self) -> &'a Waker {
        self.waker
    }

    #[inline]
    pub(crate) fn again(&self) {
        self.again.set(true);
    }

    #[inline]
    pub(crate) fn number(&self) -> u64 {
        self.number
    }
}
