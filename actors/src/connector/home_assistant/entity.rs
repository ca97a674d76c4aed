//! What Home Assistant is told of one field. Only sensors are announced, which take no commands.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trundle_analytics::Problem;

/// Begins each id, since another program may announce a device of the same name.
pub(super) const OURS: &str = "trundle_";
const MAX_FIELDS: usize = 256;
/// Home Assistant refuses a longer state.
const MAX_STATE: usize = 255;
/// The only template that is sent. No text of the user's goes into one.
const AVAILABILITY: &str = "{{ 'online' if value_json.online else 'offline' }}";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HomeAssistantSink {
    pub fields: IndexMap<String, Sensor>,
    #[serde(default = "usual_prefix")]
    pub prefix: String,
}

fn usual_prefix() -> String {
    "homeassistant".into()
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sensor {
    pub name: Option<String>,
    pub unit: Option<String>,
    pub device_class: Option<String>,
    pub state_class: Option<String>,
    /// On or off, instead of a value.
    pub binary: bool,
}

/// One field as a sensor.
#[derive(Clone)]
pub struct Entity {
    pub(super) pipeline: String,
    pub(super) field: String,
    binary: bool,
    pub(super) state_topic: Arc<str>,
    pub(super) config_topic: Arc<str>,
    pub(super) config: Bytes,
    /// The filter for every config of a device with this node's name.
    pub(super) own_configs: String,
}

/// Discovery topics allow only letters, digits, `_` and `-`. Different names stay different.
fn escaped(name: &str) -> String {
    let spell = |byte: u8| match byte {
        b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("-{byte:02x}"),
    };
    name.bytes().map(spell).collect()
}

impl HomeAssistantSink {
    pub fn check(&self) -> Result<(), Problem> {
        if !(1..=MAX_FIELDS).contains(&self.fields.len()) {
            let why = format!("give from 1 to {MAX_FIELDS} fields");
            return Err(Problem::new(["fields"], why));
        }
        if self.prefix.is_empty() || self.prefix.contains(['+', '#', '\0']) {
            return Err(Problem::new(["prefix"], "this must be a plain MQTT topic"));
        }
        for (field, sensor) in &self.fields {
            if sensor.binary && (sensor.unit.is_some() || sensor.state_class.is_some()) {
                let why = "a binary sensor has no `unit` or `state_class`";
                return Err(Problem::new(["fields", field], why));
            }
        }
        Ok(())
    }

    pub fn entities(&self, node: &str, pipeline: &str) -> Vec<Entity> {
        let entity = |(field, sensor): (&String, _)| self.entity(node, pipeline, field, sensor);
        self.fields.iter().map(entity).collect()
    }

    fn entity(&self, node: &str, pipeline: &str, field: &str, sensor: &Sensor) -> Entity {
        let prefix = self.prefix.trim_end_matches('/');
        // As near to the node's id as can be, so that a broker's ACL can match it to a login.
        let device = Vec::from_iter(node.split('-').map(escaped)).join("-");
        let object = format!("{OURS}{}--{}", escaped(pipeline), escaped(field));
        let component = if sensor.binary {
            "binary_sensor"
        } else {
            "sensor"
        };
        let state_topic = format!("trundle/{node}/state/{pipeline}/{}", escaped(field));
        let version = env!("CARGO_PKG_VERSION");
        let mut config = json!({
            "name": sensor.name.as_deref().unwrap_or(field),
            "unique_id": format!("{device}/{object}"),
            "state_topic": state_topic,
            "availability_topic": format!("trundle/{node}/status"),
            "availability_template": AVAILABILITY,
            "device": {"identifiers": [format!("{OURS}{node}")], "name": node, "model": "Trundle", "sw_version": version},
            "origin": {"name": "Trundle", "sw_version": version},
        });
        // With a state class, Home Assistant keeps long-term statistics.
        let measurement = sensor.unit.as_ref().map(|_| "measurement");
        for (key, text) in [
            ("unit_of_measurement", sensor.unit.as_deref()),
            ("device_class", sensor.device_class.as_deref()),
            ("state_class", sensor.state_class.as_deref().or(measurement)),
        ] {
            if let Some(text) = text {
                config[key] = text.into();
            }
        }
        Entity {
            pipeline: pipeline.into(),
            field: field.into(),
            binary: sensor.binary,
            state_topic: state_topic.into(),
            config_topic: format!("{prefix}/{component}/{device}/{object}/config").into(),
            config: config.to_string().into(),
            own_configs: format!("{prefix}/+/{device}/+/config"),
        }
    }
}

impl Entity {
    /// A value as Home Assistant reads it. `None` is its word for unknown.
    pub(super) fn state(&self, value: &Value) -> Bytes {
        let truth = value.as_bool().or(value.as_f64().map(|n| n != 0.0));
        match (value, truth.filter(|_| self.binary)) {
            (_, Some(true)) => "ON".into(),
            (_, Some(false)) => "OFF".into(),
            (Value::Null, _) => "None".into(),
            _ if self.binary => "None".into(),
            (Value::String(text), _) => String::from_iter(text.chars().take(MAX_STATE)).into(),
            _ => String::from_iter(value.to_string().chars().take(MAX_STATE)).into(),
        }
    }
}
