//! Motions in, motor commands out.

mod motion;

use std::collections::VecDeque;
use std::time::Duration;

pub use motion::{EndReason, Ended, Motion, MotorCommand, Refusal};

use crate::board::patience;
use crate::{Line, Motors, Odometry, Settings, Wheels};

const DRIVE_LAPSE: Duration = Duration::from_millis(500);
/// Well inside a board's motor timeout, so that one lost command does no harm.
const REPEAT: Duration = Duration::from_millis(110);

/// Runs one motion at a time. After any call that takes `now`, drain [`Pilot::poll_output`] and
/// [`Pilot::poll_ended`] and read [`Pilot::deadline`] again.
pub struct Pilot {
    settings: Settings,
    odometry: Option<Odometry>,
    line: Option<Line>,
    active: Option<Active>,
    output: Option<MotorCommand>,
    ended: VecDeque<Ended>,
}

struct Active {
    motion: Motion,
    tag: u64,
    target: Wheels<f64>,
    lapses: Duration,
    repeats: Duration,
    command: MotorCommand,
    lag: Wheels<f64>,
}

impl Pilot {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            odometry: None,
            line: None,
            active: None,
            output: None,
            ended: VecDeque::new(),
        }
    }

    /// Replaces the current motion. A `Drive` that renews a `Drive` takes over its tag and ends nothing.
    pub fn start(&mut self, motion: Motion, tag: u64, now: Duration) -> Result<(), Refusal> {
        let Motion::Drive { linear, angular } = motion;
        if let Some((name, _)) = [("linear", linear), ("angular", angular)]
            .into_iter()
            .find(|(_, value)| !value.is_finite())
        {
            return Err(Refusal::NotFinite(name));
        }
        let target = self.settings.geometry().wheels(linear, angular);
        if target.peak() > self.settings.max_speed {
            return Err(Refusal::Overspeed {
                needed: target.peak(),
                limit: self.settings.max_speed,
            });
        }
        if self.settings.motors == Motors::None {
            return Err(Refusal::NoMotors);
        }
        if self.stale_at().is_none_or(|stale| now >= stale) {
            return Err(Refusal::NoOdometry);
        }
        let (command, lag) = self
            .active
            .take()
            .map(|old| (old.command, old.lag))
            .unwrap_or_default();
        self.active = Some(Active {
            motion,
            tag,
            target,
            lapses: now + DRIVE_LAPSE,
            repeats: now + REPEAT,
            command,
            lag,
        });
        Ok(())
    }

    /// Sets the motors to zero at once, whether or not a motion is running.
    pub fn stop(&mut self, reason: EndReason, _now: Duration) {
        self.output = Some(MotorCommand::STOP);
        if let Some(Active { motion, tag, .. }) = self.active.take() {
            self.ended.push_back(Ended {
                motion: motion.name(),
                reason,
                tag,
            });
        }
    }

    pub fn odometry(&mut self, odometry: &Odometry, now: Duration) {
        let last = self.odometry.replace(*odometry);
        self.timer(now);
        let (Some(last), Some(active)) = (last, &mut self.active) else {
            return;
        };
        if last.baselines != odometry.baselines {
            return self.stop(EndReason::BoardReset, now);
        }
        let seconds = odometry
            .board_time
            .saturating_sub(last.board_time)
            .as_secs_f64();
        let step = self.settings.acceleration * seconds;
        let speed = active.command.speed.zip(active.target, |speed, target| {
            speed + (target - speed).clamp(-step, step)
        });
        let behind = speed
            .scaled(seconds)
            .minus(odometry.travel.minus(last.travel));
        active.lag = active
            .lag
            .zip(behind, |lag, behind| (lag + behind).clamp(-0.1, 0.1));
        let duty = speed.zip(active.lag, |speed, lag| {
            ((speed + 5.0 * lag) / self.settings.tuning.full_speed).clamp(-1.0, 1.0)
        });
        active.command = MotorCommand { duty, speed };
        active.repeats = now + REPEAT;
        self.output = Some(active.command);
    }

    pub fn line(&mut self, line: &Line, _now: Duration) {
        self.line = Some(*line);
    }

    /// Does whatever is due. Calling early is harmless.
    pub fn timer(&mut self, now: Duration) {
        let stale = self.stale_at().is_none_or(|stale| now >= stale);
        let Some(active) = &mut self.active else {
            return;
        };
        if now >= active.lapses {
            self.stop(EndReason::Lapsed, now);
        } else if stale {
            self.stop(EndReason::StaleOdometry, now);
        } else if now >= active.repeats {
            active.repeats = now + REPEAT;
            self.output = Some(active.command);
        }
    }

    /// When to call [`Pilot::timer`] next. There is no deadline at rest.
    pub fn deadline(&self) -> Option<Duration> {
        let active = self.active.as_ref()?;
        Some(active.lapses.min(active.repeats).min(self.stale_at()?))
    }

    /// The running motion and its tag.
    pub fn current(&self) -> Option<(Motion, u64)> {
        self.active
            .as_ref()
            .map(|active| (active.motion, active.tag))
    }

    /// The newest motor command that has not been taken yet.
    pub fn poll_output(&mut self) -> Option<MotorCommand> {
        self.output.take()
    }

    pub fn poll_ended(&mut self) -> Option<Ended> {
        self.ended.pop_front()
    }

    fn stale_at(&self) -> Option<Duration> {
        Some(self.odometry?.received + patience(self.settings.report_period()))
    }
}
