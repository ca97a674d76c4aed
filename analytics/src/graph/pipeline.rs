//! One running pipeline: its stages, its counters and the wall that keeps its panics in.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use trundle_streams::{Stage, Time, panic_message};

use super::chain::{Queue, Run};
use super::stats::{Meter, PipelineStats};
use super::{StreamId, plan};
use crate::expr::Context;
use crate::stages::{Caps, Period};
use crate::steps::{self, Compiled};
use crate::{PipelineConfig, Problem, Record};

const MAX_STEPS: usize = 100;

pub(super) struct Pipeline<S> {
    pub config: PipelineConfig<S>,
    /// Its own stream, and then its branches.
    pub outputs: Vec<StreamId>,
    pub paused: bool,
    pub timers_held: bool,
    period: Period<Record>,
    steps: Vec<Compiled>,
    /// If it has a join, the records that wait for the other streams to catch up.
    deferred: Option<VecDeque<Record>>,
    context: Context,
    taken: Meter,
    passed: Meter,
    panics: u64,
}

impl<S> Pipeline<S> {
    pub fn new(config: PipelineConfig<S>) -> Result<Self, Problem> {
        let context = Context::new(caps(&config)?);
        let steps = compile(&config, &context)?;
        Ok(Self {
            period: Period::new(config.period.unwrap_or_default()),
            deferred: steps
                .iter()
                .any(|step| matches!(step, Compiled::Join { .. }))
                .then(VecDeque::new),
            steps,
            config,
            outputs: Vec::new(),
            paused: false,
            timers_held: false,
            context,
            taken: Meter::default(),
            passed: Meter::default(),
            panics: 0,
        })
    }

    pub fn joins(&self) -> bool {
        self.deferred.is_some()
    }

    pub fn set_period(&mut self, period: Duration) {
        self.config.period = Some(period).filter(|period| !period.is_zero());
        self.period.set(period);
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record, now: Time, queue: &mut Queue) {
        self.taken.count(&record);
        match &mut self.deferred {
            Some(deferred) => deferred.push_back(record),
            None => self.take(record, now, queue),
        }
    }

    /// Runs one deferred record, if there is one.
    pub fn take_deferred(&mut self, now: Time, queue: &mut Queue) -> bool {
        let record = self.deferred.as_mut().and_then(VecDeque::pop_front);
        record.map(|record| self.take(record, now, queue)).is_some()
    }

    #[inline(always)]
    fn take(&mut self, record: Record, now: Time, queue: &mut Queue) {
        let has_period = self.config.period.is_some();
        self.run(now, queue, |run, period, steps| {
            let taken = if has_period || period.is_holding() {
                period.push(record, now)
            } else {
                Some(record)
            };
            if let Some(record) = taken {
                run.feed(steps, record);
            }
        });
    }

    pub fn push_joined(&mut self, step: usize, record: Record, now: Time, queue: &mut Queue) {
        self.run(now, queue, |run, _, steps| {
            run.feed_join(&mut steps[step], Some(record))
        });
    }

    /// Tells each stage in turn that time has passed, or that input has `ended`.
    pub fn wake(&mut self, now: Time, ended: bool, queue: &mut Queue) {
        // What it took in before a pause must not be lost at the end.
        let paused = self.paused;
        self.paused &= !ended;
        self.run(now, queue, |run, period, steps| {
            run.wake(period, steps, ended);
            run.wake_steps(steps, ended);
        });
        self.paused = paused;
    }

    pub fn deadline(&self) -> Option<Time> {
        let steps = self.steps.iter().filter_map(Compiled::deadline);
        steps
            .chain(self.period.deadline())
            .min()
            .filter(|_| !self.paused && !self.timers_held)
    }

    #[inline(always)]
    fn run(
        &mut self,
        now: Time,
        queue: &mut Queue,
        work: impl FnOnce(&mut Run, &mut Period<Record>, &mut [Compiled]),
    ) {
        if self.paused {
            return;
        }
        let mut run = Run {
            now,
            outputs: &self.outputs,
            passed: &mut self.passed,
            ledger: &self.context.ledger,
            queue,
        };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| {
            work(&mut run, &mut self.period, &mut self.steps)
        })) {
            self.rebuild(panic_message(&*panic));
        }
    }

    #[cold]
    fn rebuild(&mut self, cause: &str) {
        self.panics += 1;
        self.context
            .ledger
            .count_dropped(&format!("the pipeline panicked and was rebuilt: {cause}"));
        self.context.forget_steps();
        self.period = Period::new(self.config.period.unwrap_or_default());
        self.steps = compile(&self.config, &self.context).expect("it compiled before");
    }

    pub fn stats(&self, name: &str) -> PipelineStats {
        let usage = self.context.ledger.usage();
        let names = |links: Vec<plan::Link>| links.into_iter().map(|link| link.stream);
        PipelineStats {
            inputs: names(plan::inputs(&self.config)).collect(),
            branches: names(plan::outputs(name, &self.config)).skip(1).collect(),
            period: self.config.period,
            paused: self.paused,
            records_in: self.taken.records,
            records_out: self.passed.records,
            bytes_in: self.taken.bytes,
            bytes_out: self.passed.bytes,
            dropped: usage.dropped,
            late: usage.late,
            rejected: usage.rejected,
            unknown: usage.unknown,
            missing: self.context.missing(),
            keys: usage.keys,
            held: usage.held,
            panics: self.panics,
        }
    }
}

fn caps<S>(config: &PipelineConfig<S>) -> Result<Caps, Problem> {
    let default = Caps::default();
    let caps = Caps {
        keys: config.max_keys.unwrap_or(default.keys),
        held: config.max_records.unwrap_or(default.held),
        key_idle: config.key_idle,
    };
    let zeros = [
        ("max_keys", caps.keys == 0),
        ("max_records", caps.held == 0),
        ("key_idle", caps.key_idle == Some(Duration::ZERO)),
    ];
    match zeros.into_iter().find(|(_, is_zero)| *is_zero) {
        Some((key, _)) => Err(Problem::new([key], "this must be more than zero")),
        None => Ok(caps),
    }
}

fn compile<S>(config: &PipelineConfig<S>, context: &Context) -> Result<Vec<Compiled>, Problem> {
    if config.steps.len() > MAX_STEPS {
        return Err(Problem::new(
            ["steps"],
            format!("a pipeline has at most {MAX_STEPS} steps"),
        ));
    }
    let compile = |(index, step): (usize, _)| {
        steps::compile(step, context)
            .map_err(|problem| problem.under(["steps", &index.to_string()]))
    };
    config.steps.iter().enumerate().map(compile).collect()
}

#[cfg(test)]
mod tests {
    use trundle_streams::stage;

    use super::*;
    use crate::{Graph, Layout};

    #[test]
    fn a_panic_rebuilds_only_its_own_pipeline() {
        let config = r#"{"from":"in","steps":[{"on_change":{"fields":{"x":5}}}]}"#;
        let pipeline = |name: &str| (name.to_owned(), serde_json::from_str(config).unwrap());
        let mut graph = Graph::<()>::new(["in"], [pipeline("bad"), pipeline("good")]).unwrap();
        let bomb =
            stage::filter(|record: &Record| record.number("x") != Some(2.0) || panic!("boom"));
        graph.pipelines[0]
            .steps
            .insert(0, Compiled::Single(Box::new(bomb)));

        let (input, layout) = (graph.stream("in").unwrap(), Layout::new(["x"]));
        for x in [1.0, 2.0, 3.0] {
            graph.push(input, layout.record(Time::ZERO, [x]), Time::ZERO, |_, _| {});
        }
        let [bad, good] = ["bad", "good"].map(|name| graph.stats(name).unwrap());
        assert_eq!(
            (bad.panics, bad.dropped, bad.records_out, bad.keys),
            (1, 1, 2, 1)
        );
        assert!(bad.rejected.latest[0].contains("boom"));
        assert_eq!((good.panics, good.records_out), (0, 1));
    }
}
