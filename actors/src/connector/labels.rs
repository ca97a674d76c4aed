//! Opens a message again, for the sinks that need its parts.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::delivery::Failure;
use crate::Message;

/// A record, and the labels that tell it from every other.
#[derive(Deserialize, Serialize)]
pub(super) struct Labelled<'a> {
    pub node: String,
    pub boot: String,
    pub seq: i64,
    pub ts: i64,
    #[serde(borrow)]
    pub data: &'a RawValue,
    #[serde(default)]
    pub pipeline: String,
    /// Telemetry that came over MQTT names its pipeline here.
    #[serde(default, skip_serializing)]
    topic: String,
}

impl<'a> Labelled<'a> {
    /// With `forward`, a record that is itself another node's message keeps that node's labels.
    pub fn open(message: &'a Message, forward: bool) -> Result<Self, Failure> {
        let own: Self = serde_json::from_slice(&message.payload)
            .map_err(|error| Failure::Refused(format!("it is damaged: {error}")))?;
        let inner = forward.then(|| serde_json::from_str::<Self>(own.data.get()));
        let Some(Ok(mut inner)) = inner else {
            return Ok(own);
        };
        if inner.pipeline.is_empty() {
            inner.pipeline = pipeline_of(&inner.topic).into();
        }
        Ok(inner)
    }
}

/// The pipeline that a telemetry topic names. Any other topic stands for itself.
pub(super) fn pipeline_of(topic: &str) -> &str {
    let mut levels = topic.split('/');
    match (levels.nth(2), levels.next()) {
        (Some("telemetry"), Some(pipeline)) => pipeline,
        _ => topic,
    }
}

/// The field `name` of a record. As in a pipeline, dots lead into nested objects.
pub(super) fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || name.split('.').try_fold(record, Value::get);
    record.get(name).or_else(nested)
}
