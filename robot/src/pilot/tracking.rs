//! Keeps the real robot with the ideal one.

use serde::{Deserialize, Serialize};

use super::servo::{Demand, Servo};
use super::watchdog::{Trouble, Watchdog};
use super::{EndReason, MotorCommand};
use crate::{Geometry, Motors, Odometry, Protocol, Settings, Wheels};

/// The ideal robot slows once a wheel is this many metres behind, and waits at twice that.
const LEASH: f64 = 0.03;
/// A wheel this many metres from where it should be is out of control.
const OFF_COURSE: f64 = 0.1;
/// Radians steered per metre to the side of a straight course, and the most that is steered.
const STEER_BACK: f64 = 8.0;
const MOST_STEERING: f64 = 0.2;
/// Seconds that a small geared motor takes to follow its duty, and a board's speed loop its target.
const MOTOR_LAG: f64 = 0.06;
const BOARD_LOOP_LAG: f64 = 0.12;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tracking {
    pub geometry: Geometry,
    max_speed: f64,
    acceleration: f64,
    /// The board, not the duty, controls wheel speed.
    board_loop: bool,
    /// The ideal robot's wheel speeds, the share of them that the leash allows, and the last ones.
    speed: Wheels<f64>,
    pace: f64,
    speed_before: Wheels<f64>,
    straight: bool,
    /// How far the ideal robot is ahead, turned to the left, and to the left.
    ahead: f64,
    turned: f64,
    aside: f64,
    measured: Wheels<f64>,
    servos: Wheels<Servo>,
    /// The servos as they were before this motion, whose lessons are void if it goes wrong.
    trusted: Wheels<Servo>,
    watchdogs: Wheels<Watchdog>,
}

impl Tracking {
    pub fn new(settings: &Settings) -> Self {
        let geometry = settings.geometry();
        let servos = geometry
            .tick()
            .map(|tick| Servo::new(settings.tuning.full_speed, tick));
        Self {
            geometry,
            max_speed: settings.max_speed,
            acceleration: settings.acceleration,
            board_loop: settings.motors == Motors::Board
                && settings.protocol == Protocol::RosArduinoBridge,
            speed: Wheels::default(),
            pace: 1.0,
            speed_before: Wheels::default(),
            straight: false,
            ahead: 0.0,
            turned: 0.0,
            aside: 0.0,
            measured: Wheels::default(),
            servos,
            trusted: servos,
            watchdogs: geometry
                .tick()
                .map(|tick| Watchdog::new(settings.tuning.stall_time, tick)),
        }
    }

    /// Starts the ideal robot at the real one's place and speed.
    pub fn begin(&mut self, measured: Wheels<f64>) {
        self.speed = measured.map(|speed| speed.clamp(-self.max_speed, self.max_speed));
        (self.speed_before, self.pace) = (self.speed, 1.0);
        self.servos.as_mut().map(Servo::relax);
        self.trusted = self.servos;
        self.watchdogs.as_mut().map(Watchdog::reset);
        self.forget_lag();
    }

    /// Puts the ideal robot where the real one is.
    pub fn forget_lag(&mut self) {
        (self.ahead, self.turned, self.aside) = (0.0, 0.0, 0.0);
    }

    /// Points the ideal robot `bearing` to the left of the real one.
    pub fn aim(&mut self, bearing: f64) {
        self.turned = bearing;
    }

    pub fn speed(&self) -> Wheels<f64> {
        self.speed
    }

    /// On a `straight` course, drift to the side is steered out too.
    pub fn set_speed(&mut self, speed: Wheels<f64>, straight: bool) {
        (self.speed, self.straight) = (speed, straight);
    }

    /// The fastest that both motors can go with some duty left for steering.
    pub fn top_speed(&self) -> f64 {
        if self.board_loop {
            self.max_speed
        } else {
            self.servos
                .left
                .top_speed()
                .min(self.servos.right.top_speed())
        }
    }

    /// Seconds from something happening to the wheels answering it.
    pub fn reaction_time(&self, interval: f64) -> f64 {
        interval
            + if self.board_loop {
                BOARD_LOOP_LAG
            } else {
                MOTOR_LAG
            }
    }

    /// Takes in one update, and returns how far the ideal robot's wheels rolled meanwhile.
    pub fn observe(
        &mut self,
        last: &Odometry,
        new: &Odometry,
        seconds: f64,
    ) -> Result<Wheels<f64>, EndReason> {
        let ideal = self.speed.scaled(self.pace * seconds);
        let rolled = new.travel.minus(last.travel);
        let onward = if self.straight {
            libm::cos(self.turned)
        } else {
            1.0
        };
        self.ahead += ideal.mean() - rolled.mean() * onward;
        self.turned += self.geometry.turn(ideal) - (new.turned - last.turned);
        self.aside += rolled.mean() * libm::sin(self.turned);
        self.measured = new.speed;
        self.servos
            .as_mut()
            .zip(rolled, |servo, rolled| servo.observe(rolled, seconds));

        let lag = self.lag();
        let seen = rolled
            .zip(lag, |rolled, lag| (rolled, lag))
            .zip(self.servos, |seen, servo| (seen, servo.effort()));
        let troubles = self
            .watchdogs
            .as_mut()
            .zip(seen, |watchdog, ((rolled, lag), effort)| {
                watchdog.check(effort, rolled, lag, seconds)
            });
        let reason = match (troubles.left, troubles.right) {
            (Some(Trouble::Reversed), _) => EndReason::LeftReversed,
            (_, Some(Trouble::Reversed)) => EndReason::RightReversed,
            (Some(Trouble::Stalled), _) => EndReason::LeftStalled,
            (_, Some(Trouble::Stalled)) => EndReason::RightStalled,
            _ if lag.peak()
                > OFF_COURSE + 4.0 * self.geometry.tick().peak() + self.speed.peak() / 2.0 =>
            {
                EndReason::OffCourse
            }
            _ => return Ok(ideal),
        };
        self.servos = self.trusted;
        Err(reason)
    }

    /// Whether both wheels rest at their goal. The longer that has taken, the less exact it must be.
    pub fn has_settled(&self, seconds: f64) -> bool {
        let leeway = 0.0015 * (seconds - 1.5).max(0.0);
        self.servos
            .zip(self.lag(), |servo, lag| servo.rests_within(lag, leeway))
            == Wheels::both(true)
    }

    pub fn command(&mut self, seconds: f64, interval: f64) -> MotorCommand {
        let lag = self.lag();
        let behind = lag.zip(self.speed, |lag, speed| {
            if speed == 0.0 {
                lag.abs()
            } else {
                (lag * speed.signum()).max(0.0)
            }
        });
        let leash = LEASH + 2.0 * self.geometry.tick().peak() + self.speed.peak() * interval;
        self.pace = (2.0 - behind.peak() / leash).clamp(0.0, 1.0);
        let paced = self.speed.scaled(self.pace);
        let acceleration = self
            .speed
            .minus(std::mem::replace(&mut self.speed_before, self.speed))
            .scaled(self.pace / interval)
            .limited(self.acceleration);
        // A board's loop at full duty cannot steer, so it is not asked to make up much lost ground.
        let forgiven = if self.board_loop {
            self.ahead - self.ahead.clamp(-LEASH / 3.0, LEASH / 3.0)
        } else {
            0.0
        };

        let reaction = self.reaction_time(interval);
        let demand = |pick: fn(Wheels<f64>) -> f64| Demand {
            speed: pick(paced),
            lead: pick(acceleration) * (reaction - interval),
            lag: pick(lag) - forgiven,
            measured: pick(self.measured),
            stiffness: 0.55 / reaction,
            damping: 0.7 * MOTOR_LAG / reaction,
            seconds,
        };
        let demands = Wheels::new(demand(|wheels| wheels.left), demand(|wheels| wheels.right));
        let duty = self.servos.as_mut().zip(demands, |servo, demand| {
            servo.control(demand, !self.board_loop)
        });
        // Scaled together, so that a motor at its limit costs speed and not direction.
        let limited = duty.peak() > 1.0;
        let duty = duty.limited(1.0);
        self.servos.as_mut().zip(duty, |servo, duty| {
            servo.note_limit(limited.then_some(duty))
        });
        let speed = self.servos.map(|servo| servo.effort());
        MotorCommand {
            duty,
            speed: speed.limited(self.max_speed),
        }
    }

    /// How far each wheel must roll to catch up.
    fn lag(&self) -> Wheels<f64> {
        let steering = if self.straight {
            (STEER_BACK * self.aside).clamp(-MOST_STEERING, MOST_STEERING)
                * self.speed.mean().signum()
        } else {
            0.0
        };
        self.geometry.wheels(self.ahead, self.turned + steering)
    }
}
