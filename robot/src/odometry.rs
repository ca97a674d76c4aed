//! Encoder counts in, pose out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::gyro::Gyro;
use crate::{Encoders, Geometry, Pose, Settings, Wheels, wrap_angle};

/// Speeds are taken over at least this long, since one fast frame holds too few ticks.
const SPEED_WINDOW: Duration = Duration::from_millis(40);
const HISTORY: usize = 8;

/// Where the robot is and how it moves, after one encoder frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Odometry {
    pub x: f64,
    pub y: f64,
    pub heading: f64,
    pub linear: f64,
    pub angular: f64,
    /// The length of the path so far. Reversing adds to it.
    pub distance: f64,
    /// Each wheel's speed, in m/s.
    pub speed: Wheels<f64>,
    /// Each wheel's signed travel so far. Neither `set_pose` nor a board reset changes it.
    pub travel: Wheels<f64>,
    /// The sum of all turns so far, unwrapped and just as continuous.
    pub turned: f64,
    /// How much faster the wheels say the robot turns than the gyro does, in rad/s. Zero without a gyro.
    pub slip: f64,
    /// The wheels and the gyro disagree by more than their noise.
    pub slipping: bool,
    /// Board time over all frames so far. It stands still across a new baseline.
    pub board_time: Duration,
    pub received: Duration,
    /// How many baselines have been taken. Movement just before each one went unseen.
    pub baselines: u32,
    /// How many times the pose has been set.
    pub poses_set: u32,
}

impl Odometry {
    pub fn pose(&self) -> Pose {
        Pose::new(self.x, self.y, self.heading)
    }

    fn place(&mut self, pose: Pose) {
        Pose {
            x: self.x,
            y: self.y,
            heading: self.heading,
        } = pose;
    }
}

/// Integrates encoder frames, and a gyro if there is one. Cloning it allocates nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Odometer {
    geometry: Geometry,
    last: Option<Encoders>,
    current: Odometry,
    /// Recent frames, newest first.
    history: [Mark; HISTORY],
    gyro: Gyro,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Mark {
    board_time: Duration,
    travel: Wheels<f64>,
    turned: f64,
}

impl Odometer {
    pub fn new(settings: &Settings) -> Self {
        let geometry = settings.geometry();
        Self {
            geometry,
            last: None,
            current: Odometry::default(),
            history: [Mark::default(); HISTORY],
            gyro: Gyro::new(geometry.tick().peak() / geometry.track),
        }
    }

    /// The latest result.
    pub fn current(&self) -> Odometry {
        self.current
    }

    pub fn update(&mut self, frame: Encoders) -> Odometry {
        self.current.received = frame.received;
        match self.last.replace(frame) {
            Some(last) if last.epoch == frame.epoch && last.board_time <= frame.board_time => {
                self.advance(last, frame)
            }
            _ => self.take_baseline(),
        }
        self.current
    }

    /// Moves the pose, and nothing else. A pose that is not finite is ignored.
    pub fn set_pose(&mut self, pose: Pose) -> Odometry {
        if [pose.x, pose.y, pose.heading]
            .iter()
            .all(|value| value.is_finite())
        {
            self.current.place(Pose {
                heading: wrap_angle(pose.heading),
                ..pose
            });
            self.current.poses_set = self.current.poses_set.wrapping_add(1);
        }
        self.current
    }

    /// Takes one raw gyro sample, in rad/s counter-clockwise. It shows in the next update.
    pub fn gyro(&mut self, rate: f64, now: Duration) {
        self.gyro.sample(rate, now);
    }

    fn take_baseline(&mut self) {
        self.current = Odometry {
            linear: 0.0,
            angular: 0.0,
            speed: Wheels::both(0.0),
            baselines: self.current.baselines.wrapping_add(1),
            ..self.current
        };
        self.history = [self.mark(); HISTORY];
        self.gyro.skip_to(self.current.received);
    }

    fn advance(&mut self, last: Encoders, frame: Encoders) {
        let ticks = frame.counts.zip(last.counts, i32::wrapping_sub);
        let rolled = ticks.zip(self.geometry.tick(), |ticks, tick| f64::from(ticks) * tick);
        let turn = self.gyro.fuse(
            self.geometry.turn(rolled),
            ticks == Wheels::both(0),
            frame.received,
        );

        let now = &mut self.current;
        now.place(now.pose().after_arc(rolled.mean(), turn));
        now.distance += rolled.mean().abs();
        now.travel = now.travel.zip(rolled, |total, step| total + step);
        now.turned += turn;
        now.board_time = now
            .board_time
            .saturating_add(frame.board_time - last.board_time);
        (now.slip, now.slipping) = self.gyro.slip();

        let old_enough = |mark: &&Mark| now.board_time - mark.board_time >= SPEED_WINDOW;
        let from = self
            .history
            .iter()
            .find(old_enough)
            .unwrap_or(&self.history[HISTORY - 1]);
        let seconds = (now.board_time - from.board_time).as_secs_f64();
        if seconds > 0.0 {
            now.speed = now.travel.minus(from.travel).scaled(1.0 / seconds);
            now.linear = now.speed.mean();
            now.angular = (now.turned - from.turned) / seconds;
        }
        self.history.rotate_right(1);
        self.history[0] = self.mark();
    }

    fn mark(&self) -> Mark {
        let Odometry {
            board_time,
            travel,
            turned,
            ..
        } = self.current;
        Mark {
            board_time,
            travel,
            turned,
        }
    }
}
