use trundle_robot::{EndReason, Motion, Motors, Pose, Protocol};
use trundle_sim::{Fault, Side};

use crate::rig::{Rig, drive, forward, iptpi, ms, seeded, speaking, turn};

const FOLLOW: Motion = Motion::FollowLine {
    distance: None,
    speed: None,
};

fn under_way(protocol: Protocol, motion: Motion) -> Rig {
    let mut rig = Rig::new(&speaking(protocol, 1));
    rig.start(motion);
    rig.run(ms(1500));
    assert!(rig.robot.speed().peak() > 0.05);
    rig
}

/// The motors go off within `millis` for this reason, and stay off when the fault is mended.
#[track_caller]
fn check_stops(mut rig: Rig, millis: u64, reason: EndReason) {
    let took = rig.run_until(ms(millis), |rig| {
        rig.pilot.current().is_none() && rig.motors_are_off()
    });
    println!("{reason:?} after {took:?}");
    assert_eq!(rig.ended.last().unwrap().reason, reason);
    rig.robot.mend();
    let until = rig.now + ms(2000);
    rig.run_until(ms(3000), |rig| {
        assert!(rig.motors_are_off(), "moved again without a command");
        rig.now >= until
    });
    assert_eq!(rig.pilot.deadline(), None);
}

#[test]
fn a_drive_lapses_after_500_ms() {
    for protocol in Protocol::ALL {
        let mut rig = Rig::new(&speaking(protocol, 1));
        rig.hold(drive(0.3, 0.0), 2000);
        rig.run(ms(298));
        assert!(!rig.motors_are_off());
        check_stops(rig, 2, EndReason::Lapsed);
    }
}

#[test]
fn a_drive_of_zero_brings_the_motors_to_zero() {
    let mut rig = under_way(Protocol::Trundle, forward(2.0));
    rig.hold(drive(0.0, 0.0), 600);
    assert!(rig.motors_are_off());
}

#[test]
fn faults_stop_the_motors_on_every_board() {
    let faults = [
        (Fault::Silence, 360, EndReason::StaleOdometry),
        (Fault::Garbled, 360, EndReason::StaleOdometry),
        (Fault::Stall(Side::Left), 1300, EndReason::LeftStalled),
        (Fault::Stall(Side::Right), 1300, EndReason::RightStalled),
        (Fault::Reversed(Side::Left), 600, EndReason::LeftReversed),
        (Fault::Reversed(Side::Right), 600, EndReason::RightReversed),
    ];
    for protocol in Protocol::ALL {
        for (fault, millis, reason) in faults {
            let mut rig = under_way(protocol, forward(5.0));
            rig.robot.inject(fault);
            print!("{protocol}: ");
            check_stops(rig, millis, reason);
        }
    }
}

#[test]
fn a_board_reset_ends_the_motion() {
    for protocol in Protocol::ALL {
        let mut rig = under_way(protocol, forward(5.0));
        rig.robot.inject(Fault::Reset);
        rig.run_until(ms(360), |rig| rig.pilot.current().is_none());
        assert!(rig.fastest_wheel < 0.3, "{protocol}");
        check_stops(rig, 2, EndReason::BoardReset);
    }
}

#[test]
fn a_robot_that_is_miswired_or_blocked_from_the_start_gets_nowhere() {
    for options in [seeded(1), iptpi(1)] {
        for motion in [
            forward(1.0),
            turn(3.0),
            Motion::Move {
                distance: 1.0,
                speed: Some(0.02),
            },
        ] {
            for (fault, reason) in [
                (Fault::Reversed(Side::Left), EndReason::LeftReversed),
                (Fault::Stall(Side::Right), EndReason::RightStalled),
            ] {
                let mut rig = Rig::new(&options);
                rig.robot.inject(fault);
                rig.start(motion);
                rig.run_until(ms(1600), |rig| rig.pilot.current().is_none());
                assert!(rig.odometer.current().travel.peak() < 0.15);
                check_stops(rig, 2, reason);
            }
        }
    }
}

#[test]
fn pushing_against_a_wall_does_not_make_the_next_motion_lunge() {
    let mut rig = Rig::new(&seeded(1));
    rig.robot.inject(Fault::Stall(Side::Left));
    rig.robot.inject(Fault::Stall(Side::Right));
    for _ in 0..5 {
        rig.start(drive(0.2, 0.0));
        assert_eq!(rig.finish(), EndReason::Lapsed);
    }
    rig.robot.mend();
    rig.perform(Motion::Move {
        distance: -0.1,
        speed: Some(0.05),
    });
    assert!(rig.fastest_wheel < 0.08, "{}", rig.fastest_wheel);
}

#[test]
fn following_stops_when_the_line_ends() {
    let mut rig = under_way(Protocol::Trundle, FOLLOW);
    rig.robot.inject(Fault::NoLine);
    check_stops(rig, 400, EndReason::LineLost);
}

#[test]
fn following_bridges_a_small_gap() {
    let mut rig = under_way(Protocol::Trundle, FOLLOW);
    rig.robot.inject(Fault::NoLine);
    rig.run(ms(150));
    rig.robot.mend();
    rig.run(ms(3000));
    assert_eq!(rig.ended, []);
}

#[test]
fn the_firmware_stops_the_robot_when_the_node_freezes_and_it_stays_stopped() {
    let mut rig = under_way(Protocol::Trundle, forward(5.0));
    rig.frozen = true;
    rig.run_until(ms(252), Rig::motors_are_off);
    rig.run(ms(500));
    rig.frozen = false;
    check_stops(rig, 4, EndReason::StaleOdometry);
}

#[test]
fn setting_the_pose_does_not_disturb_a_move() {
    let mut rig = under_way(Protocol::Trundle, forward(1.0));
    rig.odometer.set_pose(Pose::new(-40.0, 7.0, 2.0));
    assert_eq!(rig.finish(), EndReason::Done);
    assert!(rig.robot.pose().distance_to(Pose::new(1.0, 0.0, 0.0)) < 0.005);
    assert!(rig.fastest_wheel < 0.25);
}

#[test]
fn setting_the_pose_ends_a_goto() {
    let mut rig = under_way(
        Protocol::Trundle,
        Motion::Goto {
            x: 2.0,
            y: 0.0,
            heading: None,
            speed: None,
        },
    );
    rig.odometer.set_pose(Pose::new(-40.0, 7.0, 2.0));
    check_stops(rig, 12, EndReason::PoseSet);
}

#[test]
fn a_new_motion_replaces_the_current_one() {
    let mut rig = under_way(Protocol::Trundle, forward(5.0));
    rig.pilot.start(turn(1.0), 7, rig.now).unwrap();
    rig.finish();
    let ended: Vec<_> = rig
        .ended
        .iter()
        .map(|ended| (ended.motion, ended.reason, ended.tag))
        .collect();
    assert_eq!(
        ended,
        [
            ("move", EndReason::Replaced, 0),
            ("turn", EndReason::Done, 7)
        ]
    );
    assert!((rig.robot.pose().heading - 1.0).abs() < 0.02);
}

#[test]
fn a_refused_motion_says_why_and_changes_nothing() {
    let mut rig = under_way(Protocol::Trundle, forward(1.0));
    let speed = Some(0.4);
    let cases = [
        (
            drive(0.6, 0.0),
            "wheel speed of 0.600 m/s, and max_speed is 0.5",
        ),
        (drive(0.45, 2.0), "wheel speed of 0.600"),
        (drive(f64::MAX, f64::MAX), "max_speed"),
        (drive(f64::NAN, 0.0), "linear must be a finite number"),
        (forward(f64::INFINITY), "distance must be a finite number"),
        (forward(1e6), "distance must be at most 1000"),
        (
            Motion::Move {
                distance: 1.0,
                speed: Some(0.0),
            },
            "speed must be at least 0.001",
        ),
        (
            Motion::Turn {
                angle: 1.0,
                speed: Some(8.0),
            },
            "wheel speed of 0.600",
        ),
        (
            Motion::Arc {
                radius: 0.15,
                angle: 1.0,
                speed,
            },
            "wheel speed of 0.600",
        ),
        (
            Motion::Arc {
                radius: -1.0,
                angle: 1.0,
                speed,
            },
            "radius must be at least",
        ),
        (
            Motion::Goto {
                x: 1e300,
                y: 0.0,
                heading: None,
                speed,
            },
            "the distance to that point",
        ),
        (
            Motion::Goto {
                x: 1.0,
                y: 0.0,
                heading: Some(f64::NAN),
                speed,
            },
            "heading must be a finite",
        ),
        (
            Motion::FollowLine {
                distance: Some(-1.0),
                speed,
            },
            "distance must be at least 0",
        ),
    ];
    for (motion, words) in cases {
        let refusal = rig.pilot.start(motion, 1, rig.now).unwrap_err().to_string();
        assert!(refusal.contains(words), "{motion:?}: {refusal}");
    }
    assert_eq!(rig.finish(), EndReason::Done);
    assert_eq!(rig.ended.len(), 1);
}

#[test]
fn a_robot_that_is_not_ready_refuses_to_move() {
    let refusal = |mut rig: Rig, fault, motion| {
        rig.robot.inject(fault);
        rig.run(ms(300));
        rig.pilot.start(motion, 0, rig.now).unwrap_err().to_string()
    };
    let no_motors = Rig::with(&seeded(1), |settings| settings.motors = Motors::None);
    let no_sensors = Rig::with(&speaking(Protocol::RosArduinoBridge, 1), |settings| {
        settings.line_pins = None
    });
    assert!(refusal(no_motors, Fault::NoLine, forward(1.0)).contains("no motors"));
    assert!(refusal(no_sensors, Fault::NoLine, FOLLOW).contains("no line readings"));
    assert!(refusal(Rig::new(&seeded(1)), Fault::NoLine, FOLLOW).contains("see no line"));
    assert!(
        refusal(Rig::new(&seeded(1)), Fault::Silence, forward(1.0)).contains("no fresh odometry")
    );
}

#[test]
fn a_healthy_robot_trips_no_watchdog_however_it_is_ordered_about() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(&speaking(Protocol::ALL[seed as usize % 3], seed));
        for _ in 0..20 {
            let [a, b] = [(); 2].map(|()| 2.0 * rng.f64() - 1.0);
            let millis = rng.u64(200..2500);
            match rng.u8(0..5) {
                0 => rig.start(Motion::Move {
                    distance: a * a * a,
                    speed: Some(0.01 + b.abs() * 0.49),
                }),
                1 => rig.start(turn(3.0 * a)),
                2 => rig.start(Motion::Arc {
                    radius: 0.01 + a * a,
                    angle: b,
                    speed: None,
                }),
                3 => rig.start(Motion::Goto {
                    x: a,
                    y: b,
                    heading: Some(a),
                    speed: None,
                }),
                _ => rig.hold(drive(0.3 * a, 2.0 * b), millis),
            }
            rig.run(ms(millis));
        }
        let fault = rig.ended.iter().find(|ended| {
            !matches!(
                ended.reason,
                EndReason::Done | EndReason::Replaced | EndReason::Lapsed
            )
        });
        assert_eq!(fault, None, "seed {seed}");
    }
}

#[test]
fn the_same_inputs_give_the_same_run() {
    let run = || {
        let rig = under_way(Protocol::Trundle, FOLLOW);
        (rig.odometer.current(), rig.robot.duty())
    };
    assert_eq!(run(), run());
}
