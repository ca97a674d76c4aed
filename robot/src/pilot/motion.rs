//! What the pilot is asked, and what it answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Settings, Wheels};

/// The most metres or radians that one motion may cover. More is surely a slip of units.
pub(super) const FARTHEST: f64 = 1000.0;
/// The least `speed`, in m/s or rad/s.
const SLOWEST: f64 = 0.001;

/// One thing for the robot to do. `speed` is positive, in m/s except for a turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Motion {
    /// Holds these speeds for 500 ms, unless another `Drive` renews it.
    Drive { linear: f64, angular: f64 },
    /// Goes straight, backwards if `distance` is negative.
    Move { distance: f64, speed: Option<f64> },
    /// Turns on the spot, to the left if `angle` is positive. `speed` is in rad/s.
    Turn { angle: f64, speed: Option<f64> },
    /// Goes forwards along a circle, to the left if `angle` is positive.
    Arc {
        radius: f64,
        angle: f64,
        speed: Option<f64>,
    },
    /// Turns to face a point, goes straight to it, then turns to `heading`.
    Goto {
        x: f64,
        y: f64,
        heading: Option<f64>,
        speed: Option<f64>,
    },
    /// Follows the line for `distance`, or until it is lost.
    FollowLine {
        distance: Option<f64>,
        speed: Option<f64>,
    },
}

impl Motion {
    /// The name of the command that asks for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Drive { .. } => "drive",
            Self::Move { .. } => "move",
            Self::Turn { .. } => "turn",
            Self::Arc { .. } => "arc",
            Self::Goto { .. } => "goto",
            Self::FollowLine { .. } => "follow_line",
        }
    }

    /// Checks the arguments against the robot's limits, and gives the faster wheel's speed.
    pub(super) fn wheel_speed(&self, settings: &Settings) -> Result<f64, Refusal> {
        self.check_arguments()?;
        let wheel = |linear, angular| settings.geometry().wheels(linear, angular).peak();
        let asked = match *self {
            Self::Drive { linear, angular } => Some(wheel(linear, angular)),
            Self::Turn { speed, .. } => speed.map(|speed| wheel(0.0, speed)),
            Self::Arc { radius, speed, .. } => speed.map(|speed| wheel(speed, speed / radius)),
            Self::Move { speed, .. }
            | Self::Goto { speed, .. }
            | Self::FollowLine { speed, .. } => speed,
        };
        let limit = settings.max_speed;
        match asked {
            // The margin forgives rounding in a client that works out the fastest allowed speeds.
            Some(needed) if needed > limit * (1.0 + 1e-9) => {
                Err(Refusal::Overspeed { needed, limit })
            }
            Some(needed) => Ok(needed),
            None => Ok(0.4 * limit),
        }
    }

    fn check_arguments(&self) -> Result<(), Refusal> {
        let within = |name, value: Option<f64>, low: f64, high: f64| match value {
            Some(value) if !value.is_finite() => Err(Refusal::NotFinite(name)),
            Some(value) if value < low => Err(Refusal::TooSmall { name, low }),
            Some(value) if value > high => Err(Refusal::TooLarge { name, high }),
            _ => Ok(()),
        };
        let finite = |name, value| within(name, value, f64::MIN, f64::MAX);
        let signed = |name, value| within(name, Some(value), -FARTHEST, FARTHEST);
        let (amounts, speed) = match *self {
            Self::Drive { linear, angular } => (
                finite("linear", Some(linear)).and(finite("angular", Some(angular))),
                None,
            ),
            Self::Move { distance, speed } => (signed("distance", distance), speed),
            Self::Turn { angle, speed } => (signed("angle", angle), speed),
            Self::Arc {
                radius,
                angle,
                speed,
            } => (
                within("radius", Some(radius), 0.001, FARTHEST).and(signed("angle", angle)),
                speed,
            ),
            Self::Goto {
                x,
                y,
                heading,
                speed,
            } => (
                finite("x", Some(x))
                    .and(finite("y", Some(y)))
                    .and(finite("heading", heading)),
                speed,
            ),
            Self::FollowLine { distance, speed } => {
                (within("distance", distance, 0.0, FARTHEST), speed)
            }
        };
        amounts.and(within("speed", speed, SLOWEST, f64::MAX))
    }
}

/// What the motors should do now, with forwards positive for both wheels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MotorCommand {
    /// From −1 to 1, for motors driven by PWM.
    pub duty: Wheels<f64>,
    /// In m/s, for a board that runs its own speed loop.
    pub speed: Wheels<f64>,
}

impl MotorCommand {
    pub const STOP: Self = Self {
        duty: Wheels::new(0.0, 0.0),
        speed: Wheels::new(0.0, 0.0),
    };

    pub fn is_stop(&self) -> bool {
        *self == Self::STOP
    }
}

/// Why a motion was not started. Whatever was running carries on.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("this robot has no motors configured; set motors in [robot]")]
    NoMotors,
    #[error("{0} must be a finite number")]
    NotFinite(&'static str),
    #[error("that needs a wheel speed of {needed:.3} m/s, and max_speed is {limit} m/s")]
    Overspeed { needed: f64, limit: f64 },
    #[error("there is no fresh odometry; the board is not reporting")]
    NoOdometry,
    #[error("{name} must be at least {low}")]
    TooSmall { name: &'static str, low: f64 },
    #[error("{name} must be at most {high}")]
    TooLarge { name: &'static str, high: f64 },
    #[error("the board sends no line readings")]
    NoLineSensor,
    #[error("the line sensors see no line; put the robot on one")]
    NoLine,
}

/// Why a motion ended. `Display` says it in plain words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    Done,
    Replaced,
    Lapsed,
    Stopped,
    Estop,
    BoardLost,
    BoardReset,
    LinkDown,
    Fault,
    Shutdown,
    StaleOdometry,
    PoseSet,
    LineLost,
    LeftStalled,
    RightStalled,
    LeftReversed,
    RightReversed,
    OffCourse,
}

impl EndReason {
    /// A short, stable name for events and metrics.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Done => ("done", "it reached its goal"),
            Self::Replaced => ("replaced", "another motion took its place"),
            Self::Lapsed => ("lapsed", "no new drive command came within 500 ms"),
            Self::Stopped => ("stopped", "it was told to stop"),
            Self::Estop => ("estop", "the emergency stop was set"),
            Self::BoardLost => ("board_lost", "the board was lost or went silent"),
            Self::BoardReset => ("board_reset", "the board restarted"),
            Self::LinkDown => ("link_down", "the link that ordered it went down"),
            Self::Fault => ("fault", "a part of the control path failed"),
            Self::Shutdown => ("shutdown", "the node is shutting down"),
            Self::StaleOdometry => ("stale_odometry", "odometry stopped arriving"),
            Self::PoseSet => ("pose_set", "the pose was set on the way to a point"),
            Self::LineLost => ("line_lost", "the line was lost"),
            Self::LeftStalled => (
                "stalled",
                "the left wheel was driven but its encoder did not move",
            ),
            Self::RightStalled => (
                "stalled",
                "the right wheel was driven but its encoder did not move",
            ),
            Self::LeftReversed => (
                "reversed",
                "the left wheel ran against its command; check its wiring",
            ),
            Self::RightReversed => (
                "reversed",
                "the right wheel ran against its command; check its wiring",
            ),
            Self::OffCourse => ("off_course", "the robot could not be held to its course"),
        }
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.words().1)
    }
}

/// A motion is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Ended {
    /// See [`Motion::name`].
    pub motion: &'static str,
    pub reason: EndReason,
    /// As given to [`Pilot::start`](crate::Pilot::start).
    pub tag: u64,
}
