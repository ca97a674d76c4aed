//! Real robots' logs: OptiOdom (Sousa, Petry, Moreira and Costa) and BorealTC (LaRocque et al.).

use std::path::PathBuf;
use std::time::Duration;

use trundle_robot::board::iptpi::Packet;
use trundle_robot::{Encoders, Geometry, Odometer, Pose, Protocol, Settings, Wheels};

use crate::host::{GEOMETRY, Host};

fn read(path: &str) -> String {
    let datasets =
        PathBuf::from(std::env::var_os("TRUNDLE_DATASETS").expect("TRUNDLE_DATASETS is not set"));
    std::fs::read_to_string(datasets.join(path)).unwrap()
}

fn numbers<const N: usize>(row: &str, separator: char) -> [f64; N] {
    let mut fields = row.split(separator);
    [(); N].map(|()| fields.next().unwrap().trim().parse().unwrap())
}

#[test]
#[ignore = "needs TRUNDLE_DATASETS"]
fn optiodom_runs_end_at_their_expected_poses() {
    let geometry = Geometry {
        ticks_per_rev: 2796.8,
        wheel_diameter: Wheels::both(0.084),
        track: 0.2,
    };
    let expected = read("optiodom/expected.tsv");
    let runs: Vec<_> = expected
        .lines()
        .skip(1)
        .map(|row| row.split_once('\t').unwrap())
        .collect();
    assert_eq!(runs.len(), 26);
    for (run, pose) in runs {
        let (mut bytes, mut counts, mut frames) = (Vec::new(), Wheels::both(0), 0);
        for row in read(&format!("optiodom/{run}")).lines() {
            let [time, _, _, _, right, left] = numbers(row, ',');
            counts = counts.zip(Wheels::new(left, right), |count, ticks| {
                count + ticks as i32
            });
            Packet::Encoders {
                millis: (time * 1e3).round() as u32,
                counts,
            }
            .encode(&mut bytes);
            frames += 1;
        }
        let mut host = Host::with(&Settings::new("port", Protocol::Iptpi, geometry));
        host.flood(&bytes, &mut fastrand::Rng::with_seed(1));
        let ([x, y, turned], odometry) = (numbers(pose, '\t'), host.odometer.current());
        assert_eq!(host.encoders.len(), frames, "{run}");
        // The expected poses have six decimals.
        assert!(
            odometry.pose().distance_to(Pose::new(x, y, 0.0)) < 2e-6,
            "{run}"
        );
        assert!((odometry.turned - turned).abs() < 2e-6, "{run}");
    }
}

#[test]
#[ignore = "needs TRUNDLE_DATASETS"]
fn a_skidding_husky_follows_its_gyro_and_reports_the_slip() {
    for (gyro_log, wheel_log) in [
        ("ICE/imu_11", "ICE/pro_11"),
        ("FLOORING/imu_08", "FLOORING/pro_08"),
    ] {
        let geometry = Geometry {
            track: 0.555,
            ..GEOMETRY
        };
        let mut odometer = Odometer::new(&Settings::new("port", Protocol::Trundle, geometry));
        let gyro_log = read(&format!("borealtc/{gyro_log}.csv"));
        let mut samples = gyro_log
            .lines()
            .skip(1)
            .map(|row| numbers::<4>(row, ','))
            .peekable();
        let (mut by_gyro, mut travel, mut last_time) = (0.0, Wheels::both(0.0), 0.0);
        let (mut frames, mut slipping) = (0, 0);
        for row in read(&format!("borealtc/{wheel_log}.csv")).lines().skip(1) {
            let [time, _, _, left, right] = numbers(row, ',');
            if samples.peek().is_none() {
                break;
            }
            while let Some([at, _, _, rate]) = samples.next_if(|sample| sample[0] <= time) {
                odometer.gyro(rate, Duration::from_secs_f64(at));
                by_gyro += rate * 0.01;
            }
            travel = travel.zip(Wheels::new(left, right), |travel, speed| {
                travel + speed * (time - last_time)
            });
            last_time = time;
            let (counts, time) = (
                travel.map(|metres| (metres * 1e4) as i32),
                Duration::from_secs_f64(time),
            );
            slipping += u32::from(
                odometer
                    .update(Encoders {
                        epoch: 1,
                        board_time: time,
                        counts,
                        received: time,
                    })
                    .slipping,
            );
            frames += 1;
        }
        let (fused, by_wheels) = (odometer.current().turned, geometry.turn(travel));
        println!(
            "{wheel_log}: gyro {by_gyro:.3}, fused {fused:.3}, wheels {by_wheels:.3} rad; slipping in {slipping} of {frames} frames"
        );
        assert!((fused - by_gyro).abs() < 0.1 * (by_wheels - by_gyro).abs());
        assert!(slipping > frames / 2);
    }
}
