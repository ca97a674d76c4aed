//! The `[robot]` table of the config.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Geometry, Wheels};

/// What the board speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Iptpi,
    Trundle,
    RosArduinoBridge,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Iptpi, Self::Trundle, Self::RosArduinoBridge];

    /// The name used in a config.
    pub fn name(self) -> &'static str {
        match self {
            Self::Iptpi => "iptpi",
            Self::Trundle => "trundle",
            Self::RosArduinoBridge => "ros_arduino_bridge",
        }
    }

    pub fn default_baud(self) -> u32 {
        match self {
            Self::Iptpi => 38_400,
            Self::Trundle => 115_200,
            Self::RosArduinoBridge => 57_600,
        }
    }

    pub fn default_report_period(self) -> Duration {
        Duration::from_millis(match self {
            Self::Iptpi => 100,
            Self::Trundle => 10,
            Self::RosArduinoBridge => 33,
        })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for Protocol {
    type Err = de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(de::value::StrDeserializer::new(name))
    }
}

/// What drives the motors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Motors {
    #[default]
    None,
    Board,
    Drv8835,
}

/// Everything about one robot. Check [`Settings::problems`] before use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub port: PathBuf,
    /// See [`Settings::baud`].
    pub baud: Option<u32>,
    pub protocol: Protocol,
    /// See [`Settings::report_period`].
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub report_period: Option<Duration>,
    pub ticks_per_rev: f64,
    #[serde(deserialize_with = "one_or_each")]
    #[schemars(extend("type" = ["object", "number"]))]
    pub wheel_diameter: Wheels<f64>,
    pub track: f64,
    /// The limit on either wheel's speed, in m/s.
    #[serde(default = "default_max_speed")]
    pub max_speed: f64,
    /// The limit on either wheel's acceleration, in m/s².
    #[serde(default = "default_acceleration")]
    pub acceleration: f64,
    #[serde(default)]
    pub motors: Motors,
    /// The board's left channel, encoder and motor alike, is the robot's right wheel.
    #[serde(default)]
    pub swap_wheels: bool,
    /// The board's forwards, encoder and motor alike, is backwards for this wheel.
    #[serde(default)]
    pub invert_left: bool,
    #[serde(default)]
    pub invert_right: bool,
    /// This wheel's motor alone is wired backwards.
    #[serde(default)]
    pub reverse_left_motor: bool,
    #[serde(default)]
    pub reverse_right_motor: bool,
    /// The analog pins of the left, middle and right line sensors of a `ros_arduino_bridge` board.
    pub line_pins: Option<[u8; 3]>,
    #[serde(default)]
    pub tuning: Tuning,
}

/// The `[robot.tuning]` table. The defaults suit most small robots.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// A first guess at a wheel's speed at full duty, in m/s.
    pub full_speed: f64,
    /// How long a driven wheel may stand still before the motion is ended.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub stall_time: Duration,
    /// How far the line sensors sit ahead of the axle, in metres.
    pub line_sensor_ahead: f64,
    /// The distance from the middle line sensor to each outer one, in metres.
    pub line_sensor_spacing: f64,
    /// The least difference between raw readings that can be a line.
    pub line_contrast: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            full_speed: 1.2,
            stall_time: Duration::from_secs(1),
            line_sensor_ahead: 0.04,
            line_sensor_spacing: 0.012,
            line_contrast: 100.0,
        }
    }
}

fn default_max_speed() -> f64 {
    0.5
}

fn default_acceleration() -> f64 {
    0.5
}

impl Settings {
    /// The settings of a config that gives only these.
    pub fn new(port: impl Into<PathBuf>, protocol: Protocol, geometry: Geometry) -> Self {
        Self {
            port: port.into(),
            baud: None,
            protocol,
            report_period: None,
            ticks_per_rev: geometry.ticks_per_rev,
            wheel_diameter: geometry.wheel_diameter,
            track: geometry.track,
            max_speed: default_max_speed(),
            acceleration: default_acceleration(),
            motors: Motors::None,
            swap_wheels: false,
            invert_left: false,
            invert_right: false,
            reverse_left_motor: false,
            reverse_right_motor: false,
            line_pins: None,
            tuning: Tuning::default(),
        }
    }

    /// The configured baud rate, or the protocol's usual one.
    pub fn baud(&self) -> u32 {
        self.baud.unwrap_or(self.protocol.default_baud())
    }

    /// The configured time between encoder readings, or the protocol's usual one.
    pub fn report_period(&self) -> Duration {
        self.report_period
            .unwrap_or(self.protocol.default_report_period())
    }

    pub fn geometry(&self) -> Geometry {
        Geometry {
            ticks_per_rev: self.ticks_per_rev,
            wheel_diameter: self.wheel_diameter,
            track: self.track,
        }
    }

    /// Which motors must be given the opposite of the commanded duty.
    pub fn reversed_motors(&self) -> Wheels<bool> {
        Wheels::new(self.reverse_left_motor, self.reverse_right_motor)
    }

    /// Each key whose value cannot work, with the reason. Keys of a sub-table are dotted.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let Self {
            tuning,
            wheel_diameter,
            ..
        } = self;
        let ranges = [
            ("baud", f64::from(self.baud()), 300.0, 12e6, "baud"),
            (
                "report_period",
                self.report_period().as_secs_f64(),
                0.003,
                0.125,
                "seconds",
            ),
            ("ticks_per_rev", self.ticks_per_rev, 1.0, 1e7, "ticks"),
            ("wheel_diameter", wheel_diameter.left, 0.005, 2.0, "metres"),
            ("wheel_diameter", wheel_diameter.right, 0.005, 2.0, "metres"),
            ("track", self.track, 0.01, 5.0, "metres"),
            ("max_speed", self.max_speed, 0.001, 10.0, "m/s"),
            ("acceleration", self.acceleration, 0.01, 50.0, "m/s²"),
            ("tuning.full_speed", tuning.full_speed, 0.01, 20.0, "m/s"),
            (
                "tuning.stall_time",
                tuning.stall_time.as_secs_f64(),
                0.1,
                10.0,
                "seconds",
            ),
            (
                "tuning.line_sensor_ahead",
                tuning.line_sensor_ahead,
                0.005,
                1.0,
                "metres",
            ),
            (
                "tuning.line_sensor_spacing",
                tuning.line_sensor_spacing,
                0.001,
                0.2,
                "metres",
            ),
            (
                "tuning.line_contrast",
                tuning.line_contrast,
                1.0,
                32767.0,
                "counts",
            ),
        ];
        let mut problems: Vec<_> = ranges
            .into_iter()
            .filter(|&(_, value, low, high, _)| !(low..=high).contains(&value))
            .map(|(key, value, low, high, unit)| {
                (
                    key,
                    format!("{key} is {value}, but must be from {low} to {high} {unit}"),
                )
            })
            .collect();
        problems.dedup_by_key(|(key, _)| *key);

        let iptpi = self.protocol == Protocol::Iptpi;
        let bridge = self.protocol == Protocol::RosArduinoBridge;
        let board_loop = bridge && self.motors == Motors::Board;
        let rewire = "a ros_arduino_bridge board runs its own speed loop, which a reversed motor sends to full speed; swap that motor's wires";
        let conflicts = [
            (
                "port",
                self.port.as_os_str().is_empty(),
                "port is empty; give a path such as /dev/ttyACM0",
            ),
            (
                "motors",
                iptpi && self.motors == Motors::Board,
                "the iptpi protocol has no motor commands; use motors = \"drv8835\" or another protocol",
            ),
            (
                "report_period",
                iptpi && self.report_period.is_some(),
                "an iptpi board chooses its own report period; remove this key",
            ),
            (
                "line_pins",
                !bridge && self.line_pins.is_some(),
                "line_pins is only for ros_arduino_bridge; other boards send their line readings unasked",
            ),
            (
                "reverse_left_motor",
                board_loop && self.reverse_left_motor,
                rewire,
            ),
            (
                "reverse_right_motor",
                board_loop && self.reverse_right_motor,
                rewire,
            ),
        ];
        problems.extend(
            conflicts
                .into_iter()
                .filter(|(_, found, _)| *found)
                .map(|(key, _, why)| (key, why.to_owned())),
        );
        problems
    }
}

/// Reads `0.084` or `{ left = 0.0836, right = 0.0835 }`. An untagged enum would hide which key is wrong.
fn one_or_each<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Wheels<f64>, D::Error> {
    struct OneOrEach;

    impl<'de> de::Visitor<'de> for OneOrEach {
        type Value = Wheels<f64>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a number of metres, or { left = ..., right = ... }")
        }

        fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
            Ok(Wheels::both(value))
        }

        fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
            Ok(Wheels::both(value as f64))
        }

        fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
            Ok(Wheels::both(value as f64))
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            Wheels::deserialize(MapAccessDeserializer::new(map))
        }
    }

    deserializer.deserialize_any(OneOrEach)
}
