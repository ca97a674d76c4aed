//! Board protocols, odometry and motion control for differential robots, without I/O.
//!
//! Nothing here reads a clock. `now` is the time since the node started, and the same calls with
//! the same arguments give the same results.

pub mod board;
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
