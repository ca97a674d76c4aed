//! Reads a MinIMU-9 a hundred times a second. I2C blocks, so this actor needs a thread to itself.

mod chips;
mod config;

use std::io;
use std::time::Duration;

use actix::{Actor, Context};
use serde_json::json;
use trundle_analytics::{Layout, Value};
use trundle_streams::{ActorPublisher, ActorSubscriber, Alarm, Backoff, Clock};

pub use config::ImuConfig;

use crate::monitor::{Check, Monitor, Status};
use crate::pi::I2cBus;
use crate::source::Feed;
use chips::MinImu;

/// The stream's name.
pub const IMU: &str = "imu";
const FIELDS: [&str; 11] = [
    "gyro_x", "gyro_y", "gyro_z", "accel_x", "accel_y", "accel_z", "mag_x", "mag_y", "mag_z",
    "slip", "slipping",
];
const PERIOD: Duration = Duration::from_millis(10);
/// A gyro's first quarter of a second is wrong, and would be learnt as its bias.
const WARM_UP: Duration = Duration::from_millis(300);
/// Slip that comes back sooner than this is the same event.
const SLIP_QUIET: Duration = Duration::from_secs(1);

/// The chips on a bus, by their addresses.
pub trait Registers {
    /// Reads from `first` on.
    fn read(&mut self, address: u8, first: u8, values: &mut [u8]) -> io::Result<()>;
    fn write(&mut self, address: u8, register: u8, value: u8) -> io::Result<()>;
}

/// What the three sensors measure along x, y and z.
#[derive(Clone, Copy, Debug)]
pub struct Readings {
    /// In rad/s, counter-clockwise.
    pub gyro: [f64; 3],
    /// In m/s². At rest it points up.
    pub accel: [f64; 3],
    /// In tesla.
    pub mag: [f64; 3],
}

/// The gyro's raw rate about the robot's vertical, for Odometry.
#[derive(Clone, Copy, Debug)]
pub struct YawRate {
    pub rate: f64,
    pub at: Duration,
}

/// Odometry's answer to a [`YawRate`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Slip {
    /// How much faster the wheels say the robot turns than the gyro does, in rad/s.
    pub rate: f64,
    pub slipping: bool,
}

#[derive(Clone)]
pub struct ImuPorts {
    pub config: ImuConfig,
    pub monitor: Monitor,
    /// The edges to and from Odometry, on a robot.
    pub odometry: Option<(ActorPublisher<YawRate>, ActorSubscriber<Slip>)>,
    pub feed: Feed,
}

pub struct Imu {
    ports: ImuPorts,
    clock: Clock,
    alarm: Alarm,
    check: Check,
    layout: Layout,
    backoff: Backoff,
    chips: Option<MinImu<I2cBus>>,
    /// Gravity has been seen where the config says that it is.
    upright: bool,
    slip: Slip,
    slipped_at: Option<Duration>,
}

impl Imu {
    pub fn new(ports: ImuPorts, ctx: &mut Context<Self>) -> Self {
        let clock = ports.monitor.identity().clock;
        let alarm = Alarm::new(clock, ctx, Self::ring);
        alarm.set(Some(Duration::ZERO));
        Self {
            clock,
            alarm,
            check: ports.monitor.check(IMU, Status::Degraded),
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
            layout: Layout::new(FIELDS),
            chips: None,
            upright: false,
            slip: Slip::default(),
            slipped_at: None,
            ports,
        }
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        let now = self.clock.elapsed();
        let next = self.step(now).unwrap_or_else(|why| {
            (self.chips, self.upright) = (None, false);
            self.check.degraded(why);
            self.clock.elapsed() + self.backoff.next_delay()
        });
        self.alarm.set(Some(next));
    }

    /// Looks for the chips or reads them, and says when to go on.
    fn step(&mut self, now: Duration) -> Result<Duration, String> {
        let config = self.ports.config;
        let on_bus = |why| format!("I2C bus {}: {why}", config.bus);
        let Some(chips) = &mut self.chips else {
            self.chips = Some(MinImu::find(I2cBus::open(config.bus)?).map_err(on_bus)?);
            return Ok(self.clock.elapsed() + WARM_UP);
        };
        let read = chips.read().map_err(|error| on_bus(error.to_string()))?;
        if !self.upright {
            config.check_upright(read.accel)?;
            self.upright = true;
            self.backoff.reset();
            self.check.ok(on_bus(chips.to_string()));
        }
        self.publish(config.to_robot(read), now);
        // On a fixed grid, so that the timer's lateness does not add up.
        let into_period = now.as_nanos() % PERIOD.as_nanos();
        Ok(now + PERIOD - Duration::from_nanos(into_period as u64))
    }

    fn publish(&mut self, readings: Readings, at: Duration) {
        if let Some((yaw, slips)) = &mut self.ports.odometry {
            let rate = readings.gyro[2];
            yaw.push(YawRate { rate, at });
            self.slip = std::iter::from_fn(|| slips.try_next())
                .last()
                .unwrap_or(self.slip);
        }
        let slip = self.slip;
        if slip.slipping {
            let before = self.slipped_at.replace(at);
            if before.is_none_or(|before| at > before + SLIP_QUIET) {
                let details = json!({"slip": slip.rate});
                self.ports.monitor.event("wheel_slip", details);
            }
        }
        let Readings { gyro, accel, mag } = readings;
        let numbers = [gyro, accel, mag].into_iter().flatten().chain([slip.rate]);
        let values = numbers.map(Value::from).chain([slip.slipping.into()]);
        let record = self.layout.record(at.into(), values);
        self.ports.feed.records().push(record);
    }
}

impl Actor for Imu {
    type Context = Context<Self>;
}
