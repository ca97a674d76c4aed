//! The `trundle` command.

mod analyze;
mod calibrate;
mod config;
mod demo;
mod doctor;
mod fleet;
mod http;
mod logging;
mod motors_off;
mod node;
mod replay;
mod simulate;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use actix::System;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tracing::level_filters::LevelFilter;
use trundle_actors::control::{Charge, stand_guard};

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
    /// Run a pipeline over a file, and print what it passes as JSON lines
    Analyze(analyze::Options),
    /// Run a simulated robot on a pty, and print the pty's path
    Sim(simulate::Options),
    /// Run a recording through the node's logic
    Replay(replay::Options),
    /// Fit the wheel diameters and the track to measured runs
    Calibrate(calibrate::Options),
    /// Send a command to a node or to all, and wait for the reply
    Send(fleet::send::Options),
    /// Show every node on the broker, or one node's telemetry
    Watch(fleet::watch::Options),
    /// Check the port, the board, PWM, the broker and the disk, and say how to fix each
    Doctor(doctor::Options),
    /// Print the JSON Schema of the config, for an editor
    Schema,
    /// Print a completion script for a shell
    Completions { shell: Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Stop the motors that a node has left running
    MotorsOff(ConfigFile),
    /// Stop the motors when the node that started this dies or freezes
    #[command(hide = true)]
    Guard { charge: Charge },
}

#[derive(Args)]
struct ConfigFile {
    /// The node's TOML config
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // The guard has no thread for logs, as that one would not block signals.
    let is_guard = matches!(cli.command, Command::Guard { .. });
    let flush_logs = (!is_guard).then(|| logging::start(cli.log));
    let result = match cli.command {
        Command::Demo(options) => block_on(demo::run(options)),
        Command::Run(file) => {
            Config::load(&file.config).and_then(|config| block_on(node::run(config)))
        }
        Command::Check(file) => Config::load(&file.config).and_then(|config| {
            http::read_token(config.http.token_file.as_deref())?;
            println!("ok: {}", config.summary());
            Ok(())
        }),
        Command::Replay(options) => replay::run(options),
        Command::Calibrate(options) => calibrate::run(options),
        Command::Analyze(options) => analyze::run(options),
        Command::Sim(options) => block_on(simulate::run(options)),
        Command::Send(options) => block_on(fleet::send::run(options)),
        Command::Watch(options) => block_on(fleet::watch::run(options)),
        Command::Doctor(options) => block_on(doctor::run(options)),
        Command::Schema => stdout()
            .write_all(config::SCHEMA.as_bytes())
            .map_err(Into::into),
        Command::Man { folder } => {
            clap_mangen::generate_to(Cli::command(), folder).map_err(Into::into)
        }
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "trundle", &mut stdout());
            Ok(())
        }
        Command::MotorsOff(file) => block_on(motors_off::run(&file.config)),
        Command::Guard { charge } => stand_guard(charge).map_err(Into::into),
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
