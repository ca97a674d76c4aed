//! Runs one motion at a time, and stops the motors whenever there is doubt.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll};

use actix::{Actor, Context};
use serde_json::{Map, json};
use trundle_robot::{EndReason, Ended, Line, Motion, MotorCommand, Odometry, Pilot, Settings};
use trundle_streams::{ActorPublisher, ActorSubscriber, Alarm, Clock, Receive, spawn_poll};

use super::Sample;
use crate::command::{Estop, Order, Origin, Outcome};
use crate::monitor::Monitor;
use crate::recording::{Journal, Journaled};

/// Where motor commands go.
pub trait MotorOutput {
    /// Applies a command without waiting.
    fn set(&self, command: MotorCommand);

    /// Says why the motors cannot run now, if they cannot.
    fn ready(&self) -> Result<(), String> {
        Ok(())
    }
}

/// The edge to SerialReader, for a board that drives the motors.
impl MotorOutput for ActorPublisher<MotorCommand> {
    fn set(&self, command: MotorCommand) {
        self.push(command);
    }
}

/// What MotorDriver can be told.
#[derive(Clone, Debug)]
pub enum MotorOrder {
    Start {
        motion: Motion,
        id: Option<Arc<str>>,
        origin: Origin,
    },
    Stop(EndReason),
    /// Ends the motion if this link ordered it.
    LinkDown(Origin),
}

#[derive(Clone)]
pub struct MotorDriverPorts {
    pub settings: Settings,
    pub journal: Journal,
    pub monitor: Monitor,
    pub estop: Estop,
    pub orders: ActorSubscriber<Order<MotorOrder>>,
    pub odometry: ActorSubscriber<Odometry>,
    pub line: ActorSubscriber<Line>,
    pub motors: Rc<dyn MotorOutput>,
    pub telemetry: ActorPublisher<Sample>,
}

/// Who asked for a motion.
struct Sender {
    tag: u64,
    id: Option<Arc<str>>,
    origin: Origin,
}

/// What other threads are to hear. Waking one costs as much as the whole control path.
enum News {
    Motors(Sample),
    Ended(Ended, Option<Arc<str>>),
}

pub struct MotorDriver {
    ports: MotorDriverPorts,
    clock: Clock,
    pilot: Journaled<Pilot>,
    alarm: Alarm,
    /// The sender of the latest motion.
    sender: Option<Sender>,
    /// Why the motion ends when this actor is dropped.
    last_word: EndReason,
    news: Vec<News>,
    /// Whether SerialReader has had its turn since the news began.
    may_tell: bool,
}

impl MotorDriver {
    pub fn new(mut ports: MotorDriverPorts, ctx: &mut Context<Self>) -> Self {
        // A motion never outlives a restart, even one that was only queued.
        while let Some(order) = ports.orders.try_next() {
            order.obey(|order| match order {
                MotorOrder::Start { .. } => {
                    Err("MotorDriver was restarting; send it again with a new `id`".into())
                }
                _ => Ok(Map::new()),
            });
        }
        ports.orders.attach(ctx);
        ports.line.attach(ctx);
        ports.odometry.attach(ctx);
        let clock = ports.monitor.identity().clock;
        let alarm = Alarm::new(clock, ctx, Self::ring);
        // Last, so that it sees the news of all the others.
        spawn_poll(ctx, Self::tell_after_a_turn);
        Self {
            clock,
            pilot: ports.journal.follow(Pilot::new(&ports.settings)),
            alarm,
            news: Vec::new(),
            may_tell: false,
            sender: None,
            last_word: EndReason::Fault,
            ports,
        }
    }

    fn obey(&mut self, order: MotorOrder) -> Outcome {
        let now = self.clock.elapsed();
        match order {
            // Read here, the latch overtakes every motion that was queued before it was set.
            MotorOrder::Start { .. } if self.ports.estop.is_engaged() => {
                return Err("the emergency stop is engaged; send `release` first".into());
            }
            MotorOrder::Start { motion, id, origin } => {
                self.ports.motors.ready()?;
                let tag = self.sender.as_ref().map_or(0, |sender| sender.tag + 1);
                self.pilot
                    .start(motion, tag, now)
                    .map_err(|refusal| refusal.to_string())?;
                let replaced = self.sender.replace(Sender { tag, id, origin });
                self.settle(replaced);
            }
            MotorOrder::Stop(reason) => self.stop(reason),
            MotorOrder::LinkDown(link) => {
                let ordered_it = self
                    .sender
                    .as_ref()
                    .is_some_and(|sender| sender.origin == link);
                if ordered_it && self.pilot.current().is_some() {
                    self.stop(EndReason::LinkDown);
                }
            }
        }
        Ok(Map::new())
    }

    fn stop(&mut self, reason: EndReason) {
        self.pilot.stop(reason, self.clock.elapsed());
        self.settle(None);
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        self.pilot.timer(self.clock.elapsed());
        self.settle(None);
    }

    /// Acts on whatever the last call to the pilot brought about, the motors first.
    fn settle(&mut self, replaced: Option<Sender>) {
        if let Some(command) = self.pilot.poll_output() {
            self.ports.motors.set(command);
            let at = self.clock.elapsed();
            self.news.push(News::Motors(Sample::Motors { command, at }));
        }
        while let Some(ended) = self.pilot.poll_ended() {
            let sender = self
                .sender
                .iter()
                .chain(&replaced)
                .find(|sender| sender.tag == ended.tag);
            let id = sender.and_then(|sender| sender.id.clone());
            self.news.push(News::Ended(ended, id));
        }
        self.alarm.set(self.pilot.deadline());
    }

    fn tell_after_a_turn(&mut self, _: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.may_tell) {
            self.tell();
        } else if !self.news.is_empty() {
            self.may_tell = true;
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn tell(&mut self) {
        for news in self.news.drain(..) {
            match news {
                News::Motors(sample) => self.ports.telemetry.push(sample),
                News::Ended(ended, id) => {
                    let details = json!({
                        "id": id,
                        "command": ended.motion,
                        "reason": ended.reason.name(),
                        "detail": ended.reason.to_string(),
                    });
                    self.ports.monitor.event("motion_ended", details);
                }
            }
        }
    }
}

impl Actor for MotorDriver {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.last_word = EndReason::Shutdown;
    }
}

impl Receive<Order<MotorOrder>> for MotorDriver {
    fn receive(&mut self, order: Order<MotorOrder>, _: &mut Context<Self>) {
        order.obey(|order| self.obey(order));
    }
}

impl Receive<Odometry> for MotorDriver {
    fn receive(&mut self, odometry: Odometry, _: &mut Context<Self>) {
        self.pilot.odometry(&odometry, self.clock.elapsed());
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.settle(None);
    }
}

impl Receive<Line> for MotorDriver {
    fn receive(&mut self, line: Line, _: &mut Context<Self>) {
        self.pilot.line(&line, self.clock.elapsed());
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.settle(None);
    }
}

impl Drop for MotorDriver {
    fn drop(&mut self) {
        // First, and without the pilot, which may be what panicked.
        self.ports.motors.set(MotorCommand::STOP);
        self.stop(self.last_word);
        self.tell();
    }
}
