//! Rebuilds an actor after a panic, which actix's own supervisor does not.

use std::any::Any;
use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

use actix::dev::ContextFut;
use actix::{Actor, ActorContext, Context};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::{Backoff, Clock, Time, spawn_poll};

/// How often and how soon an actor or a source is rebuilt.
#[derive(Clone, Copy, Debug)]
pub struct RestartPolicy {
    /// The delays between a failure and the rebuild.
    pub backoff: Backoff,
    /// How many restarts `window` may hold. The failure after that is final.
    pub budget: usize,
    /// The span over which restarts count against the budget.
    pub window: Duration,
}

/// Spends the budget of a [`RestartPolicy`].
#[derive(Clone)]
pub(crate) struct Restarts {
    policy: RestartPolicy,
    recent: VecDeque<Time>,
}

impl Restarts {
    pub fn new(policy: RestartPolicy) -> Self {
        let recent = VecDeque::new();
        Self { policy, recent }
    }

    /// How long to wait after a failure at `now`, or `None` to give up.
    pub fn delay(&mut self, now: Time) -> Option<Duration> {
        let window = self.policy.window;
        while self.recent.pop_front_if(|at| now - *at >= window).is_some() {}
        if self.recent.len() >= self.policy.budget {
            return None;
        }
        if self.recent.is_empty() {
            self.policy.backoff.reset();
        }
        self.recent.push_back(now);
        Some(self.policy.backoff.next_delay())
    }
}

/// What has become of a supervised actor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// It has been built and is running.
    Running,
    /// It panicked with this message, has been dropped, and will be rebuilt.
    Restarting(String),
    /// It panicked with this message, and its budget is spent.
    Exhausted(String),
    /// It stopped, by itself or on request.
    Stopped,
}

enum Signal {
    Stop,
    Panic,
}

/// A handle on a supervised actor. The actor lives on when every handle is dropped.
#[derive(Clone)]
pub struct Supervisor(mpsc::Sender<Signal>);

impl Supervisor {
    /// Builds an actor with `factory` on the current arbiter, and again after each panic.
    ///
    /// The factory attaches the actor's edges to the context that it is given. The panicked actor
    /// is dropped, with its timers and mailbox, before `observe` hears of it and before the
    /// backoff, so `Drop` is the place to make hardware safe.
    pub fn spawn<A>(
        policy: RestartPolicy,
        factory: impl FnMut(&mut Context<A>) -> A + 'static,
        observe: impl FnMut(Lifecycle) + 'static,
    ) -> Self
    where
        A: Actor<Context = Context<A>>,
    {
        let (sender, signals) = mpsc::channel(4);
        actix::spawn(supervise(policy, factory, observe, signals));
        Self(sender)
    }

    /// Asks the actor to stop, and waits until it has. [`Actor::stopping`] may put that off.
    pub async fn stop(&self) {
        if self.0.send(Signal::Stop).await.is_ok() {
            self.0.closed().await;
        }
    }

    /// Makes the actor panic, to rehearse a failure.
    pub fn inject_panic(&self) {
        // A full channel already holds a panic or a stop.
        let _ = self.0.try_send(Signal::Panic);
    }
}

async fn supervise<A: Actor<Context = Context<A>>>(
    policy: RestartPolicy,
    mut factory: impl FnMut(&mut Context<A>) -> A,
    mut observe: impl FnMut(Lifecycle),
    mut signals: mpsc::Receiver<Signal>,
) {
    let (clock, mut restarts) = (Clock::start(), Restarts::new(policy));
    loop {
        let mut stopping = false;
        let outcome = match contain(|| build(&mut factory)) {
            Ok(actor) => {
                observe(Lifecycle::Running);
                run(actor, &mut signals, &mut stopping).await
            }
            Err(cause) => Err(cause),
        };
        let Some(cause) = outcome.err().filter(|_| !stopping) else {
            return observe(Lifecycle::Stopped);
        };

        let Some(delay) = restarts.delay(clock.now()) else {
            return observe(Lifecycle::Exhausted(cause));
        };
        observe(Lifecycle::Restarting(cause));
        if timeout(delay, stop_request(&mut signals)).await.is_ok() {
            return observe(Lifecycle::Stopped);
        }
    }
}

async fn stop_request(signals: &mut mpsc::Receiver<Signal>) {
    while let Some(signal) = signals.recv().await {
        if matches!(signal, Signal::Stop) {
            return;
        }
    }
    pending().await
}

fn build<A: Actor<Context = Context<A>>>(
    factory: &mut impl FnMut(&mut Context<A>) -> A,
) -> ContextFut<A, Context<A>> {
    let mut ctx = Context::new();
    let actor = factory(&mut ctx);
    ctx.into_future(actor)
}

async fn run<A: Actor<Context = Context<A>>>(
    mut actor: ContextFut<A, Context<A>>,
    signals: &mut mpsc::Receiver<Signal>,
    stopping: &mut bool,
) -> Result<(), String> {
    // Without an address, actix would stop the actor as soon as it is idle.
    let _address = actor.address();
    let outcome = poll_fn(|cx| {
        while let Poll::Ready(Some(signal)) = signals.poll_recv(cx) {
            match signal {
                Signal::Stop => {
                    *stopping = true;
                    actor.ctx().stop();
                }
                Signal::Panic => spawn_poll(actor.ctx(), |_, _, _| panic!("injected fault")),
            }
        }
        ready!(contain(|| Pin::new(&mut actor).poll(cx))?);
        Poll::Ready(Ok(()))
    })
    .await;
    // Dropping a live context polls it once more, which would feed its mailbox to broken state.
    actor.ctx().terminate();
    outcome.and(contain(|| drop(actor)))
}

fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| panic_message(&*payload).to_owned())
}

/// The message of a caught panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let literal = payload.downcast_ref::<&str>().copied();
    literal
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a panic")
}
