//! Wires the Recorder, on a thread of its own because it waits for the disk.

use trundle_actors::analytics::Taps;
use trundle_actors::command::{self, Order};
use trundle_actors::monitor::Monitor;
use trundle_actors::recording::{Header, Journal, Recorder, RecorderPorts, Switch, Tape};
use trundle_streams::ActorPublisher;
use trundle_streams::Overflow::DropNewest;

use super::crew::{Crew, Role};
use super::telemetry::on_new_thread;
use crate::config::Config;

/// Half a minute at 100 frames a second.
const STEPS: usize = 32_768;
const NOTES: usize = 4096;

/// The ends that the rest of the node holds.
pub struct Wired {
    pub journal: Journal,
    pub tape: Tape,
    pub orders: ActorPublisher<Order<bool>>,
}

pub async fn wire(
    config: &Config,
    taps: &Taps,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<Wired> {
    let steps = monitor.edge("Control", "Recorder", STEPS, DropNewest);
    let notes = monitor.edge("Notes", "Recorder", NOTES, DropNewest);
    let orders = monitor.edge("Commands", "Recorder", command::QUEUE, DropNewest);
    let (switch, identity) = (Switch::default(), monitor.identity());
    let wired = Wired {
        journal: Journal::new(switch.clone(), identity.clock, steps.outlet.clone()),
        tape: Tape {
            switch: switch.clone(),
            clock: identity.clock,
            notes: notes.outlet.clone(),
        },
        orders: orders.outlet,
    };
    let ports = RecorderPorts {
        monitor: monitor.clone(),
        folder: config.recordings(),
        max_size: config.recording.max_size.as_u64(),
        header: Header {
            node: config.id.clone(),
            boot: identity.boot.to_string(),
            release: env!("CARGO_PKG_VERSION").into(),
            robot: config.robot.clone(),
            sources: config.sources(),
            ..Header::default()
        },
        switch,
        taps: taps.clone(),
        early_tap: Default::default(),
        steps,
        notes,
        orders: orders.inlet,
    };
    if config.recording.enabled {
        ports.start_early();
    }
    let crew = crew.clone();
    on_new_thread(async move || crew.spawn("Recorder", Role::Disk, ports, Recorder::new)).await?;
    Ok(wired)
}
