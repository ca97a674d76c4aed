//! `trundle replay`: runs recordings through the node's logic on virtual time.
//!
//! Only logic is built here, and no actor, so nothing can reach a port, a motor or a hub.

mod control;
mod export;
mod pipelines;
mod summary;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use serde::Deserialize;
use trundle_actors::control::{STREAMS, Samples};
use trundle_actors::recording::{Header, Item, PipelineState, Reader};
use trundle_streams::Time;

use crate::config::Logic;
pub use control::Control;
use export::{Export, Format};
use pipelines::Pipelines;

#[derive(Args)]
pub struct Options {
    /// Use this config's [robot] and pipelines, where it has them, instead of the recorded ones
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Times real time. Default: as fast as possible
    #[arg(long, value_name = "FACTOR")]
    speed: Option<f64>,
    /// Print this stream, and the summary to stderr
    #[arg(long, value_name = "STREAM")]
    export: Option<String>,
    #[arg(long, value_enum, default_value = "jsonl", requires = "export")]
    format: Format,
    /// Fail unless the poses and motor commands are the recorded ones
    #[arg(long)]
    check: bool,
    /// One file, or several from one start of a node, oldest first
    #[arg(required = true, value_name = "RECORDING")]
    recordings: Vec<PathBuf>,
}

struct Replay {
    other: Logic,
    speed: Option<f64>,
    began: Instant,
    /// The header of the latest file.
    header: Option<Header>,
    control: Option<Control>,
    samples: Samples,
    pipelines: Pipelines,
    /// The first and the latest time.
    span: Option<(Duration, Duration)>,
    inputs: u64,
    lost: u64,
    flaws: Vec<String>,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    match replay(options) {
        // Whoever read the export, such as `head`, has seen enough.
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<io::Error>()).is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn replay(options: Options) -> anyhow::Result<()> {
    ensure!(
        options.speed.is_none_or(|speed| speed >= 0.001),
        "--speed must be at least 0.001"
    );
    let other = options.config.as_deref().map(Logic::load).transpose()?;
    let mut replay = Replay {
        other: other.unwrap_or_default(),
        speed: options.speed,
        began: Instant::now(),
        header: None,
        control: None,
        samples: Samples::default(),
        pipelines: Pipelines::new(options.export.clone(), Export::new(options.format)),
        span: None,
        inputs: 0,
        lost: 0,
        flaws: Vec::new(),
    };
    for path in &options.recordings {
        (replay.play(path)).with_context(|| format!("cannot replay {}", path.display()))?;
    }
    replay.pipelines.finish();
    replay.pipelines.export.flush()?;
    match options.export {
        Some(stream) => {
            ensure!(
                replay.pipelines.export.has_stream,
                "there is no stream `{stream}`; there are {}",
                replay.pipelines.streams().join(", ")
            );
            replay.summarize(&mut io::stderr())?;
        }
        None => replay.summarize(&mut io::stdout())?,
    }
    ensure!(
        !options.check || replay.matched(),
        "the replay does not match the recording, or there was no pose to compare"
    );
    Ok(())
}

impl Replay {
    fn play(&mut self, path: &Path) -> anyhow::Result<()> {
        let mut reader = Reader::open(path)?;
        let header = reader.header().clone();
        self.begin(&header)?;
        while let Some(item) = reader.next_item()? {
            self.take(item, &header.sources)?;
            self.pipelines.export.check()?;
        }
        let flaw = reader.flaw();
        (self.flaws).extend(flaw.map(|flaw| format!("{} ends early: {flaw}.", path.display())));
        // Whatever comes next does not follow on from a file that lost its end.
        let part = header.part - u64::from(flaw.is_some() && header.part > 0);
        self.header = Some(Header { part, ..header });
        Ok(())
    }

    fn begin(&mut self, header: &Header) -> anyhow::Result<()> {
        let Some(last) = &self.header else {
            let control = |recorded| Control::new(recorded, self.other.robot.as_ref());
            self.control = header.robot.as_ref().map(control);
            self.pipelines.start(&header.sources)?;
            return self.pipelines.change(&self.other.pipelines);
        };
        ensure!(
            last.boot == header.boot,
            "it is from another start of the node than the file before it; replay it by itself"
        );
        ensure!(
            last.part < header.part,
            "it is no later than the file before it; give them oldest first"
        );
        if let Some(control) = self
            .control
            .as_mut()
            .filter(|_| last.part + 1 != header.part)
        {
            control.interrupt();
        }
        Ok(())
    }

    fn take(&mut self, item: Item, sources: &[String]) -> anyhow::Result<()> {
        match item {
            Item::Step(at, step) => {
                self.advance(at)?;
                let control = self.control.as_mut();
                if let Some(sample) = control.and_then(|control| control.take(at, step)) {
                    let (stream, record) = self.samples.record(&sample);
                    self.pipelines.push(STREAMS[stream], record);
                }
            }
            Item::Input(source, record) => {
                self.advance(record.time() - Time::ZERO)?;
                self.inputs += 1;
                self.pipelines.push(&sources[source], record);
            }
            Item::Pipelines(at, json) if self.other.pipelines.is_empty() => {
                #[derive(Deserialize)]
                struct Recorded {
                    pipelines: Vec<PipelineState>,
                }
                self.advance(at)?;
                let json: serde_json::Value = serde_json::from_slice(&json)?;
                let recorded: Recorded =
                    trundle_actors::command::read_json(json).map_err(anyhow::Error::msg)?;
                self.pipelines.change(&recorded.pipelines)?;
            }
            Item::Pipelines(..) => {}
            Item::Lost(count) => self.lost += count,
        }
        Ok(())
    }

    /// Moves virtual time forwards, at the chosen speed if there is one.
    fn advance(&mut self, to: Duration) -> io::Result<()> {
        if to <= self.span.unwrap_or_default().1 {
            return Ok(());
        }
        let (first, _) = self.span.unwrap_or((to, to));
        self.span = Some((first, to));
        let due = self.speed.map(|speed| (to - first).div_f64(speed));
        if let Some(wait) = due.and_then(|due| due.checked_sub(self.began.elapsed())) {
            self.pipelines.export.flush()?;
            sleep(wait);
        }
        self.pipelines.advance(to);
        Ok(())
    }
}
