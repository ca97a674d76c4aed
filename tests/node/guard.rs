//! The guard process, with a `ros_arduino_bridge` board. `pi.rs` has it with PWM.

use std::fs;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;
use trundle_robot::Protocol;
use trundle_sim::{Options, Robot};

use crate::support::{Broker, Hub, Node, Pty, Rig, trundle, wait_until};

const EVENT: &str = "trundle/r1/event";

fn bridge() -> Options {
    Options {
        protocol: Protocol::RosArduinoBridge,
        ..Options::default()
    }
}

fn bridge_rig() -> Rig {
    let broker = Broker::embedded();
    Rig::with(broker.toml(), broker, bridge(), "")
}

/// A simulated board, and all that has been written to it.
struct Wiretap(Arc<Mutex<String>>);

impl Wiretap {
    fn on(Pty { mut board, .. }: Pty) -> Self {
        let heard = Arc::new(Mutex::new(String::new()));
        let log = Arc::downgrade(&heard);
        thread::spawn(move || {
            let (mut robot, began) = (Robot::new(&bridge()), Instant::now());
            let mut buffer = [0; 256];
            while let Some(log) = log.upgrade() {
                if poll(&mut [PollFd::new(board.as_fd(), PollFlags::POLLIN)], 20_u8) != Ok(1) {
                    continue;
                }
                let Ok(count) = board.read(&mut buffer) else {
                    sleep(Duration::from_millis(5));
                    continue;
                };
                *log.lock().unwrap() += str::from_utf8(&buffer[..count]).unwrap();
                let mut answer = Vec::new();
                robot.advance(began.elapsed());
                robot.receive(&buffer[..count]);
                robot.poll_transmit(&mut answer);
                let _ = board.write(&answer);
            }
        });
        Self(heard)
    }

    /// Whether the last speeds that it was sent turn a wheel.
    fn is_told_to_drive(&self) -> bool {
        let heard = self.0.lock().unwrap();
        let last = heard.rsplit('\r').find(|request| request.starts_with('m'));
        last.is_some_and(|request| request != "m 0 0")
    }

    /// A running node never sends an empty request before a stop, as those do that cannot know what came before.
    fn stops_from_outside(&self) -> usize {
        self.0.lock().unwrap().matches("\r\rm 0 0\r").count()
    }
}

fn has_ended(process: Pid) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

fn holds_a_port(process: Pid) -> bool {
    let files = fs::read_dir(format!("/proc/{process}/fd"))
        .into_iter()
        .flatten();
    let mut paths = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    paths.any(|path| path.starts_with("/dev/pts"))
}

#[test]
fn the_guard_writes_the_stop_when_the_nodes_whole_group_is_killed_or_frozen() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let (broker, pty) = (Broker::embedded(), Pty::open());
        let config = broker.toml() + &bridge().robot_toml(&pty.path);
        let (hub, board) = (Hub::connect(&broker), Wiretap::on(pty));
        let node = Node::start_as(TempDir::new().unwrap(), &config, || {
            let mut command = trundle();
            command.process_group(0);
            command
        });
        node.wait_for_status("ok");
        wait_until("the motors to turn", || {
            hub.command("move", json!({"distance": 50}));
            node.wait_for_more("board_frames_total", 10);
            // As systemd does to every process of a service that it stops.
            let _ = kill(node.guard(), Signal::SIGTERM);
            board.is_told_to_drive()
        });
        let (guard, before) = (node.guard(), board.stops_from_outside());
        killpg(Pid::from_raw(node.pid() as i32), signal).unwrap();
        wait_until("the guard's stop", || board.stops_from_outside() > before);
        assert!(!board.is_told_to_drive());
        drop(node);
        wait_until("the guard to end", || has_ended(guard));
    }
}

#[test]
fn a_frozen_nodes_motion_does_not_resume_and_a_new_one_works_even_after_a_replug() {
    let rig = bridge_rig();
    rig.set_off_for_long();
    rig.robot.unplug();
    rig.node.wait_for_status("failing");
    wait_until("the guard to let go of the port", || {
        !holds_a_port(rig.node.guard())
    });
    rig.robot.replug().unwrap();

    rig.set_off_for_long();
    rig.hub.forget();
    rig.node.signal(Signal::SIGSTOP);
    rig.node
        .wait_for_log("guard: the node is frozen, and the motors are stopped");
    wait_until("the motors to stop", || !rig.is_driven());
    rig.node.signal(Signal::SIGCONT);
    rig.hub
        .wait(EVENT, |event| event["event"] == "motion_ended");
    rig.assert_comes_to_rest();
    rig.set_off_for_long();
}

#[test]
fn a_guard_that_dies_or_freezes_ends_the_motion_and_is_replaced() {
    let rig = bridge_rig();
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        rig.set_off_for_long();
        let guard = rig.node.guard();
        rig.hub.forget();
        kill(guard, signal).unwrap();
        rig.hub
            .wait(EVENT, |event| event["event"] == "motion_ended");
        rig.assert_comes_to_rest();
        // It was reaped, too.
        wait_until("another guard", || rig.node.guard() != guard);
        assert!(kill(guard, None).is_err());
    }
    rig.set_off_for_long();
}

#[test]
fn at_rest_the_guard_holds_no_port_and_sleeps() {
    let rig = bridge_rig();
    rig.set_off_for_long();
    rig.hub.order("stop", json!({}));
    wait_until("the guard to let go of the port", || {
        !holds_a_port(rig.node.guard())
    });
    let wakes = || fs::read_to_string(format!("/proc/{}/schedstat", rig.node.guard())).unwrap();
    wait_until("half a second in which the guard does not run", || {
        let before = wakes();
        rig.wait_for_frames(30);
        wakes() == before
    });
}

#[test]
fn motors_off_tells_a_board_to_stop_and_is_content_without_one() {
    let (folder, pty) = (TempDir::new().unwrap(), Pty::open());
    let (config, port) = (folder.path().join("node.toml"), pty.path.clone());
    let board = Wiretap::on(pty);
    for port in [port, folder.path().join("unplugged")] {
        fs::write(&config, bridge().robot_toml(&port)).unwrap();
        let output = trundle()
            .args(["motors-off", "--config"])
            .arg(&config)
            .output();
        assert!(output.unwrap().status.success());
    }
    wait_until("the stop", || *board.0.lock().unwrap() == "\rm 0 0\r");
}
