//! Publishes telemetry and events: QoS 1 through the outbox, QoS 0 while the link lasts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, Context, Running};
use trundle_streams::{ActorSubscriber, Alarm, Clock, Receive, spawn_poll};

use super::{Broker, Connection, LinkEvent, Outgoing, Session, linger};
use crate::Message;
use crate::monitor::{Check, Counter, Monitor, Status};
use crate::outbox::{Lane, Ticket};
use crate::sink::Qos;

const MAX_QOS0_BYTES: usize = 2 << 20;
/// Events handled before the other actors on the thread get a turn.
const TURN: usize = 1024;
/// How long health shows a refusal after the last one.
const REFUSAL_SHOWN: Duration = Duration::from_secs(60);

/// A message, and how hard to try.
pub struct Publication {
    pub message: Message,
    pub qos: Qos,
}

#[derive(Clone)]
pub struct MqttPorts {
    pub broker: Broker,
    pub monitor: Monitor,
    pub lane: Lane,
    pub telemetry: ActorSubscriber<Publication>,
    pub events: ActorSubscriber<Message>,
}

pub struct Mqtt {
    ports: MqttPorts,
    clock: Clock,
    connection: Connection<(Ticket, Arc<str>)>,
    qos0: VecDeque<Message>,
    qos0_bytes: usize,
    leaving: bool,
    refusals: Option<Check>,
    forget_refusals: Alarm,
    published: Counter,
    published_bytes: Counter,
    dropped: Counter,
    refused: Counter,
}

impl Mqtt {
    pub fn new(ports: MqttPorts, ctx: &mut Context<Self>) -> Self {
        let MqttPorts {
            broker, monitor, ..
        } = &ports;
        ports.events.attach(ctx);
        ports.telemetry.attach(ctx);
        // Last, so that it sees what the edges brought without another wake-up.
        spawn_poll(ctx, Self::pump);
        let identity = monitor.identity();
        let session = Session {
            client_id: format!("trundle_data-{}", identity.id),
            ..Session::default()
        };
        let check = monitor.check("broker", Status::Degraded);
        Self {
            clock: identity.clock,
            connection: Connection::new(broker.clone(), session, Some(check)),
            qos0: VecDeque::new(),
            qos0_bytes: 0,
            leaving: false,
            refusals: None,
            forget_refusals: Alarm::new(identity.clock, ctx, |mqtt, _| {
                mqtt.refusals.take().iter().for_each(Check::remove)
            }),
            published: monitor.counter(
                "mqtt_published",
                "Messages sent to the broker, resends included",
                &[],
            ),
            published_bytes: monitor.counter("mqtt_published_bytes", "Size of their payloads", &[]),
            dropped: monitor.counter("mqtt_dropped", "QoS 0 messages that could not be sent", &[]),
            refused: monitor.counter(
                "mqtt_refused",
                "Messages that the broker would not take",
                &[],
            ),
            ports,
        }
    }

    fn pump(&mut self, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        for _ in 0..TURN {
            self.fill(cx);
            let Poll::Ready(event) = self.connection.poll(cx) else {
                if self.leaving && !self.is_sending() {
                    ctx.stop();
                }
                return Poll::Pending;
            };
            match event {
                LinkEvent::Verdict((ticket, _), Ok(())) => self.ports.lane.acknowledge(ticket),
                LinkEvent::Verdict((ticket, topic), Err(why)) => {
                    self.refuse(Some(ticket), &topic, &why)
                }
                LinkEvent::Down(_) => self.give_up_link(),
                LinkEvent::Up | LinkEvent::Message(_) | LinkEvent::Progress => {}
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn is_sending(&self) -> bool {
        let caught_up = self.qos0.is_empty() && self.ports.lane.is_caught_up();
        self.connection.is_up() && !(caught_up && self.connection.is_idle())
    }

    /// Takes turns between the two qualities of service, so that neither starves the other.
    fn fill(&mut self, cx: &task::Context<'_>) {
        let mut sent = true;
        while std::mem::take(&mut sent) {
            if self.connection.has_room(true)
                && let Poll::Ready((ticket, message)) = self.ports.lane.poll_next(cx)
            {
                self.publish(message, Some(ticket));
                sent = true;
            }
            if self.connection.has_room(false)
                && let Some(message) = self.pop_qos0()
            {
                self.publish(message, None);
                sent = true;
            }
        }
    }

    fn publish(&mut self, Message { topic, payload, .. }: Message, ticket: Option<Ticket>) {
        let size = payload.len() as u64;
        let tag = ticket.map(|ticket| (ticket, topic.clone()));
        match self.connection.publish(Outgoing {
            topic: &topic,
            payload,
            retain: false,
            tag,
        }) {
            Ok(()) => {
                self.published.inc();
                self.published_bytes.inc_by(size);
            }
            Err(why) => self.refuse(ticket, &topic, &why),
        }
    }

    fn refuse(&mut self, ticket: Option<Ticket>, topic: &str, why: &str) {
        self.refused.inc();
        match ticket {
            Some(ticket) => self.ports.lane.refuse(ticket),
            None => drop(self.dropped.inc()),
        }
        if self.refusals.is_none() {
            let check = self.ports.monitor.check("broker_refusals", Status::Ok);
            check.degraded(format!("a message to {topic} was refused: {why}"));
            self.refusals = Some(check);
        }
        self.forget_refusals
            .set(Some(self.clock.now() + REFUSAL_SHOWN));
    }

    fn pop_qos0(&mut self) -> Option<Message> {
        let message = self.qos0.pop_front()?;
        self.qos0_bytes -= message.payload.len();
        Some(message)
    }

    fn give_up_link(&mut self) {
        self.ports.lane.rewind();
        while self.pop_qos0().is_some() {
            self.dropped.inc();
        }
    }
}

impl Actor for Mqtt {
    type Context = Context<Self>;

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        linger(&mut self.leaving, ctx)
    }
}

impl Receive<Publication> for Mqtt {
    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.ports.lane.poll_room(cx)
    }

    fn receive(&mut self, Publication { message, qos }: Publication, _: &mut Context<Self>) {
        if qos == Qos::AtLeastOnce {
            return self.ports.lane.push(message);
        }
        self.qos0_bytes += message.payload.len();
        self.qos0.push_back(message);
        while self.qos0_bytes > MAX_QOS0_BYTES && self.pop_qos0().is_some() {
            self.dropped.inc();
        }
    }
}

impl Receive<Message> for Mqtt {
    fn receive(&mut self, event: Message, _: &mut Context<Self>) {
        self.ports.lane.push(event);
    }
}

impl Drop for Mqtt {
    fn drop(&mut self) {
        self.give_up_link();
        self.refusals.iter().for_each(Check::remove);
    }
}
