//! The synchronous form in which every single-input operator is written once.
//!
//! Each function here makes the stage behind the [`Source`](crate::Source) method of its name.

mod count;
mod detached;
mod group;
mod keyed;
mod then;
mod timed;
mod transform;

pub use count::*;
pub use detached::*;
pub use group::*;
pub use keyed::*;
pub use then::Then;
pub use timed::*;
pub use transform::*;

use crate::{Error, Time};

/// Whether a stage takes input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    /// It takes the next element.
    Open,
    /// It takes none, and does not end, until a timer or a pull has made room.
    Wait,
    /// It takes no more, and ends once it has been pulled dry.
    Closed,
}

/// An operator without I/O, clock or threads.
///
/// Whoever drives a stage calls [`pull`](Self::pull) until it gives `None` after each
/// [`push`](Self::push), [`timer`](Self::timer) and [`finish`](Self::finish), before the next
/// of them. `now` never goes backwards. Elements are pushed only while [`intake`](Self::intake)
/// is open. Most stages need only `push`.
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

    /// Tells the stage when its stream starts, before any other call.
    #[inline]
    fn start(&mut self, _now: Time) {}

    /// Whether the stage takes input. This is how it backpressures or completes early.
    #[inline]
    fn intake(&self) -> Intake {
        Intake::Open
    }

    /// The error with which a closed stage fails its stream.
    #[inline]
    fn failure(&self) -> Option<Error> {
        None
    }

    /// An output that is not owed, for demand that no input meets. Only a detached stage is asked.
    #[inline]
    fn extra(&mut self, _now: Time) -> Option<Self::Out> {
        None
    }

    /// Fuses `next` behind this stage, with no buffer or dynamic call between them.
    ///
    /// ```
    /// use trundle_streams::{Stage, Time, stage};
    ///
    /// let mut halves = stage::filter(|n: &u32| n % 2 == 0).then(stage::map(|n| n / 2));
    /// assert_eq!(halves.push(3, Time::ZERO), None);
    /// assert_eq!(halves.push(8, Time::ZERO), Some(4));
    /// ```
    fn then<B: Stage<Self::Out>>(self, next: B) -> Then<In, Self, B>
    where
        Self: Sized,
    {
        Then::new(self, next)
    }
}

impl<In, S: Stage<In> + ?Sized> Stage<In> for Box<S> {
    type Out = S::Out;

    fn push(&mut self, item: In, now: Time) -> Option<S::Out> {
        (**self).push(item, now)
    }

    fn pull(&mut self, now: Time) -> Option<S::Out> {
        (**self).pull(now)
    }

    fn deadline(&self) -> Option<Time> {
        (**self).deadline()
    }

    fn timer(&mut self, now: Time) {
        (**self).timer(now);
    }

    fn finish(&mut self, now: Time) {
        (**self).finish(now);
    }

    fn start(&mut self, now: Time) {
        (**self).start(now);
    }

    fn intake(&self) -> Intake {
        (**self).intake()
    }

    fn failure(&self) -> Option<Error> {
        (**self).failure()
    }

    fn extra(&mut self, now: Time) -> Option<S::Out> {
        (**self).extra(now)
    }
}

impl Intake {
    /// Closed if `closed`, and otherwise open.
    #[inline]
    pub fn closed_if(closed: bool) -> Self {
        if closed { Self::Closed } else { Self::Open }
    }

    /// Waiting if `full`, and otherwise open.
    #[inline]
    pub fn wait_if(full: bool) -> Self {
        if full { Self::Wait } else { Self::Open }
    }
}
