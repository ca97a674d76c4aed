//! Moves records down a pipeline's steps.

use std::collections::VecDeque;

use trundle_streams::{Stage, Time};

use super::StreamId;
use super::stats::Meter;
use crate::Record;
use crate::stages::{Ledger, Side};
use crate::steps::Compiled;

/// The most times that one record and all that is made of it may be handed on. Unions and
/// flat_maps multiply records, and without a bound a few of them could keep a node busy for ever.
const FUEL: usize = 200_000;

/// Records on their way to a stream.
#[derive(Default)]
pub(super) struct Queue {
    records: VecDeque<(StreamId, Record)>,
    fuel: usize,
}

impl Queue {
    #[inline]
    pub fn pop(&mut self) -> Option<(StreamId, Record)> {
        self.records.pop_front()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    #[inline]
    pub fn refuel(&mut self) {
        self.fuel = FUEL;
    }

    /// A timer can release a record for every key, and each of them has a way to go.
    pub fn refuel_for_backlog(&mut self) {
        self.fuel = FUEL + 100 * self.records.len();
    }
}

/// The surroundings of one call into a pipeline.
pub(super) struct Run<'a> {
    pub now: Time,
    /// The pipeline's own stream, and then its branches.
    pub outputs: &'a [StreamId],
    pub passed: &'a mut Meter,
    pub ledger: &'a Ledger,
    pub queue: &'a mut Queue,
}

impl Run<'_> {
    /// Runs a record through `steps`, which are the last of the pipeline's.
    #[inline(always)]
    pub fn feed(&mut self, mut steps: &mut [Compiled], mut record: Record) {
        let Some(fuel) = self.queue.fuel.checked_sub(1) else {
            return self
                .ledger
                .count_dropped("one record was multiplied into too many");
        };
        self.queue.fuel = fuel;
        while let Some((step, rest)) = steps.split_first_mut() {
            let Compiled::Single(stage) = step else {
                return self.step(step, rest, record);
            };
            let Some(next) = stage.push(record, self.now) else {
                return;
            };
            (record, steps) = (next, rest);
        }
        self.emit(0, record);
    }

    #[inline(never)]
    fn step(&mut self, step: &mut Compiled, rest: &mut [Compiled], record: Record) {
        match step {
            Compiled::Single(stage) | Compiled::Many(stage) => {
                self.push(stage.as_mut(), rest, record)
            }
            Compiled::Join { join, .. } => self.push(join.as_mut(), rest, Side::Main(record)),
            Compiled::Split { stage, branches } => match stage.push(record, self.now) {
                Some((Some(branch), record)) => {
                    let later: usize = rest.iter().map(Compiled::branches).sum();
                    self.emit(self.outputs.len() - later - *branches + branch, record);
                }
                Some((None, record)) => self.feed(rest, record),
                None => {}
            },
        }
    }

    #[inline]
    fn emit(&mut self, output: usize, record: Record) {
        self.passed.count(&record);
        self.queue.records.push_back((self.outputs[output], record));
    }

    /// Every step here returns its first output from `push`, so one that returns none owes none.
    #[inline]
    fn push<In>(
        &mut self,
        stage: &mut dyn Stage<In, Out = Record>,
        rest: &mut [Compiled],
        item: In,
    ) {
        let mut next = stage.push(item, self.now);
        while let Some(record) = next {
            self.feed(rest, record);
            next = stage.pull(self.now);
        }
    }

    /// Gives a join a record of its other stream, or with `None` what its window has released.
    pub fn feed_join(&self, step: &mut Compiled, record: Option<Record>) {
        let Compiled::Join { window, join } = step else {
            return;
        };
        let now = self.now;
        let first = match window {
            Some(window) => record.and_then(|record| window.push(record, now)),
            None => record,
        };
        for record in first
            .into_iter()
            .chain(std::iter::from_fn(|| window.as_mut()?.pull(now)))
        {
            join.push(Side::Other(record), now);
        }
    }

    /// Tells a stage that time has passed or that input has `ended`, and passes on what it releases.
    pub fn wake<In>(
        &mut self,
        stage: &mut dyn Stage<In, Out = Record>,
        rest: &mut [Compiled],
        ended: bool,
    ) {
        rouse(stage, self.now, ended);
        while let Some(record) = stage.pull(self.now) {
            self.queue.refuel();
            self.feed(rest, record);
        }
    }

    pub fn wake_steps(&mut self, mut steps: &mut [Compiled], ended: bool) {
        while let Some((step, rest)) = steps.split_first_mut() {
            match step {
                Compiled::Single(stage) | Compiled::Many(stage) => {
                    self.wake(stage.as_mut(), rest, ended)
                }
                Compiled::Split { .. } => {}
                Compiled::Join { window, join } => {
                    rouse(join.as_mut(), self.now, ended);
                    if let Some(window) = window {
                        rouse(window.as_mut(), self.now, ended);
                        self.feed_join(step, None);
                    }
                }
            }
            steps = rest;
        }
    }
}

fn rouse<In>(stage: &mut dyn Stage<In, Out = Record>, now: Time, ended: bool) {
    if ended {
        stage.finish(now)
    } else {
        stage.timer(now)
    }
}
