//! Motions in, motor commands out.
//!
//! A `Plan` moves an ideal robot within the limits. `Tracking` measures how far the real one is
//! behind it, a `Servo` per wheel closes that gap, and a `Watchdog` per wheel gives up when it cannot.

mod motion;
mod plan;
mod servo;
mod tracking;
mod watchdog;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use motion::{EndReason, Ended, Motion, MotorCommand, Refusal};

use crate::board::patience;
use crate::{Line, Motors, Odometry, Settings};
use plan::{Plan, Senses};
use tracking::Tracking;

const DRIVE_LAPSE: Duration = Duration::from_millis(500);
/// Well inside a board's motor timeout, so that one lost command does no harm.
const REPEAT: Duration = Duration::from_millis(110);

/// Runs one motion at a time. After any call that takes `now`, drain [`Pilot::poll_output`] and
/// [`Pilot::poll_ended`] and read [`Pilot::deadline`] again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pilot {
    settings: Settings,
    odometry: Option<Odometry>,
    line: Option<Line>,
    /// The usual seconds between odometry updates.
    interval: f64,
    tracking: Tracking,
    active: Option<Active>,
    command: MotorCommand,
    /// When `command` was last put out, and whether it has yet to be taken.
    commanded: Duration,
    output_waits: bool,
    #[serde(skip)]
    ended: VecDeque<Ended>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Active {
    motion: Motion,
    tag: u64,
    plan: Plan,
    lapses: Option<Duration>,
}

impl Pilot {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            odometry: None,
            line: None,
            interval: settings.report_period().as_secs_f64(),
            tracking: Tracking::new(settings),
            active: None,
            command: MotorCommand::STOP,
            commanded: Duration::ZERO,
            output_waits: false,
            ended: VecDeque::new(),
        }
    }

    /// Replaces the current motion. A `Drive` that renews a `Drive` takes over its tag and ends nothing.
    pub fn start(&mut self, motion: Motion, tag: u64, now: Duration) -> Result<(), Refusal> {
        self.timer(now);
        let wheel_speed = motion.wheel_speed(&self.settings)?;
        let odometry = self.check_ready(motion, now)?;
        let is_drive = |motion| matches!(motion, Motion::Drive { .. });
        match self.active.as_ref().map(|active| active.motion) {
            Some(old) if is_drive(old) && is_drive(motion) => {}
            Some(_) => {
                self.end(EndReason::Replaced);
                self.tracking.forget_lag();
            }
            None => {
                self.tracking.begin(odometry.speed);
                self.commanded = now;
            }
        }
        let plan = Plan::new(motion, wheel_speed, &self.settings);
        self.active = Some(Active {
            motion,
            tag,
            plan,
            lapses: is_drive(motion).then(|| now + DRIVE_LAPSE),
        });
        Ok(())
    }

    /// Sets the motors to zero at once, whether or not a motion is running.
    pub fn stop(&mut self, reason: EndReason, now: Duration) {
        self.end(reason);
        self.put_out(MotorCommand::STOP, now);
    }

    pub fn odometry(&mut self, odometry: &Odometry, now: Duration) {
        // Before the new reading counts: a motion must not resume after a pause in which it should have ended.
        self.timer(now);
        let Some(last) = self.odometry.replace(*odometry) else {
            return;
        };
        let seconds = odometry
            .board_time
            .saturating_sub(last.board_time)
            .as_secs_f64();
        if seconds > 0.0 {
            self.interval += (seconds.min(2.0 * self.interval) - self.interval) / 4.0;
        }
        let line = self.fresh_line(now);
        let Some(Active { motion, plan, .. }) = &mut self.active else {
            return;
        };
        let step = if last.baselines != odometry.baselines {
            Err(EndReason::BoardReset)
        } else if last.poses_set != odometry.poses_set && matches!(motion, Motion::Goto { .. }) {
            Err(EndReason::PoseSet)
        } else if seconds > 0.0 {
            let senses = Senses {
                pose: odometry.pose(),
                line,
                seconds,
                interval: self.interval,
            };
            self.tracking
                .observe(&last, odometry, seconds)
                .and_then(|advanced| plan.step(advanced, &senses, &mut self.tracking))
        } else {
            return;
        };
        match step {
            Ok(()) => {
                let command = self.tracking.command(seconds, self.interval);
                self.put_out(command, now);
            }
            Err(reason) => self.stop(reason, now),
        }
        self.timer(now);
    }

    pub fn line(&mut self, line: &Line, _now: Duration) {
        self.line = Some(*line);
    }

    /// Does whatever is due. Calling early is harmless.
    pub fn timer(&mut self, now: Duration) {
        let Some(active) = &self.active else { return };
        if active.lapses.is_some_and(|lapses| now >= lapses) {
            self.stop(EndReason::Lapsed, now);
        } else if self.fresh_odometry(now).is_none() {
            self.stop(EndReason::StaleOdometry, now);
        } else if now >= self.commanded + REPEAT {
            self.put_out(self.command, now);
        }
    }

    /// When to call [`Pilot::timer`] next. There is no deadline at rest.
    pub fn deadline(&self) -> Option<Duration> {
        let lapses = self.active.as_ref()?.lapses;
        let stale = self.stale_at(self.odometry?.received);
        Some(
            stale
                .min(self.commanded + REPEAT)
                .min(lapses.unwrap_or(Duration::MAX)),
        )
    }

    /// The running motion and its tag.
    pub fn current(&self) -> Option<(Motion, u64)> {
        self.active
            .as_ref()
            .map(|active| (active.motion, active.tag))
    }

    /// The newest motor command, if it has not been taken yet.
    pub fn poll_output(&mut self) -> Option<MotorCommand> {
        std::mem::take(&mut self.output_waits).then_some(self.command)
    }

    pub fn poll_ended(&mut self) -> Option<Ended> {
        self.ended.pop_front()
    }

    fn check_ready(&self, motion: Motion, now: Duration) -> Result<Odometry, Refusal> {
        if self.settings.motors == Motors::None {
            return Err(Refusal::NoMotors);
        }
        let odometry = self.fresh_odometry(now).ok_or(Refusal::NoOdometry)?;
        match motion {
            Motion::FollowLine { .. }
                if self.fresh_line(now).ok_or(Refusal::NoLineSensor)?.lost =>
            {
                Err(Refusal::NoLine)
            }
            Motion::Goto { x, y, .. }
                if libm::hypot(x - odometry.x, y - odometry.y) > motion::FARTHEST =>
            {
                Err(Refusal::TooLarge {
                    name: "the distance to that point",
                    high: motion::FARTHEST,
                })
            }
            _ => Ok(odometry),
        }
    }

    fn end(&mut self, reason: EndReason) {
        if let Some(Active { motion, tag, .. }) = self.active.take() {
            self.ended.push_back(Ended {
                motion: motion.name(),
                reason,
                tag,
            });
        }
    }

    fn put_out(&mut self, command: MotorCommand, now: Duration) {
        (self.command, self.commanded, self.output_waits) = (command, now, true);
    }

    fn stale_at(&self, received: Duration) -> Duration {
        received + patience(self.settings.report_period())
    }

    fn fresh_odometry(&self, now: Duration) -> Option<Odometry> {
        self.odometry
            .filter(|odometry| now < self.stale_at(odometry.received))
    }

    fn fresh_line(&self, now: Duration) -> Option<Line> {
        self.line.filter(|line| now < self.stale_at(line.received))
    }
}
