//! Where [`Time`] meets the runtime's monotonic clock, which tests can pause.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use actix::{Actor, Context};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{Time, spawn_poll};

/// Reads the monotonic clock as [`Time`] since a fixed origin.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Instant,
}

impl Clock {
    /// A clock that reads zero now.
    pub fn start() -> Self {
        Self {
            origin: Instant::now(),
        }
    }

    /// The span since the origin.
    pub fn elapsed(&self) -> Duration {
        self.origin.elapsed()
    }

    /// The present time.
    pub fn now(&self) -> Time {
        self.elapsed().into()
    }

    /// The instant at which this clock reads `time`.
    pub fn instant(&self, time: Time) -> Instant {
        self.origin + (time - Time::ZERO)
    }
}

/// An actor's one movable deadline. Unlike an interval, it never replays missed ticks.
pub struct Alarm {
    clock: Clock,
    state: Rc<RefCell<AlarmState>>,
}

struct AlarmState {
    deadline: Option<Time>,
    sleep: Pin<Box<Sleep>>,
    waker: Waker,
}

impl Alarm {
    /// An unset alarm that calls `ring` on the actor of `ctx`. Dropping it silences it.
    pub fn new<A>(clock: Clock, ctx: &mut Context<A>, ring: fn(&mut A, &mut Context<A>)) -> Self
    where
        A: Actor<Context = Context<A>>,
    {
        let state = Rc::new(RefCell::new(AlarmState {
            deadline: None,
            sleep: Box::pin(sleep_until(clock.origin)),
            waker: Waker::noop().clone(),
        }));
        let shared = Rc::downgrade(&state);
        spawn_poll(ctx, move |actor: &mut A, ctx, cx| {
            let Some(shared) = shared.upgrade() else {
                return Poll::Ready(());
            };
            let mut state = shared.borrow_mut();
            state.waker.clone_from(cx.waker());
            if state.deadline.is_some() && state.sleep.as_mut().poll(cx).is_ready() {
                state.deadline = None;
                drop(state);
                ring(actor, ctx);
            }
            Poll::Pending
        });
        Self { clock, state }
    }

    /// Moves the deadline, or clears it.
    pub fn set(&self, deadline: Option<impl Into<Time>>) {
        let deadline = deadline.map(Into::into);
        let state = &mut *self.state.borrow_mut();
        if deadline == state.deadline {
            return;
        }
        state.deadline = deadline;
        if let Some(deadline) = deadline {
            state.sleep.as_mut().reset(self.clock.instant(deadline));
            let mut cx = task::Context::from_waker(&state.waker);
            if state.sleep.as_mut().poll(&mut cx).is_ready() {
                state.waker.wake_by_ref();
            }
        }
    }
}
