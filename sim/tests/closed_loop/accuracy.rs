use std::f64::consts::{FRAC_PI_2, PI, TAU};

use trundle_robot::{EndReason, Motion, Pose, Protocol, Wheels, wrap_angle};
use trundle_sim::{Fault, Floor, Options, Side};

use crate::rig::{Rig, drive, forward, iptpi, ms, seeded, speaking, turn, worst};

const SEEDS: u64 = 50;

fn bridge(seed: u64) -> Options {
    speaking(Protocol::RosArduinoBridge, seed)
}

fn move_error_mm(options: &Options, distance: f64) -> f64 {
    Rig::new(options)
        .perform(forward(distance))
        .distance_to(Pose::new(distance, 0.0, 0.0))
        * 1e3
}

fn turn_error_degrees(options: &Options, angle: f64) -> f64 {
    wrap_angle(Rig::new(options).perform(turn(angle)).heading - angle)
        .abs()
        .to_degrees()
}

/// Where a `goto` to a random pose within a metre each way ends, as seen from that pose.
fn goto_error(options: &Options) -> Pose {
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let [x, y, heading] = [1.0, 1.0, PI].map(|range| range * (2.0 * rng.f64() - 1.0));
    Pose::new(x, y, heading).sees(Rig::new(options).perform(Motion::Goto {
        x,
        y,
        heading: Some(heading),
        speed: None,
    }))
}

/// The farthest that the middle of the axle strays from the line, in mm, and the mean speed.
fn lap(options: &Options) -> (f64, f64) {
    let mut rig = Rig::new(options);
    let (began, length) = (rig.now, Floor::default().lap());
    rig.start(Motion::FollowLine {
        distance: Some(length),
        speed: Some(0.2),
    });
    assert_eq!(rig.finish(), EndReason::Done);
    assert!(
        rig.robot.pose().distance_to(Pose::default()) < 0.04,
        "a lap ends where it began"
    );
    (
        rig.farthest_from_line * 1e3,
        length / (rig.now - began).as_secs_f64(),
    )
}

#[test]
fn a_metre_ends_within_5_mm() {
    worst("1 m move, mm", 5.0, SEEDS, |seed| {
        move_error_mm(&seeded(seed), 1.0)
    });
    worst("1 m move backwards, mm", 5.0, 10, |seed| {
        move_error_mm(&seeded(seed), -1.0)
    });
    worst("1 m move by ros_arduino_bridge, mm", 5.0, SEEDS, |seed| {
        move_error_mm(&bridge(seed), 1.0)
    });
}

#[test]
fn moves_on_coarse_slow_reports_end_within_10_mm() {
    worst("IPTPI 1 m move, mm", 10.0, SEEDS, |seed| {
        move_error_mm(&iptpi(seed), 1.0)
    });
    worst("IPTPI shorter moves, mm", 10.0, 100, |seed| {
        move_error_mm(&iptpi(seed), (seed as f64 - 50.0) * 0.01)
    });
    worst("IPTPI quarter turn, degrees", 2.0, SEEDS, |seed| {
        turn_error_degrees(&iptpi(seed), FRAC_PI_2)
    });
}

#[test]
fn a_quarter_turn_ends_within_a_degree() {
    worst("quarter turn, degrees", 1.0, SEEDS, |seed| {
        turn_error_degrees(&seeded(seed), FRAC_PI_2)
    });
    worst(
        "quarter turn by ros_arduino_bridge, degrees",
        1.0,
        SEEDS,
        |seed| turn_error_degrees(&bridge(seed), -FRAC_PI_2),
    );
}

#[test]
fn a_turn_of_more_than_a_circle_goes_all_the_way() {
    let mut rig = Rig::new(&seeded(1));
    rig.perform(turn(-2.0 * TAU));
    assert!((rig.odometer.current().turned + 2.0 * TAU).abs() < 0.01);
}

#[test]
fn goto_ends_within_10_mm_and_2_degrees() {
    let errors: Vec<_> = (0..SEEDS).map(|seed| goto_error(&seeded(seed))).collect();
    worst("goto, mm", 10.0, SEEDS, |seed| {
        errors[seed as usize].distance_to(Pose::default()) * 1e3
    });
    worst("goto, degrees", 2.0, SEEDS, |seed| {
        errors[seed as usize].heading.abs().to_degrees()
    });
}

#[test]
fn goto_where_the_robot_is_does_not_move_it() {
    let mut rig = Rig::new(&seeded(1));
    rig.perform(Motion::Goto {
        x: -0.001,
        y: 0.0,
        heading: None,
        speed: None,
    });
    assert_eq!(rig.fastest_wheel, 0.0);
}

#[test]
fn an_arc_ends_on_its_circle() {
    worst("quarter circle of 0.3 m, mm", 5.0, SEEDS, |seed| {
        let side = if seed % 2 == 0 { 1.0 } else { -1.0 };
        let pose = Rig::new(&seeded(seed)).perform(Motion::Arc {
            radius: 0.3,
            angle: side * FRAC_PI_2,
            speed: None,
        });
        pose.distance_to(Pose::new(0.3, 0.3 * side, 0.0)) * 1e3
    });
}

#[test]
fn laps_a_dark_or_light_line_within_10_mm() {
    worst("lap at 0.2 m/s, mm", 10.0, 20, |seed| {
        let (strayed, speed) = lap(&Options {
            light_line: seed % 2 == 1,
            ..seeded(seed)
        });
        assert!(speed > 0.18, "lapped at {speed} m/s");
        strayed
    });
}

#[test]
fn laps_more_slowly_on_slower_boards() {
    worst("IPTPI lap, mm", 10.0, 5, |seed| lap(&iptpi(seed)).0);
    worst("ros_arduino_bridge lap, mm", 10.0, 5, |seed| {
        lap(&bridge(seed)).0
    });
}

#[test]
fn motors_that_nobody_measured_are_just_as_accurate() {
    let motors = [
        (0.1, 0.15, 40),
        (0.25, 0.2, 60),
        (0.7, 0.0, 20),
        (0.7, 0.3, 60),
        (0.7, 0.1, 150),
        (1.5, 0.3, 100),
        (2.5, 0.15, 60),
    ];
    let options = |seed: u64| {
        let (full_speed, dead_zone, lag) = motors[seed as usize % motors.len()];
        Options {
            full_speed,
            dead_zone,
            motor_lag: ms(lag),
            ..seeded(seed)
        }
    };
    worst("1 m move on other motors, mm", 5.0, 28, |seed| {
        move_error_mm(&options(seed), 1.0)
    });
    worst("quarter turn on other motors, degrees", 1.0, 28, |seed| {
        turn_error_degrees(&options(seed), FRAC_PI_2)
    });
}

#[test]
fn a_wheel_held_for_a_moment_spoils_no_later_motion() {
    worst(
        "quarter turn after a held wheel, degrees",
        1.0,
        10,
        |seed| {
            let mut rig = Rig::new(&seeded(seed));
            rig.start(forward(1.0));
            rig.run(ms(1500));
            rig.robot.inject(Fault::Stall(Side::Left));
            rig.run(ms(700));
            rig.robot.mend();
            assert_eq!(rig.finish(), EndReason::Done);
            let pose = rig.robot.pose();
            assert!(
                pose.distance_to(Pose::new(1.0, 0.0, 0.0)) < 0.01,
                "{pose:?}"
            );
            assert!(
                rig.fastest_wheel < 0.55,
                "lunged at {} m/s",
                rig.fastest_wheel
            );

            (pose.sees(rig.perform(turn(FRAC_PI_2))).heading - FRAC_PI_2)
                .abs()
                .to_degrees()
        },
    );
}

#[test]
fn drive_holds_its_speeds_on_every_board() {
    // The slowest is a third of a tick per frame for ros_arduino_bridge.
    for (linear, angular) in [(0.2, 0.5), (-0.3, 0.0), (0.0, -1.0), (0.0015, 0.0)] {
        for protocol in Protocol::ALL {
            let mut rig = Rig::new(&speaking(protocol, 3));
            rig.hold(drive(linear, angular), 6000);
            let before = rig.odometer.current();
            rig.hold(drive(linear, angular), 10_000);
            let speed = rig
                .odometer
                .current()
                .travel
                .minus(before.travel)
                .scaled(0.1);
            let wanted = Options::default().geometry.wheels(linear, angular);
            assert!(
                speed.minus(wanted).peak() < (0.01 * wanted.peak()).max(0.0002),
                "{protocol}: {speed:?} for {wanted:?}"
            );
            assert_eq!(rig.ended, [], "renewing a drive ends nothing");
        }
    }
}

#[test]
fn speed_and_acceleration_stay_near_their_limits() {
    let mut rig = Rig::with(&seeded(2), |settings| {
        (settings.max_speed, settings.acceleration) = (0.3, 0.3)
    });
    rig.perform(forward(0.5));
    let mut hardest: f64 = 0.0;
    for motion in [
        Motion::Move {
            distance: 2.0,
            speed: Some(0.3),
        },
        turn(3.0),
        forward(-0.3),
        forward(0.2),
    ] {
        // Each replaces the last in mid-course.
        rig.start(motion);
        for _ in 0..12 {
            let before = rig.robot.speed();
            rig.run(ms(200));
            hardest = hardest.max(rig.robot.speed().minus(before).peak() / 0.2);
        }
    }
    println!(
        "limits of 0.3: {:.3} m/s, {hardest:.3} m/s²",
        rig.fastest_wheel
    );
    assert!((0.29..0.33).contains(&rig.fastest_wheel));
    assert!((0.25..0.4).contains(&hardest));
}

#[test]
fn swapping_and_inverting_apply_to_encoders_and_motors_alike() {
    for protocol in [Protocol::Trundle, Protocol::RosArduinoBridge] {
        // Seen from behind, a robot's wheels are swapped and both run backwards.
        let mut rig = Rig::with(&speaking(protocol, 1), |settings| {
            (
                settings.swap_wheels,
                settings.invert_left,
                settings.invert_right,
            ) = (true, true, true)
        });
        let pose = rig.perform(Motion::Arc {
            radius: 0.3,
            angle: FRAC_PI_2,
            speed: None,
        });
        assert!(
            pose.distance_to(Pose::new(-0.3, -0.3, 0.0)) < 0.01,
            "{protocol}: {pose:?}"
        );
    }
}

#[test]
fn a_reversed_motor_is_put_right_in_the_config() {
    let mut rig = Rig::with(&seeded(1), |settings| settings.reverse_right_motor = true);
    rig.robot.inject(Fault::Reversed(Side::Right));
    assert!((rig.perform(forward(0.3)).x - 0.3).abs() < 0.005);
}

#[test]
fn a_wrong_wheel_size_shows_in_the_true_pose_only() {
    let mut options = seeded(1);
    options.true_geometry = Some(trundle_robot::Geometry {
        wheel_diameter: Wheels::both(0.07 * 1.02),
        ..options.geometry
    });
    let mut rig = Rig::new(&options);
    assert!((rig.perform(forward(1.0)).x - 1.02).abs() < 0.002);
    assert!((rig.odometer.current().x - 1.0).abs() < 0.002);
}
