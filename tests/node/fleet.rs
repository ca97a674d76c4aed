//! `send`, `watch` and `doctor`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use trundle_robot::Protocol;
use trundle_sim::{Options, Simulator};

use crate::support::{Broker, Node, Pty, Rig, free_port, trundle, wait_until};

fn command(port: u16, line: &str) -> Command {
    let mut command = trundle();
    command
        .args(line.split(' '))
        .env("TRUNDLE_MQTT_URL", format!("mqtt://127.0.0.1:{port}"));
    command
}

/// Whether it succeeded, the JSON lines of its stdout, and its stderr.
fn send(port: u16, line: &str) -> (bool, Vec<Value>, String) {
    let output = command(port, &format!("send {line}")).output().unwrap();
    let lines = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap);
    (
        output.status.success(),
        lines.collect(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn interrupt(mut child: Child) -> bool {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    child.wait().unwrap().success()
}

#[test]
fn send_carries_a_deadline_waits_for_the_motion_and_fails_on_a_refusal_or_silence() {
    let rig = Rig::start("");
    let port = rig.broker.port;
    let (succeeded, lines, _) = send(port, "r1 move distance=0.05 --wait --timeout 30s");
    assert!(
        succeeded && lines.last().unwrap()["reason"] == "done",
        "{lines:?}"
    );
    assert!((rig.robot.pose().x - 0.05).abs() < 0.01);
    assert_eq!(
        rig.hub.wait("trundle/r1/cmd/move", |_| true)["deadline"]["boot"],
        rig.node.health()["boot"]
    );

    for (line, words) in [
        ("r1 drive linear=9 angular=0 --timeout 30s", "max_speed"),
        ("r9 ping --timeout 200ms", "did not answer"),
    ] {
        let (succeeded, lines, _) = send(port, line);
        assert!(
            !succeeded && lines[0]["error"].as_str().unwrap().contains(words),
            "{lines:?}"
        );
    }
    let (succeeded, _, said) = send(free_port(), "r1 stop");
    assert!(!succeeded && said.contains("refused"), "{said}");
}

#[test]
fn interrupting_a_wait_stops_the_robot() {
    let rig = Rig::start("");
    let mut sender = command(
        rig.broker.port,
        "send r1 move distance=50 --wait --timeout 30s",
    );
    let sender = sender
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the motors to turn", || rig.is_driven());
    assert!(!interrupt(sender));
    rig.wait_for_end("stopped");
}

#[test]
fn send_to_all_lists_who_answered_and_who_did_not() {
    let rig = Rig::start("");
    let start = |id| {
        let node = Node::start_in(
            TempDir::new().unwrap(),
            &rig.broker.toml(),
            &[("TRUNDLE_NODE_ID", id)],
        );
        rig.hub.wait(&format!("trundle/{id}/status"), |status| {
            status["online"] == true
        });
        node
    };
    let (_second, mut gone) = (start("r2"), start("r3"));
    rig.hub
        .wait("trundle/r1/status", |status| status["online"] == true);
    let (succeeded, lines, said) = send(rig.broker.port, "all release --timeout 30s");
    assert!(
        succeeded && lines.len() == 3 && said.contains("done: r1, r2, r3"),
        "{said}"
    );

    gone.end(Signal::SIGTERM);
    let (succeeded, lines, said) = send(rig.broker.port, "all estop --timeout 5s");
    assert!(
        !succeeded && said.contains("done: r1, r2; no answer: r3"),
        "{said}"
    );
    assert_eq!(
        lines[2],
        json!({"command": "estop", "ok": false, "error": "it is offline", "node": "r3"})
    );
}

#[test]
fn watch_prints_json_lines_in_a_pipe() {
    let rig =
        Rig::start("[pipeline.pose]\nfrom = \"odometry\"\nperiod = \"50ms\"\nto = [\"mqtt\"]\n");
    rig.hub
        .order("set_pose", json!({"x": 3, "y": 0, "heading": 0}));
    rig.hub.order("estop", json!({}));
    type Fits = fn(&Value) -> bool;
    let cases: [(&str, Fits); 2] = [
        ("watch", |line| {
            line["health"] == "ok"
                && line["estop"] == true
                && line["pose"]["x"] == 3
                && line["rate"].as_f64() > Some(0.0)
                && line["backlog"] == 0
        }),
        ("watch r1", |line| {
            line["topic"] == "telemetry/pose" && line["data"]["x"] == 3
        }),
    ];
    for (line, fits) in cases {
        let mut watch = command(rig.broker.port, line)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(watch.stdout.take().unwrap())
            .lines()
            .take(60);
        let seen = lines.any(|line| fits(&serde_json::from_str(&line.unwrap()).unwrap()));
        assert!(interrupt(watch) && seen, "{line}");
    }
}

#[test]
fn watch_draws_a_table_on_a_terminal_in_which_a_nodes_text_stays_text() {
    let rig = Rig::start("");
    rig.hub.publish_retained(
        "trundle/odd/status",
        r#"{"online": true, "health": "\u001b]0;title"}"#,
    );
    let terminal = Pty::open();
    let screen = File::options().write(true).open(&terminal.path).unwrap();
    let watch = command(rig.broker.port, "watch")
        .stdout(screen)
        .spawn()
        .unwrap();
    let mut shown = String::new();
    wait_until("both nodes to show", || {
        let mut buffer = [0; 4096];
        let count = (&terminal.board).read(&mut buffer).unwrap();
        shown.push_str(&String::from_utf8_lossy(&buffer[..count]));
        shown.contains("BACKLOG") && shown.contains("?]0;title") && shown.contains("r1 ")
    });
    assert!(interrupt(watch));
}

fn doctor(config: &str) -> (bool, String) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("node.toml"), config).unwrap();
    let output = trundle()
        .args(["doctor", "--config", "node.toml"])
        .current_dir(&folder)
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[test]
fn doctor_passes_a_sound_setup_and_names_the_fix_for_each_fault() {
    let (broker, robot) = (
        Broker::embedded(),
        Simulator::start(Options::default()).unwrap(),
    );
    let (passed, said) = doctor(&format!(
        "[node]\nstate_dir = \"state\"\n[outbox]\nmax_size = \"1 MB\"\n{}{}",
        broker.toml(),
        robot.robot_toml()
    ));
    assert!(
        passed && said.contains("speaks trundle at 115200"),
        "{said}"
    );

    let bridge = Simulator::start(Options {
        protocol: Protocol::RosArduinoBridge,
        ..Options::default()
    })
    .unwrap();
    let wrong = robot.robot_toml().replace(
        robot.port().to_str().unwrap(),
        bridge.port().to_str().unwrap(),
    );
    let (passed, said) = doctor(&format!(
        "[node]\nstate_dir = \"node.toml/state\"\n[mqtt]\nurl = \"mqtt://127.0.0.1:{}\"\n{wrong}",
        free_port()
    ));
    let fixes = [
        "protocol = \"ros_arduino_bridge\"",
        "Check [mqtt]",
        "another `state_dir`",
    ];
    assert!(
        !passed && fixes.iter().all(|fix| said.contains(fix)),
        "{said}"
    );
    assert_eq!(bridge.duty().peak(), 0.0);
}

#[test]
fn doctor_recognises_a_sketch_that_prints_text() {
    let pty = Pty::open();
    let mut doctor = trundle()
        .args(["doctor", "--port"])
        .arg(&pty.path)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the doctor to finish", || {
        let _ = (&pty.board).write(b"t:21.5\r\n");
        doctor.try_wait().unwrap().is_some()
    });
    let said = String::from_utf8(doctor.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        said.contains("\"t:21.5\"") && said.contains("[source]"),
        "{said}"
    );
}
