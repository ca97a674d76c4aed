//! The fakes work out their readings from the ranges that were written to them, as the chips do.

use std::collections::BTreeMap;

use super::*;

const DEGREES: [f64; 3] = [10.0, -45.0, 200.0];
const G: [f64; 3] = [0.1, -0.3, 1.0];
const GAUSS: [f64; 3] = [0.2, -0.1, 0.45];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gyro(u8),
    D,
    DlhcAccel,
    DlhcMag,
    /// Something else, that reads as zeros.
    Stranger,
}

struct Bus(BTreeMap<u8, (Kind, [u8; 128])>);

impl Bus {
    fn with(chips: &[(u8, Kind)]) -> Self {
        let chip = |&(address, kind)| (address, (kind, at_power_on(kind)));
        Self(chips.iter().map(chip).collect())
    }

    fn chip(&mut self, address: u8) -> io::Result<&mut (Kind, [u8; 128])> {
        self.0.get_mut(&address).ok_or(io::Error::other("no ack"))
    }
}

fn at_power_on(kind: Kind) -> [u8; 128] {
    let mut registers = [0; 128];
    match kind {
        Kind::Gyro(id) => (registers[0x0F], registers[0x20]) = (id, 0x07),
        Kind::D => (registers[0x0F], registers[0x26]) = (0x49, 0x02),
        Kind::DlhcMag => (registers[0x0A], registers[0x02]) = (0x48, 0x03),
        Kind::DlhcAccel | Kind::Stranger => {}
    }
    registers
}

fn measure(kind: Kind, r: &mut [u8; 128]) {
    let set = *r;
    let bits = |register: usize, shift: u8, mask: u8| usize::from((set[register] >> shift) & mask);
    let mut put = |first: usize, steps: [f64; 3], bytes: fn(i16) -> [u8; 2]| {
        r[first..first + 6].copy_from_slice(steps.map(|steps| bytes(steps as i16)).as_flattened());
    };
    let converting = bits(0x20, 4, 15) != 0 && bits(0x20, 0, 7) == 7;
    match kind {
        Kind::Gyro(_) if bits(0x20, 0, 15) == 15 => {
            let step = [8.75e-3, 17.5e-3, 70e-3, 70e-3][bits(0x23, 4, 3)];
            put(0x28, DEGREES.map(|rate| rate / step), i16::to_le_bytes);
        }
        Kind::D if converting && bits(0x26, 0, 3) == 0 => {
            let step = [61e-6, 122e-6, 183e-6, 244e-6, 732e-6][bits(0x21, 3, 7)];
            put(0x28, G.map(|g| g / step), i16::to_le_bytes);
            let step = [80e-6, 160e-6, 320e-6, 479e-6][bits(0x25, 5, 3)];
            put(0x08, GAUSS.map(|gauss| gauss / step), i16::to_le_bytes);
        }
        Kind::DlhcAccel if converting => {
            let step = [1e-3, 2e-3, 4e-3, 12e-3][bits(0x23, 4, 3)];
            put(0x28, G.map(|g| (g / step).round() * 16.0), i16::to_le_bytes);
        }
        Kind::DlhcMag if bits(0x02, 0, 3) == 0 => {
            let gains = [(1100., 980.), (855., 760.), (670., 600.), (450., 400.)];
            let ((flat, tall), [x, y, z]) = (gains[bits(0x01, 5, 7) - 1], GAUSS);
            put(0x03, [x * flat, z * tall, y * flat], i16::to_be_bytes);
        }
        _ => {}
    }
}

impl Registers for Bus {
    fn read(&mut self, address: u8, first: u8, values: &mut [u8]) -> io::Result<()> {
        let (kind, registers) = self.chip(address)?;
        measure(*kind, registers);
        let step = usize::from(first >= 0x80 || *kind == Kind::DlhcMag);
        for (index, value) in values.iter_mut().enumerate() {
            *value = registers[usize::from(first & 0x7F) + index * step];
        }
        Ok(())
    }

    fn write(&mut self, address: u8, register: u8, value: u8) -> io::Result<()> {
        let (kind, registers) = self.chip(address)?;
        assert!(*kind != Kind::Stranger, "wrote to an unknown chip");
        registers[usize::from(register)] = value;
        Ok(())
    }
}

const V2: &[(u8, Kind)] = &[
    (0x6B, Kind::Gyro(0xD4)),
    (0x19, Kind::DlhcAccel),
    (0x1E, Kind::DlhcMag),
];

#[test]
fn each_board_is_told_apart_and_read_in_si_units() {
    let v3 = [(0x6B, Kind::Gyro(0xD7)), (0x1D, Kind::D)];
    let v3_with_sa0_low = [(0x6A, Kind::Gyro(0xD7)), (0x1E, Kind::D)];
    for (board, name) in [
        (V2, "LSM303DLHC"),
        (&v3, "LSM303D"),
        (&v3_with_sa0_low, "LSM303D"),
    ] {
        let mut chips = MinImu::find(Bus::with(board)).unwrap();
        assert!(chips.to_string().ends_with(name));
        let Readings { gyro, accel, mag } = chips.read().unwrap();
        let expected = [
            DEGREES.map(f64::to_radians),
            G.map(|g| g * 9.81),
            GAUSS.map(|gauss| gauss / 10_000.0),
        ];
        for (read, expected) in [gyro, accel, mag].concat().iter().zip(expected.concat()) {
            let error = (read / expected - 1.0).abs();
            assert!(error < 0.01, "{name}: {read} for {expected}");
        }
    }
}

#[test]
fn missing_and_unknown_chips_are_named_and_never_written_to() {
    let why = |chips| MinImu::find(Bus::with(chips)).err().unwrap();
    assert!(why(&[]).contains("no L3GD20"));
    assert!(why(&[(0x6B, Kind::Stranger), (0x1D, Kind::D)]).contains("no L3GD20"));
    let strangers = [V2[0], (0x19, Kind::Stranger), (0x1E, Kind::Stranger)];
    assert!(why(&strangers).contains("LSM303D"));
}

#[test]
fn a_gyro_that_lost_power_is_an_error_and_not_a_robot_at_rest() {
    let mut chips = MinImu::find(Bus::with(V2)).unwrap();
    chips.bus = Bus::with(V2);
    assert!(chips.read().unwrap_err().to_string().contains("reset"));
}
