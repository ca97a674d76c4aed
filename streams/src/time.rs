//! Time as a value, so that logic can run on a real, a virtual or an event clock.

use std::ops::{Add, Sub};
use std::time::Duration;

/// A point on some clock, in nanoseconds from that clock's origin.
///
/// Arithmetic saturates, so a huge period means "never" rather than a panic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// The point `nanos` after the origin.
    #[inline]
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the origin.
    #[inline]
    pub const fn as_nanos(self) -> i64 {
        self.0
    }
}

impl From<Duration> for Time {
    #[inline]
    fn from(since_origin: Duration) -> Self {
        Self(i64::try_from(since_origin.as_nanos()).unwrap_or(i64::MAX))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(Self::from(span).0))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// The span from `earlier` to `self`, or zero if `earlier` is later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}
