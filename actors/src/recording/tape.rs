//! What Commands and Analytics tell the Recorder. Sinks may hold tokens, so none gets through.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trundle_analytics::{Graph, PipelineConfig};
use trundle_streams::{ActorPublisher, Clock};

use super::Switch;
use crate::command::{Origin, Reply};

/// Longer arguments are left out, which bounds the queue's memory.
const LONGEST_ARGUMENTS: usize = 4096;

pub enum Note {
    Command {
        origin: Origin,
        payload: Bytes,
        reply: Box<Reply>,
    },
    Pipelines(Vec<PipelineState>),
}

/// A pipeline as replay needs it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PipelineState {
    pub name: String,
    pub paused: bool,
    pub config: PipelineConfig<()>,
}

impl PipelineState {
    pub fn new<S: Clone>(name: &str, config: &PipelineConfig<S>, paused: bool) -> Self {
        let config = config.clone();
        Self {
            name: name.into(),
            paused,
            config: PipelineConfig {
                to: Vec::new(),
                from: config.from,
                period: config.period,
                steps: config.steps,
                max_keys: config.max_keys,
                max_records: config.max_records,
                key_idle: config.key_idle,
            },
        }
    }
}

/// The way to the Recorder from any thread. It does nothing while recording is off.
#[derive(Clone)]
pub struct Tape {
    pub switch: Switch,
    pub clock: Clock,
    pub notes: ActorPublisher<(Duration, Note)>,
}

impl Tape {
    pub(crate) fn command(&self, origin: Origin, payload: &Bytes, reply: &Reply) {
        // They change nothing, and an open dashboard asks all the time.
        if matches!(reply.command.as_str(), "ping" | "streams") {
            return;
        }
        self.note(|| Note::Command {
            origin,
            payload: match payload.len() {
                0..=LONGEST_ARGUMENTS => Bytes::copy_from_slice(payload),
                _ => Bytes::new(),
            },
            reply: reply.clone().into(),
        });
    }

    pub(crate) fn pipelines<S: Clone>(&self, graph: &Graph<S>) {
        let state = |(_, name, config)| {
            let paused = graph.stats(name).is_some_and(|stats| stats.paused);
            PipelineState::new(name, config, paused)
        };
        self.note(|| Note::Pipelines(graph.pipelines().map(state).collect()));
    }

    fn note(&self, note: impl FnOnce() -> Note) {
        if self.switch.take().is_some() {
            self.notes.push((self.clock.elapsed(), note()));
        }
    }
}

/// A command as it is stored. One that may hold a pipeline is stored without anything that could
/// quote its sinks.
pub(super) fn describe(origin: Origin, payload: &[u8], reply: &Reply) -> Value {
    let mut arguments: Map<String, Value> = serde_json::from_slice(payload).unwrap_or_default();
    arguments.retain(|_, value| reply.ok && !value.is_object() && !value.is_array());
    json!({
        "command": reply.command,
        "arguments": arguments,
        "origin": match origin {
            Origin::Mqtt => "mqtt",
            Origin::Http | Origin::Socket(_) => "http",
            Origin::Pipeline => "pipeline",
        },
        "ok": reply.ok,
        "error": reply.error.as_ref().filter(|_| reply.command != "deploy"),
    })
}
