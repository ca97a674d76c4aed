//! What the tests stand the node among: a broker, a hub, a robot, a pty and a faulty network.

mod broker;
mod disk;
mod hub;
mod node;
mod proxy;
mod pty;
mod socket;
mod streams;
mod studio;

use std::net::TcpListener;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use trundle_sim::{Options, Simulator};

pub use broker::Broker;
pub use disk::SmallDisk;
pub use hub::Hub;
pub use node::{Node, trundle};
pub use proxy::{Network, Proxy};
pub use pty::Pty;
pub use socket::Socket;
pub use streams::SensorBox;
pub use studio::Studio;

/// Polls until `probe` gives something. The limit only keeps a failure from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A port below the range that the kernel hands out, so that it stays free across a restart.
pub fn free_port() -> u16 {
    wait_for("a free port", || {
        let port = fastrand::u16(10_000..30_000);
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}

/// A program that a test has started. It is killed when this is dropped.
pub struct Running(pub std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A path among the public data sets.
pub fn dataset(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TRUNDLE_DATASETS").expect("TRUNDLE_DATASETS is set")).join(path)
}

/// The interpreter that has the packages which the tests use.
pub fn python() -> std::process::Command {
    std::process::Command::new(std::env::var_os("TRUNDLE_PYTHON").unwrap_or("python3".into()))
}

/// A healthy node `r1` with a simulated robot, a broker and a hub.
pub struct Rig {
    pub node: Node,
    pub hub: Hub,
    pub robot: Simulator,
    pub broker: Broker,
    _folder: TempDir,
}

impl Rig {
    /// `more` follows the `[robot]` table in the config.
    pub fn start(more: &str) -> Self {
        let broker = Broker::embedded();
        Self::with(broker.toml(), broker, Options::default(), more)
    }

    /// `mqtt` is the node's `[mqtt]` table, which may lead through a proxy.
    pub fn with(mqtt: String, broker: Broker, options: Options, more: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let robot = Simulator::start(Options {
            link: Some(folder.path().join("board")),
            // So that a test which sees the motors stop knows that the node stopped them.
            motor_timeout: false,
            ..options
        })
        .unwrap();
        let hub = Hub::connect(&broker);
        let node = Node::start(&format!("{mqtt}\n{}\n{more}", robot.robot_toml()));
        node.wait_for_status("ok");
        Self {
            node,
            hub,
            robot,
            broker,
            _folder: folder,
        }
    }

    pub fn is_driven(&self) -> bool {
        self.robot.duty().peak() > 0.0
    }

    /// Sends a motion until the motors turn. On a busy machine the first may find odometry stale.
    pub fn set_off(&self, command: &str, arguments: Value) {
        wait_until("the motors to turn", || {
            self.hub.command(command, arguments.clone())["ok"] == true && {
                self.wait_for_frames(10);
                self.is_driven()
            }
        });
    }

    /// Starts a motion that would go on for minutes.
    pub fn set_off_for_long(&self) {
        self.set_off("move", json!({"distance": 50.0, "speed": 0.2}));
    }

    /// Waits for the motors to stop, and sees that they stay so while the node hears the board.
    pub fn assert_comes_to_rest(&self) {
        wait_until("the motors to stop", || !self.is_driven());
        for _ in 0..5 {
            self.wait_for_frames(10);
            assert!(!self.is_driven(), "the motors started again");
        }
    }

    pub fn wait_for_frames(&self, more: u32) {
        self.node.wait_for_more("board_frames_total", more);
    }

    /// Waits for a motion to end for this reason.
    pub fn wait_for_end(&self, reason: &str) -> Value {
        self.hub.wait("trundle/r1/event", |event| {
            event["event"] == "motion_ended" && event["reason"] == reason
        })
    }
}
