//! Growing, jittered delays between attempts.

use std::time::Duration;

/// Delays that double from a minimum to a maximum.
///
/// Each is shortened at random by up to a half, so that a fleet does not retry in step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    min: Duration,
    max: Duration,
    next: Duration,
}

impl Backoff {
    /// Delays from about `min` up to `max`.
    pub const fn new(min: Duration, max: Duration) -> Self {
        Self {
            min,
            max,
            next: min,
        }
    }

    /// The delay before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next.min(self.max);
        // A minimum of zero would never grow.
        self.next = delay.saturating_mul(2).max(Duration::from_millis(1));
        delay.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    /// Starts again from the minimum, after a success.
    pub fn reset(&mut self) {
        self.next = self.min;
    }
}
