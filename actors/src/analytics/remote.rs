//! Carries out the commands that change streams, and remembers what they changed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, json};
use trundle_analytics::Graph;

use super::flow::Flow;
use super::taps::no_such_stream;
use super::{AnalyticsPorts, Pipelines};
use crate::command::{Outcome, StreamCommand};
use crate::monitor::Monitor;

/// How one stream differs from the config.
#[derive(Clone, Default, PartialEq)]
struct Change {
    period: Option<Duration>,
    paused: bool,
}

/// The config's pipelines and the changes to them. It outlives Analytics' restarts.
pub struct Remote {
    configured: Pipelines,
    changes: BTreeMap<String, Change>,
}

impl Remote {
    /// The config's pipelines, unchanged.
    pub fn new(configured: Pipelines) -> Self {
        Self {
            configured,
            changes: BTreeMap::new(),
        }
    }

    pub(super) fn build(&mut self, ports: &AnalyticsPorts) -> Flow {
        let graph = Graph::new(Flow::source_names(ports), self.configured.clone());
        let mut flow = Flow::new(graph.expect("the config has been checked"), ports);
        (self.changes).retain(|name, change| tune(&mut flow, name, change).is_ok());
        flow.connect();
        flow
    }

    pub(super) fn obey(
        &mut self,
        command: StreamCommand,
        flow: &mut Flow,
        monitor: &Monitor,
    ) -> Outcome {
        let known = |stream: &str| self.changes.get(stream).cloned().unwrap_or_default();
        let (change, stream) = match command {
            StreamCommand::List => {
                let mut streams = flow.list(monitor);
                for entry in &mut streams {
                    entry.changed = self.changes.contains_key(entry.name);
                }
                return Ok(Map::from_iter([("streams".into(), json!(streams))]));
            }
            StreamCommand::PollRate { stream, period } => (
                Change {
                    period: Some(period),
                    ..known(&stream)
                },
                stream,
            ),
            StreamCommand::Pause { stream, paused } => (
                Change {
                    paused,
                    ..known(&stream)
                },
                stream,
            ),
        };
        tune(flow, &stream, &change)?;
        flow.follow_readers();
        self.changes.insert(stream, change);
        self.changes
            .retain(|_, change| *change != Change::default());
        Ok(Map::new())
    }
}

fn tune(flow: &mut Flow, name: &str, change: &Change) -> Result<(), String> {
    if flow.graph.stream(name).is_none() {
        return Err(no_such_stream(
            name,
            flow.graph.streams().map(|(_, name)| name),
        ));
    }
    if let Some(spring) = flow.spring(name) {
        if change.period.is_some() && spring.nature.period.is_none() {
            return Err(format!(
                "`{name}` is not polled, so set the period of a pipeline that reads it"
            ));
        }
        (spring.period, spring.paused) = (change.period.or(spring.nature.period), change.paused);
        return Ok(());
    }
    let graph = &mut flow.graph;
    let period = change
        .period
        .map_or(Ok(()), |period| graph.set_period(name, period));
    let paused = if change.paused {
        graph.pause(name)
    } else {
        graph.start(name)
    };
    period.and(paused).map_err(|problem| problem.message)
}
