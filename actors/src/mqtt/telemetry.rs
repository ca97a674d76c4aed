//! Publishes telemetry and events: QoS 1 through the outbox, QoS 0 while the link lasts.

use std::sync::Arc;
use std::task::{self, Poll};

use actix::{Actor, ActorContext, Context, Running};
use futures::StreamExt;
use trundle_streams::{ActorSubscriber, Receive, spawn_poll};

use super::{Broker, Connection, LinkEvent, Outgoing, Session, linger};
use crate::Message;
use crate::monitor::{Counter, Monitor, Status};
use crate::outbox::{Lane, Ticket};

/// Events handled before the other actors on the thread get a turn.
const TURN: usize = 1024;

#[derive(Clone)]
pub struct MqttPorts {
    pub broker: Broker,
    pub monitor: Monitor,
    pub lane: Lane,
    /// It waits in its edge, apart from QoS 1, so that a slow link can hold back a file.
    pub qos0: ActorSubscriber<Message>,
    pub qos1: ActorSubscriber<Message>,
    pub events: ActorSubscriber<Message>,
}

pub struct Mqtt {
    ports: MqttPorts,
    connection: Connection<(Ticket, Arc<str>)>,
    /// Whether the link has failed and is not back. QoS 0 waits only for the first attempt.
    offline: bool,
    leaving: bool,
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
        ports.qos1.attach(ctx);
        // Last, so that it sees what the edges brought without another wake-up.
        spawn_poll(ctx, Self::pump);
        let identity = monitor.identity();
        let session = Session {
            client_id: format!("trundle_data-{}", identity.id),
            ..Session::default()
        };
        let check = monitor.check("broker", Status::Degraded);
        Self {
            connection: Connection::new(broker.clone(), session, Some(check)),
            offline: false,
            leaving: false,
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
                LinkEvent::Down(_) => {
                    self.offline = true;
                    self.dropped.inc_by(self.connection.take_lost());
                    self.ports.lane.rewind();
                }
                LinkEvent::Up => self.offline = false,
                LinkEvent::Message(_) | LinkEvent::Progress => {}
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn is_sending(&self) -> bool {
        let caught_up = self.ports.qos0.waiting() == 0 && self.ports.lane.is_caught_up();
        self.connection.is_up() && !(caught_up && self.connection.is_idle())
    }

    /// Takes turns between the two qualities of service, so that neither starves the other.
    fn fill(&mut self, cx: &mut task::Context<'_>) {
        while self.offline && self.poll_qos0(cx).is_some() {
            self.dropped.inc();
        }
        let mut sent = true;
        while std::mem::take(&mut sent) {
            if self.connection.has_room(true)
                && let Poll::Ready((ticket, message)) = self.ports.lane.poll_next(cx)
            {
                self.publish(message, Some(ticket));
                sent = true;
            }
            if self.connection.has_room(false)
                && let Some(message) = self.poll_qos0(cx)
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
        self.connection.report_refusal(topic, why);
    }

    fn poll_qos0(&mut self, cx: &mut task::Context<'_>) -> Option<Message> {
        match self.ports.qos0.poll_next_unpin(cx) {
            Poll::Ready(Some(Ok(message))) => Some(message),
            _ => None,
        }
    }
}

impl Actor for Mqtt {
    type Context = Context<Self>;

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        linger(&mut self.leaving, ctx)
    }
}

impl Receive<Message> for Mqtt {
    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.ports.lane.poll_room(cx)
    }

    fn receive(&mut self, message: Message, _: &mut Context<Self>) {
        self.ports.lane.push(message);
    }
}

impl Drop for Mqtt {
    fn drop(&mut self) {
        self.ports.lane.rewind();
    }
}
