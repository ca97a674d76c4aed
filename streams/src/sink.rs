//! Where streams end, and the ways to run them.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use futures::future::{AbortHandle, Abortable};
use futures::{FutureExt, Stream};
use tokio::runtime;
use tokio::sync::oneshot;

use crate::engine::{Drive, Run, Via};
use crate::stage::{self, Fold, Map, Take};
use crate::{Error, Feed, Source, Step, panic_message};

/// A stream that ends in one result. Await it, or [`run`](Self::run) it in the background.
///
/// A sink that was made from a [`Flow`](crate::Flow) first needs a source, from [`Source::to`].
///
/// ```
/// # trundle_streams::doctest! {
/// let sum = Flow::new().fold(0, |sum, n: u32| sum + n);
/// assert_eq!(Source::iter(1..=3).to(sum.clone()).await?, 6);
/// assert_eq!(Source::iter(1..=4).to(sum).run().await?, 10);
/// # }
/// ```
#[derive(Clone)]
#[must_use = "a sink does nothing until it is awaited or run"]
pub struct Sink<F>(pub(crate) F);

type Through<F, S> = Via<F, Drive<S, false>>;
type Folded<F, A, G> = Sink<Through<F, Fold<A, G>>>;
type Done<F> = Folded<F, (), fn((), ())>;
type First<F, T> = Folded<Through<F, Take>, Option<T>, fn(Option<T>, T) -> Option<T>>;
pub type Drained<F, Op> = Done<Via<F, Op>>;

impl<F: Feed> Source<F> {
    /// Combines all elements into the result. It never backpressures.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// assert_eq!(Source::iter(1..=4).fold(1, |product, n| product * n).await?, 24);
    /// # }
    /// ```
    pub fn fold<A, G: FnMut(A, F::Item) -> A>(self, first: A, f: G) -> Folded<F, A, G> {
        Sink(self.stage(stage::fold(first, f)).0)
    }

    /// Gathers all elements, without limit. It never backpressures.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// assert_eq!(Source::iter("ab".chars()).collect().await?, ['a', 'b']);
    /// # }
    /// ```
    #[expect(
        clippy::type_complexity,
        reason = "an alias cannot hold a closure's type"
    )]
    pub fn collect(
        self,
    ) -> Folded<F, Vec<F::Item>, impl FnMut(Vec<F::Item>, F::Item) -> Vec<F::Item> + Clone> {
        self.fold(Vec::new(), |mut all, item| {
            all.push(item);
            all
        })
    }

    /// Calls `f` with each element. It never backpressures.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let mut total = 0;
    /// Source::iter(1..=3).for_each(|n| total += n).await?;
    /// assert_eq!(total, 6);
    /// # }
    /// ```
    pub fn for_each<G: FnMut(F::Item)>(
        self,
        f: G,
    ) -> Folded<Through<F, Map<G>>, (), impl FnMut((), ()) + Clone> {
        self.map(f).fold((), |(), ()| ())
    }

    /// Takes the first element, if there is one, and cancels the stream.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// assert_eq!(Source::iter(5..).first().await?, Some(5));
    /// # }
    /// ```
    pub fn first(self) -> First<F, F::Item> {
        self.take(1).fold(None, |_, item| Some(item))
    }

    /// Turns into a [`Stream`], which works only while it is polled. A failure is its last item.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// use futures::TryStreamExt;
    ///
    /// assert_eq!(Source::iter(1..).into_stream().try_next().await?, Some(1));
    /// # }
    /// ```
    pub fn into_stream(self) -> impl Stream<Item = Result<F::Item, Error>> + Unpin {
        let mut live = Some(Run::new(self.0));
        futures::stream::poll_fn(move |cx| {
            let mut next = None;
            let step = live.as_mut().map_or(Step::COMPLETED, |run| {
                run.poll(cx, &mut |item| {
                    next = Some(Ok(item));
                    false
                })
            });
            match step {
                Step::Full => Poll::Ready(next),
                Step::Waiting => Poll::Pending,
                Step::Ended(end) => {
                    live = None;
                    Poll::Ready(end.err().map(Err))
                }
            }
        })
    }

    pub(crate) fn drain(self) -> Done<F>
    where
        F: Feed<Item = ()>,
    {
        self.fold((), |(), ()| ())
    }
}

/// A [`Sink`] that is being awaited. Dropping it cancels the stream.
pub struct Running<F>(Run<F>);

impl<F: Feed> Future for Running<F> {
    type Output = Result<F::Item, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut result = None;
        // A fold emits its result and ends in the same turn.
        let step = self.0.poll(cx, &mut |folded| {
            result = Some(folded);
            true
        });
        match step {
            Step::Ended(end) => {
                Poll::Ready(end.map(|()| result.expect("polled after it was ready")))
            }
            _ => Poll::Pending,
        }
    }
}

impl<F: Feed> IntoFuture for Sink<F> {
    type Output = Result<F::Item, Error>;
    type IntoFuture = Running<F>;

    fn into_future(self) -> Running<F> {
        Running(Run::new(self.0))
    }
}

impl<F: Feed + 'static> Sink<F> {
    /// Runs the stream as a task of the current tokio or actix runtime.
    pub fn run(self) -> Handle<F::Item>
    where
        F: Feed<Item: Send> + Send,
    {
        let (task, handle) = supervised(self.into_future());
        tokio::spawn(task);
        handle
    }

    /// Runs a stream that is not `Send` on the current arbiter or `LocalSet`.
    pub fn run_local(self) -> Handle<F::Item> {
        let (task, handle) = supervised(self.into_future());
        tokio::task::spawn_local(task);
        handle
    }

    /// Runs the stream on a new thread, which ends with it. Panics if no thread can be started.
    pub fn run_on_thread(self) -> Handle<F::Item>
    where
        F: Feed<Item: Send> + Send,
    {
        let (task, handle) = supervised(self.into_future());
        spawn_thread(Box::pin(task));
        handle
    }
}

fn spawn_thread(task: Pin<Box<dyn Future<Output = ()> + Send>>) {
    thread::spawn(|| {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        runtime
            .expect("the system refused a runtime")
            .block_on(task);
    });
}

fn supervised<R>(
    stream: impl Future<Output = Result<R, Error>>,
) -> (impl Future<Output = ()>, Handle<R>) {
    let (abort, registration) = AbortHandle::new_pair();
    let (sender, result) = oneshot::channel();
    let stream = Abortable::new(AssertUnwindSafe(stream).catch_unwind(), registration);
    // `map` drops the stream first, so whoever sees the result knows that it has let go.
    let task = stream.map(|outcome| {
        let _ = sender.send(match outcome {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(Error::Panicked(panic_message(&*panic).into())),
            Err(_) => Err(Error::Cancelled),
        });
    });
    (task, Handle { abort, result })
}

/// A stream that runs in the background. Await it for the result. Dropping it leaves it running.
pub struct Handle<R> {
    abort: AbortHandle,
    result: oneshot::Receiver<Result<R, Error>>,
}

impl<R> Handle<R> {
    /// Stops the stream. Unless it had ended, its result is [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.abort.abort();
    }
}

impl<R> Future for Handle<R> {
    type Output = Result<R, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.result
            .poll_unpin(cx)
            .map(|sent| sent.unwrap_or(Err(Error::Cancelled)))
    }
}
