//! Runs every pipeline, and hands what they pass to their sinks.

mod outputs;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::{Actor, Context};
use serde_json::Map;
use trundle_analytics::{Graph, PipelineConfig, StreamId};
use trundle_streams::{ActorSubscriber, Alarm, Clock, Receive, Time};

pub use outputs::Outputs;

use crate::command::{Order, Outcome, StreamCommand};
use crate::control::{STREAMS, Sample, Samples};
use crate::monitor::Monitor;
use crate::sink::Sink;

/// Metrics lag by at most this, and cost nothing per record.
const REPORT_AFTER: Duration = Duration::from_millis(250);

/// Each pipeline's name and table.
pub type Pipelines = Vec<(String, PipelineConfig<Sink>)>;

#[derive(Clone)]
pub struct AnalyticsPorts {
    pub monitor: Monitor,
    /// The names of the streams that no pipeline writes.
    pub sources: Vec<String>,
    /// As commands have left them.
    pub pipelines: Rc<RefCell<Pipelines>>,
    pub outputs: Rc<RefCell<Outputs>>,
    pub samples: Vec<ActorSubscriber<Sample>>,
    pub orders: ActorSubscriber<Order<StreamCommand>>,
}

pub struct Analytics {
    ports: AnalyticsPorts,
    clock: Clock,
    graph: Graph<Sink>,
    samples: Samples,
    sample_streams: [Option<StreamId>; STREAMS.len()],
    alarm: Alarm,
    report_at: Option<Time>,
}

impl Analytics {
    pub fn new(ports: AnalyticsPorts, ctx: &mut Context<Self>) -> Self {
        ports.orders.attach(ctx);
        ports.samples.iter().for_each(|samples| samples.attach(ctx));
        let graph = Graph::new(&ports.sources, ports.pipelines.borrow().clone())
            .expect("the pipelines have been validated");
        ports.outputs.borrow_mut().route(&graph);
        let clock = ports.monitor.identity().clock;
        let analytics = Self {
            clock,
            samples: Samples::default(),
            sample_streams: STREAMS.map(|name| graph.stream(name)),
            alarm: Alarm::new(clock, ctx, Self::ring),
            report_at: None,
            graph,
            ports,
        };
        analytics.report();
        analytics
    }

    fn obey(&mut self, command: StreamCommand) -> Outcome {
        let StreamCommand::PollRate { stream, period } = command;
        self.graph
            .set_period(&stream, period)
            .map_err(|problem| problem.message)?;
        let pipelines = self.graph.pipelines();
        self.ports.pipelines.replace(
            pipelines
                .map(|(_, name, config)| (name.into(), config.clone()))
                .collect(),
        );
        self.settle();
        Ok(Map::new())
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        let now = self.clock.now();
        let outputs = &self.ports.outputs;
        self.graph.timer(now, |stream, record| {
            outputs.borrow_mut().send(stream, record)
        });
        if self.report_at.take_if(|due| *due <= now).is_some() {
            self.report();
            self.alarm.set(self.graph.deadline());
        } else {
            self.settle();
        }
    }

    fn settle(&mut self) {
        let report_at = *self
            .report_at
            .get_or_insert_with(|| self.clock.now() + REPORT_AFTER);
        self.alarm.set(Some(
            self.graph
                .deadline()
                .map_or(report_at, |due| due.min(report_at)),
        ));
    }

    fn report(&self) {
        for (_, name, _) in self.graph.pipelines() {
            let Some(stats) = self.graph.stats(name) else {
                continue;
            };
            let totals = [
                (
                    "pipeline_records_in",
                    "Records offered to a pipeline",
                    stats.records_in,
                ),
                (
                    "pipeline_records_out",
                    "Records that a pipeline passed",
                    stats.records_out,
                ),
                (
                    "pipeline_dropped",
                    "Records lost to a cap or a panic",
                    stats.dropped,
                ),
                (
                    "pipeline_rejected",
                    "Records that a step could not use",
                    stats.rejected.count,
                ),
            ];
            for (metric, help, total) in totals {
                self.ports
                    .monitor
                    .set_total(metric, help, &[("pipeline", name)], total);
            }
        }
    }
}

impl Actor for Analytics {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        let outputs = &mut *self.ports.outputs.borrow_mut();
        self.graph.finish(self.clock.now(), |stream, record| {
            outputs.send(stream, record)
        });
    }
}

impl Receive<Sample> for Analytics {
    fn receive(&mut self, sample: Sample, _: &mut Context<Self>) {
        let (index, record) = self.samples.record(&sample);
        if let Some(stream) = self.sample_streams[index] {
            let outputs = &mut *self.ports.outputs.borrow_mut();
            self.graph
                .push(stream, record, self.clock.now(), |stream, record| {
                    outputs.send(stream, record)
                });
        }
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.settle();
    }
}

impl Receive<Order<StreamCommand>> for Analytics {
    fn receive(&mut self, order: Order<StreamCommand>, _: &mut Context<Self>) {
        order.obey(|command| self.obey(command));
    }
}
