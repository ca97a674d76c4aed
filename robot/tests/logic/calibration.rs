use std::f64::consts::{FRAC_PI_2, PI};

use trundle_robot::calibration::{Fix, Run, calibrate};
use trundle_robot::{Geometry, Wheels};

const NOMINAL: Geometry = Geometry {
    ticks_per_rev: 1440.0,
    wheel_diameter: Wheels::new(0.07, 0.07),
    track: 0.15,
};
const TRUE: Geometry = Geometry {
    wheel_diameter: Wheels::new(0.0714, 0.0707),
    track: 0.147,
    ..NOMINAL
};

/// Drives legs of `(advance, turn)` by the nominal geometry, and measures the end to the millimetre.
fn drive(truth: Geometry, legs: &[(f64, f64)]) -> Run {
    let ticks = |&(advance, turn): &(f64, f64)| {
        NOMINAL
            .wheels(advance, turn)
            .zip(NOMINAL.tick(), |metres, tick| metres / tick)
    };
    let mut run = Run {
        steps: legs.iter().map(ticks).collect(),
        ..Run::default()
    };
    let end = run.path(truth)[legs.len()];
    let [x, y] = [end.x, end.y].map(|metres| (metres * 1e3).round() / 1e3);
    run.fixes.push(Fix {
        step: legs.len(),
        x,
        y,
        heading: None,
    });
    run
}

fn straight(length: f64) -> Run {
    drive(TRUE, &[(length, 0.0)])
}

fn square(truth: Geometry, side: f64, turn: f64) -> Run {
    drive(truth, &[(side, 0.0), (0.0, turn)].repeat(4))
}

fn squares(truth: Geometry) -> Vec<Run> {
    let both_ways = |side| [FRAC_PI_2, -FRAC_PI_2].map(|turn| square(truth, side, turn));
    [1.0, 0.8, 1.2].into_iter().flat_map(both_ways).collect()
}

#[track_caller]
fn assert_finds(found: Geometry, truth: Geometry) {
    let ratios = found.wheel_diameter.zip(truth.wheel_diameter, |a, b| a / b);
    for ratio in [ratios.left, ratios.right, found.track / truth.track] {
        assert!((ratio - 1.0).abs() < 0.001, "{found:?}");
    }
}

#[test]
fn the_only_run_that_shows_the_scale_is_not_taken_for_a_bad_one() {
    let found = calibrate(NOMINAL, &[squares(TRUE), vec![straight(2.0)]].concat());
    assert_finds(found.geometry, TRUE);
    assert!(found.bad_runs.is_empty() && !found.fits_poorly);
    assert!(found.uncertainty.iter().all(Option::is_some));
}

#[test]
fn a_geometry_that_is_a_tenth_off_is_found() {
    let truth = Geometry {
        wheel_diameter: Wheels::new(0.0765, 0.077),
        track: 0.14,
        ..NOMINAL
    };
    let runs = [squares(truth), vec![drive(truth, &[(2.0, 0.0)])]].concat();
    assert_finds(calibrate(NOMINAL, &runs).geometry, truth);
}

#[test]
fn two_bad_runs_are_named_and_do_not_spoil_the_fit() {
    for mistake in [0.1, 1.0, 1000.0] {
        let mut runs = [squares(TRUE), [2.0, 2.0, 1.5].map(straight).into()].concat();
        runs[1].fixes[0].y += mistake;
        runs[7].fixes[0].x += mistake;
        let found = calibrate(NOMINAL, &runs);
        assert_eq!(found.bad_runs, [1, 7], "{mistake}");
        assert_finds(found.geometry, TRUE);
    }
}

#[test]
fn straight_runs_leave_the_track_alone() {
    let found = calibrate(NOMINAL, &[2.0, 3.0].map(straight));
    assert_eq!(found.uncertainty.map(|u| u.is_some()), [true, false, true]);
    assert_eq!(found.geometry.track, NOMINAL.track);
    assert!((found.geometry.wheel_diameter.mean() - TRUE.wheel_diameter.mean()).abs() < 1e-4);
}

#[test]
fn runs_that_show_nothing_change_nothing() {
    for runs in [vec![], vec![drive(TRUE, &[(0.0, PI)])]] {
        let found = calibrate(NOMINAL, &runs);
        assert_eq!((found.geometry, found.uncertainty), (NOMINAL, [None; 3]));
    }
}
