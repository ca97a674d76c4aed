use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{SECRET, Sender, Server, assert_loses_nothing, sqlite};
use crate::security::certificates;
use crate::support::{Node, Running, free_port, wait_until};

/// One node that is broker and controller. It has an open port, and one with TLS and a login.
struct Kafka {
    java: Option<Running>,
    folder: TempDir,
    open: u16,
    guarded: u16,
}

impl Kafka {
    fn start() -> Self {
        let (folder, [open, guarded, control]) = (certificates(), [(); 3].map(|()| free_port()));
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        fs::write(
            folder.path().join("keys.pem"),
            read("good.key") + &read("good.crt"),
        )
        .unwrap();
        let settings = format!(
            "process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@127.0.0.1:{control}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://127.0.0.1:{open},SASL_SSL://127.0.0.1:{guarded},CONTROLLER://127.0.0.1:{control}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
            ssl.keystore.type=PEM
            ssl.keystore.location=keys.pem
            sasl.enabled.mechanisms=PLAIN
            listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_me=\"{SECRET}\";
            log.dirs=data
            log.cleaner.enable=false
            num.partitions=3
            message.max.bytes=100000"
        );
        fs::write(folder.path().join("settings"), settings).unwrap();
        let mut kafka = Self {
            java: None,
            folder,
            open,
            guarded,
        };
        let format = "kafka.tools.StorageTool format -c settings -t AAAAAAAAAAAAAAAAAAAAAg";
        assert!(kafka.java(format).0.wait().unwrap().success());
        kafka.launch();
        kafka
    }

    fn java(&self, line: &str) -> Running {
        let jars = std::env::var("TRUNDLE_KAFKA_JARS").expect("TRUNDLE_KAFKA_JARS is set");
        let mut java = Command::new("java");
        java.args(["-Xmx300m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
        java.args(["-cp", &format!("{jars}/*")])
            .args(line.split(' '));
        let log = File::create(self.folder.path().join("log")).unwrap();
        java.current_dir(&self.folder)
            .stdout(log.try_clone().unwrap());
        Running(java.stderr(log).spawn().unwrap())
    }

    fn launch(&mut self) {
        self.java = Some(self.java("kafka.Kafka settings"));
        // A Metadata request (key 3, version 4) that has the broker make the topic `fleet`.
        let request = b"\0\0\0\x16\0\x03\0\x04\0\0\0\x01\0\0\0\0\0\x01\0\x05fleet\x01";
        wait_until("Kafka to answer", || {
            let socket = TcpStream::connect(("127.0.0.1", self.open));
            socket.is_ok_and(|mut it| {
                it.write_all(request)
                    .and(it.read_exact(&mut [0; 4]))
                    .is_ok()
            })
        });
    }

    fn guarded(&self, password: &str) -> String {
        let (port, root) = (self.guarded, self.folder.path().join("ca.crt"));
        format!(
            "kafka = {{ brokers = '127.0.0.1:{port}', topic = 'fleet', ca_file = {root:?}, \
             login = {{ username = 'me', password = {{ env = '{password}' }} }} }}"
        )
    }
}

/// Kafka, as a second node that reads it sees it.
struct Relay {
    kafka: Kafka,
    reader: Node,
}

impl Server for Relay {
    fn fail(&mut self) {
        let mut java = self.kafka.java.take().unwrap();
        kill(Pid::from_raw(java.0.id() as i32), Signal::SIGTERM).unwrap();
        java.0.wait().unwrap();
        self.reader.wait_for_reason("source:fleet");
    }

    fn recover(&mut self) {
        self.kafka.launch();
    }

    fn received(&self) -> Vec<Value> {
        sqlite::query(&self.reader.path("a.db"), "SELECT data FROM t")
    }
}

#[test]
#[ignore = "needs Java, Kafka's jars, openssl and faketime"]
fn one_node_writes_a_topic_and_another_reads_it_all_across_restarts_of_each() {
    let kafka = Kafka::start();
    let mut sender = Sender::start(&kafka.guarded("KEY"));
    let reader = Node::start(&format!(
        "[source.fleet]\nkafka = {{ brokers = '127.0.0.1:{}', topic = 'fleet' }}\n\
         [pipeline.all]\nfrom = 'fleet'\nto = [{{ sqlite = {{ path = 'a.db', table = 't' }} }}]",
        kafka.open
    ));
    let mut relay = Relay { kafka, reader };
    let received = assert_loses_nothing(&mut sender, &mut relay).len() as u64;

    wait_until("the reader to save its place", || {
        let bookmark = fs::read(relay.reader.path("state/kafka/fleet.json")).unwrap_or_default();
        let bookmark: Value = serde_json::from_slice(&bookmark).unwrap_or_default();
        let offsets = bookmark["offsets"].as_object().into_iter().flatten();
        offsets.flat_map(|(_, offset)| offset.as_u64()).sum::<u64>() >= received
    });
    assert!(relay.reader.end(Signal::SIGTERM).success());
    sender.send([
        json!({"n": 300, "big": "x".repeat(200_000)}),
        json!({"n": 301}),
    ]);
    sender
        .node
        .wait_for_reason("refused: the broker answered MessageTooLarge");
    relay.reader.start_again();
    let copies = |n: u64| {
        relay
            .received()
            .iter()
            .filter(|one| one["data"]["n"] == n)
            .count()
    };
    wait_until("what came while the reader was down", || copies(301) > 0);
    assert_eq!(copies(250), 1, "it went on from its bookmark");

    let stranger = Sender::start(&relay.kafka.guarded("PATH"));
    stranger.node.wait_for_reason("uthentication");
}
