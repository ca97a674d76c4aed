//! Memory, CPU and start-up time of a robot's node.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use trundle_sim::Simulator;

use crate::measure::{load, memory, quantile};
use crate::support::{Broker, Hub, Node, Pty, Rig, free_port, trundle};

const SPAN: Duration = Duration::from_secs(10);
const FIVE_PIPELINES: &str = r#"
    [pipeline.pose]
    from = "odometry"
    period = "100ms"
    to = ["mqtt"]
    [pipeline.path]
    from = "odometry"
    steps = [{ compress = { fields = { x = 0.01, y = 0.01 } } }]
    to = ["mqtt"]
    [pipeline.speed]
    from = "odometry"
    steps = [{ batch = { every = "1s", compute = { mean = "mean(linear)", peak = "max(linear)" } } }]
    to = ["mqtt"]
    [pipeline.off_line]
    from = "line"
    steps = [{ deadband = { field = "position", band = [-0.8, 0.8] } }]
    to = ["mqtt"]
    [pipeline.effort]
    from = "motors"
    steps = [{ window = { last = 100, compute = { duty = "mean(left)" } } }, { deadtime = "1s" }]
    to = ["mqtt"]
"#;

pub fn run() {
    println!(
        "| Node | RSS | Of it anonymous | CPU, share of one core |\n| --- | --- | --- | --- |"
    );
    for (name, pipelines) in [
        ("default pipelines", ""),
        ("five pipelines", FIVE_PIPELINES),
    ] {
        let broker = Broker::mosquitto();
        let rig = Rig::with(broker.toml(), broker, Default::default(), pipelines);
        rig.set_off("follow_line", serde_json::json!({"speed": 0.2}));
        row(
            &format!("Following a line at 100 reports a second, {name}"),
            &rig.node,
        );
    }
    let broker = Broker::mosquitto();
    let idle = Node::start(&broker.toml());
    idle.wait_for_status("ok");
    row("Idle: a broker and no robot", &idle);
    flood();
    println!(
        "\nFrom start to healthy, with a board and a broker: {:.1} ms (median of 21).",
        start_up()
    );
}

fn row(name: &str, node: &Node) {
    let cpu = load(node.pid(), SPAN);
    let [rss, anonymous] = ["VmRSS", "RssAnon"].map(|kind| memory(node.pid(), kind));
    println!("| {name} | {rss:.1} MB | {anonymous:.1} MB | {cpu:.2}% |");
}

/// Every pose is sent at QoS 1 to a frozen broker, while the board writes as fast as it is read.
fn flood() {
    let (broker, pty) = (Broker::mosquitto(), Pty::open());
    let hub = Hub::connect(&broker);
    let pipeline = "[pipeline.pose]\nfrom = \"odometry\"\nto = [\"mqtt\"]\n";
    let node = Node::start(&format!(
        "{}[outbox]\nmax_size = \"20 MB\"\n{}{pipeline}",
        broker.toml(),
        pty.iptpi_toml()
    ));
    hub.wait("trundle/r1/status", |status| status["online"] == true);
    broker.signal(Signal::SIGSTOP);
    let mut sent = 0;
    for millions in [1, 10] {
        while sent < millions * 1_000_000 {
            let frames =
                (sent..sent + 10_000).flat_map(|n| Pty::iptpi_frame(n as u32 * 10, n, n * 2));
            (&pty.board).write_all(&frames.collect::<Vec<_>>()).unwrap();
            sent += 10_000;
        }
        sleep(Duration::from_millis(500));
        assert_eq!(
            node.metric(r#"edge_delivered_total{from="SerialReader",to="Odometry"}"#),
            f64::from(sent)
        );
        let [rss, anonymous] = ["VmRSS", "RssAnon"].map(|kind| memory(node.pid(), kind));
        println!(
            "| Broker frozen, after a flood of {millions} million frames | {rss:.1} MB | {anonymous:.1} MB | |"
        );
    }
}

fn start_up() -> f64 {
    let (broker, robot) = (
        Broker::mosquitto(),
        Simulator::start(Default::default()).unwrap(),
    );
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let config = format!(
        "[node]\nstate_dir = \"state\"\n[http]\nlisten = \"127.0.0.1:{port}\"\n{}{}",
        broker.toml(),
        robot.robot_toml()
    );
    std::fs::write(folder.path().join("node.toml"), config).unwrap();
    let is_healthy = || {
        let response = ureq::get(format!("http://127.0.0.1:{port}/health")).call();
        response.is_ok_and(|mut response| {
            response
                .body_mut()
                .read_to_string()
                .unwrap()
                .starts_with(r#"{"status":"ok""#)
        })
    };
    let time_one = |_| {
        let began = Instant::now();
        let mut node = trundle()
            .args(["run", "--log=off", "--config=node.toml"])
            .current_dir(&folder)
            .spawn()
            .unwrap();
        while !is_healthy() {
            sleep(Duration::from_micros(200));
        }
        let millis = began.elapsed().as_secs_f64() * 1000.0;
        node.kill().unwrap();
        node.wait().unwrap();
        sleep(Duration::from_millis(50));
        millis
    };
    quantile(&mut (0..21).map(time_one).collect::<Vec<_>>(), 0.5)
}
