//! What a deployment leans on: systemd's notify socket, and the hub's ACL and alert rules.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use nix::sys::ptrace;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;
use trundle_sim::Simulator;

use crate::security::{certificates, run};
use crate::support::{Broker, Hub, Node, Rig, free_port, trundle, wait_for, wait_until};

const HUB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/hub");

#[test]
#[ignore = "needs the right to trace a child"]
fn systemd_hears_of_readiness_and_the_watchdog_starves_while_control_is_frozen() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_nonblocking(true).unwrap();
    let next = || {
        let mut buffer = [0; 64];
        socket
            .recv(&mut buffer)
            .ok()
            .map(|count| String::from_utf8_lossy(&buffer[..count]).trim().to_owned())
    };
    let robot = Simulator::start(Default::default()).unwrap();
    let config = folder.path().join("node.toml");
    let port = free_port();
    fs::write(
        &config,
        format!(
            "[node]\nstate_dir = \"state\"\n[http]\nlisten = \"127.0.0.1:{port}\"\n{}",
            robot.robot_toml()
        ),
    )
    .unwrap();
    // As systemd does, the shell names the process that the watchdog is for.
    let mut node = Command::new("sh");
    node.args([
        "-c",
        "WATCHDOG_PID=$$ exec \"$0\" run --log off --config node.toml",
    ])
    .arg(trundle().get_program());
    let mut node = node
        .current_dir(&folder)
        .env("NOTIFY_SOCKET", &path)
        .env("WATCHDOG_USEC", "80000")
        .spawn()
        .unwrap();
    let let_time_pass = || {
        let uptime = || {
            let request = ureq::get(format!("http://127.0.0.1:{port}/health"))
                .config()
                .http_status_as_error(false)
                .build();
            let health = request.call().unwrap().body_mut().read_to_string().unwrap();
            serde_json::from_str::<serde_json::Value>(&health).unwrap()["uptime_ms"]
                .as_u64()
                .unwrap()
        };
        let later = uptime() + 500;
        wait_until("half a second to pass", || uptime() > later);
    };

    let greeting = [wait_for("readiness", next), wait_for("the watchdog", next)];
    let_time_pass();
    // Only the main thread stops, so HTTP and telemetry go on.
    let control_thread = Pid::from_raw(node.id() as i32);
    ptrace::seize(control_thread, ptrace::Options::empty()).unwrap();
    ptrace::interrupt(control_thread).unwrap();
    waitpid(control_thread, None).unwrap();
    while next().is_some() {}
    let_time_pass();
    let fed_while_frozen = std::iter::from_fn(next).count();
    ptrace::detach(control_thread, None).unwrap();
    let after = wait_for("the watchdog again", next);
    node.kill().unwrap();
    node.wait().unwrap();

    assert_eq!(greeting, ["READY=1", "WATCHDOG=1"]);
    assert!(
        fed_while_frozen <= 1,
        "more than one that was already on its way"
    );
    assert_eq!(after, "WATCHDOG=1");
}

#[test]
#[ignore = "needs Mosquitto, OpenSSL and faketime"]
fn under_the_hubs_acl_a_robot_writes_only_its_own_topics_and_only_operators_command() {
    let (folder, port) = (certificates(), free_port());
    let at = folder.path().display();
    fs::write(folder.path().join("trundle.passwords"), "").unwrap();
    for user in ["r1", "r2", "hub", "operator"] {
        run(
            folder.path(),
            &format!("mosquitto_passwd -b trundle.passwords {user} secret"),
        );
    }
    let config = fs::read_to_string(format!("{HUB}/mosquitto.conf"))
        .unwrap()
        .replace("listener 8883", &format!("listener {port} 127.0.0.1"))
        .replace("/etc/mosquitto/certs/hub", &format!("{at}/good"))
        .replace("/etc/mosquitto/trundle.acl", &format!("{HUB}/trundle.acl"))
        .replace("/etc/mosquitto", &at.to_string());
    let broker = Broker::mosquitto_with(&config);
    let (witness, robot) = (
        Hub::connect(&broker),
        Simulator::start(Default::default()).unwrap(),
    );
    let mqtt = format!(
        "[mqtt]\nurl = \"mqtts://127.0.0.1:{port}\"\nca_file = \"{at}/ca.crt\"\nusername = \"r1\"\n"
    );
    let node = Node::start_in(
        TempDir::new().unwrap(),
        &format!("{mqtt}{}", robot.robot_toml()),
        &[("TRUNDLE_MQTT_PASSWORD", "secret")],
    );
    node.wait_for_status("ok");
    witness.wait("trundle/r1/telemetry/pose", |_| true);

    let cases = [
        ("r2", "trundle/r1/telemetry/pose", false),
        ("r2", "trundle/r1/status", false),
        ("r2", "trundle/r1/cmd/drive", false),
        ("r2", "trundle/r2/cmd/drive", false),
        ("r2", "trundle/all/cmd/release", false),
        ("hub", "trundle/r1/cmd/drive", false),
        ("r2", "trundle/r2/telemetry/pose", true),
        ("hub", "trundle/r1/cmd/poll_rate", true),
        ("operator", "trundle/all/cmd/ping", true),
    ];
    let payload = |user| json!({"id": user});
    for (user, topic, _) in cases {
        let line = format!(
            "-h 127.0.0.1 -p {port} --cafile {at}/ca.crt -u {user} -P secret -q 1 -t {topic} -m {}",
            payload(user)
        );
        Command::new("mosquitto_pub")
            .args(line.split(' '))
            .output()
            .unwrap();
    }
    assert_eq!(
        witness.wait("trundle/r1/reply", |reply| reply["id"] == "operator")["ok"],
        true
    );
    for (user, topic, allowed) in cases {
        assert_eq!(
            witness.heard(topic).contains(&payload(user)),
            allowed,
            "{user} on {topic}"
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_alert_rules_whose_metrics_exist() {
    let rig = Rig::start("");
    let metrics = wait_for("the outbox to report", || {
        Some(rig.node.get("/metrics").1).filter(|text| text.contains("trundle_backlog"))
    });
    let mut promtool = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(metrics.as_bytes())
        .unwrap();
    assert!(promtool.wait().unwrap().success());

    run(HUB.as_ref(), "promtool check rules alerts.yml");
    let rules = fs::read_to_string(format!("{HUB}/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("trundle_")) {
        assert!(
            metrics.contains(&format!("\n{name}")),
            "{name} is not a metric"
        );
    }
}
