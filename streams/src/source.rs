//! Where streams begin.

mod ticks;

use std::pin::Pin;
use std::task::Poll;
use std::{mem, vec};

use futures::Stream;
use futures::stream::{Once, once};

use crate::{
    ActorPublisher, ActorSubscriber, Feed, Overflow, RequestStrategy, Source, Step, Turn, edge,
};

/// Emits up to a slice of what `next` gives.
#[inline(always)]
fn pour<T>(
    turn: &Turn,
    out: &mut impl FnMut(T) -> bool,
    mut next: impl FnMut() -> Result<T, Step>,
) -> Step {
    for _ in 0..turn.slice() {
        match next().map(&mut *out) {
            Ok(true) => {}
            Ok(false) => return Step::Full,
            Err(step) => return step,
        }
    }
    turn.pause()
}

#[derive(Clone)]
pub struct Iter<I>(I);

impl<I: Iterator> Feed for Iter<I> {
    type Item = I::Item;

    #[inline]
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(I::Item) -> bool) -> Step {
        pour(turn, out, || self.0.next().ok_or(Step::COMPLETED))
    }
}

#[derive(Clone)]
pub struct Polled<S>(Pin<Box<S>>);

impl<S: Stream> Feed for Polled<S> {
    type Item = S::Item;

    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(S::Item) -> bool) -> Step {
        pour(turn, out, || {
            match self.0.as_mut().poll_next(&mut turn.context()) {
                Poll::Ready(item) => item.ok_or(Step::COMPLETED),
                Poll::Pending => Err(Step::Waiting),
            }
        })
    }
}

/// The inside of a source that reads an edge. An edge has one reader, so this is not `Clone`.
pub struct Edge<T> {
    subscriber: ActorSubscriber<T>,
    /// The subscriber's batch, in a form that is quicker to go through than a ring.
    batch: vec::IntoIter<T>,
}

impl<T> Edge<T> {
    /// Gives the subscriber its allocation back, with whatever is left in it.
    fn return_batch(&mut self) {
        self.subscriber.batch = mem::take(&mut self.batch).collect();
    }
}

impl<T> Feed for Edge<T> {
    type Item = T;

    #[inline]
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(T) -> bool) -> Step {
        let mut left = turn.slice();
        loop {
            let count = left.min(self.batch.len());
            left -= count;
            if !self.batch.by_ref().take(count).all(&mut *out) {
                return Step::Full;
            }
            if self.batch.len() == 0 {
                self.return_batch();
                let filled = self.subscriber.poll_fill(&turn.context());
                self.batch = Vec::from(mem::take(&mut self.subscriber.batch)).into_iter();
                match filled {
                    Poll::Ready(None) => {}
                    Poll::Ready(Some(end)) => return Step::Ended(end),
                    Poll::Pending => return Step::Waiting,
                }
            }
            if left == 0 {
                return turn.pause();
            }
        }
    }
}

impl<T> Drop for Edge<T> {
    fn drop(&mut self) {
        self.return_batch();
    }
}

impl<I: Iterator> Source<Iter<I>> {
    /// Emits the items of an iterator on demand, and completes after the last.
    ///
    /// The iterator must not block. Send from a thread into a [`queue`](Source::queue) instead.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// assert_eq!(Source::iter(1..=3).collect().await?, [1, 2, 3]);
    /// # }
    /// ```
    pub fn iter(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self(Iter(items.into_iter()))
    }
}

impl<S: Stream> Source<Polled<S>> {
    /// Polls a [`Stream`] while there is demand, and completes when it ends.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let beeps = Source::stream(futures::stream::repeat("beep"));
    /// assert_eq!(beeps.first().await?, Some("beep"));
    /// # }
    /// ```
    pub fn stream(stream: S) -> Self {
        Self(Polled(Box::pin(stream)))
    }
}

impl<Fut: Future> Source<Polled<Once<Fut>>> {
    /// Starts a future at the first demand, emits its value and completes.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// assert_eq!(Source::future(async { 7 }).collect().await?, [7]);
    /// # }
    /// ```
    pub fn future(future: Fut) -> Self {
        Self::stream(once(future))
    }
}

impl<T: Send + 'static> Source<Edge<T>> {
    /// A queue that an actor, a task or a thread pushes into, and the source that reads it.
    ///
    /// The queue holds `capacity` elements and then follows `overflow`. The source takes them in
    /// batches of up to as many again. It completes once every clone of the publisher is dropped.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (queue, source) = Source::queue(2, Overflow::DropOldest);
    /// queue.push_all([1, 2, 3]);
    /// assert_eq!(queue.stats().dropped, 1);
    /// drop(queue);
    /// assert_eq!(source.collect().await?, [2, 3]);
    /// # }
    /// ```
    pub fn queue(capacity: usize, overflow: Overflow) -> (ActorPublisher<T>, Self) {
        let (publisher, subscriber) = edge(capacity, overflow, RequestStrategy::window(capacity));
        (publisher, Self::subscriber(subscriber))
    }

    /// Reads the far end of an actor's edge, or of any [`Publisher`](crate::Publisher), and ends
    /// as that does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (publisher, subscriber) = edge(8, Overflow::Fail, RequestStrategy::OneByOne);
    /// publisher.push("ready");
    /// assert_eq!(Source::subscriber(subscriber).first().await?, Some("ready"));
    /// # }
    /// ```
    pub fn subscriber(mut subscriber: ActorSubscriber<T>) -> Self {
        let batch = Vec::from(mem::take(&mut subscriber.batch)).into_iter();
        Self(Edge { subscriber, batch })
    }
}
