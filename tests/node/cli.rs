//! The command line: `check`, `sim` and `demo`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Node, Running, free_port, trundle, wait_until};

const ROBOT: &str = "[robot]\nport = \"/dev/null\"\nprotocol = \"trundle\"\nticks_per_rev = 360\nwheel_diameter = 0.07\ntrack = 0.15\n";

/// What `check` says of a config that it must refuse.
pub fn complaint(config: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config).unwrap();
    let output = trundle()
        .args(["check", "--config"])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(!output.status.success(), "accepted:\n{config}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_config_error_shows_its_line_its_cause_and_the_nearest_name() {
    let robot_and = |more: &str| format!("{ROBOT}{more}");
    let cases = [
        (
            "[node]\nstate_dir = '~/state'\n".into(),
            ["line 2", "write the whole path"],
        ),
        ("[outbox]\nmax_size = '500'\n".into(), ["line 2", "100 kB"]),
        (
            "[http]\ntoken_file = '/dev/null'\n".into(),
            ["HTTP token", "16 or more"],
        ),
        (
            "[mqtt]\nlink_timeout = 2\n".into(),
            ["line 2", "such as \"2s\""],
        ),
        (
            "[node]\nid = \"r1\"\n[mqt]\n".into(),
            ["line 3", "Did you mean `mqtt`"],
        ),
        (
            robot_and("max_sped = 1\n"),
            ["line 7", "Did you mean `max_speed`"],
        ),
        (
            ROBOT.replace("\"trundle\"", "\"IPTPI\""),
            ["line 3", "Did you mean `iptpi`"],
        ),
        (ROBOT.replace("0.15", "-1"), ["line 6", "must be from"]),
        (
            robot_and("[pipeline.p]\nfrom = \"odometri\"\n"),
            ["line 8", "`odometry`"],
        ),
        (
            robot_and("[pipeline.p]\nfrom = \"line\"\nto = [\"mqqt\"]\n"),
            ["line 9", "Did you mean `mqtt`"],
        ),
        (
            robot_and("[pipeline.p]\nfrom = \"line\"\nto = [\"mqtt\"]\n"),
            ["line 9", "no [mqtt] section"],
        ),
        ("[node]\nid = \"a/b\"\n".into(), ["line 2", "MQTT topic"]),
        ("[node]\nid = \"all\"\n".into(), ["line 2", "every node"]),
        (
            "[mqtt]\nurl = \"http://hub\"\n".into(),
            ["line 2", "mqtt://host"],
        ),
        ("[node\n".into(), ["line 1", "]"]),
    ];
    for (config, words) in cases {
        let said = complaint(&config);
        assert!(
            words.iter().all(|word| said.contains(word)),
            "{config}\n{said}"
        );
    }
}

#[test]
fn a_misplaced_password_is_not_repeated_in_the_error() {
    for config in [
        "[mqtt]\npassword = \"hunter2\"\n",
        "[mqtt]\npass = \"hunter2\"\n",
        "[source.web]\nhttp = { url = \"http://a\", headers = \"Authorization: hunter2\" }\n",
        "[mqtt]\nurl = \"mqtt://me:hunter2@hub\"\n",
    ] {
        let said = complaint(config);
        assert!(
            said.contains("line 2") && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[test]
fn every_example_config_is_valid() {
    let examples: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config"))
        .unwrap()
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let output = trundle()
            .args(["check", "--config"])
            .arg(example.unwrap().path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[test]
fn an_empty_config_runs_and_ends_cleanly() {
    let mut node = Node::start("");
    node.wait_for_status("ok");
    assert!(node.end(Signal::SIGINT).success());
}

#[test]
fn sim_prints_a_pty_that_a_node_can_use() {
    let mut sim = trundle()
        .arg("sim")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let port = BufReader::new(sim.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let node = Node::start(&ROBOT.replace("/dev/null", &port));
    node.wait_for_more("board_frames", 10);
    sim.kill().unwrap();
    sim.wait().unwrap();
    node.wait_for_status("failing");
}

#[test]
fn the_demo_moves_by_itself_and_says_what_to_try() {
    let mut demo = trundle();
    demo.args(["demo", "--http-port", "0", "--mqtt-port", "0"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut demo = demo.spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let hinted = lines
        .by_ref()
        .take(30)
        .any(|line| line.contains("poll_rate"));
    let x = |line: &str| {
        line.strip_prefix("pose  x")?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    let moved = lines
        .by_ref()
        .take(30)
        .any(|line| x(&line).is_some_and(|x| x > 0.01));
    kill(Pid::from_raw(demo.id() as i32), Signal::SIGINT).unwrap();
    lines.for_each(drop);
    assert!(demo.wait().unwrap().success());
    assert!(hinted && moved);
}

#[test]
#[ignore = "needs Mosquitto's clients"]
fn the_demos_broker_serves_both_versions_of_mqtt() {
    let port = free_port().to_string();
    let mut demo = trundle();
    demo.args(["demo", "--http-port", "0", "--mqtt-port", &port]);
    let _demo = Running(demo.stdout(Stdio::null()).spawn().unwrap());
    let client = |program, version, arguments: &str| {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", &port, "-V", version]);
        command.args(arguments.split(' ')).stdout(Stdio::piped());
        command
    };
    let first = |version, topic: &str| {
        let mut subscriber = client("mosquitto_sub", version, &format!("-C 1 -W 60 -t {topic}"));
        String::from_utf8(subscriber.output().unwrap().stdout).unwrap()
    };
    let publish = |version, arguments: &str| {
        assert!(
            client("mosquitto_pub", version, arguments)
                .status()
                .unwrap()
                .success()
        );
    };
    for version in ["311", "5"] {
        wait_until("the node's status", || {
            first(version, "+/demo/status").contains(r#""online":true"#)
        });
        for qos in 0..=2 {
            publish(version, &format!("-r -q {qos} -t 温/{version} -m {qos}"));
            wait_until("the retained message", || {
                first(version, "温/#").contains(&qos.to_string())
            });
        }
        publish(version, &format!("-r -n -q 1 -t 温/{version}"));

        let will = format!(
            "-t +/demo/status --will-topic will/{version} --will-payload gone --will-retain"
        );
        let mut doomed = Running(client("mosquitto_sub", version, &will).spawn().unwrap());
        let mut heard = BufReader::new(doomed.0.stdout.take().unwrap());
        heard.read_line(&mut String::new()).unwrap();
        drop(doomed);
        assert_eq!(first(version, &format!("will/{version}")), "gone\n");
    }
    let mut send = trundle();
    send.args([
        "send",
        "demo",
        "estop",
        "--broker",
        &format!("mqtt://127.0.0.1:{port}"),
    ]);
    assert!(send.status().unwrap().success());
}
