//! The `[pipeline.NAME]` table, as it is written in TOML or sent as JSON.

use std::fmt;
use std::time::Duration;

use humantime_serde::re::humantime::parse_duration;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

use crate::stages::Extent;

/// One pipeline. `S` is the config of a sink, which the pipeline only carries.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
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
    #[schemars(with = "Option<String>")]
    pub period: Option<Duration>,
    /// What to do to each record, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Where the results go.
    #[serde(default = "Vec::<S>::new", skip_serializing_if = "Vec::is_empty")]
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
    #[schemars(with = "Option<String>")]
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

/// Names, each with an expression.
pub type Formulas = IndexMap<String, String>;

/// One step of a pipeline.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Passes records for which the expression holds.
    Filter(String),
    /// Sets fields.
    Map(Formulas),
    /// Keeps only these fields.
    Select(Names),
    /// Makes a record of each element of this field's array.
    FlatMap(String),
    /// Sends each record to the first branch whose expression holds, and passes on the rest.
    Split(Formulas),
    /// Adds fields from another stream.
    Join(Join),
    /// Passes records outside a band.
    Deadband(Deadband),
    /// Passes records in which a field has moved.
    OnChange(Tolerances),
    /// Passes the corners of a signal.
    Compress(Tolerances),
    /// Passes one record, then none for this long.
    Deadtime(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "String")]
        Duration,
    ),
    /// Drops repeats of a sequence number, and counts the gaps.
    Dedupe(Dedupe),
    /// Passes records that are unusual for their signal.
    Outlier(Outlier),
    /// Adds aggregates over the last records.
    Window(Window),
    /// Replaces each group of records with its aggregates.
    Batch(Batch),
}

/// The settings of `join`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The stream to look up.
    pub stream: String,
    /// The fields that must be equal in both.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// How old the other stream's record may be.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub max_age: Duration,
    /// The window of the other stream that `compute` covers. By default, its latest record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Extent>,
    /// The fields to add. By default the other record is added whole, under its stream's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compute: Option<Formulas>,
}

/// The settings of `deadband`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deadband {
    /// The field to watch.
    pub field: String,
    /// The lowest and highest value that is no news.
    pub band: Vec<f64>,
    /// The fields whose values get separate state.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// Pass a record anyway once this long has gone by without output.
    #[serde(
        default,
        with = "humantime_serde",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<String>")]
    pub heartbeat: Option<Duration>,
}

/// The settings of `on_change` and `compress`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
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
    #[schemars(with = "Option<String>")]
    pub heartbeat: Option<Duration>,
}

/// The settings of `dedupe`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    /// The field that counts up by one.
    pub field: String,
    /// The fields whose values each have a count of their own.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
}

/// The settings of `outlier`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outlier {
    /// The field to watch.
    pub field: String,
    /// The fields whose values get separate state.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// How many standard deviations from the mean count as unusual.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sigmas: Option<f64>,
    /// Roughly how many recent records make up "usual".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u32>,
}

/// The settings of `window`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// A number of records, or a duration.
    pub last: Extent,
    /// The fields whose values get separate state.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// The fields to add.
    pub compute: Formulas,
}

/// The settings of `batch`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// A number of records, or a duration.
    pub every: Extent,
    /// The fields whose values get separate state.
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub by: Names,
    /// The fields to emit beside the key.
    pub compute: Formulas,
}

impl Serialize for Extent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Records(count) => count.serialize(serializer),
            Self::Span(span) => humantime_serde::serialize(span, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Extent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Extent;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a number of records such as 10, or a duration such as "10s""#)
            }

            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Extent, E> {
                count.try_into().map(Extent::Records).map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, count: i64) -> Result<Extent, E> {
                let negative = |_| E::invalid_value(de::Unexpected::Signed(count), &self);
                count.try_into().map(Extent::Records).map_err(negative)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Extent, E> {
                let unfit = |_| E::invalid_value(de::Unexpected::Str(text), &self);
                parse_duration(text).map(Extent::Span).map_err(unfit)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// One name, or a list of names.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(extend("type" = ["array", "string"]))]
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
