//! Wires the sources, Analytics and the sinks on one thread, and the outbox on another.

mod sinks;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::Arbiter;
use futures::channel::oneshot;
use futures::future::join_all;
use tokio::time::timeout;
use trundle_actors::analytics::{Analytics, AnalyticsPorts, Remote, Taps};
use trundle_actors::command::{self, CommandPort, Estop, StreamOrder};
use trundle_actors::control::Sample;
use trundle_actors::monitor::Monitor;
use trundle_actors::outbox::Lane;
use trundle_actors::recording::Tape;
use trundle_actors::sink::Rules;
use trundle_actors::source::{Inlet, SYSTEM, Source, SourcePorts, System};
use trundle_streams::Overflow::DropNewest;
use trundle_streams::{ActorPublisher, ActorSubscriber};

use super::crew::{Crew, Role};
use crate::config::Config;

const SAVE_WITHIN: Duration = Duration::from_secs(10);

/// The ends that the rest of the node gives.
pub struct Given {
    pub commands: CommandPort,
    pub estop: Estop,
    pub samples: Vec<ActorSubscriber<Sample>>,
    /// Built-in streams that are fed from elsewhere. [`Config::sources`] must name each.
    pub inlets: Vec<Inlet>,
    pub taps: Taps,
    pub tape: Tape,
}

/// The ends that the rest of the node holds.
pub struct Wired {
    pub orders: ActorPublisher<StreamOrder>,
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
    given: Given,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<Wired> {
    let (config, crew, monitor) = (config.clone(), crew.clone(), monitor.clone());
    on_new_thread(async move || {
        let remote = Remote::load(config.pipelines.clone(), &config.state_dir, &monitor);
        let rules = Rules::new(given.commands, given.estop);
        let (outputs, lanes) = sinks::wire(&config, rules, &crew, &monitor).await?;
        let mut inlets = given.inlets;
        inlets.extend(wire_sources(&config, &crew, &monitor));
        let orders = monitor.edge("Commands", "Analytics", command::QUEUE, DropNewest);
        let ports = AnalyticsPorts {
            remote: Rc::new(RefCell::new(remote)),
            outputs: Rc::new(RefCell::new(outputs)),
            watch: Rc::default(),
            taps: given.taps,
            tape: given.tape,
            samples: given.samples,
            inlets,
            orders: orders.inlet,
            monitor,
        };
        crew.spawn("Analytics", Role::Analytics, ports, Analytics::new);
        // Analytics is built before this goes on, so that a tap can find its stream at once.
        tokio::task::yield_now().await;

        let (save, asked) = oneshot::channel::<oneshot::Sender<()>>();
        actix::spawn(async move {
            let done = asked.await;
            join_all(lanes.iter().map(Lane::close)).await;
            drop(done);
        });
        Ok(Wired {
            orders: orders.outlet,
            save,
        })
    })
    .await?
}

fn wire_sources(config: &Config, crew: &Crew, monitor: &Monitor) -> Vec<Inlet> {
    let broker = config.broker.as_ref();
    let configured = (config.source.iter()).map(|(name, source)| {
        SourcePorts::new(name, source.clone(), broker, &config.state_dir, monitor)
    });
    let state_dir = config.state_dir.clone();
    let system = SourcePorts::new(
        SYSTEM,
        System { state_dir },
        broker,
        &config.state_dir,
        monitor,
    );
    let spawn = |(ports, inlet): (_, Inlet)| {
        crew.spawn(inlet.feed.actor(), Role::Source, ports, Source::new);
        inlet
    };
    configured.chain([system]).map(spawn).collect()
}

/// Starts a thread for actors, and does their wiring on it.
pub async fn on_new_thread<T: Send + 'static>(
    wire: impl AsyncFnOnce() -> T + Send + 'static,
) -> anyhow::Result<T> {
    let (done, wired) = oneshot::channel();
    Arbiter::new().spawn_fn(move || drop(actix::spawn(async { drop(done.send(wire().await)) })));
    Ok(wired.await?)
}
