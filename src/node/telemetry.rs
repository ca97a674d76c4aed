//! Wires Analytics and the sinks on one thread, and the outbox on another.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::Arbiter;
use futures::channel::oneshot;
use futures::future::join_all;
use tokio::time::timeout;
use trundle_actors::analytics::{Analytics, AnalyticsPorts, Outputs};
use trundle_actors::command::{self, Order, StreamCommand};
use trundle_actors::control::Sample;
use trundle_actors::monitor::Monitor;
use trundle_actors::mqtt::{Broker, Mqtt, MqttPorts, Publication};
use trundle_actors::outbox::{Job, Lane, Lanes, Outbox, OutboxPorts, Store};
use trundle_streams::Overflow::{DropNewest, DropOldest};
use trundle_streams::{ActorPublisher, ActorSubscriber};

use super::crew::{Crew, Role};
use crate::config::Config;

const MESSAGES: usize = 8192;
const SAVE_WITHIN: Duration = Duration::from_secs(10);

/// The ends that the rest of the node holds.
pub struct Wired {
    pub orders: ActorPublisher<Order<StreamCommand>>,
    save: oneshot::Sender<oneshot::Sender<()>>,
}

impl Wired {
    /// Puts on disk what the stopped sinks have not delivered.
    pub async fn save_outbox(self) {
        let (done, saved) = oneshot::channel();
        if self.save.send(done).is_ok() && timeout(SAVE_WITHIN, saved).await.is_err() {
            tracing::error!("the disk did not take the last messages in time");
        }
    }
}

pub async fn wire(
    config: &Config,
    samples: Vec<ActorSubscriber<Sample>>,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<Wired> {
    let jobs = match config.broker {
        Some(_) => Some(wire_outbox(config, crew, monitor).await?),
        None => None,
    };
    let (config, crew, monitor) = (config.clone(), crew.clone(), monitor.clone());
    on_new_thread(move || {
        let lanes = jobs.map(|jobs| Lanes::new(jobs, &monitor));
        let lane = lanes.as_ref().map(|lanes| lanes.open("mqtt"));
        let mqtt = config.broker.clone().zip(lane.clone());
        let mqtt = mqtt.map(|(broker, lane)| wire_mqtt(broker, lane, &crew, &monitor));

        let orders = monitor.edge("Commands", "Analytics", command::QUEUE, DropNewest);
        let ports = AnalyticsPorts {
            sources: config.sources(),
            pipelines: Rc::new(RefCell::new(config.pipelines)),
            outputs: Rc::new(RefCell::new(Outputs::new(monitor.identity(), mqtt))),
            samples,
            orders: orders.inlet,
            monitor,
        };
        crew.spawn("Analytics", Role::Analytics, ports, Analytics::new);

        let (save, asked) = oneshot::channel::<oneshot::Sender<()>>();
        actix::spawn(async move {
            let done = asked.await;
            join_all(lane.iter().map(Lane::close)).await;
            drop(done);
        });
        Wired {
            orders: orders.outlet,
            save,
        }
    })
    .await
}

fn wire_mqtt(
    broker: Broker,
    lane: Lane,
    crew: &Crew,
    monitor: &Monitor,
) -> ActorPublisher<Publication> {
    let telemetry = monitor.edge("Analytics", "Mqtt", MESSAGES, DropOldest);
    let events = monitor.edge("Events", "Mqtt", 1024, DropOldest);
    monitor.listen_to_events(events.outlet);
    let ports = MqttPorts {
        broker,
        monitor: monitor.clone(),
        lane,
        telemetry: telemetry.inlet,
        events: events.inlet,
    };
    crew.spawn("Mqtt", Role::Sink, ports, Mqtt::new);
    telemetry.outlet
}

async fn wire_outbox(
    config: &Config,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<ActorPublisher<Job>> {
    // A lane has one job out at a time.
    let jobs = monitor.edge("Sinks", "Outbox", 1024, DropNewest);
    let store = Store::new(&config.state_dir, config.outbox.max_size.as_u64());
    let (crew, monitor) = (crew.clone(), monitor.clone());
    on_new_thread(move || {
        let ports = OutboxPorts {
            store: Rc::new(RefCell::new(store)),
            monitor,
            jobs: jobs.inlet,
        };
        crew.spawn("Outbox", Role::Disk, ports, Outbox::new);
    })
    .await?;
    Ok(jobs.outlet)
}

/// Starts a thread for actors, and does their wiring on it.
async fn on_new_thread<T: Send + 'static>(
    wire: impl FnOnce() -> T + Send + 'static,
) -> anyhow::Result<T> {
    let (done, wired) = oneshot::channel();
    Arbiter::new().spawn_fn(move || drop(done.send(wire())));
    Ok(wired.await?)
}
