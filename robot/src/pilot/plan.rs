//! Moves an ideal robot through a motion, within the limits on speed and acceleration.

use serde::{Deserialize, Serialize};

use super::tracking::Tracking;
use super::{EndReason, Motion};
use crate::{Line, Pose, Settings, Tuning, Wheels, wrap_angle};

/// A `goto` this close to its point, in metres, does not turn to face it.
const THERE: f64 = 0.004;
/// How far, in metres, the robot looks for a lost line. It bridges crossings and small gaps.
const LINE_SEARCH: f64 = 0.06;
/// Seconds that a robot may hunt about its goal.
const LONGEST_SETTLING: f64 = 6.0;

/// What is known at one odometry update.
pub(super) struct Senses {
    pub pose: Pose,
    pub line: Option<Line>,
    /// Seconds since the last update, and the likely seconds to the next.
    pub seconds: f64,
    pub interval: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    motion: Motion,
    /// The faster wheel's cruising speed.
    speed: f64,
    max_speed: f64,
    acceleration: f64,
    tuning: Tuning,
    legs_begun: u8,
    phase: Phase,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Phase {
    /// About to begin the next leg, once any movement that does not suit it has been braked.
    Between,
    /// The wheels keep the ratio `shape`, whose peak is 1, while the faster one rolls `remaining`.
    Leg {
        shape: Wheels<f64>,
        remaining: f64,
    },
    Following {
        remaining: f64,
        lost_for: f64,
    },
    /// The ideal robot has arrived, so many seconds ago, and the real one is catching up.
    Settling(f64),
}

impl Plan {
    pub fn new(motion: Motion, speed: f64, settings: &Settings) -> Self {
        let phase = match motion {
            Motion::FollowLine { distance, .. } => Phase::Following {
                // As good as endless, and unlike infinity it can be written as JSON.
                remaining: distance.unwrap_or(1e300),
                lost_for: 0.0,
            },
            _ => Phase::Between,
        };
        let Settings {
            max_speed,
            acceleration,
            tuning,
            ..
        } = *settings;
        Self {
            motion,
            speed,
            max_speed,
            acceleration,
            tuning,
            legs_begun: 0,
            phase,
        }
    }

    /// Sets the ideal robot's next speeds, given what its wheels have just `advanced`.
    pub fn step(
        &mut self,
        advanced: Wheels<f64>,
        senses: &Senses,
        tracking: &mut Tracking,
    ) -> Result<(), EndReason> {
        if let Motion::Drive { linear, angular } = self.motion {
            self.drive(tracking.geometry.wheels(linear, angular), senses, tracking);
            return Ok(());
        }
        match self.phase {
            Phase::Between => self.begin_leg(senses, tracking)?,
            Phase::Leg { shape, remaining } => {
                self.roll(shape, remaining - along(shape, advanced), senses, tracking)
            }
            Phase::Following {
                remaining,
                lost_for,
            } => {
                let line = senses.line.ok_or(EndReason::LineLost)?;
                let lost_for = if line.lost {
                    lost_for + advanced.peak()
                } else {
                    0.0
                };
                if lost_for > LINE_SEARCH {
                    return Err(EndReason::LineLost);
                }
                self.phase = Phase::Following {
                    remaining: remaining - advanced.mean(),
                    lost_for,
                };
                self.follow(line, remaining - advanced.mean(), senses, tracking);
            }
            Phase::Settling(seconds) if tracking.has_settled(seconds) => {
                self.begin_leg(senses, tracking)?
            }
            Phase::Settling(seconds) if seconds > LONGEST_SETTLING => {
                return Err(EndReason::OffCourse);
            }
            Phase::Settling(seconds) => self.phase = Phase::Settling(seconds + senses.seconds),
        }
        Ok(())
    }

    /// Ramps towards wheel speeds, both wheels arriving together.
    fn drive(&self, target: Wheels<f64>, senses: &Senses, tracking: &mut Tracking) {
        let target = target.limited(tracking.top_speed());
        let excess = tracking.speed().minus(target);
        let speed = tracking
            .speed()
            .minus(excess.limited(self.acceleration * senses.interval));
        tracking.set_speed(speed, false);
        if speed.peak() == 0.0 {
            tracking.forget_lag();
        }
    }

    fn begin_leg(&mut self, senses: &Senses, tracking: &mut Tracking) -> Result<(), EndReason> {
        self.phase = Phase::Between;
        let (advance, turn) = self.next_leg(senses.pose).ok_or(EndReason::Done)?;
        let travel = tracking.geometry.wheels(advance, turn);
        let remaining = travel.peak();
        let shape = if remaining > 0.0 {
            travel.map(|travel| travel / remaining)
        } else {
            Wheels::both(1.0)
        };

        let speed = tracking.speed();
        let suits = if matches!(self.motion, Motion::Goto { .. }) {
            Wheels::both(0.0)
        } else {
            shape.scaled(along(shape, speed))
        };
        if speed.minus(suits).peak() > self.acceleration * senses.interval {
            self.drive(Wheels::both(0.0), senses, tracking);
            return Ok(());
        }
        self.legs_begun += 1;
        tracking.forget_lag();
        if let (Motion::Goto { x, y, .. }, true) = (self.motion, advance != 0.0) {
            let Pose {
                x: ahead, y: aside, ..
            } = senses.pose.sees(Pose::new(x, y, 0.0));
            tracking.aim(libm::atan2(aside, ahead));
        }
        self.roll(shape, remaining, senses, tracking);
        Ok(())
    }

    /// How far the next leg advances and turns.
    fn next_leg(&self, pose: Pose) -> Option<(f64, f64)> {
        match (self.motion, self.legs_begun) {
            (Motion::Move { distance, .. }, 0) => Some((distance, 0.0)),
            (Motion::Turn { angle, .. }, 0) => Some((0.0, angle)),
            (Motion::Arc { radius, angle, .. }, 0) => Some((radius * angle.abs(), angle)),
            (Motion::Goto { x, y, .. }, leg @ (0 | 1)) => {
                let point = pose.sees(Pose::new(x, y, 0.0));
                let (distance, bearing) =
                    (libm::hypot(point.x, point.y), libm::atan2(point.y, point.x));
                Some(match leg {
                    _ if distance < THERE => (0.0, 0.0),
                    0 => (0.0, bearing),
                    _ => (distance, 0.0),
                })
            }
            (Motion::Goto { heading, .. }, 2) => Some((0.0, wrap_angle(heading? - pose.heading))),
            _ => None,
        }
    }

    fn roll(
        &mut self,
        shape: Wheels<f64>,
        remaining: f64,
        senses: &Senses,
        tracking: &mut Tracking,
    ) {
        let cruise = self.speed.min(tracking.top_speed());
        let speed = self.approach(
            along(shape, tracking.speed()),
            cruise,
            remaining,
            senses.interval,
        );
        self.phase = if speed.is_some() {
            Phase::Leg { shape, remaining }
        } else {
            Phase::Settling(0.0)
        };
        tracking.set_speed(
            shape.scaled(speed.unwrap_or(0.0)),
            speed.is_some() && shape.left == shape.right,
        );
    }

    /// Steers along the circle that passes through the line where the sensors see it.
    fn follow(&mut self, line: Line, remaining: f64, senses: &Senses, tracking: &mut Tracking) {
        let Tuning {
            line_sensor_ahead: ahead,
            line_sensor_spacing: spacing,
            ..
        } = self.tuning;
        let aside = line.position * spacing;
        let shape = tracking
            .geometry
            .wheels(1.0, 2.0 * aside / (ahead * ahead + aside * aside));
        // Any faster, and the robot would cover half its view ahead before its steering took effect.
        let steerable = ahead / (2.0 * (tracking.reaction_time(senses.interval) + senses.interval));
        let wheel_limit = self.max_speed.min(tracking.top_speed());
        let cruise = self.speed.min(steerable).min(wheel_limit / shape.peak());
        let speed = self.approach(tracking.speed().mean(), cruise, remaining, senses.interval);
        tracking.set_speed(
            shape.scaled(speed.unwrap_or(0.0)).limited(self.max_speed),
            false,
        );
        if speed.is_none() {
            self.phase = Phase::Settling(0.0);
        }
    }

    /// The next speed on the quickest way to rest at `remaining`, or `None` on arrival.
    fn approach(&self, speed: f64, cruise: f64, remaining: f64, interval: f64) -> Option<f64> {
        let step = self.acceleration * interval;
        if remaining.abs() < 2e-5 && speed.abs() <= 2.0 * step {
            return None;
        }
        let stoppable =
            (step * step / 4.0 + 2.0 * self.acceleration * remaining.abs()).sqrt() - step / 2.0;
        let wanted = cruise
            .min(stoppable)
            .min(remaining.abs() / interval)
            .copysign(remaining);
        Some(wanted.clamp(speed - step, speed + step))
    }
}

/// How many times `shape` best fits into `wheels`.
fn along(shape: Wheels<f64>, wheels: Wheels<f64>) -> f64 {
    let dot = |other| shape.zip(other, |a, b: f64| a * b).mean();
    dot(wheels) / dot(shape)
}
