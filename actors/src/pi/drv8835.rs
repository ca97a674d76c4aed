//! A DRV8835 in phase/enable mode: a direction pin and a PWM pin for each motor.

use std::io;
use std::time::Duration;

use rppal::gpio::{Gpio, IoPin, Mode, OutputPin};
use rppal::pwm::{self, Polarity, Pwm};
use trundle_robot::Wheels;

use super::pwm::{Channel, channels, check_no_analog_audio, describe, explain, open_gpio};
use super::{Drv8835Config, MotorPins};

/// Both motors. Dropping this stops them, but the death of the process does not.
pub struct Drv8835 {
    motors: Wheels<Motor>,
    channels: Wheels<Channel>,
}

struct Motor {
    direction: OutputPin,
    pwm: Pwm,
    pwm_pin: IoPin,
    period: Duration,
    /// The signed duty, while the output is enabled.
    driven: Option<f64>,
}

impl Drv8835 {
    /// Takes the pins, with the motors off. This can block for seconds, while udev grants access.
    pub fn open(config: &Drv8835Config) -> Result<Self, String> {
        let channels = channels(config.pwm_pins())?;
        check_no_analog_audio()?;
        let gpio = open_gpio()?;
        let period = Duration::from_secs_f64(1.0 / config.frequency);
        let Wheels { left, right } = Wheels::new(config.left, config.right)
            .zip(channels, |pins, channel| {
                Motor::open(&gpio, pins, channel, period)
            });
        Ok(Self {
            motors: Wheels::new(left?, right?),
            channels,
        })
    }

    /// Which PWM this is.
    pub fn describe(&self) -> String {
        describe(self.channels)
    }

    /// Sets each motor's duty, from −1 to 1.
    pub fn drive(&mut self, duty: Wheels<f64>) -> Result<(), String> {
        let results = self.motors.as_mut().zip(duty, Motor::drive);
        self.outcome(results)
    }

    /// Turns both outputs off.
    pub fn stop(&mut self) -> Result<(), String> {
        let results = self.motors.as_mut().map(Motor::stop);
        self.outcome(results)
    }

    fn outcome(&self, results: Wheels<pwm::Result<()>>) -> Result<(), String> {
        let outcome = results.left.and(results.right);
        outcome.map_err(|error| failure(self.channels.left, error))
    }
}

impl Motor {
    fn open(
        gpio: &Gpio,
        pins: MotorPins,
        channel: Channel,
        period: Duration,
    ) -> Result<Self, String> {
        let pwm = open_pwm(channel, period).map_err(|error| failure(channel, error))?;
        let pin = |number| gpio.get(number).map_err(|error| error.to_string());
        // So that it does not matter which pins the overlay names.
        let mut pwm_pin = pin(pins.pwm)?.into_io(channel.mode);
        pwm_pin.set_reset_on_drop(false);
        Ok(Self {
            direction: pin(pins.direction)?.into_output_low(),
            pwm,
            pwm_pin,
            period,
            driven: None,
        })
    }

    fn drive(&mut self, duty: f64) -> pwm::Result<()> {
        let duty = if duty.is_finite() { duty } else { 0.0 };
        let before = self.driven.replace(duty);
        if before == Some(duty) {
            return Ok(());
        }
        self.direction.write((duty >= 0.0).into());
        self.pwm
            .set_pulse_width(self.period.mul_f64(duty.abs().min(1.0)))?;
        // Only from rest, so that a late write cannot undo what the guard did.
        before.map_or_else(|| self.pwm.enable(), |_| Ok(()))
    }

    fn stop(&mut self) -> pwm::Result<()> {
        self.driven = None;
        let stopped = self.pwm.set_pulse_width(Duration::ZERO);
        let stopped = stopped.and(self.pwm.disable());
        if stopped.is_err() {
            // PWM that does not obey is cut off from its pin.
            self.pwm_pin.set_low();
            self.pwm_pin.set_mode(Mode::Output);
        }
        stopped
    }
}

impl Drop for Motor {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn open_pwm(channel: Channel, period: Duration) -> pwm::Result<Pwm> {
    let mut pwm = Pwm::with_pwmchip(channel.chip, channel.index)?;
    // It stays exported, so that the next start need not wait for udev.
    pwm.set_reset_on_drop(false);
    // The kernel refuses a period below the old pulse, and any pulse until there is a period.
    let _ = pwm.set_pulse_width(Duration::ZERO);
    pwm.set_period(period)?;
    pwm.set_pulse_width(Duration::ZERO)?;
    pwm.set_polarity(Polarity::Normal)?;
    Ok(pwm)
}

fn failure(channel: Channel, error: pwm::Error) -> String {
    match error {
        pwm::Error::Io(error) => explain(channel.chip, &error),
        error => explain(channel.chip, &io::Error::other(error)),
    }
}
