//! What can be chosen about a simulated robot, and what can go wrong with it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use trundle_robot::{Geometry, Motors, Protocol, Settings, Wheels};

/// How a simulated robot is built.
#[derive(Clone, Debug)]
pub struct Options {
    pub protocol: Protocol,
    /// The same seed gives the same robot and the same noise.
    pub seed: u64,
    /// The geometry that a config would state.
    pub geometry: Geometry,
    /// What the robot really measures, if that is something else.
    pub true_geometry: Option<Geometry>,
    /// Time between reports, if not the protocol's usual one.
    pub report_period: Option<Duration>,
    /// Wheel speed at full duty, in m/s.
    pub full_speed: f64,
    /// The share by which one motor, chosen by the seed, is stronger than the other.
    pub mismatch: f64,
    /// The duty below which a motor does not turn. The seed varies it by up to a fifth per motor.
    pub dead_zone: f64,
    /// The motors' time constant.
    pub motor_lag: Duration,
    /// Whether the board stops its motors when commands cease. Without it, only the node can.
    pub motor_timeout: bool,
    /// A light line on a dark floor, instead of the reverse.
    pub light_line: bool,
    /// A symlink that [`Simulator`](crate::Simulator) keeps pointing at its pty across replugs.
    pub link: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            protocol: Protocol::Trundle,
            seed: 1,
            geometry: Geometry {
                ticks_per_rev: 1440.0,
                wheel_diameter: Wheels::both(0.07),
                track: 0.15,
            },
            true_geometry: None,
            report_period: None,
            full_speed: 0.7,
            mismatch: 0.1,
            dead_zone: 0.1,
            motor_lag: Duration::from_millis(60),
            motor_timeout: true,
            light_line: false,
            link: None,
        }
    }
}

/// Where the line sensors of a `ros_arduino_bridge` board are.
pub(crate) const LINE_PINS: [u8; 3] = [0, 1, 2];

impl Options {
    /// The settings of a node that drives this robot, as far as its protocol allows.
    pub fn settings(&self, port: &Path) -> Settings {
        let commanded = self.protocol != Protocol::Iptpi;
        Settings {
            motors: if commanded {
                Motors::Board
            } else {
                Motors::None
            },
            report_period: self.report_period.filter(|_| commanded),
            line_pins: (self.protocol == Protocol::RosArduinoBridge).then_some(LINE_PINS),
            ..Settings::new(port, self.protocol, self.geometry)
        }
    }

    /// [`Options::settings`] as a `[robot]` table, to which more keys can be appended.
    pub fn robot_toml(&self, port: &Path) -> String {
        let Settings {
            protocol,
            ticks_per_rev,
            wheel_diameter: Wheels { left, right },
            track,
            motors,
            report_period,
            line_pins,
            ..
        } = self.settings(port);
        let diameter = if left == right {
            format!("{left:?}")
        } else {
            format!("{{ left = {left:?}, right = {right:?} }}")
        };
        let lines = [
            Some(format!(
                "[robot]\nport = {port:?}\nprotocol = \"{protocol}\"\n"
            )),
            Some(format!(
                "ticks_per_rev = {ticks_per_rev:?}\nwheel_diameter = {diameter}\ntrack = {track:?}\n"
            )),
            (motors == Motors::Board).then(|| "motors = \"board\"\n".to_owned()),
            report_period.map(|period| format!("report_period = \"{}ms\"\n", period.as_millis())),
            line_pins.map(|pins| format!("line_pins = {pins:?}\n")),
        ];
        lines.into_iter().flatten().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub(crate) fn of<T>(self, wheels: &mut Wheels<T>) -> &mut T {
        match self {
            Self::Left => &mut wheels.left,
            Self::Right => &mut wheels.right,
        }
    }
}

/// Something going wrong. Those that last do so until [`Robot::mend`](crate::Robot::mend).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The board restarts: its clock and counts go to zero and its motors stop.
    Reset,
    /// This many random bytes arrive from the board.
    Garbage(usize),
    /// The board keeps running and listening, but nothing it sends arrives.
    Silence,
    /// All that the board sends arrives as noise, as at a wrong baud rate.
    Garbled,
    /// The wheel cannot turn.
    Stall(Side),
    /// The motor turns against its command.
    Reversed(Side),
    /// This share of the wheel's turning does not move the robot.
    Slip(Side, f64),
    /// The line is gone from the floor.
    NoLine,
}
