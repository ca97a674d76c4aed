//! The `iptpi` protocol, which has no sync byte, length or checksum.
//!
//! A frame is believed on one of three grounds:
//! 1. It continues the last one smoothly. It passes at once.
//! 2. It is abrupt but possible, and what follows it (a frame, or quiet) bears it out.
//! 3. It continues nothing, but begins a run of frames that agree. It becomes a new baseline.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::link::{Link, Session};
use super::reach::{Reach, Trend};
use crate::{Settings, Wheels};

/// Sent to the board to start line frames.
pub const START_LINE: u8 = 0x01;
/// Sent to the board to stop line frames.
pub const STOP_LINE: u8 = 0x02;

const ENCODERS: u8 = 0x01;
const LINE: u8 = 0x02;
const ENCODERS_LENGTH: usize = 13;
const LINE_LENGTH: usize = 11;

/// The longest board time, in ms, between neighbours in a run of frames.
const LONGEST_STEP: i32 = 2_000;
/// The longest board time, in ms, across which counts still continue.
const LONGEST_GAP: i32 = 60_000;
/// How far, in ms, a frame's time may lie before that of a frame of the other kind.
const SKEW: i32 = 200;
/// How long a frame waits for a successor before it is judged alone.
const QUIET: Duration = Duration::from_millis(150);
/// How many line frames are looked past for the next encoder frame.
const LOOKAHEAD: usize = 8;
const ASK_FOR_LINE_EVERY: Duration = Duration::from_secs(1);

/// A frame as it is on the wire, except that the left count is not negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Encoders { millis: u32, counts: Wheels<i32> },
    Line { millis: u32, readings: [i16; 3] },
}

enum Doubt {
    NeedMore,
    Invalid,
}

impl Packet {
    /// Appends the frame as a board sends it.
    pub fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::Encoders { millis, counts } => {
                out.push(ENCODERS);
                out.extend(millis.to_be_bytes());
                out.extend(counts.left.wrapping_neg().to_be_bytes());
                out.extend(counts.right.to_be_bytes());
            }
            Self::Line { millis, readings } => {
                out.push(LINE);
                out.extend(millis.to_be_bytes());
                out.extend(readings.into_iter().flat_map(i16::to_be_bytes));
            }
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, Doubt> {
        let word = |at: usize| [bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]];
        match bytes.first() {
            Some(&ENCODERS) if bytes.len() >= ENCODERS_LENGTH => Ok(Self::Encoders {
                millis: u32::from_be_bytes(word(1)),
                counts: Wheels::new(
                    i32::from_be_bytes(word(5)).wrapping_neg(),
                    i32::from_be_bytes(word(9)),
                ),
            }),
            Some(&LINE) if bytes.len() >= LINE_LENGTH => Ok(Self::Line {
                millis: u32::from_be_bytes(word(1)),
                readings: [5, 7, 9].map(|at| i16::from_be_bytes([bytes[at], bytes[at + 1]])),
            }),
            None | Some(&(ENCODERS | LINE)) => Err(Doubt::NeedMore),
            Some(_) => Err(Doubt::Invalid),
        }
    }

    fn length(self) -> usize {
        match self {
            Self::Encoders { .. } => ENCODERS_LENGTH,
            Self::Line { .. } => LINE_LENGTH,
        }
    }

    fn millis(self) -> u32 {
        let (Self::Encoders { millis, .. } | Self::Line { millis, .. }) = self;
        millis
    }

    fn millis_since(self, earlier: u32) -> i32 {
        self.millis().wrapping_sub(earlier).cast_signed()
    }

    /// The frame that `bytes` begin with, if its time lets it come straight after this one.
    fn successor(self, bytes: &[u8]) -> Result<Self, Doubt> {
        let next = Self::parse(bytes)?;
        let near = (-SKEW..=LONGEST_STEP).contains(&next.millis_since(self.millis()));
        if near { Ok(next) } else { Err(Doubt::Invalid) }
    }
}

/// The last encoder frame that was believed.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Anchor {
    millis: u32,
    trend: Trend,
}

impl Anchor {
    fn new(millis: u32, counts: Wheels<i32>) -> Self {
        Self {
            millis,
            trend: Trend::at_rest(counts),
        }
    }

    /// The board time to a frame, if wheels could have got from here to there.
    fn reaches(self, reach: Reach, millis: u32, counts: Wheels<i32>) -> Option<Duration> {
        let step = millis.wrapping_sub(self.millis);
        let elapsed = Duration::from_millis(step.into());
        (step <= LONGEST_GAP.cast_unsigned() && reach.is_possible(self.trend, counts, elapsed))
            .then_some(elapsed)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Host {
    reach: Reach,
    buffer: Vec<u8>,
    anchor: Option<Anchor>,
    /// Bytes have been skipped since the last good frame.
    skipping: bool,
    quiet_at: Option<Duration>,
    /// When a line frame last came or was last asked for.
    line_at: Duration,
}

impl Host {
    pub fn new(settings: &Settings) -> Self {
        Self {
            reach: Reach::new(settings),
            buffer: Vec::new(),
            anchor: None,
            skipping: false,
            quiet_at: None,
            line_at: Duration::ZERO,
        }
    }

    fn scan(&mut self, quiet: bool, link: &mut Link) {
        let mut at = 0;
        loop {
            match self.judge(&self.buffer[at..], quiet) {
                Ok(packet) => {
                    at += packet.length();
                    self.skipping = false;
                    self.accept(packet, link);
                }
                Err(Doubt::Invalid) => {
                    at += 1;
                    link.counters.bad_frames += u64::from(!self.skipping);
                    link.counters.discarded_bytes += 1;
                    self.skipping = true;
                }
                Err(Doubt::NeedMore) => break,
            }
        }
        self.buffer.drain(..at);
        self.quiet_at = (!quiet && self.buffer.len() >= LINE_LENGTH).then(|| link.now + QUIET);
    }

    fn accept(&mut self, packet: Packet, link: &mut Link) {
        match packet {
            Packet::Line { readings, .. } => {
                self.line_at = link.now;
                link.line(readings);
            }
            Packet::Encoders { millis, counts } => {
                let continued = self.continued(millis, counts);
                self.anchor = Some(match continued {
                    Some((anchor, elapsed)) => Anchor {
                        millis,
                        trend: anchor.trend.then(counts, elapsed),
                    },
                    None => Anchor::new(millis, counts),
                });
                link.encoders(counts, continued.map(|(_, elapsed)| elapsed));
                // A board that was starting or has restarted does not know that it was asked.
                if link.now >= self.line_at + ASK_FOR_LINE_EVERY {
                    self.open(link);
                }
            }
        }
    }

    fn continued(&self, millis: u32, counts: Wheels<i32>) -> Option<(Anchor, Duration)> {
        let anchor = self.anchor?;
        Some((anchor, anchor.reaches(self.reach, millis, counts)?))
    }

    fn goes_on_smoothly(&self, millis: u32, counts: Wheels<i32>) -> bool {
        self.continued(millis, counts)
            .is_some_and(|(anchor, elapsed)| self.reach.is_smooth(anchor.trend, counts, elapsed))
    }

    /// The frame that `bytes` begin with, if it is to be believed.
    fn judge(&self, bytes: &[u8], quiet: bool) -> Result<Packet, Doubt> {
        let packet = Packet::parse(bytes)?;
        let rest = &bytes[packet.length()..];
        match packet {
            Packet::Line { .. } => {
                let in_time = |anchor: Anchor| {
                    (-SKEW..=LONGEST_GAP).contains(&packet.millis_since(anchor.millis))
                };
                if self.anchor.is_some_and(in_time) {
                    let cut = matches!(packet.successor(rest), Err(Doubt::Invalid));
                    return if cut { Err(Doubt::Invalid) } else { Ok(packet) };
                }
            }
            Packet::Encoders { millis, counts } => {
                if let Some((anchor, elapsed)) = self.continued(millis, counts) {
                    let on_time = packet.millis_since(anchor.millis) <= LONGEST_STEP;
                    if !(on_time && self.reach.is_smooth(anchor.trend, counts, elapsed)) {
                        let spike = self.reach.is_spike(anchor.trend, counts, elapsed);
                        self.bear_out(packet, spike, rest, quiet)?;
                    }
                    return Ok(packet);
                }
            }
        }
        self.begins_run(bytes, quiet).map(|()| packet)
    }

    /// Checks an abrupt frame against what follows it.
    fn bear_out(
        &self,
        abrupt: Packet,
        spike: bool,
        mut rest: &[u8],
        quiet: bool,
    ) -> Result<(), Doubt> {
        let mut last = abrupt;
        for looked_past in 0..LOOKAHEAD {
            last = match last.successor(rest) {
                Ok(next) => next,
                Err(Doubt::NeedMore) if !quiet => return Err(Doubt::NeedMore),
                Err(doubt) if looked_past == 0 && !rest.is_empty() => return Err(doubt),
                Err(_) => break,
            };
            rest = &rest[last.length()..];
            if let Packet::Encoders { millis, counts } = last {
                let out_of_order = last.millis_since(abrupt.millis()) < 0;
                return if out_of_order || (spike && self.goes_on_smoothly(millis, counts)) {
                    Err(Doubt::Invalid)
                } else {
                    Ok(())
                };
            }
        }
        Ok(())
    }

    fn begins_run(&self, bytes: &[u8], quiet: bool) -> Result<(), Doubt> {
        match self.run(bytes, 3) {
            Ok(_) if self.is_misaligned(bytes) => Err(Doubt::Invalid),
            Ok(_) => Ok(()),
            Err(Doubt::NeedMore) if quiet => {
                // A slow board's first frames, each with quiet on both sides.
                let fills = |frames| {
                    self.run(bytes, frames)
                        .is_ok_and(|length| length == bytes.len())
                };
                let first_ever = self.anchor.is_none() && !self.skipping;
                if fills(2) || (first_ever && fills(1)) {
                    Ok(())
                } else {
                    Err(Doubt::NeedMore)
                }
            }
            Err(doubt) => Err(doubt),
        }
    }

    /// The length of the `frames` agreeing frames that `bytes` begin with.
    fn run(&self, bytes: &[u8], frames: usize) -> Result<usize, Doubt> {
        let first = Packet::parse(bytes)?;
        let (mut last, mut length, mut anchor) = (first, 0, None::<Anchor>);
        for _ in 0..frames {
            last = last.successor(&bytes[length..])?;
            length += last.length();
            if let Packet::Encoders { millis, counts } = last {
                let advances = |from: Anchor| {
                    from.reaches(self.reach, millis, counts)
                        .is_some_and(|elapsed| !elapsed.is_zero())
                };
                // If the old counts go on after it, the first frame was damage and no restart.
                let damaged = anchor.is_some() && self.goes_on_smoothly(millis, counts);
                if damaged || !anchor.is_none_or(advances) {
                    return Err(Doubt::Invalid);
                }
                anchor = Some(Anchor::new(millis, counts));
            }
        }
        let frozen = frames > 2 && last.millis() == first.millis();
        if frozen {
            Err(Doubt::Invalid)
        } else {
            Ok(length)
        }
    }

    /// A time or count whose first byte is 1 looks like a tag. Read from there, a slowly changing
    /// value can pass for a clock that steps by multiples of 256 ms. Any other reading is likelier.
    fn is_misaligned(&self, bytes: &[u8]) -> bool {
        let step_from = |at: usize| {
            let first = Packet::parse(&bytes[at..]).ok()?;
            let second = Packet::parse(&bytes[at + first.length()..]).ok()?;
            (self.run(&bytes[at..], 2).ok()? == 2 * ENCODERS_LENGTH)
                .then(|| second.millis_since(first.millis()))
        };
        // The false clock's last byte is the next field's first, which may itself step by one.
        step_from(0).is_some_and(|step| step > 1 && (step + 1) % 256 <= 2)
            && (1..ENCODERS_LENGTH).any(|at| step_from(at).is_some())
    }
}

impl Session for Host {
    fn open(&mut self, link: &mut Link) {
        link.transmit.push(START_LINE);
        self.line_at = link.now;
    }

    fn receive(&mut self, bytes: &[u8], link: &mut Link) {
        self.buffer.extend_from_slice(bytes);
        self.scan(false, link);
    }

    fn deadline(&self) -> Option<Duration> {
        self.quiet_at
    }

    fn timer(&mut self, link: &mut Link) {
        self.scan(true, link);
    }
}
