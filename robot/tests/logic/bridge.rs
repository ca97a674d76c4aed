use trundle_robot::{Protocol, Wheels};

use crate::host::Host;

/// Answers each poll with the next reply.
fn polled(replies: &[&str]) -> Host {
    let mut host = Host::new(Protocol::RosArduinoBridge);
    for reply in replies {
        while !host.sent().ends_with(b"e\r") {
            host.wait(1);
        }
        host.receive(reply.as_bytes());
    }
    host
}

#[test]
fn a_bad_reply_is_no_reading() {
    for bad in [
        "",
        "\r\n",
        "5010",
        "5010 50",
        "5010 \r\n",
        "5010\r\n",
        "5010 510\r\n",
        "5010 5010 1\r\n",
        "5010 99999999999\r\n",
    ] {
        let host = polled(&["5000 5000\r\n", bad, "OK\r\n5020 5020\r\n"]);
        assert_eq!(
            host.counts(),
            [Wheels::both(5000), Wheels::both(5020)],
            "{bad:?}"
        );
        assert!(host.board.counters().bad_frames > 0, "{bad:?}");
        assert!((host.odometer.current().x - 0.002).abs() < 1e-9, "{bad:?}");
    }
}

#[test]
fn zeroed_counts_take_a_new_baseline() {
    for restart in ["0 0\r\n", "3 3\r\n"] {
        let host = polled(&[
            "50000 50000\r\n",
            "50010 50010\r\n",
            restart,
            "10 10\r\n",
            "20 20\r\n",
        ]);
        assert!(host.largest_step() < 0.0011);
        assert_eq!(host.board.counters().resets, 1);
    }
}

#[test]
fn a_shove_is_believed_once_the_next_reading_agrees() {
    let host = polled(&["7 7\r\n", "507 507\r\n", "1007 1007\r\n"]);
    assert!((host.odometer.current().x - 0.1).abs() < 1e-9);
}

#[test]
fn fractions_of_a_tick_per_frame_are_carried_over() {
    let mut host = polled(&["0 0\r\n"]);
    let mut total = Wheels::both(0);
    for _ in 0..300 {
        host.receive(b"0 0\r\n");
        host.sent();
        // 0.3 and −2.5 ticks per frame.
        host.set_motors(Wheels::new(0.0009, -0.0075));
        let request = String::from_utf8(host.sent()).unwrap();
        let (left, right) = request
            .strip_prefix("m ")
            .unwrap()
            .strip_suffix('\r')
            .unwrap()
            .split_once(' ')
            .unwrap();
        total = total.zip(Wheels::new(left, right), |total, ticks| {
            total + ticks.parse::<i32>().unwrap()
        });
        host.wait(33);
    }
    assert!(
        (total.left - 90).abs() <= 1 && (total.right + 750).abs() <= 1,
        "{total:?}"
    );
    host.sent();
    host.set_motors(Wheels::both(0.0));
    assert_eq!(host.sent(), b"m 0 0\r");
}
