//! Starts the sinks that talk to other servers, and the one for Home Assistant.

use trundle_actors::connector::{Connector, ConnectorPorts, HomeAssistant, HomeAssistantPorts};
use trundle_actors::mqtt::Broker;
use trundle_actors::sink::Sink;

use super::Wiring;
use crate::node::crew::Role;

impl Wiring<'_> {
    /// A connector is named after the first pipeline that sends to it, and not after its server,
    /// so that what waits in its lane survives the mending of an address.
    pub(super) async fn connector(&mut self, sink: &Sink) -> anyhow::Result<()> {
        let mut pipelines = self.config.pipelines.iter();
        let first = pipelines.find(|(_, pipeline)| pipeline.to.contains(sink));
        let (Some((pipeline, config)), Some(destination)) = (first, sink.destination()) else {
            return Ok(());
        };
        let kind = sink.kind();
        let before = config.to.iter().take_while(|other| *other != sink);
        let name = match before.filter(|other| other.kind() == kind).count() {
            0 => format!("{pipeline}:{kind}"),
            count => format!("{pipeline}:{kind}:{}", count + 1),
        };
        let actor = format!("Sink:{name}");
        let edge = self.edge(&actor);
        self.outputs.connect(sink.clone(), edge.outlet);
        let ports = ConnectorPorts {
            destination: destination?,
            monitor: self.monitor.clone(),
            lane: self.lane(&name).await?,
            messages: edge.inlet,
            name,
        };
        self.crew.spawn(&actor, Role::Sink, ports, Connector::new);
        Ok(())
    }

    /// One actor serves every pipeline, so that it can tell which sensors are no longer wanted.
    pub(super) fn home_assistant(&mut self, broker: &Broker) {
        let (mut edge, mut entities) = (None, Vec::new());
        for (name, pipeline) in &self.config.pipelines {
            for sink in &pipeline.to {
                if let Sink::HomeAssistant(settings) = sink {
                    let edge = edge.get_or_insert_with(|| self.edge("HomeAssistant"));
                    self.outputs.connect(sink.clone(), edge.outlet.clone());
                    entities.extend(settings.entities(&self.config.id, name));
                }
            }
        }
        let Some(edge) = edge else { return };
        let ports = HomeAssistantPorts {
            broker: broker.clone(),
            monitor: self.monitor.clone(),
            entities,
            messages: edge.inlet,
        };
        (self.crew).spawn("HomeAssistant", Role::Sink, ports, HomeAssistant::new);
    }
}
