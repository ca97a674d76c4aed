//! A floor with a closed line on it.

use std::f64::consts::FRAC_PI_2;

use trundle_robot::Pose;

const BEND_RADIUS: f64 = 0.15;
const LINE_WIDTH: f64 = 0.019;
/// The width of the patch that a sensor averages over.
const SENSOR_SPOT: f64 = 0.012;

/// Each straight's length, and which way the quarter circle after it turns.
const COURSE: [(f64, f64); 6] = [
    (0.8, 1.0),
    (0.2, 1.0),
    (0.1, -1.0),
    (0.1, 1.0),
    (0.4, 1.0),
    (0.6, 1.0),
];
/// Puts the origin, where the robot starts, on the first straight.
const COURSE_START: Pose = Pose::new(-0.2, 0.0, 0.0);

/// An L-shaped course with five left bends and one right bend, each of 0.15 m radius.
#[derive(Clone, Debug)]
pub struct Floor {
    /// Where each straight begins.
    starts: [Pose; COURSE.len()],
}

impl Default for Floor {
    fn default() -> Self {
        let mut pose = COURSE_START;
        let starts = COURSE.map(|(straight, side)| {
            let next = pose
                .after_arc(straight, 0.0)
                .after_arc(BEND_RADIUS * FRAC_PI_2, side * FRAC_PI_2);
            std::mem::replace(&mut pose, next)
        });
        Self { starts }
    }
}

impl Floor {
    /// The length of one lap.
    pub fn lap(&self) -> f64 {
        COURSE
            .iter()
            .map(|(straight, _)| straight + BEND_RADIUS * FRAC_PI_2)
            .sum()
    }

    /// Points along the middle of the line, once round, close enough to draw it by.
    pub fn outline(&self) -> Vec<[f64; 2]> {
        const STEPS: u8 = 10;
        let bends = self.starts.iter().zip(COURSE);
        let points = bends.flat_map(|(start, (straight, side))| {
            (0..=STEPS).map(move |step| {
                let angle = FRAC_PI_2 * f64::from(step) / f64::from(STEPS);
                let bend = start.after_arc(straight, 0.0);
                bend.after_arc(BEND_RADIUS * angle, side * angle)
            })
        });
        let points = std::iter::once(COURSE_START).chain(points);
        points.map(|Pose { x, y, .. }| [x, y]).collect()
    }

    /// How far a point is from the middle of the line.
    pub fn distance_to_line(&self, point: Pose) -> f64 {
        let to_piece = |(start, (straight, side)): (&Pose, (f64, f64))| {
            let Pose { x, y, .. } = start.sees(point);
            let to_straight = (x - x.clamp(0.0, straight)).hypot(y);
            let (ahead, outward) = (x - straight, BEND_RADIUS - y * side);
            let beside_bend = ahead >= 0.0 && outward >= 0.0;
            if beside_bend {
                to_straight.min((ahead.hypot(outward) - BEND_RADIUS).abs())
            } else {
                to_straight
            }
        };
        self.starts
            .iter()
            .zip(COURSE)
            .map(to_piece)
            .fold(f64::INFINITY, f64::min)
    }

    /// The share of a sensor's view that the line fills.
    pub(crate) fn coverage(&self, sensor: Pose) -> f64 {
        (0.5 + (LINE_WIDTH / 2.0 - self.distance_to_line(sensor)) / SENSOR_SPOT).clamp(0.0, 1.0)
    }
}
