//! The node's logic wired to a simulated robot, on virtual time.

use std::path::Path;
use std::time::Duration;

use trundle_robot::{
    Board, EndReason, Ended, Frame, Geometry, LineTracker, Motion, Motors, Odometer, Pilot, Pose,
    Protocol, Settings, Wheels,
};
use trundle_sim::{Options, Robot};

/// One way of the link takes up to this long.
const STEP: Duration = Duration::from_millis(2);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn seeded(seed: u64) -> Options {
    Options {
        seed,
        ..Options::default()
    }
}

pub fn speaking(protocol: Protocol, seed: u64) -> Options {
    Options {
        protocol,
        ..seeded(seed)
    }
}

/// The IPTPI robot: coarse encoders, ten reports a second, motors driven from the Pi.
pub fn iptpi(seed: u64) -> Options {
    let geometry = Geometry {
        ticks_per_rev: 452.2,
        wheel_diameter: Wheels::both(0.069),
        track: 0.165,
    };
    Options {
        geometry,
        ..speaking(Protocol::Iptpi, seed)
    }
}

pub fn forward(distance: f64) -> Motion {
    Motion::Move {
        distance,
        speed: None,
    }
}

pub fn turn(angle: f64) -> Motion {
    Motion::Turn { angle, speed: None }
}

pub fn drive(linear: f64, angular: f64) -> Motion {
    Motion::Drive { linear, angular }
}

pub struct Rig {
    pub now: Duration,
    pub robot: Robot,
    pub board: Board,
    pub odometer: Odometer,
    pub pilot: Pilot,
    pub ended: Vec<Ended>,
    /// What the gyro's readings are multiplied by, if there is one.
    pub gyro: Option<f64>,
    /// The node has crashed or frozen.
    pub frozen: bool,
    pub fastest_wheel: f64,
    pub farthest_from_line: f64,
    tracker: LineTracker,
    drives_motors: bool,
    bytes: Vec<u8>,
}

impl Rig {
    pub fn new(options: &Options) -> Self {
        Self::with(options, |_| {})
    }

    /// A rig that has stood for a second, with its settings changed by `configure`.
    pub fn with(options: &Options, configure: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = options.settings(Path::new("sim"));
        if options.protocol == Protocol::Iptpi {
            settings.motors = Motors::Drv8835;
        }
        configure(&mut settings);
        assert_eq!(settings.problems(), []);
        let mut rig = Self {
            now: Duration::ZERO,
            robot: Robot::new(options),
            board: Board::new(&settings),
            odometer: Odometer::new(&settings),
            pilot: Pilot::new(&settings),
            ended: Vec::new(),
            gyro: None,
            frozen: false,
            fastest_wheel: 0.0,
            farthest_from_line: 0.0,
            tracker: LineTracker::new(&settings),
            drives_motors: settings.motors == Motors::Drv8835,
            bytes: Vec::new(),
        };
        rig.board.connected(rig.now);
        rig.run(ms(1000));
        rig
    }

    pub fn start(&mut self, motion: Motion) {
        self.pilot.start(motion, 0, self.now).unwrap();
    }

    /// Runs until the current motion ends, and says why it did.
    pub fn finish(&mut self) -> EndReason {
        self.run_until(ms(120_000), |rig| rig.pilot.current().is_none());
        self.ended.last().unwrap().reason
    }

    /// Carries out a whole motion, and gives the true pose once the robot has stood for a while.
    #[track_caller]
    pub fn perform(&mut self, motion: Motion) -> Pose {
        self.start(motion);
        assert_eq!(self.finish(), EndReason::Done, "{motion:?}");
        self.run(ms(400));
        self.robot.pose()
    }

    /// Renews a `drive` five times a second.
    pub fn hold(&mut self, motion: Motion, millis: u64) {
        for _ in 0..millis / 200 {
            self.start(motion);
            self.run(ms(200));
        }
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.now + span;
        self.run_until(span + STEP, |rig| rig.now >= end);
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> Duration {
        let began = self.now;
        while !condition(self) {
            assert!(self.now - began < limit, "still waiting after {limit:?}");
            self.step();
        }
        self.now - began
    }

    pub fn motors_are_off(&self) -> bool {
        self.robot.duty().peak() == 0.0
    }

    /// How far the odometry is from the truth, in metres.
    pub fn pose_error(&self) -> f64 {
        self.odometer
            .current()
            .pose()
            .distance_to(self.robot.pose())
    }

    fn step(&mut self) {
        self.now += STEP;
        let now = self.now;
        self.robot.advance(now);
        self.fastest_wheel = self.fastest_wheel.max(self.robot.speed().peak());
        if let Some((Motion::FollowLine { .. }, _)) = self.pilot.current() {
            self.farthest_from_line = self
                .farthest_from_line
                .max(self.robot.floor().distance_to_line(self.robot.pose()));
        }
        self.bytes.clear();
        self.robot.poll_transmit(&mut self.bytes);
        if self.frozen {
            return;
        }
        if let Some(scale) = self.gyro.filter(|_| now.as_millis() % 10 == 4) {
            self.odometer.gyro(self.robot.gyro() * scale, now);
        }
        if !self.bytes.is_empty() {
            self.board.receive(&self.bytes, now);
        }
        if self.board.deadline().is_some_and(|due| due <= now) {
            self.board.timer(now);
        }
        while let Some(frame) = self.board.poll_frame() {
            match frame {
                Frame::Encoders(encoders) => {
                    self.pilot.odometry(&self.odometer.update(encoders), now)
                }
                Frame::Line(readings) => self.pilot.line(&self.tracker.update(readings), now),
            }
        }
        if self.pilot.deadline().is_some_and(|due| due <= now) {
            self.pilot.timer(now);
        }
        self.ended
            .extend(std::iter::from_fn(|| self.pilot.poll_ended()));
        match self.pilot.poll_output() {
            Some(command) if self.drives_motors => self.robot.set_duty(command.duty),
            Some(command) => self.board.set_motors(command, now),
            None => {}
        }
        self.bytes.clear();
        self.board.poll_transmit(&mut self.bytes);
        self.robot.receive(&self.bytes);
    }
}

/// Checks that no seed's `measure` is above `limit`.
#[track_caller]
pub fn worst(what: &str, limit: f64, seeds: u64, measure: impl Fn(u64) -> f64) {
    let (error, seed) = (0..seeds)
        .map(|seed| (measure(seed), seed))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap();
    println!("{what}: at worst {error:.2} over {seeds} seeds");
    assert!(error <= limit, "{what}: {error} with seed {seed}");
}
