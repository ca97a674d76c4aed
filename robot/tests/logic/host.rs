//! A board and an odometer, wired together as the node does.

use std::time::Duration;

use fastrand::Rng;
use trundle_robot::{
    Board, Encoders, Frame, Geometry, MotorCommand, Motors, Odometer, Odometry, Protocol, Settings,
    Wheels,
};

/// Wheels that roll a tenth of a millimetre per tick.
pub const GEOMETRY: Geometry = Geometry {
    ticks_per_rev: 1000.0 * std::f64::consts::PI,
    wheel_diameter: Wheels::new(0.1, 0.1),
    track: 0.2,
};

pub struct Host {
    pub now: Duration,
    pub board: Board,
    pub odometer: Odometer,
    pub encoders: Vec<Encoders>,
    pub poses: Vec<Odometry>,
    pub lines: usize,
}

impl Host {
    pub fn new(protocol: Protocol) -> Self {
        let motors = if protocol == Protocol::Iptpi {
            Motors::None
        } else {
            Motors::Board
        };
        Self::with(&Settings {
            motors,
            ..Settings::new("port", protocol, GEOMETRY)
        })
    }

    pub fn with(settings: &Settings) -> Self {
        let mut board = Board::new(settings);
        board.connected(Duration::ZERO);
        Self {
            now: Duration::ZERO,
            board,
            odometer: Odometer::new(settings),
            encoders: Vec::new(),
            poses: Vec::new(),
            lines: 0,
        }
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.board.receive(bytes, self.now);
        self.drain();
    }

    /// Receives everything at one instant, cut at random, and then hears nothing for a moment.
    pub fn flood(&mut self, mut bytes: &[u8], rng: &mut Rng) {
        while !bytes.is_empty() {
            let longest = if rng.bool() { 5 } else { 200 };
            self.receive(
                bytes
                    .split_off(..rng.usize(1..=longest).min(bytes.len()))
                    .unwrap(),
            );
        }
        self.wait(200);
    }

    pub fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(due) = self.board.deadline().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.board.timer(self.now);
            self.drain();
            assert!(
                self.board.deadline().is_none_or(|next| next > self.now),
                "the timer would spin"
            );
        }
        self.now = end;
    }

    pub fn set_motors(&mut self, duty_and_speed: Wheels<f64>) {
        self.board.set_motors(
            MotorCommand {
                duty: duty_and_speed,
                speed: duty_and_speed,
            },
            self.now,
        );
    }

    /// What has been sent to the board since the last call.
    pub fn sent(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.board.poll_transmit(&mut bytes);
        bytes
    }

    pub fn counts(&self) -> Vec<Wheels<i32>> {
        self.encoders.iter().map(|frame| frame.counts).collect()
    }

    /// The most that a wheel moved between two poses, in metres.
    pub fn largest_step(&self) -> f64 {
        self.poses
            .windows(2)
            .map(|pair| pair[1].travel.minus(pair[0].travel).peak())
            .fold(0.0, f64::max)
    }

    fn drain(&mut self) {
        while let Some(frame) = self.board.poll_frame() {
            match frame {
                Frame::Encoders(encoders) => {
                    self.encoders.push(encoders);
                    self.poses.push(self.odometer.update(encoders));
                }
                Frame::Line(_) => self.lines += 1,
            }
        }
    }
}

/// Flips a bit, loses some bytes or gains some, once in every `spacing` bytes or so.
pub fn damage(bytes: &mut Vec<u8>, spacing: usize, rng: &mut Rng) {
    for start in (0..bytes.len() - spacing).step_by(spacing).skip(1).rev() {
        let at = start + rng.usize(..spacing / 3);
        match rng.u8(0..3) {
            0 => bytes[at] ^= 1 << rng.u8(0..8),
            1 => drop(bytes.drain(at..at + rng.usize(1..13))),
            _ => drop(bytes.splice(at..at, noise(rng.usize(1..40), rng))),
        }
    }
}

/// Random bytes, rich in those that mean something to a protocol.
pub fn noise(length: usize, rng: &mut Rng) -> Vec<u8> {
    let telling = b"\x00\x00\x01\x01\x02\xff\r\n -19";
    (0..length)
        .map(|_| {
            if rng.bool() {
                rng.u8(..)
            } else {
                telling[rng.usize(..telling.len())]
            }
        })
        .collect()
}

#[test]
fn noise_moves_nothing_and_is_reported_as_garbled() {
    for protocol in Protocol::ALL {
        for seed in 0..10 {
            let (mut host, rng) = (Host::new(protocol), &mut Rng::with_seed(seed));
            for _ in 0..20 {
                host.flood(&noise(1000, rng), rng);
            }
            assert_eq!(host.largest_step(), 0.0, "{protocol}, seed {seed}");
            assert_eq!(
                host.board.state(),
                trundle_robot::BoardState::Garbled,
                "{protocol}, seed {seed}"
            );
        }
    }
}

#[test]
fn one_repeated_byte_is_no_frame() {
    for protocol in Protocol::ALL {
        for byte in 0..=255 {
            let mut host = Host::new(protocol);
            host.receive(&[byte; 200]);
            host.wait(200);
            assert_eq!(host.board.counters().frames, 0, "{protocol}, {byte}");
        }
    }
}

#[test]
fn a_board_gets_three_seconds_to_start() {
    for protocol in Protocol::ALL {
        let mut host = Host::new(protocol);
        host.wait(3100);
        assert_eq!(host.board.state(), trundle_robot::BoardState::Waiting);
        host.wait(500);
        assert_eq!(host.board.state(), trundle_robot::BoardState::Silent);
    }
}
