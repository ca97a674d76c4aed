//! Bounded edges between actors, and between actors and `futures::Stream`s.

mod publisher;
mod subscriber;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll};

use actix::{Actor, ActorFuture, AsyncContext, Context};

pub use publisher::{ActorPublisher, EdgeStats};
pub use subscriber::{ActorSubscriber, Receive, RequestStrategy};

use crate::{Overflow, Publisher};

/// A publisher joined to a subscriber.
///
/// The publisher buffers `capacity` elements beyond those that `strategy` has requested.
pub fn edge<T: Send + 'static>(
    capacity: usize,
    overflow: Overflow,
    strategy: RequestStrategy,
) -> (ActorPublisher<T>, ActorSubscriber<T>) {
    let publisher = ActorPublisher::new(capacity, overflow);
    let subscriber = ActorSubscriber::new(strategy);
    publisher.subscribe(subscriber.subscriber());
    (publisher, subscriber)
}

/// Calls `poll` with the actor each time the actor's task wakes, until it returns `Ready`.
pub fn spawn_poll<A, F>(ctx: &mut Context<A>, poll: F)
where
    A: Actor<Context = Context<A>>,
    F: FnMut(&mut A, &mut Context<A>, &mut task::Context<'_>) -> Poll<()> + Unpin + 'static,
{
    ctx.spawn(PollFn(poll));
}

struct PollFn<F>(F);

impl<A, F> ActorFuture<A> for PollFn<F>
where
    A: Actor<Context = Context<A>>,
    F: FnMut(&mut A, &mut Context<A>, &mut task::Context<'_>) -> Poll<()> + Unpin,
{
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        ctx: &mut Context<A>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        (self.get_mut().0)(actor, ctx, cx)
    }
}

/// Edges outlive the actors that panic beside them, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
