//! The actors between the board and the motors. They share one thread and never wait for telemetry.

mod guard;
mod interlock;
mod line_sensor;
mod motor_driver;
mod odometry;
mod pwm;
mod sample;
mod serial_reader;

pub use guard::{Charge, Guard, GuardedMotors, SparePort, stand_guard};
pub use interlock::Interlock;
pub use line_sensor::{LineSensor, LineSensorPorts};
pub use motor_driver::{MotorDriver, MotorDriverPorts, MotorOrder, MotorOutput};
pub use odometry::{Odometry, OdometryPorts};
pub use pwm::{Pwm, PwmMotors};
pub use sample::{STREAMS, Sample, Samples};
pub use serial_reader::{SerialReader, SerialReaderPorts};
