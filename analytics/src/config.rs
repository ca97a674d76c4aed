//! The `[pipeline.NAME]` table, as it is written in TOML or sent as JSON.

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

/// One pipeline. `S` is the config of a sink, which the pipeline only carries.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineConfig<S> {
    /// The streams to read, merged in order of arrival.
    pub from: Names,
    /// Each period, take the newest unseen record. By default, take every record.
    #[serde(
        default,
        with = "humantime_serde",
        skip_serializing_if = "Option::is_none"
    )]
    pub period: Option<Duration>,
    /// What to do to each record, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Where the results go.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<S>,
    /// The most keys that the pipeline keeps state for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_keys: Option<usize>,
    /// The most records that the pipeline's windows hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_records: Option<usize>,
    /// How long a key may be silent before its state is forgotten.
    #[serde(
        default,
        with = "humantime_serde",
        skip_serializing_if = "Option::is_none"
    )]
    pub key_idle: Option<Duration>,
}

impl<S> PipelineConfig<S> {
    /// A pipeline that passes on every record of the stream `from`, to no sink.
    pub fn new(from: &str) -> Self {
        Self {
            from: Names(vec![from.to_owned()]),
            period: None,
            steps: Vec::new(),
            to: Vec::new(),
            max_keys: None,
            max_records: None,
            key_idle: None,
        }
    }
}

/// One step of a pipeline.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Passes records in which a field has moved.
    OnChange(Tolerances),
}

/// The settings of `on_change`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerances {
    /// Each field to watch, and its tolerance.
    pub fields: IndexMap<String, f64>,
    /// The fields whose values get separate state.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// Pass a record anyway once this long has gone by without output.
    #[serde(
        default,
        with = "humantime_serde",
        skip_serializing_if = "Option::is_none"
    )]
    pub heartbeat: Option<Duration>,
}

/// One name, or a list of names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Names {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Names {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            names => names.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Names;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name or a list of names")
            }

            fn visit_str<E>(self, name: &str) -> Result<Names, E> {
                Ok(Names(vec![name.to_owned()]))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Names, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Names)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
