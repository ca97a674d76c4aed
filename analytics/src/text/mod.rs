//! From bytes of text to records, for serial ports, files and messages alike.

mod cells;
mod csv;
mod date;
mod event_time;
pub(crate) mod json;
pub(crate) mod number;
mod plotter;
mod shapes;

use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trundle_streams::Time;

use crate::record::Setter;
use crate::{Layout, Record, Rejections, Value};
use csv::CsvReader;
pub use date::DateOrder;
use event_time::EventClock;
pub use event_time::{TimeField, TimeUnit};
use json::JsonReader;
use plotter::PlotterReader;

/// The most bytes in a line or a message.
pub const MAX_LINE: usize = 256 * 1024;
/// The most fields in a record that is read.
pub const MAX_FIELDS: usize = 1024;
/// The deepest that JSON may nest.
pub const MAX_DEPTH: usize = 32;

/// A port that is silent for this long after opening was not in the middle of a line.
const SETTLE: Duration = Duration::from_millis(50);

/// How readings are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Cells under a header, split by commas, semicolons, tabs or bars.
    Csv,
    /// One object per line or message.
    Json,
    /// What the Arduino serial plotter reads: `a:1,b:2`, or bare numbers.
    Plotter,
}

/// Turns text into records. What is not a reading is skipped, and counted with its reason.
///
/// Give a file to [`feed`](Self::feed) and then call [`finish`](Self::finish). For a serial port,
/// call [`port_opened`](Self::port_opened) each time it opens, and then `feed`. Give anything that
/// comes whole, such as an MQTT payload or a polled file, to [`message`](Self::message).
///
/// ```
/// use trundle_analytics::text::{Decoder, Format};
/// use trundle_streams::Time;
///
/// let mut seen = Vec::new();
/// let mut decoder = Decoder::new(Format::Csv, &[], None);
/// decoder.feed(b"Lab log\nt;temp\n1;21,5\n", Time::ZERO, |record| seen.push(record.to_string()));
/// assert_eq!(seen, [r#"{"t":1,"temp":21.5}"#]);
/// assert_eq!(decoder.rejected().count, 1);
/// ```
pub struct Decoder {
    reader: Reader,
    clock: Option<EventClock>,
    topic: Setter,
    rejected: Refusals,
    lines: u64,
    is_port: bool,
    /// When the port opened, until its first byte comes.
    opened: Option<Time>,
    /// The start of a line whose end has not come, and what is wrong with it already.
    partial: Vec<u8>,
    may_be_cut: bool,
    too_long: bool,
    after_cr: bool,
}

enum Reader {
    Csv(Box<CsvReader>),
    Json(JsonReader),
    Plotter(PlotterReader),
}

/// One line or message.
#[derive(Clone, Copy)]
struct Line<'a> {
    text: &'a str,
    /// From 1, or 0 in a message.
    number: u64,
    now: Time,
    /// It comes from a serial port, where status messages are mixed in with readings.
    is_live: bool,
    /// Its start may be missing, so that a number in it could be wrong.
    may_be_cut: bool,
}

const NOT_UTF8: &str = "it is not UTF-8; in a spreadsheet, save it as \"CSV UTF-8\"";
const CUT: &str = "its start may be missing";

/// What every reason says that is about a choice only the user can make.
const AMBIGUOUS: &str = "` is ambiguous: ";

#[derive(Default)]
struct Refusals {
    all: Rejections,
    first_ambiguous: Option<String>,
}

/// Where a reader puts what it makes of each line.
struct Output<'a> {
    clock: &'a mut Option<EventClock>,
    rejected: &'a mut Refusals,
    out: &'a mut dyn FnMut(Record),
}

impl Output<'_> {
    #[inline]
    fn accept(&mut self, line: Line, mut record: Record) {
        match self
            .clock
            .as_mut()
            .map(|clock| clock.read(&record))
            .transpose()
        {
            Ok(time) => {
                record.set_event_time(time);
                (self.out)(record);
            }
            Err(reason) => self.reject(line, &reason),
        }
    }

    #[cold]
    fn reject(&mut self, line: Line, reason: &str) {
        let text = excerpt(line.text);
        let message = match line.number {
            0 => format!("{reason}: {text}"),
            number => format!("line {number}: {reason}: {text}"),
        };
        self.rejected.all.add(&message);
        if reason.contains(AMBIGUOUS) || reason == NOT_UTF8 {
            self.rejected.first_ambiguous.get_or_insert(message);
        }
    }
}

impl Decoder {
    /// `columns` names the values of text that has no header. `time` is the source's event time.
    pub fn new(format: Format, columns: &[String], time: Option<&TimeField>) -> Self {
        Self {
            reader: match format {
                Format::Csv => Reader::Csv(Box::new(CsvReader::new(columns))),
                Format::Json => Reader::Json(JsonReader::default()),
                Format::Plotter => Reader::Plotter(PlotterReader::new(columns)),
            },
            clock: time.map(EventClock::new),
            topic: Setter::new(Layout::new(["topic"])),
            rejected: Refusals::default(),
            lines: 0,
            is_port: false,
            opened: None,
            partial: Vec::new(),
            may_be_cut: false,
            too_long: false,
            after_cr: false,
        }
    }

    /// The lines and messages that were not readings.
    pub fn rejected(&self) -> &Rejections {
        &self.rejected.all
    }

    /// Why the first line that could be read in two ways was rejected, if there was one.
    pub fn ambiguity(&self) -> Option<&str> {
        self.rejected.first_ambiguous.as_deref()
    }

    /// Says that the bytes to come are from a serial port that has just opened. An unfinished line
    /// from before is rejected, and so is a first line that was already under way.
    pub fn port_opened(&mut self, now: Time) {
        if !self.partial.is_empty() || self.too_long {
            self.rejected
                .all
                .add("a line was cut off when the port closed");
        }
        self.partial.clear();
        (self.is_port, self.opened, self.too_long) = (true, Some(now), false);
        if let Reader::Csv(csv) = &mut self.reader {
            csv.expect_header();
        }
    }

    /// Takes the next bytes of a stream, cut anywhere. Lines end in LF, CRLF or CR.
    pub fn feed(&mut self, mut bytes: &[u8], now: Time, mut out: impl FnMut(Record)) {
        if let Some(opened) = self.opened.take_if(|_| !bytes.is_empty()) {
            self.may_be_cut = now - opened < SETTLE;
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let is_lf_of_crlf = self.after_cr && end == 0 && bytes[0] == b'\n';
            if !is_lf_of_crlf {
                self.end_line(&bytes[..end], now, &mut out);
            }
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        self.after_cr &= bytes.is_empty();
        self.keep(bytes);
    }

    /// Ends a file, whose last line needs no line end.
    pub fn finish(&mut self, now: Time, mut out: impl FnMut(Record)) {
        self.end_line(&[], now, &mut out);
        if let Reader::Csv(csv) = &mut self.reader {
            csv.finish(&mut Output {
                clock: &mut self.clock,
                rejected: &mut self.rejected,
                out: &mut out,
            });
        }
    }

    /// Takes one whole message. A `topic` becomes the field of that name. JSON may be an object, an
    /// array of objects, or a lone value, which becomes the field `value`.
    pub fn message(
        &mut self,
        payload: &[u8],
        topic: Option<&str>,
        now: Time,
        mut out: impl FnMut(Record),
    ) {
        if payload.len() > MAX_LINE {
            return self
                .rejected
                .all
                .add(&format!("a message is longer than {MAX_LINE} bytes"));
        }
        // Once, so that the records of an array share it.
        let topic = topic.map(Value::from);
        let mut out = |mut record| {
            if let Some(topic) = &topic {
                self.topic.set(&mut record, [topic.clone()].into_iter());
            }
            out(record);
        };
        let output = &mut Output {
            clock: &mut self.clock,
            rejected: &mut self.rejected,
            out: &mut out,
        };
        let text = to_text(payload);
        let line = |text| Line {
            text: trim(text),
            number: 0,
            now,
            is_live: false,
            may_be_cut: false,
        };
        match &mut self.reader {
            _ if matches!(text, Cow::Owned(_)) => output.reject(line(&text), NOT_UTF8),
            Reader::Json(json) => json.message(line(&text), output),
            reader => text
                .split(['\n', '\r'])
                .for_each(|text| reader.line(line(text), output)),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.too_long |= self.partial.len() + bytes.len() > MAX_LINE;
        if !self.too_long {
            self.partial.extend_from_slice(bytes);
        }
    }

    fn end_line(&mut self, end: &[u8], now: Time, out: &mut dyn FnMut(Record)) {
        self.keep(end);
        self.lines += 1;
        let text = to_text(&self.partial);
        let mut line = Line {
            text: trim(&text),
            number: self.lines,
            now,
            is_live: self.is_port,
            may_be_cut: std::mem::take(&mut self.may_be_cut),
        };
        let output = &mut Output {
            clock: &mut self.clock,
            rejected: &mut self.rejected,
            out,
        };
        if std::mem::take(&mut self.too_long) {
            output.reject(line, &format!("it is longer than {MAX_LINE} bytes"));
        } else if !self.is_port {
            if line.text.bytes().filter(|byte| *byte == 0).count() > line.text.len() / 3 {
                output.reject(line, "it is binary or UTF-16; save the file as UTF-8");
            } else if let Cow::Owned(_) = text {
                output.reject(line, NOT_UTF8);
            } else {
                self.reader.line(line, output);
            }
        } else if let Some((_, after_noise)) = line
            .text
            .rsplit_once(is_noise)
            .filter(|(_, rest)| !rest.is_empty())
        {
            // A board that boots sends noise, and then its first line with no line end between.
            (line.text, line.may_be_cut) = (trim(after_noise), true);
            self.reader.line(line, output);
        } else if line.text.ends_with(is_noise) {
            output.reject(line, "it is noise; if that goes on, check the baud rate");
        } else {
            self.reader.line(line, output);
        }
        self.partial.clear();
    }
}

impl Reader {
    fn line(&mut self, line: Line, output: &mut Output) {
        match self {
            Self::Csv(csv) => csv.line(line, output),
            _ if line.text.trim().is_empty() => {}
            Self::Json(json) => json.line(line, output),
            Self::Plotter(plotter) => plotter.line(line, output),
        }
    }
}

/// Owned only if the bytes are not UTF-8.
#[inline]
fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    // Validating alone is several times quicker than the lossy conversion's own scan.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// Tabs stay, since they may stand around an empty cell.
#[inline]
fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\0', '\u{feff}'])
}

fn is_noise(c: char) -> bool {
    c == char::REPLACEMENT_CHARACTER || (c.is_control() && c != '\t')
}

/// The start of `text`, quoted and safe to print.
pub(crate) fn excerpt(text: &str) -> String {
    format!("`{}`", crate::problem::printable(text))
}
