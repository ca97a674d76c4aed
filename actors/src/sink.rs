//! Where a pipeline's records go: the entries of its `to` list.

mod command;
mod file;
mod mqtt;
mod topic;

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess};
use serde::{Deserialize, Serialize, Serializer};
use trundle_analytics::Problem;

use crate::connector::{
    Destination, HomeAssistantSink, HttpSink, KafkaSink, PostgresSink, SqliteSink, WebSocketSink,
};
pub use command::{CommandSink, Rules};
pub(crate) use command::{Refusals, Rule};
pub use file::{FileSink, FileWriter, FileWriterPorts};
pub(crate) use mqtt::Addresser;
pub use mqtt::MqttSink;

const MAX_SINKS: usize = 16;

/// A sink. Its name alone, as in `"mqtt"`, means its default settings.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[schemars(transform = or_by_name_alone)]
pub enum Sink {
    Mqtt(MqttSink),
    HomeAssistant(HomeAssistantSink),
    Http(HttpSink),
    Kafka(KafkaSink),
    Postgres(PostgresSink),
    Sqlite(SqliteSink),
    Websocket(WebSocketSink),
    File(FileSink),
    Log(LogSink),
    Command(CommandSink),
}

impl Sink {
    /// Its key in the config, such as `mqtt`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Mqtt(_) => "mqtt",
            Self::HomeAssistant(_) => "home_assistant",
            Self::Http(_) => "http",
            Self::Kafka(_) => "kafka",
            Self::Postgres(_) => "postgres",
            Self::Sqlite(_) => "sqlite",
            Self::Websocket(_) => "websocket",
            Self::File(_) => "file",
            Self::Log(_) => "log",
            Self::Command(_) => "command",
        }
    }

    /// The server that a connector delivers to. Reads the files that its settings name.
    pub fn destination(&self) -> Option<Result<Destination, Problem>> {
        match self {
            Self::Http(sink) => Some(sink.destination()),
            Self::Kafka(sink) => Some(sink.destination()),
            Self::Postgres(sink) => Some(sink.destination()),
            Self::Sqlite(sink) => Some(sink.destination()),
            Self::Websocket(sink) => Some(sink.destination()),
            _ => None,
        }
    }

    /// Finds the first mistake in a `to` list. The problem's path starts inside the pipeline's table.
    pub fn check_all(sinks: &[Self], has_broker: bool) -> Result<(), Problem> {
        let whole = |why: &str| Err(Problem::new([""; 0], why));
        if sinks.len() > MAX_SINKS {
            let why = format!("a pipeline has at most {MAX_SINKS} sinks");
            return Err(Problem::new(["to"], why));
        }
        for (index, sink) in sinks.iter().enumerate() {
            let inside = |problem: Problem| problem.under([sink.kind()]);
            let checked = match sink {
                _ if sinks[..index].contains(sink) => whole("this sink is listed twice"),
                Self::Mqtt(_) if !has_broker => {
                    whole("this sends to mqtt, but there is no [mqtt] section to name the broker")
                }
                Self::Mqtt(sink) => sink.addresser("own").map(drop).map_err(inside),
                Self::File(sink) => sink.check().map_err(inside),
                _ => Ok(()),
            };
            checked.map_err(|problem| problem.under(["to", &index.to_string()]))?;
        }
        Ok(())
    }
}

/// The `log` sink, which has no settings.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogSink {}

/// How hard to try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "u8", into = "u8")]
#[schemars(extend("enum" = [0, 1]))]
pub enum Qos {
    AtMostOnce,
    /// Through the outbox.
    #[default]
    AtLeastOnce,
}

impl TryFrom<u8> for Qos {
    type Error = &'static str;

    fn try_from(level: u8) -> Result<Self, Self::Error> {
        match level {
            0 => Ok(Self::AtMostOnce),
            1 => Ok(Self::AtLeastOnce),
            _ => Err("qos must be 0 or 1"),
        }
    }
}

impl From<Qos> for u8 {
    fn from(qos: Qos) -> Self {
        qos as Self
    }
}

impl Serialize for Sink {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Adds the sinks that need no settings to the schema.
fn or_by_name_alone(schema: &mut schemars::Schema) {
    if let Some(forms) = schema.get_mut("oneOf").and_then(|it| it.as_array_mut()) {
        forms.push(serde_json::json!({"enum": ["mqtt", "log"]}));
    }
}

/// By hand, because an untagged enum would hide which name is wrong.
impl<'de> Deserialize<'de> for Sink {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;

        impl<'de> de::Visitor<'de> for NameOrTable {
            type Value = Sink;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a sink, such as "mqtt" or { mqtt = { qos = 0 } }"#)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Sink, E> {
                crate::command::read_json(serde_json::json!({name: {}})).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Sink, A::Error> {
                let sink = Sink::deserialize(MapAccessDeserializer::new(&mut map))?;
                match map.next_key::<String>()? {
                    Some(key) => Err(de::Error::custom(format!(
                        "a sink is one key, but `{key}` follows it"
                    ))),
                    None => Ok(sink),
                }
            }
        }

        deserializer.deserialize_any(NameOrTable)
    }
}
