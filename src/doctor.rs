//! `trundle doctor`: checks what a node needs from its machine, and says how to mend each fault.

mod board;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use trundle_actors::mqtt::Broker;
use trundle_actors::pi::check_pwm;
use trundle_robot::Motors;

use crate::config::Config;
use crate::fleet::Listener;

#[derive(Args)]
pub struct Options {
    /// The node's TOML config. Stop the node first, so that its port is free
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Find out what the board on this port speaks. Opening a port restarts most Arduinos
    #[arg(long, value_name = "PATH")]
    port: Option<PathBuf>,
}

/// What was found, or what is wrong and how to mend it.
type Finding = Result<String, String>;

pub async fn run(Options { config, port }: Options) -> anyhow::Result<()> {
    let config = config.as_deref().map(Config::load).transpose()?;
    let mut faults = 0;
    let mut show = |subject: &str, finding: Finding| {
        faults += usize::from(finding.is_err());
        let mark = if finding.is_ok() { "ok  " } else { "FAIL" };
        println!(
            "{mark}  {subject:7} {}",
            finding.unwrap_or_else(|fault| fault)
        );
    };
    show("ports", Ok(serial_ports()));
    if let Some(port) = port {
        show("board", board::identify(&port).await);
    }
    if let Some(config) = config {
        let token = crate::http::read_token(config.http.token_file.as_deref());
        show(
            "config",
            token
                .map(|_| config.summary())
                .map_err(|error| format!("{error:#}")),
        );
        for (name, source) in &config.source {
            if let Some(port) = source
                .kind()
                .device()
                .filter(|_| source.kind().nature().kind == "serial")
            {
                let opened =
                    trundle_actors::serial::open(port, 9600).map(|_| "it opens".to_owned());
                let named = |words| format!("{name} on {}: {words}", port.display());
                show("source", opened.map(named).map_err(named));
            }
        }
        if let Some(robot) = &config.robot {
            show("board", board::check(robot).await);
            if robot.motors == Motors::Drv8835 {
                show("pwm", check_pwm(&config.drv8835));
            }
        }
        if let Some(broker) = config.broker.clone() {
            show("broker", reach(broker, &config.id).await);
        }
        show(
            "disk",
            disk(&config.state_dir, config.outbox.max_size.as_u64()),
        );
    }
    ensure!(faults == 0, "{faults} of the checks failed");
    Ok(())
}

fn serial_ports() -> String {
    let entries = |folder| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let mut ports: Vec<_> = entries("/dev")
        .map(|path| path.display().to_string())
        .collect();
    ports.retain(|port| {
        ["ACM", "USB", "AMA"]
            .iter()
            .any(|kind| port.starts_with(&format!("/dev/tty{kind}")))
    });
    ports.sort();
    let describe = |port: &String| {
        let name = entries("/dev/serial/by-id")
            .find(|link| fs::canonicalize(link).is_ok_and(|target| target == Path::new(port)));
        name.map_or(port.clone(), |name| {
            format!("{port} (also {})", name.display())
        })
    };
    match ports.is_empty() {
        true => "no USB or Pi serial port. If a board is plugged in, try another cable: some carry only power".into(),
        false => ports.iter().map(describe).collect::<Vec<_>>().join(", "),
    }
}

/// Under another client id than the node's, so that a running node is not thrown off.
async fn reach(broker: Broker, id: &str) -> Finding {
    let address = broker.to_string();
    match Listener::connect(broker, Some(id), &["cmd/#"]).await {
        Ok(_) => Ok(format!("{address} accepts this login")),
        Err(why) => Err(format!(
            "{why}. Check [mqtt], and that the broker listens beyond its own machine"
        )),
    }
}

/// Tries the nearest folder that exists, so that root leaves none behind that the node cannot use.
fn disk(state_dir: &Path, outbox_cap: u64) -> Finding {
    let folder = state_dir
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(Path::new("."));
    let written = tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&[0; 4096]).and_then(|()| file.sync_all()));
    let place = state_dir.display();
    written.map_err(|error| format!("cannot write to {place}: {error}. Give this user the folder, or choose another `state_dir` in [node]"))?;
    let space = nix::sys::statvfs::statvfs(folder).map_err(|error| format!("{place}: {error}"))?;
    let free = space.blocks_available() as f64 * space.fragment_size() as f64;
    let found = format!("{place} has {:.0} MB free", free / 1e6);
    match free < outbox_cap as f64 {
        true => Err(format!(
            "{found}, less than the outbox may take. Make room, or lower `max_size` in [outbox]"
        )),
        false => Ok(found),
    }
}
