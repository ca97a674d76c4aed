//! The graph with its sources, sinks and taps: everything that a record passes through.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::StreamExt;
use trundle_analytics::{Graph, PipelineConfig, Record, StreamId};
use trundle_streams::{Clock, Time};

use super::taps::{Tapping, Taps};
use super::{AnalyticsPorts, Outputs};
use crate::control::STREAMS;
use crate::recording::Tape;
use crate::sink::Sink;
use crate::source::{Inlet, Nature, Pace};

/// Records taken from one source before the robot's own streams are looked at again.
const TURN: usize = 256;
const CATCH_UP: Duration = Duration::from_secs(2);
/// The actors that write [`STREAMS`].
const ROBOT_ACTORS: [&str; STREAMS.len()] = ["Odometry", "LineSensor", "MotorDriver"];

/// A stream that no pipeline writes.
pub(super) struct Spring {
    pub stream: StreamId,
    pub actor: String,
    pub nature: Nature,
    /// The robot's streams have none, as they come as samples.
    pub inlet: Option<Inlet>,
    pub period: Option<Duration>,
    pub paused: bool,
    pub ended: bool,
    pub records_in: u64,
    pub records_out: u64,
    running: bool,
    /// The outlets that its records can reach, if it can wait for them.
    awaits: Vec<usize>,
    held_since: Option<Time>,
    /// Set while a file is held back, and until it has had time to catch up.
    lags_until: Option<Time>,
}

pub(super) struct Flow {
    pub graph: Graph<Sink>,
    /// The robot's come first, in the order of [`STREAMS`].
    pub springs: Vec<Spring>,
    pub outputs: Rc<RefCell<Outputs>>,
    pub taps: Taps,
    tape: Tape,
    tapping: Tapping,
    clock: Clock,
}

impl Flow {
    /// The names of the streams that no pipeline writes.
    pub fn source_names(ports: &AnalyticsPorts) -> Vec<&str> {
        let robot = STREAMS.into_iter().filter(|_| !ports.samples.is_empty());
        (robot.chain(ports.inlets.iter().map(|inlet| inlet.feed.name()))).collect()
    }

    /// Nothing flows until it is [connected](Self::connect).
    pub fn new(graph: Graph<Sink>, ports: &AnalyticsPorts) -> Self {
        let spring = |name: &str, actor: &str, nature: Nature, inlet| Spring {
            stream: graph.stream(name).expect("the graph has every source"),
            actor: actor.into(),
            nature,
            inlet,
            period: nature.period,
            paused: false,
            ended: false,
            records_in: 0,
            records_out: 0,
            running: false,
            awaits: Vec::new(),
            held_since: None,
            lags_until: None,
        };
        let robot = (STREAMS.into_iter().zip(ROBOT_ACTORS))
            .filter(|_| !ports.samples.is_empty())
            .map(|(name, actor)| spring(name, actor, Nature::live("robot"), None));
        let others = ports.inlets.iter().map(|inlet| {
            let feed = &inlet.feed;
            spring(
                feed.name(),
                feed.actor(),
                feed.nature(),
                Some(inlet.clone()),
            )
        });
        Self {
            springs: robot.chain(others).collect(),
            graph,
            outputs: ports.outputs.clone(),
            taps: ports.taps.clone(),
            tape: ports.tape.clone(),
            tapping: Tapping::default(),
            clock: ports.monitor.identity().clock,
        }
    }

    pub fn spring(&mut self, name: &str) -> Option<&mut Spring> {
        let stream = self.graph.stream(name)?;
        self.springs.iter_mut().find(|each| each.stream == stream)
    }

    /// Follows a change of pipelines.
    pub fn connect(&mut self) {
        self.outputs.borrow_mut().route(&self.graph);
        self.follow_readers();
        self.hold_timers();
    }

    /// Works out, for each source, whether it should run and which sinks it waits for.
    pub fn follow_readers(&mut self) {
        self.tape.pipelines(&self.graph);
        self.tapping = self.taps.sort(&self.graph);
        let outputs = &mut *self.outputs.borrow_mut();
        let graph = &self.graph;
        let running: Vec<_> = (graph.pipelines())
            .filter_map(|(id, name, _)| Some((id, name, graph.stats(name)?)))
            .filter(|(.., stats)| !stats.paused)
            .collect();
        (outputs.outlets().iter_mut()).for_each(|outlet| outlet.holds = false);
        for spring in &mut self.springs {
            let mut reached = HashSet::from([graph.name(spring.stream)]);
            spring.awaits.clear();
            for (id, name, stats) in &running {
                if stats.inputs.iter().any(|input| reached.contains(&**input)) {
                    reached.insert(name);
                    reached.extend(stats.branches.iter().map(String::as_str));
                    let is_patient = !spring.nature.patience.is_zero();
                    (spring.awaits).extend(outputs.outlets_of(*id).filter(|_| is_patient));
                }
            }
            (spring.awaits.iter()).for_each(|at| outputs.outlets()[*at].holds = true);
            let is_read = reached.len() > 1 || self.tapping.has(spring.stream);
            spring.running = !spring.paused && (is_read || !spring.nature.on_demand);
            if let Some(inlet) = &spring.inlet {
                inlet.feed.set_pace(Pace {
                    period: spring.period,
                    running: spring.running,
                });
            }
        }
    }

    /// Calls into the graph with the time, and with the place for the records that appear.
    #[inline]
    pub fn run(
        &mut self,
        work: impl FnOnce(&mut Graph<Sink>, Time, &mut dyn FnMut(StreamId, &Record)),
    ) {
        let outputs = &mut *self.outputs.borrow_mut();
        work(&mut self.graph, self.clock.now(), &mut |stream, record| {
            outputs.send(stream, record);
            self.tapping.send(stream, record);
        });
    }

    /// Takes a record from the spring with this index.
    #[inline]
    pub fn take(&mut self, at: usize, record: Record) {
        let spring = &mut self.springs[at];
        spring.records_in += 1;
        if !spring.paused {
            spring.records_out += 1;
            let stream = spring.stream;
            self.run(|graph, now, out| graph.push(stream, record, now, out));
        }
    }

    /// Takes a turn's records from each source that has some. Tells whether any counter moved.
    pub fn drain(&mut self, cx: &mut Context<'_>) -> bool {
        let mut moved = false;
        for at in 0..self.springs.len() {
            let inlet = self.springs[at].inlet.as_ref();
            moved |= inlet.is_some_and(|inlet| inlet.feed.has_rejected(cx.waker()));
            if self.must_wait(at) {
                continue;
            }
            for taken in 1..=TURN {
                let spring = &mut self.springs[at];
                let Some(inlet) = spring.inlet.as_mut().filter(|_| !spring.ended) else {
                    break;
                };
                match inlet.records.poll_next_unpin(cx) {
                    Poll::Pending => break,
                    Poll::Ready(Some(Ok(record))) => self.take(at, record),
                    Poll::Ready(_) => self.end(at),
                }
                moved = true;
                if taken == TURN {
                    cx.waker().wake_by_ref();
                }
            }
        }
        moved
    }

    /// When [`drain`](Self::drain) must next be called, even if nothing comes.
    pub fn deadline(&self) -> Option<Time> {
        let deadline = |spring: &Spring| match spring.held_since {
            None => spring.lags_until,
            Some(_) if spring.nature.patience == Duration::MAX => None,
            Some(since) => {
                Some(since + spring.nature.patience).filter(|end| *end > self.clock.now())
            }
        };
        self.springs.iter().filter_map(deadline).min()
    }

    fn must_wait(&mut self, at: usize) -> bool {
        let spring = &mut self.springs[at];
        let is_lossless = spring.nature.patience == Duration::MAX && !spring.ended;
        let is_full = |at: &usize| self.outputs.borrow_mut().outlets()[*at].is_full();
        let is_held = (is_lossless && !spring.running) || spring.awaits.iter().any(is_full);
        if !is_held && spring.held_since.is_none() && spring.lags_until.is_none() {
            return false;
        }
        let (now, lagged) = (self.clock.now(), spring.lags_until.is_some());
        spring.lags_until = match is_lossless && (is_held || spring.held_since.is_some()) {
            true => Some(now + CATCH_UP),
            false => spring.lags_until.filter(|until| *until > now),
        };
        spring.held_since = is_held.then(|| spring.held_since.unwrap_or(now));
        let waits = (spring.held_since).is_some_and(|since| now - since < spring.nature.patience);
        if lagged != spring.lags_until.is_some() {
            self.hold_timers();
        }
        waits
    }

    /// Input that is held back has not stopped, so it must not make windows close.
    fn hold_timers(&mut self) {
        let held = self.fed_only_by(|spring| spring.ended || spring.lags_until.is_some());
        self.graph
            .hold_timers(|name| held.iter().any(|held| held == name));
    }

    fn end(&mut self, at: usize) {
        self.springs[at].ended = true;
        for name in self.fed_only_by(|spring| spring.ended) {
            self.run(|graph, now, out| graph.finish_pipeline(&name, now, out));
        }
    }

    /// The pipelines that get nothing from any other source, each after those that it reads.
    fn fed_only_by(&self, is_one: impl Fn(&Spring) -> bool) -> Vec<String> {
        let springs = self.springs.iter().filter(|spring| is_one(spring));
        let mut streams: HashSet<String> = springs
            .map(|each| self.graph.name(each.stream).into())
            .collect();
        let fed = self.graph.pipelines().filter_map(|(_, name, _)| {
            let stats = self.graph.stats(name)?;
            stats
                .inputs
                .iter()
                .all(|input| streams.contains(input))
                .then(|| {
                    streams.extend(stats.branches.into_iter().chain([name.into()]));
                    name.into()
                })
        });
        fed.collect()
    }

    /// Adds, replaces or removes a pipeline, after letting out what the old one held.
    /// On an error nothing changes.
    pub fn replace(
        &mut self,
        name: &str,
        new: Option<&PipelineConfig<Sink>>,
    ) -> Result<(), String> {
        if self.graph.config(name).is_some() && self.would_fit(name, new) {
            self.run(|graph, now, out| graph.finish_pipeline(name, now, out));
        }
        let problems = match new {
            Some(new) => self
                .graph
                .deploy(name, new.clone())
                .err()
                .unwrap_or_default(),
            None => self.graph.remove(name).err().into_iter().collect(),
        };
        let problems: Vec<_> = problems.iter().take(3).map(ToString::to_string).collect();
        problems
            .is_empty()
            .then_some(())
            .ok_or_else(|| problems.join("; "))
    }

    fn would_fit(&self, name: &str, new: Option<&PipelineConfig<Sink>>) -> bool {
        let sources = self.springs.iter().map(|each| self.graph.name(each.stream));
        let pipelines = self.graph.pipelines().filter_map(|(_, other, config)| {
            let config = if other == name { new? } else { config };
            Some((other.to_owned(), config.clone()))
        });
        Graph::new(sources, pipelines).is_ok()
    }
}
