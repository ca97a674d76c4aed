//! Fixed-size summaries of runs of numbers, any two of which can be joined.

use trundle_streams::Time;

/// What is known of a run of numbers.
pub trait Summary: Copy {
    /// The summary of no numbers.
    const EMPTY: Self;
    /// The summary of one finite number.
    fn of(value: f64, time: Time) -> Self;
    /// The summary of this run followed by `later`.
    #[must_use]
    fn then(self, later: Self) -> Self;
}

/// Count, sum, mean, minimum and maximum.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    count: f64,
    sum: f64,
    /// What rounding has taken from `sum`.
    lost: f64,
    min: f64,
    max: f64,
}

impl Summary for Totals {
    const EMPTY: Self = Self {
        count: 0.0,
        sum: 0.0,
        lost: 0.0,
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
    };

    #[inline]
    fn of(value: f64, _: Time) -> Self {
        Self {
            count: 1.0,
            sum: value,
            lost: 0.0,
            min: value,
            max: value,
        }
    }

    #[inline]
    fn then(self, later: Self) -> Self {
        // Knuth's two-sum gives the exact error of an addition.
        let sum = self.sum + later.sum;
        let added = sum - self.sum;
        let error = (self.sum - (sum - added)) + (later.sum - added);
        Self {
            count: self.count + later.count,
            sum,
            lost: self.lost + later.lost + error,
            // Neither side is NaN, which `f64::min` would spend time on.
            min: if later.min < self.min {
                later.min
            } else {
                self.min
            },
            max: if later.max > self.max {
                later.max
            } else {
                self.max
            },
        }
    }
}

impl Totals {
    #[inline]
    fn if_any(&self, value: f64) -> f64 {
        if self.count > 0.0 { value } else { f64::NAN }
    }

    /// How many numbers there are.
    #[inline]
    pub fn count(&self) -> f64 {
        self.count
    }

    /// Their sum.
    #[inline]
    pub fn sum(&self) -> f64 {
        self.if_any(self.sum + self.lost)
    }

    /// Their mean. That of equal numbers is exactly that number.
    #[inline]
    pub fn mean(&self) -> f64 {
        if self.min == self.max {
            self.min
        } else {
            (self.sum + self.lost) / self.count
        }
    }

    /// The least.
    #[inline]
    pub fn min(&self) -> f64 {
        self.if_any(self.min)
    }

    /// The greatest.
    #[inline]
    pub fn max(&self) -> f64 {
        self.if_any(self.max)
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
