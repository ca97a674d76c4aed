//! Finds the hardware PWM behind a pin, and turns it off from outside the process that drives it.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use nix::unistd::{AccessFlags, eaccess};
use rppal::gpio::{self, Gpio, Mode};
use rppal::system::{DeviceInfo, SoC};
use trundle_robot::Wheels;

use super::Drv8835Config;

/// On a Pi 5, each one's index is its channel. Earlier models share two channels among them.
pub(super) const PWM_PINS: [u8; 4] = [12, 13, 18, 19];

const CHIPS: &str = "/sys/class/pwm";
const JOIN_GROUP: &str = "add this user to the `gpio` group";

/// One PWM output.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub chip: u8,
    pub index: u8,
    /// The function that leads it to its pin.
    pub mode: Mode,
}

impl Channel {
    fn path(self, attribute: &str) -> PathBuf {
        chip_path(self.chip).join(format!("pwm{}/{attribute}", self.index))
    }

    /// Zero duty and a disabled output each stop the motor, so one success is enough.
    fn turn_off(self) -> io::Result<()> {
        let zero = |attribute| {
            let mut options = OpenOptions::new();
            let file = options
                .write(true)
                .truncate(true)
                .open(self.path(attribute));
            file?.write_all(b"0")
        };
        match zero("duty_cycle").or(zero("enable")) {
            // A channel that is not exported puts nothing out.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// The channels behind these pins, or what to do about there being none.
pub(super) fn channels(pins: Wheels<u8>) -> Result<Wheels<Channel>, String> {
    let model = DeviceInfo::new().map_err(
        |_| "motors = \"drv8835\" needs a Raspberry Pi, and this is none that Trundle knows",
    )?;
    let pi5 = model.soc() == SoC::Bcm2712;
    let index = pins.map(|pin| if pi5 && pin > 13 { pin - 16 } else { pin % 2 });
    if index.left == index.right {
        return Err(format!(
            "BCM {} and {} are one PWM channel on this Pi; use 12 or 18 with 13 or 19",
            pins.left, pins.right
        ));
    }
    let chip = find_chip(pi5).ok_or_else(|| {
        let function = |pin| if pin > 13 { 2 } else { 4 };
        let (low, high) = (pins.left.min(pins.right), pins.left.max(pins.right));
        format!(
            "hardware PWM is off; add `dtoverlay=pwm-2chan,pin={low},func={},pin2={high},func2={}` \
             to /boot/firmware/config.txt and reboot",
            function(low),
            function(high)
        )
    })?;
    Ok(pins.zip(index, |pin, index| {
        let mode = match pin {
            12 | 13 => Mode::Alt0,
            _ if pi5 => Mode::Alt3,
            _ => Mode::Alt5,
        };
        Channel { chip, index, mode }
    }))
}

/// Chips are numbered differently by each kernel, and a Pi 5 has others, such as its fan's.
fn find_chip(pi5: bool) -> Option<u8> {
    let (address, outputs) = if pi5 {
        ("98000.pwm", "4")
    } else {
        ("20c000.pwm", "2")
    };
    let chips = fs::read_dir(CHIPS).ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        name.to_str()?.strip_prefix("pwmchip")?.parse().ok()
    });
    let is_another = |chip| {
        let (device, count) = (chip_path(chip).join("device"), chip_path(chip).join("npwm"));
        fs::read_link(device).is_ok_and(|device| !device.to_string_lossy().ends_with(address))
            || fs::read_to_string(count).is_ok_and(|count| count.trim() != outputs)
    };
    chips.filter(|&chip| !is_another(chip)).min()
}

fn chip_path(chip: u8) -> PathBuf {
    format!("{CHIPS}/pwmchip{chip}").into()
}

/// Before the Pi 5 the headphone socket shares the PWM, so that a sound could turn the motors.
pub(super) fn check_no_analog_audio() -> Result<(), String> {
    let cards = fs::read_dir("/sys/class/sound")
        .into_iter()
        .flatten()
        .flatten();
    let mut names = cards.filter_map(|card| fs::read_to_string(card.path().join("id")).ok());
    if names.any(|name| name.trim() == "Headphones") {
        return Err(
            "the headphone socket shares the motors' PWM; set `dtparam=audio=off` in \
                    /boot/firmware/config.txt and reboot"
                .into(),
        );
    }
    Ok(())
}

pub(super) fn open_gpio() -> Result<Gpio, String> {
    Gpio::new().map_err(|error| match error {
        gpio::Error::PermissionDenied(path) => format!("{path}: permission denied; {JOIN_GROUP}"),
        error => format!("cannot open the GPIO pins: {error}"),
    })
}

pub(super) fn explain(chip: u8, error: &io::Error) -> String {
    let advice = match error.kind() {
        ErrorKind::PermissionDenied => JOIN_GROUP,
        ErrorKind::ReadOnlyFilesystem => "the service must be allowed to write to /sys",
        ErrorKind::ResourceBusy => "another driver or overlay holds the channel",
        _ => "see that no other program uses it, and that the pwm-2chan overlay is loaded",
    };
    format!("{}: {error}; {advice}", chip_path(chip).display())
}

pub(super) fn describe(channels: Wheels<Channel>) -> String {
    let Wheels { left, right } = channels;
    format!(
        "pwmchip{}, channel {} for the left motor and {} for the right",
        left.chip, left.index, right.index
    )
}

/// Says which PWM would drive the motors, or what to mend. It changes nothing, so a node may be running.
pub fn check_pwm(config: &Drv8835Config) -> Result<String, String> {
    let channels = channels(config.pwm_pins())?;
    check_no_analog_audio()?;
    for channel in [channels.left, channels.right] {
        let needed = Some(channel.path("duty_cycle")).filter(|path| path.exists());
        let needed = needed.unwrap_or(chip_path(channel.chip).join("export"));
        eaccess(&needed, AccessFlags::W_OK)
            .map_err(|errno| explain(channel.chip, &errno.into()))?;
    }
    open_gpio()?;
    Ok(describe(channels))
}

/// Turns off the PWM on these pins, whoever turned it on. Where there is no PWM, it is off.
///
/// This goes around rppal, which can sleep for a second when it opens a channel.
pub fn pwm_off(pins: Wheels<u8>) -> Result<(), String> {
    let Ok(channels) = channels(pins) else {
        return Ok(());
    };
    let Wheels { left, right } = channels.map(Channel::turn_off);
    left.and(right)
        .map_err(|error| explain(channels.left.chip, &error))
}
