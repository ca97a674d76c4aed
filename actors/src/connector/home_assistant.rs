//! Shows chosen fields in Home Assistant, through its MQTT discovery.
//!
//! Each field has a retained topic of its own with only its newest value. Telemetry would not do:
//! after an outage its backlog follows live data, which would leave an old value on show.

mod entity;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{self, Poll, ready};

use actix::{Actor, Context};
use bytes::Bytes;
use serde_json::Value;
use trundle_streams::{ActorSubscriber, Receive, spawn_poll};

pub use entity::{Entity, HomeAssistantSink};

use super::labels::{field, pipeline_of};
use crate::Message;
use crate::monitor::{Monitor, Status};
use crate::mqtt::{Broker, Connection, Incoming, LinkEvent, Outgoing, Session};

/// Events handled before the other actors on the thread get a turn.
const TURN: usize = 256;

#[derive(Clone)]
pub struct HomeAssistantPorts {
    pub broker: Broker,
    pub monitor: Monitor,
    pub entities: Vec<Entity>,
    pub messages: ActorSubscriber<Message>,
}

pub struct HomeAssistant {
    entities: Vec<Entity>,
    connection: Connection<Arc<str>>,
    /// What the broker should hold, by topic.
    retained: BTreeMap<Arc<str>, Bytes>,
    /// The topics to publish. One that is not in `retained` is cleared.
    unsent: BTreeSet<Arc<str>>,
}

impl HomeAssistant {
    pub fn new(ports: HomeAssistantPorts, ctx: &mut Context<Self>) -> Self {
        ports.messages.attach(ctx);
        // Last, so that it sees what the edge brought without another wake-up.
        spawn_poll(ctx, Self::pump);
        let entities = ports.entities;
        let own = BTreeSet::from_iter(entities.iter().map(|entity| entity.own_configs.clone()));
        let session = Session {
            client_id: format!("trundle_ha-{}", ports.monitor.identity().id),
            subscriptions: own.into_iter().collect(),
            ..Session::default()
        };
        let check = ports.monitor.check("home_assistant", Status::Degraded);
        let config = |entity: &Entity| (entity.config_topic.clone(), entity.config.clone());
        Self {
            connection: Connection::new(ports.broker, session, Some(check)),
            retained: entities.iter().map(config).collect(),
            unsent: BTreeSet::new(),
            entities,
        }
    }

    fn pump(&mut self, _: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        for _ in 0..TURN {
            self.fill();
            match ready!(self.connection.poll(cx)) {
                // A broker that has restarted may have forgotten everything.
                LinkEvent::Up => self.unsent.extend(self.retained.keys().cloned()),
                LinkEvent::Message(config) => self.withdraw_if_stale(&config),
                LinkEvent::Verdict(topic, Err(why)) => self.connection.report_refusal(&topic, &why),
                LinkEvent::Down(_) | LinkEvent::Verdict(_, Ok(())) | LinkEvent::Progress => {}
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn fill(&mut self) {
        while self.connection.has_room(true)
            && let Some(topic) = self.unsent.pop_first()
        {
            let published = self.connection.publish(Outgoing {
                topic: &topic,
                payload: self.retained.get(&topic).cloned().unwrap_or_default(),
                retain: true,
                tag: Some(topic.clone()),
            });
            if let Err(why) = published {
                self.connection.report_refusal(&topic, &why);
            }
        }
    }

    /// Takes away the sensor of a field that an earlier config chose.
    fn withdraw_if_stale(&mut self, Incoming { topic, payload, .. }: &Incoming) {
        let topic = String::from_utf8_lossy(topic);
        let is_ours = (topic.rsplit('/').nth(1)).is_some_and(|id| id.starts_with(entity::OURS));
        if is_ours && !payload.is_empty() && !self.retained.contains_key(&*topic) {
            self.unsent.insert(topic.into());
        }
    }
}

impl Actor for HomeAssistant {
    type Context = Context<Self>;
}

impl Receive<Message> for HomeAssistant {
    fn receive(&mut self, message: Message, _: &mut Context<Self>) {
        let pipeline = pipeline_of(&message.topic);
        let payload: Value = serde_json::from_slice(&message.payload).unwrap_or_default();
        for entity in &self.entities {
            if entity.pipeline == pipeline
                && let Some(value) = field(&payload["data"], &entity.field)
            {
                let (topic, state) = (&entity.state_topic, entity.state(value));
                if self.retained.insert(topic.clone(), state.clone()) != Some(state) {
                    self.unsent.insert(topic.clone());
                }
            }
        }
    }
}
