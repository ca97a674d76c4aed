//! Operators that run a future for each element.

use std::collections::VecDeque;
use std::task::Poll;

use futures::stream::{FuturesOrdered, FuturesUnordered};
use futures::{Stream, StreamExt};

use crate::engine::{Operated, Operator, Upstream};
use crate::{Feed, Source, Step, Turn};

pub struct MapAsync<G, Q: Stream> {
    f: G,
    limit: usize,
    /// Elements taken whose results have not left.
    busy: usize,
    running: Q,
    done: VecDeque<Q::Item>,
}

impl<G: Clone, Q: Stream + Default> Clone for MapAsync<G, Q> {
    fn clone(&self) -> Self {
        Self::new(self.limit, self.f.clone())
    }
}

impl<G, Q: Stream + Default> MapAsync<G, Q> {
    fn new(limit: usize, f: G) -> Self {
        Self {
            f,
            limit: limit.max(1),
            busy: 0,
            running: Q::default(),
            done: VecDeque::new(),
        }
    }

    fn work<F: Feed, Fut>(&mut self, up: &mut Upstream<F>, turn: &Turn)
    where
        G: FnMut(F::Item) -> Fut,
        Q: Extend<Fut> + Unpin,
    {
        if self.busy < self.limit {
            up.feed(turn, &mut |item| {
                self.running.extend([(self.f)(item)]);
                self.busy += 1;
                self.busy < self.limit
            });
        }
        while let Poll::Ready(Some(result)) = self.running.poll_next_unpin(&mut turn.context()) {
            self.done.push_back(result);
        }
    }
}

impl<F: Feed, G, Fut, Q> Operator<F> for MapAsync<G, Q>
where
    G: FnMut(F::Item) -> Fut,
    Q: Stream + Default + Extend<Fut> + Unpin,
{
    type Out = Q::Item;

    fn feed(
        &mut self,
        up: &mut Upstream<F>,
        turn: &Turn,
        out: &mut impl FnMut(Q::Item) -> bool,
    ) -> Step {
        self.work(up, turn);
        while let Some(result) = self.done.pop_front() {
            self.busy -= 1;
            turn.again();
            if !out(result) {
                return Step::Full;
            }
        }
        match up.end() {
            Some(end) if self.busy == 0 => Step::Ended(end.clone()),
            _ => Step::Waiting,
        }
    }

    fn tend(&mut self, up: &mut Upstream<F>, turn: &Turn, wanted: bool) {
        if !wanted {
            self.work(up, turn);
        }
        up.tend(turn);
    }
}

impl<F: Feed> Source<F> {
    /// Runs up to `limit` futures (at least one) at a time, and keeps the order of the elements.
    ///
    /// Started futures go on running while downstream backpressures. Follow with
    /// [`try_map`](Self::try_map) if they can fail.
    ///
    /// - **Emits** when the oldest future is done.
    /// - **Backpressures** while `limit` results are running or waiting.
    /// - **Completes** or fails once upstream has and every result has left.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let waits = Source::iter([3, 1, 2]).map_async(3, |n| async move {
    ///     tokio::time::sleep(Duration::from_secs(n)).await;
    ///     n
    /// });
    /// assert_eq!(waits.collect().await?, [3, 1, 2]);
    /// # }
    /// ```
    pub fn map_async<G, Fut>(
        self,
        limit: usize,
        f: G,
    ) -> Operated<F, MapAsync<G, FuturesOrdered<Fut>>>
    where
        G: FnMut(F::Item) -> Fut,
        Fut: Future,
    {
        self.operate(MapAsync::new(limit, f))
    }

    /// As [`map_async`](Self::map_async), but results leave in the order in which they are done.
    ///
    /// - **Emits** when any future is done.
    /// - **Backpressures** while `limit` results are running or waiting.
    /// - **Completes** or fails once upstream has and every result has left.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let waits = Source::iter([3, 1, 2]).map_async_unordered(3, |n| async move {
    ///     tokio::time::sleep(Duration::from_secs(n)).await;
    ///     n
    /// });
    /// assert_eq!(waits.collect().await?, [1, 2, 3]);
    /// # }
    /// ```
    pub fn map_async_unordered<G, Fut>(
        self,
        limit: usize,
        f: G,
    ) -> Operated<F, MapAsync<G, FuturesUnordered<Fut>>>
    where
        G: FnMut(F::Item) -> Fut,
        Fut: Future,
    {
        self.operate(MapAsync::new(limit, f))
    }
}
