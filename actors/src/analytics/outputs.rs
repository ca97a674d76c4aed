//! Takes each pipeline's records to its sinks.

use std::sync::Arc;

use trundle_analytics::{Graph, Record, StreamId};
use trundle_streams::ActorPublisher;

use crate::mqtt::Publication;
use crate::sink::{Qos, Sink};
use crate::{Envelope, Identity};

/// The wiring keeps this, because a `seq` that began again would make a hub see duplicates.
pub struct Outputs {
    identity: Identity,
    mqtt: Option<ActorPublisher<Publication>>,
    /// By [`StreamId::index`].
    routes: Vec<Option<Route>>,
}

struct Route {
    pipeline: String,
    envelope: Envelope,
    topic: Arc<str>,
    mqtt: Vec<Qos>,
}

impl Outputs {
    /// Outputs with no routes yet.
    pub fn new(identity: &Identity, mqtt: Option<ActorPublisher<Publication>>) -> Self {
        Self {
            identity: identity.clone(),
            mqtt,
            routes: Vec::new(),
        }
    }

    /// Follows the graph's pipelines. One that keeps its name keeps its `seq`.
    pub(super) fn route(&mut self, graph: &Graph<Sink>) {
        let mut old: Vec<_> = self.routes.drain(..).flatten().collect();
        for (stream, name, config) in graph.pipelines() {
            let kept = old.iter().position(|route| route.pipeline == name);
            let route = Route {
                pipeline: name.into(),
                envelope: kept.map_or_else(
                    || Envelope::new(&self.identity),
                    |at| old.swap_remove(at).envelope,
                ),
                topic: self.identity.topic(&format!("telemetry/{name}")).into(),
                mqtt: config.to.iter().map(|Sink::Mqtt(sink)| sink.qos).collect(),
            };
            self.routes
                .resize_with(self.routes.len().max(stream.index() + 1), || None);
            self.routes[stream.index()] = Some(route);
        }
    }

    pub(super) fn send(&mut self, stream: StreamId, record: &Record) {
        if let Some(Some(route)) = self.routes.get_mut(stream.index())
            && let Some(mqtt) = self.mqtt.as_ref().filter(|_| !route.mqtt.is_empty())
        {
            let message = route.envelope.seal(route.topic.clone(), |out| {
                out.extend(br#""data":"#);
                record.write_json(out);
            });
            mqtt.push_all(route.mqtt.iter().map(|&qos| Publication {
                message: message.clone(),
                qos,
            }));
        }
    }
}
