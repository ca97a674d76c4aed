//! A file or stdin, read once from start to end on a thread of its own.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;
use trundle_analytics::text::Format;

use super::{Input, Intake, Kind, Nature};

const CHUNK: usize = 16 << 10;
const RETRY: Duration = Duration::from_millis(500);
const STDIN: &str = "-";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSource {
    path: PathBuf,
    format: Format,
    #[serde(default)]
    columns: Vec<String>,
}

impl Kind for FileSource {
    fn nature(&self) -> Nature {
        Nature {
            patience: Duration::MAX,
            on_demand: true,
            ..Nature::live("file")
        }
    }

    fn format(&self) -> (Format, &[String]) {
        (self.format, &self.columns)
    }

    fn device(&self) -> Option<&Path> {
        Some(&*self.path).filter(|path| *path == Path::new(STDIN))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        let (sender, events) = mpsc::channel(4);
        let path = self.path.clone();
        let name = self
            .device()
            .map_or(path.display().to_string(), |_| "stdin".into());
        // Opening a named pipe waits for its writer, which is no fault.
        intake.check.ok(format!("opening {name}"));
        thread::spawn(move || read(&path, &sender));
        Box::new(Chunks { name, events })
    }
}

enum Event {
    CannotOpen(io::Error),
    Opened,
    Bytes(Vec<u8>),
    Ended(io::Result<()>),
}

/// Gives up when nobody listens any more.
fn read(path: &Path, events: &mpsc::Sender<Event>) -> Option<()> {
    let tell = |event| events.blocking_send(event).ok();
    let mut file: Box<dyn Read> = loop {
        if path == Path::new(STDIN) {
            break Box::new(io::stdin());
        }
        match File::open(path) {
            Ok(file) => break Box::new(file),
            Err(error) => tell(Event::CannotOpen(error))?,
        }
        thread::sleep(RETRY);
    };
    tell(Event::Opened)?;
    let mut buffer = [0; CHUNK];
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return tell(Event::Ended(Ok(()))),
            Ok(count) => tell(Event::Bytes(buffer[..count].into()))?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return tell(Event::Ended(Err(error))),
        }
    }
}

struct Chunks {
    name: String,
    events: mpsc::Receiver<Event>,
}

impl Input for Chunks {
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()> {
        let name = &self.name;
        match ready!(self.events.poll_recv(cx)) {
            Some(Event::Opened) => intake.check.ok(format!("reading {name}")),
            Some(Event::Bytes(bytes)) => intake.bytes(&bytes),
            Some(Event::Ended(Ok(()))) => {
                intake.finish();
                intake.check.ok(format!("{name} has been read to its end"));
            }
            // A line that an error cut short is not a reading, so the decoder is not finished.
            Some(Event::CannotOpen(error) | Event::Ended(Err(error))) => {
                intake
                    .check
                    .degraded(format!("cannot read {name}: {error}"));
            }
            None => return Poll::Pending,
        }
        Poll::Ready(())
    }

    fn outlives_restart(&self) -> bool {
        true
    }
}
