//! What the three protocols share: where their results go, and how the wheels are wired.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Counters, Encoders, Frame, LineReadings};
use crate::{MotorCommand, Settings, Wheels};

/// One protocol's state for one opening of the port.
pub(super) trait Session {
    fn open(&mut self, link: &mut Link);
    fn receive(&mut self, bytes: &[u8], link: &mut Link);
    fn set_motors(&mut self, _command: MotorCommand, _link: &mut Link) {}
    fn deadline(&self) -> Option<Duration> {
        None
    }
    /// Called only once the deadline has come.
    fn timer(&mut self, _link: &mut Link) {}
}

/// How the board's channels map to the robot's wheels.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Wiring {
    swap: bool,
    invert: Wheels<bool>,
}

impl Wiring {
    pub fn to_board(self, wheels: Wheels<f64>) -> Wheels<f64> {
        wheels.negated_if(self.invert).swapped_if(self.swap)
    }

    fn to_robot(self, counts: Wheels<i32>) -> Wheels<i32> {
        counts
            .swapped_if(self.swap)
            .zip(self.invert, |count, invert| {
                if invert { count.wrapping_neg() } else { count }
            })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub now: Duration,
    pub wiring: Wiring,
    #[serde(skip)]
    pub frames: VecDeque<Frame>,
    #[serde(skip)]
    pub transmit: Vec<u8>,
    pub counters: Counters,
    /// The usual board time between encoder frames.
    pub interval: Duration,
    pub heard_encoders: bool,
    pub foreign_version: Option<u8>,
    epoch: u64,
    /// Absent until the first encoder frame after opening.
    board_time: Option<Duration>,
}

impl Link {
    pub fn new(settings: &Settings) -> Self {
        Self {
            now: Duration::ZERO,
            wiring: Wiring {
                swap: settings.swap_wheels,
                invert: Wheels::new(settings.invert_left, settings.invert_right),
            },
            frames: VecDeque::new(),
            transmit: Vec::new(),
            counters: Counters::default(),
            interval: Duration::ZERO,
            heard_encoders: false,
            foreign_version: None,
            epoch: 0,
            board_time: None,
        }
    }

    pub fn restart(&mut self, now: Duration, interval: Duration) {
        self.now = now;
        self.interval = interval;
        self.transmit.clear();
        self.board_time = None;
    }

    /// Passes on counts that came `elapsed` after the last ones, or else start a new baseline.
    pub fn encoders(&mut self, counts: Wheels<i32>, elapsed: Option<Duration>) {
        let board_time = if let (Some(before), Some(elapsed)) = (self.board_time, elapsed) {
            // One long gap must not make the next silence slow to notice.
            self.interval = elapsed.clamp(
                self.interval / 2,
                (self.interval * 2).max(Duration::from_millis(1)),
            );
            before.saturating_add(elapsed)
        } else {
            self.counters.resets += u64::from(self.board_time.is_some());
            // Drawn from the clock so that a rebuilt `Board` does not reuse an epoch.
            self.epoch = (self.epoch + 1).max(self.now.as_nanos() as u64);
            Duration::ZERO
        };
        self.board_time = Some(board_time);
        self.heard_encoders = true;
        let counts = self.wiring.to_robot(counts);
        self.push(Frame::Encoders(Encoders {
            epoch: self.epoch,
            board_time,
            counts,
            received: self.now,
        }));
    }

    pub fn line(&mut self, [left, middle, right]: [i16; 3]) {
        self.push(Frame::Line(LineReadings {
            left,
            middle,
            right,
            received: self.now,
        }));
    }

    /// Counts one bad frame of this many bytes.
    pub fn reject(&mut self, bytes: usize) {
        self.counters.bad_frames += 1;
        self.counters.discarded_bytes += bytes as u64;
    }

    fn push(&mut self, frame: Frame) {
        self.counters.frames += 1;
        self.frames.push_back(frame);
    }
}

/// Cuts a byte stream at a delimiter, in bounded memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
pub(super) struct Splitter {
    kept: [u8; Self::LONGEST],
    length: usize,
}

impl Default for Splitter {
    fn default() -> Self {
        Self {
            kept: [0; Self::LONGEST],
            length: 0,
        }
    }
}

impl From<Vec<u8>> for Splitter {
    fn from(unfinished: Vec<u8>) -> Self {
        let (mut kept, length) = ([0; Self::LONGEST], unfinished.len().min(Self::LONGEST - 1));
        kept[..length].copy_from_slice(&unfinished[..length]);
        Self { kept, length }
    }
}

impl From<Splitter> for Vec<u8> {
    fn from(mut splitter: Splitter) -> Self {
        splitter.take().into()
    }
}

impl Splitter {
    /// More than any valid piece, so that a piece cut at this length is never mistaken for one.
    pub const LONGEST: usize = 64;

    /// Returns the piece that this byte ends, if any.
    pub fn push(&mut self, byte: u8, delimiter: u8) -> Option<&mut [u8]> {
        if byte != delimiter {
            self.kept[self.length] = byte;
            self.length += 1;
            if self.length < Self::LONGEST {
                return None;
            }
        }
        Some(self.take()).filter(|piece| !piece.is_empty())
    }

    /// Ends the current piece where it is.
    pub fn take(&mut self) -> &mut [u8] {
        &mut self.kept[..std::mem::take(&mut self.length)]
    }
}
