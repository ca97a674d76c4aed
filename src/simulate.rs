//! `trundle sim`: a simulated robot on a pty.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use trundle_robot::Protocol;
use trundle_sim::Simulator;

use crate::node::end_signal;

#[derive(Args)]
pub struct Options {
    /// What the board speaks: trundle, iptpi or ros_arduino_bridge
    #[arg(long, default_value = "trundle")]
    protocol: Protocol,
    /// Chooses the motors' mismatch and the sensors' noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Keep a symlink to the pty here, so that a config can name a fixed path
    #[arg(long, value_name = "PATH")]
    link: Option<PathBuf>,
}

pub async fn run(
    Options {
        protocol,
        seed,
        link,
    }: Options,
) -> anyhow::Result<()> {
    let told_to_end = end_signal()?;
    let options = trundle_sim::Options {
        protocol,
        seed,
        link,
        ..Default::default()
    };
    let simulator = Simulator::start(options).context("cannot start the simulator")?;
    println!("{}", simulator.port().display());
    eprintln!(
        "A node drives this robot with:\n\n{}",
        simulator.robot_toml()
    );
    told_to_end.await;
    Ok(())
}
