//! Takes each pipeline's records to its sinks.

use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;

use trundle_analytics::{Graph, Record, StreamId};
use trundle_streams::ActorPublisher;

use super::outlet::Outlet;
use crate::sink::{Addresser, Qos, Refusals, Rule, Rules, Sink};
use crate::{Envelope, Identity, Message};

/// The wiring keeps this, because a `seq` that began again would make a hub see duplicates.
pub struct Outputs {
    identity: Identity,
    rules: Rules,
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
    sinks: Vec<Sink>,
    envelope: Envelope,
    topic: Arc<str>,
    targets: Vec<Target>,
    refusals: Rc<RefCell<Refusals>>,
}

enum Target {
    Rule(Rc<Rule>),
    Mqtt(Box<Addresser>, usize),
    Outlet(usize),
    Log,
}

impl Outputs {
    /// Outputs with no edges yet.
    pub fn new(identity: &Identity, rules: Rules) -> Self {
        Self {
            identity: identity.clone(),
            rules,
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

    pub(super) fn has_broker(&self) -> bool {
        self.mqtt.is_some()
    }

    /// Follows the graph's pipelines. One that keeps its name keeps its `seq`.
    pub(super) fn route(&mut self, graph: &Graph<Sink>) {
        let old = self.routes.drain(..).flatten();
        let mut old: HashMap<_, _> = old.map(|route| (route.pipeline.clone(), route)).collect();
        for (stream, name, config) in graph.pipelines() {
            let route = match old.remove(name) {
                Some(route) if route.sinks == config.to => route,
                other => {
                    let envelope = other.map(|route| route.envelope);
                    let envelope = envelope.or_else(|| self.retired.remove(name));
                    self.new_route(name, &config.to, envelope)
                }
            };
            self.routes
                .resize_with(self.routes.len().max(stream.index() + 1), || None);
            self.routes[stream.index()] = Some(route);
        }
        (self.retired).extend(old.into_iter().map(|(name, route)| (name, route.envelope)));
    }

    fn new_route(&self, name: &str, sinks: &[Sink], envelope: Option<Envelope>) -> Route {
        let topic = self.identity.topic(&format!("telemetry/{name}"));
        let refusals = Rc::default();
        let target = |sink: &Sink| match sink {
            Sink::Command(sink) => Some(Target::Rule(Rule::new(sink, Rc::clone(&refusals)))),
            Sink::Mqtt(sink) => {
                let addresser = sink.addresser(&topic).ok()?;
                let outlet = self.mqtt?[usize::from(addresser.qos == Qos::AtLeastOnce)];
                Some(Target::Mqtt(addresser.into(), outlet))
            }
            Sink::Log(_) => Some(Target::Log),
            sink => {
                let (_, outlet) = self.connected.iter().find(|(known, _)| known == sink)?;
                Some(Target::Outlet(*outlet))
            }
        };
        let mut targets: Vec<_> = sinks.iter().filter_map(target).collect();
        targets.sort_by_key(|target| !matches!(target, Target::Rule(_)));
        Route {
            pipeline: name.into(),
            sinks: sinks.into(),
            envelope: envelope.unwrap_or_else(|| Envelope::new(&self.identity)),
            topic: topic.into(),
            targets,
            refusals,
        }
    }

    fn route_of(&self, pipeline: StreamId) -> Option<&Route> {
        self.routes.get(pipeline.index())?.as_ref()
    }

    /// The outlets that a pipeline sends to.
    pub(super) fn outlets_of(&self, pipeline: StreamId) -> impl Iterator<Item = usize> {
        let targets = (self.route_of(pipeline).into_iter()).flat_map(|route| &route.targets);
        targets.filter_map(|target| match target {
            Target::Mqtt(_, outlet) | Target::Outlet(outlet) => Some(*outlet),
            Target::Rule(_) | Target::Log => None,
        })
    }

    pub(super) fn refusals(&self, pipeline: StreamId) -> Option<Ref<'_, Refusals>> {
        Some(self.route_of(pipeline)?.refusals.borrow())
    }

    pub(super) fn outlets(&mut self) -> &mut [Outlet] {
        &mut self.outlets
    }

    pub(super) fn flush(&mut self, cx: &mut Context<'_>) {
        self.outlets.iter_mut().for_each(|outlet| outlet.flush(cx));
    }

    #[inline]
    pub(super) fn send(&mut self, stream: StreamId, record: &Record) {
        let Some(Some(route)) = self.routes.get_mut(stream.index()) else {
            return;
        };
        let (mut kept, mut left) = (None, route.targets.len());
        for target in &mut route.targets {
            left -= 1;
            // Sealed once, for one `seq`, and copied only if another sink follows.
            let mut sealed = || {
                let message = kept.take().unwrap_or_else(|| {
                    route
                        .envelope
                        .seal(route.topic.clone(), record.time(), |out| {
                            out.extend(br#""data":"#);
                            record.write_json(out);
                        })
                });
                kept = (left > 0).then(|| message.clone());
                message
            };
            match target {
                Target::Rule(rule) => self.rules.fire(rule),
                Target::Mqtt(addresser, outlet) => match addresser.message(record, sealed) {
                    Ok(message) => self.outlets[*outlet].push(message),
                    Err(why) => route.refusals.borrow_mut().all.add(&why),
                },
                Target::Outlet(outlet) => self.outlets[*outlet].push(sealed()),
                Target::Log => tracing::info!("{}: {record}", route.pipeline),
            }
        }
    }
}
