//! The part of a config's graph that leads to one stream, driven by records from a file.

use std::time::Duration;

use anyhow::{anyhow, bail};
use indexmap::IndexSet;
use trundle_actors::sink::Sink;
use trundle_analytics::config::Step;
use trundle_analytics::stages::Extent;
use trundle_analytics::{Graph, PipelineConfig, Record, StreamId, unknown};
use trundle_streams::Time;

use crate::config::Config;

/// How the clock that stands for arrival moves.
enum Pace {
    Every(Duration),
    /// As far as event time moves forwards. It holds the last record's.
    WithEvents(Option<Time>),
}

pub struct Feed {
    pub graph: Graph<Sink>,
    pub records: u64,
    input: StreamId,
    pace: Pace,
    now: Time,
    printer: Printer,
}

struct Printer {
    stream: StreamId,
    lines: Vec<u8>,
}

impl Printer {
    fn see(&mut self, stream: StreamId, record: &Record) {
        if stream == self.stream {
            record.write_json(&mut self.lines);
            self.lines.push(b'\n');
        }
    }
}

impl Feed {
    /// Leads from `input`, or from the only source upstream, to `output`.
    pub fn new(config: &Config, output: &str, input: Option<&str>) -> anyhow::Result<Self> {
        let build = |sources: Vec<String>, pipelines| {
            Graph::new(sources, pipelines).map_err(|problems| anyhow!("{}", problems[0]))
        };
        let whole = build(config.sources(), config.pipelines.clone())?;
        let writer = |name: &str| whole.writer(whole.stream(name)?);
        if writer(output).is_none() {
            let written = whole
                .streams()
                .map(|(_, name)| name)
                .filter(|name| writer(name).is_some());
            bail!(unknown("pipeline", output, written));
        }

        let mut streams = IndexSet::from([output.to_owned()]);
        let (mut sources, mut needed, mut done) = (Vec::new(), IndexSet::new(), 0);
        while let Some(stream) = streams.get_index(done).cloned() {
            match writer(&stream).filter(|_| input != Some(&stream) || done == 0) {
                Some(pipeline) => {
                    needed.insert(pipeline);
                    streams.extend(
                        whole
                            .stats(pipeline)
                            .into_iter()
                            .flat_map(|stats| stats.inputs),
                    );
                }
                None => sources.push(stream),
            }
            done += 1;
        }
        let input = match (input, &sources[..]) {
            (Some(input), _) if sources.iter().any(|source| source == input) => input.to_owned(),
            (Some(input), _) => bail!(unknown(
                "upstream stream",
                input,
                streams.iter().skip(1).map(String::as_str)
            )),
            (None, [only]) => only.clone(),
            (None, _) => bail!(
                "`{output}` reads {}: say with --stream which of them the input is",
                sources.join(" and ")
            ),
        };

        let mut pipelines = config.pipelines.clone();
        pipelines.retain(|(name, _)| needed.contains(name.as_str()));
        let graph = build(sources, pipelines)?;
        let [input, stream] =
            [&input, output].map(|name| graph.stream(name).expect("it is in the graph"));
        let printer = Printer {
            stream,
            lines: Vec::new(),
        };
        Ok(Self {
            graph,
            records: 0,
            input,
            pace: Pace::WithEvents(None),
            now: Time::ZERO,
            printer,
        })
    }

    /// The name of the stream that records are put on.
    pub fn input(&self) -> &str {
        self.graph.name(self.input)
    }

    /// Chooses how time passes, or refuses if a result would depend on times that the input lacks.
    pub fn set_pace(&mut self, has_time: bool, interval: Option<Duration>) -> anyhow::Result<()> {
        let mut pipelines = self.graph.pipelines();
        self.pace = match interval {
            Some(interval) => Pace::Every(interval),
            // Steps follow event time by themselves. A still clock keeps gaps from firing their timers.
            None if has_time => match pipelines.any(|(_, _, config)| config.period.is_some()) {
                true => Pace::WithEvents(None),
                false => Pace::Every(Duration::ZERO),
            },
            None => match pipelines.find(|(_, _, config)| needs_time(config)) {
                Some((_, name, _)) => bail!(
                    "`{name}` depends on when records come, and `{}` has no `time`: give --time FIELD, or --interval such as 100ms",
                    self.input()
                ),
                // Evenly spaced, which is all that `compress` needs to know.
                None => Pace::Every(Duration::from_nanos(1)),
            },
        };
        Ok(())
    }

    pub fn push(&mut self, mut record: Record) {
        let now = match &mut self.pace {
            Pace::Every(_) if self.records == 0 => self.now,
            Pace::Every(interval) => self.now + *interval,
            Pace::WithEvents(last) => {
                let pair = record
                    .event_time()
                    .zip(std::mem::replace(last, record.event_time()));
                self.now + pair.map_or(Duration::ZERO, |(time, last)| time - last)
            }
        };
        // A record that comes on a tick is there in time for it.
        while let Some(deadline) = self.graph.deadline().filter(|deadline| *deadline < now) {
            self.now = self.now.max(deadline);
            self.graph
                .timer(self.now, |stream, record| self.printer.see(stream, record));
        }
        self.now = now;
        self.records += 1;
        record.set_time(now);
        self.graph.push(self.input, record, now, |stream, record| {
            self.printer.see(stream, record)
        });
    }

    pub fn finish(&mut self) {
        self.graph
            .finish(self.now, |stream, record| self.printer.see(stream, record));
    }

    /// The JSON lines that have come out since the last call.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.printer.lines)
    }
}

/// Whether its results would mean nothing without times. A heartbeat or an age limit merely never comes up.
fn needs_time(config: &PipelineConfig<Sink>) -> bool {
    let needs_time = |step: &Step| {
        let (extent, compute) = match step {
            Step::Deadtime(_) => return true,
            Step::Window(window) => (Some(window.last), Some(&window.compute)),
            Step::Batch(batch) => (Some(batch.every), Some(&batch.compute)),
            Step::Join(join) => (join.last, join.compute.as_ref()),
            _ => return false,
        };
        let mut formulas = compute.into_iter().flat_map(|compute| compute.values());
        matches!(extent, Some(Extent::Span(_)))
            || formulas.any(|formula| formula.replace(' ', "").contains("slope("))
    };
    config.period.is_some() || config.steps.iter().any(needs_time)
}
