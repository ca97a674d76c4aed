//! The `[drv8835]` table of the config.

use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;
use trundle_robot::Wheels;

use super::pwm::PWM_PINS;

/// How a DRV8835 in phase/enable mode is wired. The defaults are those of Pololu's kit for the Pi.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Drv8835Config {
    pub left: MotorPins,
    pub right: MotorPins,
    /// Of the PWM, in Hz.
    pub frequency: f64,
}

/// One motor's pins, by their BCM numbers.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MotorPins {
    pub direction: u8,
    pub pwm: u8,
}

impl Default for Drv8835Config {
    fn default() -> Self {
        let pins = |direction, pwm| MotorPins { direction, pwm };
        Self {
            left: pins(6, 13),
            right: pins(5, 12),
            frequency: 20_000.0,
        }
    }
}

impl Drv8835Config {
    pub fn pwm_pins(&self) -> Wheels<u8> {
        Wheels::new(self.left.pwm, self.right.pwm)
    }

    /// What cannot work on any Pi.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut taken = Vec::new();
        for (side, pins) in [("left", self.left), ("right", self.right)] {
            for (key, pin) in [("direction", pins.direction), ("pwm", pins.pwm)] {
                let why = if key == "pwm" && !PWM_PINS.contains(&pin) {
                    format!("BCM {pin} has no hardware PWM; those that do are {PWM_PINS:?}")
                } else if pin > 27 {
                    format!("the header has no BCM {pin}; give the BCM number, from 0 to 27")
                } else if taken.contains(&pin) {
                    format!("BCM {pin} is used twice")
                } else {
                    taken.push(pin);
                    continue;
                };
                problems.push(Problem::new(["drv8835", side, key], why));
            }
        }
        if !(50.0..=250_000.0).contains(&self.frequency) {
            let why = "frequency must be from 50 to 250000 Hz";
            problems.push(Problem::new(["drv8835", "frequency"], why));
        }
        problems
    }
}
