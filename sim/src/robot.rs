//! A whole simulated robot, on virtual time.

use std::time::Duration;

use trundle_robot::{Pose, Wheels};

use crate::body::Body;
use crate::firmware::Firmware;
use crate::{Fault, Floor, Options};

const PHYSICS_STEP: Duration = Duration::from_millis(1);

/// A robot and its board. It starts at the origin, on the line and facing along it.
#[derive(Clone, Debug)]
pub struct Robot {
    options: Options,
    now: Duration,
    body: Body,
    firmware: Firmware,
    output: Vec<u8>,
    silent: bool,
    garbled: bool,
}

impl Robot {
    pub fn new(options: &Options) -> Self {
        let mut body = Body::new(options);
        let firmware = Firmware::boot(options, &mut body, Duration::ZERO);
        Self {
            options: options.clone(),
            now: Duration::ZERO,
            body,
            firmware,
            output: Vec::new(),
            silent: false,
            garbled: false,
        }
    }

    /// Runs the robot up to the time `now`.
    pub fn advance(&mut self, now: Duration) {
        while self.now < now {
            let next = now.min(self.now + PHYSICS_STEP).min(self.firmware.due);
            self.body.step((next - self.now).as_secs_f64());
            self.now = next;
            self.firmware
                .run(&self.options, &mut self.body, next, &mut self.output);
        }
    }

    /// When the board next does something unasked.
    pub fn deadline(&self) -> Duration {
        self.firmware.due
    }

    /// Gives the board bytes from the node.
    pub fn receive(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.firmware
                .receive(byte, &mut self.body, self.now, &mut self.output);
        }
    }

    /// Appends what the board has sent since the last call.
    pub fn poll_transmit(&mut self, out: &mut Vec<u8>) {
        if self.silent {
            self.output.clear();
        } else if self.garbled {
            self.body.rng.fill(&mut self.output);
        }
        out.append(&mut self.output);
    }

    /// Where the robot really is.
    pub fn pose(&self) -> Pose {
        self.body.pose
    }

    /// Picks the robot up and puts it down elsewhere, unnoticed by its encoders.
    pub fn place(&mut self, pose: Pose) {
        self.body.pose = pose;
    }

    /// The duty on each motor, from −1 to 1.
    pub fn duty(&self) -> Wheels<f64> {
        self.body.duty
    }

    /// Drives the motors from outside the board, as a motor driver on the Pi does. There is no timeout.
    pub fn set_duty(&mut self, duty: Wheels<f64>) {
        self.body.duty = duty;
    }

    /// Each wheel's true speed, in m/s.
    pub fn speed(&self) -> Wheels<f64> {
        self.body.speed
    }

    /// Reads a gyro with bias and noise, in rad/s.
    pub fn gyro(&mut self) -> f64 {
        self.body.gyro()
    }

    pub fn floor(&self) -> &Floor {
        &self.body.floor
    }

    pub fn inject(&mut self, fault: Fault) {
        let body = &mut self.body;
        match fault {
            Fault::Reset => self.firmware = Firmware::boot(&self.options, body, self.now),
            Fault::Garbage(bytes) => self.output.extend((0..bytes).map(|_| body.rng.u8(..))),
            Fault::Silence => self.silent = true,
            Fault::Garbled => self.garbled = true,
            Fault::Stall(side) => side.of(&mut body.faults).stalled = true,
            Fault::Reversed(side) => side.of(&mut body.faults).reversed = true,
            Fault::Slip(side, share) => side.of(&mut body.faults).slip = share,
            Fault::NoLine => body.no_line = true,
        }
    }

    /// Ends every lasting fault.
    pub fn mend(&mut self) {
        (self.silent, self.garbled, self.body.no_line) = (false, false, false);
        self.body.faults = Wheels::default();
    }
}
