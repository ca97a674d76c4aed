//! The table that a database sink fills, and the SQL that SQLite and PostgreSQL share.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trundle_analytics::Problem;

use super::delivery::Failure;
use super::labels::{Labelled, field};
use crate::Message;

/// PostgreSQL would cut a longer name short.
const MAX_NAME: usize = 63;
const MAX_COLUMNS: usize = 256;

/// Fields that get a column of their own.
pub type Columns = IndexMap<String, FieldType>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    Number,
    Text,
    Boolean,
}

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Field(FieldType),
    Count,
    /// Given as Unix milliseconds.
    Time,
    Json,
}

const TEXT: Kind = Kind::Field(FieldType::Text);
const FIXED: [(&str, Kind); 6] = [
    ("node", TEXT),
    ("pipeline", TEXT),
    ("boot", TEXT),
    ("seq", Kind::Count),
    ("ts", Kind::Time),
    ("data", Kind::Json),
];
/// A message that is delivered twice meets its own row.
const KEY: &str = "PRIMARY KEY (node, pipeline, boot, seq)";

#[derive(Clone)]
pub(super) struct Table {
    /// Quoted.
    pub name: String,
    pub columns: Vec<(String, Kind)>,
    forward: bool,
}

/// Makes any name an identifier, and nothing more.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    pub fn new(name: &str, chosen: &Columns, forward: bool) -> Result<Self, Problem> {
        let check = |path: &[&str], name: &str| {
            let fits = (1..=MAX_NAME).contains(&name.len()) && !name.contains('\0');
            let why = format!("a name must be 1 to {MAX_NAME} bytes of text");
            fits.then_some(()).ok_or(Problem::new(path, why))
        };
        check(&["table"], name)?;
        if chosen.len() > MAX_COLUMNS {
            let why = format!("give at most {MAX_COLUMNS} columns");
            return Err(Problem::new(["columns"], why));
        }
        let mut columns = Vec::from(FIXED.map(|(name, kind)| (name.to_owned(), kind)));
        for (name, kind) in chosen {
            check(&["columns", name], name)?;
            if let Some((taken, _)) = columns.iter().find(|(n, _)| n.eq_ignore_ascii_case(name)) {
                let why = format!("the table has a column `{taken}` already");
                return Err(Problem::new(["columns", name], why));
            }
            columns.push((name.clone(), Kind::Field(*kind)));
        }
        Ok(Self {
            name: quoted(name),
            columns,
            forward,
        })
    }

    /// The statements that make the table or add its new columns, given those that it has.
    pub fn preparation(&self, has: &[String], type_of: fn(Kind) -> &'static str) -> Vec<String> {
        let table = &self.name;
        let define = |(name, kind): &(String, Kind)| format!("{} {}", quoted(name), type_of(*kind));
        if has.is_empty() {
            let columns = Vec::from_iter(self.columns.iter().map(define)).join(", ");
            return vec![format!(
                "CREATE TABLE IF NOT EXISTS {table} ({columns}, {KEY})"
            )];
        }
        let chosen = self.columns[FIXED.len()..].iter();
        chosen
            .filter(|(name, _)| !has.iter().any(|had| had.eq_ignore_ascii_case(name)))
            .map(|column| format!("ALTER TABLE {table} ADD COLUMN {}", define(column)))
            .collect()
    }

    /// The statement that adds whichever of `rows` are new.
    pub fn insert(&self, rows: &str) -> String {
        let names = Vec::from_iter(self.columns.iter().map(|(name, _)| quoted(name))).join(", ");
        format!(
            "INSERT INTO {} ({names}) {rows} ON CONFLICT DO NOTHING",
            self.name
        )
    }

    /// A value for each column. A field of the wrong type is null there, and whole in `data`.
    pub fn row(&self, message: &Message) -> Result<Vec<Value>, Failure> {
        let labelled = Labelled::open(message, self.forward)?;
        let (chosen, text) = (&self.columns[FIXED.len()..], labelled.data.get());
        let data = match chosen {
            [] => Value::Null,
            _ => serde_json::from_str(text).unwrap_or_default(),
        };
        let cells = chosen.iter().map(|(name, kind)| {
            use FieldType::{Boolean, Number, Text};
            match (kind, field(&data, name).unwrap_or_default()) {
                (Kind::Field(Number), value @ Value::Number(_))
                | (Kind::Field(Boolean), value @ Value::Bool(_))
                | (_, value @ Value::Null)
                | (Kind::Field(Text), value @ Value::String(_)) => value.clone(),
                (Kind::Field(Text), value) => value.to_string().into(),
                _ => Value::Null,
            }
        });
        let fixed = [
            labelled.node.into(),
            labelled.pipeline.into(),
            labelled.boot.into(),
            labelled.seq.into(),
            labelled.ts.into(),
            text.into(),
        ];
        Ok(fixed.into_iter().chain(cells).collect())
    }
}
