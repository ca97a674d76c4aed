//! One running pipeline: its stages, its counters and the wall that keeps its panics in.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde::Serialize;
use trundle_streams::{Stage, Time};

use super::StreamId;
use crate::stages::Period;
use crate::steps::{self, BoxedStep};
use crate::{PipelineConfig, Problem, Record, Rejections};

/// Records on their way to a stream.
pub(super) type Queue = VecDeque<(StreamId, Record)>;

/// What a pipeline has done since it was deployed, and what it holds now.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PipelineStats {
    /// The streams it reads.
    pub inputs: Vec<String>,
    /// Its period, if it has one.
    #[serde(with = "humantime_serde")]
    pub period: Option<Duration>,
    /// Whether it is paused.
    pub paused: bool,
    /// Records offered to it, paused or not.
    pub records_in: u64,
    /// Records it passed on.
    pub records_out: u64,
    /// The size of `records_in` as JSON, estimated from a sample of them.
    pub bytes_in: u64,
    /// The size of `records_out` as JSON, estimated from a sample of them.
    pub bytes_out: u64,
    /// Records lost to a cap or a panic.
    pub dropped: u64,
    /// Records left out because their event time was too far from their neighbours'.
    pub late: u64,
    /// Records that a step could not use, and why.
    pub rejected: Rejections,
    /// Keys that it keeps state for.
    pub keys: usize,
    /// Records that its windows hold.
    pub held: usize,
    /// How often it panicked and was rebuilt.
    pub panics: u64,
}

/// Counts records and their bytes. Writing every record out would cost more than most pipelines.
#[derive(Default)]
struct Meter {
    records: u64,
    bytes: u64,
    size: u64,
    json: Vec<u8>,
}

impl Meter {
    /// A prime, so that streams which take turns are all sampled.
    const EVERY: u64 = 251;

    #[inline]
    fn count(&mut self, record: &Record) {
        if self.records < Self::EVERY || self.records.is_multiple_of(Self::EVERY) {
            self.json.clear();
            record.write_json(&mut self.json);
            self.size = self.json.len() as u64;
        }
        self.records += 1;
        self.bytes += self.size;
    }
}

/// Where the end of a pipeline puts its records.
struct Outlet<'a> {
    stream: StreamId,
    meter: &'a mut Meter,
    queue: &'a mut Queue,
}

pub(super) struct Pipeline<S> {
    pub config: PipelineConfig<S>,
    pub stream: StreamId,
    pub paused: bool,
    period: Period<Record>,
    steps: Vec<BoxedStep>,
    taken: Meter,
    passed: Meter,
    panics: u64,
}

impl<S> Pipeline<S> {
    pub fn new(config: PipelineConfig<S>, stream: StreamId) -> Result<Self, Problem> {
        Ok(Self {
            period: Period::new(config.period.unwrap_or_default()),
            steps: compile(&config)?,
            config,
            stream,
            paused: false,
            taken: Meter::default(),
            passed: Meter::default(),
            panics: 0,
        })
    }

    pub fn set_period(&mut self, period: Duration) {
        self.config.period = Some(period).filter(|period| !period.is_zero());
        self.period.set(period);
    }

    #[inline]
    pub fn push(&mut self, record: Record, now: Time, queue: &mut Queue) {
        self.taken.count(&record);
        self.run(queue, |period, steps, outlet| {
            if let Some(record) = period.push(record, now) {
                feed(steps, record, now, outlet);
            }
        });
    }

    /// Tells each stage in turn that time has passed, or that input has `ended`.
    pub fn wake(&mut self, now: Time, ended: bool, queue: &mut Queue) {
        self.run(queue, |period, mut steps, outlet| {
            let mut stage: &mut dyn Stage<Record, Out = Record> = period;
            loop {
                if ended {
                    stage.finish(now);
                } else {
                    stage.timer(now);
                }
                while let Some(record) = stage.pull(now) {
                    feed(steps, record, now, outlet);
                }
                let Some((next, rest)) = steps.split_first_mut() else {
                    break;
                };
                (stage, steps) = (next.as_mut(), rest);
            }
        });
    }

    pub fn deadline(&self) -> Option<Time> {
        let steps = self.steps.iter().filter_map(|step| step.deadline());
        steps
            .chain(self.period.deadline())
            .min()
            .filter(|_| !self.paused)
    }

    #[inline]
    fn run(
        &mut self,
        queue: &mut Queue,
        work: impl FnOnce(&mut Period<Record>, &mut [BoxedStep], &mut Outlet),
    ) {
        if self.paused {
            return;
        }
        let mut outlet = Outlet {
            stream: self.stream,
            meter: &mut self.passed,
            queue,
        };
        let work = AssertUnwindSafe(|| work(&mut self.period, &mut self.steps, &mut outlet));
        if catch_unwind(work).is_err() {
            self.panics += 1;
            self.period = Period::new(self.config.period.unwrap_or_default());
            self.steps = compile(&self.config).expect("it compiled before");
        }
    }

    pub fn stats(&self) -> PipelineStats {
        PipelineStats {
            inputs: self.config.from.0.clone(),
            period: self.config.period,
            paused: self.paused,
            records_in: self.taken.records,
            records_out: self.passed.records,
            bytes_in: self.taken.bytes,
            bytes_out: self.passed.bytes,
            dropped: self.panics,
            panics: self.panics,
            ..PipelineStats::default()
        }
    }
}

fn compile<S>(config: &PipelineConfig<S>) -> Result<Vec<BoxedStep>, Problem> {
    let compile = |(index, step): (usize, _)| {
        steps::compile(step).map_err(|problem| problem.under(["steps", &index.to_string()]))
    };
    config.steps.iter().enumerate().map(compile).collect()
}

fn feed(steps: &mut [BoxedStep], record: Record, now: Time, outlet: &mut Outlet) {
    let Some((step, rest)) = steps.split_first_mut() else {
        outlet.meter.count(&record);
        return outlet.queue.push_back((outlet.stream, record));
    };
    if let Some(record) = step.push(record, now) {
        feed(rest, record, now, outlet);
    }
    while let Some(record) = step.pull(now) {
        feed(rest, record, now, outlet);
    }
}
