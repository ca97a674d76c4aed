use fastrand::Rng;
use trundle_robot::board::iptpi::Packet;
use trundle_robot::{BoardState, Protocol, Wheels};

use crate::host::{Host, damage};

/// A clean stream, and what is in it.
#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    counts: Vec<Wheels<i32>>,
    lines: usize,
}

impl Stream {
    /// Frames every `step` ms, with each wheel rolling the ticks that `roll` gives.
    fn new(
        frames: u32,
        (start, step): (u32, u32),
        mut counts: Wheels<i32>,
        with_line: bool,
        mut roll: impl FnMut() -> Wheels<i32>,
    ) -> Self {
        let mut stream = Self::default();
        for frame in 0..frames {
            let millis = start.wrapping_add(frame * step);
            Packet::Encoders { millis, counts }.encode(&mut stream.bytes);
            stream.counts.push(counts);
            if with_line {
                Packet::Line {
                    millis,
                    readings: [258, 513, 1],
                }
                .encode(&mut stream.bytes);
                stream.lines += 1;
            }
            counts = counts.zip(roll(), i32::wrapping_add);
        }
        stream
    }

    /// Anything that a working board could send, with starts that wrap or look like tags.
    fn random(frames: u32, rng: &mut Rng) -> Self {
        let starts = [
            0,
            0x0001_0100,
            0x0101_0101,
            0x0200_0000,
            u32::MAX - 40,
            rng.u32(..),
        ];
        // Steps of 256 ms can be the very bytes of steps of 1 ms, shifted, so none is drawn.
        let steps = [1, 2, 5, 10, 50, 100, 1000, rng.u32(1..1000) | 1];
        let counts = [
            0,
            0,
            1,
            -1,
            0x0101_0101,
            258,
            i32::MAX - 20,
            i32::MIN + 20,
            rng.i32(..),
        ];
        let step = rng.choice(steps).unwrap();
        // At rest, creeping, or shoved along at 2 to 3 m/s.
        let (least, most) = rng.choice([(0, 0), (-1, 1), (20, 30)]).unwrap();
        let ticks = least * step as i32..=most * step as i32;
        let counts = Wheels::both(()).map(|()| rng.choice(counts).unwrap());
        Self::new(
            frames,
            (rng.choice(starts).unwrap(), step),
            counts,
            rng.bool(),
            || Wheels::both(()).map(|()| rng.i32(ticks.clone())),
        )
    }

    /// 0.2 m/s, or 20 mm a frame.
    fn cruise(frames: u32, start: u32) -> Self {
        Self::new(frames, (start, 100), Wheels::both(0), true, || {
            Wheels::new(200, 201)
        })
    }
}

#[test]
fn the_wire_format_is_big_endian_with_the_left_count_negated() {
    let mut host = Host::new(Protocol::Iptpi);
    assert_eq!(host.sent(), [0x01]);
    host.receive(&[1, 0, 0, 1, 0, 0xff, 0xff, 0xff, 0xfd, 0, 0, 1, 2]);
    host.wait(200);
    assert_eq!(host.counts(), [Wheels::new(3, 258)]);
}

#[test]
fn every_frame_of_a_clean_stream_counts() {
    for seed in 0..3000 {
        let (mut host, rng) = (Host::new(Protocol::Iptpi), &mut Rng::with_seed(seed));
        let stream = Stream::random(rng.u32(1..30), rng);
        host.flood(&stream.bytes, rng);
        assert_eq!(
            (host.counts(), host.lines),
            (stream.counts, stream.lines),
            "seed {seed}"
        );
        let counters = host.board.counters();
        assert_eq!(
            (counters.discarded_bytes, counters.resets),
            (0, 0),
            "seed {seed}"
        );
    }
}

#[test]
fn a_start_in_mid_frame_loses_two_frames_at_most() {
    for seed in 0..3000 {
        let (mut host, rng) = (Host::new(Protocol::Iptpi), &mut Rng::with_seed(seed));
        let stream = Stream::random(12, rng);
        host.flood(&stream.bytes[rng.usize(1..13)..], rng);
        let counts = host.counts();
        assert!(
            counts.len() >= 10 && stream.counts.ends_with(&counts),
            "seed {seed}"
        );
    }
}

#[test]
fn a_smooth_frame_passes_without_waiting_for_the_next() {
    let mut host = Host::new(Protocol::Iptpi);
    for (index, frame) in Stream::cruise(20, 0).bytes.chunks(24).enumerate() {
        host.receive(frame);
        assert!(index < 3 || host.encoders.len() == index + 1);
        host.wait(100);
    }
    assert_eq!(host.board.state(), BoardState::Live);
}

#[test]
fn damage_never_makes_the_pose_leap_and_loses_no_distance() {
    for seed in 0..300 {
        let (mut host, rng) = (Host::new(Protocol::Iptpi), &mut Rng::with_seed(seed));
        let mut stream = Stream::cruise(100, rng.u32(..));
        damage(&mut stream.bytes, 200, rng);
        host.flood(&stream.bytes, rng);
        // Three lost frames make a step of 0.08 m, and a damaged count a swerve.
        assert!(host.largest_step() < 0.081, "seed {seed}");
        for pose in &host.poses {
            let swerve = pose.travel.right - pose.travel.left * 1.005;
            assert!(swerve.abs() < 0.021, "seed {seed}: {swerve}");
        }
        assert!(
            (host.odometer.current().travel.left - 99.0 * 0.02).abs() < 1e-9,
            "seed {seed}"
        );
        assert!(host.board.counters().bad_frames > 0);
    }
}

#[test]
fn a_reset_takes_a_new_baseline_wherever_it_cuts_a_frame() {
    for cut in 0..24 {
        let mut host = Host::new(Protocol::Iptpi);
        let before = Stream::cruise(51, 7000).bytes;
        host.flood(
            &[&before[..50 * 24 + cut], &Stream::cruise(50, 100).bytes].concat(),
            &mut Rng::with_seed(1),
        );
        assert_eq!(host.board.counters().resets, 1, "cut {cut}");
        assert!(host.largest_step() < 0.03, "cut {cut}");
        assert!(
            (host.odometer.current().travel.left - 98.0 * 0.02).abs() < 0.03,
            "cut {cut}"
        );
    }
}

#[test]
fn counts_that_no_wheel_could_reach_become_a_baseline() {
    let mut host = Host::new(Protocol::Iptpi);
    let after = Stream::new(10, (1000, 100), Wheels::both(1 << 20), false, || {
        Wheels::both(200)
    });
    host.flood(
        &[Stream::cruise(10, 0).bytes, after.bytes].concat(),
        &mut Rng::with_seed(1),
    );
    assert!((host.odometer.current().travel.left - 18.0 * 0.02).abs() < 1e-9);
}
