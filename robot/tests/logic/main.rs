//! The protocols, odometry and settings, fed by hand. `sim/tests` closes the loop.

mod bridge;
mod datasets;
mod host;
mod iptpi;
mod line;
mod odometry;
mod settings;
mod trundle;
