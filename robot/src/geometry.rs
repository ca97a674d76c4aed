//! The kinematics of a robot with two driven wheels.

use std::f64::consts::{PI, TAU};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One value for each wheel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wheels<T> {
    pub left: T,
    pub right: T,
}

impl<T> Wheels<T> {
    pub const fn new(left: T, right: T) -> Self {
        Self { left, right }
    }

    pub fn both(value: T) -> Self
    where
        T: Clone,
    {
        Self::new(value.clone(), value)
    }

    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Wheels<U> {
        Wheels::new(f(self.left), f(self.right))
    }

    /// Combines each wheel's value with the same wheel's value in `other`.
    pub fn zip<U, V>(self, other: Wheels<U>, mut f: impl FnMut(T, U) -> V) -> Wheels<V> {
        Wheels::new(f(self.left, other.left), f(self.right, other.right))
    }

    pub fn as_mut(&mut self) -> Wheels<&mut T> {
        Wheels::new(&mut self.left, &mut self.right)
    }

    pub fn swapped_if(self, swap: bool) -> Self {
        if swap {
            Self::new(self.right, self.left)
        } else {
            self
        }
    }
}

impl Wheels<f64> {
    pub fn mean(self) -> f64 {
        (self.left + self.right) / 2.0
    }

    /// The larger of the two magnitudes.
    pub fn peak(self) -> f64 {
        self.left.abs().max(self.right.abs())
    }

    pub fn minus(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }

    pub fn scaled(self, factor: f64) -> Self {
        self.map(|value| value * factor)
    }

    /// The same ratio, with neither magnitude above `limit`.
    pub fn limited(self, limit: f64) -> Self {
        let peak = self.peak();
        if peak > limit {
            self.map(|value| value / peak * limit)
        } else {
            self
        }
    }

    pub fn negated_if(self, negate: Wheels<bool>) -> Self {
        self.zip(negate, |value, negate| if negate { -value } else { value })
    }
}

/// A place and direction on the floor, in metres and radians.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pose {
    pub x: f64,
    pub y: f64,
    pub heading: f64,
}

impl Pose {
    pub const fn new(x: f64, y: f64, heading: f64) -> Self {
        Self { x, y, heading }
    }

    /// The pose after rolling `length` along a circular arc that turns by `turn`.
    #[must_use]
    pub fn after_arc(self, length: f64, turn: f64) -> Self {
        // The chord form stays exact as the turn shrinks, where radius = length / turn would not.
        let half = turn / 2.0;
        let chord = if half == 0.0 {
            length
        } else {
            length * libm::sin(half) / half
        };
        let (sin, cos) = libm::sincos(self.heading + half);
        Self::new(
            self.x + chord * cos,
            self.y + chord * sin,
            wrap_angle(self.heading + turn),
        )
    }

    /// `other` as seen from this pose: `x` ahead and `y` to the left.
    #[must_use]
    pub fn sees(self, other: Self) -> Self {
        let (sin, cos) = libm::sincos(self.heading);
        let (dx, dy) = (other.x - self.x, other.y - self.y);
        Self::new(
            dx * cos + dy * sin,
            dy * cos - dx * sin,
            wrap_angle(other.heading - self.heading),
        )
    }

    pub fn distance_to(self, other: Self) -> f64 {
        libm::hypot(other.x - self.x, other.y - self.y)
    }
}

/// The same direction in (−π, π].
pub fn wrap_angle(angle: f64) -> f64 {
    if angle > -PI && angle <= PI {
        return angle;
    }
    let turned = angle.rem_euclid(TAU);
    if turned > PI { turned - TAU } else { turned }
}

/// The three measurements that turn encoder ticks into movement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    pub ticks_per_rev: f64,
    pub wheel_diameter: Wheels<f64>,
    /// The distance between the wheels.
    pub track: f64,
}

impl Geometry {
    /// Metres rolled per encoder tick.
    pub fn tick(&self) -> Wheels<f64> {
        self.wheel_diameter.scaled(PI / self.ticks_per_rev)
    }

    /// The turn that these wheel travels make, or the turn rate of these wheel speeds.
    pub fn turn(&self, wheels: Wheels<f64>) -> f64 {
        (wheels.right - wheels.left) / self.track
    }

    /// What each wheel must do for the robot to advance and turn by so much, or so fast.
    pub fn wheels(&self, advance: f64, turn: f64) -> Wheels<f64> {
        let aside = turn * self.track / 2.0;
        Wheels::new(advance - aside, advance + aside)
    }
}
