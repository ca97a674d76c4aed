//! Motors, wheels and sensors.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;
use trundle_robot::{Geometry, Pose, Tuning, Wheels};

use crate::{Floor, Options};

/// Ten-bit readings of a reflectance sensor over white and over black.
const WHITE: f64 = 150.0;
const BLACK: f64 = 850.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WheelFaults {
    pub stalled: bool,
    pub reversed: bool,
    pub slip: f64,
}

#[derive(Clone, Copy, Debug)]
struct Motor {
    full_speed: f64,
    dead_zone: f64,
}

impl Motor {
    fn steady_speed(self, duty: f64) -> f64 {
        let drive = (duty.abs().min(1.0) - self.dead_zone).max(0.0) / (1.0 - self.dead_zone);
        self.full_speed * drive.copysign(duty)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub pose: Pose,
    pub duty: Wheels<f64>,
    pub speed: Wheels<f64>,
    pub faults: Wheels<WheelFaults>,
    pub no_line: bool,
    pub floor: Floor,
    pub rng: Rng,
    geometry: Geometry,
    motors: Wheels<Motor>,
    lag: f64,
    ticks: Wheels<f64>,
    turn_rate: f64,
    gyro_bias: f64,
    light_line: bool,
    sensor_gains: [f64; 3],
}

impl Body {
    pub fn new(options: &Options) -> Self {
        let mut rng = Rng::with_seed(options.seed);
        let strength = Wheels::new(1.0 - options.mismatch / 2.0, 1.0 + options.mismatch / 2.0)
            .swapped_if(rng.bool());
        Self {
            pose: Pose::default(),
            duty: Wheels::default(),
            speed: Wheels::default(),
            faults: Wheels::default(),
            no_line: false,
            floor: Floor::default(),
            geometry: options.true_geometry.unwrap_or(options.geometry),
            motors: strength.map(|strength| Motor {
                full_speed: options.full_speed * strength,
                dead_zone: options.dead_zone * (1.0 + within(&mut rng, 0.2)),
            }),
            lag: options.motor_lag.as_secs_f64(),
            ticks: Wheels::new(rng.f64(), rng.f64()),
            turn_rate: 0.0,
            gyro_bias: within(&mut rng, 0.05),
            light_line: options.light_line,
            sensor_gains: [(); 3].map(|()| 1.0 + within(&mut rng, 0.05)),
            rng,
        }
    }

    pub fn step(&mut self, seconds: f64) {
        let driven = self
            .duty
            .negated_if(self.faults.map(|faults| faults.reversed));
        let steady = self.motors.zip(driven, Motor::steady_speed);
        let share = 1.0 - (-seconds / self.lag).exp();
        let free = self
            .speed
            .zip(steady, |speed, steady| speed + (steady - speed) * share);
        // Friction ends what would otherwise be an endless creep.
        self.speed = free.zip(self.faults, |speed, faults| {
            if faults.stalled || speed.abs() < 1e-6 {
                0.0
            } else {
                speed
            }
        });

        let rolled = self.speed.scaled(seconds);
        let ticks = rolled.zip(self.geometry.tick(), |rolled, tick| rolled / tick);
        self.ticks = self.ticks.zip(ticks, |total, step| total + step);
        let gripped = rolled.zip(self.faults, |rolled, faults| rolled * (1.0 - faults.slip));
        let turn = self.geometry.turn(gripped);
        self.turn_rate = turn / seconds;
        self.pose = self.pose.after_arc(gripped.mean(), turn);
    }

    /// Whole ticks since the robot was made, wrapping as a board's counter does.
    pub fn counts(&self) -> Wheels<i32> {
        self.ticks.map(|ticks| ticks.floor() as i64 as i32)
    }

    /// Reads the left (0), middle (1) or right (2) line sensor.
    pub fn line_sensor(&mut self, index: usize) -> i16 {
        let Tuning {
            line_sensor_ahead,
            line_sensor_spacing,
            ..
        } = Tuning::default();
        let aside = line_sensor_spacing * (1.0 - index as f64);
        let sensor = self
            .pose
            .after_arc(line_sensor_ahead, 0.0)
            .after_arc(0.0, FRAC_PI_2)
            .after_arc(aside, 0.0);
        let line = if self.no_line {
            0.0
        } else {
            self.floor.coverage(sensor)
        };
        let black = if self.light_line { 1.0 - line } else { line };
        ((WHITE + (BLACK - WHITE) * black) * self.sensor_gains[index] + within(&mut self.rng, 12.0))
            as i16
    }

    pub fn line_sensors(&mut self) -> [i16; 3] {
        [0, 1, 2].map(|index| self.line_sensor(index))
    }

    pub fn gyro(&mut self) -> f64 {
        self.turn_rate + self.gyro_bias + within(&mut self.rng, 0.01)
    }
}

fn within(rng: &mut Rng, limit: f64) -> f64 {
    (2.0 * rng.f64() - 1.0) * limit
}
