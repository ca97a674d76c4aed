//! What a recording stores, which every later release must be able to read.
//!
//! [`Step`] is stored by position, so it holds only plain values. A new kind goes at its end, and
//! none is ever changed or removed.

use serde::{Deserialize, Serialize};
use trundle_robot::{MotorCommand, Pose, Settings, Wheels};

pub const VERSION: u32 = 1;

/// The name of the MCAP metadata record that holds `version` and the [`Header`].
pub const METADATA: &str = "trundle";
/// Each message is a run of `(nanoseconds, Step)` pairs in the postcard encoding.
pub const JOURNAL: &str = "/journal";
/// Each message has every pipeline as it stands from then on.
pub const PIPELINES: &str = "/pipelines";
pub const GAPS: &str = "/gaps";
/// Followed by the stream's name.
pub const STREAM: &str = "/streams/";
/// In a stream's channel metadata if replay cannot work its records out.
pub const IS_INPUT: &str = "input";
/// In a stream's channel metadata if the publish time of its messages is their event time.
pub const HAS_EVENT_TIME: &str = "event_time";

/// What a file says of itself. It takes from the config only what the logic needs, so no secret can get in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub node: String,
    pub boot: String,
    pub release: String,
    /// Files of one boot with consecutive numbers follow on without a break.
    pub part: u64,
    /// The Unix nanoseconds at which the node's clock read zero. Log times count from it.
    pub origin: u64,
    pub robot: Option<Settings>,
    /// The streams that no pipeline writes.
    pub sources: Vec<String>,
}

/// One of the four pieces of control logic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Board,
    Odometer,
    LineTracker,
    Pilot,
}

/// One call to the control logic, or its result. It is stored with the call's `now` in nanoseconds,
/// or with zero if the call has none.
///
/// What one part passes to another is not stored, only the time at which its bytes were received.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Steps were lost here.
    Gap,
    /// A part as it is before its next step. A release that cannot read `json` starts from `pose`.
    State {
        part: Part,
        restarted: bool,
        pose: Option<[f64; 3]>,
        json: String,
    },
    PortOpened,
    Bytes(Vec<u8>),
    BoardTimer,
    SetMotors([f64; 4]),
    /// The odometer took the frame that was received at this time.
    Encoders,
    SetPose([f64; 3]),
    Gyro(f64),
    /// The result of the odometer's last step.
    Pose([f64; 3]),
    /// The line tracker took the readings that were received at this time.
    Readings,
    /// The pilot took odometry that was received `age` nanoseconds before.
    Odometry {
        age: u64,
    },
    Line {
        age: u64,
    },
    /// The motion as JSON, in the words of its command.
    Start(String),
    /// The reason as JSON.
    Stop(String),
    PilotTimer,
    /// What the pilot had for the motors when asked.
    Motors(Option<[f64; 4]>),
}

/// A value that a [`Step`] holds as plain numbers.
pub trait Plain<const N: usize> {
    fn to_plain(self) -> [f64; N];
    fn from_plain(numbers: [f64; N]) -> Self;
}

impl Plain<3> for Pose {
    fn to_plain(self) -> [f64; 3] {
        [self.x, self.y, self.heading]
    }

    fn from_plain([x, y, heading]: [f64; 3]) -> Self {
        Self::new(x, y, heading)
    }
}

impl Plain<4> for MotorCommand {
    fn to_plain(self) -> [f64; 4] {
        let Self { duty, speed } = self;
        [duty.left, duty.right, speed.left, speed.right]
    }

    fn from_plain([left, right, left_speed, right_speed]: [f64; 4]) -> Self {
        Self {
            duty: Wheels::new(left, right),
            speed: Wheels::new(left_speed, right_speed),
        }
    }
}
