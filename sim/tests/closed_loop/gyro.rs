use trundle_robot::{EndReason, Motion, wrap_angle};
use trundle_sim::{Fault, Side};

use crate::rig::{Rig, forward, ms, seeded, turn, worst};

fn with_gyro(seed: u64, gyro: Option<f64>) -> Rig {
    let mut rig = Rig::new(&seeded(seed));
    rig.gyro = gyro;
    rig.run(ms(2000));
    rig
}

fn heading_error(rig: &Rig) -> f64 {
    wrap_angle(rig.odometer.current().heading - rig.robot.pose().heading).abs()
}

#[test]
fn the_gyro_cuts_the_heading_error_from_slip_at_least_five_times() {
    let error = |seed, gyro| {
        let mut rig = with_gyro(seed, gyro);
        rig.robot.inject(Fault::Slip(Side::Left, 0.05));
        rig.perform(forward(1.0));
        rig.perform(turn(1.5));
        heading_error(&rig)
    };
    worst(
        "heading error with a gyro, % of that without",
        20.0,
        20,
        |seed| 100.0 * error(seed, Some(1.0)) / error(seed, None),
    );
}

#[test]
fn slip_is_reported_only_while_it_lasts() {
    let mut rig = with_gyro(1, Some(1.0));
    let grips_for = |rig: &mut Rig, millis| {
        for _ in 0..millis / 10 {
            rig.run(ms(10));
            assert!(!rig.odometer.current().slipping);
        }
    };
    rig.start(Motion::Arc {
        radius: 0.3,
        angle: 9.0,
        speed: None,
    });
    grips_for(&mut rig, 2000);
    rig.robot.inject(Fault::Slip(Side::Right, 0.2));
    rig.run_until(ms(300), |rig| rig.odometer.current().slipping);
    assert!(rig.odometer.current().slip > 0.0);
    rig.robot.mend();
    rig.run(ms(1000));
    grips_for(&mut rig, 2000);
}

#[test]
fn the_heading_does_not_drift_at_rest() {
    let mut rig = with_gyro(1, Some(1.0));
    rig.run(ms(60_000));
    assert!(heading_error(&rig) < 0.001);
}

#[test]
fn the_wheels_take_over_when_the_gyro_goes_quiet() {
    let mut rig = with_gyro(1, Some(1.0));
    rig.start(turn(3.0));
    rig.run(ms(800));
    rig.gyro = None;
    assert_eq!(rig.finish(), EndReason::Done);
    assert!((rig.robot.pose().heading - 3.0).abs() < 0.02);
}

#[test]
fn a_gyro_mounted_upside_down_does_not_spin_the_robot_for_ever() {
    let mut rig = with_gyro(1, Some(-1.0));
    rig.start(turn(1.0));

    assert_eq!(rig.finish(), EndReason::OffCourse);
    let pose = rig.robot.pose();
    assert!(
        rig.odometer.current().travel.peak() < 0.2,
        "{pose:?} at {:?}",
        rig.now
    );
}
