//! The serial line's faults, as the node meets them on a real tty.

use std::io::Write;

use serde_json::{Value, json};
use trundle_sim::Fault;

use crate::support::{Broker, Hub, Node, Pty, Rig, wait_until};

const EVERY_POSE: &str = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";
const POSE: &str = "trundle/r1/telemetry/pose";

fn latest_pose(rig: &Rig) -> Value {
    rig.wait_for_frames(10);
    rig.hub.forget();
    let seen = rig.hub.wait(POSE, |_| true)["seq"].as_u64().unwrap();
    rig.hub
        .wait(POSE, |pose| pose["seq"].as_u64().unwrap() > seen + 10)["data"]
        .clone()
}

fn assert_same_place(before: &Value, after: &Value) {
    for field in ["x", "y", "heading"] {
        let moved = after[field].as_f64().unwrap() - before[field].as_f64().unwrap();
        assert!(moved.abs() < 0.003, "{before} became {after}");
    }
}

/// A robot at rest some way from the origin, where zeroed counts would show.
fn rig_that_has_moved() -> (Rig, Value) {
    let rig = Rig::start(EVERY_POSE);
    wait_until("the robot to get away", || {
        rig.hub
            .command("drive", json!({"linear": 0.3, "angular": 0.5}));
        rig.robot.pose().x > 0.05
    });
    rig.hub.order("stop", json!({}));
    wait_until("the wheels to stand", || {
        rig.robot.with_robot(|robot| robot.speed().peak() < 1e-4)
    });
    let mut pose = latest_pose(&rig);
    wait_until("the pose to settle", || {
        pose = latest_pose(&rig);
        pose["linear"] == 0
    });
    (rig, pose)
}

#[test]
fn an_unplug_fails_health_and_a_replug_on_another_pty_keeps_the_pose() {
    let (rig, before) = rig_that_has_moved();
    rig.robot.unplug();
    rig.node.wait_for_reason("no such device");
    assert_eq!(rig.node.get("/health").0, 503);
    wait_until("motion to be refused", || {
        rig.hub
            .command("drive", json!({"linear": 0.1, "angular": 0}))["ok"]
            == false
    });

    rig.robot.replug().unwrap();
    rig.node.wait_for_status("ok");
    rig.assert_comes_to_rest();
    assert_same_place(&before, &latest_pose(&rig));
    rig.hub.order("ping", json!({}));
}

#[test]
fn a_board_reset_and_garbage_are_counted_and_keep_the_pose() {
    let (rig, before) = rig_that_has_moved();
    rig.robot.inject(Fault::Reset);
    wait_until("the reset to be counted", || {
        rig.node.metric("board_resets") == 1.0
    });
    rig.robot.inject(Fault::Garbage(2000));
    wait_until("the garbage to be counted", || {
        rig.node.metric("board_discarded_bytes") > 1000.0
    });
    assert_same_place(&before, &latest_pose(&rig));
}

#[test]
fn a_silent_board_stops_the_motors_and_its_port_is_reopened() {
    let rig = Rig::start("");
    rig.set_off_for_long();
    rig.robot.inject(Fault::Silence);
    assert_eq!(rig.node.wait_for_reason("silent")["status"], "failing");
    wait_until("the motors to stop", || !rig.is_driven());
    wait_until("the port to be reopened", || {
        rig.node.metric("board_opens") >= 2.0
    });
    rig.robot.mend();
    rig.node.wait_for_status("ok");
    rig.assert_comes_to_rest();
}

#[test]
fn a_board_that_is_plugged_in_late_and_in_mid_frame_is_read() {
    let (pty, broker) = (Pty::open(), Broker::embedded());
    let robot = pty
        .iptpi_toml()
        .replace(pty.path.to_str().unwrap(), "board");
    let hub = Hub::connect(&broker);
    let node = Node::start(&format!("{}{robot}{EVERY_POSE}", broker.toml()));
    node.wait_for_reason("no such device");

    std::os::unix::fs::symlink(&pty.path, node.path("board")).unwrap();
    node.wait_for_reason("first frame");
    // The counts wrap in reverse on the way.
    let count = |step: i32| (i32::MIN + 500).wrapping_sub(step * 100);
    let frames: Vec<_> = (0..=20)
        .flat_map(|step| Pty::iptpi_frame(step as u32 * 100, count(step), count(step)))
        .collect();
    (&pty.board).write_all(&frames[5..]).unwrap();

    let travel = -1900.0 * std::f64::consts::PI * 0.084 / 2796.8;
    hub.wait(POSE, |pose| {
        (pose["data"]["x"].as_f64().unwrap() - travel).abs() < 1e-6
    });
}

#[test]
fn a_port_that_another_node_holds_is_said_to_be_in_use() {
    let pty = Pty::open();
    let first = Node::start(&pty.iptpi_toml());
    wait_until("the first node to open the port", || {
        first.metric("board_opens") >= 1.0
    });
    Node::start(&pty.iptpi_toml()).wait_for_reason("in use");
}
