//! Probes that drive a stream by hand. Use them with tokio's paused clock.
//!
//! ```
//! # trundle_streams::doctest! {
//! let (input, source) = testing::source();
//! let mut output = source.grouped_within(10, Duration::from_secs(1)).probe();
//! input.push_all([1, 2]);
//! output.expect_nothing(Duration::from_secs(5)).await;
//! assert_eq!(input.stats().queued, 2);
//!
//! output.request(1);
//! assert_eq!(output.expect_next().await, [1, 2]);
//! output.cancel().await;
//! assert!(input.is_closed());
//! # }
//! ```

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::task::AtomicWaker;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::engine::{Operator, Upstream};
use crate::{
    ActorPublisher, Edge, Error, Feed, Handle, Overflow, RequestStrategy, Source, Step, Turn, edge,
};

/// How long a probe waits for a signal before it panics.
const PATIENCE: Duration = Duration::from_secs(600);

/// A source that is fed by hand and asks for one element at a time.
///
/// The publisher's [`stats`](ActorPublisher::stats) show what the stream has taken and whether it
/// wants more, and [`is_closed`](ActorPublisher::is_closed) whether it has cancelled.
pub fn source<T: Send + 'static>() -> (ActorPublisher<T>, Source<Edge<T>>) {
    let (input, subscriber) = edge(usize::MAX, Overflow::Fail, RequestStrategy::OneByOne);
    (input, Source::subscriber(subscriber))
}

#[derive(Default)]
struct Demand {
    count: AtomicU64,
    stream: AtomicWaker,
}

/// Lets through exactly what has been requested.
struct Valve<T>(Arc<Demand>, mpsc::UnboundedSender<T>);

impl<F: Feed> Operator<F> for Valve<F::Item> {
    type Out = ();

    fn feed(&mut self, up: &mut Upstream<F>, turn: &Turn, _: &mut impl FnMut(()) -> bool) -> Step {
        self.0.stream.register(turn.waker());
        if self.0.count.load(SeqCst) == 0 {
            return Step::Waiting;
        }
        let mut pass = |item| self.1.send(item).is_ok() && self.0.count.fetch_sub(1, SeqCst) > 1;
        up.feed(turn, &mut pass).resume(turn)
    }
}

/// The end of a running stream, which asks for nothing until it is told to. Dropping it cancels.
///
/// Each `expect_` method panics on any other signal, or after ten minutes without one.
pub struct Probe<T> {
    demand: Arc<Demand>,
    items: mpsc::UnboundedReceiver<T>,
    stream: Handle<()>,
}

impl<F: Feed<Item: Send> + Send + 'static> Source<F> {
    /// Runs the stream into a [`Probe`].
    pub fn probe(self) -> Probe<F::Item> {
        let demand = Arc::<Demand>::default();
        let (sender, items) = mpsc::unbounded_channel();
        let stream = self.operate(Valve(demand.clone(), sender)).drain().run();
        Probe {
            demand,
            items,
            stream,
        }
    }
}

impl<T: Debug> Probe<T> {
    /// Asks for `n` more elements.
    pub fn request(&self, n: u64) {
        let add = |count: u64| Some(count.saturating_add(n));
        let _ = self.demand.count.fetch_update(SeqCst, SeqCst, add);
        self.demand.stream.wake();
    }

    /// Takes the elements that have arrived so far.
    pub fn received(&mut self) -> Vec<T> {
        std::iter::from_fn(|| self.items.try_recv().ok()).collect()
    }

    /// Whether the stream has completed or failed.
    pub fn has_ended(&self) -> bool {
        self.items.is_closed()
    }

    /// Waits for an element that has been requested.
    pub async fn expect_next(&mut self) -> T {
        match self.signal().await {
            Some(item) => item,
            None => panic!(
                "expected an element, but the stream ended with {:?}",
                (&mut self.stream).await
            ),
        }
    }

    /// Lets `span` pass, in which there must be no element and no end.
    pub async fn expect_nothing(&mut self, span: Duration) {
        match timeout(span, self.items.recv()).await {
            Ok(Some(item)) => panic!("expected nothing, but got {item:?}"),
            Ok(None) => panic!("expected nothing, but the stream ended"),
            Err(_) => {}
        }
    }

    /// Waits for completion or failure. It requests one element, since an end travels on demand.
    pub async fn expect_end(mut self) -> Result<(), Error> {
        self.request(1);
        if let Some(item) = self.signal().await {
            panic!("expected the end, but got {item:?}");
        }
        (&mut self.stream).await
    }

    /// Cancels the stream, and waits until it has let go of its sources.
    pub async fn cancel(mut self) {
        self.stream.cancel();
        let _ = (&mut self.stream).await;
    }

    async fn signal(&mut self) -> Option<T> {
        let signal = timeout(PATIENCE, self.items.recv()).await;
        signal.expect("the stream gave no signal")
    }
}

impl<T> Drop for Probe<T> {
    fn drop(&mut self) {
        self.stream.cancel();
    }
}
