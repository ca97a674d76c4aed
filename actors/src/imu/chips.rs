//! The registers of a MinIMU-9 v2 (L3GD20, LSM303DLHC) or v3 (L3GD20H, LSM303D).

use std::{fmt, io};

use super::{Readings, Registers};

pub const GRAVITY: f64 = 9.80665;
const TESLA_PER_GAUSS: f64 = 1e-4;

const WHO_AM_I: u8 = 0x0F;
const CTRL1: u8 = 0x20;
/// X, Y and Z, low byte first, on gyros and accelerometers alike.
const OUT: u8 = 0x28;
/// Makes a read run on through the following registers.
const ONWARDS: u8 = 0x80;

/// Powered, all axes, about 200 Hz with a 50 Hz filter.
const GYRO_ON: u8 = 0x6F;
/// ±2000°/s, which no robot exceeds. Both bytes of a reading come from the same sample.
const GYRO_SETUP: [(u8, u8); 2] = [(0x23, 0xA0), (CTRL1, GYRO_ON)];
const GYRO_DEGREES: f64 = 0.070;

/// 100 Hz and ±4 g, then the compass at 50 Hz, ±4 gauss and continuous.
const D_SETUP: [(u8, u8); 5] = [
    (CTRL1, 0x6F),
    (0x21, 0x08),
    (0x24, 0x70),
    (0x25, 0x20),
    (0x26, 0x00),
];
const D_MAG_OUT: u8 = 0x08;
const D_G: f64 = 0.122e-3;
const D_GAUSS: f64 = 0.160e-3;

const DLHC_ACCEL: u8 = 0x19;
const DLHC_MAG: u8 = 0x1E;
/// It has no WHO_AM_I, but this register of its compass holds `H`.
const DLHC_IDENTITY: u8 = 0x0A;
/// 100 Hz, ±4 g, high resolution.
const DLHC_ACCEL_SETUP: [(u8, u8); 2] = [(CTRL1, 0x57), (0x23, 0x98)];
/// 75 Hz, ±4 gauss, continuous.
const DLHC_MAG_SETUP: [(u8, u8); 3] = [(0x00, 0x18), (0x01, 0x80), (0x02, 0x00)];
/// X, Z and Y, high byte first.
const DLHC_MAG_OUT: u8 = 0x03;
/// 2 mg for each step of the top twelve bits.
const DLHC_G: f64 = 2e-3 / 16.0;
const DLHC_STEPS_PER_GAUSS_XY: f64 = 450.0;
const DLHC_STEPS_PER_GAUSS_Z: f64 = 400.0;

#[derive(Clone, Copy)]
enum Compass {
    /// At this address.
    Lsm303d(u8),
    Lsm303dlhc,
}

/// Chips that have been found and set up. `Display` names them.
pub struct MinImu<B> {
    bus: B,
    gyro: u8,
    compass: Compass,
}

impl<B: Registers> MinImu<B> {
    /// Nothing is written before both chips have said what they are.
    pub fn find(mut bus: B) -> Result<Self, String> {
        let mut probe = |address, register| byte(&mut bus, address, register).ok();
        let gyro = [0x6B, 0x6A]
            .into_iter()
            .find(|&address| matches!(probe(address, WHO_AM_I), Some(0xD4 | 0xD7)))
            .ok_or("no L3GD20 gyro answers at 0x6B or 0x6A; check the wiring")?;
        let compass = [0x1D, 0x1E]
            .into_iter()
            .find(|&address| probe(address, WHO_AM_I) == Some(0x49))
            .map(Compass::Lsm303d)
            .or_else(|| {
                probe(DLHC_ACCEL, CTRL1)?;
                (probe(DLHC_MAG, DLHC_IDENTITY)? == b'H').then_some(Compass::Lsm303dlhc)
            })
            .ok_or("the gyro answers, but neither an LSM303D nor an LSM303DLHC does")?;
        let mut chips = Self { bus, gyro, compass };
        chips.set_up().map_err(|error| error.to_string())?;
        Ok(chips)
    }

    fn set_up(&mut self) -> io::Result<()> {
        let mut apply = |address, setup: &[(u8, u8)]| {
            let write = |&(register, value)| self.bus.write(address, register, value);
            setup.iter().try_for_each(write)
        };
        apply(self.gyro, &GYRO_SETUP)?;
        match self.compass {
            Compass::Lsm303d(address) => apply(address, &D_SETUP),
            Compass::Lsm303dlhc => {
                apply(DLHC_ACCEL, &DLHC_ACCEL_SETUP)?;
                apply(DLHC_MAG, &DLHC_MAG_SETUP)
            }
        }
    }

    /// The newest readings, in the board's axes.
    pub fn read(&mut self) -> io::Result<Readings> {
        let gyro = self.axes(self.gyro, OUT | ONWARDS, i16::from_le_bytes)?;
        // After a dip in its supply a gyro still answers, and says for ever that nothing turns.
        if byte(&mut self.bus, self.gyro, CTRL1)? != GYRO_ON {
            return Err(io::Error::other("the gyro was reset; check its supply"));
        }
        let (g, gauss) = match self.compass {
            Compass::Lsm303d(address) => {
                let accel = self.axes(address, OUT | ONWARDS, i16::from_le_bytes)?;
                let mag = self.axes(address, D_MAG_OUT | ONWARDS, i16::from_le_bytes)?;
                (accel.map(|raw| raw * D_G), mag.map(|raw| raw * D_GAUSS))
            }
            Compass::Lsm303dlhc => {
                let accel = self.axes(DLHC_ACCEL, OUT | ONWARDS, i16::from_le_bytes)?;
                let [x, z, y] = self.axes(DLHC_MAG, DLHC_MAG_OUT, i16::from_be_bytes)?;
                let [x, y] = [x, y].map(|raw| raw / DLHC_STEPS_PER_GAUSS_XY);
                let mag = [x, y, z / DLHC_STEPS_PER_GAUSS_Z];
                (accel.map(|raw| raw * DLHC_G), mag)
            }
        };
        Ok(Readings {
            gyro: gyro.map(|raw| (raw * GYRO_DEGREES).to_radians()),
            accel: g.map(|g| g * GRAVITY),
            mag: gauss.map(|gauss| gauss * TESLA_PER_GAUSS),
        })
    }

    fn axes(&mut self, address: u8, first: u8, word: fn([u8; 2]) -> i16) -> io::Result<[f64; 3]> {
        let mut words = [[0; 2]; 3];
        self.bus.read(address, first, words.as_flattened_mut())?;
        Ok(words.map(|bytes| word(bytes).into()))
    }
}

fn byte(bus: &mut impl Registers, address: u8, register: u8) -> io::Result<u8> {
    let mut value = [0];
    bus.read(address, register, &mut value)?;
    Ok(value[0])
}

impl<B> fmt::Display for MinImu<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.compass {
            Compass::Lsm303d(_) => "an L3GD20 and an LSM303D",
            Compass::Lsm303dlhc => "an L3GD20 and an LSM303DLHC",
        })
    }
}

#[cfg(test)]
mod tests;
