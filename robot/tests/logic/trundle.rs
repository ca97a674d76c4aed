use fastrand::Rng;
use trundle_robot::board::trundle::{Command, Decoder, Packet, Report};
use trundle_robot::{Board, BoardState, Protocol, Wheels};

use crate::host::{Host, damage};

fn report(just_booted: bool, micros: u32, count: i32) -> Vec<u8> {
    let mut bytes = Vec::new();
    Report {
        just_booted,
        micros,
        counts: Wheels::both(count),
        line: None,
    }
    .encode(&mut bytes);
    bytes
}

fn commands(bytes: &[u8]) -> Vec<Command> {
    let mut decoder = Decoder::default();
    let command = |&byte| match decoder.push(byte)? {
        Ok(Packet::Command(command)) => Some(command),
        _ => None,
    };
    bytes.iter().filter_map(command).collect()
}

const STOP: Command = Command::Motors(Wheels::new(0, 0));

#[test]
fn the_stop_packet_is_as_documented_and_survives_a_cut_one_before_it() {
    let stop = Board::stop_bytes(Protocol::Trundle);
    assert_eq!(
        stop,
        [
            0x00, 0x03, 0x01, 0x81, 0x01, 0x01, 0x01, 0x03, 0x31, 0xc3, 0x00
        ]
    );
    assert_eq!(commands(&[&stop[..4], &stop].concat()), [STOP]);
}

#[test]
fn time_and_counts_wrap_in_both_directions() {
    for (start, step) in [(i32::MAX - 50, 20), (i32::MIN + 50, -20)] {
        let mut host = Host::new(Protocol::Trundle);
        for frame in 0..10 {
            host.receive(&report(
                false,
                (u32::MAX - 25_000).wrapping_add(frame * 10_000),
                start.wrapping_add(step * frame as i32),
            ));
        }
        let odometry = host.odometer.current();
        assert!((odometry.x - f64::from(step) * 9e-4).abs() < 1e-9);
        // All ten arrived at the same instant.
        assert!((odometry.linear - f64::from(step) * 0.01).abs() < 1e-9);
    }
}

#[test]
fn damaged_packets_are_dropped_and_the_rest_count() {
    for seed in 0..100 {
        let (mut host, rng) = (Host::new(Protocol::Trundle), &mut Rng::with_seed(seed));
        let mut bytes: Vec<u8> = (0..200)
            .flat_map(|frame| report(false, frame * 10_000, frame as i32 * 20))
            .collect();
        damage(&mut bytes, 260, rng);
        host.flood(&bytes, rng);
        assert!(
            host.encoders
                .iter()
                .all(|frame| frame.counts == Wheels::both(frame.board_time.as_millis() as i32 * 2))
        );
        assert!((160..200).contains(&host.encoders.len()));
        assert!((host.odometer.current().x - 199.0 * 0.002).abs() < 1e-9);
    }
}

#[test]
fn the_boot_marker_reveals_a_reset_that_time_and_counts_would_hide() {
    let mut host = Host::new(Protocol::Trundle);
    assert_eq!(commands(&host.sent()), [STOP, Command::Period(10)]);
    host.receive(&report(false, 10_000, 90));
    host.receive(&report(true, 20_000, 0));
    assert_eq!(
        (host.odometer.current().x, host.board.counters().resets),
        (0.0, 1)
    );
    assert_eq!(commands(&host.sent()), [Command::Period(10)]);
}

#[test]
fn a_motor_command_is_sent_once_and_only_to_a_live_board() {
    let mut host = Host::new(Protocol::Trundle);
    host.sent();
    host.set_motors(Wheels::new(0.5, -2.0));
    assert_eq!(commands(&host.sent()), [STOP]);
    host.receive(&report(false, 0, 0));
    host.set_motors(Wheels::new(0.5, -2.0));
    host.wait(10_000);
    assert_eq!(
        commands(&host.sent()),
        [Command::Motors(Wheels::new(500, -1000)), STOP]
    );
}

#[test]
fn another_version_is_named() {
    let mut host = Host::new(Protocol::Trundle);
    host.receive(&[0x00, 0x06, 0x02, 0x01, 0x07, 0x2a, 0xe1, 0x00]);
    host.wait(4000);
    assert_eq!(host.board.state(), BoardState::WrongVersion(2));
}
