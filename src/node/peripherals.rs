//! Wires the IMU and the sounds. Both block, so each has a thread of its own.

use trundle_actors::command::{self, Order};
use trundle_actors::imu::{IMU, Imu, ImuConfig, ImuPorts, Slip, YawRate};
use trundle_actors::monitor::Monitor;
use trundle_actors::sound::{Sounds, SoundsConfig, SoundsPorts};
use trundle_actors::source::{Inlet, Nature};
use trundle_streams::Overflow::DropNewest;
use trundle_streams::{ActorPublisher, ActorSubscriber};

use super::crew::{Crew, Role};
use super::telemetry::on_new_thread;

/// Gives the `imu` stream.
pub async fn wire_imu(
    config: ImuConfig,
    odometry: Option<(ActorPublisher<YawRate>, ActorSubscriber<Slip>)>,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<Inlet> {
    let inlet = Inlet::new(IMU, "Imu", Nature::live(IMU), monitor);
    let ports = ImuPorts {
        config,
        monitor: monitor.clone(),
        odometry,
        feed: inlet.feed.clone(),
    };
    let crew = crew.clone();
    on_new_thread(async move || crew.spawn("Imu", Role::Peripheral, ports, Imu::new)).await?;
    Ok(inlet)
}

/// Gives the edge that takes the names of sounds to play.
pub async fn wire_sounds(
    config: SoundsConfig,
    crew: &Crew,
    monitor: &Monitor,
) -> anyhow::Result<ActorPublisher<Order<String>>> {
    let orders = monitor.edge("Commands", "Sounds", command::QUEUE, DropNewest);
    let ports = SoundsPorts {
        config,
        monitor: monitor.clone(),
        orders: orders.inlet,
    };
    let crew = crew.clone();
    on_new_thread(async move || crew.spawn("Sounds", Role::Peripheral, ports, Sounds::new)).await?;
    Ok(orders.outlet)
}
