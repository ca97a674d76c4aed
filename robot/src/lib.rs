//! Board protocols, odometry and motion control for differential robots, without I/O.
//!
//! Nothing here reads a clock. `now` is the time since the node started, and the same calls with
//! the same arguments give the same results, on any machine: trigonometry comes from `libm`, since
//! the last digit of the system's differs between a Pi and a laptop. State can be serialized, so
//! that a replay can carry on from the middle of a run.

pub mod board;
pub mod calibration;
mod geometry;
mod gyro;
mod line;
mod odometry;
mod pilot;
mod settings;

pub use board::{Board, BoardState, Counters, Encoders, Frame, LineReadings};
pub use geometry::{Geometry, Pose, Wheels, wrap_angle};
pub use line::{Line, LineTracker};
pub use odometry::{Odometer, Odometry};
pub use pilot::{EndReason, Ended, Motion, MotorCommand, Pilot, Refusal};
pub use settings::{Motors, Protocol, Settings, Tuning};
