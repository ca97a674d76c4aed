//! Things that happen: a motion ended, a fault, a restart.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Map, Value};
use trundle_streams::ActorPublisher;

use super::{Monitor, lock};
use crate::{Envelope, Identity, Message};

const KEPT: usize = 100;

pub(super) struct Log {
    envelope: Envelope,
    topic: Arc<str>,
    recent: VecDeque<Message>,
    listeners: Vec<ActorPublisher<Message>>,
}

impl Log {
    pub(super) fn new(identity: &Identity) -> Self {
        Self {
            envelope: Envelope::new(identity),
            topic: identity.topic("event").into(),
            recent: VecDeque::new(),
            listeners: Vec::new(),
        }
    }
}

impl Monitor {
    /// Announces an event. `details` is a JSON object, whose members join the event's own.
    pub fn event(&self, kind: &str, details: Value) {
        tracing::debug!("event {kind}: {details}");
        let mut members = Map::from_iter([("event".into(), kind.into())]);
        members.extend(details.as_object().cloned().unwrap_or_default());
        let object = Value::Object(members).to_string();
        let inside_braces = &object.as_bytes()[1..object.len() - 1];

        let log = &mut *lock(&self.0.events);
        let message = log
            .envelope
            .seal(log.topic.clone(), self.identity().clock.now(), |out| {
                out.extend(inside_braces)
            });
        if log.recent.len() == KEPT {
            log.recent.pop_front();
        }
        log.recent.push_back(message.clone());
        log.listeners.retain(|listener| !listener.is_closed());
        log.listeners
            .iter()
            .for_each(|listener| listener.push(message.clone()));
    }

    /// Sends `listener` the recent events and then every later one, until it is closed.
    pub fn listen_to_events(&self, listener: ActorPublisher<Message>) {
        let log = &mut *lock(&self.0.events);
        listener.push_all(log.recent.iter().cloned());
        log.listeners.retain(|listener| !listener.is_closed());
        log.listeners.push(listener);
    }
}
