use std::time::Duration;

use trundle_robot::{LineReadings, LineTracker, Protocol, Settings};

use crate::host::GEOMETRY;

/// Each case is the readings, the position, and whether the line is lost. Light lines must agree.
#[track_caller]
fn check(cases: &[([i16; 3], f64, bool)]) {
    for light in [false, true] {
        let mut tracker = LineTracker::new(&Settings::new("port", Protocol::Trundle, GEOMETRY));
        for &(readings, position, lost) in cases {
            let [left, middle, right] =
                readings.map(|reading| if light { 1000 - reading } else { reading });
            let line = tracker.update(LineReadings {
                left,
                middle,
                right,
                received: Duration::ZERO,
            });
            assert_eq!(
                (line.position, line.lost),
                (position, lost),
                "{readings:?}, light: {light}"
            );
        }
    }
}

#[test]
fn the_position_is_positive_to_the_left() {
    check(&[
        ([100, 900, 100], 0.0, false),
        ([900, 900, 100], 0.5, false),
        ([900, 100, 100], 1.0, false),
        ([100, 900, 900], -0.5, false),
    ]);
}

#[test]
fn a_line_first_seen_at_the_edge_is_found() {
    check(&[([100, 100, 900], -1.0, false)]);
}

#[test]
fn a_lost_line_keeps_its_last_position() {
    check(&[
        ([100, 900, 100], 0.0, false),
        ([900, 100, 100], 1.0, false),
        ([100, 130, 110], 1.0, true),
        ([900, 880, 910], 1.0, true),
    ]);
}

#[test]
fn a_bare_floor_is_no_line() {
    check(&[([100, 170, 120], 0.0, true), ([0, 0, 0], 0.0, true)]);
}
