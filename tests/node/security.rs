//! TLS, client certificates, passwords and ACLs, against Mosquitto.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;
use trundle_sim::Simulator;

use crate::support::{Broker, Hub, Node, free_port};

pub fn run(folder: &Path, line: &str) {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap())
        .args(words)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Two roots, `ca` and `other`, and leaves for localhost: `good`, `expired` and `foreign`.
pub fn certificates() -> TempDir {
    const KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("leaf.ext"),
        "subjectAltName=DNS:localhost,IP:127.0.0.1\n",
    )
    .unwrap();
    for root in ["ca", "other"] {
        run(
            folder.path(),
            &format!("openssl req -x509 {KEY} -subj /CN={root} -keyout {root}.key -out {root}.crt"),
        );
    }
    for (leaf, root, clock) in [
        ("good", "ca", ""),
        ("expired", "ca", "faketime -f -9d "),
        ("foreign", "other", ""),
    ] {
        run(
            folder.path(),
            &format!("openssl req {KEY} -subj /CN={leaf} -keyout {leaf}.key -out {leaf}.csr"),
        );
        run(
            folder.path(),
            &format!(
                "{clock}openssl x509 -req -in {leaf}.csr -CA {root}.crt -CAkey {root}.key -days 2 -extfile leaf.ext -out {leaf}.crt"
            ),
        );
    }
    folder
}

#[test]
#[ignore = "needs Mosquitto, OpenSSL and faketime"]
fn tls_and_client_certificates_work_and_each_refusal_has_its_own_words() {
    let folder = certificates();
    let at = folder.path().display();
    let [plain, mutual, expired] = [(); 3].map(|()| free_port());
    let listener = |port: u16, leaf: &str, more: &str| {
        format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\ncafile {at}/ca.crt\ncertfile {at}/{leaf}.crt\nkeyfile {at}/{leaf}.key\n{more}\n"
        )
    };
    let listeners = [
        listener(plain, "good", ""),
        listener(mutual, "good", "require_certificate true"),
        listener(expired, "expired", ""),
    ];
    let _broker = Broker::mosquitto_with(&listeners.concat());

    let trusting = |root: &str| format!("ca_file = \"{at}/{root}.crt\"\n");
    let showing = |leaf: &str| {
        format!(
            "{}cert_file = \"{at}/{leaf}.crt\"\nkey_file = \"{at}/{leaf}.key\"\n",
            trusting("ca")
        )
    };
    let cases = [
        (plain, trusting("ca"), None),
        (plain, String::new(), None),
        (mutual, showing("good"), None),
        (
            plain,
            trusting("other"),
            Some("not signed by a trusted root"),
        ),
        (
            expired,
            trusting("ca"),
            Some("the broker's certificate has expired"),
        ),
        (mutual, trusting("ca"), Some("wants a client certificate")),
        (
            mutual,
            showing("expired"),
            Some("client certificate has expired"),
        ),
        (
            mutual,
            showing("foreign"),
            Some("does not trust this node's client certificate"),
        ),
    ];
    for (port, keys, refusal) in cases {
        let config = format!("[mqtt]\nurl = \"mqtts://127.0.0.1:{port}\"\n{keys}");
        let system_roots = format!("{at}/ca.crt");
        let node = Node::start_in(
            TempDir::new().unwrap(),
            &config,
            &[("SSL_CERT_FILE", &system_roots)],
        );
        match refusal {
            Some(words) => node.wait_for_reason(words),
            None => node.wait_for_status("ok"),
        };
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_password_comes_from_a_file_or_the_environment_and_never_shows() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let at = folder.path().display();
    run(
        folder.path(),
        "mosquitto_passwd -c -b passwords r1 open-sesame",
    );
    fs::write(folder.path().join("secret"), "open-sesame\r\n").unwrap();
    let _broker = Broker::mosquitto_with(&format!(
        "listener {port} 127.0.0.1\npassword_file {at}/passwords"
    ));

    let login = format!("[mqtt]\nurl = \"mqtt://127.0.0.1:{port}\"\nusername = \"r1\"\n");
    let from_file = format!("{login}password_file = \"{at}/secret\"\n");
    for (config, password, accepted) in [
        (&from_file, None, true),
        (&login, Some("open-sesame"), true),
        (&login, Some("shut-sesame"), false),
    ] {
        let mut environment = vec![("TRUNDLE_LOG", "trace")];
        environment.extend(password.map(|password| ("TRUNDLE_MQTT_PASSWORD", password)));
        let node = Node::start_in(TempDir::new().unwrap(), config, &environment);
        let health = if accepted {
            node.wait_for_status("ok")
        } else {
            node.wait_for_reason("password is wrong")
        };
        assert!(!format!("{health}{}{}", node.get("/metrics").1, node.log()).contains("sesame"));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_an_acl_refuses_is_reported_and_kept_until_it_is_allowed() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let acl = folder.path().join("acl");
    fs::write(
        &acl,
        "topic read trundle/#\ntopic write trundle/r1/status\n",
    )
    .unwrap();
    let mut broker = Broker::mosquitto_with(&format!(
        "listener {port} 127.0.0.1\nallow_anonymous true\nacl_file {}",
        acl.display()
    ));
    let robot = Simulator::start(Default::default()).unwrap();
    let mut node = Node::start(&format!(
        "[mqtt]\nurl = \"mqtt://127.0.0.1:{port}\"\n{}",
        robot.robot_toml()
    ));
    let boot = node.wait_for_reason("ACL")["boot"].clone();
    node.end(Signal::SIGTERM);

    fs::write(&acl, "topic readwrite trundle/#\n").unwrap();
    broker.restart(Signal::SIGTERM);
    let hub = Hub::connect(&broker);
    node.start_again();
    hub.wait("trundle/r1/telemetry/pose", |pose| {
        pose["boot"] == boot && pose["seq"] == 1
    });
}

#[test]
#[ignore = "needs Mosquitto"]
fn two_nodes_with_one_id_are_told_the_likely_cause() {
    let broker = Broker::mosquitto();
    let twins = [(); 2].map(|()| Node::start(&broker.toml()));
    for twin in &twins {
        twin.wait_for_reason("another client uses the client id trundle-r1");
    }
}
