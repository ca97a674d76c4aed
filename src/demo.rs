//! `trundle demo`: a simulated robot, a broker and the node, all on loopback.

mod broker;
mod dialect;

use std::io::{IsTerminal, stdout};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use futures::future::poll_fn;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use trundle_actors::command::{CommandPort, Origin, Request};
use trundle_actors::mqtt::{Broker, Connection, LinkEvent, Session};
use trundle_sim::{Floor, Simulator};

use crate::config::Config;
use crate::http;
use crate::node::{Node, end_signal};

const ID: &str = "demo";

/// Four ways to send less: sample, compress, summarise, and speak only of exceptions.
const PIPELINES: &str = r#"
    [pipeline.pose]
    from = "odometry"
    period = "100ms"
    to = ["mqtt"]

    [pipeline.path]
    from = "odometry"
    steps = [{ select = ["x", "y"] }, { compress = { fields = { x = 0.01, y = 0.01 }, heartbeat = "10s" } }]
    to = ["mqtt"]

    [pipeline.speed]
    from = "odometry"
    steps = [{ batch = { every = "1s", compute = { linear = "mean(linear)", peak = "max(linear)" } } }]
    to = ["mqtt"]

    [pipeline.off_line]
    from = "line"
    steps = [{ on_change = { fields = { lost = 0 }, heartbeat = "5s" } }]
    to = ["mqtt"]
"#;

#[derive(Args)]
pub struct Options {
    /// The port for HTTP. Default: 8080, or any free one if that is taken
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
    /// The broker's port. Default: 1883, or any free one if that is taken
    #[arg(long, value_name = "PORT")]
    mqtt_port: Option<u16>,
    /// Record the run into this folder
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let told_to_end = end_signal()?;
    let state = tempfile::tempdir()?;
    let simulator = Simulator::start(Default::default()).context("cannot start the simulator")?;
    let broker = broker::start(address(options.mqtt_port, 1883))?;
    let text = format!(
        "[node]\nid = \"{ID}\"\nstate_dir = {}\n[http]\nlisten = \"{}\"\n[mqtt]\nurl = \"mqtt://{broker}\"\n{}{PIPELINES}",
        toml::Value::from(state.path().to_string_lossy().as_ref()),
        address(options.http_port, http::DEFAULT_PORT),
        simulator.robot_toml(),
    );
    let mut config = Config::parse("the demo's config", &text, |_| None)?;
    let hub = config.broker.clone().context("the demo has no broker")?;
    config.allow_fault_injection = true;
    config.http.course = Floor::default().outline();
    config.recording.enabled = options.record.is_some();
    config.recording.dir = options.record;
    let node = Node::start(config).await?;

    introduce(
        node.http.as_ref().context("the demo has no HTTP")?.address,
        broker.port(),
    );
    actix::spawn(show_traffic(hub));
    actix::spawn(drive_about(node.commands.clone()));
    node.run_until(told_to_end).await
}

fn address(chosen: Option<u16>, usual: u16) -> SocketAddr {
    let is_free = || TcpListener::bind((Ipv4Addr::LOCALHOST, usual)).is_ok();
    (
        Ipv4Addr::LOCALHOST,
        chosen.unwrap_or_else(|| if is_free() { usual } else { 0 }),
    )
        .into()
}

fn introduce(http: SocketAddr, mqtt: u16) {
    println!(
        r#"
Open the dashboard:  http://{http}

A simulated robot is lapping its track. What reaches the hub appears below. In another terminal, try:

  curl http://{http}/health
  mosquitto_sub -p {mqtt} -v -t 'trundle/#'
  mosquitto_pub -p {mqtt} -t trundle/{ID}/cmd/poll_rate -m '{{"stream":"pose","period_ms":1000}}'
  mosquitto_pub -p {mqtt} -t trundle/{ID}/cmd/stop -n

Ctrl-C ends the demo.
"#
    );
}

/// Listens as a hub would. Prints every reply and event, and the pose about once a second.
async fn show_traffic(broker: Broker) {
    let subscriptions =
        ["telemetry/pose", "reply", "event"].map(|rest| format!("trundle/{ID}/{rest}"));
    let session = Session {
        client_id: "trundle_hub".into(),
        subscriptions: subscriptions.into(),
        ..Session::default()
    };
    let mut hub = Connection::<()>::new(broker, session, None);
    let (mut poses, mut shown) = (0, Instant::now());
    // On a terminal each pose replaces the last, so that the dashboard's address stays in view.
    let (clear, back_up) = match stdout().is_terminal() {
        true => ("\x1b[K", "\x1b[A"),
        false => ("", ""),
    };
    loop {
        let LinkEvent::Message(message) = poll_fn(|cx| hub.poll(cx)).await else {
            continue;
        };
        let Ok(json) = serde_json::from_slice::<Value>(&message.payload) else {
            continue;
        };
        let Some(pose) = json.get("data") else {
            println!("{clear}{} {json}", String::from_utf8_lossy(&message.topic));
            continue;
        };
        poses += 1;
        let seconds = shown.elapsed().as_secs_f64();
        if seconds >= 0.95 {
            let [x, y, heading, speed] = ["x", "y", "heading", "linear"]
                .map(|field| pose[field].as_f64().unwrap_or(f64::NAN));
            let rate = f64::from(poses) / seconds;
            println!(
                "{clear}pose  x {x:6.3} m  y {y:6.3} m  heading {heading:5.2} rad  {speed:5.2} m/s  ({rate:.1} a second){back_up}"
            );
            (poses, shown) = (0, Instant::now());
        }
    }
}

/// Sets the robot off along its line, as soon as the board reports.
async fn drive_about(commands: CommandPort) {
    for _ in 0..100 {
        let request = Request {
            name: "follow_line".into(),
            payload: r#"{"speed":0.2}"#.into(),
            origin: Origin::Http,
            retained: false,
        };
        if commands.submit(request).await.ok {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    tracing::warn!("the robot would not start; see /health");
}
