//! The sending end of an edge.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use super::lock;
use crate::{Error, Overflow, Publisher, Subscriber, Subscription};

/// A bounded buffer that an actor pushes into, and that publishes to one subscriber on demand.
///
/// Clones share the buffer. The stream completes when the last clone is dropped, so whoever
/// wires actors together keeps one and the edge outlives a restart.
pub struct ActorPublisher<T>(Arc<Handle<T>>);

/// An edge's counters at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EdgeStats {
    /// Elements handed to the subscriber.
    pub delivered: u64,
    /// Elements lost to overflow or cancellation.
    pub dropped: u64,
    /// Elements waiting for demand.
    pub queued: usize,
    /// Elements requested and not yet delivered.
    pub demand: u64,
}

struct Handle<T>(Arc<Shared<T>>);

struct Shared<T> {
    capacity: usize,
    overflow: Overflow,
    state: Mutex<State<T>>,
}

struct State<T> {
    queue: VecDeque<T>,
    /// Reused for every delivery, so that the steady state allocates nothing.
    batch: Vec<T>,
    demand: u64,
    delivered: u64,
    dropped: u64,
    subscribed: bool,
    /// Taken out while it is being signalled, which keeps signals serial and recursion flat.
    subscriber: Option<Box<dyn Subscriber<T>>>,
    end: Option<Result<(), Error>>,
    cancelled: bool,
    waiting_for_room: Vec<Waker>,
    waiting_for_close: Vec<Waker>,
}

impl<T> ActorPublisher<T> {
    /// A publisher that buffers up to `capacity` elements (at least one) while there is no demand.
    pub fn new(capacity: usize, overflow: Overflow) -> Self {
        let state = Mutex::new(State {
            queue: VecDeque::new(),
            batch: Vec::new(),
            demand: 0,
            delivered: 0,
            dropped: 0,
            subscribed: false,
            subscriber: None,
            end: None,
            cancelled: false,
            waiting_for_room: Vec::new(),
            waiting_for_close: Vec::new(),
        });
        let capacity = capacity.max(1);
        Self(Arc::new(Handle(Arc::new(Shared {
            capacity,
            overflow,
            state,
        }))))
    }

    fn shared(&self) -> &Shared<T> {
        &self.0.0
    }

    /// Sends an element without waiting. A full buffer follows its [`Overflow`] strategy.
    ///
    /// With [`Overflow::Backpressure`], wait for [`poll_room`](Self::poll_room) first: an element
    /// pushed without room is dropped and counted.
    pub fn push(&self, item: T) {
        self.push_all([item]);
    }

    /// Sends elements as [`push`](Self::push) does, in as few batches as demand allows.
    ///
    /// The iterator runs under the edge's lock, so it must not use this edge.
    pub fn push_all(&self, items: impl IntoIterator<Item = T>) {
        let shared = self.shared();
        let mut state = lock(&shared.state);
        for item in items {
            shared.accept(&mut state, item);
        }
        shared.deliver(state);
    }

    /// Waits for room and sends. Gives the element back if the stream has ended.
    pub async fn send(&self, item: T) -> Result<(), T> {
        let shared = self.shared();
        let mut item = Some(item);
        poll_fn(|cx| {
            let mut state = lock(&shared.state);
            if shared.must_wait(&mut state, cx) {
                return Poll::Pending;
            }
            let item = item.take().expect("polled after it was ready");
            if state.is_closed() {
                return Poll::Ready(Err(item));
            }
            shared.accept(&mut state, item);
            shared.deliver(state);
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// How many elements can be pushed now without overflow.
    pub fn room(&self) -> usize {
        self.shared().room(&lock(&self.shared().state))
    }

    /// Ready once there is room for an element, or the stream has ended.
    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let shared = self.shared();
        if shared.must_wait(&mut lock(&shared.state), cx) {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// The room now, or `None` once closed. `waker` hears of the close, and of room if there is none.
    pub(crate) fn watch_room(&self, waker: &Waker) -> Option<usize> {
        let shared = self.shared();
        let mut state = lock(&shared.state);
        if state.is_closed() {
            return None;
        }
        enlist(&mut state.waiting_for_close, waker);
        shared.must_wait(&mut state, &Context::from_waker(waker));
        Some(shared.room(&state))
    }

    pub(crate) fn backpressures(&self) -> bool {
        self.shared().overflow == Overflow::Backpressure
    }

    /// Sends elements for which room was seen, even if another producer has taken it since.
    pub(crate) fn push_granted(&self, items: impl ExactSizeIterator<Item = T>) {
        let shared = self.shared();
        let mut state = lock(&shared.state);
        if !state.is_closed() && (self.backpressures() || items.len() <= shared.room(&state)) {
            state.queue.extend(items);
        } else {
            items.for_each(|item| shared.accept(&mut state, item));
        }
        shared.deliver(state);
    }

    /// Completes the stream once the buffer has drained.
    pub fn complete(&self) {
        self.shared().end(Ok(()));
    }

    /// Fails the stream once the buffer has drained.
    pub fn fail(&self, error: Error) {
        self.shared().end(Err(error));
    }

    /// Whether the stream has ended or its subscriber has cancelled.
    pub fn is_closed(&self) -> bool {
        lock(&self.shared().state).is_closed()
    }

    /// The edge's counters.
    pub fn stats(&self) -> EdgeStats {
        let state = lock(&self.shared().state);
        EdgeStats {
            delivered: state.delivered,
            dropped: state.dropped,
            queued: state.queue.len(),
            demand: state.demand,
        }
    }
}

fn enlist(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

impl<T> State<T> {
    fn is_closed(&self) -> bool {
        self.cancelled || self.end.is_some()
    }

    fn discard_queue(&mut self) {
        self.dropped += self.queue.len() as u64;
        self.queue.clear();
    }
}

impl<T> Shared<T> {
    /// Requested elements leave at once, so they need no place in the buffer.
    fn room(&self, state: &State<T>) -> usize {
        let passing = match state.subscriber {
            Some(_) => usize::try_from(state.demand).unwrap_or(usize::MAX),
            None => 0,
        };
        self.capacity
            .saturating_add(passing)
            .saturating_sub(state.queue.len())
    }

    fn must_wait(&self, state: &mut State<T>, cx: &Context<'_>) -> bool {
        let full = !state.is_closed() && self.room(state) == 0;
        if full {
            enlist(&mut state.waiting_for_room, cx.waker());
        }
        full
    }

    fn accept(&self, state: &mut State<T>, item: T) {
        if state.is_closed() {
            state.dropped += 1;
        } else if self.room(state) > 0 {
            state.queue.push_back(item);
        } else {
            state.dropped += 1;
            match self.overflow {
                Overflow::Backpressure | Overflow::DropNewest => {}
                Overflow::DropOldest => {
                    state.queue.pop_front();
                    state.queue.push_back(item);
                }
                Overflow::Fail => {
                    state.discard_queue();
                    state.end = Some(Err(Error::Overflow {
                        capacity: self.capacity,
                    }));
                }
            }
        }
    }

    fn end(&self, end: Result<(), Error>) {
        let mut state = lock(&self.state);
        state.end.get_or_insert(end);
        self.deliver(state);
    }

    /// Signals the subscriber, outside the lock, until nothing more is due.
    fn deliver<'a>(&'a self, mut state: MutexGuard<'a, State<T>>) {
        while let Some(mut subscriber) = state.subscriber.take() {
            let due = state
                .queue
                .len()
                .min(usize::try_from(state.demand).unwrap_or(usize::MAX));
            if state.cancelled || (state.queue.is_empty() && state.end.is_some()) {
                let end = state.end.clone().filter(|_| !state.cancelled);
                drop(state);
                match end {
                    Some(Ok(())) => subscriber.on_complete(),
                    Some(Err(error)) => subscriber.on_error(error),
                    None => {}
                }
                drop(subscriber);
                state = lock(&self.state);
            } else if due > 0 {
                let mut batch = mem::take(&mut state.batch);
                if due == state.queue.len() {
                    // The two allocations trade places, which copies no element.
                    batch = mem::replace(&mut state.queue, batch.into()).into();
                } else {
                    batch.extend(state.queue.drain(..due));
                }
                state.demand -= due as u64;
                state.delivered += due as u64;
                drop(state);
                subscriber.on_next(&mut batch);
                batch.clear();
                state = lock(&self.state);
                state.batch = batch;
                state.subscriber = Some(subscriber);
            } else {
                state.subscriber = Some(subscriber);
                break;
            }
        }
        if state.is_closed() {
            state.waiting_for_close.drain(..).for_each(Waker::wake);
        }
        if state.is_closed() || self.room(&state) > 0 {
            state.waiting_for_room.drain(..).for_each(Waker::wake);
        }
    }
}

impl<T: Send> Subscription for Shared<T> {
    fn request(&self, n: u64) {
        let mut state = lock(&self.state);
        if n == 0 {
            state.discard_queue();
            state.end = Some(Err(Error::EmptyRequest));
        }
        state.demand = state.demand.saturating_add(n);
        self.deliver(state);
    }

    fn cancel(&self) {
        let mut state = lock(&self.state);
        state.cancelled = true;
        state.discard_queue();
        self.deliver(state);
    }
}

impl<T: Send + 'static> Publisher<T> for ActorPublisher<T> {
    fn subscribe(&self, mut subscriber: Box<dyn Subscriber<T>>) {
        let shared = &self.0.0;
        if mem::replace(&mut lock(&shared.state).subscribed, true) {
            let refusal = Self::new(1, Overflow::Fail);
            refusal.fail(Error::AlreadySubscribed);
            return refusal.subscribe(subscriber);
        }
        subscriber.on_subscribe(shared.clone());
        let mut state = lock(&shared.state);
        state.subscriber = Some(subscriber);
        shared.deliver(state);
    }
}

impl<T> Clone for ActorPublisher<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        self.0.end(Ok(()));
    }
}
