//! Writes one stream to stdout.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Stdout, Write};

use clap::ValueEnum;
use trundle_analytics::{Layout, Record, StreamId, Value};
use trundle_streams::Time;

const MOST_NAMED: usize = 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// One JSON object a line
    #[value(alias = "json")]
    Jsonl,
    /// A table with the fields of the first record
    Csv,
}

pub struct Export {
    format: Format,
    out: BufWriter<Stdout>,
    line: Vec<u8>,
    columns: Option<Layout>,
    error: Option<io::Error>,
    /// Whether the stream has existed at any time.
    pub has_stream: bool,
    /// Fields for which the table has no column.
    pub left_out: BTreeSet<String>,
}

impl Export {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            out: BufWriter::new(io::stdout()),
            line: Vec::new(),
            columns: None,
            error: None,
            has_stream: false,
            left_out: BTreeSet::new(),
        }
    }

    /// Takes a graph's records, and writes those of the stream `wanted`.
    pub fn of(&mut self, wanted: Option<StreamId>) -> impl FnMut(StreamId, &Record) {
        move |stream, record| {
            if Some(stream) == wanted {
                self.write(record);
            }
        }
    }

    /// Gives the error of any write since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.check().and_then(|()| self.out.flush())
    }

    fn write(&mut self, record: &Record) {
        let line = &mut self.line;
        let time = Value::from((record.time() - Time::ZERO).as_nanos() as f64 / 1e9);
        line.clear();
        match self.format {
            Format::Jsonl => {
                line.extend(br#"{"node_time":"#);
                time.write_json(line);
                line.extend(br#","data":"#);
                record.write_json(line);
                line.push(b'}');
            }
            Format::Csv => {
                let columns = self.columns.get_or_insert_with(|| {
                    line.extend(b"node_time");
                    (record.layout().names()).for_each(|name| cell(&name.into(), line));
                    line.push(b'\n');
                    record.layout().clone()
                });
                time.write_json(line);
                if columns.id() == record.layout().id() {
                    record.values().iter().for_each(|value| cell(value, line));
                } else {
                    for name in columns.names() {
                        cell(record.get(name).unwrap_or(&Value::Null), line);
                    }
                    let new = (record.layout().names()).filter(|name| columns.slot(name).is_none());
                    let room = MOST_NAMED - self.left_out.len();
                    self.left_out.extend(new.take(room).map(Into::into));
                }
            }
        }
        line.push(b'\n');
        if let Err(error) = self.out.write_all(line) {
            self.error = Some(error);
        }
    }
}

fn cell(value: &Value, line: &mut Vec<u8>) {
    line.push(b',');
    match value {
        Value::Text(text) | Value::Json(text) if value.as_f64().is_none() => {
            // A spreadsheet would run it as a formula.
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
            let text = format!("{}{text}", if is_formula { "'" } else { "" });
            match text.contains([',', ';', '"', '\t', '\n', '\r']) {
                true => line.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes()),
                false => line.extend(text.bytes()),
            }
        }
        _ if value.is_unknown() => {}
        _ => value.write_json(line),
    }
}
