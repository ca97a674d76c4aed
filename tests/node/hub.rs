//! The example hub, with a fleet.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;
use trundle_sim::{Options, Simulator};

use crate::connectors::sqlite::query;
use crate::support::{Broker, Hub, Node, wait_until};

fn start(id: &str, config: &str) -> Node {
    let node = Node::start_in(TempDir::new().unwrap(), config, &[("TRUNDLE_NODE_ID", id)]);
    node.wait_for_status("ok");
    node
}

fn start_hub(broker: &Broker) -> Node {
    let example = include_str!("../../config/hub.toml");
    let pipelines = &example[example.find("[source.").unwrap()..];
    start("hub", &(broker.toml() + pipelines))
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_hub_that_was_away_stores_each_message_once_under_the_node_of_its_topic() {
    let broker = Broker::mosquitto();
    let (robot, mut hub) = (Hub::connect(&broker), start_hub(&broker));
    assert!(hub.end(Signal::SIGTERM).success());
    for seq in [1, 2, 2, 5, 3] {
        let message = json!({"node": "r9", "boot": "a", "seq": seq, "ts": 1, "data": {"x": 1}});
        robot.publish("trundle/r1/telemetry/climate", message.to_string());
    }
    robot.wait("trundle/r1/telemetry/climate", |message| {
        message["seq"] == 3
    });
    hub.start_again();
    let stored = |sql| query(&hub.path("fleet.db"), sql);
    wait_until("the gap and the repeat to be counted", || {
        stored("SELECT 1 || '' FROM summary WHERE missing = 1 AND duplicates = 1").len() == 1
    });
    let rows = stored("SELECT json_quote(node || ' ' || seq) FROM telemetry ORDER BY seq");
    assert_eq!(rows, ["r1 1", "r1 2", "r1 3", "r1 5"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn twenty_robots_report_to_a_hub_whose_rule_speeds_up_the_one_that_moves() {
    let broker = Broker::mosquitto();
    let (operator, hub) = (Hub::connect(&broker), start_hub(&broker));
    let ids: Vec<_> = (1..=20).map(|number| format!("r{number}")).collect();
    let launch = |id: &String| {
        let options = Options {
            report_period: Some(Duration::from_millis(40)),
            ..Options::default()
        };
        let robot = Simulator::start(options).unwrap();
        (start(id, &(broker.toml() + &robot.robot_toml())), robot)
    };
    let _fleet: Vec<_> = ids.iter().map(launch).collect();

    let period = |id: &str| {
        let reply = operator.command_to(id, "streams", json!({}));
        let mut streams = reply["streams"].as_array().unwrap().iter();
        streams.find(|stream| stream["name"] == "pose").unwrap()["period_ms"].as_f64()
    };
    let stored = |sql| query(&hub.path("fleet.db"), sql);
    wait_until("a pose of every robot to be stored", || {
        stored("SELECT DISTINCT json_quote(node) FROM telemetry WHERE pipeline = 'pose'").len()
            == 20
    });
    for id in &ids {
        wait_until("a robot at rest to be slowed", || {
            period(id) == Some(1000.0)
        });
    }

    wait_until("the robot that moves to be sped up", || {
        operator.command_to("r7", "drive", json!({"linear": 0.2, "angular": 0}));
        period("r7") == Some(100.0)
    });
    for id in ids.iter().filter(|id| *id != "r7") {
        assert_eq!(period(id), Some(1000.0), "{id}");
    }
    wait_until("a summary of every robot, with nothing missing", || {
        stored("SELECT DISTINCT json_quote(robot) FROM summary WHERE missing = 0").len() == 20
    });
}
