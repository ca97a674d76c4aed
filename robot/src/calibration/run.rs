//! One drive: what the encoders counted, and where the robot really was.

use crate::{Geometry, Pose, Wheels};

/// A measured position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fix {
    /// How many of the run's steps came before it.
    pub step: usize,
    pub x: f64,
    pub y: f64,
    pub heading: Option<f64>,
}

/// One drive. All its numbers are finite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub start: Pose,
    /// The ticks from each reading to the next.
    pub steps: Vec<Wheels<f64>>,
    /// In order of their steps. With a tape measure there is only one, at the end.
    pub fixes: Vec<Fix>,
}

/// How far odometry is from a run's fixes, in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Errors {
    pub worst: f64,
    pub last: f64,
}

impl Run {
    /// The poses by odometry, at the start and after each step.
    pub fn path(&self, geometry: Geometry) -> Vec<Pose> {
        let tick = geometry.tick();
        let later = self.steps.iter().scan(self.start, |pose, ticks| {
            let rolled = ticks.zip(tick, |ticks, tick| ticks * tick);
            *pose = pose.after_arc(rolled.mean(), geometry.turn(rolled));
            Some(*pose)
        });
        [self.start].into_iter().chain(later).collect()
    }

    pub fn errors(&self, geometry: Geometry) -> Errors {
        let path = self.path(geometry);
        self.fixes.iter().fold(Errors::default(), |errors, fix| {
            let last = path[fix.step].distance_to(Pose::new(fix.x, fix.y, 0.0));
            Errors {
                worst: errors.worst.max(last),
                last,
            }
        })
    }

    /// The metres that the busier wheel rolled.
    pub fn length(&self, geometry: Geometry) -> f64 {
        let ticks: f64 = self.steps.iter().map(|ticks| ticks.peak()).sum();
        ticks * geometry.tick().mean()
    }
}
