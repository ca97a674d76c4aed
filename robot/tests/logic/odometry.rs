use std::f64::consts::{FRAC_PI_2, PI};
use std::time::Duration;

use trundle_robot::{Encoders, Odometer, Odometry, Pose, Protocol, Settings, Wheels, wrap_angle};

use crate::host::GEOMETRY;

fn odometer() -> Odometer {
    let mut odometer = Odometer::new(&Settings::new("port", Protocol::Trundle, GEOMETRY));
    update(&mut odometer, 1, 0, 0, 0);
    odometer
}

fn update(odometer: &mut Odometer, epoch: u64, millis: u64, left: i32, right: i32) -> Odometry {
    let time = Duration::from_millis(millis);
    odometer.update(Encoders {
        epoch,
        board_time: time,
        counts: Wheels::new(left, right),
        received: time,
    })
}

#[test]
fn one_long_step_lands_exactly_on_its_arc() {
    // 0.3 m and 0.5 m on a 0.2 m track: one radian of a circle of 0.4 m.
    let odometry = update(&mut odometer(), 1, 2000, 3000, 5000);
    assert!(
        odometry
            .pose()
            .distance_to(Pose::new(0.4 * 1_f64.sin(), 0.4 * (1.0 - 1_f64.cos()), 0.0))
            < 1e-12
    );
    assert!(
        (odometry.heading - 1.0).abs()
            + (odometry.linear - 0.2).abs()
            + (odometry.angular - 0.5).abs()
            < 1e-12
    );
}

#[test]
fn reversing_adds_to_the_distance() {
    let odometer = &mut odometer();
    update(odometer, 1, 100, 1000, 1000);
    let odometry = update(odometer, 1, 200, 0, 0);
    assert!(odometry.x.abs() + (odometry.distance - 0.2).abs() < 1e-12);
}

#[test]
fn a_new_epoch_keeps_the_pose() {
    let odometer = &mut odometer();
    let before = update(odometer, 1, 100, 1000, 2000);
    let after = update(odometer, 2, 200, 0, 0);
    assert_eq!((after.pose(), after.linear), (before.pose(), 0.0));
}

#[test]
fn movement_continues_from_a_set_pose() {
    let odometer = &mut odometer();
    odometer.set_pose(Pose::new(1.0, 2.0, FRAC_PI_2 + 4.0 * PI));
    odometer.set_pose(Pose::new(f64::NAN, 0.0, 0.0));
    let odometry = update(odometer, 1, 100, 1000, 1000);
    assert!(
        odometry.pose().distance_to(Pose::new(1.0, 2.1, 0.0))
            + (odometry.heading - FRAC_PI_2).abs()
            < 1e-12
    );
}

#[test]
fn half_a_turn_either_way_is_plus_pi() {
    assert_eq!([PI, -PI].map(wrap_angle), [PI, PI]);
}

#[test]
fn a_robot_turned_by_hand_is_followed_and_teaches_no_bias() {
    let odometer = &mut odometer();
    for step in 1..1000 {
        let by_hand = if (300..400).contains(&step) { 1.0 } else { 0.0 };
        odometer.gyro(0.15 + by_hand, Duration::from_millis(step * 10));
        update(odometer, 1, step * 10, 0, 0);
    }
    let Odometry {
        heading, slipping, ..
    } = odometer.current();
    assert!((heading - 1.0).abs() < 0.05 && !slipping, "{heading}");
}
