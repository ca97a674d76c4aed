//! The `[imu]` table of the config.

use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;

use super::Readings;
use super::chips::GRAVITY;

/// Where the IMU is, and how it is mounted.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ImuConfig {
    pub(super) bus: u8,
    /// The axis, of those printed on the board, that points to the robot's front.
    forward: Axis,
    up: Axis,
    /// Corrects the gyro's sensitivity.
    gyro_scale: f64,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
enum Axis {
    #[serde(rename = "x", alias = "+x", alias = "X")]
    X,
    #[serde(rename = "y", alias = "+y", alias = "Y")]
    Y,
    #[serde(rename = "z", alias = "+z", alias = "Z")]
    Z,
    #[serde(rename = "-x", alias = "-X")]
    MinusX,
    #[serde(rename = "-y", alias = "-Y")]
    MinusY,
    #[serde(rename = "-z", alias = "-Z")]
    MinusZ,
}

impl Axis {
    fn unit(self) -> [f64; 3] {
        let mut unit = [0.0; 3];
        unit[self as usize % 3] = if (self as usize) < 3 { 1.0 } else { -1.0 };
        unit
    }
}

impl Default for ImuConfig {
    fn default() -> Self {
        Self {
            bus: 1,
            forward: Axis::X,
            up: Axis::Z,
            gyro_scale: 1.0,
        }
    }
}

impl ImuConfig {
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if dot(self.forward.unit(), self.up.unit()) != 0.0 {
            let why = "`forward` and `up` must be different axes; they default to x and z";
            problems.push(Problem::new(["imu"], why));
        }
        if !(0.5..=2.0).contains(&self.gyro_scale) {
            let why = "gyro_scale must be from 0.5 to 2";
            problems.push(Problem::new(["imu", "gyro_scale"], why));
        }
        problems
    }

    /// From the board's axes to the robot's: forward, left and up.
    pub(super) fn to_robot(self, board: Readings) -> Readings {
        let (forward, up) = (self.forward.unit(), self.up.unit());
        let left = [(1, 2), (2, 0), (0, 1)].map(|(a, b)| up[a] * forward[b] - up[b] * forward[a]);
        let turn = |vector| [forward, left, up].map(|axis| dot(axis, vector));
        Readings {
            gyro: turn(board.gyro).map(|rate| rate * self.gyro_scale),
            accel: turn(board.accel),
            mag: turn(board.mag),
        }
    }

    /// A gyro that is upside down or on its side would steer the robot off its course.
    pub(super) fn check_upright(&self, accel: [f64; 3]) -> Result<(), String> {
        if dot(self.up.unit(), accel) > 0.7 * GRAVITY {
            return Ok(());
        }
        let mut axes = accel.iter().zip(["x", "y", "z"]);
        Err(match axes.find(|(part, _)| part.abs() > 0.7 * GRAVITY) {
            Some((part, name)) => format!(
                "it is not mounted as configured; if the robot stands level, set `up = \"{}{name}\"` in [imu]",
                if *part < 0.0 { "-" } else { "" }
            ),
            None => "none of its axes points up; mount it square to the robot".into(),
        })
    }
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mounted(forward: &str, up: &str) -> ImuConfig {
        serde_json::from_value(json!({"forward": forward, "up": up})).unwrap()
    }

    #[test]
    fn every_mounting_gives_right_handed_robot_axes() {
        let vector = [1.0, 2.0, 3.0];
        let board = Readings {
            gyro: vector,
            accel: vector,
            mag: vector,
        };
        for (forward, up, expected) in [
            ("x", "z", [1.0, 2.0, 3.0]),
            ("y", "z", [2.0, -1.0, 3.0]),
            ("x", "-z", [1.0, -2.0, -3.0]),
            ("-z", "y", [-3.0, -1.0, 2.0]),
        ] {
            let Readings { gyro, accel, mag } = mounted(forward, up).to_robot(board);
            assert_eq!([gyro, accel, mag], [expected; 3], "{forward}, {up}");
        }
        assert_eq!(mounted("-z", "z").problems().len(), 1);
    }

    #[test]
    fn gravity_along_another_axis_names_that_axis() {
        let config = ImuConfig::default();
        assert_eq!(config.check_upright([1.0, -2.0, 9.0]), Ok(()));
        let advice = |accel| config.check_upright(accel).unwrap_err();
        assert!(advice([0.0, 0.3, -9.8]).contains(r#"up = "-z""#));
        assert!(advice([0.0, 9.8, 0.0]).contains(r#"up = "y""#));
    }
}
