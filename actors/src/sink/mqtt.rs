//! The `mqtt` sink: on which topic a record goes, in what form, and how hard it is tried.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trundle_analytics::{Problem, Record, Slot};

use super::Qos;
use super::topic::Template;
use crate::Message;
use crate::command::RULE_COMMANDS;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MqttSink {
    #[serde(skip_serializing_if = "Option::is_none")]
    qos: Option<Qos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<bool>,
    /// The only fields to send without an envelope.
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<String>>,
}

/// An `mqtt` sink, ready for records.
pub(crate) struct Addresser {
    pub qos: Qos,
    pub has_envelope: bool,
    own: Arc<str>,
    template: Option<Template>,
    fields: Option<Vec<Slot>>,
}

impl MqttSink {
    /// Fills in the defaults, for a pipeline whose own topic is `own`.
    pub(crate) fn addresser(&self, own: &str) -> Result<Addresser, Problem> {
        let template = self.topic.as_ref().map(|topic| Template::parse(topic, own));
        let template = template
            .transpose()
            .map_err(|why| Problem::new(["topic"], why))?;
        let command = template.as_ref().filter(|topic| {
            topic.literal(0).is_none_or(|root| root == "trundle") && topic.literal(2) == Some("cmd")
        });
        // A record may be old, retained or read again, and none of those may move a robot.
        let is_harmless = |name| RULE_COMMANDS.contains(&name);
        if command.is_some_and(|topic| !topic.literal(3).is_some_and(is_harmless)) {
            let why = format!(
                "a pipeline may send only the commands {}",
                RULE_COMMANDS.join(", ")
            );
            return Err(Problem::new(["topic"], why));
        }
        // The outbox delivers late and out of order, which only a stop can bear.
        let may_wait =
            command.is_none_or(|topic| matches!(topic.literal(3), Some("stop" | "estop")));
        let qos = match self.qos {
            Some(Qos::AtLeastOnce) if !may_wait => {
                let why = "a command must not wait in the outbox and run late, so its qos is 0";
                return Err(Problem::new(["qos"], why));
            }
            None if !may_wait => Qos::AtMostOnce,
            qos => qos.unwrap_or_default(),
        };
        let has_envelope = self.envelope.unwrap_or(command.is_none());
        if has_envelope && self.fields.is_some() {
            let why = "this needs `envelope = false`; otherwise use a `select` step";
            return Err(Problem::new(["fields"], why));
        }
        let slots = |names: &Vec<String>| names.iter().map(|name| Slot::new(name)).collect();
        Ok(Addresser {
            qos,
            has_envelope,
            own: own.into(),
            template,
            fields: self.fields.as_ref().map(slots),
        })
    }

    /// Whether every topic that it can make is the pipeline's own or begins with `prefix`.
    pub(crate) fn stays_under(&self, prefix: &str) -> bool {
        (self.topic.as_ref()).is_none_or(|topic| {
            topic == "~" || topic.starts_with("~/") || topic.starts_with(prefix)
        })
    }

    /// Whether a source with this topic filter would take its messages for another node's.
    pub fn comes_back_on(&self, filter: &str) -> bool {
        let is_bare = self.addresser("own").is_ok_and(|sink| !sink.has_envelope);
        is_bare && (self.topic.as_ref()).is_some_and(|topic| may_match(topic, filter))
    }
}

/// Whether some values of its fields make `template` fit `filter`.
fn may_match(template: &str, filter: &str) -> bool {
    let mut levels = template.split('/');
    for wanted in filter.split('/') {
        match levels.next() {
            _ if wanted == "#" => return true,
            Some(level) if wanted == "+" || level == wanted || level.contains('{') => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

impl Addresser {
    /// The message for a record, or the reason why it has none. `sealed` gives it in its envelope.
    #[inline]
    pub fn message(
        &mut self,
        record: &Record,
        sealed: impl FnOnce() -> Message,
    ) -> Result<Message, String> {
        let mut message = match self.has_envelope {
            true => sealed(),
            false => self.bare(record)?,
        };
        if let Some(template) = &mut self.template {
            message.topic = template.fill(record)?.into();
        }
        Ok(message)
    }

    fn bare(&mut self, record: &Record) -> Result<Message, String> {
        let mut json = Vec::with_capacity(128);
        match &mut self.fields {
            None => record.write_json(&mut json),
            Some(slots) => {
                json.push(b'{');
                for (index, slot) in slots.iter_mut().enumerate() {
                    let value = slot.get(record);
                    let name = slot.name();
                    let value =
                        value.ok_or_else(|| format!("there is no field `{name}` to send"))?;
                    json.extend((index > 0).then_some(b','));
                    serde_json::to_writer(&mut json, name).expect("a Vec takes any write");
                    json.push(b':');
                    value.write_json(&mut json);
                }
                json.push(b'}');
            }
        }
        Ok(Message {
            topic: self.own.clone(),
            payload: json.into(),
            lead: None,
        })
    }
}
