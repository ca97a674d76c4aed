//! How long the control path takes, beside a bare relay that is timed in turn with it.

pub mod clients;
pub mod guard;
pub mod relay;

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::TempDir;
use trundle_robot::Wheels;
use trundle_robot::board::trundle::{Command, Decoder, Packet};
use trundle_sim::{Options, Robot};

use crate::measure::{cpu, quantile};
use crate::support::{Broker, Node, Pty, Running};
use crate::wire::Wire;

/// Node and relay take turns at this interval, which is half the report period.
const GAP: Duration = Duration::from_millis(5);
/// An answer that does not come counts as taking this long.
const GIVE_UP: Duration = Duration::from_millis(200);
const HEADER: &str = "| Path | Node, median | Relay | Ratio | Node, p99 | Relay | Ratio |
| --- | ---: | ---: | ---: | ---: | ---: | ---: |";
const LONG_MOVE: &str = r#"{"distance": 900, "speed": 0.2}"#;
const FLOOD: &str = r#"
    [source.flood]
    file = { path = "flood", format = "csv", columns = ["key", "value"] }
    [pipeline.pose]
    from = "odometry"
    period = "100ms"
    to = ["mqtt"]
    [pipeline.costly]
    from = "flood"
    steps = [
      { map = { value = "sqrt(abs(value)) * 3 + 1" } },
      { window = { last = 1000, by = "key", compute = { mid = "median(value)", top = "max(value)" } } },
      { deadtime = "100ms" },
    ]
    to = ["mqtt"]
"#;

pub fn run() {
    let samples = std::env::var("SAMPLES").map_or(1000, |count| count.parse().unwrap());
    println!("{HEADER}");
    Bench::start("").rows("", samples);

    let mut bench = Bench::start(FLOOD);
    let read = |node: &Node| {
        let records = node.metric(r#"pipeline_records_in_total{pipeline="costly"}"#);
        (records, cpu(node.pid()).as_secs_f64())
    };
    let (before, began) = (read(&bench.node), Instant::now());
    bench.rows(", analytics flooded", samples);
    let (after, seconds) = (read(&bench.node), began.elapsed().as_secs_f64());
    drop(bench);
    assert!(after.0 > before.0, "the flood reached the pipeline");
    println!(
        "\nThe flood was {:.0} records a second, and the node used {:.0}% of a core.",
        (after.0 - before.0) / seconds,
        100.0 * (after.1 - before.1) / seconds
    );
}

/// Plays the board and the hub, for the node and the relay alike.
struct Bench {
    node: Node,
    _relay: Running,
    /// The node's, then the relay's.
    ptys: [Pty; 2],
    hub: Wire,
    robot: Robot,
    decoder: Decoder,
    turn_at: Instant,
    _broker: Broker,
}

const NODE: usize = 0;
const RELAY: usize = 1;

impl Bench {
    fn start(more: &str) -> Self {
        let (broker, folder) = (Broker::mosquitto(), TempDir::new().unwrap());
        let (ptys, options) = ([Pty::open(), Pty::open()], Options::default());
        if !more.is_empty() {
            flood(folder.path().join("flood"));
        }
        let config = broker.toml() + &options.robot_toml(&ptys[NODE].path) + more;
        Self {
            node: Node::start_in(folder, &config, &[]),
            _relay: relay::start(&ptys[RELAY].path, broker.port),
            hub: Wire::connect(broker.port, &[]),
            robot: Robot::new(&options),
            decoder: Decoder::default(),
            turn_at: Instant::now(),
            _broker: broker,
            ptys,
        }
    }

    fn rows(&mut self, condition: &str, samples: usize) {
        let frames = (0..2 * samples).map(|_| self.time_frames());
        row(&format!("Frame in to motor command out{condition}"), frames);
        let estops = (0..samples).map(|_| self.time_estops());
        row(&format!("`estop` in to motors off{condition}"), estops);
    }

    fn time_frames(&mut self) -> [Duration; 2] {
        self.set_off();
        let frame = self.next_frame();
        [NODE, RELAY].map(|who| {
            let sent = self.take_turn();
            (&self.ptys[who].board).write_all(&frame).unwrap();
            self.answer(who, sent + GIVE_UP, |_| true) - sent
        })
    }

    fn time_estops(&mut self) -> [Duration; 2] {
        self.set_off();
        // In random order, since whoever goes second follows the other's aftermath.
        let first = fastrand::usize(..2);
        let mut times = [Duration::ZERO; 2];
        for who in [first, 1 - first] {
            let topic = ["trundle/r1/cmd/estop", relay::TOPIC][who];
            self.report();
            let sent = self.take_turn();
            self.hub.command(topic, "{}");
            times[who] = self.answer(who, sent + GIVE_UP, |duty| duty == Wheels::both(0)) - sent;
            self.hub.acknowledged();
        }
        times
    }

    /// Sends the node a frame that is not timed.
    fn report(&mut self) {
        let (frame, sent) = (self.next_frame(), self.take_turn());
        (&self.ptys[NODE].board).write_all(&frame).unwrap();
        self.answer(NODE, sent + GAP / 2, |_| true);
    }

    /// Makes sure that the motors are driven.
    fn set_off(&mut self) {
        let mut frames = 0;
        while self.robot.duty().peak() == 0.0 {
            if frames % 50 == 0 {
                for (command, payload) in [("release", "{}"), ("move", LONG_MOVE)] {
                    let topic = format!("trundle/r1/cmd/{command}");
                    self.hub.command(&topic, payload);
                    self.hub.acknowledged();
                }
            }
            self.take_turn();
            self.report();
            frames += 1;
            assert!(frames < 3000, "the node does not drive");
        }
    }

    fn next_frame(&mut self) -> Vec<u8> {
        let mut frame = Vec::new();
        while frame.is_empty() {
            self.robot.advance(self.robot.deadline());
            self.robot.poll_transmit(&mut frame);
        }
        frame
    }

    /// Waits for the next turn, and takes whatever came late, so that it cannot pass for an answer.
    fn take_turn(&mut self) -> Instant {
        sleep((self.turn_at + GAP).saturating_duration_since(Instant::now()));
        for who in [NODE, RELAY] {
            self.answer(who, Instant::now(), |_| false);
        }
        self.turn_at = Instant::now();
        self.turn_at
    }

    /// When a motor command that fits arrived, or else `limit`.
    fn answer(&mut self, who: usize, limit: Instant, fits: fn(Wheels<i16>) -> bool) -> Instant {
        while let Some((at, bytes)) = heard(&self.ptys[who], limit) {
            if who == NODE {
                self.robot.receive(&bytes);
            }
            let packets = bytes.iter().filter_map(|&byte| self.decoder.push(byte));
            let fitting = packets.filter(|packet| {
                matches!(packet, Ok(Packet::Command(Command::Motors(duty))) if fits(*duty))
            });
            if fitting.count() > 0 {
                return at;
            }
        }
        limit
    }
}

/// The next bytes for the board, and when they came.
fn heard(pty: &Pty, limit: Instant) -> Option<(Instant, Vec<u8>)> {
    let wait = limit.saturating_duration_since(Instant::now()).as_millis() as u16;
    let mut watched = [PollFd::new(pty.board.as_fd(), PollFlags::POLLIN)];
    let ready = poll(&mut watched, wait).unwrap() > 0;
    let (at, mut buffer) = (Instant::now(), [0; 512]);
    let count = ready.then(|| (&pty.board).read(&mut buffer).ok())??;
    Some((at, buffer[..count].into()))
}

/// Writes records into a named pipe for as long as somebody reads them.
fn flood(pipe: PathBuf) {
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let line = |n| format!("{},{}\n", n % 50, fastrand::u32(..));
    let lines: String = (0..10_000).map(line).collect();
    thread::spawn(move || {
        let mut pipe = File::create(pipe).unwrap();
        while pipe.write_all(lines.as_bytes()).is_ok() {}
    });
}

fn row(name: &str, times: impl Iterator<Item = [Duration; 2]>) {
    let micros = times.map(|pair| pair.map(|time| time.as_secs_f64() * 1e6).into());
    let (mut node, mut relay): (Vec<f64>, Vec<f64>) = micros.unzip();
    let [median, p99] = [0.5, 0.99].map(|share| {
        let (node, relay) = (quantile(&mut node, share), quantile(&mut relay, share));
        format!("{node:.0} µs | {relay:.0} µs | {:.2}", node / relay)
    });
    println!("| {name} | {median} | {p99} |");
}
