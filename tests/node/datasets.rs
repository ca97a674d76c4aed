//! Real robots' encoder counts, through a pty, the node and Mosquitto.

use std::fs;
use std::process::Command;

use serde_json::Value;
use trundle_robot::wrap_angle;

use crate::support::{Broker, Hub, Node, Pty, dataset, wait_for, wait_until};

/// A run's rows are `time, x, y, heading, right ticks, left ticks`, with ticks since the last row.
fn frames(run: &str) -> Vec<Vec<u8>> {
    let (mut left, mut right) = (0, 0);
    let frame = |line: &str| {
        let row: Vec<f64> = line
            .split(',')
            .map(|cell| cell.trim().parse().unwrap())
            .collect();
        (left, right) = (left + row[5] as i32, right + row[4] as i32);
        Pty::iptpi_frame((row[0] * 1000.0).round() as u32, left, right)
    };
    fs::read_to_string(dataset("optiodom").join(run))
        .unwrap()
        .lines()
        .map(frame)
        .collect()
}

#[test]
#[ignore = "needs Mosquitto and the data sets"]
fn every_optiodom_run_ends_at_its_expected_pose() {
    let broker = Broker::mosquitto();
    let hub = Hub::connect(&broker);
    let expected = fs::read_to_string(dataset("optiodom/expected.tsv")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    assert_eq!(expected.lines().count(), 27);
    for line in expected.lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let [x, y, heading] = [1, 2, 3].map(|at| cells[at].parse::<f64>().unwrap());
        let (pty, frames) = (Pty::open(), frames(cells[0]));
        let pipeline = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";
        hub.forget();
        let node = Node::start(&format!("{}{}{pipeline}", broker.toml(), pty.iptpi_toml()));
        wait_until("the port to open", || node.metric("board_opens") >= 1.0);
        pty.write_in_chunks(&frames.concat(), &mut random);

        let last = hub.wait("trundle/r1/telemetry/pose", |pose| {
            pose["seq"] == frames.len()
        });
        let got = |field: &str| last["data"][field].as_f64().unwrap();
        assert!(
            (got("x") - x).hypot(got("y") - y) < 0.0005,
            "{line}: {last}"
        );
        assert!(
            wrap_angle(got("heading") - heading).abs() < 0.001,
            "{line}: {last}"
        );
    }
}

#[test]
#[ignore = "needs Mosquitto and its clients"]
fn poll_rate_from_mosquitto_pub_changes_what_mosquitto_sub_sees() {
    let broker = Broker::mosquitto();
    let port = broker.port.to_string();
    let pipeline = "[pipeline.pose]\nfrom = \"odometry\"\nperiod = \"20ms\"\nto = [\"mqtt\"]\n";
    let rig = crate::support::Rig::with(broker.toml(), broker, Default::default(), pipeline);
    let shortest_gap_ms = || {
        let mut sub = Command::new("mosquitto_sub");
        let output = sub
            .args(["-p", &port, "-t", "trundle/r1/telemetry/pose", "-C", "5"])
            .output()
            .unwrap();
        let poses = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let stamps: Vec<_> = poses
            .map(|pose| pose.unwrap()["ts"].as_i64().unwrap())
            .collect();
        stamps
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .min()
            .unwrap()
    };
    wait_until("the configured rate", || shortest_gap_ms() < 50);

    let command = r#"{"id": "slow", "stream": "pose", "period_ms": 300}"#;
    let sent = Command::new("mosquitto_pub")
        .args(["-p", &port, "-t", "trundle/r1/cmd/poll_rate", "-m", command])
        .status();
    assert!(sent.unwrap().success());
    assert_eq!(
        rig.hub
            .wait("trundle/r1/reply", |reply| reply["id"] == "slow")["ok"],
        true
    );
    assert!(
        wait_for("the new rate", || Some(shortest_gap_ms())
            .filter(|gap| *gap > 200))
            <= 400
    );
}
