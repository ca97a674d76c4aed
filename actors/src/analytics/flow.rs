//! The graph with its sources, sinks and taps: everything that a record passes through.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::StreamExt;
use trundle_analytics::{Graph, Record, StreamId};
use trundle_streams::{Clock, Time};

use super::taps::{Tapping, Taps};
use super::{AnalyticsPorts, Outputs};
use crate::control::STREAMS;
use crate::sink::Sink;
use crate::source::{Inlet, Nature, Pace};

/// Records taken from one source before the robot's own streams are looked at again.
const TURN: usize = 256;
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
}

pub(super) struct Flow {
    pub graph: Graph<Sink>,
    /// The robot's come first, in the order of [`STREAMS`].
    pub springs: Vec<Spring>,
    pub outputs: Rc<RefCell<Outputs>>,
    pub taps: Taps,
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
    }

    /// Works out, for each source, whether it should run and which sinks it waits for.
    pub fn follow_readers(&mut self) {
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

    /// Takes a turn's records from each source that has some. Tells whether there were any.
    pub fn drain(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        for at in 0..self.springs.len() {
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
                    Poll::Ready(_) => spring.ended = true,
                }
                any = true;
                if taken == TURN {
                    cx.waker().wake_by_ref();
                }
            }
        }
        any
    }

    /// When a source that is being held back runs out of patience.
    pub fn patience_ends(&self) -> Option<Time> {
        let ends = |spring: &Spring| Some(spring.held_since? + spring.nature.patience);
        let limited = (self.springs.iter()).filter(|each| each.nature.patience < Duration::MAX);
        limited
            .filter_map(ends)
            .filter(|end| *end > self.clock.now())
            .min()
    }

    fn must_wait(&mut self, at: usize) -> bool {
        let spring = &mut self.springs[at];
        let outputs = &mut *self.outputs.borrow_mut();
        if !spring.running && spring.nature.patience == Duration::MAX {
            return true;
        }
        if !(spring.awaits.iter()).any(|at| outputs.outlets()[*at].is_full()) {
            spring.held_since = None;
            return false;
        }
        let now = self.clock.now();
        now - *spring.held_since.get_or_insert(now) < spring.nature.patience
    }
}
