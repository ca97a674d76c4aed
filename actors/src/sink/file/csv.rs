//! Messages as rows that a spreadsheet opens safely.

use std::time::{Duration, UNIX_EPOCH};

use humantime_serde::re::humantime::format_rfc3339_millis;
use serde::Deserialize;
use serde_json::{Map, Value};
use trundle_analytics::text::MAX_FIELDS;

const TIME: &str = "time_utc";

/// The columns so far. A new field adds one, and a record that lacks a field leaves its cell empty.
#[derive(Default)]
pub(super) struct Table {
    columns: Map<String, Value>,
    header: Vec<u8>,
}

#[derive(Deserialize)]
struct Sealed {
    ts: u64,
    data: Map<String, Value>,
}

impl Table {
    /// The line that names the columns of the last row.
    pub fn header(&self) -> &[u8] {
        &self.header
    }

    pub fn row(&mut self, payload: &[u8]) -> Vec<u8> {
        let mut cells = Map::new();
        match serde_json::from_slice(payload) {
            Ok(Sealed { ts, data }) => {
                let time = format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ts));
                cells.insert(TIME.into(), time.to_string().into());
                flatten("", data, &mut cells);
            }
            // An array that was passed through may hold a number too large to read.
            Err(_) => drop(cells.insert("json".into(), String::from_utf8_lossy(payload).into())),
        }
        if cells.keys().any(|name| !self.columns.contains_key(name)) {
            if self.columns.len() > MAX_FIELDS {
                self.columns.clear();
            }
            (self.columns).extend(cells.keys().map(|name| (name.clone(), name.clone().into())));
            self.header = line(self.columns.values());
        }
        line((self.columns.keys()).map(|name| cells.get(name).unwrap_or(&Value::Null)))
    }
}

fn flatten(prefix: &str, object: Map<String, Value>, cells: &mut Map<String, Value>) {
    for (key, value) in object {
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                flatten(&format!("{prefix}{key}."), inner, cells);
            }
            value => drop(cells.insert(format!("{prefix}{key}"), value)),
        }
    }
}

fn line<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<u8> {
    let cells = values.map(|value| match value {
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => text_cell(text),
        Value::Array(_) | Value::Object(_) => text_cell(&value.to_string()),
    });
    (cells.collect::<Vec<_>>().join(",") + "\n").into()
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
fn text_cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if is_formula { "'" } else { "" };
    match text.contains([',', ';', '\t', '"', '\n', '\r']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}
