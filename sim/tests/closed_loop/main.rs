//! The node's logic driving a simulated robot. Every error is measured against the true pose.
//! `--nocapture` shows the worst figures.

mod accuracy;
mod board_faults;
mod gyro;
mod rig;
mod safety;
