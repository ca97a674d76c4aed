//! The `file` sink, and the actor that writes it.

mod csv;
mod rotation;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, Context};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trundle_analytics::Problem;
use trundle_streams::{ActorSubscriber, Alarm, Clock, Receive};

use crate::Message;
use crate::monitor::{Check, Monitor};
use csv::Table;
use rotation::Files;

const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSink {
    pub path: PathBuf,
    /// By default, CSV if the path ends in `.csv`.
    format: Option<FileFormat>,
    /// For the file and those rotated out of it together.
    #[serde(default = "usual_cap")]
    #[schemars(with = "String")]
    max_size: ByteSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FileFormat {
    #[serde(alias = "jsonl")]
    Json,
    Csv,
}

fn usual_cap() -> ByteSize {
    ByteSize::mb(100)
}

impl FileSink {
    pub(super) fn check(&self) -> Result<(), Problem> {
        if self.path.file_name().is_none() || self.path.to_string_lossy().ends_with('/') {
            return Err(Problem::new(["path"], "this must name a file"));
        }
        match self.max_size >= ByteSize::kb(10) {
            true => Ok(()),
            false => Err(Problem::new(
                ["max_size"],
                r#"this must be at least "10 kB""#,
            )),
        }
    }

    fn is_csv(&self) -> bool {
        let by_name = (self.path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        self.format
            .map_or(by_name, |format| format == FileFormat::Csv)
    }
}

#[derive(Clone)]
pub struct FileWriterPorts {
    pub sink: FileSink,
    pub check: Check,
    pub monitor: Monitor,
    pub messages: ActorSubscriber<Message>,
}

/// It blocks on the disk, so it needs a thread to itself. While a write fails it takes no more.
pub struct FileWriter {
    path: String,
    files: Files,
    table: Option<Table>,
    unwritten: VecDeque<Message>,
    check: Check,
    clock: Clock,
    retry: Alarm,
}

impl FileWriter {
    pub fn new(ports: FileWriterPorts, ctx: &mut Context<Self>) -> Self {
        let FileWriterPorts { sink, monitor, .. } = &ports;
        let clock = monitor.identity().clock;
        // Before the edge, which is then polled after each retry.
        let retry = Alarm::new(clock, ctx, |writer, _| writer.write());
        ports.messages.attach(ctx);
        let mut writer = Self {
            path: sink.path.display().to_string(),
            files: Files::new(&sink.path, sink.max_size.as_u64()),
            table: sink.is_csv().then(Table::default),
            unwritten: VecDeque::new(),
            check: ports.check.clone(),
            clock,
            retry,
        };
        // With nothing to write yet, this finds a path that cannot work.
        writer.write();
        writer
    }

    fn write(&mut self) {
        match self.try_write() {
            Ok(()) => self.check.ok(&self.path),
            Err(error) => {
                (self.check).degraded(format!("cannot write {}: {error}", self.path));
                self.retry.set(Some(self.clock.now() + RETRY));
            }
        }
    }

    fn try_write(&mut self) -> io::Result<()> {
        let mut file = self.files.open()?;
        // The text for the first `taken` of the unwritten messages.
        let (mut text, mut taken) = (Vec::new(), 0);
        let mut header = Vec::new();
        while let Some(message) = self.unwritten.get(taken) {
            let (line, fits_header) = match &mut self.table {
                Some(table) => {
                    let row = table.row(&message.payload);
                    let fits = header == table.header()
                        || (text.is_empty() && file.begins_with(table.header())?);
                    table.header().clone_into(&mut header);
                    (row, fits)
                }
                None => ([&*message.payload, b"\n"].concat(), true),
            };
            let size = file.size() + text.len() as u64;
            let is_full = size + line.len() as u64 > self.files.file_size();
            let moves_on = size > 0 && (is_full || !fits_header);
            if moves_on {
                file.append(&std::mem::take(&mut text))?;
                self.unwritten.drain(..std::mem::take(&mut taken));
                file = self.files.rotate(file)?;
            }
            if moves_on || size == 0 {
                text.extend(&header);
            }
            text.extend(line);
            taken += 1;
        }
        file.append(&text)?;
        self.unwritten.clear();
        Ok(())
    }
}

impl Actor for FileWriter {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        if let Err(error) = self.try_write().and_then(|()| self.files.open()?.sync()) {
            tracing::error!("the last records for {} are lost: {error}", self.path);
        }
    }
}

impl Receive<Message> for FileWriter {
    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<()> {
        match self.unwritten.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    fn receive(&mut self, message: Message, _: &mut Context<Self>) {
        self.unwritten.push_back(message);
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.write();
    }
}
