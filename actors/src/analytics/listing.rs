//! What each stream is and has done, for the `streams` command and for metrics.

use std::time::Duration;

use serde::Serialize;
use trundle_analytics::config::Step;
use trundle_analytics::{PipelineStats, Rejections};

use super::flow::{Flow, Spring};
use crate::monitor::{EdgeReport, Monitor};
use crate::sink::Sink;

/// More than a title, boot noise and a few status lines account for.
const SUSPECT_REJECTIONS: u64 = 50;

/// One entry in the reply to `streams`.
#[derive(Default, Serialize)]
pub(super) struct Entry<'a> {
    pub name: &'a str,
    /// `pipeline`, `robot`, or the kind of a source.
    kind: &'a str,
    inputs: Vec<String>,
    branches: Vec<String>,
    steps: &'a [Step],
    /// Only their kinds, because their settings may hold secrets.
    sinks: Vec<&'static str>,
    period_ms: Option<f64>,
    paused: bool,
    /// Whether a source has been read to its end.
    ended: bool,
    /// Whether a command has made it differ from the config.
    pub changed: bool,
    records_in: u64,
    records_out: u64,
    bytes_in: u64,
    bytes_out: u64,
    dropped: u64,
    late: u64,
    unknown: u64,
    rejected: Rejections,
    missing: Vec<String>,
    keys: usize,
    held: usize,
    panics: u64,
    #[serde(skip)]
    refusal: Option<String>,
}

fn millis(period: Option<Duration>) -> Option<f64> {
    period.map(|period| period.as_micros() as f64 / 1000.0)
}

impl Flow {
    /// Every source, and then every pipeline after those that it reads.
    pub fn list(&self, monitor: &Monitor) -> Vec<Entry<'_>> {
        let edges = monitor.edges();
        let sources = self.springs.iter().map(|each| self.source(each, &edges));
        let outputs = self.outputs.borrow();
        let pipelines = self.graph.pipelines().filter_map(|(id, name, config)| {
            let mut entry = Entry {
                name,
                steps: &config.steps,
                sinks: config.to.iter().map(Sink::kind).collect(),
                ..self.graph.stats(name)?.into()
            };
            let refusals = outputs.refusals(id)?;
            entry.rejected.count += refusals.all.count;
            (entry.rejected.latest).extend(refusals.all.latest.iter().cloned());
            entry.refusal.clone_from(&refusals.standing);
            Some(entry)
        });
        sources.chain(pipelines).collect()
    }

    fn source(&self, spring: &Spring, edges: &[EdgeReport]) -> Entry<'_> {
        let feed = spring.inlet.as_ref().map(|inlet| &inlet.feed);
        let is_its = |edge: &&EdgeReport| edge.from == spring.actor && edge.to == "Analytics";
        Entry {
            name: self.graph.name(spring.stream),
            kind: spring.nature.kind,
            period_ms: millis(spring.period),
            paused: spring.paused,
            ended: spring.ended,
            records_in: spring.records_in,
            records_out: spring.records_out,
            bytes_in: feed.map_or(0, |feed| feed.bytes()),
            dropped: edges.iter().filter(is_its).map(|edge| edge.dropped).sum(),
            rejected: feed.map(|feed| feed.rejected()).unwrap_or_default(),
            ..Entry::default()
        }
    }
}

impl From<PipelineStats> for Entry<'_> {
    fn from(stats: PipelineStats) -> Self {
        Self {
            kind: "pipeline",
            inputs: stats.inputs,
            branches: stats.branches,
            period_ms: millis(stats.period),
            paused: stats.paused,
            records_in: stats.records_in,
            records_out: stats.records_out,
            bytes_in: stats.bytes_in,
            bytes_out: stats.bytes_out,
            dropped: stats.dropped,
            late: stats.late,
            unknown: stats.unknown,
            rejected: stats.rejected,
            missing: stats.missing,
            keys: stats.keys,
            held: stats.held,
            panics: stats.panics,
            ..Self::default()
        }
    }
}

impl Entry<'_> {
    /// What its owner should hear of.
    pub fn trouble(&self) -> Option<String> {
        let many_rejected = self.rejected.count >= if self.ended { 1 } else { SUSPECT_REJECTIONS };
        if self.panics > 0 {
            Some("it panicked and lost its state; the command `streams` gives the cause".into())
        } else if self.records_in == 0 && self.bytes_in > 0 && many_rejected {
            Some("none of its input is a reading; the command `streams` gives the reasons".into())
        } else {
            self.refusal.as_ref().or(self.missing.first()).cloned()
        }
    }

    /// Shows its counters as metrics.
    pub fn report(&self, monitor: &Monitor) {
        let is_pipeline = self.kind == "pipeline";
        let labels = [(if is_pipeline { "pipeline" } else { "source" }, self.name)];
        let total = |name, help, total| monitor.set_total(name, help, &labels, total);
        let gauge = |name, help, level| monitor.gauge(name, help, &labels).set(level as i64);
        let rejected = self.rejected.count;
        if !is_pipeline {
            total("source_records", "Records read", self.records_in);
            total("source_bytes", "Size of the input", self.bytes_in);
            total("source_dropped", "Records lost to overflow", self.dropped);
            total("source_rejected", "Input that was no reading", rejected);
            return;
        }
        total("pipeline_records_in", "Records offered", self.records_in);
        total("pipeline_records_out", "Records passed", self.records_out);
        total("pipeline_bytes_in", "Estimated JSON offered", self.bytes_in);
        total(
            "pipeline_bytes_out",
            "Estimated JSON passed",
            self.bytes_out,
        );
        total("pipeline_dropped", "Lost to a cap or a panic", self.dropped);
        total("pipeline_late", "Left out for their event time", self.late);
        total("pipeline_rejected", "Unfit for a step or a sink", rejected);
        total("pipeline_panics", "Rebuilds after a panic", self.panics);
        gauge("pipeline_keys", "Keys that have state", self.keys);
        gauge("pipeline_held", "Records in windows", self.held);
    }
}
