//! Takes each pipeline's records to its sinks.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Context;

use trundle_analytics::{Graph, Record, StreamId};
use trundle_streams::ActorPublisher;

use super::outlet::Outlet;
use crate::sink::{Qos, Sink};
use crate::{Envelope, Identity, Message};

/// The wiring keeps this, because a `seq` that began again would make a hub see duplicates.
pub struct Outputs {
    identity: Identity,
    outlets: Vec<Outlet>,
    /// The outlets for QoS 0 and QoS 1.
    mqtt: Option<[usize; 2]>,
    /// The outlet of each sink that has an actor to itself.
    connected: Vec<(Sink, usize)>,
    /// By [`StreamId::index`].
    routes: Vec<Option<Route>>,
    /// The envelopes of pipelines that were removed, and may be deployed again.
    retired: HashMap<String, Envelope>,
}

struct Route {
    pipeline: String,
    envelope: Envelope,
    topic: Arc<str>,
    outlets: Vec<usize>,
}

impl Outputs {
    /// Outputs with no sinks yet.
    pub fn new(identity: &Identity) -> Self {
        Self {
            identity: identity.clone(),
            outlets: Vec::new(),
            mqtt: None,
            connected: Vec::new(),
            routes: Vec::new(),
            retired: HashMap::new(),
        }
    }

    /// Gives the edges that every `mqtt` sink shares.
    pub fn connect_mqtt(&mut self, qos0: ActorPublisher<Message>, qos1: ActorPublisher<Message>) {
        self.mqtt = Some([qos0, qos1].map(|edge| self.add(edge)));
    }

    /// Gives the edge for every sink that equals `sink`. It gets each record in its envelope,
    /// under the topic `trundle/<node>/telemetry/<pipeline>`.
    pub fn connect(&mut self, sink: Sink, edge: ActorPublisher<Message>) {
        let outlet = self.add(edge);
        self.connected.push((sink, outlet));
    }

    fn add(&mut self, edge: ActorPublisher<Message>) -> usize {
        self.outlets.push(Outlet::new(edge));
        self.outlets.len() - 1
    }

    fn outlet_for(&self, sink: &Sink) -> Option<usize> {
        match self.connected.iter().find(|(known, _)| known == sink) {
            Some((_, outlet)) => Some(*outlet),
            None => Some(self.mqtt?[usize::from(sink.as_mqtt()?.qos == Qos::AtLeastOnce)]),
        }
    }

    /// Follows the graph's pipelines. One that keeps its name keeps its `seq`.
    pub(super) fn route(&mut self, graph: &Graph<Sink>) {
        let old = self.routes.drain(..).flatten();
        (self.retired).extend(old.map(|route| (route.pipeline, route.envelope)));
        for (stream, name, config) in graph.pipelines() {
            let route = Route {
                pipeline: name.into(),
                envelope: (self.retired.remove(name))
                    .unwrap_or_else(|| Envelope::new(&self.identity)),
                topic: self.identity.topic(&format!("telemetry/{name}")).into(),
                outlets: (config.to.iter().filter_map(|sink| self.outlet_for(sink))).collect(),
            };
            self.routes
                .resize_with(self.routes.len().max(stream.index() + 1), || None);
            self.routes[stream.index()] = Some(route);
        }
    }

    /// The outlets that a pipeline sends to.
    pub(super) fn outlets_of(&self, pipeline: StreamId) -> impl Iterator<Item = usize> {
        let route = self.routes.get(pipeline.index()).into_iter().flatten();
        route.flat_map(|route| route.outlets.iter().copied())
    }

    pub(super) fn outlets(&mut self) -> &mut [Outlet] {
        &mut self.outlets
    }

    pub(super) fn flush(&mut self, cx: &mut Context<'_>) {
        self.outlets.iter_mut().for_each(|outlet| outlet.flush(cx));
    }

    #[inline]
    pub(super) fn send(&mut self, stream: StreamId, record: &Record) {
        if let Some(Some(route)) = self.routes.get_mut(stream.index())
            && !route.outlets.is_empty()
        {
            let message = route.envelope.seal(route.topic.clone(), |out| {
                out.extend(br#""data":"#);
                record.write_json(out);
            });
            for outlet in &route.outlets {
                self.outlets[*outlet].push(message.clone());
            }
        }
    }
}
