//! The guard process itself: one thread, asleep while the motors rest.

use std::fmt;
use std::io::{self, Write, stderr, stdin};
use std::os::fd::{AsFd, OwnedFd};
use std::str::FromStr;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{setsid, write};
use trundle_robot::{Board, Motors, Protocol, Settings, Wheels};

use super::wire::{self, PATIENCE, Word};
use crate::pi::{Drv8835Config, pwm_off};

/// What a guard turns off. As text, it is the guard's one argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charge {
    /// The Pi's PWM on these pins.
    Pwm(Wheels<u8>),
    /// A `ros_arduino_bridge` board.
    Bridge,
}

impl Charge {
    /// What would drive on without the node. The `trundle` firmware stops by itself in time.
    pub fn of(settings: &Settings, drv8835: &Drv8835Config) -> Option<Self> {
        match (settings.motors, settings.protocol) {
            (Motors::Drv8835, _) => Some(Self::Pwm(drv8835.pwm_pins())),
            (Motors::Board, Protocol::RosArduinoBridge) => Some(Self::Bridge),
            _ => None,
        }
    }

    fn stop(self, port: Option<&OwnedFd>) -> Result<(), String> {
        match self {
            Self::Pwm(pins) => pwm_off(pins),
            Self::Bridge => {
                let port = port.ok_or("the board's port is closed")?;
                let written = write(port, &Board::stop_bytes(Protocol::RosArduinoBridge));
                written.map(drop).map_err(|errno| errno.to_string())
            }
        }
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pwm(pins) => write!(f, "{},{}", pins.left, pins.right),
            Self::Bridge => f.write_str("bridge"),
        }
    }
}

impl FromStr for Charge {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pins = || {
            let (left, right) = text.split_once(',')?;
            Some(Wheels::new(left.parse().ok()?, right.parse().ok()?))
        };
        match text {
            "bridge" => Ok(Self::Bridge),
            _ => pins().map(Self::Pwm).ok_or("the node starts its own guard"),
        }
    }
}

/// Watches the node at the other end of standard input, until that is gone.
pub fn stand_guard(charge: Charge) -> io::Result<()> {
    // Whatever is sent to the node's group, terminal or service must leave the guard working.
    setsid()?;
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]).thread_block()?;
    prctl::set_name(c"trundle-guard")?;

    let node = stdin();
    let mut word = Word::Rest;
    let mut port = None;
    loop {
        // If this fails the node is gone, but its last words are still to be read.
        let _ = wire::send(&node, word, None);
        let mut reported = false;
        // Again and again, in case the node ran on for a moment.
        while word == Word::Beat && !speaks_in_time(&node) {
            let stopped = charge.stop(port.as_ref());
            if !std::mem::replace(&mut reported, true) {
                report("is frozen", stopped);
            }
        }
        match wire::receive(&node) {
            Some(next) => (word, port) = next,
            None => break,
        }
    }
    if word == Word::Beat {
        let stopped = charge.stop(port.as_ref());
        drop(port);
        report("is gone", stopped);
    }
    Ok(())
}

fn speaks_in_time(node: impl AsFd) -> bool {
    let patience = PollTimeout::try_from(PATIENCE).unwrap_or(PollTimeout::ZERO);
    let mut watched = [PollFd::new(node.as_fd(), PollFlags::POLLIN)];
    loop {
        match poll(&mut watched, patience) {
            Err(Errno::EINTR) => {}
            ready => return ready == Ok(1),
        }
    }
}

fn report(state: &str, stopped: Result<(), String>) {
    let outcome = match stopped {
        Ok(()) => "are stopped".into(),
        Err(why) => format!("could not be stopped: {why}"),
    };
    let line = format!("guard: the node {state}, and the motors {outcome}\n");
    let _ = stderr().write_all(line.as_bytes());
}
