//! The `trundle` protocol, both ends of it. `firmware/` holds the board's end for an Arduino.
//!
//! A packet is a version, a kind, little-endian fields and a CRC, COBS-encoded between zero bytes.

use std::time::Duration;

use crc::{CRC_16_IBM_3740, Crc};

use serde::{Deserialize, Serialize};

use super::link::{Link, Session, Splitter};
use super::reach::{Reach, Trend};
use crate::{MotorCommand, Settings, Wheels};

pub const VERSION: u8 = 1;
/// The duty in a [`Command::Motors`] that means full power forwards.
pub const FULL_DUTY: i16 = 1000;
/// A board stops its motors this long after the last valid [`Command::Motors`].
pub const MOTOR_TIMEOUT: Duration = Duration::from_millis(250);

const REPORT: u8 = 0x01;
const MOTORS: u8 = 0x81;
const PERIOD: u8 = 0x82;
const JUST_BOOTED: u8 = 1;
const HAS_LINE: u8 = 2;

static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_IBM_3740);

/// What a board sends every report period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Set from a board's start until it receives a [`Command::Period`].
    pub just_booted: bool,
    pub micros: u32,
    pub counts: Wheels<i32>,
    /// Left, middle and right, if the board has line sensors.
    pub line: Option<[i16; 3]>,
}

/// What the node sends to a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Duty, from −[`FULL_DUTY`] to [`FULL_DUTY`].
    Motors(Wheels<i16>),
    /// Milliseconds between reports.
    Period(u16),
}

/// A packet whose CRC was right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Report(Report),
    Command(Command),
    OtherVersion(u8),
}

impl Report {
    pub fn encode(self, out: &mut Vec<u8>) {
        let flags =
            (u8::from(self.just_booted) * JUST_BOOTED) | (u8::from(self.line.is_some()) * HAS_LINE);
        let [a, b, c] = self.line.unwrap_or_default().map(i16::to_le_bytes);
        let counts = self.counts.map(i32::to_le_bytes);
        encode(
            &[
                &[VERSION, REPORT, flags],
                &self.micros.to_le_bytes(),
                &counts.left,
                &counts.right,
                &a,
                &b,
                &c,
            ],
            out,
        );
    }
}

impl Command {
    pub fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::Motors(duty) => encode(
                &[
                    &[VERSION, MOTORS],
                    &duty.left.to_le_bytes(),
                    &duty.right.to_le_bytes(),
                ],
                out,
            ),
            Self::Period(millis) => encode(&[&[VERSION, PERIOD], &millis.to_le_bytes()], out),
        }
    }
}

fn encode(fields: &[&[u8]], out: &mut Vec<u8>) {
    let mut plain = [0; Splitter::LONGEST / 2];
    let mut length = 0;
    for field in fields {
        plain[length..][..field.len()].copy_from_slice(field);
        length += field.len();
    }
    let crc = CRC.checksum(&plain[..length]).to_le_bytes();
    plain[length..][..2].copy_from_slice(&crc);
    let mut stuffed = [0; Splitter::LONGEST];
    let length = cobs::encode(&plain[..length + 2], &mut stuffed);
    // The leading zero ends any noise or cut packet, which would otherwise take this one with it.
    out.push(0);
    out.extend(&stuffed[..length]);
    out.push(0);
}

fn decode(piece: &mut [u8]) -> Option<Packet> {
    let length = cobs::decode_in_place(piece).ok()?;
    let (body, crc) = piece[..length].split_last_chunk()?;
    if CRC.checksum(body) != u16::from_le_bytes(*crc) {
        return None;
    }
    let short = |at: usize| i16::from_le_bytes([body[at], body[at + 1]]);
    let long = |at: usize| i32::from_le_bytes([body[at], body[at + 1], body[at + 2], body[at + 3]]);
    Some(match *body {
        [VERSION, REPORT, flags, ..] if body.len() == 21 => Packet::Report(Report {
            just_booted: flags & JUST_BOOTED != 0,
            micros: long(3).cast_unsigned(),
            counts: Wheels::new(long(7), long(11)),
            line: (flags & HAS_LINE != 0).then(|| [15, 17, 19].map(short)),
        }),
        [VERSION, MOTORS, _, _, _, _] => {
            Packet::Command(Command::Motors(Wheels::new(short(2), short(4))))
        }
        [VERSION, PERIOD, _, _] => Packet::Command(Command::Period(short(2).cast_unsigned())),
        [version, _, ..] if version != VERSION => Packet::OtherVersion(version),
        _ => return None,
    })
}

/// Finds packets in a byte stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Decoder(Splitter);

impl Decoder {
    /// Returns the packet that this byte ends, or the length of a damaged one.
    pub fn push(&mut self, byte: u8) -> Option<Result<Packet, usize>> {
        let piece = self.0.push(byte, 0)?;
        Some(decode(piece).ok_or(piece.len()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Host {
    decoder: Decoder,
    reach: Reach,
    period: Command,
    reversed: Wheels<bool>,
    last: Option<Report>,
}

impl Host {
    pub fn new(settings: &Settings) -> Self {
        Self {
            decoder: Decoder::default(),
            reach: Reach::new(settings),
            period: Command::Period(settings.report_period().as_millis() as u16),
            reversed: settings.reversed_motors(),
            last: None,
        }
    }

    fn report(&mut self, report: Report, link: &mut Link) {
        let elapsed = self.last.replace(report).and_then(|last| {
            let micros =
                u64::try_from(report.micros.wrapping_sub(last.micros).cast_signed()).ok()?;
            let elapsed = Duration::from_micros(micros);
            let rebooted = report.just_booted && !last.just_booted;
            (!rebooted
                && self
                    .reach
                    .is_possible(Trend::at_rest(last.counts), report.counts, elapsed))
            .then_some(elapsed)
        });
        // One pending request is enough, however many reports a backlog holds.
        if report.just_booted && link.transmit.is_empty() {
            self.open(link);
        }
        // The line goes first, so that steering on the encoder frame sees this report's line.
        if let Some(readings) = report.line {
            link.line(readings);
        }
        link.encoders(report.counts, elapsed);
    }
}

impl Session for Host {
    fn open(&mut self, link: &mut Link) {
        self.period.encode(&mut link.transmit);
    }

    fn receive(&mut self, bytes: &[u8], link: &mut Link) {
        for &byte in bytes {
            match self.decoder.push(byte) {
                None => {}
                Some(Ok(Packet::Report(report))) => self.report(report, link),
                Some(Ok(Packet::OtherVersion(version))) => {
                    link.foreign_version = Some(version);
                    link.reject(0);
                }
                Some(Ok(Packet::Command(_))) => link.reject(0),
                Some(Err(length)) => link.reject(length),
            }
        }
    }

    fn set_motors(&mut self, command: MotorCommand, link: &mut Link) {
        let duty = link.wiring.to_board(command.duty.negated_if(self.reversed));
        let duty = duty.map(|duty| (duty.clamp(-1.0, 1.0) * f64::from(FULL_DUTY)).round() as i16);
        Command::Motors(duty).encode(&mut link.transmit);
    }
}
