//! The synchronous form in which every single-input operator is written once.

use crate::Time;

/// An operator without I/O, clock or threads.
///
/// Whoever drives a stage calls [`pull`](Self::pull) until it gives `None` after each
/// [`push`](Self::push), [`timer`](Self::timer) and [`finish`](Self::finish), before the next
/// of them. `now` never goes backwards.
pub trait Stage<In> {
    /// What the stage emits.
    type Out;

    /// Takes one element and returns its first output, if it has one.
    fn push(&mut self, item: In, now: Time) -> Option<Self::Out>;

    /// The next output still owed.
    #[inline]
    fn pull(&mut self, _now: Time) -> Option<Self::Out> {
        None
    }

    /// When [`timer`](Self::timer) should next be called.
    #[inline]
    fn deadline(&self) -> Option<Time> {
        None
    }

    /// Tells the stage that time has passed. It may be called early.
    #[inline]
    fn timer(&mut self, _now: Time) {}

    /// Tells the stage that no more input will come, so that it gives up what it holds.
    #[inline]
    fn finish(&mut self, _now: Time) {}
}
