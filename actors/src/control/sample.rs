//! What control tells Analytics. It stays a plain value until it has left the control thread.

use std::time::Duration;

use trundle_analytics::{Layout, Record, Value};
use trundle_robot::{Line, MotorCommand, Odometry};

/// The streams that every robot has.
pub const STREAMS: [&str; 3] = ["odometry", "line", "motors"];

/// One element of a built-in stream.
#[derive(Clone, Copy, Debug)]
pub enum Sample {
    Odometry(Odometry),
    Line(Line),
    Motors { command: MotorCommand, at: Duration },
}

/// Makes records of samples.
pub struct Samples([Layout; 3]);

impl Default for Samples {
    fn default() -> Self {
        Self([
            Layout::new(["x", "y", "heading", "linear", "angular", "distance"]),
            Layout::new(["position", "lost", "left", "middle", "right"]),
            Layout::new(["left", "right", "left_speed", "right_speed"]),
        ])
    }
}

impl Samples {
    /// The sample as a record, and the index of its stream in [`STREAMS`].
    pub fn record(&self, sample: &Sample) -> (usize, Record) {
        let [odometry, line, motors] = &self.0;
        match *sample {
            Sample::Odometry(Odometry {
                x,
                y,
                heading,
                linear,
                angular,
                distance,
                received,
                ..
            }) => (
                0,
                odometry.record(received.into(), [x, y, heading, linear, angular, distance]),
            ),
            Sample::Line(Line {
                position,
                lost,
                left,
                middle,
                right,
                received,
                ..
            }) => {
                let raw = [left, middle, right].map(|reading| Value::from(i64::from(reading)));
                (
                    1,
                    line.record(
                        received.into(),
                        [position.into(), lost.into()].into_iter().chain(raw),
                    ),
                )
            }
            Sample::Motors {
                command: MotorCommand { duty, speed },
                at,
            } => (
                2,
                motors.record(at.into(), [duty.left, duty.right, speed.left, speed.right]),
            ),
        }
    }
}
