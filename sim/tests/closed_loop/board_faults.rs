use trundle_robot::{BoardState, EndReason, Protocol};
use trundle_sim::Fault;

use crate::rig::{Rig, forward, ms, speaking};

fn moved(protocol: Protocol) -> Rig {
    let mut rig = Rig::new(&speaking(protocol, 1));
    rig.perform(forward(0.5));
    assert_eq!(rig.board.state(), BoardState::Live);
    rig
}

#[test]
fn silence_and_garbage_are_noticed_and_told_apart() {
    for protocol in Protocol::ALL {
        for (fault, state) in [
            (Fault::Silence, BoardState::Silent),
            (Fault::Garbled, BoardState::Garbled),
        ] {
            let mut rig = moved(protocol);
            rig.robot.inject(fault);
            rig.run_until(ms(360), |rig| rig.board.state() != BoardState::Live);
            rig.run(ms(1000));
            assert_eq!(
                (rig.board.state(), rig.board.wants_reopen()),
                (state, false),
                "{protocol}"
            );
            rig.run_until(ms(4000), |rig| rig.board.wants_reopen());

            rig.robot.mend();
            rig.run_until(ms(1000), |rig| rig.board.state() == BoardState::Live);
            assert!(!rig.board.wants_reopen());
            assert!(rig.pose_error() < 0.003, "{protocol}");
        }
    }
}

#[test]
fn a_reset_keeps_the_pose_and_the_robot_works_afterwards() {
    for protocol in Protocol::ALL {
        let mut rig = moved(protocol);
        rig.robot.inject(Fault::Reset);
        rig.run(ms(2000));
        assert_eq!(rig.board.counters().resets, 1, "{protocol}");
        rig.perform(trundle_robot::Motion::FollowLine {
            distance: Some(0.1),
            speed: None,
        });
        assert!(rig.pose_error() < 0.003, "{protocol}");
    }
}

#[test]
fn a_replug_keeps_the_pose() {
    for protocol in Protocol::ALL {
        let mut rig = moved(protocol);
        rig.robot.inject(Fault::Reset);
        rig.board.connected(rig.now);
        assert_eq!(rig.board.state(), BoardState::Waiting);
        rig.run(ms(1000));
        assert_eq!(rig.board.state(), BoardState::Live);
        assert!(rig.pose_error() < 0.003, "{protocol}");
    }
}

#[test]
fn bursts_of_garbage_are_counted_and_do_not_spoil_a_move() {
    for protocol in Protocol::ALL {
        let mut rig = Rig::new(&speaking(protocol, 1));
        rig.start(forward(1.0));
        for burst in 1..10 {
            rig.run(ms(450));
            rig.robot.inject(Fault::Garbage(burst * 7));
        }
        assert_eq!(rig.finish(), EndReason::Done, "{protocol}");
        assert!(rig.pose_error() < 0.005, "{protocol}");
        let counters = rig.board.counters();
        assert!(
            counters.bad_frames >= 9 && counters.discarded_bytes > 300,
            "{protocol}: {counters:?}"
        );
        assert_eq!(counters.resets, 0);
    }
}
