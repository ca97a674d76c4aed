//! The protocols, odometry and settings, fed by hand. `sim/tests` closes the loop.

mod bridge;
mod calibration;
mod datasets;
mod host;
mod iptpi;
mod line;
mod odometry;
mod settings;
mod trundle;
