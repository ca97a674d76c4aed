//! The `ros_arduino_bridge` protocol: text, polled, with no checksum and no clock.
//!
//! One question is open at a time. Motor commands go out between them at once, and their `OK` is skipped.

use std::io::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::link::{Link, Session, Splitter};
use super::reach::{Reach, Trend};
use crate::{MotorCommand, Settings, Wheels};

/// The first CR ends a request that was cut short.
pub(super) const STOP: &[u8] = b"\rm 0 0\r";

/// The board's speed loop takes whole ticks per frame, at this many frames a second.
const FRAME_RATE: f64 = 30.0;
const REPLY_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Question {
    /// The line sensor with this index.
    Line(usize),
    Encoders,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Host {
    reach: Reach,
    period: Duration,
    tick: Wheels<f64>,
    line_pins: Option<[u8; 3]>,
    replies: Splitter,
    open_question: Option<Question>,
    /// When the open question times out, or else when the next round of questions starts.
    due: Duration,
    round_began: Duration,
    line: [i16; 3],
    believed: Option<(Trend, Duration)>,
    /// A reading too abrupt to believe until the next one agrees.
    suspect: Option<(Wheels<i32>, Duration)>,
    speeds: Speeds,
}

/// Turns speeds into whole ticks per frame, carrying what rounding leaves over.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Speeds {
    /// Ticks per frame that were wanted but not sent, and since when.
    shortfall: Wheels<f64>,
    since: Duration,
    owed_ticks: Wheels<f64>,
}

impl Speeds {
    fn round(&mut self, wanted: Wheels<f64>, now: Duration) -> Wheels<i32> {
        let frames = now.saturating_sub(self.since).as_secs_f64() * FRAME_RATE;
        self.owed_ticks = self.owed_ticks.zip(self.shortfall, |owed, rate| {
            (owed + rate * frames).clamp(-1.0, 1.0)
        });
        let sent = wanted.zip(self.owed_ticks, |wanted, owed| {
            (wanted + owed).round().clamp(wanted.floor(), wanted.ceil())
        });
        self.shortfall = wanted.minus(sent);
        self.since = now;
        sent.map(|ticks| ticks as i32)
    }
}

impl Host {
    pub fn new(settings: &Settings) -> Self {
        Self {
            reach: Reach::new(settings),
            period: settings.report_period(),
            tick: settings.geometry().tick(),
            line_pins: settings.line_pins,
            replies: Splitter::default(),
            open_question: None,
            due: Duration::ZERO,
            round_began: Duration::ZERO,
            line: [0; 3],
            believed: None,
            suspect: None,
            speeds: Speeds::default(),
        }
    }

    /// Asks for the line sensor with this index or, past the last one, for the counts.
    fn ask(&mut self, index: usize, link: &mut Link) {
        self.open_question = Some(
            match self.line_pins.and_then(|pins| pins.get(index).copied()) {
                Some(pin) => {
                    let _ = write!(link.transmit, "a {pin}\r");
                    Question::Line(index)
                }
                None => {
                    link.transmit.extend(b"e\r");
                    Question::Encoders
                }
            },
        );
        self.due = link.now + REPLY_TIMEOUT;
    }

    /// Returns `None` if the reply does not answer the open question.
    fn answer(&mut self, reply: Reply, link: &mut Link) -> Option<()> {
        match (self.open_question, reply) {
            (_, Reply::Acknowledgement) => {}
            (Some(Question::Line(index)), Reply::Analog(reading)) => {
                self.line[index] = reading;
                if index == 2 {
                    link.line(self.line);
                }
                self.ask(index + 1, link);
            }
            (Some(Question::Encoders), Reply::Counts(counts)) => {
                self.open_question = None;
                self.due = (self.round_began + self.period).max(link.now);
                self.counts(counts, link);
            }
            _ => return None,
        }
        Some(())
    }

    fn counts(&mut self, counts: Wheels<i32>, link: &mut Link) {
        let now = link.now;
        let suspect = self.suspect.take();
        let continued = match self.believed {
            None => None,
            Some((trend, then)) => {
                let elapsed = now.saturating_sub(then);
                // With no clock on the board, a restart shows only as a pause or as zeroed counts.
                let paused = elapsed > super::patience(self.period);
                let smooth = self.reach.is_smooth(trend, counts, elapsed);
                let agrees = |&(earlier, at): &(Wheels<i32>, Duration)| {
                    self.reach
                        .is_possible(Trend::at_rest(earlier), counts, now.saturating_sub(at))
                };
                if paused || (!smooth && self.reach.is_fresh_start(trend, counts, elapsed)) {
                    None
                } else if smooth {
                    Some((trend, elapsed))
                } else if suspect.filter(agrees).is_some() {
                    self.reach
                        .is_possible(trend, counts, elapsed)
                        .then_some((trend, elapsed))
                } else {
                    self.suspect = Some((counts, now));
                    return link.reject(0);
                }
            }
        };
        let trend = continued.map_or(Trend::at_rest(counts), |(trend, elapsed)| {
            trend.then(counts, elapsed)
        });
        self.believed = Some((trend, now));
        link.encoders(counts, continued.map(|(_, elapsed)| elapsed));
    }
}

enum Reply {
    Acknowledgement,
    Analog(i16),
    Counts(Wheels<i32>),
}

impl Reply {
    fn parse(line: &[u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?.strip_suffix('\r')?;
        Some(match text.split_once(' ') {
            // The second is what the lone CR in `STOP` earns.
            _ if matches!(text, "OK" | "Invalid Command") => Self::Acknowledgement,
            Some((left, right)) => {
                Self::Counts(Wheels::new(left.parse().ok()?, right.parse().ok()?))
            }
            None => Self::Analog(text.parse().ok()?),
        })
    }
}

impl Session for Host {
    fn open(&mut self, link: &mut Link) {
        self.round_began = link.now;
        self.ask(0, link);
    }

    fn receive(&mut self, bytes: &[u8], link: &mut Link) {
        for &byte in bytes {
            if let Some(line) = self.replies.push(byte, b'\n') {
                let length = line.len();
                if Reply::parse(line)
                    .and_then(|reply| self.answer(reply, link))
                    .is_none()
                {
                    link.reject(length);
                }
            }
        }
    }

    fn set_motors(&mut self, command: MotorCommand, link: &mut Link) {
        if command.is_stop() {
            self.speeds = Speeds::default();
        }
        let wanted = command
            .speed
            .zip(self.tick, |speed, tick| speed / tick / FRAME_RATE);
        let finite = wanted.map(|ticks| if ticks.is_finite() { ticks } else { 0.0 });
        let Wheels { left, right } = self.speeds.round(link.wiring.to_board(finite), link.now);
        let _ = write!(link.transmit, "m {left} {right}\r");
    }

    fn deadline(&self) -> Option<Duration> {
        Some(self.due)
    }

    fn timer(&mut self, link: &mut Link) {
        if self.open_question.is_some() {
            // A cut reply is no reading, and must not become the start of the next one.
            link.reject(self.replies.take().len());
        }
        self.open(link);
    }
}
