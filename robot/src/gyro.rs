//! Chooses between the turn that the wheels report and the one a gyro felt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A gyro that says nothing for this long is not used.
const QUIET: Duration = Duration::from_millis(100);
/// Wheels that have not ticked for this long are at rest.
const SETTLING: Duration = Duration::from_millis(300);
/// Seconds of rest before the bias counts as known, and the most that it is averaged over.
const BIAS_KNOWN_AFTER: f64 = 0.3;
const BIAS_MEMORY: f64 = 10.0;
/// Disagreement, in rad/s, that is more than noise, and more than a cheap gyro's unlearnt bias.
const SLIP: f64 = 0.05;
const WORST_BIAS: f64 = 0.2;
/// Seconds over which slip is averaged.
const SLIP_MEMORY: f64 = 0.3;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gyro {
    /// The turn that one tick of one wheel makes.
    tick_turn: f64,
    /// The last raw rate and its time.
    latest: Option<(f64, Duration)>,
    /// The raw turn since the last frame, and the time that it is summed up to.
    turn: f64,
    summed_to: Duration,
    /// Samples have covered all the time since the last frame.
    unbroken: bool,
    frame_at: Duration,
    ticked_at: Option<Duration>,
    bias: f64,
    rest_seconds: f64,
    slip: f64,
    /// The wheels have managed without the gyro, and go on doing so until its bias is known.
    joined_late: bool,
}

impl Gyro {
    pub fn new(tick_turn: f64) -> Self {
        Self {
            tick_turn,
            ..Self::default()
        }
    }

    pub fn sample(&mut self, rate: f64, now: Duration) {
        if rate.is_finite() {
            self.sum_to(now);
            self.latest = Some((rate, now));
        }
    }

    /// Forgets the turn so far, because the wheels' share of it is unknown.
    pub fn skip_to(&mut self, now: Duration) {
        self.end_frame(now);
        self.ticked_at = self.ticked_at.and(Some(now));
    }

    /// The best estimate of the turn since the last frame.
    pub fn fuse(&mut self, by_wheels: f64, wheels_still: bool, now: Duration) -> f64 {
        let seconds = now.saturating_sub(self.frame_at).as_secs_f64();
        if !wheels_still {
            self.ticked_at = Some(now);
        }
        let Some(raw) = self.end_frame(now) else {
            self.slip = 0.0;
            self.joined_late |= !wheels_still;
            return by_wheels;
        };
        let by_gyro = raw - self.bias * seconds;
        self.slip += (by_wheels - by_gyro - self.slip * seconds) / (SLIP_MEMORY + seconds);

        if self.is_at_rest() && seconds > 0.0 {
            let slipping = self.slip().1;
            // A turn that the wheels do not see, such as the robot being carried, is no bias. It
            // counts for a little all the same, so that a wrongly learnt bias does not last for ever.
            let weight = if slipping { seconds / 50.0 } else { seconds };
            self.rest_seconds = (self.rest_seconds + weight).min(BIAS_MEMORY);
            self.bias += by_gyro / seconds * (weight / self.rest_seconds).min(1.0);
            return if slipping { by_gyro } else { 0.0 };
        }
        if self.knows_bias() || !self.joined_late {
            by_gyro
        } else {
            by_wheels
        }
    }

    /// The wheels' turn rate less the gyro's, and whether that is more than noise.
    pub fn slip(&self) -> (f64, bool) {
        let learning = !self.knows_bias() && (self.is_at_rest() || self.joined_late);
        let noise = if learning { WORST_BIAS } else { SLIP };
        (
            self.slip,
            self.slip.abs() > noise + 2.0 * self.tick_turn / SLIP_MEMORY,
        )
    }

    fn is_at_rest(&self) -> bool {
        self.ticked_at
            .is_none_or(|ticked| self.frame_at.saturating_sub(ticked) >= SETTLING)
    }

    fn knows_bias(&self) -> bool {
        self.rest_seconds >= BIAS_KNOWN_AFTER
    }

    fn sum_to(&mut self, now: Duration) {
        match self.latest {
            Some((rate, at)) if now.saturating_sub(at) <= QUIET => {
                self.turn += rate * now.saturating_sub(self.summed_to).as_secs_f64();
            }
            _ => self.unbroken = false,
        }
        self.summed_to = self.summed_to.max(now);
    }

    /// The raw turn since the last frame, if the gyro saw all of it.
    fn end_frame(&mut self, now: Duration) -> Option<f64> {
        self.sum_to(now);
        self.frame_at = now;
        let turn = std::mem::take(&mut self.turn);
        std::mem::replace(&mut self.unbroken, true).then_some(turn)
    }
}
