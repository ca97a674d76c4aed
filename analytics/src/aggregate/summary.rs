//! Fixed-size summaries of runs of numbers, any two of which can be joined.

use trundle_streams::Time;

/// What is known of a run of numbers.
pub trait Summary: Copy {
    /// The summary of no numbers.
    const EMPTY: Self;
    /// Whether it depends on when each number came.
    const USES_TIME: bool = false;
    /// The summary of one finite number.
    fn of(value: f64, time: Time) -> Self;
    /// The summary of this run followed by `later`.
    #[must_use]
    fn then(self, later: Self) -> Self;
}

/// Count, sum, mean, minimum and maximum.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// The count and the sum. As pairs, these and the next take one vector instruction each.
    sums: [f64; 2],
    /// The maximum and the negated minimum.
    peaks: [f64; 2],
}

impl Summary for Totals {
    const EMPTY: Self = Self {
        sums: [0.0; 2],
        peaks: [f64::NEG_INFINITY; 2],
    };

    #[inline]
    fn of(value: f64, _: Time) -> Self {
        Self {
            sums: [1.0, value],
            peaks: [value, -value],
        }
    }

    #[inline]
    fn then(self, later: Self) -> Self {
        // Neither side is NaN, which `f64::max` would spend time on.
        let max = |a: f64, b: f64| if a > b { a } else { b };
        Self {
            sums: [self.sums[0] + later.sums[0], self.sums[1] + later.sums[1]],
            peaks: [
                max(self.peaks[0], later.peaks[0]),
                max(self.peaks[1], later.peaks[1]),
            ],
        }
    }
}

impl Totals {
    #[inline]
    fn if_any(&self, value: f64) -> f64 {
        if self.count() > 0.0 { value } else { f64::NAN }
    }

    /// How many numbers there are.
    #[inline]
    pub fn count(&self) -> f64 {
        self.sums[0]
    }

    /// Their sum.
    #[inline]
    pub fn sum(&self) -> f64 {
        self.if_any(self.sums[1])
    }

    /// Their mean. That of equal numbers is exactly that number.
    #[inline]
    pub fn mean(&self) -> f64 {
        if self.peaks[0] == -self.peaks[1] {
            self.peaks[0]
        } else {
            self.sums[1] / self.count()
        }
    }

    /// The least.
    #[inline]
    pub fn min(&self) -> f64 {
        self.if_any(-self.peaks[1])
    }

    /// The greatest.
    #[inline]
    pub fn max(&self) -> f64 {
        self.if_any(self.peaks[0])
    }
}

/// The standard deviation, by Chan's pairwise update.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Summary for Spread {
    const EMPTY: Self = Self {
        count: 0.0,
        mean: 0.0,
        squares: 0.0,
    };

    #[inline]
    fn of(value: f64, _: Time) -> Self {
        Self {
            count: 1.0,
            mean: value,
            squares: 0.0,
        }
    }

    #[inline]
    fn then(self, later: Self) -> Self {
        let (share, step) = self.step_to(later);
        Self {
            count: self.count + later.count,
            mean: self.mean + step * share,
            squares: self.squares + later.squares + self.count * share * step * step,
        }
    }
}

impl Spread {
    /// The later run's share of the numbers, and how far its mean is from this one's.
    #[inline]
    fn step_to(self, later: Self) -> (f64, f64) {
        (
            later.count / (self.count + later.count).max(1.0),
            later.mean - self.mean,
        )
    }

    /// The sample standard deviation, which takes two numbers.
    pub fn stddev(&self) -> f64 {
        if self.count < 2.0 {
            f64::NAN
        } else {
            (self.squares / (self.count - 1.0)).sqrt()
        }
    }
}

/// The least-squares slope over time.
#[derive(Clone, Copy, Debug)]
pub struct Trend {
    seconds: Spread,
    mean: f64,
    products: f64,
}

impl Summary for Trend {
    const USES_TIME: bool = true;
    const EMPTY: Self = Self {
        seconds: Spread::EMPTY,
        mean: 0.0,
        products: 0.0,
    };

    #[inline]
    fn of(value: f64, time: Time) -> Self {
        Self {
            seconds: Spread::of(time.as_nanos() as f64 / 1e9, time),
            mean: value,
            products: 0.0,
        }
    }

    #[inline]
    fn then(self, later: Self) -> Self {
        let (share, run) = self.seconds.step_to(later.seconds);
        let rise = later.mean - self.mean;
        Self {
            seconds: self.seconds.then(later.seconds),
            mean: self.mean + rise * share,
            products: self.products + later.products + self.seconds.count * share * run * rise,
        }
    }
}

impl Trend {
    /// The change per second, which takes two different times.
    pub fn slope(&self) -> f64 {
        self.products / self.seconds.squares
    }
}

/// The first and last number.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    /// The oldest.
    pub first: f64,
    /// The newest.
    pub last: f64,
}

impl Summary for Ends {
    const EMPTY: Self = Self {
        first: f64::NAN,
        last: f64::NAN,
    };

    #[inline]
    fn of(value: f64, _: Time) -> Self {
        Self {
            first: value,
            last: value,
        }
    }

    #[inline]
    fn then(self, later: Self) -> Self {
        Self {
            first: if self.first.is_nan() {
                later.first
            } else {
                self.first
            },
            last: if later.last.is_nan() {
                self.last
            } else {
                later.last
            },
        }
    }
}
