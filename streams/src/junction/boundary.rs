//! The operator that splits a stream across two threads.

use std::task::Poll;

use futures::FutureExt;

use crate::engine::{Fresh, Operated, Operator, Upstream};
use crate::source::Edge;
use crate::{Feed, Handle, Overflow, Source, Step, Turn};

#[derive(Clone)]
pub struct Boundary<T> {
    capacity: usize,
    far_side: Fresh<(Edge<T>, Handle<()>)>,
}

impl<T: Send + 'static> Boundary<T> {
    fn start<F>(&mut self, up: &mut Upstream<F>) -> &mut (Edge<T>, Handle<()>)
    where
        F: Feed<Item = T> + Send + 'static,
    {
        self.far_side.0.get_or_insert_with(|| {
            let (sender, receiver) =
                Source::queue(self.capacity.div_ceil(2), Overflow::Backpressure);
            let moved = Source(up.take());
            (receiver.0, moved.to_publisher(sender).run_on_thread())
        })
    }
}

impl<F: Feed<Item: Send + 'static> + Send + 'static> Operator<F> for Boundary<F::Item> {
    type Out = F::Item;

    #[inline]
    fn feed(
        &mut self,
        up: &mut Upstream<F>,
        turn: &Turn,
        out: &mut impl FnMut(F::Item) -> bool,
    ) -> Step {
        let (edge, thread) = self.start(up);
        match edge.feed(turn, out) {
            // Only the thread's result can tell a panic from a cancellation.
            Step::Ended(_) => match thread.poll_unpin(&mut turn.context()) {
                Poll::Ready(end) => Step::Ended(end),
                Poll::Pending => Step::Waiting,
            },
            step => step,
        }
    }

    fn tend(&mut self, up: &mut Upstream<F>, _: &Turn, _: bool) {
        self.start(up);
    }
}

impl<F: Feed> Source<F> {
    /// Runs everything upstream on a thread of its own, which keeps real time.
    ///
    /// Elements cross in batches, and neither thread spins or waits to fill one. A wake-up costs
    /// microseconds, so for cheap elements at full speed choose a `capacity` in the thousands.
    ///
    /// - **Emits** whatever has crossed.
    /// - **Backpressures** when `capacity` elements, rounded up to even, are on their way.
    /// - **Completes** or fails once upstream has and all have crossed.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let squares = Source::iter(1..=3).map(|n| n * n).boundary(1024);
    /// assert_eq!(squares.collect().await?, [1, 4, 9]);
    /// # }
    /// ```
    pub fn boundary(self, capacity: usize) -> Operated<F, Boundary<F::Item>>
    where
        F: Send + 'static,
        F::Item: Send + 'static,
    {
        let far_side = Fresh(None);
        self.operate(Boundary { capacity, far_side })
    }
}
