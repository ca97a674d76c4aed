//! Where records come from: the `[source.NAME]` table, and one module for each kind.
//!
//! A kind is a table that implements [`Kind`] and opens an [`Input`]. The [`Source`] actor does the
//! rest. A stream that is made some other way, as on a thread of its own, needs only a [`Feed`].

mod actor;
mod feed;
mod file;
mod mqtt;
mod polled;
mod serial;
mod system;

use std::task::{Context, Poll};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;
use trundle_analytics::text::{Decoder, Format, TimeField};

pub use actor::{Intake, Source, SourcePorts};
pub use feed::{Feed, Inlet, Nature, Pace};
pub use polled::{Polled, check_period};
pub use system::{SYSTEM, System};

use crate::connector::{HttpSource, KafkaSource, WebSocketSource};
use crate::mqtt::Broker;

/// The `[source.NAME]` table.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    serial: Option<serial::SerialSource>,
    file: Option<file::FileSource>,
    poll: Option<polled::PolledFile>,
    mqtt: Option<mqtt::MqttSource>,
    http: Option<HttpSource>,
    websocket: Option<WebSocketSource>,
    kafka: Option<KafkaSource>,
    /// The field that holds the event time, if any.
    pub time: Option<TimeField>,
}

/// The settings of one kind of source.
pub trait Kind {
    /// What Analytics must know of it.
    fn nature(&self) -> Nature;

    /// How its input is written, and the names of values that come without.
    fn format(&self) -> (Format, &[String]);

    /// Finds what cannot work. The problem's path starts inside the kind's own table.
    fn check(&self, _broker: Option<&Broker>) -> Result<(), Problem> {
        Ok(())
    }

    /// The device that it needs to itself, if any.
    fn device(&self) -> Option<&std::path::Path> {
        None
    }

    /// The file that it reads to its end, if any.
    fn file(&self) -> Option<&std::path::Path> {
        None
    }

    /// Begins to read, at the start and after a panic.
    fn open(&self, intake: &Intake) -> Box<dyn Input>;
}

/// A source's I/O. It runs on the telemetry thread, so it must never block.
pub trait Input {
    /// Handles one event, giving what it read to `intake`. It is not polled while the edge is full.
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()>;

    /// Whether to keep it across a panic, because opening it again would repeat records.
    fn outlives_restart(&self) -> bool {
        false
    }
}

impl SourceConfig {
    /// The kinds that it names, of which a valid table has one.
    pub fn kinds(&self) -> Vec<&dyn Kind> {
        fn kind(table: &Option<impl Kind>) -> Option<&dyn Kind> {
            table.as_ref().map(|table| table as _)
        }
        let kinds = [
            kind(&self.serial),
            kind(&self.file),
            kind(&self.poll),
            kind(&self.mqtt),
            kind(&self.http),
            kind(&self.websocket),
            kind(&self.kafka),
        ];
        kinds.into_iter().flatten().collect()
    }

    /// Finds what cannot work. The problem's path starts inside the source's table.
    pub fn check(&self, broker: Option<&Broker>) -> Result<(), Problem> {
        let whole = |why: &str| Err(Problem::new([""; 0], why));
        match self.kinds()[..] {
            [] => whole("say where it reads from, with a key such as `serial`, `file` or `mqtt`"),
            [kind] => (kind.check(broker)).map_err(|problem| problem.under([kind.nature().kind])),
            [first, second, ..] => whole(&format!(
                "a source reads from one place, but this has `{}` and `{}`",
                first.nature().kind,
                second.nature().kind
            )),
        }
    }

    /// Its one kind, once it has been [checked](Self::check).
    pub fn kind(&self) -> &dyn Kind {
        self.kinds()[0]
    }

    /// The topic filter of an `mqtt` source.
    pub fn topic(&self) -> Option<&str> {
        self.mqtt.as_ref().map(|source| &*source.topic)
    }

    /// A decoder for its format and its event time.
    pub fn decoder(&self) -> Decoder {
        let (format, columns) = self.kind().format();
        Decoder::new(format, columns, self.time.as_ref())
    }
}

/// A source that a [`Source`] actor can run: one from the config, or a built-in one.
pub trait Blueprint {
    /// Its settings.
    fn kind(&self) -> &dyn Kind;

    /// A fresh decoder for its input.
    fn decoder(&self) -> Decoder;
}

impl Blueprint for SourceConfig {
    fn kind(&self) -> &dyn Kind {
        self.kind()
    }

    fn decoder(&self) -> Decoder {
        self.decoder()
    }
}

pub(crate) fn one_second() -> Duration {
    Duration::from_secs(1)
}

/// Messages are JSON, unless `columns` shows that they are bare values.
pub(crate) fn format_of_messages(
    format: Option<Format>,
    columns: &[String],
) -> (Format, &[String]) {
    let usual = match columns {
        [] => Format::Json,
        _ => Format::Plotter,
    };
    (format.unwrap_or(usual), columns)
}
