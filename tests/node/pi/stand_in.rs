//! A Raspberry Pi made of files, which a process sees as `/sys` and `/dev` in a mount namespace of its own.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::support::trundle;

const ENTER: &str = r#"
    mount --rbind /dev/pts "$PI/dev/pts"
    for device in null urandom; do mount --bind /dev/$device "$PI/dev/$device"; done
    mount --rbind "$PI/dev" /dev
    mount --rbind "$PI/sys" /sys
    LD_PRELOAD="$PI/shim.so" exec "$@"
"#;
const GPLEV0: u64 = 0x34;
const I2C_CHIP: u64 = 256;

pub struct Pi(TempDir);

impl Pi {
    /// One without PWM or I2C. `model` is the device tree's, such as `4-model-b`.
    pub fn bare(model: &str) -> Self {
        let pi = Self(TempDir::new().unwrap());
        let compatible = format!("raspberrypi,{model}\0");
        pi.put("sys/firmware/devicetree/base/compatible", compatible);
        let registers = if model.starts_with('5') {
            "dev/gpiomem0"
        } else {
            "dev/gpiomem"
        };
        pi.put(registers, vec![0; 0x30000]);
        for file in ["gpiochip0", "null", "urandom", "pts/.keep"] {
            pi.put(&format!("dev/{file}"), "");
        }
        pi.put("shim.c", include_str!("shim.c"));
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o", "shim.so", "shim.c"]);
        assert!(compiler.current_dir(&pi.0).status().unwrap().success());
        pi
    }

    /// A Pi 4 with the PWM overlay.
    pub fn with_pwm() -> Self {
        let pi = Self::bare("4-model-b");
        pi.add_pwm(0, "fe20c000.pwm", 2);
        pi
    }

    /// The chip appears all at once, as in sysfs.
    pub fn add_pwm(&self, chip: u8, device: &str, channels: u8) {
        self.put("new/npwm", format!("{channels}\n"));
        symlink(format!("../../../{device}"), self.path("new/device")).unwrap();
        for channel in 0..channels {
            for attribute in ["period", "duty_cycle", "enable", "polarity"] {
                self.put(&format!("new/pwm{channel}/{attribute}"), "0");
            }
        }
        fs::create_dir_all(self.path("sys/class/pwm")).unwrap();
        let place = self.path(&format!("sys/class/pwm/pwmchip{chip}"));
        fs::rename(self.path("new"), place).unwrap();
    }

    /// The binary, to be run on this Pi.
    pub fn trundle(&self) -> Command {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", ENTER, "sh"]);
        command
            .arg(trundle().get_program())
            .env("PI", self.0.path());
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The share of the time for which a channel's output is high. One that is gone gives none.
    pub fn duty(&self, chip: u8, channel: u8) -> f64 {
        let read = |attribute| {
            let path = self.path(&format!(
                "sys/class/pwm/pwmchip{chip}/pwm{channel}/{attribute}"
            ));
            // Unlike sysfs, a file is empty while it is written, and stays so if the writer is killed.
            for _ in 0..200 {
                match fs::read_to_string(&path).map(|text| text.parse::<f64>()) {
                    Ok(Ok(value)) => return value,
                    Ok(Err(_)) => sleep(Duration::from_millis(2)),
                    Err(_) => break,
                }
            }
            0.0
        };
        read("enable") * read("duty_cycle") / read("period").max(1.0)
    }

    /// A GPIO register, before the Pi 5.
    fn register(&self, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        let registers = File::open(self.path("dev/gpiomem")).unwrap();
        registers.read_exact_at(&mut bytes, offset).unwrap();
        u32::from_ne_bytes(bytes)
    }

    /// A pin's function: 0 is input, 1 output, 4 Alt0 and 2 Alt5.
    pub fn function(&self, pin: u8) -> u32 {
        (self.register(u64::from(pin / 10) * 4) >> (pin % 10 * 3)) & 7
    }

    pub fn is_high(&self, pin: u8) -> bool {
        self.function(pin) == 1 && self.register(GPLEV0) & (1 << pin) != 0
    }

    /// Sets registers of a chip on bus 1. Register 255 says whether the chip is there.
    pub fn set_i2c(&self, address: u8, first: u8, values: &[u8]) {
        let mut options = OpenOptions::new();
        let bus = options
            .create(true)
            .write(true)
            .open(self.path("dev/i2c-1"));
        let offset = u64::from(address) * I2C_CHIP + u64::from(first);
        bus.unwrap().write_all_at(values, offset).unwrap();
    }
}
