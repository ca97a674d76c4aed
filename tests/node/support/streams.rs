use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Broker, Hub, Node, Pty, wait_for, wait_until};

/// A node `r1` without a robot, with a broker and a hub.
pub struct SensorBox {
    pub node: Node,
    pub hub: Hub,
    pub broker: Broker,
}

impl SensorBox {
    /// `files` are the names and texts of files in its working directory.
    pub fn start(config: &str, files: &[(&str, &str)]) -> Self {
        let broker = Broker::embedded();
        let hub = Hub::connect(&broker);
        let node = Node::start_among(&format!("{}{config}", broker.toml()), files);
        let sensor_box = Self { node, hub, broker };
        sensor_box.wait_until_connected();
        sensor_box
    }

    pub fn wait_until_connected(&self) {
        wait_until("every connection to the broker", || {
            let checks = &self.node.health()["checks"];
            let mut details = checks
                .as_object()
                .unwrap()
                .values()
                .map(|check| &check["detail"]);
            checks["broker_commands"]["status"] == "ok"
                && details.all(|detail| detail != "starting")
        });
    }
}

impl Node {
    /// Starts it in a folder that holds these names and texts.
    pub fn start_among(config: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self::start_in(folder, config, &[])
    }

    /// Waits for a file to have so many whole lines, and gives all that it has.
    #[track_caller]
    pub fn wait_for_lines(&self, name: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} lines in {name}"), || {
            let text = fs::read_to_string(self.path(name)).ok()?;
            let lines: Vec<_> = text.lines().map(String::from).collect();
            (text.ends_with('\n') && lines.len() >= count).then_some(lines)
        })
    }

    /// The same for a JSON-lines sink, giving each line's `data`.
    #[track_caller]
    pub fn wait_for_data(&self, name: &str, count: usize) -> Vec<Value> {
        let data = |line: &String| serde_json::from_str::<Value>(line).unwrap()["data"].take();
        self.wait_for_lines(name, count).iter().map(data).collect()
    }
}

impl Hub {
    /// One entry of the reply to `streams`, or null.
    pub fn stream(&self, name: &str) -> Value {
        let reply = self.order("streams", json!({}));
        let mut streams = reply["streams"].as_array().unwrap().iter();
        streams
            .find(|stream| stream["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits for so many messages of `r1`'s pipeline, and gives the `data` of all that have come.
    #[track_caller]
    pub fn wait_for_data(&self, pipeline: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} messages of {pipeline}"), || {
            let heard = self.heard(&format!("trundle/r1/telemetry/{pipeline}"));
            (heard.len() >= count).then(|| heard.iter().map(|each| each["data"].clone()).collect())
        })
    }
}

impl Pty {
    /// Prints as a sketch would, once the node has opened the port of its source `name`.
    pub fn print_to(&self, node: &Node, name: &str, text: &[u8]) {
        wait_until("the port to open", || {
            node.health()["checks"][format!("source:{name}")]["status"] == "ok"
        });
        // The first line after opening may be taken for one that was cut, so it is an empty one.
        (&self.board).write_all(b"\n").unwrap();
        self.write_in_chunks(text, &mut fastrand::Rng::with_seed(1));
    }
}
