//! Takes commands from the hub, publishes their replies, and keeps the retained status true.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, Context, Running};
use bytes::Bytes;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::json;
use trundle_streams::{Alarm, spawn_poll};

use super::{Broker, Connection, Incoming, LinkEvent, Outgoing, Session, linger};
use crate::command::{CommandPort, Estop, Origin, Reply, Request, is_motion};
use crate::monitor::{Counter, Monitor, Status};
use crate::outbox;

const OFFLINE: Bytes = Bytes::from_static(br#"{"online":false}"#);
const MAX_REPLIES: usize = 1024;
/// Events handled before the other control actors get a turn.
const TURN: usize = 32;
/// How long `online` waits, after a start, for the node's other connections.
const SETTLE: Duration = Duration::from_secs(1);
const REVIEW_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct MqttCommandsPorts {
    pub broker: Broker,
    pub monitor: Monitor,
    pub commands: CommandPort,
    pub estop: Estop,
    /// A node that can move must notice a dead link fast.
    pub can_move: bool,
}

pub struct MqttCommands {
    ports: MqttCommandsPorts,
    connection: Connection<Arc<str>>,
    awaited: FuturesUnordered<LocalBoxFuture<'static, Reply>>,
    replies: VecDeque<Bytes>,
    status: Bytes,
    /// What the broker holds: after a lost link, the will.
    status_sent: Bytes,
    next_review: Alarm,
    reply_topic: Arc<str>,
    status_topic: Arc<str>,
    leaving: bool,
    dropped: Counter,
}

impl MqttCommands {
    pub fn new(ports: MqttCommandsPorts, ctx: &mut Context<Self>) -> Self {
        // Before the pump, which then sees a new status without another wake-up.
        let next_review = Alarm::new(ports.monitor.identity().clock, ctx, Self::review);
        spawn_poll(ctx, Self::pump);
        let MqttCommandsPorts {
            broker, monitor, ..
        } = &ports;
        let identity = monitor.identity();
        let session = Session {
            client_id: format!("trundle-{}", identity.id),
            subscriptions: vec![identity.topic("cmd/#"), "trundle/all/cmd/#".into()],
            will: Some((identity.topic("status"), OFFLINE)),
            probed: ports.can_move,
            kept_for: None,
        };
        let check = monitor.check("broker_commands", Status::Degraded);
        Self {
            connection: Connection::new(broker.clone(), session, Some(check)),
            awaited: FuturesUnordered::new(),
            replies: VecDeque::new(),
            status: OFFLINE,
            status_sent: OFFLINE,
            next_review,
            reply_topic: identity.topic("reply").into(),
            status_topic: identity.topic("status").into(),
            leaving: false,
            dropped: monitor.counter(
                "mqtt_replies_dropped",
                "Replies that could not be sent",
                &[],
            ),
            ports,
        }
    }

    fn pump(&mut self, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        for _ in 0..TURN {
            while let Poll::Ready(Some(reply)) = self.awaited.poll_next_unpin(cx) {
                self.queue(&reply);
            }
            self.fill();
            match task::ready!(self.connection.poll(cx)) {
                LinkEvent::Up => self.review(ctx),
                LinkEvent::Message(message) => {
                    self.submit(message);
                    // The command goes first: reading on would cost it a system call or two.
                    break;
                }
                LinkEvent::Verdict(topic, Err(why)) => self.refused(&topic, &why),
                LinkEvent::Down(_) if self.leaving => {
                    ctx.stop();
                    return Poll::Pending;
                }
                LinkEvent::Down(_) => {
                    self.ports.commands.link_down(Origin::Mqtt);
                    (self.status, self.status_sent) = (OFFLINE, OFFLINE);
                }
                LinkEvent::Verdict(_, Ok(())) | LinkEvent::Progress => {}
            }
            let all_said = self.awaited.is_empty() && self.status_sent == OFFLINE;
            if self.leaving && all_said && self.connection.is_idle() {
                self.connection.disconnect();
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn submit(
        &mut self,
        Incoming {
            topic,
            payload,
            retained,
        }: Incoming,
    ) {
        let topic = String::from_utf8_lossy(&topic);
        let name = topic.splitn(4, '/').nth(3).unwrap_or_default().to_owned();
        let request = Request {
            name,
            payload,
            origin: Origin::Mqtt,
            retained,
        };
        if self.connection.is_lagging() && is_motion(&request.name, &request.payload) {
            self.queue(&request.refusal("the link is lagging, so the motion may be stale"));
        } else {
            self.awaited
                .push(self.ports.commands.submit(request).boxed_local());
        }
    }

    fn queue(&mut self, reply: &Reply) {
        if self.replies.len() == MAX_REPLIES {
            self.replies.pop_front();
            self.dropped.inc();
        }
        self.replies.push_back(
            serde_json::to_vec(reply)
                .expect("a reply is plain JSON")
                .into(),
        );
    }

    fn fill(&mut self) {
        while self.connection.has_room(true) {
            let (topic, payload, retain) = if let Some(reply) = self.replies.pop_front() {
                (&self.reply_topic, reply, false)
            } else if self.status != self.status_sent {
                self.status_sent = self.status.clone();
                (&self.status_topic, self.status.clone(), true)
            } else {
                return;
            };
            let (topic, tag) = (topic.clone(), Some(topic.clone()));
            if let Err(why) = self.connection.publish(Outgoing {
                topic: &topic,
                payload,
                retain,
                tag,
            }) {
                self.refused(&topic, &why);
            }
        }
    }

    fn refused(&mut self, topic: &str, why: &str) {
        self.dropped.inc();
        self.connection.report_refusal(topic, why);
    }

    /// Looks at how the node is, and publishes that if it has changed.
    fn review(&mut self, _: &mut Context<Self>) {
        let MqttCommandsPorts { monitor, estop, .. } = &self.ports;
        let identity = monitor.identity();
        // Whoever sees `online` may at once publish to an MQTT source, so those must be listening.
        if monitor.is_starting() && identity.clock.elapsed() < SETTLE {
            return self
                .next_review
                .set(Some(identity.clock.now() + Duration::from_millis(2)));
        }
        if self.connection.is_up() && !self.leaving {
            let health = monitor.health();
            let status = json!({
                "online": true,
                "boot": identity.boot,
                "version": env!("CARGO_PKG_VERSION"),
                "health": health.status,
                "reasons": health.reasons,
                "estop": estop.is_engaged(),
                "backlog": outbox::backlog(monitor).get(),
            });
            self.status = status.to_string().into();
            self.next_review
                .set(Some(identity.clock.now() + REVIEW_EVERY));
        }
    }
}

impl Actor for MqttCommands {
    type Context = Context<Self>;

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        if !self.connection.is_up() {
            return Running::Stop;
        }
        self.status = OFFLINE;
        linger(&mut self.leaving, ctx)
    }
}

impl Drop for MqttCommands {
    fn drop(&mut self) {
        self.ports.commands.link_down(Origin::Mqtt);
    }
}
