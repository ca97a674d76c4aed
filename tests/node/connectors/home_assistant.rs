use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Broker, Hub, Node, wait_until};

const CONFIG: &str = r#"
[source.in]
mqtt = { topic = "in" }
[pipeline.climate]
from = "in"
to = [{ home_assistant = { fields = { t = { unit = "°C", device_class = "temperature" }, "{{ door }}/#" = { binary = true, name = "Door" } } } }]
"#;
const TEMPERATURE: &str = "homeassistant/sensor/r1/trundle_climate--t/config";

/// What a Home Assistant that starts now would find on a topic.
fn retained(broker: &Broker, topic: &str) -> String {
    let options = format!(
        "-h 127.0.0.1 -p {} --retained-only -C 1 -W 1 -N -t",
        broker.port
    );
    let mut subscriber = Command::new("mosquitto_sub");
    let output = subscriber.args(options.split(' ')).arg(topic).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Mosquitto"]
fn chosen_fields_appear_as_sensors_and_come_back_after_the_broker_forgets() {
    let mut broker = Broker::mosquitto();
    let hub = Hub::connect(&broker);
    let stale = "homeassistant/sensor/r1/trundle_climate--old/config";
    let foreign = "homeassistant/sensor/r1/of_another_program/config";
    for topic in [stale, foreign] {
        hub.publish_retained(topic, "{}");
        hub.wait(topic, Value::is_object);
    }
    let node = Node::start(&(broker.toml() + CONFIG));
    node.wait_for_status("ok");
    hub.wait(stale, Value::is_null);
    assert_eq!(retained(&broker, foreign), "{}");

    let sensor = hub.wait(TEMPERATURE, Value::is_object);
    assert_eq!(sensor["unit_of_measurement"], "°C");
    assert_eq!(sensor["device_class"], "temperature");
    assert_eq!(sensor["availability_topic"], "trundle/r1/status");
    let door: Value =
        serde_json::from_str(&retained(&broker, "homeassistant/binary_sensor/#")).unwrap();
    assert_eq!(door["device"], sensor["device"]);
    assert_ne!(door["unique_id"], sensor["unique_id"]);
    for (key, value) in door.as_object().unwrap() {
        assert!(!key.contains("command"), "{key}");
        assert_eq!(
            value.to_string().contains("{{"),
            key == "availability_template"
        );
    }

    hub.publish("in", json!({"t": 20, "{{ door }}/#": 1}).to_string());
    hub.publish("in", json!({"t": 21.5, "unchosen": 1}).to_string());
    let state = |broker: &Broker, of: &Value| retained(broker, of["state_topic"].as_str().unwrap());
    for restart in [false, true] {
        if restart {
            broker.restart(Signal::SIGKILL);
        }
        wait_until("the newest values and the config", || {
            state(&broker, &sensor) == "21.5"
                && state(&broker, &door) == "ON"
                && retained(&broker, TEMPERATURE).contains("°C")
        });
    }
}
