//! The `trundle` command.

mod config;
mod demo;
mod http;
mod logging;
mod node;
mod simulate;

use std::path::PathBuf;
use std::process::ExitCode;

use actix::System;
use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use config::Config;

/// An edge node for small robots and sensor boxes.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// How much to log to stderr: off, error, warn, info, debug or trace
    #[arg(
        long,
        global = true,
        env = "TRUNDLE_LOG",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log: LevelFilter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a simulated robot, a broker and the node, all on this machine
    Demo(demo::Options),
    /// Run the node
    Run(ConfigFile),
    /// Validate a config
    Check(ConfigFile),
    /// Run a simulated robot on a pty, and print the pty's path
    Sim(simulate::Options),
}

#[derive(Args)]
struct ConfigFile {
    /// The node's TOML config
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let flush_logs = logging::start(cli.log);
    let result = match cli.command {
        Command::Demo(options) => block_on(demo::run(options)),
        Command::Run(file) => {
            Config::load(&file.config).and_then(|config| block_on(node::run(config)))
        }
        Command::Check(file) => {
            Config::load(&file.config).map(|config| println!("ok: {}", config.summary()))
        }
        Command::Sim(options) => block_on(simulate::run(options)),
    };
    drop(flush_logs);
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let system = System::new();
    let result = system.block_on(work);
    // Dropping it would wait for blocking tasks, such as a name lookup on a dead network.
    std::mem::forget(system);
    result
}
