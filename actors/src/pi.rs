//! The Raspberry Pi's pins and buses. No other module names rppal, which is retired upstream.

mod drv8835;
mod i2c;
mod pwm;
mod wiring;

pub use drv8835::Drv8835;
pub use i2c::I2cBus;
pub use pwm::{check_pwm, pwm_off};
pub use wiring::{Drv8835Config, MotorPins};
