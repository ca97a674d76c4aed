//! Makes the journal's calls to the control logic again, and compares the results.

use std::collections::VecDeque;
use std::time::Duration;

use serde::de::DeserializeOwned;
use trundle_actors::control::Sample;
use trundle_actors::recording::{Part, Plain, Step};
use trundle_robot::{
    Board, Encoders, Frame, Line, LineReadings, LineTracker, MotorCommand, Odometer, Odometry,
    Pilot, Pose, Settings,
};

/// More than can wait between two actors.
const IN_FLIGHT: usize = 4096;

/// How a replay compares with its recording.
#[derive(Default)]
pub struct Tally {
    pub poses: Comparison,
    pub motor_commands: Comparison,
    pub gaps: u64,
    /// The greatest distance between a pose and the recorded one.
    pub farthest: f64,
    pub last_pose: Option<Pose>,
    /// The recording has state that this release cannot read.
    pub started_cold: bool,
}

#[derive(Default)]
pub struct Comparison {
    pub compared: u64,
    pub different: u64,
    pub first_difference: Option<Duration>,
}

impl Comparison {
    fn add(&mut self, is_same: bool, now: Duration) {
        self.compared += 1;
        if !is_same {
            self.different += 1;
            self.first_difference.get_or_insert(now);
        }
    }
}

/// Each part is absent until the journal describes it, at the start and after a gap.
#[derive(Default)]
struct Parts {
    board: Option<Board>,
    /// Every frame that was received after this must come out of the board again.
    began: Option<Duration>,
    odometer: Option<Odometer>,
    tracker: Option<LineTracker>,
    pilot: Option<Pilot>,
    encoders: Queue<Encoders>,
    readings: Queue<LineReadings>,
    odometry: Queue<Odometry>,
    line: Queue<Line>,
    /// The odometer's last result, until it has been compared.
    pose: Option<Pose>,
}

pub struct Control {
    settings: Settings,
    /// The recorded states are of no use with other settings, which they hold a copy of.
    has_other_settings: bool,
    parts: Parts,
    now: Duration,
    transmitted: Vec<u8>,
    pub tally: Tally,
}

impl Control {
    pub fn new(recorded: &Settings, other: Option<&Settings>) -> Self {
        let settings = Settings {
            port: recorded.port.clone(),
            baud: recorded.baud,
            ..other.unwrap_or(recorded).clone()
        };
        Self {
            has_other_settings: settings != *recorded,
            settings,
            parts: Parts::default(),
            now: Duration::ZERO,
            transmitted: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub fn has_other_settings(&self) -> bool {
        self.has_other_settings
    }

    /// Forgets all state, because the next step does not follow on from the last.
    pub fn interrupt(&mut self) {
        self.parts = Parts::default();
        self.tally.gaps += 1;
    }

    /// Takes one step, and gives what it put on a stream.
    pub fn take(&mut self, at: Duration, step: Step) -> Option<Sample> {
        self.now = self.now.max(at);
        let parts = &mut self.parts;
        let before = |age| at.saturating_sub(Duration::from_nanos(age));
        match step {
            Step::Gap => self.interrupt(),
            Step::State {
                part,
                restarted,
                pose,
                json,
            } => self.restore(part, restarted, pose.map(Pose::from_plain), &json),
            Step::PortOpened => self.with_board(|board| board.connected(at)),
            Step::Bytes(bytes) => self.with_board(|board| board.receive(&bytes, at)),
            Step::BoardTimer => self.with_board(|board| board.timer(at)),
            Step::SetMotors(command) => {
                self.with_board(|board| board.set_motors(MotorCommand::from_plain(command), at));
            }
            Step::Encoders => {
                let frame = parts.encoders.take(at);
                let odometer = parts.odometer.as_mut()?;
                if frame.is_none() && parts.began.is_some_and(|began| at > began) {
                    self.tally.poses.add(false, self.now);
                }
                let odometry = odometer.update(frame?);
                parts.pose = Some(odometry.pose());
                return Some(self.pass_on(odometry));
            }
            Step::SetPose(pose) => {
                let odometry = parts.odometer.as_mut()?.set_pose(Pose::from_plain(pose));
                return Some(self.pass_on(odometry));
            }
            Step::Gyro(rate) => parts.odometer.as_mut()?.gyro(rate, at),
            Step::Pose(recorded) => {
                let (pose, recorded) = (parts.pose.take()?, Pose::from_plain(recorded));
                self.tally.poses.add(pose == recorded, self.now);
                self.tally.farthest = self.tally.farthest.max(pose.distance_to(recorded));
            }
            Step::Readings => {
                let readings = parts.readings.take(at)?;
                let line = parts.tracker.as_mut()?.update(readings);
                parts.line.push(line.received, line);
                return Some(Sample::Line(line));
            }
            Step::Odometry { age } => {
                let odometry = parts.odometry.take(before(age))?;
                parts.pilot.as_mut()?.odometry(&odometry, at);
            }
            Step::Line { age } => {
                let line = parts.line.take(before(age))?;
                parts.pilot.as_mut()?.line(&line, at);
            }
            Step::Start(motion) => {
                let motion = serde_json::from_str(&motion).ok()?;
                parts.pilot.as_mut()?.start(motion, 0, at).ok()?;
            }
            Step::Stop(reason) => {
                let reason = serde_json::from_str(&reason).ok()?;
                parts.pilot.as_mut()?.stop(reason, at);
            }
            Step::PilotTimer => parts.pilot.as_mut()?.timer(at),
            Step::Motors(recorded) => {
                let pilot = parts.pilot.as_mut()?;
                while pilot.poll_ended().is_some() {}
                let (command, recorded) = (pilot.poll_output(), recorded.map(Plain::from_plain));
                command.or(recorded)?;
                let at = self.now;
                self.tally.motor_commands.add(command == recorded, at);
                return command.map(|command| Sample::Motors { command, at });
            }
        }
        None
    }

    fn pass_on(&mut self, odometry: Odometry) -> Sample {
        self.parts.odometry.push(odometry.received, odometry);
        self.tally.last_pose = Some(odometry.pose());
        Sample::Odometry(odometry)
    }

    fn with_board(&mut self, call: impl FnOnce(&mut Board)) {
        let parts = &mut self.parts;
        let Some(board) = &mut parts.board else {
            return;
        };
        call(board);
        while let Some(frame) = board.poll_frame() {
            match frame {
                Frame::Encoders(frame) => parts.encoders.push(frame.received, frame),
                Frame::Line(readings) => parts.readings.push(readings.received, readings),
            }
        }
        board.poll_transmit(&mut self.transmitted);
        self.transmitted.clear();
    }

    fn restore(&mut self, part: Part, restarted: bool, pose: Option<Pose>, json: &str) {
        let (parts, settings, now) = (&mut self.parts, &self.settings, self.now);
        let json = Some(json).filter(|_| !self.has_other_settings);
        if part == Part::Board {
            parts.began.get_or_insert(now);
        }
        let is_warm = match part {
            Part::Board => restore(&mut parts.board, json, restarted, || {
                let mut board = Board::new(settings);
                board.connected(now);
                board
            }),
            // The pose outlives a restart.
            Part::Odometer => restore(&mut parts.odometer, json, false, || {
                let mut odometer = Odometer::new(settings);
                odometer.set_pose(pose.unwrap_or_default());
                odometer
            }),
            Part::LineTracker => restore(&mut parts.tracker, json, restarted, || {
                LineTracker::new(settings)
            }),
            Part::Pilot => restore(&mut parts.pilot, json, restarted, || Pilot::new(settings)),
        };
        self.tally.started_cold |= !is_warm && !self.has_other_settings;
    }
}

/// Sets a part to its recorded state and tells whether that could be done. If not, the part goes on
/// as it is, or starts afresh if it must.
fn restore<T: DeserializeOwned>(
    part: &mut Option<T>,
    json: Option<&str>,
    restarted: bool,
    fresh: impl FnOnce() -> T,
) -> bool {
    let recorded = json.and_then(|json| serde_json::from_str(json).ok());
    let is_warm = recorded.is_some();
    let running = part.take().filter(|_| !restarted);
    *part = recorded.or(running).or_else(|| Some(fresh()));
    is_warm
}

/// What one part has made and the next has yet to take, with the time its bytes were received.
struct Queue<T>(VecDeque<(Duration, T)>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Queue<T> {
    fn push(&mut self, received: Duration, item: T) {
        if self.0.len() == IN_FLIGHT {
            self.0.pop_front();
        }
        self.0.push_back((received, item));
    }

    /// Older items were lost on their way. The item itself is missing if it was made before the
    /// start, and then the journal describes the part that took it once more.
    fn take(&mut self, received: Duration) -> Option<T> {
        while self.0.pop_front_if(|(at, _)| *at < received).is_some() {}
        let (_, item) = self.0.pop_front_if(|(at, _)| *at == received)?;
        Some(item)
    }
}
