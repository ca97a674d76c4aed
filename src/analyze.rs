//! `trundle analyze`: one pipeline, and those upstream of it, run over a file on virtual time.

mod feed;
mod summary;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use trundle_analytics::text::{Decoder, Format, TimeField};
use trundle_streams::Time;

use crate::config::Config;
use feed::Feed;

#[derive(Args)]
pub struct Options {
    /// The node's TOML config
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
    /// The pipeline whose output to print, or a branch of its split
    #[arg(long, short, value_name = "NAME")]
    pipeline: String,
    /// The stream that the input stands for [default: the pipeline's source]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// The field with each record's time, in seconds or as a date [default: the source's `time`]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// The time between records that carry none, such as 100ms
    #[arg(long, value_name = "DURATION", value_parser = humantime_serde::re::humantime::parse_duration, conflicts_with = "time")]
    interval: Option<Duration>,
    /// The file to read, or - for stdin
    input: PathBuf,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let config = Config::load(&options.config)?;
    let mut feed = Feed::new(&config, &options.pipeline, options.stream.as_deref())?;
    let cannot_read = || format!("cannot read {}", options.input.display());
    let (input, progress) = open(&options).with_context(cannot_read)?;
    let mut input = BufReader::with_capacity(1 << 16, progress.wrap_read(input));

    let start = input.fill_buf().with_context(cannot_read)?;
    let (mut decoder, has_time) = decoder(&config, feed.input(), &options, start);
    feed.set_pace(has_time, options.interval)?;
    let mut stdout = io::stdout().lock();
    loop {
        let chunk = input.fill_buf().with_context(cannot_read)?;
        let length = chunk.len();
        decoder.feed(chunk, Time::ZERO, |record| feed.push(record));
        input.consume(length);
        if length == 0 {
            decoder.finish(Time::ZERO, |record| feed.push(record));
            feed.finish();
        }
        // Going on would give the results of only those rows that happen to be unambiguous.
        if let Some(reason) = decoder.ambiguity() {
            bail!("{reason}");
        }
        match progress.suspend(|| stdout.write_all(&feed.take_output())) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written.context("cannot write the results")?,
        }
        if length == 0 {
            progress.finish_and_clear();
            return summary::print(&decoder, &feed);
        }
    }
}

/// The input, and a bar that shows only on a terminal.
fn open(options: &Options) -> anyhow::Result<(Box<dyn Read>, ProgressBar)> {
    if options.input.as_os_str() == "-" {
        return Ok((Box::new(io::stdin()), ProgressBar::hidden()));
    }
    let file = File::open(&options.input)?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(file.metadata()?.len()).with_style(style);
    Ok((
        Box::new(file),
        bar.with_finish(indicatif::ProgressFinish::AndClear),
    ))
}

/// A decoder for the text of `stream`, and whether it gives records an event time. A stream that has
/// no text of its own, such as odometry, is read as it would be exported: JSON lines, or CSV.
fn decoder(config: &Config, stream: &str, options: &Options, start: &[u8]) -> (Decoder, bool) {
    let time = options.time.as_deref().map(TimeField::from);
    let Some(source) = config.source.get(stream) else {
        let first = start.iter().find(|byte| byte.is_ascii_graphic());
        let format = if matches!(first, Some(b'{' | b'[')) {
            Format::Json
        } else {
            Format::Csv
        };
        return (Decoder::new(format, &[], time.as_ref()), time.is_some());
    };
    let time = time.as_ref().or(source.time.as_ref());
    let (format, columns) = source.kind().format();
    let mut decoder = Decoder::new(format, columns, time);
    if source.kind().nature().kind == "serial" {
        // A log of a port has the port's noise, but its first line is taken to be whole.
        decoder.port_opened(Time::from_nanos(i64::MIN));
    }
    (decoder, time.is_some())
}
