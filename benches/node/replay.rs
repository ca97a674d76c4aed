//! How fast an hour of driving at 100 frames a second replays, and what downloading it costs.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use trundle_robot::Motion;

use crate::measure::{memory, quantile, try_memory};
use crate::support::{Node, Studio, trundle};

const PIPELINE: &str = r#"
[pipeline.pose]
from = "odometry"
period = "100ms"
steps = [{ on_change = { fields = { x = 0.0002, y = 0.0002 } } }]
"#;

pub fn run() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("pose.toml"), PIPELINE).unwrap();
    println!("| Replayed | Size | Times real time | Peak RSS |\n| --- | ---: | ---: | ---: |");
    for minutes in [1, 60] {
        let files = record(&folder, minutes);
        let size: u64 = files.iter().map(|f| fs::metadata(f).unwrap().len()).sum();
        let (mut seconds, peaks): (Vec<_>, Vec<_>) =
            (0..5).map(|_| replay(&folder, &files)).unzip();
        println!(
            "| {minutes} min | {:.1} MB | {:.0} | {:.1} MB |",
            size as f64 / 1e6,
            f64::from(minutes * 60) / quantile(&mut seconds, 0.5),
            peaks.into_iter().fold(0.0, f64::max),
        );
        if minutes == 60 {
            download(&files[0]);
        }
    }
}

/// Follows the line, so that every frame brings a pose, a line position and a motor command.
fn record(folder: &TempDir, minutes: u32) -> Vec<PathBuf> {
    let folder = folder.path().join(minutes.to_string());
    Studio::record(&folder, &Default::default(), 1 << 17, async |studio| {
        studio.start(Motion::FollowLine {
            distance: None,
            speed: None,
        });
        for _ in 0..minutes {
            studio.run(6000);
            studio.let_recorder_catch_up().await;
        }
        assert!(studio.is_moving());
    })
}

/// The seconds and megabytes that it takes to check every result and export a pipeline.
fn replay(folder: &TempDir, files: &[PathBuf]) -> (f64, f64) {
    let mut command = trundle();
    command.args([
        "replay",
        "--check",
        "--config",
        "pose.toml",
        "--export",
        "pose",
    ]);
    command.args(files).current_dir(folder);
    let (began, mut peak) = (Instant::now(), 0.0);
    let command = command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        // A process that has just ended has no memory to report.
        peak = try_memory(child.id(), "VmHWM").unwrap_or(peak);
        sleep(Duration::from_millis(1));
    }
    let seconds = began.elapsed().as_secs_f64();
    let summary = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let is_whole = summary.matches("match the recording.").count() == 2;
    assert!(is_whole && !summary.contains("Gaps"), "{summary}");
    (seconds, peak)
}

fn download(file: &std::path::Path) {
    let node = Node::start(&format!(
        "[recording]\ndir = {:?}\n",
        file.parent().unwrap()
    ));
    node.get("/api/recordings");
    let before = memory(node.pid(), "RssAnon");
    let mut client = TcpStream::connect(node.url.trim_start_matches("http://")).unwrap();
    let name = file.file_name().unwrap().display();
    write!(client, "GET /api/recordings/{name} HTTP/1.0\r\n\r\n").unwrap();
    for _ in 0..30 {
        client.read_exact(&mut [0; 10_000]).unwrap();
        sleep(Duration::from_millis(100));
    }
    println!(
        "\nA client that takes a {:.0} MB file at 100 kB/s adds {:.2} MB to the node's memory.",
        fs::metadata(file).unwrap().len() as f64 / 1e6,
        memory(node.pid(), "RssAnon") - before
    );
}
