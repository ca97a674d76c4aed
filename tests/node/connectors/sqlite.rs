use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Sender, Server, assert_loses_nothing};
use crate::support::{wait_for, wait_until};

/// The result of a query whose one column is JSON, or nothing while there is no such table.
pub fn query(file: &Path, sql: &str) -> Vec<Value> {
    let rows = || -> rusqlite::Result<Vec<String>> {
        let database = Connection::open(file)?;
        let mut statement = database.prepare(sql)?;
        statement.query_map([], |row| row.get(0))?.collect()
    };
    let parse = |json: &String| serde_json::from_str(json).unwrap();
    rows().unwrap_or_default().iter().map(parse).collect()
}

/// The rows of a table, as envelopes.
pub fn messages(file: &Path, table: &str) -> Vec<Value> {
    let labels = "'node', node, 'pipeline', pipeline, 'boot', boot, 'seq', seq, 'ts', ts";
    let sql = format!("SELECT json_object({labels}, 'data', json(data)) FROM {table}");
    query(file, &sql)
}

struct Database {
    file: PathBuf,
    writer: Option<Connection>,
}

impl Server for Database {
    fn fail(&mut self) {
        let writer = self.writer.insert(Connection::open(&self.file).unwrap());
        writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    }

    fn recover(&mut self) {
        self.writer = None;
    }

    fn received(&self) -> Vec<Value> {
        messages(&self.file, "readings")
    }
}

#[test]
fn a_table_gets_each_record_once_though_another_program_locks_it() {
    let mut sender = Sender::start("sqlite = { path = 'a.db', table = 'readings' }");
    let mut database = Database {
        file: sender.node.path("a.db"),
        writer: None,
    };
    assert_eq!(assert_loses_nothing(&mut sender, &mut database).len(), 300);
}

#[test]
fn names_and_values_stay_text_and_a_wrong_type_is_null() {
    let columns = r#"{ 'a") --' = 'text', 'at.x' = 'number', on = 'boolean' }"#;
    let sender = Sender::start(&format!(
        r#"sqlite = {{ path = 'a.db', table = 'my "t"; --', columns = {columns} }}"#
    ));
    sender.send([
        json!({"a\") --": "'); DROP TABLE t; --", "at": {"x": 0.25}, "on": true}),
        json!({"a\") --": 7, "at": {"x": "far"}}),
    ]);
    let sql = r#"SELECT json_array("a"") --", "at.x", "on", data ->> '$.at.x') FROM "my ""t""; --" ORDER BY seq"#;
    let rows = wait_for("two rows", || {
        Some(query(&sender.node.path("a.db"), sql)).filter(|rows| rows.len() == 2)
    });
    assert_eq!(rows[0], json!(["'); DROP TABLE t; --", 0.25, 1, 0.25]));
    assert_eq!(rows[1], json!(["7", null, null, "far"]));
}

#[test]
fn a_table_of_the_users_gains_columns_and_a_row_that_it_refuses_holds_up_no_other() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("a.db");
    let table = "CREATE TABLE t (node, pipeline, boot, seq, ts, data, n CHECK (n != 13))";
    Connection::open(&file).unwrap().execute(table, []).unwrap();
    let sender = Sender::start(&format!(
        "sqlite = {{ path = {file:?}, table = 't', columns = {{ n = 'number', new = 'text' }} }}"
    ));
    sender.count(0..50);
    wait_until("the other rows", || {
        query(&file, "SELECT json_array(n, new) FROM t").len() == 49
    });
    sender.node.wait_for_reason("refused: CHECK constraint");
    wait_until("the refused row to be kept", || {
        sender.node.metric("outbox_messages") == 1.0
    });
}

#[test]
fn a_file_that_is_removed_is_made_again() {
    let sender = Sender::start("sqlite = { path = 'a.db', table = 't' }");
    let file = sender.node.path("a.db");
    for n in 0..2 {
        sender.count(n..n + 1);
        wait_until("the row", || {
            sender.node.metric("sink_delivered") > n as f64
        });
        assert_eq!(query(&file, "SELECT data -> 'n' FROM t"), [json!(n)]);
        for name in ["a.db", "a.db-wal", "a.db-shm"] {
            std::fs::remove_file(sender.node.path(name)).unwrap();
        }
    }
}
