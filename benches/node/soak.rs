//! Faults of every kind, one after another, against a node that must stay safe, whole and flat.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::json;
use trundle_sim::Fault;

use crate::measure::{memory, quantile};
use crate::support::{Broker, Network, Proxy, Rig, SmallDisk, wait_until};
use crate::wire::Wire;

const PIPELINES: &str = r#"
    [source.flood]
    mqtt = { topic = "flood" }
    [pipeline.pose]
    from = "odometry"
    to = ["mqtt"]
    [pipeline.busy]
    from = "flood"
    steps = [{ window = { last = 100, by = "key", compute = { middle = "median(value)" } } }]
    max_keys = 100
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Unplug,
    Reset,
    BrokerLoss,
    FullDisk,
    Garbage,
    Flood,
    BadCommands,
    SlowClients,
}

impl Trouble {
    const ALL: [Self; 8] = [
        Self::Unplug,
        Self::Reset,
        Self::BrokerLoss,
        Self::FullDisk,
        Self::Garbage,
        Self::Flood,
        Self::BadCommands,
        Self::SlowClients,
    ];

    fn must_stop_the_robot(self) -> bool {
        self <= Self::FullDisk
    }
}

struct Soak<'a> {
    rig: &'a Rig,
    proxy: Proxy,
    disk: &'a SmallDisk,
    random: fastrand::Rng,
    boot: serde_json::Value,
    /// Where each pose that reached the hub was, by `seq`.
    poses: BTreeMap<u64, [f64; 2]>,
}

pub fn run() {
    let setting = |name, usual| env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (seed, seconds) = (setting("SOAK_SEED", 1), setting("SOAK_SECONDS", 1800));
    let (broker, disk) = (Broker::mosquitto(), SmallDisk::mount());
    let proxy = Proxy::to(broker.port);
    let mqtt = format!("{}link_timeout = \"20s\"\n", proxy.toml());
    let mut rig = Rig::with(
        mqtt,
        broker,
        trundle_sim::Options {
            seed,
            ..Default::default()
        },
        PIPELINES,
    );
    disk.hold_state_of(&mut rig.node);
    rig.node.wait_for_status("ok");
    let boot = rig.node.health()["boot"].clone();

    let (commanded, unbidden, over) = (
        AtomicBool::new(false),
        AtomicBool::new(false),
        AtomicBool::new(false),
    );
    let mut soak = Soak {
        rig: &rig,
        proxy,
        disk: &disk,
        random: fastrand::Rng::with_seed(seed),
        boot,
        poses: BTreeMap::new(),
    };
    let (mut sizes, mut files) = (Vec::new(), Vec::new());
    let robot = &rig.robot;
    thread::scope(|scope| {
        scope.spawn(|| {
            while !over.load(Ordering::SeqCst) {
                let free = || !commanded.load(Ordering::SeqCst);
                unbidden.fetch_or(
                    free() && robot.duty().peak() > 0.0 && free(),
                    Ordering::SeqCst,
                );
                sleep(Duration::from_millis(5));
            }
        });
        let _stop_watching = Finally(|| over.store(true, Ordering::SeqCst));
        let began = Instant::now();
        while began.elapsed().as_secs() < seconds {
            let mut troubles = Trouble::ALL;
            soak.random.shuffle(&mut troubles);
            for trouble in troubles {
                soak.episode(trouble, &commanded);
                assert!(
                    !unbidden.load(Ordering::SeqCst),
                    "the robot moved unbidden around {trouble:?}"
                );
                sizes.push(memory(rig.node.pid(), "RssAnon"));
                files.push(
                    fs::read_dir(format!("/proc/{}/fd", rig.node.pid()))
                        .unwrap()
                        .count() as f64,
                );
            }
        }
    });
    let (made, dropped) = soak.account();

    let episodes = sizes.len();
    let [size, file_count] = [sizes, files].map(|mut series| {
        let (early, late) = series.split_at_mut(episodes / 2);
        [quantile(early, 0.5), quantile(late, 0.5)]
    });
    println!(
        "| Seed | Seconds | Faults | Poses | Counted as dropped | Anonymous MB, each half | Open files, each half |"
    );
    println!("| ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    println!(
        "| {seed} | {seconds} | {episodes} | {made} | {dropped} | {:.1}, {:.1} | {}, {} |",
        size[0], size[1], file_count[0], file_count[1]
    );
    // In a short run the first half is still filling its bounded buffers.
    if episodes >= 10 * Trouble::ALL.len() {
        assert!(size[1] <= size[0] * 1.1 + 0.5, "memory grew");
        assert!(file_count[1] <= file_count[0] + 1.0, "open files grew");
    }
}

struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Soak<'_> {
    fn episode(&mut self, trouble: Trouble, commanded: &AtomicBool) {
        let (rig, moving) = (self.rig, self.random.bool());
        if moving {
            commanded.store(true, Ordering::SeqCst);
            rig.set_off("arc", json!({"radius": 0.5, "angle": 100, "speed": 0.2}));
        }
        self.cause(trouble);
        rig.node.wait_for_status("ok");
        if moving && !trouble.must_stop_the_robot() {
            rig.hub.order("stop", json!({}));
        }
        rig.assert_comes_to_rest();
        commanded.store(false, Ordering::SeqCst);
        self.collect();
    }

    fn cause(&mut self, trouble: Trouble) {
        let Rig {
            node,
            hub,
            robot,
            broker,
            ..
        } = self.rig;
        let a_while = Duration::from_millis(self.random.u64(50..2500));
        match trouble {
            Trouble::Unplug => {
                robot.unplug();
                node.wait_for_reason("no such device");
                sleep(a_while);
                robot.replug().unwrap();
            }
            Trouble::Reset => robot.inject(Fault::Reset),
            Trouble::Garbage => robot.inject(Fault::Garbage(self.random.usize(1..4000))),
            Trouble::BrokerLoss | Trouble::FullDisk => {
                self.proxy.set(Network::Cut);
                node.wait_for_reason("broker_commands");
                if trouble == Trouble::FullDisk {
                    // SQLite first uses up the room in its log, which can take over a minute.
                    let give_up = Instant::now() + Duration::from_secs(240);
                    while node.health()["checks"]["outbox"]["status"] != "degraded" {
                        assert!(Instant::now() < give_up, "the disk refuses no write");
                        self.disk.fill();
                        sleep(Duration::from_millis(50));
                    }
                }
                sleep(a_while);
                self.disk.free();
                self.proxy.set(Network::Open);
            }
            Trouble::Flood => {
                let reading = |_| {
                    json!({"key": self.random.u32(..300), "value": self.random.f64()})
                        .to_string()
                        .into_bytes()
                };
                Wire::connect(broker.port, &[]).publish("flood", (0..5000).map(reading), false);
            }
            Trouble::BadCommands => {
                let huge = " ".repeat(200_000);
                let payloads = [
                    "",
                    "{",
                    "[]",
                    r#"{"linear":9,"angular":0}"#,
                    r#"{"distance":"far"}"#,
                    r#"{"x":1e999}"#,
                    &huge,
                ];
                for _ in 0..100 {
                    let name = self
                        .random
                        .choice(["drive", "move", "goto", "set_pose", "deploy", "dance"])
                        .unwrap();
                    hub.publish(
                        &format!("trundle/r1/cmd/{name}"),
                        self.random.choice(payloads).unwrap(),
                    );
                }
                hub.order("ping", json!({}));
            }
            Trouble::SlowClients => {
                let address = node.url.trim_start_matches("http://");
                let whole =
                    format!("GET /api/streams/odometry HTTP/1.1\r\nHost: {address}\r\n\r\n");
                let open = |number: usize| {
                    let mut socket = TcpStream::connect(address).unwrap();
                    socket
                        .write_all(&whole.as_bytes()[..whole.len() - number % 2 * 9])
                        .unwrap();
                    socket
                };
                let _never_read: Vec<_> = (0..20).map(open).collect();
                sleep(a_while);
            }
        }
    }

    /// Takes the poses that have reached the hub, and sees that none is far from its neighbours.
    fn collect(&mut self) {
        for (_, pose) in
            self.rig.hub.forget().into_iter().filter(|(topic, pose)| {
                topic.ends_with("telemetry/pose") && pose["boot"] == self.boot
            })
        {
            let (seq, here) = (
                pose["seq"].as_u64().unwrap(),
                ["x", "y"].map(|field| pose["data"][field].as_f64().unwrap()),
            );
            self.poses.insert(seq, here);
            for there in [seq - 1, seq + 1]
                .iter()
                .filter_map(|seq| self.poses.get(seq))
            {
                assert!(
                    (here[0] - there[0]).hypot(here[1] - there[1]) < 0.1,
                    "the pose leapt at {pose}"
                );
            }
        }
    }

    /// Waits until every pose made is at the hub or counted as dropped, and gives both totals.
    fn account(&mut self) -> (f64, f64) {
        let node = &self.rig.node;
        self.rig.robot.unplug();
        node.wait_for_reason("no such device");
        let totals = || {
            let edges = ["Odometry\",to=\"Analytics", "Analytics\",to=\"Mqtt"];
            let on_edges: f64 = edges
                .iter()
                .map(|edge| node.metric(&format!("edge_dropped_total{{from=\"{edge}\"}}")))
                .sum();
            (
                node.metric(r#"edge_delivered_total{from="SerialReader",to="Odometry"}"#),
                on_edges + node.metric("outbox_dropped"),
            )
        };
        wait_until("every pose to be delivered or counted", || {
            self.collect();
            let (made, dropped) = totals();
            self.poses.len() as f64 + dropped >= made
        });
        totals()
    }
}
