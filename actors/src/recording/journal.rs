//! Notes every call that the control actors make to their logic, in the one order they happen in.
//!
//! Recording goes in *takes*. A take begins when recording is switched on, with each new file and
//! after a gap, and each part notes its whole state before its first step of a take. While
//! recording is off, a call costs one atomic load.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use trundle_robot::{
    Board, Encoders, EndReason, Ended, Frame, Line, LineReadings, LineTracker, Motion,
    MotorCommand, Odometer, Odometry, Pilot, Pose, Refusal,
};
use trundle_streams::{ActorPublisher, Clock};

use super::Switch;
use super::format::{Part, Plain, Step};

/// A step on its way to the Recorder.
pub struct Entry {
    /// Counts up by one, so that the place of a loss shows.
    pub(super) number: u64,
    pub(super) at: Duration,
    pub(super) step: Draft,
}

pub(super) enum Draft {
    Ready(Step),
    /// Takes encoding, which is left to the Recorder's thread.
    Later(Box<dyn FnOnce() -> Step + Send>),
}

/// The control thread's end of the journal. Clones share it.
#[derive(Clone)]
pub struct Journal(Rc<Shared>);

struct Shared {
    switch: Switch,
    clock: Clock,
    entries: ActorPublisher<Entry>,
    written: Cell<u64>,
    /// The latest take, and when this thread learnt of it.
    take: Cell<(u32, Duration)>,
}

impl Journal {
    pub fn new(switch: Switch, clock: Clock, entries: ActorPublisher<Entry>) -> Self {
        Self(Rc::new(Shared {
            switch,
            clock,
            entries,
            written: Cell::default(),
            take: Cell::default(),
        }))
    }

    /// Wraps a part that an actor has just built.
    pub fn follow<T>(&self, logic: T) -> Journaled<T> {
        Journaled {
            logic,
            journal: self.clone(),
            described_in: None,
            is_new: true,
        }
    }

    fn write(&self, at: Duration, step: Draft) {
        let number = self.0.written.replace(self.0.written.get() + 1);
        self.0.entries.push(Entry { number, at, step });
    }
}

/// Logic whose state a journal can hold.
pub trait Logic: Clone + Serialize + Send + 'static {
    const PART: Part;

    fn pose(&self) -> Option<Pose> {
        None
    }
}

/// Logic that can be read freely, but changed only through calls that are journaled.
pub struct Journaled<T> {
    logic: T,
    journal: Journal,
    /// The take in which a replay knows its state.
    described_in: Option<u32>,
    is_new: bool,
}

impl<T> Deref for Journaled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.logic
    }
}

impl<T: Logic> Journaled<T> {
    /// Comes before the call, so that a replay also makes a call that panicked.
    fn note(&mut self, at: Duration, step: impl FnOnce() -> Step) -> &mut T {
        self.draft(at, || Draft::Ready(step()))
    }

    fn note_later(&mut self, at: Duration, step: impl FnOnce() -> Step + Send + 'static) -> &mut T {
        self.draft(at, || Draft::Later(Box::new(step)))
    }

    fn draft(&mut self, at: Duration, draft: impl FnOnce() -> Draft) -> &mut T {
        if self.describe(at) {
            self.journal.write(at, draft());
        }
        &mut self.logic
    }

    /// Notes the state if a replay would not know it. Tells whether recording is on.
    fn describe(&mut self, at: Duration) -> bool {
        let restarted = std::mem::take(&mut self.is_new);
        let shared = &self.journal.0;
        let Some(take) = shared.switch.take() else {
            return false;
        };
        if shared.take.get().0 != take {
            shared.take.set((take, shared.clock.elapsed()));
        }
        if self.described_in.replace(take) != Some(take) {
            let logic = self.logic.clone();
            let state = move || Step::State {
                part: T::PART,
                restarted,
                pose: logic.pose().map(Pose::to_plain),
                json: json(&logic),
            };
            self.journal.write(at, Draft::Later(Box::new(state)));
        }
        true
    }

    /// Notes a step whose input comes from another part. A replay that begins with this take cannot
    /// work out an input from before it, and needs to be told the state afterwards.
    fn note_input(&mut self, received: Duration, at: Duration, step: Step) -> &mut T {
        self.note(at, || step);
        if received <= self.journal.0.take.get().1 {
            self.described_in = None;
        }
        &mut self.logic
    }

    fn note_result(&self, step: Step) {
        if self.journal.0.switch.take().is_some() {
            self.journal.write(Duration::ZERO, Draft::Ready(step));
        }
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn age(received: Duration, now: Duration) -> u64 {
    now.saturating_sub(received).as_nanos() as u64
}

impl Logic for Board {
    const PART: Part = Part::Board;
}

impl Journaled<Board> {
    pub fn connected(&mut self, now: Duration) {
        self.note(now, || Step::PortOpened).connected(now);
    }

    pub fn receive(&mut self, bytes: &[u8], now: Duration) {
        let step = || Step::Bytes(bytes.into());
        self.note(now, step).receive(bytes, now);
    }

    pub fn timer(&mut self, now: Duration) {
        self.note(now, || Step::BoardTimer).timer(now);
    }

    pub fn set_motors(&mut self, command: MotorCommand, now: Duration) {
        let step = || Step::SetMotors(command.to_plain());
        self.note(now, step).set_motors(command, now);
    }

    pub fn poll_frame(&mut self) -> Option<Frame> {
        self.logic.poll_frame()
    }

    pub fn poll_transmit(&mut self, out: &mut Vec<u8>) {
        self.logic.poll_transmit(out);
    }
}

impl Logic for Odometer {
    const PART: Part = Part::Odometer;

    fn pose(&self) -> Option<Pose> {
        Some(self.current().pose())
    }
}

impl Journaled<Odometer> {
    pub fn update(&mut self, frame: Encoders) -> Odometry {
        let at = frame.received;
        let odometry = self.note_input(at, at, Step::Encoders).update(frame);
        self.note_result(Step::Pose(odometry.pose().to_plain()));
        odometry
    }

    pub fn set_pose(&mut self, pose: Pose) -> Odometry {
        let step = || Step::SetPose(pose.to_plain());
        self.note(Duration::ZERO, step).set_pose(pose)
    }

    pub fn gyro(&mut self, rate: f64, now: Duration) {
        self.note(now, || Step::Gyro(rate)).gyro(rate, now);
    }
}

impl Logic for LineTracker {
    const PART: Part = Part::LineTracker;
}

impl Journaled<LineTracker> {
    pub fn update(&mut self, readings: LineReadings) -> Line {
        let at = readings.received;
        self.note_input(at, at, Step::Readings).update(readings)
    }
}

impl Logic for Pilot {
    const PART: Part = Part::Pilot;
}

impl Journaled<Pilot> {
    pub fn start(&mut self, motion: Motion, tag: u64, now: Duration) -> Result<(), Refusal> {
        let step = move || Step::Start(json(&motion));
        self.note_later(now, step).start(motion, tag, now)
    }

    pub fn stop(&mut self, reason: EndReason, now: Duration) {
        let step = move || Step::Stop(json(&reason));
        self.note_later(now, step).stop(reason, now);
    }

    pub fn odometry(&mut self, odometry: &Odometry, now: Duration) {
        let age = age(odometry.received, now);
        self.note_input(odometry.received, now, Step::Odometry { age })
            .odometry(odometry, now);
    }

    pub fn line(&mut self, line: &Line, now: Duration) {
        let age = age(line.received, now);
        self.note_input(line.received, now, Step::Line { age })
            .line(line, now);
    }

    pub fn timer(&mut self, now: Duration) {
        self.note(now, || Step::PilotTimer).timer(now);
    }

    pub fn poll_output(&mut self) -> Option<MotorCommand> {
        self.describe(Duration::ZERO);
        let command = self.logic.poll_output();
        self.note_result(Step::Motors(command.map(Plain::to_plain)));
        command
    }

    pub fn poll_ended(&mut self) -> Option<Ended> {
        self.logic.poll_ended()
    }
}
