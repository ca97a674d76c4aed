//! Sources and sinks other than the broker, each against a server that the test starts.

mod home_assistant;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "postgres")]
mod postgres;
mod settings;
pub mod sqlite;
mod web;

use std::collections::BTreeSet;
use std::ops::Range;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Broker, Hub, Node, wait_for, wait_until};

/// What the variable `KEY` holds in a [`Sender`].
const SECRET: &str = "hunter2-opensesame";

/// A node whose pipeline `out` passes what the test publishes to one sink.
struct Sender {
    node: Node,
    hub: Hub,
    _broker: Broker,
}

impl Sender {
    fn start(sink: &str) -> Self {
        let broker = Broker::embedded();
        let config = format!(
            "{}[source.in]\nmqtt = {{ topic = 'in' }}\n[pipeline.out]\nfrom = 'in'\nto = [{{ {sink} }}]",
            broker.toml()
        );
        let sender = Self {
            hub: Hub::connect(&broker),
            node: Node::start_in(TempDir::new().unwrap(), &config, &[("KEY", SECRET)]),
            _broker: broker,
        };
        sender.wait_until_listening();
        sender
    }

    fn wait_until_listening(&self) {
        wait_until("the node to subscribe", || {
            let checks = &self.node.health()["checks"];
            checks["source:in"]["status"] == "ok" && checks["broker_commands"]["status"] == "ok"
        });
    }

    /// Returns once the records have passed the pipeline.
    fn send(&self, records: impl IntoIterator<Item = Value>) {
        let passed = || (self.node).metric(r#"pipeline_records_out_total{pipeline="out"}"#);
        let mut target = passed();
        for record in records {
            self.hub.publish("in", record.to_string());
            target += 1.0;
        }
        wait_until("the records to pass", || passed() >= target);
    }

    fn count(&self, numbers: Range<u64>) {
        self.send(numbers.map(|n| json!({"n": n})));
    }

    fn assert_keeps_its_secret(&self) {
        let streams = self.hub.order("streams", json!({})).to_string();
        let events = json!(self.hub.heard("trundle/r1/event")).to_string();
        let pages = ["/health", "/metrics", "/api/graph"].map(|path| self.node.get(path).1);
        for text in pages.into_iter().chain([streams, events, self.node.log()]) {
            assert!(!text.contains(SECRET), "{text}");
        }
    }
}

/// The far end of a sink.
trait Server {
    fn fail(&mut self);
    fn recover(&mut self);
    /// Each message that it has, in its envelope.
    fn received(&self) -> Vec<Value>;
}

/// Sends 300 records, with the server down and the node restarted in the middle. Gives what came.
fn assert_loses_nothing(sender: &mut Sender, server: &mut dyn Server) -> Vec<Value> {
    let wait_for_all = |server: &dyn Server, count| {
        wait_for("every record to arrive", || {
            let received = server.received();
            let numbers = received.iter().map(|one| one["data"]["n"].as_u64());
            let numbers: BTreeSet<_> = numbers.flatten().collect();
            numbers.into_iter().eq(0..count).then_some(received)
        })
    };
    sender.count(0..100);
    wait_for_all(server, 100);

    server.fail();
    sender.count(100..200);
    sender.node.wait_for_reason("sink:out");
    sender.assert_keeps_its_secret();
    assert!(sender.node.end(Signal::SIGTERM).success());
    sender.node.start_again();
    sender.wait_until_listening();
    sender.count(200..300);

    server.recover();
    let received = wait_for_all(server, 300);
    sender.node.wait_for_status("ok");
    wait_until("the outbox to empty", || {
        sender.node.metric("outbox_messages") == 0.0
    });
    let label = |one: &Value| format!("{} {}", one["boot"], one["seq"]);
    assert_eq!(BTreeSet::from_iter(received.iter().map(label)).len(), 300);
    for one in &received {
        assert!(one["node"] == "r1" && one["pipeline"] == "out", "{one}");
        assert!(one["ts"].as_u64() > Some(1_700_000_000_000), "{one}");
    }
    received
}
