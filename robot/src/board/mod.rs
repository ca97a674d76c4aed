//! The host's side of a conversation with a board: bytes in, frames out, motor commands back.

mod bridge;
pub mod iptpi;
mod link;
mod reach;
pub mod trundle;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{MotorCommand, Motors, Protocol, Settings, Wheels};
use link::{Link, Session};

/// An Uno restarts when its port opens, and says nothing for up to 3 s.
const BOOT_TIME: Duration = Duration::from_millis(3500);
/// How long a port may go without a frame before reopening it is worth a board's restart.
const REOPEN_AFTER: Duration = Duration::from_secs(5);

/// How long readings that come every `interval` may be absent before something is wrong.
pub(crate) fn patience(interval: Duration) -> Duration {
    (interval.min(Duration::from_secs(1)) * 7 / 2).max(Duration::from_millis(250))
}

/// One reading from the board.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Encoders(Encoders),
    Line(LineReadings),
}

/// Cumulative, wrapping counts of the robot's own left and right wheel, growing forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoders {
    /// Counts and times compare only within one epoch. A reset or a reopened port starts another.
    pub epoch: u64,
    /// Board time since the epoch began.
    pub board_time: Duration,
    pub counts: Wheels<i32>,
    pub received: Duration,
}

/// Raw readings of the three line sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineReadings {
    pub left: i16,
    pub middle: i16,
    pub right: i16,
    pub received: Duration,
}

/// Totals since the [`Board`] was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub frames: u64,
    /// Bytes that were no part of a good frame.
    pub discarded_bytes: u64,
    /// Frames or replies that were damaged, implausible or missing.
    pub bad_frames: u64,
    /// Times the board started counting afresh while the port stayed open.
    pub resets: u64,
}

/// Whether the board is being heard. Its `Display` is a reason fit for a health report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BoardState {
    /// No frame since the port opened, but the board may still be starting.
    Waiting,
    Live,
    /// No bytes at all.
    Silent,
    /// Bytes, but no frames.
    Garbled,
    /// Sound `trundle` packets of a version that this node does not speak.
    WrongVersion(u8),
}

impl fmt::Display for BoardState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Waiting => f.write_str("waiting for the board's first frame"),
            Self::Live => f.write_str("the board is reporting"),
            Self::Silent => f.write_str("the board is silent"),
            Self::Garbled => {
                f.write_str("the board sends bytes but no valid frames; check baud and protocol")
            }
            Self::WrongVersion(theirs) => write!(
                f,
                "the board speaks version {theirs} of the trundle protocol and this node version {}; flash the matching firmware",
                trundle::VERSION
            ),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Host {
    Iptpi(iptpi::Host),
    Trundle(trundle::Host),
    Bridge(bridge::Host),
}

impl Host {
    fn session(&self) -> &dyn Session {
        match self {
            Self::Iptpi(host) => host,
            Self::Trundle(host) => host,
            Self::Bridge(host) => host,
        }
    }

    fn session_mut(&mut self) -> &mut dyn Session {
        match self {
            Self::Iptpi(host) => host,
            Self::Trundle(host) => host,
            Self::Bridge(host) => host,
        }
    }
}

/// Speaks to one board. After any call that takes `now`, drain [`Board::poll_frame`] and
/// [`Board::poll_transmit`] and read [`Board::deadline`] again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Board {
    settings: Settings,
    /// Absent until the port first opens.
    session: Option<Host>,
    link: Link,
    state: BoardState,
    /// When the last encoder frame came, or else when the port opened.
    heard: Duration,
    discarded_when_heard: u64,
    wants_reopen: bool,
}

impl Board {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            session: None,
            link: Link::new(settings),
            state: BoardState::Waiting,
            heard: Duration::ZERO,
            discarded_when_heard: 0,
            wants_reopen: false,
        }
    }

    /// The bytes that stop a board's motors, even after a command that was cut short.
    pub fn stop_bytes(protocol: Protocol) -> Vec<u8> {
        let mut bytes = Vec::new();
        match protocol {
            Protocol::Iptpi => {}
            Protocol::Trundle => trundle::Command::Motors(Wheels::both(0)).encode(&mut bytes),
            Protocol::RosArduinoBridge => bytes.extend(bridge::STOP),
        }
        bytes
    }

    /// The port has just opened. Forgets everything about the last connection but the counters.
    pub fn connected(&mut self, now: Duration) {
        self.link.restart(now, self.settings.report_period());
        let mut host = match self.settings.protocol {
            Protocol::Iptpi => Host::Iptpi(iptpi::Host::new(&self.settings)),
            Protocol::Trundle => Host::Trundle(trundle::Host::new(&self.settings)),
            Protocol::RosArduinoBridge => Host::Bridge(bridge::Host::new(&self.settings)),
        };
        if self.settings.motors == Motors::Board {
            self.link
                .transmit
                .extend(Self::stop_bytes(self.settings.protocol));
        }
        host.session_mut().open(&mut self.link);
        self.session = Some(host);
        self.enter(BoardState::Waiting, now);
    }

    pub fn receive(&mut self, bytes: &[u8], now: Duration) {
        self.with_session(now, |session, link| session.receive(bytes, link));
    }

    /// Sends one motor command, if the board drives the motors. It is never repeated, and a board
    /// that is not live is only ever told to stop.
    pub fn set_motors(&mut self, command: MotorCommand, now: Duration) {
        if self.settings.motors == Motors::Board {
            let command = if self.state == BoardState::Live {
                command
            } else {
                MotorCommand::STOP
            };
            self.with_session(now, |session, link| session.set_motors(command, link));
        }
    }

    /// Does whatever is due. Calling early is harmless.
    pub fn timer(&mut self, now: Duration) {
        self.with_session(now, |session, link| {
            if session.deadline().is_some_and(|due| due <= now) {
                session.timer(link);
            }
        });
        if self.session.is_none() || self.verdict_due().is_none_or(|due| now < due) {
            return;
        }
        if matches!(self.state, BoardState::Waiting | BoardState::Live) {
            self.state = self.diagnosis();
            self.set_motors(MotorCommand::STOP, now);
        }
        self.wants_reopen = now >= self.heard + REOPEN_AFTER;
    }

    /// When to call [`Board::timer`] next, for as long as the port is open.
    pub fn deadline(&self) -> Option<Duration> {
        let session = self.session.as_ref()?.session();
        session
            .deadline()
            .into_iter()
            .chain(self.verdict_due())
            .min()
    }

    pub fn poll_frame(&mut self) -> Option<Frame> {
        self.link.frames.pop_front()
    }

    /// Appends the bytes that are waiting to go to the board.
    pub fn poll_transmit(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.link.transmit);
    }

    pub fn state(&self) -> BoardState {
        self.state
    }

    /// The port has gone without a frame for so long that it should be closed and opened again.
    pub fn wants_reopen(&self) -> bool {
        self.wants_reopen
    }

    pub fn counters(&self) -> Counters {
        self.link.counters
    }

    fn with_session(&mut self, now: Duration, act: impl FnOnce(&mut dyn Session, &mut Link)) {
        let Some(session) = &mut self.session else {
            return;
        };
        self.link.now = now;
        act(session.session_mut(), &mut self.link);
        if std::mem::take(&mut self.link.heard_encoders) {
            self.enter(BoardState::Live, now);
        } else if !matches!(self.state, BoardState::Waiting | BoardState::Live) {
            self.state = self.diagnosis();
        }
    }

    fn enter(&mut self, state: BoardState, now: Duration) {
        self.state = state;
        self.heard = now;
        self.discarded_when_heard = self.link.counters.discarded_bytes;
        self.link.foreign_version = None;
        self.wants_reopen = false;
    }

    fn verdict_due(&self) -> Option<Duration> {
        let wait = match self.state {
            BoardState::Waiting => BOOT_TIME,
            BoardState::Live => patience(self.link.interval),
            _ if self.wants_reopen => return None,
            _ => REOPEN_AFTER,
        };
        Some(self.heard + wait)
    }

    fn diagnosis(&self) -> BoardState {
        // A frame cut off by the silence is not garbage.
        const CUT_FRAME: u64 = 32;
        match self.link.foreign_version {
            Some(version) => BoardState::WrongVersion(version),
            None if self.link.counters.discarded_bytes > self.discarded_when_heard + CUT_FRAME => {
                BoardState::Garbled
            }
            None => BoardState::Silent,
        }
    }
}
