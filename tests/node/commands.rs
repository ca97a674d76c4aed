//! Commands, replies and status over MQTT.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Broker, Hub, Node, Rig, wait_for, wait_until};

const POSE: &str = "trundle/r1/telemetry/pose";
const REPLY: &str = "trundle/r1/reply";
const STATUS: &str = "trundle/r1/status";

#[test]
fn set_pose_shows_in_the_default_telemetry_whose_seq_counts_up() {
    let rig = Rig::start("");
    let first = rig.hub.wait(POSE, |_| true);
    let reply = rig
        .hub
        .order("set_pose", json!({"x": 1.5, "y": -2, "heading": 0.25}));
    assert_eq!(
        reply,
        json!({"id": reply["id"], "command": "set_pose", "ok": true})
    );

    let moved = rig.hub.wait(POSE, |pose| pose["data"]["x"] == 1.5);
    assert_eq!(
        (&moved["data"]["y"], &moved["data"]["heading"]),
        (&json!(-2), &json!(0.25))
    );
    assert_eq!(
        (&moved["node"], &moved["boot"]),
        (&json!("r1"), &first["boot"])
    );
    let mut seqs: Vec<_> = rig
        .hub
        .heard(POSE)
        .iter()
        .map(|pose| pose["seq"].as_u64().unwrap())
        .collect();
    seqs.sort_unstable();
    assert_eq!(seqs, (1..=seqs.len() as u64).collect::<Vec<_>>());
}

#[test]
fn a_bad_command_is_refused_with_its_reason_and_changes_nothing() {
    let rig = Rig::start("");
    let huge = format!(r#"{{"x":"{}"}}"#, "a".repeat(100_000));
    let deep = format!(r#"{{"x":{}}}"#, "[".repeat(1000));
    let cases = [
        ("drive", "", "empty"),
        ("drive", "{", "not a JSON object"),
        ("drive", "[1, 2]", "not a JSON object"),
        ("drive", r#"{"linear": 0.1}"#, "angular"),
        ("drive", r#"{"linear": "fast", "angular": 0}"#, "linear"),
        (
            "drive",
            r#"{"linear": 0.1, "angular": 0, "linaer": 1}"#,
            "Did you mean `linear`",
        ),
        ("drive", r#"{"linear": 9, "angular": 0}"#, "max_speed"),
        (
            "drive",
            r#"{"linear": 1e999, "angular": 0}"#,
            "out of range",
        ),
        (
            "drive",
            r#"{"linear": 0.1, "angular": 0, "id": 7}"#,
            "`id` must be a string",
        ),
        ("driv", "{}", "Did you mean `drive`"),
        ("set_pose", &huge, "too large"),
        ("set_pose", &deep, "recursion limit"),
        (
            "set_pose",
            r#"{"x": 1e300, "y": 0, "heading": 0}"#,
            "within",
        ),
        (
            "poll_rate",
            r#"{"stream": "pose", "period_ms": -5}"#,
            "period_ms",
        ),
        (
            "poll_rate",
            r#"{"stream": "pos", "period_ms": 50}"#,
            "`pose`",
        ),
        (
            "poll_rate",
            r#"{"stream": "odometry", "period_ms": 50}"#,
            "odometry",
        ),
    ];
    for (number, (name, payload, reason)) in cases.into_iter().enumerate() {
        rig.hub.publish(&format!("trundle/r1/cmd/{name}"), payload);
        let reply = wait_for("a reply", || rig.hub.heard(REPLY).get(number).cloned());
        assert_eq!(
            (&reply["command"], &reply["ok"]),
            (&json!(name), &json!(false)),
            "{reply}"
        );
        assert!(reply["error"].as_str().unwrap().contains(reason), "{reply}");
    }
    rig.wait_for_frames(30);
    assert_eq!(rig.robot.pose().x, 0.0);
    assert!(
        rig.hub
            .heard(POSE)
            .iter()
            .all(|pose| pose["data"]["x"] == 0)
    );
}

#[test]
fn a_repeated_id_gets_the_same_reply_and_does_not_run_again() {
    let rig = Rig::start("");
    for x in [1, 2] {
        rig.hub.publish(
            "trundle/r1/cmd/set_pose",
            json!({"id": "once", "x": x, "y": 0, "heading": 0}).to_string(),
        );
    }
    let replies = wait_for("two replies", || {
        Some(rig.hub.heard(REPLY)).filter(|replies| replies.len() == 2)
    });
    assert_eq!(replies[0], replies[1]);
    rig.hub.wait(POSE, |pose| pose["data"]["x"] == 1);
    assert_eq!(
        rig.node
            .metric(r#"edge_delivered_total{from="Commands",to="Odometry"}"#),
        1.0
    );
}

#[test]
fn a_command_past_its_deadline_or_from_another_start_is_refused() {
    let rig = Rig::start("");
    let clock = rig.hub.order("ping", json!({}));
    let now = clock["uptime_ms"].as_u64().unwrap();
    rig.wait_for_frames(10);
    let cases = [
        (clock["boot"].clone(), now + 600_000, None),
        (clock["boot"].clone(), now, Some("after its deadline")),
        (json!("other"), now + 600_000, Some("another start")),
    ];
    for (boot, uptime_ms, refusal) in cases {
        let deadline = json!({"boot": boot, "uptime_ms": uptime_ms});
        let reply = rig.hub.command(
            "set_pose",
            json!({"x": 0, "y": 0, "heading": 0, "deadline": deadline}),
        );
        assert_eq!(reply["ok"], refusal.is_none(), "{reply}");
        assert!(
            reply.to_string().contains(refusal.unwrap_or_default()),
            "{reply}"
        );
    }
}

#[test]
fn the_retained_status_follows_a_shutdown_and_a_kill() {
    let broker = Broker::embedded();
    let mut node = Node::start(&broker.toml());
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let boot = node.health()["boot"].clone();
        let hub = Hub::connect(&broker);
        hub.wait(STATUS, |status| {
            status["online"] == true && status["boot"] == boot
        });
        assert_eq!(node.end(signal).success(), signal == Signal::SIGTERM);
        wait_until("the node to go offline", || {
            hub.heard(STATUS).last() == Some(&json!({"online": false}))
        });
        assert_eq!(
            Hub::connect(&broker).wait(STATUS, |_| true),
            json!({"online": false})
        );
        node.start_again();
    }
}

#[test]
fn a_node_without_a_robot_refuses_motion() {
    let broker = Broker::embedded();
    let (hub, node) = (Hub::connect(&broker), Node::start(&broker.toml()));
    node.wait_for_status("ok");
    let reply = hub.command("drive", json!({"linear": 0.1, "angular": 0}));
    assert!(
        reply["error"].as_str().unwrap().contains("[robot]"),
        "{reply}"
    );
}
