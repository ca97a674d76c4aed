//! Logs go to stderr from a thread of their own, so that a blocked pipe cannot delay a stop.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// Starts logging. Dropping the guard writes out what is left.
pub fn start(level: LevelFilter) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(1024)
        .finish(stderr());
    DROPPED.get_or_init(|| writer.error_counter());
    // Libraries stay quiet: their debug output can hold secrets.
    let ours = Targets::new().with_target("trundle", level);
    let format = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(stderr().is_terminal());
    tracing_subscriber::registry()
        .with(format.with_writer(writer))
        .with(ours)
        .init();
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{}", panic.to_string().replace('\n', " "))
    }));
    guard
}

/// How many lines were lost because stderr did not keep up.
pub fn dropped_lines() -> u64 {
    DROPPED
        .get()
        .map_or(0, |counter| counter.dropped_lines() as u64)
}
