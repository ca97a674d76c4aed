//! Wires the actors between the board and the motors.

use std::cell::RefCell;
use std::rc::Rc;

use trundle_actors::command::{self, Estop, Order};
use trundle_actors::control::{
    LineSensor, LineSensorPorts, MotorDriver, MotorDriverPorts, MotorOrder, Odometry,
    OdometryPorts, Sample, SerialReader, SerialReaderPorts, SparePort,
};
use trundle_actors::imu::{Slip, YawRate};
use trundle_actors::monitor::Monitor;
use trundle_actors::recording::Journal;
use trundle_robot::{Odometer, Pose, Settings};
use trundle_streams::Overflow::{Backpressure, DropNewest, DropOldest};
use trundle_streams::{ActorPublisher, ActorSubscriber};

use super::crew::{Crew, Role};
use super::motors;
use crate::config::Config;

/// Several reads' worth of frames.
const FRAMES: usize = 512;
/// Most of a minute at 100 frames a second.
const SAMPLES: usize = 4096;

/// The ends that the rest of the node holds.
pub struct Wired {
    pub motor_orders: ActorPublisher<Order<MotorOrder>>,
    pub set_pose: ActorPublisher<Order<Pose>>,
    pub samples: Vec<ActorSubscriber<Sample>>,
    /// The IMU's edges to and from Odometry.
    pub imu: Option<(ActorPublisher<YawRate>, ActorSubscriber<Slip>)>,
}

pub fn wire(
    config: &Config,
    settings: &Settings,
    estop: &Estop,
    journal: &Journal,
    crew: &Crew,
    monitor: &Monitor,
) -> Wired {
    let encoders = monitor.edge("SerialReader", "Odometry", FRAMES, Backpressure);
    let readings = monitor.edge("SerialReader", "LineSensor", FRAMES, DropOldest);
    let odometry = monitor.edge("Odometry", "MotorDriver", FRAMES, DropOldest);
    let line = monitor.edge("LineSensor", "MotorDriver", FRAMES, DropOldest);
    let motor_commands = monitor.edge("MotorDriver", "SerialReader", 16, DropOldest);
    let motor_orders = monitor.edge("Commands", "MotorDriver", command::QUEUE, DropNewest);
    let set_pose = monitor.edge("Commands", "Odometry", command::QUEUE, DropNewest);
    let [odometry_samples, line_samples, motor_samples] = ["Odometry", "LineSensor", "MotorDriver"]
        .map(|from| monitor.edge(from, "Analytics", SAMPLES, DropOldest));
    crew.guard(&motor_orders.outlet);
    let spare_port = SparePort::default();
    let (imu, gyro) = config
        .imu
        .map(|_| {
            let yaw = monitor.edge("Imu", "Odometry", FRAMES, DropOldest);
            let slip = monitor.edge("Odometry", "Imu", FRAMES, DropOldest);
            ((yaw.outlet, slip.inlet), (yaw.inlet, slip.outlet))
        })
        .unzip();

    let ports = SerialReaderPorts {
        journal: journal.clone(),
        settings: settings.clone(),
        monitor: monitor.clone(),
        encoders: encoders.outlet,
        line: readings.outlet,
        motor_orders: motor_orders.outlet.clone(),
        motor_commands: motor_commands.inlet,
        spare_port: spare_port.clone(),
    };
    crew.spawn("SerialReader", Role::Control, ports, SerialReader::new);

    let ports = OdometryPorts {
        journal: journal.clone(),
        checkpoint: Rc::new(RefCell::new(Odometer::new(settings))),
        encoders: encoders.inlet,
        set_pose: set_pose.inlet,
        gyro,
        control: odometry.outlet,
        telemetry: odometry_samples.outlet,
    };
    crew.spawn("Odometry", Role::Control, ports, Odometry::new);

    let ports = LineSensorPorts {
        journal: journal.clone(),
        settings: settings.clone(),
        readings: readings.inlet,
        control: line.outlet,
        telemetry: line_samples.outlet,
    };
    crew.spawn("LineSensor", Role::Control, ports, LineSensor::new);

    let ends = motors::Ends {
        orders: &motor_orders.outlet,
        board: motor_commands.outlet,
        spare_port,
    };
    let ports = MotorDriverPorts {
        journal: journal.clone(),
        settings: settings.clone(),
        monitor: monitor.clone(),
        estop: estop.clone(),
        orders: motor_orders.inlet,
        odometry: odometry.inlet,
        line: line.inlet,
        motors: motors::wire(settings, &config.drv8835, ends, crew, monitor),
        telemetry: motor_samples.outlet,
    };
    crew.spawn("MotorDriver", Role::Motors, ports, MotorDriver::new);

    Wired {
        motor_orders: motor_orders.outlet,
        set_pose: set_pose.outlet,
        imu,
        samples: vec![
            odometry_samples.inlet,
            line_samples.inlet,
            motor_samples.inlet,
        ],
    }
}
