//! Two stages fused into one.

use std::marker::PhantomData;
use std::mem;

use crate::{Error, Intake, Stage, Time};

/// The stage of [`Stage::then`].
///
/// What the first stage emits for a timer or at its finish reaches the second before the second
/// hears of that timer or finish.
#[derive(Clone)]
pub struct Then<In, A, B> {
    first: A,
    second: B,
    /// Signals that wait until their stage has been pulled dry.
    first_timer: bool,
    second_timer: bool,
    first_finish: bool,
    first_finished: bool,
    second_finished: bool,
    /// Whether the first stage may owe output that the second has had no room for.
    blocked: bool,
    input: PhantomData<fn(In)>,
}

impl<In, A, B> Then<In, A, B> {
    pub(super) fn new(first: A, second: B) -> Self {
        Self {
            first,
            second,
            first_timer: false,
            second_timer: false,
            first_finish: false,
            first_finished: false,
            second_finished: false,
            blocked: false,
            input: PhantomData,
        }
    }
}

impl<In, A: Stage<In>, B: Stage<A::Out>> Then<In, A, B> {
    /// Passes on the next waiting signal, if there is one. Both stages are dry.
    fn signal(&mut self, now: Time) -> bool {
        let first_ended = match self.first.intake() {
            Intake::Open => self.first_finished,
            Intake::Wait => false,
            Intake::Closed => self.first.failure().is_none(),
        };
        if !self.blocked && mem::take(&mut self.first_timer) {
            self.first.timer(now);
        } else if mem::take(&mut self.second_timer) {
            self.second.timer(now);
        } else if !self.blocked && mem::take(&mut self.first_finish) {
            self.first_finished = true;
            self.first.finish(now);
        } else if !self.blocked && first_ended && !self.second_finished {
            self.second_finished = true;
            self.second.finish(now);
        } else {
            return false;
        }
        true
    }
}

impl<In, A: Stage<In>, B: Stage<A::Out>> Stage<In> for Then<In, A, B> {
    type Out = B::Out;

    #[inline]
    fn push(&mut self, item: In, now: Time) -> Option<B::Out> {
        let between = self.first.push(item, now);
        between
            .and_then(|item| self.second.push(item, now))
            .or_else(|| self.pull(now))
    }

    #[inline]
    fn pull(&mut self, now: Time) -> Option<B::Out> {
        loop {
            if let Some(out) = self.second.pull(now) {
                return Some(out);
            }
            self.blocked = self.second.intake() != Intake::Open;
            if !self.blocked
                && let Some(item) = self.first.pull(now)
            {
                if let Some(out) = self.second.push(item, now) {
                    return Some(out);
                }
                continue;
            }
            let signalled = self.first_timer | self.second_timer | self.first_finish;
            let ending = self.first_finished || self.first.intake() == Intake::Closed;
            if !((signalled || ending) && self.signal(now)) {
                return None;
            }
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Time> {
        let first = self.first.deadline().filter(|_| !self.blocked);
        first.into_iter().chain(self.second.deadline()).min()
    }

    fn timer(&mut self, _now: Time) {
        self.first_timer = true;
        self.second_timer = true;
    }

    fn finish(&mut self, _now: Time) {
        self.first_finish = true;
    }

    fn start(&mut self, now: Time) {
        self.first.start(now);
        self.second.start(now);
    }

    #[inline]
    fn intake(&self) -> Intake {
        match self.second.intake() {
            Intake::Open => self.first.intake(),
            held => held,
        }
    }

    fn failure(&self) -> Option<Error> {
        match self.second.intake() {
            Intake::Closed => self.second.failure(),
            _ => self.first.failure(),
        }
    }
}
