//! An I2C bus.

use std::io::{self, ErrorKind};

use rppal::i2c::{Error, I2c};

use crate::imu::Registers;

/// `/dev/i2c-N`. Every transfer blocks.
pub struct I2cBus(I2c);

impl I2cBus {
    /// Opens a bus, or says how to make that possible.
    pub fn open(bus: u8) -> Result<Self, String> {
        I2c::with_bus(bus).map(Self).map_err(|error| {
            let error = to_io(error);
            let why = match error.kind() {
                ErrorKind::NotFound => {
                    "no such bus; turn I2C on with `sudo raspi-config nonint do_i2c 0`".into()
                }
                ErrorKind::PermissionDenied => {
                    "permission denied; add this user to the `i2c` group".into()
                }
                _ => error.to_string(),
            };
            format!("/dev/i2c-{bus}: {why}")
        })
    }

    fn select(&mut self, address: u8) -> io::Result<&I2c> {
        self.0.set_slave_address(address.into()).map_err(to_io)?;
        Ok(&self.0)
    }
}

impl Registers for I2cBus {
    fn read(&mut self, address: u8, first: u8, values: &mut [u8]) -> io::Result<()> {
        let chip = self.select(address)?;
        chip.write_read(&[first], values).map_err(to_io)
    }

    fn write(&mut self, address: u8, register: u8, value: u8) -> io::Result<()> {
        let chip = self.select(address)?;
        chip.smbus_write_byte(register, value).map_err(to_io)
    }
}

fn to_io(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        error => io::Error::other(error),
    }
}
