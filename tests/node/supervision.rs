//! What a panic in each actor does to the running node.

use serde_json::json;

use crate::support::{Rig, wait_until};

const POSE: &str = "trundle/r1/telemetry/pose";
const EVERY_POSE: &str = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";
/// Those whose panic ends a motion that the hub ordered.
const STOP_THE_ROBOT: [&str; 6] = [
    "SerialReader",
    "Odometry",
    "LineSensor",
    "MotorDriver",
    "Commands",
    "MqttCommands",
];

fn make_panic(rig: &Rig, actor: &str) {
    let restarts = rig.node.health()["actors"][actor]["restarts"]
        .as_u64()
        .unwrap();
    rig.hub
        .publish("trundle/r1/cmd/panic", json!({"actor": actor}).to_string());
    wait_until("the restart", || {
        let health = rig.node.health();
        health["status"] == "ok"
            && health["actors"][actor]
                == json!({"state": "running", "restarts": restarts + 1, "last_panic": "injected fault"})
    });
}

#[test]
fn after_a_panic_in_each_actor_data_flows_the_pose_is_kept_and_the_motors_stay_stopped() {
    let rig = Rig::start(EVERY_POSE);
    rig.hub
        .order("set_pose", json!({"x": 100, "y": 0, "heading": 0}));
    let actors = rig.node.health()["actors"].as_object().unwrap().clone();
    assert!(
        STOP_THE_ROBOT
            .iter()
            .chain(&["Analytics", "Mqtt"])
            .all(|actor| actors.contains_key(*actor))
    );
    let mut seq = 0;
    for actor in actors.keys() {
        if STOP_THE_ROBOT.contains(&actor.as_str()) {
            rig.set_off_for_long();
        }
        make_panic(&rig, actor);
        rig.hub.wait("trundle/r1/event", |event| {
            event["event"] == "restart" && event["actor"] == *actor
        });
        rig.assert_comes_to_rest();

        rig.hub.forget();
        let pose = rig
            .hub
            .wait(POSE, |pose| pose["data"]["x"].as_f64().unwrap() >= 100.0);
        // What the wheels did while the port was closed went unseen.
        let error = pose["data"]["x"].as_f64().unwrap() - 100.0 - rig.robot.pose().x;
        assert!(error.abs() < 0.2, "after {actor}: {pose}");
        assert!(
            pose["seq"].as_u64().unwrap() > seq,
            "after {actor}, seq began again"
        );
        seq = pose["seq"].as_u64().unwrap();
    }
}

#[test]
fn an_exhausted_control_actor_stops_the_motors_and_ends_the_node_with_an_error() {
    let mut rig = Rig::start("");
    for _ in 0..5 {
        make_panic(&rig, "LineSensor");
    }
    rig.set_off_for_long();
    rig.hub
        .publish("trundle/r1/cmd/panic", r#"{"actor": "LineSensor"}"#);
    assert_eq!(rig.node.wait_for_exit().code(), Some(1));
    assert!(rig.node.log().contains("LineSensor panicked too often"));
    wait_until("the motors to stop", || !rig.is_driven());
}

#[test]
fn an_exhausted_telemetry_actor_degrades_health_and_the_robot_still_drives() {
    let rig = Rig::start("");
    for _ in 0..5 {
        make_panic(&rig, "Analytics");
    }
    rig.hub.order("panic", json!({"actor": "Analytics"}));
    let health = rig.node.wait_for_reason("Analytics panicked too often");
    assert_eq!(
        (&health["status"], rig.node.get("/health").0),
        (&json!("degraded"), 200)
    );
    rig.set_off_for_long();
}
