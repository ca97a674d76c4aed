//! Starts an actor for each sink that needs one, and the outbox if any of them wants a lane.

mod connectors;

use std::cell::RefCell;
use std::rc::Rc;

use trundle_actors::Message;
use trundle_actors::analytics::Outputs;
use trundle_actors::monitor::{Edge, Monitor, Status};
use trundle_actors::mqtt::{Broker, Mqtt, MqttPorts};
use trundle_actors::outbox::{Lane, Lanes, Outbox, OutboxPorts, Store};
use trundle_actors::sink::{FileSink, FileWriter, FileWriterPorts, Rules, Sink};
use trundle_streams::Overflow::{DropNewest, DropOldest};

use super::on_new_thread;
use crate::config::Config;
use crate::node::crew::{Crew, Role};

/// Few, because an edge does not weigh them. More wait in Analytics, which does.
const MESSAGES: usize = 512;

/// Runs on the telemetry thread. Gives the way to the sinks, and the lanes to close at shutdown.
pub async fn wire(
    config: &Config,
    rules: Rules,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<(Outputs, Vec<Lane>)> {
    let mut wiring = Wiring {
        config,
        crew,
        monitor,
        outputs: Outputs::new(monitor.identity(), rules),
        outbox: None,
        lanes: Vec::new(),
    };
    if let Some(broker) = &config.broker {
        wiring.mqtt(broker).await?;
        wiring.home_assistant(broker);
    }
    let mut wired = Vec::new();
    for sink in config.pipelines.iter().flat_map(|(_, each)| &each.to) {
        if !wired.contains(&sink) {
            wired.push(sink);
            wiring.sink(sink).await?;
        }
    }
    Ok((wiring.outputs, wiring.lanes))
}

struct Wiring<'a> {
    config: &'a Config,
    crew: &'a Crew,
    monitor: &'a Monitor,
    outputs: Outputs,
    outbox: Option<Lanes>,
    lanes: Vec<Lane>,
}

impl Wiring<'_> {
    /// Wires one sink, which pipelines with equal settings share. A kind that has an actor takes an
    /// [`edge`](Self::edge), gives its outlet to [`Outputs::connect`], and may take a lane.
    async fn sink(&mut self, sink: &Sink) -> anyhow::Result<()> {
        match sink {
            Sink::Mqtt(_) | Sink::Log(_) | Sink::Command(_) => {}
            Sink::File(file) => self.file(file).await?,
            _ => self.connector(sink).await?,
        }
        Ok(())
    }

    async fn file(&mut self, sink: &FileSink) -> anyhow::Result<()> {
        // Names become metric labels, which are not escaped.
        let path = (sink.path.to_string_lossy()).replace(['"', '\\', '\n'], "_");
        let actor = format!("File:{path}");
        let edge = self.edge(&actor);
        self.outputs.connect(Sink::File(sink.clone()), edge.outlet);
        let ports = FileWriterPorts {
            sink: sink.clone(),
            check: self.monitor.check(&format!("file:{path}"), Status::Ok),
            monitor: self.monitor.clone(),
            messages: edge.inlet,
        };
        let crew = self.crew.clone();
        on_new_thread(async move || crew.spawn(&actor, Role::Sink, ports, FileWriter::new)).await
    }

    fn edge(&self, actor: &str) -> Edge<Message> {
        self.monitor.edge("Analytics", actor, MESSAGES, DropOldest)
    }

    /// The lane `name`, which is closed at shutdown. The first starts the outbox.
    async fn lane(&mut self, name: &str) -> anyhow::Result<Lane> {
        let outbox = match self.outbox.take() {
            Some(outbox) => outbox,
            None => self.start_outbox().await?,
        };
        let lane = self.outbox.insert(outbox).open(name);
        self.lanes.push(lane.clone());
        Ok(lane)
    }

    async fn start_outbox(&self) -> anyhow::Result<Lanes> {
        // A lane has one job out at a time.
        let jobs = self.monitor.edge("Sinks", "Outbox", 1024, DropNewest);
        let store = Store::new(&self.config.state_dir, self.config.outbox.max_size.as_u64());
        let (crew, monitor) = (self.crew.clone(), self.monitor.clone());
        on_new_thread(async move || {
            let ports = OutboxPorts {
                store: Rc::new(RefCell::new(store)),
                monitor,
                jobs: jobs.inlet,
            };
            crew.spawn("Outbox", Role::Disk, ports, Outbox::new);
        })
        .await?;
        Ok(Lanes::new(jobs.outlet, self.monitor))
    }

    async fn mqtt(&mut self, broker: &Broker) -> anyhow::Result<()> {
        let lane = self.lane("mqtt").await?;
        let (qos0, qos1) = (self.edge("MqttQos0"), self.edge("Mqtt"));
        self.outputs.connect_mqtt(qos0.outlet, qos1.outlet);
        let events = self.monitor.edge("Events", "Mqtt", 1024, DropOldest);
        self.monitor.listen_to_events(events.outlet);
        let ports = MqttPorts {
            broker: broker.clone(),
            monitor: self.monitor.clone(),
            lane,
            qos0: qos0.inlet,
            qos1: qos1.inlet,
            events: events.inlet,
        };
        self.crew.spawn("Mqtt", Role::Sink, ports, Mqtt::new);
        Ok(())
    }
}
