//! Sinks that end in edges, from which actors or other streams read.

use std::task::Waker;

use crate::engine::{Operator, Upstream};
use crate::sink::Drained;
use crate::{ActorPublisher, Error, Feed, Source, Step, Turn};

/// An edge that is failed if it is dropped before its end, so a cut stream never looks complete.
pub struct Branch<T> {
    pub(super) edge: ActorPublisher<T>,
    /// Elements chosen for this branch from the current batch.
    pub(super) chosen: Vec<T>,
}

impl<T> Branch<T> {
    pub(super) fn new(edge: ActorPublisher<T>) -> Self {
        let chosen = Vec::new();
        Self { edge, chosen }
    }

    pub(super) fn send_chosen(&mut self) {
        if !self.chosen.is_empty() {
            self.edge.push_granted(self.chosen.drain(..));
        }
    }
}

impl<T> Drop for Branch<T> {
    fn drop(&mut self) {
        self.edge.fail(Error::Cancelled);
    }
}

/// One or more branches, and the rule by which they share elements.
pub trait Ports<T> {
    /// How many elements may be sent now, or `None` when nobody will read again.
    fn room(&mut self, waker: &Waker) -> Option<usize>;

    /// Empties `batch` into the branches.
    fn send(&mut self, batch: &mut Vec<T>) -> Result<(), Error>;

    fn end(&mut self, end: &Result<(), Error>);
}

impl<T> Ports<T> for Branch<T> {
    fn room(&mut self, waker: &Waker) -> Option<usize> {
        let room = self.edge.watch_room(waker)?;
        Some(if self.edge.backpressures() {
            room
        } else {
            usize::MAX
        })
    }

    fn send(&mut self, batch: &mut Vec<T>) -> Result<(), Error> {
        self.edge.push_granted(batch.drain(..));
        Ok(())
    }

    fn end(&mut self, end: &Result<(), Error>) {
        match end {
            Ok(()) => self.edge.complete(),
            Err(error) => self.edge.fail(error.clone()),
        }
    }
}

pub struct Unzip<A, B>(Branch<A>, Branch<B>);

impl<A, B> Ports<(A, B)> for Unzip<A, B> {
    fn room(&mut self, waker: &Waker) -> Option<usize> {
        self.0
            .room(waker)
            .into_iter()
            .chain(self.1.room(waker))
            .min()
    }

    fn send(&mut self, batch: &mut Vec<(A, B)>) -> Result<(), Error> {
        for (a, b) in batch.drain(..) {
            self.0.chosen.push(a);
            self.1.chosen.push(b);
        }
        self.0.send_chosen();
        self.1.send_chosen();
        Ok(())
    }

    fn end(&mut self, end: &Result<(), Error>) {
        self.0.end(end);
        self.1.end(end);
    }
}

pub struct Route<T, G>(Vec<Branch<T>>, G);

impl<T, G: FnMut(&T) -> usize> Ports<T> for Route<T, G> {
    fn room(&mut self, waker: &Waker) -> Option<usize> {
        self.0.iter_mut().filter_map(|b| b.room(waker)).min()
    }

    fn send(&mut self, batch: &mut Vec<T>) -> Result<(), Error> {
        let routed = batch.drain(..).try_for_each(|item| {
            let index = self.1(&item);
            let branch = self.0.get_mut(index).ok_or(Error::NoBranch(index))?;
            branch.chosen.push(item);
            Ok(())
        });
        self.0.iter_mut().for_each(Branch::send_chosen);
        routed
    }

    fn end(&mut self, end: &Result<(), Error>) {
        self.0.iter_mut().for_each(|branch| branch.end(end));
    }
}

/// Takes as much as its ports have room for, and hands it over as one batch.
pub struct FanOut<T, P> {
    ports: P,
    batch: Vec<T>,
}

impl<F: Feed, P: Ports<F::Item>> Operator<F> for FanOut<F::Item, P> {
    type Out = ();

    #[inline]
    fn feed(&mut self, up: &mut Upstream<F>, turn: &Turn, _: &mut impl FnMut(()) -> bool) -> Step {
        let Self { ports, batch } = self;
        let mut step = match ports.room(turn.waker()) {
            None => Step::COMPLETED,
            Some(0) => Step::Waiting,
            Some(room) => {
                // A local that cannot grow in the loop keeps its length in a register.
                let (mut filling, most) = (std::mem::take(batch), room.min(turn.slice() + 1));
                filling.reserve(most);
                let step = up.feed(turn, &mut |item| {
                    assert!(filling.len() != filling.capacity(), "fed past demand");
                    filling.push(item);
                    filling.len() < most
                });
                *batch = filling;
                step
            }
        };
        if !batch.is_empty()
            && let Err(error) = ports.send(batch)
        {
            step = Step::Ended(Err(error));
        }
        if let Step::Ended(end) = &step {
            ports.end(end);
        }
        step.resume(turn)
    }
}

/// A stream that ends in the ports `P`.
pub type FannedOut<F, P> = Drained<F, FanOut<<F as Feed>::Item, P>>;

impl<F: Feed> Source<F> {
    /// Ends in an edge, to which an actor or any [`Subscriber`](crate::Subscriber) is attached.
    ///
    /// The edge ends as the stream does, and fails if the stream is cancelled.
    ///
    /// - **Emits** into the edge, in batches.
    /// - **Backpressures** when the edge is full, unless its [`Overflow`](crate::Overflow) says otherwise.
    /// - **Completes** when upstream does or the subscriber cancels.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (publisher, mut subscriber) = edge(8, Overflow::Backpressure, RequestStrategy::OneByOne);
    /// Source::iter(1..=2).to_publisher(publisher).await?;
    /// assert_eq!(subscriber.try_next(), Some(1));
    /// # }
    /// ```
    pub fn to_publisher(self, edge: ActorPublisher<F::Item>) -> FannedOut<F, Branch<F::Item>> {
        self.fan_out(Branch::new(edge))
    }

    /// Sends each element to the branch whose index `choose` returns.
    ///
    /// - **Emits** into one branch.
    /// - **Backpressures** when any branch does.
    /// - **Completes** when upstream does or every branch has cancelled. An unknown index fails it.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (even, evens) = Source::queue(8, Overflow::Backpressure);
    /// let (odd, odds) = Source::queue(8, Overflow::Backpressure);
    /// Source::iter(1..=4).route([even, odd], |n| n % 2).run();
    /// assert_eq!(evens.zip(odds).collect().await?, [(2, 1), (4, 3)]);
    /// # }
    /// ```
    pub fn route<G>(
        self,
        branches: impl IntoIterator<Item = ActorPublisher<F::Item>>,
        choose: G,
    ) -> FannedOut<F, Route<F::Item, G>>
    where
        G: FnMut(&F::Item) -> usize,
    {
        let branches = branches.into_iter().map(Branch::new).collect();
        self.fan_out(Route(branches, choose))
    }

    /// Sends the halves of each pair their own ways.
    ///
    /// - **Emits** into both branches.
    /// - **Backpressures** when either branch does.
    /// - **Completes** when upstream does or both branches have cancelled.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (x, xs) = Source::queue(8, Overflow::Backpressure);
    /// let (y, ys) = Source::queue(8, Overflow::Backpressure);
    /// Source::iter([(1, 'a'), (2, 'b')]).unzip(x, y).run();
    /// assert_eq!(xs.collect().await?, [1, 2]);
    /// assert_eq!(ys.collect().await?, ['a', 'b']);
    /// # }
    /// ```
    pub fn unzip<A, B>(
        self,
        left: ActorPublisher<A>,
        right: ActorPublisher<B>,
    ) -> FannedOut<F, Unzip<A, B>>
    where
        F: Feed<Item = (A, B)>,
    {
        self.fan_out(Unzip(Branch::new(left), Branch::new(right)))
    }

    pub(super) fn fan_out<P: Ports<F::Item>>(self, ports: P) -> FannedOut<F, P> {
        let batch = Vec::new();
        self.operate(FanOut { ports, batch }).drain()
    }
}
