//! Whether wheels could have made a change in the counts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Settings, Wheels};

/// Limits on counts, in the board's own channel order.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Reach {
    ticks_per_metre: f64,
    top_speed: f64,
}

/// The last counts that were believed, and how fast they were changing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Trend {
    counts: Wheels<i32>,
    ticks_per_second: Wheels<f64>,
    /// The largest recent surprise, once there has been a step to judge by.
    roughness: Option<f64>,
}

impl Trend {
    pub fn at_rest(counts: Wheels<i32>) -> Self {
        Self {
            counts,
            ticks_per_second: Wheels::both(0.0),
            roughness: None,
        }
    }

    pub fn then(self, counts: Wheels<i32>, elapsed: Duration) -> Self {
        let seconds = elapsed.as_secs_f64().max(0.001);
        Self {
            counts,
            ticks_per_second: self.step(counts).scaled(1.0 / seconds),
            roughness: Some(
                self.surprise(counts, elapsed)
                    .peak()
                    .max(0.8 * self.roughness.unwrap_or(0.0)),
            ),
        }
    }

    /// How many ticks each count is from where steady wheels would have put it.
    fn surprise(self, counts: Wheels<i32>, elapsed: Duration) -> Wheels<f64> {
        self.step(counts)
            .minus(self.ticks_per_second.scaled(elapsed.as_secs_f64()))
            .map(f64::abs)
    }

    fn step(self, counts: Wheels<i32>) -> Wheels<f64> {
        counts.zip(self.counts, |new, old| f64::from(new.wrapping_sub(old)))
    }
}

impl Reach {
    pub fn new(settings: &Settings) -> Self {
        Self {
            ticks_per_metre: 1.0 / settings.geometry().tick().mean(),
            // Far above `max_speed`, because people push robots and spin their wheels by hand.
            top_speed: (4.0 * settings.max_speed).max(10.0),
        }
    }

    pub fn is_possible(self, from: Trend, counts: Wheels<i32>, elapsed: Duration) -> bool {
        from.step(counts).peak()
            <= self.top_speed * elapsed.as_secs_f64() * self.ticks_per_metre + self.slack()
    }

    /// Whether the counts are so near the trend that believing them cannot make the pose leap.
    pub fn is_smooth(self, from: Trend, counts: Wheels<i32>, elapsed: Duration) -> bool {
        from.surprise(counts, elapsed).peak() <= self.slack()
    }

    /// Whether one count alone has jumped out of a calm trend, as a damaged byte makes it do.
    pub fn is_spike(self, from: Trend, counts: Wheels<i32>, elapsed: Duration) -> bool {
        let Wheels { left, right } = from.surprise(counts, elapsed);
        let calm = left.min(right).max(from.roughness.unwrap_or(f64::INFINITY));
        calm <= self.slack() && left.max(right) > (2.0 * self.slack()).max(5.0 * calm)
    }

    /// Whether the counts could have started again from zero since the trend's.
    pub fn is_fresh_start(self, from: Trend, counts: Wheels<i32>, elapsed: Duration) -> bool {
        counts.map(f64::from).peak()
            <= from.ticks_per_second.peak() * elapsed.as_secs_f64() + self.slack()
    }

    /// The surprise, in ticks, that ordinary driving causes.
    fn slack(self) -> f64 {
        0.01 * self.ticks_per_metre + 2.0
    }
}
