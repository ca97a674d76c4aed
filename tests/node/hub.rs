//! The example hub, with a fleet.

use std::time::Duration;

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

#[test]
#[ignore = "needs Mosquitto"]
fn twenty_robots_report_to_a_hub_whose_rule_speeds_up_the_one_that_moves() {
    let broker = Broker::mosquitto();
    let operator = Hub::connect(&broker);
    let example = include_str!("../../config/hub.toml");
    let pipelines = &example[example.find("[source.").unwrap()..];
    let hub = start("hub", &(broker.toml() + pipelines));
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
