//! The loop that gives a stream its turns, its timer and its share of the thread.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep_until};

use super::{Feed, Step, Turn, Upstream};
use crate::{Clock, Time};

/// The slice grows while turns are shorter than this, and the thread is given up after this long.
/// Cheap elements so share one clock reading, and costly ones hold up no timer.
const TURN: Duration = Duration::from_micros(100);
const MAX_SLICE: usize = 4096;
/// A paused clock never shows that time is up.
const MAX_TURNS: usize = 32;

pub struct Run<F> {
    feed: Upstream<F>,
    pace: Pace,
}

/// The part of a run that is the same for every stream, and so is compiled once.
struct Pace {
    clock: Option<Clock>,
    sleep: Option<Pin<Box<Sleep>>>,
    turns: u64,
    slice: usize,
}

impl<F: Feed> Run<F> {
    pub fn new(feed: F) -> Self {
        let pace = Pace {
            clock: None,
            sleep: None,
            turns: 0,
            slice: 1,
        };
        Self {
            feed: Upstream::new(feed),
            pace,
        }
    }

    /// Works until `out` is full, the stream ends, or the task has to wait or give way.
    pub fn poll(&mut self, cx: &Context<'_>, out: &mut impl FnMut(F::Item) -> bool) -> Step {
        self.pace.poll(cx, &mut |turn| {
            let step = self.feed.feed(turn, out);
            if matches!(step, Step::Waiting) {
                self.feed.tend(turn);
            }
            step
        })
    }
}

impl Pace {
    fn poll(&mut self, cx: &Context<'_>, work: &mut dyn FnMut(&Turn) -> Step) -> Step {
        let (clock, began) = match self.clock {
            Some(clock) => (clock, clock.now()),
            None => (*self.clock.insert(Clock::start()), Time::ZERO),
        };
        let mut now = began;
        for _ in 0..MAX_TURNS {
            self.turns += 1;
            let turn = Turn {
                waker: cx.waker(),
                number: self.turns,
                now,
                slice: self.slice,
                again: false.into(),
                deadline: None.into(),
            };
            let step = work(&turn);
            if !matches!(step, Step::Waiting)
                || (!turn.again.get() && self.sleep(clock, &turn).is_pending())
            {
                return step;
            }
            now = clock.now();
            let took = now - turn.now;
            if took < TURN {
                self.slice = (self.slice * 2).min(MAX_SLICE);
            } else if took > TURN * 4 {
                self.slice = self.slice.div_ceil(8);
            }
            if now - began > TURN {
                break;
            }
        }
        cx.waker().wake_by_ref();
        Step::Waiting
    }

    fn sleep(&mut self, clock: Clock, turn: &Turn) -> Poll<()> {
        let Some(deadline) = turn.deadline.get().map(|time| clock.instant(time)) else {
            self.sleep = None;
            return Poll::Pending;
        };
        let sleep = self
            .sleep
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() != deadline {
            sleep.as_mut().reset(deadline);
        }
        sleep.as_mut().poll(&mut turn.context())
    }
}

/// Nothing in a run is pinned in place.
impl<F> Unpin for Run<F> {}
