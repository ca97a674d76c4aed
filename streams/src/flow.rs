//! Blueprints: sources, flows, and how they are joined.

use std::marker::PhantomData;

use crate::engine::{Detached, Drive, Operated, Operator, Staged, Via};
use crate::{Feed, Sink, Stage, Step, Turn};

/// A description of a stream, which does nothing until it has been ended in a [`Sink`] and run.
///
/// It is [`Clone`] if its parts are, and each clone runs from the start with state of its own.
#[derive(Clone)]
#[must_use = "a source does nothing until it is run"]
pub struct Source<F>(pub(crate) F);

/// A chain of operators that has no source yet. It has all the operators of a [`Source`].
///
/// ```
/// # trundle_streams::doctest! {
/// let odd_squares = Flow::new().filter(|n: &u32| n % 2 == 1).map(|n| n * n);
/// assert_eq!(Source::iter(1..4).via(odd_squares.clone()).collect().await?, [1, 9]);
/// assert_eq!(Source::iter(4..6).via(odd_squares).collect().await?, [25]);
/// # }
/// ```
pub type Flow<F> = Source<F>;

/// The open end of a [`Flow`].
pub struct Inlet<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<T> Feed for Inlet<T> {
    type Item = T;

    fn feed(&mut self, _: &Turn, _: &mut impl FnMut(T) -> bool) -> Step {
        // The condition names `T`, so that it is evaluated only in a program that runs a flow.
        const {
            let runs = size_of::<T>() == usize::MAX;
            assert!(runs, "a flow needs a source, given with `via` or `to`");
        }
        Step::COMPLETED
    }
}

impl<T> Flow<Inlet<T>> {
    /// The flow that changes nothing, to which operators are added.
    pub fn new() -> Self {
        Self(Inlet(PhantomData))
    }
}

impl<T> Default for Flow<Inlet<T>> {
    fn default() -> Self {
        Self::new()
    }
}

/// The inside of a [`Flow`] whose open end fits the feed `Up`.
pub trait Plug<Up> {
    /// The same operators with `Up` in place of the open end.
    type Plugged;

    /// Puts `up` in place of the open end.
    fn plug(self, up: Up) -> Self::Plugged;
}

impl<Up: Feed> Plug<Up> for Inlet<Up::Item> {
    type Plugged = Up;

    fn plug(self, up: Up) -> Up {
        up
    }
}

impl<Up, F: Plug<Up>, Op> Plug<Up> for Via<F, Op> {
    type Plugged = Via<F::Plugged, Op>;

    fn plug(self, up: Up) -> Self::Plugged {
        let (flow, op) = self.into_parts();
        Via::new(flow.plug(up), op)
    }
}

trait DynFeed<T>: Send {
    fn feed_dyn(&mut self, turn: &Turn, out: &mut dyn FnMut(T) -> bool) -> Step;
    fn tend_dyn(&mut self, turn: &Turn);
}

impl<F: Feed + Send> DynFeed<F::Item> for F {
    fn feed_dyn(&mut self, turn: &Turn, mut out: &mut dyn FnMut(F::Item) -> bool) -> Step {
        self.feed(turn, &mut out)
    }

    fn tend_dyn(&mut self, turn: &Turn) {
        self.tend(turn);
    }
}

/// The inside of a source whose type has been erased by [`Source::boxed`].
pub struct Boxed<T>(Box<dyn DynFeed<T>>);

impl<T> Feed for Boxed<T> {
    type Item = T;

    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(T) -> bool) -> Step {
        (*self.0).feed_dyn(turn, out)
    }

    fn tend(&mut self, turn: &Turn) {
        (*self.0).tend_dyn(turn);
    }
}

/// Makes a source of a [`Feed`] of your own.
impl<F: Feed> From<F> for Source<F> {
    fn from(feed: F) -> Self {
        Self(feed)
    }
}

impl<F: Feed> Source<F> {
    /// Continues through `flow`.
    pub fn via<P: Plug<F>>(self, flow: Flow<P>) -> Source<P::Plugged> {
        Source(flow.0.plug(self.0))
    }

    /// Ends in `sink`, which was made from a [`Flow`].
    pub fn to<P: Plug<F>>(self, sink: Sink<P>) -> Sink<P::Plugged> {
        Sink(sink.0.plug(self.0))
    }

    /// Continues through any [`Stage`], such as one of your own.
    ///
    /// - **Emits** what the stage does.
    /// - **Backpressures** when downstream does, or while the stage's intake waits.
    /// - **Completes** when upstream does or the stage closes, once the stage is dry. A failure
    ///   upstream is passed on without a call to [`Stage::finish`].
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// struct Changes(Option<u8>);
    ///
    /// impl Stage<u8> for Changes {
    ///     type Out = u8;
    ///
    ///     fn push(&mut self, item: u8, _now: Time) -> Option<u8> {
    ///         (self.0.replace(item) != Some(item)).then_some(item)
    ///     }
    /// }
    ///
    /// assert_eq!(Source::iter([1, 1, 2]).stage(Changes(None)).collect().await?, [1, 2]);
    /// # }
    /// ```
    pub fn stage<S: Stage<F::Item>>(self, stage: S) -> Staged<F, S> {
        self.operate(Drive::new(stage))
    }

    /// As [`stage`](Self::stage), but the stage is also pushed to while it owes output.
    ///
    /// It must return `None` from `push` and bound what it holds. It is finished after a failure
    /// upstream too, so that what it holds leaves first.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let buffer = stage::buffer(2, Overflow::DropNewest);
    /// let dropped = buffer.dropped();
    /// let slow = Source::iter(1..=9).detached(buffer).throttle(1, Duration::from_secs(1));
    /// assert_eq!(slow.collect().await?, [1, 2, 3]);
    /// assert_eq!(dropped.load(std::sync::atomic::Ordering::Relaxed), 6);
    /// # }
    /// ```
    pub fn detached<S: Stage<F::Item>>(self, stage: S) -> Detached<F, S> {
        self.operate(Drive::new(stage))
    }

    /// Erases the source's type, at the cost of one dynamic call for each element.
    pub fn boxed(self) -> Source<Boxed<F::Item>>
    where
        F: Send + 'static,
    {
        Source(Boxed(Box::new(self.0)))
    }

    pub(crate) fn operate<Op: Operator<F>>(self, op: Op) -> Operated<F, Op> {
        Source(Via::new(self.0, op))
    }
}
