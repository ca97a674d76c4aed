//! Telemetry on a bad link, a bad disk and a bad clock.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use trundle_sim::{Options, Simulator};

use crate::support::{
    Broker, Hub, Network, Node, Proxy, Pty, Rig, SmallDisk, wait_for, wait_until,
};

const POSE: &str = "trundle/r1/telemetry/pose";
const EVERY_POSE: &str = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";

fn rig_behind_proxy(broker: Broker, more: &str) -> (Rig, Proxy) {
    let proxy = Proxy::to(broker.port);
    (
        Rig::with(
            proxy.toml(),
            broker,
            Options::default(),
            &format!("{EVERY_POSE}{more}"),
        ),
        proxy,
    )
}

fn seqs(hub: &Hub, boot: &Value) -> BTreeSet<u64> {
    hub.heard(POSE)
        .iter()
        .filter(|pose| pose["boot"] == *boot)
        .map(|pose| pose["seq"].as_u64().unwrap())
        .collect()
}

fn wait_for_all(hub: &Hub, boot: &Value, count: u64) {
    wait_until(&format!("all {count} poses of {boot}"), || {
        seqs(hub, boot).range(..=count).count() as u64 == count
    });
}

fn produced(node: &Node) -> u64 {
    node.metric("pipeline_records_out") as u64
}

#[test]
fn what_was_made_offline_survives_a_clean_shutdown_and_follows_the_live_data() {
    let (mut rig, proxy) = rig_behind_proxy(Broker::embedded(), "");
    proxy.set(Network::Cut);
    assert_eq!(rig.node.wait_for_reason("broker")["status"], "degraded");
    rig.node.wait_for_more("outbox_messages", 100);
    rig.robot.unplug();
    rig.node.wait_for_reason("no such device");
    let count =
        rig.node
            .metric(r#"edge_delivered_total{from="SerialReader",to="Odometry"}"#) as u64;
    let boot = rig.node.health()["boot"].clone();
    assert!(rig.node.end(Signal::SIGTERM).success());

    rig.robot.replug().unwrap();
    rig.node.start_again();
    rig.node.wait_for_more("pipeline_records_out", 10);
    rig.hub
        .heard(POSE)
        .iter()
        .for_each(|pose| assert_eq!(pose["boot"], boot));
    let before = rig.hub.heard(POSE).len();
    proxy.set(Network::Open);
    wait_for_all(&rig.hub, &boot, count);
    let after = &rig.hub.heard(POSE)[before..];
    assert_ne!(after[0]["boot"], boot, "the backlog went before live data");
    assert!(
        after
            .iter()
            .filter(|pose| pose["boot"] == boot)
            .is_sorted_by_key(|pose| pose["seq"].as_u64())
    );
    wait_until("the outbox to empty", || {
        rig.node.metric("outbox_messages") == 0.0
    });
}

#[test]
fn a_disk_that_cannot_be_written_degrades_health_and_stops_nothing() {
    let (broker, folder) = (Broker::embedded(), TempDir::new().unwrap());
    let (hub, proxy) = (Hub::connect(&broker), Proxy::to(broker.port));
    let robot = Simulator::start(Options::default()).unwrap();
    fs::write(
        folder.path().join("state"),
        "a file where the folder should be",
    )
    .unwrap();
    proxy.set(Network::Cut);
    let node = Node::start_in(
        folder,
        &format!("{}{}{EVERY_POSE}", proxy.toml(), robot.robot_toml()),
        &[],
    );
    node.wait_for_reason("Messages wait in memory");
    node.wait_for_more("pipeline_records_out", 100);
    proxy.set(Network::Open);
    wait_for_all(&hub, &node.health()["boot"], produced(&node));
    assert_eq!(node.health()["status"], "degraded");

    fs::remove_file(node.path("state")).unwrap();
    node.wait_for_status("ok");
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_degrades_health_loses_nothing_that_fits_in_memory_and_stops_no_robot() {
    let (disk, (mut rig, proxy)) = (SmallDisk::mount(), rig_behind_proxy(Broker::embedded(), ""));
    disk.hold_state_of(&mut rig.node);
    proxy.set(Network::Cut);
    rig.node.wait_for_more("outbox_messages", 100);
    disk.fill();
    assert_eq!(
        rig.node.wait_for_reason("disk is full")["checks"]["outbox"]["status"],
        "degraded"
    );
    rig.wait_for_frames(100);

    proxy.set(Network::Open);
    wait_for_all(&rig.hub, &rig.node.health()["boot"], produced(&rig.node));
    wait_until("commands to be heard", || {
        rig.node.health()["checks"]["broker_commands"]["status"] == "ok"
    });
    rig.set_off_for_long();
    disk.free();
    rig.node.wait_for_status("ok");
}

#[test]
fn a_damaged_outbox_is_set_aside_and_reported() {
    let (mut rig, proxy) = rig_behind_proxy(Broker::embedded(), "");
    proxy.set(Network::Cut);
    rig.node.wait_for_more("outbox_messages", 100);
    rig.node.end(Signal::SIGTERM);
    let mut damaged = fs::read(rig.node.path("state/outbox.db")).unwrap();
    damaged[4096..].fill(0xA5);
    fs::write(rig.node.path("state/outbox.db"), &damaged).unwrap();

    rig.node.start_again();
    assert_eq!(
        rig.node.wait_for_reason("set aside")["checks"]["outbox_damage"]["status"],
        "degraded"
    );
    let files = fs::read_dir(rig.node.path("state")).unwrap();
    assert!(files.into_iter().any(|file| {
        fs::read(file.unwrap().path()).is_ok_and(|bytes| bytes.ends_with(&damaged[4096..]))
    }));
    rig.node.wait_for_more("outbox_messages", 100);
}

#[test]
#[ignore = "needs Mosquitto"]
fn with_the_broker_stalled_and_the_board_flooding_odometry_misses_nothing_and_drops_are_counted() {
    const FRAMES: i32 = 60_000;
    let (broker, pty) = (Broker::mosquitto(), Pty::open());
    let hub = Hub::connect(&broker);
    let pipelines = format!(
        "{EVERY_POSE}[pipeline.now]\nfrom = \"odometry\"\nperiod = \"100ms\"\nsteps = [{{ on_change = {{ fields = {{ x = 0 }} }} }}]\nto = [\"mqtt\"]\n"
    );
    let node = Node::start(&format!(
        "{}[outbox]\nmax_size = \"200 kB\"\n{}{pipelines}",
        broker.toml(),
        pty.iptpi_toml()
    ));
    hub.wait("trundle/r1/status", |status| status["online"] == true);
    broker.signal(Signal::SIGSTOP);

    let frames: Vec<_> = (0..FRAMES)
        .flat_map(|n| Pty::iptpi_frame(n as u32 * 10, n * 10, n * 10))
        .collect();
    (&pty.board).write_all(&frames).unwrap();
    wait_until("every frame to reach odometry", || {
        node.metric(r#"edge_delivered_total{from="SerialReader",to="Odometry"}"#)
            == f64::from(FRAMES)
    });
    node.wait_for_reason("oldest messages are being dropped");
    assert!(node.metric("outbox_dropped") > 0.0);
    assert!(node.metric("outbox_bytes") <= 200_000.0);

    broker.signal(Signal::SIGCONT);
    let travel = f64::from(FRAMES - 1) * 10.0 * std::f64::consts::PI * 0.084 / 2796.8;
    hub.wait("trundle/r1/telemetry/now", |pose| {
        (pose["data"]["x"].as_f64().unwrap() - travel).abs() < 1e-6
    });
}

/// The broker keeps a durable subscriber's messages across its restarts, so the subscriber hears
/// exactly what the broker acknowledged.
#[test]
#[ignore = "needs Mosquitto and its clients"]
fn through_cuts_stalls_broker_restarts_and_kills_every_record_a_second_old_arrives() {
    const NODES: usize = 10;
    const KILLS_EACH: usize = 10;
    let store = TempDir::new().unwrap();
    let mut broker = Broker::mosquitto_with(&format!(
        "persistence true\npersistence_location {}/",
        store.path().display()
    ));
    let port = broker.port.to_string();
    let subscriber = |more: &[&str]| {
        let mut command = std::process::Command::new("mosquitto_sub");
        command
            .args([
                "-p",
                &port,
                "-c",
                "-i",
                "ledger",
                "-q",
                "1",
                "-t",
                "trundle/+/telemetry/pose",
            ])
            .args(more);
        command
    };
    assert!(subscriber(&["-E"]).status().unwrap().success());

    let target = broker.port;
    let torment = move |number: usize| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let (proxy, id) = (Proxy::to(target), format!("n{number}"));
        let robot = Simulator::start(Options {
            report_period: Some(Duration::from_millis(50)),
            ..Options::default()
        })
        .unwrap();
        let config = format!("{}{}{EVERY_POSE}", proxy.toml(), robot.robot_toml());
        let mut node = Node::start_in(
            TempDir::new().unwrap(),
            &config,
            &[("TRUNDLE_NODE_ID", &id)],
        );
        let mut owed = Vec::new();
        for _ in 0..KILLS_EACH {
            let mut shake = || {
                proxy.set(
                    *random
                        .choice(&[
                            Network::Open,
                            Network::Open,
                            Network::Cut,
                            Network::Stalled,
                            Network::BlackHole,
                        ])
                        .unwrap(),
                )
            };
            shake();
            node.wait_for_more("pipeline_records_out", 5);
            shake();
            let (count, health) = (produced(&node), node.health());
            let a_second_later = health["uptime_ms"].as_u64().unwrap() + 1000;
            wait_until("a second to pass", || {
                node.health()["uptime_ms"].as_u64().unwrap() > a_second_later
            });
            node.end(Signal::SIGKILL);
            owed.extend((1..=count).map(|seq| (health["boot"].to_string(), seq)));
            node.start_again();
        }
        proxy.set(Network::Open);
        (owed, node, proxy, robot)
    };
    let nodes: Vec<_> = (0..NODES)
        .map(|number| std::thread::spawn(move || torment(number)))
        .collect();
    let mut restarts = 0;
    while restarts < 3 || !nodes.iter().all(|node| node.is_finished()) {
        std::thread::sleep(Duration::from_secs(3));
        broker.restart(Signal::SIGTERM);
        restarts += 1;
    }
    let nodes: Vec<_> = nodes.into_iter().map(|node| node.join().unwrap()).collect();

    let ledger = store.path().join("ledger");
    let mut reader = subscriber(&[])
        .stdout(fs::File::create(&ledger).unwrap())
        .spawn()
        .unwrap();
    let all_arrived = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        wait_until("every record that was a second old at a kill", || {
            let mut heard = HashMap::new();
            for pose in fs::read_to_string(&ledger)
                .unwrap()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            {
                let earlier = heard.insert(
                    (pose["boot"].to_string(), pose["seq"].as_u64().unwrap()),
                    pose.clone(),
                );
                assert!(
                    earlier.is_none_or(|earlier| earlier == pose),
                    "one boot and seq, two messages: {pose}"
                );
            }
            nodes
                .iter()
                .flat_map(|(owed, ..)| owed)
                .all(|record| heard.contains_key(record))
        });
    }));
    reader.kill().unwrap();
    reader.wait().unwrap();
    assert!(all_arrived.is_ok());
}

#[test]
#[ignore = "needs libfaketime"]
fn messages_that_waited_through_a_clock_jump_go_out_with_the_right_time() {
    let (broker, folder) = (Broker::embedded(), TempDir::new().unwrap());
    let (hub, proxy) = (Hub::connect(&broker), Proxy::to(broker.port));
    let robot = Simulator::start(Options::default()).unwrap();
    let offset = folder.path().join("offset");
    fs::write(&offset, "-1000d").unwrap();
    let environment = [
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
        ("FAKETIME_TIMESTAMP_FILE", offset.to_str().unwrap()),
        ("FAKETIME_CACHE_DURATION", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
    ];
    let now_ms = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis() as i64
    };
    let began = now_ms();
    let node = Node::start_in(
        folder,
        &format!("{}{}{EVERY_POSE}", proxy.toml(), robot.robot_toml()),
        &environment,
    );
    assert!(
        hub.wait(POSE, |_| true)["ts"].as_i64().unwrap() < began - 86_400_000,
        "the clock is not faked"
    );

    proxy.set(Network::Cut);
    node.wait_for_more("outbox_messages", 300);
    hub.forget();
    fs::write(&offset, "+0").unwrap();
    node.wait_for_more("outbox_messages", 300);
    proxy.set(Network::Open);
    let poses = wait_for("the backlog", || {
        Some(hub.heard(POSE)).filter(|poses| poses.len() > 600)
    });
    let wrong = poses
        .iter()
        .find(|pose| !(began - 1000..now_ms() + 1000).contains(&pose["ts"].as_i64().unwrap()));
    assert_eq!(wrong, None);
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_node_hears_commands_again_after_the_broker_restarts() {
    let broker = Broker::mosquitto();
    let mut rig = Rig::with(broker.toml(), broker, Options::default(), "");
    rig.broker.restart(Signal::SIGKILL);
    let hub = Hub::connect(&rig.broker);
    hub.wait("trundle/r1/status", |status| status["online"] == true);
    hub.order("ping", json!({}));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_message_too_large_for_the_broker_is_reported_and_blocks_nothing() {
    let broker = Broker::mosquitto_with("max_packet_size 220");
    let hub = Hub::connect(&broker);
    let robot = Simulator::start(Options::default()).unwrap();
    let large = format!(
        "[pipeline.{}]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n",
        "x".repeat(60)
    );
    let node = Node::start(&format!(
        "{}{}{EVERY_POSE}{large}",
        broker.toml(),
        robot.robot_toml()
    ));
    node.wait_for_reason("larger than the broker's limit");
    wait_for_all(&hub, &node.health()["boot"], 200);
    node.wait_for_more("outbox_messages", 50);
}
