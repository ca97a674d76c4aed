//! The floor: a process that does nothing but pass a wake-up on.

use std::env;
use std::fs::OpenOptions;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::fcntl::OFlag;
use trundle_robot::Wheels;
use trundle_robot::board::trundle;

use crate::support::Running;
use crate::wire::Wire;

pub const TOPIC: &str = "trundle/relay/cmd/estop";

/// Starts the relay's process, and waits until it listens.
pub fn start(pty: &Path, broker: u16) -> Running {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("relay").stdout(Stdio::piped());
    command.env("PTY", pty).env("BROKER", broker.to_string());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    Running(child)
}

/// Answers any bytes from the pty with a motor command, and any message with a stop. It parses nothing.
pub fn run() {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options.custom_flags(OFlag::O_NOCTTY.bits());
    let port = options.open(env::var("PTY").unwrap()).unwrap();
    let mut hub = Wire::connect(env::var("BROKER").unwrap().parse().unwrap(), &[TOPIC]);
    println!();
    let [stop, drive] = [0, 300].map(|duty| {
        let mut bytes = Vec::new();
        trundle::Command::Motors(Wheels::both(duty)).encode(&mut bytes);
        bytes
    });
    let mut motors = port.try_clone().unwrap();
    thread::spawn(move || {
        loop {
            hub.wait();
            motors.write_all(&stop).unwrap();
            hub.receive();
        }
    });
    let mut buffer = [0; 128];
    while let Ok(1..) = (&port).read(&mut buffer) {
        (&port).write_all(&drive).unwrap();
    }
}
