//! One job in four programs: MQTT in, parse 100 bytes of JSON, filter, MQTT out at QoS 0.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::measure::{cpu, memory, quantile};
use crate::support::{Broker, Running, trundle};
use crate::wire::Wire;

const CONTENDERS: [&str; 4] = ["A bare rumqttc loop", "Trundle", "Node-RED", "Edgent"];
const ROUNDS: usize = 5;
const FLAT_OUT: u64 = 300_000;
const PACED: u64 = 600;

/// Every tenth is hot, and passes.
fn reading(n: u64) -> Vec<u8> {
    let (temp, humidity) = ((n % 10 * 10) as f64 + 0.25, (n % 89) as f64 + 0.5);
    let rest = r#""battery":3.71,"ok":true"#;
    format!(
        r#"{{"n":{n},"sensor":"greenhouse-north-07","temp":{temp},"humidity":{humidity},{rest}}}"#
    )
    .into()
}

fn command(contender: &str, port: u16, folder: &TempDir) -> Command {
    let peers = env::var("PEERS").expect("run this through benches/peers/run");
    let mut command;
    match contender {
        "Trundle" => {
            let config = format!(
                "[node]\nid = \"r1\"\nstate_dir = \"state\"\n[http]\nlisten = \"127.0.0.1:0\"\n\
                 [mqtt]\nurl = \"mqtt://127.0.0.1:{port}\"\n[source.in]\nmqtt = {{ topic = \"in\" }}\n\
                 [pipeline.out]\nfrom = \"in\"\nsteps = [{{ filter = \"temp >= 90\" }}]\nto = [{{ mqtt = {{ qos = 0 }} }}]\n"
            );
            fs::write(folder.path().join("node.toml"), config).unwrap();
            command = trundle();
            command.args(["run", "--config", "node.toml"]);
        }
        "Node-RED" => {
            fs::write(
                folder.path().join("flows.json"),
                include_str!("../peers/flows.json"),
            )
            .unwrap();
            command = Command::new("node");
            command.arg(format!("{peers}/node_modules/node-red/red.js"));
            command.args([
                "--no-telemetry",
                "--userDir",
                ".",
                "-D",
                "httpAdminRoot=false",
                "-D",
                "httpNodeRoot=false",
                "-D",
                "uiHost=127.0.0.1",
                "flows.json",
            ]);
        }
        "Edgent" => {
            command = Command::new("java");
            command.args([
                "-XX:+UseSerialGC",
                "-cp",
                &format!("{peers}:{peers}/jars/*"),
                "Relay",
                &port.to_string(),
            ]);
        }
        _ => command = Command::new(format!("{peers}/floor/trundle-floor")),
    }
    command
        .env("BROKER_PORT", port.to_string())
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Fails unless the next output is reading `n`, field for field.
fn expect(wire: &mut Wire, n: u64) {
    let output: Value = serde_json::from_slice(&wire.receive()).unwrap();
    let (output, input) = (
        output.get("data").unwrap_or(&output),
        serde_json::from_slice::<Value>(&reading(n)).unwrap(),
    );
    assert!(
        input
            .as_object()
            .unwrap()
            .iter()
            .all(|(field, value)| output[field] == *value),
        "{input} became {output}"
    );
}

/// CPU in microseconds per message, flat out, with up to two rounds of a thousand on their way.
fn flat_out(wire: &mut Wire, pid: u32) -> f64 {
    let before = cpu(pid);
    for round in 0..=FLAT_OUT / 1000 {
        if round < FLAT_OUT / 1000 {
            wire.publish("in", (round * 1000..(round + 1) * 1000).map(reading), false);
        }
        for n in (round.saturating_sub(1) * 1000..round * 1000).filter(|n| n % 10 == 9) {
            expect(wire, n);
        }
    }
    (cpu(pid) - before).as_secs_f64() * 1e6 / FLAT_OUT as f64
}

/// CPU per message and the median round trip, in microseconds, at 100 a second with all passing.
fn paced(wire: &mut Wire, pid: u32) -> [f64; 2] {
    let before = cpu(pid);
    let trip = |count| {
        sleep(Duration::from_millis(10));
        let (payload, began) = (reading(count * 10 + 9), Instant::now());
        wire.publish("in", [payload], false);
        wire.wait();
        let micros = began.elapsed().as_secs_f64() * 1e6;
        expect(wire, count * 10 + 9);
        micros
    };
    let mut trips: Vec<_> = (0..PACED).map(trip).collect();
    [
        cpu(pid).saturating_sub(before).as_secs_f64() * 1e6 / PACED as f64,
        quantile(&mut trips, 0.5),
    ]
}

fn measure(contender: &str, port: u16) -> [f64; 5] {
    let (folder, mut wire) = (
        TempDir::new().unwrap(),
        Wire::connect(port, &["out", "trundle/r1/telemetry/out"]),
    );
    // A retained reading waits for the program, so its first output marks its start.
    wire.publish("in", [reading(9)], true);
    let (mut command, began) = (command(contender, port, &folder), Instant::now());
    let running = Running(command.spawn().unwrap());
    expect(&mut wire, 9);
    let (start_ms, pid) = (began.elapsed().as_secs_f64() * 1e3, running.0.id());
    sleep(Duration::from_secs(1));
    let rss = memory(pid, "VmRSS");
    // Once to warm up.
    flat_out(&mut wire, pid);
    let flat = flat_out(&mut wire, pid);
    let [paced_cpu, round_trip] = paced(&mut wire, pid);
    [flat, paced_cpu, round_trip, rss, start_ms]
}

pub fn run() {
    let broker = Broker::mosquitto();
    // A smaller number leaves out the slow ones, for tuning.
    let count = env::var("CONTENDERS").map_or(CONTENDERS.len(), |count| count.parse().unwrap());
    let contenders = &CONTENDERS[..count];
    let rounds: Vec<Vec<_>> = (0..ROUNDS)
        .map(|_| {
            contenders
                .iter()
                .map(|contender| measure(contender, broker.port))
                .collect()
        })
        .collect();
    println!(
        "| | CPU µs per message, flat out | At 100 a second | Round trip µs | RSS MB after start | Start to first output, ms |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    for (row, contender) in contenders.iter().enumerate() {
        let median = |column: usize| {
            quantile(
                &mut rounds
                    .iter()
                    .map(|round| round[row][column])
                    .collect::<Vec<_>>(),
                0.5,
            )
        };
        let [flat, paced, trip, rss, start] = [0, 1, 2, 3, 4].map(median);
        println!("| {contender} | {flat:.2} | {paced:.0} | {trip:.0} | {rss:.1} | {start:.1} |");
    }
}
