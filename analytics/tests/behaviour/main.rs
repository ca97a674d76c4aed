//! The crate as its users see it: config and text in, records out, on virtual time.

mod aggregates;
mod allocation;
mod expressions;
mod fuzz;
mod graph;
mod steps;
mod text;
mod time;

use std::time::Duration;

use indexmap::IndexMap;
use trundle_analytics::text::{Decoder, Format};
use trundle_analytics::{Graph, PipelineConfig, PipelineStats, Record, StreamId};
use trundle_streams::Time;

fn seconds(seconds: f64) -> Time {
    Duration::from_secs_f64(seconds).into()
}

/// A graph over the sources `in` and `other`. A field `t` is a record's event time.
struct Rig {
    graph: Graph<String>,
    now: Time,
    seen: Vec<(StreamId, Record)>,
}

impl Rig {
    fn try_new(toml: &str) -> Result<Self, String> {
        let pipelines: IndexMap<String, PipelineConfig<String>> =
            toml::from_str(toml).map_err(|e| e.to_string())?;
        let graph =
            Graph::new(["in", "other"], pipelines).map_err(|problems| problems[0].to_string())?;
        Ok(Self {
            graph,
            now: Time::ZERO,
            seen: Vec::new(),
        })
    }

    fn new(toml: &str) -> Self {
        Self::try_new(toml).unwrap()
    }

    /// One pipeline, `p`, with these steps.
    fn steps(steps: &str) -> Self {
        Self::new(&format!("[p]\nfrom = 'in'\nsteps = [{steps}]"))
    }

    /// Lets time pass, firing each timer when it is due.
    fn at(&mut self, time: f64) -> &mut Self {
        while let Some(deadline) = self
            .graph
            .deadline()
            .filter(|deadline| *deadline <= seconds(time))
        {
            self.now = self.now.max(deadline);
            self.graph
                .timer(self.now, |id, record| self.seen.push((id, record.clone())));
        }
        self.now = seconds(time);
        self
    }

    fn send_to(&mut self, source: &str, json: &str) -> &mut Self {
        let source = self.graph.stream(source).unwrap();
        let mut decoder = Decoder::new(Format::Json, &[], None);
        decoder.message(json.as_bytes(), None, self.now, |mut record| {
            record.set_event_time(record.number("t").map(seconds));
            self.graph.push(source, record, self.now, |id, record| {
                self.seen.push((id, record.clone()))
            });
        });
        assert_eq!(decoder.rejected().count, 0, "{json}");
        self
    }

    fn send(&mut self, json: &str) -> &mut Self {
        self.send_to("in", json)
    }

    /// Sends a record with this one field for each value.
    fn each(&mut self, field: &str, values: &[f64]) -> &mut Self {
        for value in values {
            self.send(&format!(r#"{{"{field}":{value}}}"#));
        }
        self
    }

    fn finish(&mut self) -> &mut Self {
        self.graph
            .finish(self.now, |id, record| self.seen.push((id, record.clone())));
        self
    }

    fn records(&self, stream: &str) -> impl Iterator<Item = &Record> {
        let stream = self.graph.stream(stream).unwrap();
        self.seen
            .iter()
            .filter(move |(id, _)| *id == stream)
            .map(|(_, record)| record)
    }

    fn json(&self, stream: &str) -> String {
        self.records(stream)
            .map(Record::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// A field of each record that came out of `p`.
    fn column(&self, field: &str) -> Vec<f64> {
        self.records("p")
            .map(|record| record.number(field).unwrap_or(f64::NAN))
            .collect()
    }

    fn stats(&self) -> PipelineStats {
        self.graph.stats("p").unwrap()
    }
}

#[track_caller]
fn assert_has(text: impl std::fmt::Debug, part: &str) {
    let text = format!("{text:?}");
    assert!(text.contains(part), "{text} lacks {part}");
}
