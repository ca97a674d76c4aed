//! Runs the pipelines on virtual time.

use std::time::Duration;

use anyhow::anyhow;
use trundle_actors::recording::PipelineState;
use trundle_analytics::{Graph, PipelineConfig, Problem, Record, StreamId};
use trundle_streams::Time;

use super::export::Export;

pub struct Pipelines {
    graph: Graph<()>,
    now: Time,
    /// The name of the stream that goes to `export`.
    wanted: Option<String>,
    exported: Option<StreamId>,
    pub export: Export,
}

impl Pipelines {
    pub fn new(wanted: Option<String>, export: Export) -> Self {
        Self {
            graph: Graph::new([""; 0], []).expect("an empty graph is valid"),
            now: Time::ZERO,
            wanted,
            exported: None,
            export,
        }
    }

    /// Names the streams that no pipeline writes.
    pub fn start(&mut self, sources: &[String]) -> anyhow::Result<()> {
        self.graph = Graph::new(sources, []).map_err(explain)?;
        Ok(())
    }

    /// Makes the graph have these pipelines. Those that stay as they are keep their state.
    pub fn change(&mut self, wanted: &[PipelineState]) -> anyhow::Result<()> {
        let graph = &mut self.graph;
        let names = |graph: &Graph<()>| -> Vec<String> {
            graph.pipelines().map(|(_, name, _)| name.into()).collect()
        };
        if names(graph).is_empty() {
            // All at once, since a config may list them in any order.
            let sources: Vec<_> = graph.streams().map(|(_, name)| name.to_owned()).collect();
            let all = wanted
                .iter()
                .map(|new| (new.name.clone(), new.config.clone()));
            *graph = Graph::new(sources, all).map_err(explain)?;
        }
        for PipelineState {
            name,
            paused,
            config,
        } in wanted
        {
            let retimed = graph.config(name).map(|old| PipelineConfig {
                period: config.period,
                ..old.clone()
            });
            if retimed.as_ref() != Some(config) {
                graph.deploy(name, config.clone()).map_err(explain)?;
            }
            if graph.config(name) != Some(config) {
                let period = config.period.unwrap_or_default();
                graph.set_period(name, period).map_err(|p| explain([p]))?;
            }
            let pause = if *paused { Graph::pause } else { Graph::start };
            pause(graph, name).map_err(|problem| explain([problem]))?;
        }
        for name in names(graph).iter().rev() {
            if wanted.iter().all(|new| new.name != *name) {
                graph.remove(name).map_err(|problem| explain([problem]))?;
            }
        }
        let found = self.wanted.as_ref().and_then(|name| graph.stream(name));
        self.export.has_stream |= found.is_some();
        self.exported = found;
        Ok(())
    }

    pub fn streams(&self) -> Vec<&str> {
        self.graph.streams().map(|(_, name)| name).collect()
    }

    /// Rings every timer up to `to`, each at its own time.
    pub fn advance(&mut self, to: Duration) {
        let to = Time::from(to);
        while self.now < to {
            let due = self.graph.deadline().filter(|due| *due <= to);
            let soonest = self.now + Duration::from_nanos(1);
            self.now = due.map_or(to, |due| due.max(soonest));
            if due.is_some() {
                (self.graph).timer(self.now, self.export.of(self.exported));
            }
        }
    }

    pub fn push(&mut self, source: &str, record: Record) {
        if let Some(stream) = self.graph.stream(source) {
            (self.graph).push(stream, record, self.now, self.export.of(self.exported));
        }
    }

    pub fn finish(&mut self) {
        self.graph.finish(self.now, self.export.of(self.exported));
    }
}

fn explain(problems: impl IntoIterator<Item = Problem>) -> anyhow::Error {
    let each = |problem: Problem| format!("{}: {}", problem.path.join("."), problem.message);
    let lines: Vec<_> = problems.into_iter().map(each).collect();
    anyhow!(lines.join("\n"))
}
