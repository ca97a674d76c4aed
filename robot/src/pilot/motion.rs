//! What the pilot is asked, and what it answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Wheels;

/// One thing for the robot to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    /// Holds these speeds for 500 ms, unless another `Drive` renews it.
    Drive { linear: f64, angular: f64 },
}

impl Motion {
    /// The name of the command that asks for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Drive { .. } => "drive",
        }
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
