//! The real sketch, compiled for an Uno and run in simavr. All times are the emulator's.

use std::f64::consts::PI;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;
use trundle_robot::Wheels;
use trundle_robot::board::trundle;
use trundle_sim::Options;

use crate::support::{Broker, Hub, Node, wait_for, wait_until};

const FIRMWARE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/firmware");
/// The firmware's 250 ms, and two of the 8.2 ms windows over which the emulator measures duty.
const STOPPED_WITHIN_MS: i64 = 270;

/// A change on the motor pins.
#[derive(Clone, Copy, Debug, Default)]
struct Motors {
    at_ms: i64,
    percent: Wheels<i64>,
    last_byte_ms: i64,
}

struct Uno {
    emulator: Child,
    port: PathBuf,
    changes: Arc<Mutex<Vec<Motors>>>,
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn compile(board: &str, folder: &Path) -> PathBuf {
    run(Command::new(format!("{FIRMWARE}/build"))
        .arg(board)
        .arg(folder));
    folder.join("trundle.ino.elf")
}

impl Uno {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let (sketch, program) = (compile("uno", folder.path()), folder.path().join("uno"));
        run(Command::new("cc")
            .args([
                "-O2",
                &format!("{FIRMWARE}/emulator/uno.c"),
                "-lsimavr",
                "-o",
            ])
            .arg(&program));
        let mut emulator = Command::new(program)
            .arg(sketch)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(emulator.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let port = lines
            .find_map(|line| line.strip_prefix("port ").map(PathBuf::from))
            .unwrap();
        let changes = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&changes);
        thread::spawn(move || {
            for line in lines {
                let Some(numbers) = line.strip_prefix("motors ") else {
                    continue;
                };
                let numbers: Vec<i64> = numbers
                    .split(' ')
                    .map(|number| number.parse().unwrap())
                    .collect();
                let [at_ms, left, right, last_byte_ms] = numbers.try_into().unwrap();
                log.lock().unwrap().push(Motors {
                    at_ms,
                    percent: Wheels::new(left, right),
                    last_byte_ms,
                });
            }
        });
        Self {
            emulator,
            port,
            changes,
        }
    }

    fn open(&self) -> File {
        OpenOptions::new()
            .write(true)
            .custom_flags(nix::libc::O_NOCTTY)
            .open(&self.port)
            .unwrap()
    }

    fn turn_wheels(&self, left: i32, right: i32) {
        writeln!(self.emulator.stdin.as_ref().unwrap(), "{left} {right}").unwrap();
    }

    fn motors(&self) -> Motors {
        self.changes
            .lock()
            .unwrap()
            .last()
            .copied()
            .unwrap_or_default()
    }

    /// The change that ended a run of the motors, if they have run and are now off.
    fn stop(&self) -> Option<Motors> {
        self.changes
            .lock()
            .unwrap()
            .last()
            .copied()
            .filter(|motors| motors.percent == Wheels::both(0))
    }
}

impl Drop for Uno {
    fn drop(&mut self) {
        let _ = self.emulator.kill();
        let _ = self.emulator.wait();
    }
}

#[test]
#[ignore = "needs the AVR toolchain"]
fn the_sketch_compiles_for_a_leonardo() {
    let folder = TempDir::new().unwrap();
    assert!(compile("leonardo", folder.path()).is_file());
}

#[test]
#[ignore = "needs the AVR toolchain and simavr"]
fn the_motors_stop_250_ms_after_the_last_valid_command() {
    let uno = Uno::start();
    let mut port = uno.open();
    let mut command = Vec::new();
    trundle::Command::Motors(Wheels::new(500, -250)).encode(&mut command);
    port.write_all(&command).unwrap();

    // Neither a damaged command, nor an overlong one, nor a period keeps the motors going.
    let mut chatter = command.clone();
    chatter[5] ^= 0x10;
    chatter.extend([0xff; 20]);
    trundle::Command::Period(20).encode(&mut chatter);
    let stop = wait_for("the motors to stop", || {
        port.write_all(&chatter).unwrap();
        uno.stop()
    });

    let changes = uno.changes.lock().unwrap();
    let ran_ms = stop.at_ms - changes[0].at_ms;
    assert!((240..=STOPPED_WITHIN_MS).contains(&ran_ms), "{changes:?}");
    assert!(
        changes
            .iter()
            .any(|motors| motors.percent == Wheels::new(50, -25)),
        "{changes:?}"
    );
}

#[test]
#[ignore = "needs the AVR toolchain and simavr"]
fn edges_become_pose_drive_becomes_pwm_and_killing_the_node_stops_it() {
    let (uno, broker, options) = (Uno::start(), Broker::embedded(), Options::default());
    let hub = Hub::connect(&broker);
    let pipelines = "[pipeline.pose]\nfrom = 'odometry'\nperiod = '50ms'\nto = ['mqtt']\n\
                     [pipeline.floor]\nfrom = 'line'\nperiod = '200ms'\nto = ['mqtt']\n";
    let mut node = Node::start(&format!(
        "{}{}{pipelines}",
        broker.toml(),
        options.robot_toml(&uno.port)
    ));
    node.wait_for_status("ok");

    // 0.5, 4 and 2 V of 5.
    let line = &hub.wait("trundle/r1/telemetry/floor", |_| true)["data"];
    assert_eq!(
        [&line["left"], &line["middle"], &line["right"]],
        [102, 818, 409]
    );

    // One turn of both wheels, then a spin to the right.
    let rolled = PI * options.geometry.wheel_diameter.left;
    for (left, right, heading) in [
        (1440, 1440, 0.0),
        (720, -720, -rolled / options.geometry.track),
    ] {
        uno.turn_wheels(left, right);
        hub.wait("trundle/r1/telemetry/pose", |message| {
            let near =
                |field, value: f64| (message["data"][field].as_f64().unwrap() - value).abs() < 5e-5;
            near("x", rolled) && near("y", 0.0) && near("heading", heading)
        });
    }

    wait_until("a turn to the left on the motor pins", || {
        hub.command("drive", json!({"linear": 0.0, "angular": 2.0}));
        let Wheels { left, right } = uno.motors().percent;
        left < -10 && right > 10
    });
    node.end(Signal::SIGKILL);
    let stop = wait_for("the motors to stop", || uno.stop());
    assert!(
        stop.at_ms - stop.last_byte_ms <= STOPPED_WITHIN_MS,
        "{stop:?}"
    );
}
