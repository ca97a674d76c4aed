//! The receiving end of an edge.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker, ready};

use actix::{Actor, AsyncContext, Context};
use futures::Stream;

use super::{lock, spawn_poll};
use crate::{Error, Subscriber, Subscription};

/// When a subscriber asks for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestStrategy {
    /// One element at a time: the least buffering and the most signalling.
    OneByOne,
    /// Tops demand up to `high` between batches, if at most `low` elements are still to come.
    Watermark {
        /// The most elements that are ever requested or waiting.
        high: usize,
        /// The level at which more are requested.
        low: usize,
    },
}

impl RequestStrategy {
    /// A watermark that asks again when half of `high` is used.
    pub fn window(high: usize) -> Self {
        Self::Watermark {
            high,
            low: high / 2,
        }
    }

    fn to_request(self, in_flight: usize) -> usize {
        match self {
            Self::OneByOne => usize::from(in_flight == 0),
            Self::Watermark { high, low } if in_flight <= low => {
                high.max(1).saturating_sub(in_flight)
            }
            Self::Watermark { .. } => 0,
        }
    }
}

/// An actor that takes `T`s from an [`ActorSubscriber`].
pub trait Receive<T>: Actor<Context = Context<Self>> {
    /// Handles one element. If this panics, only that element is lost.
    fn receive(&mut self, item: T, ctx: &mut Context<Self>);

    /// Runs after each batch: the place for work that can be shared, such as a write.
    fn after_batch(&mut self, _ctx: &mut Context<Self>) {}

    /// Holds back the next batch while `Pending`, which passes backpressure upstream.
    fn poll_ready(&mut self, _cx: &mut task::Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    /// Runs once in each incarnation when the stream has completed or failed. The actor lives on.
    fn ended(&mut self, _end: Result<(), Error>, _ctx: &mut Context<Self>) {}
}

/// A subscriber that feeds an actor, or is read as a [`Stream`], requesting as it is consumed.
///
/// Clones share the subscription, and one of them reads at a time. Dropping the last cancels, so
/// whoever wires actors together keeps one and attaches it to each incarnation of the actor.
pub struct ActorSubscriber<T> {
    handle: Arc<Handle<T>>,
    /// The batch being consumed. What is left of it goes back to the inbox on drop.
    pub(crate) batch: VecDeque<T>,
    /// Whether the [`Stream`] has given its last item.
    exhausted: bool,
}

struct Handle<T> {
    strategy: RequestStrategy,
    inbox: Arc<Mutex<Inbox<T>>>,
}

struct Inbox<T> {
    items: VecDeque<T>,
    requested: usize,
    subscription: Option<Arc<dyn Subscription>>,
    end: Option<Result<(), Error>>,
    cancelled: bool,
    reader: Option<Waker>,
}

impl<T> ActorSubscriber<T> {
    /// A subscriber that has no publisher yet.
    pub fn new(strategy: RequestStrategy) -> Self {
        let inbox = Arc::new(Mutex::new(Inbox {
            items: VecDeque::new(),
            requested: 0,
            subscription: None,
            end: None,
            cancelled: false,
            reader: None,
        }));
        Self {
            handle: Arc::new(Handle { strategy, inbox }),
            batch: VecDeque::new(),
            exhausted: false,
        }
    }

    /// The half to give to [`Publisher::subscribe`](crate::Publisher::subscribe).
    pub fn subscriber(&self) -> Box<dyn Subscriber<T>>
    where
        T: Send + 'static,
    {
        Box::new(Intake(self.handle.inbox.clone()))
    }

    /// How many elements have been delivered and wait to be read.
    pub fn waiting(&self) -> usize {
        self.batch.len() + lock(&self.handle.inbox).items.len()
    }

    /// Takes the next element if one is already queued, here or at the publisher.
    pub fn try_next(&mut self) -> Option<T> {
        if self.batch.is_empty() {
            self.handle.request();
            mem::swap(&mut self.batch, &mut lock(&self.handle.inbox).items);
        }
        self.batch.pop_front()
    }

    /// Feeds the actor of `ctx` until that incarnation ends, yielding its thread after each batch.
    pub fn attach<A: Receive<T>>(&self, ctx: &mut Context<A>)
    where
        T: 'static,
    {
        let mut source = self.clone();
        spawn_poll(ctx, move |actor: &mut A, ctx, cx| {
            let mut handled_a_batch = false;
            loop {
                // An actor that is stopping, or inside `wait`, leaves its input in the edge.
                if ctx.waiting() {
                    source.give_back();
                    return Poll::Pending;
                }
                ready!(actor.poll_ready(cx));
                if let Some(end) = ready!(source.poll_fill(cx)) {
                    actor.ended(end, ctx);
                    return Poll::Ready(());
                }
                if mem::replace(&mut handled_a_batch, true) {
                    source.give_back();
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                while !ctx.waiting()
                    && let Some(item) = source.batch.pop_front()
                {
                    actor.receive(item, ctx);
                }
                actor.after_batch(ctx);
            }
        });
    }

    /// Ready with `None` once `batch` holds something, or with the stream's end.
    pub(crate) fn poll_fill(&mut self, cx: &task::Context<'_>) -> Poll<Option<Result<(), Error>>> {
        while self.batch.is_empty() {
            let mut inbox = lock(&self.handle.inbox);
            if !inbox.items.is_empty() {
                mem::swap(&mut self.batch, &mut inbox.items);
            } else if let Some(end) = &inbox.end {
                return Poll::Ready(Some(end.clone()));
            } else if let Some((subscription, n)) = inbox.next_request(self.handle.strategy) {
                drop(inbox);
                subscription.request(n);
            } else {
                if !inbox
                    .reader
                    .as_ref()
                    .is_some_and(|known| known.will_wake(cx.waker()))
                {
                    inbox.reader = Some(cx.waker().clone());
                }
                return Poll::Pending;
            }
        }
        Poll::Ready(None)
    }

    fn give_back(&mut self) {
        if !self.batch.is_empty() {
            let mut inbox = lock(&self.handle.inbox);
            self.batch.append(&mut inbox.items);
            mem::swap(&mut self.batch, &mut inbox.items);
        }
    }
}

impl<T> Handle<T> {
    fn request(&self) {
        let next = lock(&self.inbox).next_request(self.strategy);
        if let Some((subscription, n)) = next {
            subscription.request(n);
        }
    }
}

impl<T> Inbox<T> {
    /// Credit is derived from what is in flight, so an element lost in a panic leaks none.
    fn next_request(&mut self, strategy: RequestStrategy) -> Option<(Arc<dyn Subscription>, u64)> {
        let n = strategy.to_request(self.requested + self.items.len());
        let subscription = self.subscription.as_ref().filter(|_| n > 0)?.clone();
        self.requested += n;
        Some((subscription, n as u64))
    }
}

impl<T> Stream for ActorSubscriber<T> {
    type Item = Result<T, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        Poll::Ready(match ready!(this.poll_fill(cx)) {
            None => this.batch.pop_front().map(Ok),
            Some(_) if mem::replace(&mut this.exhausted, true) => None,
            Some(end) => end.err().map(Err),
        })
    }
}

impl<T> Unpin for ActorSubscriber<T> {}

impl<T> Clone for ActorSubscriber<T> {
    fn clone(&self) -> Self {
        Self {
            handle: self.handle.clone(),
            batch: VecDeque::new(),
            exhausted: false,
        }
    }
}

impl<T> Drop for ActorSubscriber<T> {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        let mut inbox = lock(&self.inbox);
        inbox.cancelled = true;
        let subscription = inbox.subscription.take();
        drop(inbox);
        if let Some(subscription) = subscription {
            subscription.cancel();
        }
    }
}

/// Takes signals on the publisher's thread and wakes the reader.
struct Intake<T>(Arc<Mutex<Inbox<T>>>);

impl<T> Intake<T> {
    fn signal(&self, change: impl FnOnce(&mut Inbox<T>)) {
        let mut inbox = lock(&self.0);
        change(&mut inbox);
        let reader = inbox.reader.take();
        drop(inbox);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn end(&self, end: Result<(), Error>) {
        self.signal(|inbox| {
            inbox.subscription = None;
            inbox.end = Some(end);
        });
    }
}

impl<T: Send> Subscriber<T> for Intake<T> {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        let mut unwanted = Some(subscription);
        self.signal(|inbox| {
            if inbox.subscription.is_none() && inbox.end.is_none() && !inbox.cancelled {
                inbox.subscription = unwanted.take();
            }
        });
        if let Some(subscription) = unwanted {
            subscription.cancel();
        }
    }

    fn on_next(&mut self, batch: &mut Vec<T>) {
        self.signal(|inbox| {
            inbox.requested = inbox.requested.saturating_sub(batch.len());
            if inbox.items.is_empty() {
                *batch = mem::replace(&mut inbox.items, mem::take(batch).into()).into();
            } else {
                inbox.items.extend(batch.drain(..));
            }
        });
    }

    fn on_error(&mut self, error: Error) {
        self.end(Err(error));
    }

    fn on_complete(&mut self) {
        self.end(Ok(()));
    }
}
