//! The simulator as a node sees it: a serial port.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use trundle_robot::board::trundle::{Command, Decoder, Packet, Report};
use trundle_robot::{Protocol, Settings, Wheels};
use trundle_sim::{Options, Simulator};

fn open(simulator: &Simulator) -> File {
    OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(nix::libc::O_NOCTTY)
        .open(simulator.port())
        .unwrap()
}

fn next_report(port: &mut File) -> Report {
    let (mut decoder, mut byte) = (Decoder::default(), [0]);
    loop {
        port.read_exact(&mut byte).unwrap();
        if let Some(Ok(Packet::Report(report))) = decoder.push(byte[0]) {
            return report;
        }
    }
}

#[test]
fn commands_written_to_the_port_move_the_robot() {
    let simulator = Simulator::start(Options::default()).unwrap();
    let mut port = open(&simulator);
    let mut command = Vec::new();
    Command::Motors(Wheels::both(500)).encode(&mut command);
    let began = Instant::now();
    while next_report(&mut port).counts.left < 200 {
        assert!(began.elapsed() < Duration::from_secs(30));
        port.write_all(&command).unwrap();
    }
    assert!(simulator.pose().x > 0.02);
}

#[test]
fn an_unplug_hangs_up_and_a_replug_brings_the_same_path_back() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("board");
    let simulator = Simulator::start(Options {
        link: Some(link.clone()),
        ..Options::default()
    })
    .unwrap();
    let mut port = open(&simulator);
    next_report(&mut port);

    simulator.unplug();
    assert!(!link.is_symlink());
    // Returns only once the port has hung up.
    let _ = port.read_to_end(&mut Vec::new());

    simulator.replug().unwrap();
    assert!(next_report(&mut open(&simulator)).just_booted);
    drop(simulator);
    assert!(!link.is_symlink());
}

#[test]
fn the_printed_config_matches_the_robot() {
    for protocol in Protocol::ALL {
        let options = Options {
            protocol,
            report_period: Some(Duration::from_millis(20)),
            ..Options::default()
        };
        let port = "/dev/pts/7".as_ref();
        let config: toml::Table = options.robot_toml(port).parse().unwrap();
        let settings: Settings = config["robot"].clone().try_into().unwrap();
        assert_eq!(settings, options.settings(port));
        assert_eq!(settings.problems(), []);
    }
}
