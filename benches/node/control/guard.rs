//! How soon the guard's stop reaches a `ros_arduino_bridge` board.

use std::io::Write;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use trundle_robot::{Board, Protocol};
use trundle_sim::{Options, Robot};

use super::{LONG_MOVE, heard};
use crate::measure::{memory, quantile};
use crate::support::{Broker, Hub, Node, Pty};

const TRIALS: usize = 30;

pub fn run() {
    println!("\n| From the signal to the guard's stop | Median | Worst of {TRIALS} |");
    println!("| --- | --- | --- |");
    let broker = Broker::mosquitto();
    let hub = Hub::connect(&broker);
    let mut size = [0.0; 2];
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let mut millis: Vec<_> = (0..TRIALS)
            .map(|_| trial(&broker, &hub, signal, &mut size))
            .collect();
        let [median, worst] = [0.5, 1.0].map(|share| quantile(&mut millis, share));
        println!("| {signal} | {median:.1} ms | {worst:.1} ms |");
    }
    let [rss, anonymous] = size;
    println!("\nThe guard's RSS is {rss:.1} MB, of which {anonymous:.1} MB is anonymous.");
}

fn trial(broker: &Broker, hub: &Hub, signal: Signal, size: &mut [f64; 2]) -> f64 {
    let options = Options {
        protocol: Protocol::RosArduinoBridge,
        ..Options::default()
    };
    let pty = Pty::open();
    let node = Node::start(&(broker.toml() + &options.robot_toml(&pty.path)));
    let guard = node.guard().as_raw() as u32;
    let (mut robot, began) = (Robot::new(&options), Instant::now());
    let mut serve = |span| {
        let until = Instant::now() + span;
        while let Some((_, bytes)) = heard(&pty, until) {
            let mut answer = Vec::new();
            robot.advance(began.elapsed());
            robot.receive(&bytes);
            robot.poll_transmit(&mut answer);
            (&pty.board).write_all(&answer).unwrap();
        }
        robot.duty().peak() > 0.0
    };
    // A random span, so that the signal falls anywhere between two beats.
    while !serve(Duration::from_millis(fastrand::u64(200..280))) {
        hub.publish("trundle/r1/cmd/move", LONG_MOVE);
    }
    *size = ["VmRSS", "RssAnon"].map(|kind| memory(guard, kind));

    let (stop, sent) = (Board::stop_bytes(options.protocol), Instant::now());
    node.signal(signal);
    loop {
        let (at, bytes) = heard(&pty, sent + Duration::from_secs(5)).expect("the guard acts");
        if bytes.ends_with(&stop) {
            return (at - sent).as_secs_f64() * 1e3;
        }
    }
}
