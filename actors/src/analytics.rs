//! Runs every pipeline, and hands what they pass to their sinks.

mod changes;
mod flow;
mod listing;
mod outlet;
mod outputs;
mod remote;
mod taps;
mod watch;

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, AsyncContext, Context, Running};
use trundle_analytics::PipelineConfig;
use trundle_streams::{ActorSubscriber, Alarm, Clock, Receive, Time, spawn_poll};

pub use outputs::Outputs;
pub use remote::Remote;
pub use taps::{Tapped, Taps};
pub use watch::Watch;

use crate::command::StreamOrder;
use crate::control::{Sample, Samples};
use crate::monitor::Monitor;
use crate::recording::Tape;
use crate::sink::Sink;
use crate::source::Inlet;
use flow::Flow;
use outlet::Outlet;

/// Metrics lag by at most this, and cost nothing per record.
const REPORT_AFTER: Duration = Duration::from_secs(1);
/// How long the last records may wait for their sinks at shutdown.
const LINGER: Duration = Duration::from_secs(2);

/// Each pipeline's name and table.
pub type Pipelines = Vec<(String, PipelineConfig<Sink>)>;

#[derive(Clone)]
pub struct AnalyticsPorts {
    pub monitor: Monitor,
    pub remote: Rc<RefCell<Remote>>,
    pub outputs: Rc<RefCell<Outputs>>,
    pub watch: Rc<RefCell<Watch>>,
    pub taps: Taps,
    pub tape: Tape,
    /// The robot's streams, if there is a robot.
    pub samples: Vec<ActorSubscriber<Sample>>,
    /// Every other stream that no pipeline writes.
    pub inlets: Vec<Inlet>,
    pub orders: ActorSubscriber<StreamOrder>,
}

pub struct Analytics {
    ports: AnalyticsPorts,
    clock: Clock,
    flow: Flow,
    samples: Samples,
    alarm: Alarm,
    report_at: Option<Time>,
    leaving: bool,
}

impl Analytics {
    pub fn new(ports: AnalyticsPorts, ctx: &mut Context<Self>) -> Self {
        let clock = ports.monitor.identity().clock;
        ports.samples.iter().for_each(|samples| samples.attach(ctx));
        ports.orders.attach(ctx);
        let alarm = Alarm::new(clock, ctx, Self::ring);
        // Last, so that it flushes what the others made without another wake-up.
        spawn_poll(ctx, Self::pump);
        let flow = ports.remote.borrow_mut().build(&ports);
        let mut analytics = Self {
            clock,
            flow,
            samples: Samples::default(),
            alarm,
            report_at: None,
            leaving: false,
            ports,
        };
        analytics.report();
        analytics
    }

    fn pump(&mut self, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        if self.flow.taps.take_change(cx.waker()) {
            self.flow.follow_readers();
        }
        // Before the sources too, so that one which waits for a sink goes on once there is room.
        self.ports.outputs.borrow_mut().flush(cx);
        if !self.leaving && self.flow.drain(cx) {
            self.ports.outputs.borrow_mut().flush(cx);
            self.expect_report();
        }
        if self.leaving
            && !self
                .ports
                .outputs
                .borrow_mut()
                .outlets()
                .iter()
                .any(Outlet::is_full)
        {
            ctx.stop();
        }
        let deadlines = [
            self.flow.graph.deadline(),
            self.flow.deadline(),
            self.report_at,
        ];
        self.alarm.set(deadlines.into_iter().flatten().min());
        Poll::Pending
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        let now = self.clock.now();
        if self.flow.graph.deadline().is_some_and(|due| due <= now) {
            self.flow.run(|graph, now, out| graph.timer(now, out));
            self.expect_report();
        }
        if self.report_at.take_if(|due| *due <= now).is_some() {
            self.report();
        }
    }

    fn expect_report(&mut self) {
        self.report_at
            .get_or_insert_with(|| self.clock.now() + REPORT_AFTER);
    }

    fn report(&mut self) {
        if self.flow.taps.any_closed() {
            self.flow.follow_readers();
        }
        (self.ports.watch.borrow_mut()).report(&self.flow, &self.ports.monitor);
    }
}

impl Actor for Analytics {
    type Context = Context<Self>;

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        if std::mem::replace(&mut self.leaving, true) {
            return Running::Stop;
        }
        self.flow.run(|graph, now, out| graph.finish(now, out));
        ctx.run_later(LINGER, |_, ctx| ctx.stop());
        Running::Continue
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        if self.leaving {
            let outputs = &mut *self.ports.outputs.borrow_mut();
            outputs.outlets().iter_mut().for_each(Outlet::let_go);
        }
    }
}

impl Receive<Sample> for Analytics {
    fn receive(&mut self, sample: Sample, _: &mut Context<Self>) {
        let (index, record) = self.samples.record(&sample);
        self.flow.take(index, record);
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.expect_report();
    }
}

impl Receive<StreamOrder> for Analytics {
    fn receive(&mut self, order: StreamOrder, _: &mut Context<Self>) {
        let remote = &mut *self.ports.remote.borrow_mut();
        order.obey_and_answer_later(|(command, origin)| {
            remote.obey(command, origin, &mut self.flow)
        });
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.expect_report();
    }
}
