//! A simulated differential robot, its board and its floor.
//!
//! [`Robot`] is the model, on virtual time. [`Simulator`] runs one in real time behind a pty.

mod body;
mod firmware;
mod floor;
mod options;
mod robot;
mod simulator;

pub use floor::Floor;
pub use options::{Fault, Options, Side};
pub use robot::Robot;
pub use simulator::Simulator;
