//! Finds the duty for one wheel, learning its motor as it goes.
//!
//! The motor is taken to need `duty = dead_zone + gain × speed`. Any lasting need for correction
//! is an error in those two, so it is moved into them: into the dead zone at a crawl, and into
//! the gain at speed. Corrections pass through the same gain, which suits them to any motor.

use serde::{Deserialize, Serialize};

/// The speed, in m/s, at which dead zone and gain share a lesson equally.
const CRAWL: f64 = 0.04;
/// Duty per second that is added while the wheel will not start.
const BREAKAWAY: f64 = 0.5;
/// The most speed, in m/s, that a wheel at rest is given to make up its lag.
const CATCH_UP: f64 = 0.1;
const LARGEST_DEAD_ZONE: f64 = 0.7;
/// How many times stronger or weaker than the first guess a motor may prove.
const GAIN_RANGE: f64 = 12.0;

/// What is asked of a wheel at one update.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub speed: f64,
    /// Extra speed to ask for, so that a lagging motor keeps up with the acceleration.
    pub lead: f64,
    /// Metres that the wheel is behind.
    pub lag: f64,
    pub measured: f64,
    /// Extra speed per metre of lag.
    pub stiffness: f64,
    /// The share of a speed error that is corrected directly.
    pub damping: f64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Servo {
    first_gain: f64,
    gain: f64,
    dead_zone: f64,
    /// A lag, in metres, too small to correct at rest.
    tolerance: f64,
    /// Seconds since the last tick.
    still: f64,
    /// Extra duty that builds up while the wheel will not start.
    push: f64,
    /// Metres rolled so far.
    experience: f64,
    /// The speed last wanted, and the same with corrections.
    speed: f64,
    effort: f64,
    /// The duty last applied, if a motor was at its limit.
    limited_to: Option<f64>,
}

impl Servo {
    pub fn new(full_speed: f64, tick: f64) -> Self {
        let gain = 1.0 / full_speed;
        Self {
            first_gain: gain,
            gain,
            dead_zone: 0.03,
            tolerance: (0.75 * tick).max(0.0003),
            still: 0.0,
            push: 0.0,
            experience: 0.0,
            speed: 0.0,
            effort: 0.0,
            limited_to: None,
        }
    }

    /// The speed last asked of the motor, corrections included.
    pub fn effort(&self) -> f64 {
        self.effort
    }

    /// Forgets a push that came to nothing.
    pub fn relax(&mut self) {
        self.push = 0.0;
    }

    pub fn top_speed(&self) -> f64 {
        (0.95 - self.dead_zone) / self.gain
    }

    pub fn rests_within(&self, lag: f64, leeway: f64) -> bool {
        lag.abs() <= self.tolerance + leeway
            && (self.still >= 0.08 || leeway > 0.0 && self.effort.abs() < 0.02)
    }

    pub fn observe(&mut self, rolled: f64, seconds: f64) {
        self.still += seconds;
        if rolled != 0.0 {
            // The first push that works measures the dead zone. A later large one met an obstacle.
            self.dead_zone += if self.experience < 0.05 {
                self.push
            } else {
                self.push.min(0.03)
            };
            self.experience += rolled.abs();
            (self.still, self.push) = (0.0, 0.0);
        }
    }

    /// Returns the duty. Nothing is learnt unless that duty `drives` the motor.
    pub fn control(&mut self, demand: Demand, drives: bool) -> f64 {
        let Demand {
            speed,
            lead,
            lag,
            measured,
            stiffness,
            damping,
            seconds,
        } = demand;
        if speed == 0.0 && lag.abs() <= self.tolerance {
            (self.speed, self.effort, self.push) = (0.0, 0.0, 0.0);
            return 0.0;
        }
        // Bounded, so that a wheel that was held does not race to catch up.
        let most = CATCH_UP + speed.abs() / 2.0;
        let correction = (stiffness * lag).clamp(-most, most);
        let effort = speed + lead + correction + damping * (self.speed - measured);
        let overshot = speed == 0.0 && effort * self.effort < 0.0;
        let stuck = self.still > 0.0
            && lag.abs() > 2.0 * self.tolerance * f64::from(speed != 0.0)
            && self.still * effort.abs() > self.tolerance / 2.0;
        (self.speed, self.effort) = (speed, effort);
        if stuck {
            let urgency = if drives {
                (effort.abs() / 0.02).clamp(0.2, 1.0)
            } else {
                1.0
            };
            self.push = (self.push + BREAKAWAY * urgency * seconds).min(LARGEST_DEAD_ZONE);
        }
        if !drives {
            // A board's speed loop has no duty to push with, so it is asked for more speed.
            self.effort += (0.4 * self.push).min(0.1).copysign(effort);
        } else if overshot {
            self.dead_zone *= 0.9;
        } else if speed != 0.0 && !stuck {
            // At the limit a correction has no effect and so proves nothing, but the speed reached does.
            let missing = match self.limited_to {
                Some(duty) => duty.abs() - self.dead_zone - self.gain * measured.abs(),
                None => self.gain * correction * speed.signum(),
            };
            self.learn(speed.abs(), missing * (stiffness / 4.0 * seconds).min(0.5));
        }
        self.dead_zone = self.dead_zone.clamp(0.0, LARGEST_DEAD_ZONE);
        (self.dead_zone + self.push) * (self.effort / 0.001).clamp(-1.0, 1.0)
            + self.gain * self.effort
    }

    pub fn note_limit(&mut self, limited_to: Option<f64>) {
        self.limited_to = limited_to;
    }

    /// Makes the model ask for `more` duty at this speed.
    fn learn(&mut self, speed: f64, more: f64) {
        let share = more / (CRAWL * CRAWL + speed * speed);
        self.dead_zone += share * CRAWL * CRAWL;
        self.gain = (self.gain + share * speed)
            .clamp(self.first_gain / GAIN_RANGE, self.first_gain * GAIN_RANGE);
    }
}
