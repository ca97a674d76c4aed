//! Runs a [`Stage`] as part of a stream.

use std::mem;

use super::{Feed, Operator, Step, Turn, Upstream};
use crate::{Intake, Stage, Time};

/// The operator around a stage. If `DETACHED`, the stage also takes input while there is no demand.
#[derive(Clone)]
pub struct Drive<S, const DETACHED: bool> {
    stage: S,
    started: bool,
    finished: bool,
    /// Whether the stage gave way with output still owed, which is no reason to prefetch upstream.
    paused: bool,
}

impl<S, const DETACHED: bool> Drive<S, DETACHED> {
    pub fn new(stage: S) -> Self {
        Self {
            stage,
            started: false,
            finished: false,
            paused: false,
        }
    }

    #[inline]
    fn start<T>(&mut self, now: Time)
    where
        S: Stage<T>,
    {
        if !mem::replace(&mut self.started, true) {
            self.stage.start(now);
        }
    }

    fn stopped(&mut self, stop: Stop, turn: &Turn) -> Step {
        match stop {
            Stop::Full => Step::Full,
            Stop::SliceSpent => {
                self.paused = true;
                turn.pause()
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Stop {
    Full,
    SliceSpent,
}

/// Emits `first` and whatever `pull` gives. Each further output is paid for out of `slice`.
#[inline(always)]
fn emit<T>(
    first: Option<T>,
    mut pull: impl FnMut() -> Option<T>,
    slice: &mut usize,
    out: &mut impl FnMut(T) -> bool,
) -> Result<(), Stop> {
    let mut next = first.or_else(&mut pull);
    while let Some(item) = next {
        if !out(item) {
            return Err(Stop::Full);
        }
        if *slice == 0 {
            return Err(Stop::SliceSpent);
        }
        next = pull();
        *slice -= usize::from(next.is_some());
    }
    Ok(())
}

impl<F: Feed, S: Stage<F::Item>, const DETACHED: bool> Operator<F> for Drive<S, DETACHED> {
    type Out = S::Out;

    #[inline]
    fn feed(
        &mut self,
        up: &mut Upstream<F>,
        turn: &Turn,
        out: &mut impl FnMut(S::Out) -> bool,
    ) -> Step {
        let (now, mut slice) = (turn.now(), turn.slice());
        self.start(now);
        // Upstream is called once, and a due timer may fire once before that and once after.
        let (mut fed, mut rung, mut pushed, mut more_upstream) = (false, false, false, false);
        loop {
            let stage = &mut self.stage;
            if let Err(stop) = emit(None, || stage.pull(now), &mut slice, out) {
                return self.stopped(stop, turn);
            }
            let open = match stage.intake() {
                Intake::Closed => return Step::Ended(stage.failure().map_or(Ok(()), Err)),
                intake => intake == Intake::Open,
            };
            if open && let Some(end) = up.end() {
                // A failure must not flush a partial result, but a detached stage holds whole ones.
                if mem::replace(&mut self.finished, true) || (end.is_err() && !DETACHED) {
                    return Step::Ended(end.clone());
                }
                stage.finish(now);
            } else if !rung && stage.deadline().is_some_and(|at| at <= now) {
                rung = true;
                stage.timer(now);
            } else if open && !fed {
                (fed, rung) = (true, false);
                let mut flow = Ok(());
                let step = up.feed(turn, &mut |item| {
                    if DETACHED {
                        pushed = true;
                    }
                    let first = stage.push(item, now);
                    match emit(first, || stage.pull(now), &mut slice, out) {
                        Ok(()) => stage.intake() == Intake::Open,
                        stop => {
                            flow = stop;
                            false
                        }
                    }
                });
                more_upstream = matches!(step, Step::Full);
                if stage.intake() == Intake::Closed {
                    up.cancel();
                }
                if let Err(stop) = flow {
                    return self.stopped(stop, turn);
                }
            } else {
                let due = stage.deadline().is_some_and(|at| turn.has_reached(at));
                if due || (open && (more_upstream || pushed)) {
                    return turn.pause();
                }
                if DETACHED
                    && open
                    && let Err(stop) = emit(None, || stage.extra(now), &mut slice, out)
                {
                    return self.stopped(stop, turn);
                }
                return Step::Waiting;
            }
        }
    }

    fn tend(&mut self, up: &mut Upstream<F>, turn: &Turn, wanted: bool) {
        let now = turn.now();
        self.start(now);
        if mem::take(&mut self.paused) {
            return;
        }
        let stage = &mut self.stage;
        if DETACHED {
            if !wanted && stage.intake() == Intake::Open {
                up.feed(turn, &mut |item| {
                    let early = stage.push(item, now);
                    assert!(early.is_none(), "a detached stage emits only when pulled");
                    stage.intake() == Intake::Open
                });
            }
            if stage.intake() == Intake::Closed {
                up.cancel();
            }
        }
        up.tend(turn);
    }
}
