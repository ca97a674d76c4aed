//! What the outbox costs the disk, and how it drains a backlog of a million messages.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::measure::{disk_bytes, memory, quantile};
use crate::support::{Broker, Network, Node, Proxy, Pty, Rig, wait_until};

const BACKLOG: i32 = 1_000_000;
const EVERY_POSE: &str = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";

pub fn run() {
    println!("| Measure | Result |\n| --- | --- |");
    wear();
    drain();
}

fn wear() {
    let broker = Broker::mosquitto();
    let proxy = Proxy::to(broker.port);
    let rig = Rig::with(proxy.toml(), broker, Default::default(), EVERY_POSE);
    for (name, network) in [("online", Network::Open), ("offline", Network::Cut)] {
        proxy.set(network);
        sleep(Duration::from_secs(1));
        let read = || {
            (
                disk_bytes(rig.node.pid()),
                rig.node.metric("pipeline_records_out"),
            )
        };
        let before = read();
        sleep(Duration::from_secs(10));
        let (bytes, messages) = read();
        println!(
            "| Bytes written per message at 100 a second, {name} | {:.0} |",
            (bytes - before.0) / (messages - before.1)
        );
    }
}

fn drain() {
    let (broker, pty) = (Broker::mosquitto(), Pty::open());
    let live = "[pipeline.live]\nfrom = \"line\"\nto = [\"mqtt\"]\n";
    let mut node = Node::start(&format!(
        "{}{}{EVERY_POSE}{live}",
        broker.toml(),
        pty.iptpi_toml()
    ));
    wait_until("the port to open", || node.metric("board_opens") >= 1.0);
    broker.signal(Signal::SIGSTOP);
    // In rounds that the disk can keep up with, so that nothing is dropped on the way.
    for first in (0..BACKLOG).step_by(2000) {
        let frames = (first..first + 2000).flat_map(|n| Pty::iptpi_frame(n as u32 * 10, n, n * 2));
        (&pty.board).write_all(&frames.collect::<Vec<_>>()).unwrap();
        wait_until("the round to be taken", || {
            assert_eq!(
                node.metric("edge_dropped_total"),
                0.0,
                "{}",
                node.get("/api/graph").1
            );
            node.metric(r#"edge_delivered_total{from="Analytics",to="Mqtt"}"#)
                >= f64::from(first + 2000)
        });
    }
    node.end(Signal::SIGTERM);
    node.start_again();
    wait_until("the backlog to be counted", || {
        node.metric("outbox_messages") >= f64::from(BACKLOG)
    });
    let size = (node.metric("outbox_bytes") / node.metric("outbox_messages")) as usize;
    let memory_before = memory(node.pid(), "VmRSS");

    broker.signal(Signal::SIGCONT);
    let port = broker.port.to_string();
    let mut listener = Command::new("mosquitto_sub");
    listener.args([
        "-p",
        &port,
        "-t",
        "trundle/r1/telemetry/live",
        "-t",
        "trundle/r1/reply",
    ]);
    let mut listener = listener.stdout(Stdio::piped()).spawn().unwrap();
    let heard = BufReader::new(listener.stdout.take().unwrap());
    let delays = thread::spawn(|| delays(heard));
    wait_until("the drain to begin", || {
        node.metric("mqtt_published_total") > 0.0
    });
    let (began, mut tick) = (Instant::now(), 0u32);
    while node.metric("outbox_messages") > 0.0 {
        tick += 1;
        let line_frame = [&[2][..], &(tick * 100).to_be_bytes(), &[0, 9, 0, 9, 0, 9]].concat();
        (&pty.board).write_all(&line_frame).unwrap();
        let ping = format!(r#"{{"id":"{}"}}"#, now_ms());
        Command::new("mosquitto_pub")
            .args(["-p", &port, "-t", "trundle/r1/cmd/ping", "-m", &ping])
            .status()
            .unwrap();
        sleep(Duration::from_millis(100));
    }
    let rate = f64::from(BACKLOG) / began.elapsed().as_secs_f64();
    listener.kill().unwrap();
    listener.wait().unwrap();
    let [mut live, mut replies] = delays.join().unwrap();

    let peer = mosquitto_pub_rate(&port, size);
    println!("| Drain of a million messages | {rate:.0} a second |");
    println!("| `mosquitto_pub -l -q 1`, same broker and size | {peer:.0} a second |");
    println!(
        "| RSS before the drain, and at its peak | {memory_before:.1} MB, {:.1} MB |",
        memory(node.pid(), "VmHWM")
    );
    for (name, delays) in [
        ("Age of live telemetry", &mut live),
        ("Time to answer a command", &mut replies),
    ] {
        println!(
            "| {name} meanwhile, median and worst | {:.0} ms, {:.0} ms |",
            quantile(delays, 0.5),
            quantile(delays, 1.0)
        );
    }
}

fn now_ms() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as f64
}

/// How long ago each telemetry message was made, and each reply's command was sent.
fn delays(heard: impl BufRead) -> [Vec<f64>; 2] {
    let [mut live, mut replies] = [Vec::new(), Vec::new()];
    for line in heard.lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        match message["ts"].as_f64() {
            Some(made) => live.push(now_ms() - made),
            None => {
                replies.push(now_ms() - message["id"].as_str().unwrap().parse::<f64>().unwrap())
            }
        }
    }
    [live, replies]
}

/// Under 65,536 lines a run, as it stops early once its packet ids wrap.
fn mosquitto_pub_rate(port: &str, size: usize) -> f64 {
    const LINES: usize = 60_000;
    let lines = format!("{}\n", "x".repeat(size)).repeat(LINES);
    let time_one = |_| {
        let began = Instant::now();
        let mut peer = Command::new("mosquitto_pub");
        let mut peer = peer
            .args(["-p", port, "-t", "peer", "-l", "-q", "1"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        peer.stdin
            .take()
            .unwrap()
            .write_all(lines.as_bytes())
            .unwrap();
        assert!(peer.wait().unwrap().success());
        LINES as f64 / began.elapsed().as_secs_f64()
    };
    quantile(&mut (0..3).map(time_one).collect::<Vec<_>>(), 0.5)
}
