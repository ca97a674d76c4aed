//! Rows in a SQLite file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::types::Value as Cell;
use rusqlite::{Connection, ErrorCode, params_from_iter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::spawn_blocking;
use trundle_analytics::Problem;

use super::delivery::{Deliver, Failure};
use super::table::{Columns, FieldType, Kind, Table};
use super::{Client, Destination};
use crate::Message;
use crate::monitor::lock;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqliteSink {
    pub path: PathBuf,
    pub table: String,
    #[serde(default)]
    pub columns: Columns,
    #[serde(default)]
    pub forward: bool,
}

impl SqliteSink {
    pub fn destination(&self) -> Result<Destination, Problem> {
        // SQLite takes these for a database that vanishes with the process.
        if matches!(self.path.to_str(), Some("" | ":memory:")) {
            return Err(Problem::new(["path"], "give the path of a file"));
        }
        Ok(Destination::new(Sqlite {
            path: self.path.clone(),
            table: Arc::new(Table::new(&self.table, &self.columns, self.forward)?),
        }))
    }
}

struct Sqlite {
    path: PathBuf,
    table: Arc<Table>,
}

/// An open file.
struct Database(Option<Arc<Mutex<Connection>>>);

impl Drop for Database {
    /// Closing writes to the disk, which the sink's thread must not wait for.
    fn drop(&mut self) {
        let connection = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(connection));
    }
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Field(FieldType::Number) => "REAL",
        Kind::Field(FieldType::Text) | Kind::Json => "TEXT",
        Kind::Field(FieldType::Boolean) | Kind::Count | Kind::Time => "INTEGER",
    }
}

fn cell(value: Value) -> Cell {
    match value {
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => number.as_i64().map_or(number.as_f64().into(), Cell::from),
        Value::String(text) => text.into(),
        _ => Cell::Null,
    }
}

fn open(path: PathBuf, table: &Table) -> rusqlite::Result<Connection> {
    let database = Connection::open(path)?;
    // WAL lets others read meanwhile, and FULL keeps an acknowledged row through a power cut.
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    let has: Vec<String> = database
        .prepare(&format!("PRAGMA table_info({})", table.name))?
        .query_map([], |column| column.get("name"))?
        .collect::<Result<_, _>>()?;
    for statement in table.preparation(&has, type_of) {
        database.execute(&statement, [])?;
    }
    Ok(database)
}

fn write(database: &mut Connection, table: &Table, batch: &[Message]) -> Result<(), Failure> {
    let judge = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => {
            Failure::Refused(error.to_string())
        }
        _ => Failure::Down(error.to_string()),
    };
    // SQLite would go on writing to it, where nobody can read.
    if database
        .path()
        .is_some_and(|path| !Path::new(path).exists())
    {
        return Err(Failure::Down("the file has been removed".into()));
    }
    let values = format!("VALUES ({})", vec!["?"; table.columns.len()].join(", "));
    let transaction = database.transaction().map_err(judge)?;
    let mut insert = transaction
        .prepare_cached(&table.insert(&values))
        .map_err(judge)?;
    for message in batch {
        let cells = table.row(message)?.into_iter().map(cell);
        insert.execute(params_from_iter(cells)).map_err(judge)?;
    }
    drop(insert);
    transaction.commit().map_err(judge)
}

impl Client for Sqlite {
    type Link = Database;

    fn place(&self) -> String {
        self.path.display().to_string()
    }

    async fn connect(&self) -> Result<Self::Link, String> {
        let (path, table) = (self.path.clone(), self.table.clone());
        let opened = spawn_blocking(move || open(path, &table)).await;
        let database = opened.map_err(|error| error.to_string())?;
        let database = database.map_err(|error| error.to_string())?;
        Ok(Database(Some(Arc::new(Mutex::new(database)))))
    }
}

impl Deliver for Sqlite {
    async fn send(&self, link: &mut Self::Link, batch: &[Message]) -> Result<(), Failure> {
        let database = link.0.clone().expect("it is only taken on drop");
        let (table, batch) = (self.table.clone(), batch.to_vec());
        let written = spawn_blocking(move || write(&mut lock(&database), &table, &batch)).await;
        written.map_err(|error| error.to_string())?
    }
}
