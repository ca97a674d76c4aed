use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{SECRET, Sender, Server, assert_loses_nothing};
use crate::security::certificates;
use crate::support::{free_port, wait_for};

const NOBODY: u32 = 65534;

/// A server that wants a password, and offers TLS.
struct Postgres {
    folder: TempDir,
    port: u16,
}

impl Postgres {
    fn start() -> Self {
        let (folder, port) = (certificates(), free_port());
        let path = |name| folder.path().join(name);
        fs::write(path("password"), SECRET).unwrap();
        fs::set_permissions(path("good.key"), fs::Permissions::from_mode(0o600)).unwrap();
        // PostgreSQL will not run as root.
        if folder.path().metadata().unwrap().uid() == 0 {
            for name in ["", "password", "good.key", "good.crt"] {
                chown(path(name), Some(NOBODY), None).unwrap();
            }
        }
        let mut postgres = Self { folder, port };
        postgres.must(
            "initdb -D data -U me -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync",
        );
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n\
             ssl = on\nssl_cert_file = '../good.crt'\nssl_key_file = '../good.key'"
        );
        fs::write(
            postgres.folder.path().join("data/postgresql.conf"),
            settings,
        )
        .unwrap();
        postgres.recover();
        postgres
    }

    fn run(&self, line: &str, last: Option<&str>) -> Output {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed");
        let installed = versions.flatten().map(|version| version.path().join("bin"));
        let programs = installed.filter(|bin| bin.join("initdb").exists()).max();
        let mut words = line.split(' ');
        Command::new(programs.unwrap().join(words.next().unwrap()))
            .args(words.chain(last))
            .current_dir(&self.folder)
            .uid(self.folder.path().metadata().unwrap().uid())
            .env("PGPASSWORD", SECRET)
            .env("PGSSLMODE", "disable")
            .env("PGCLIENTENCODING", "UTF8")
            .output()
            .unwrap()
    }

    fn must(&self, line: &str) {
        let output = self.run(line, None);
        assert!(output.status.success(), "{line}: {output:?}");
    }

    /// The result of a query whose one column is JSON.
    fn query(&self, sql: &str) -> Vec<Value> {
        let psql = format!("psql -XAt -h 127.0.0.1 -p {} -U me postgres -c", self.port);
        let rows = String::from_utf8(self.run(&psql, Some(sql)).stdout).unwrap();
        let parse = |row| serde_json::from_str(row).unwrap();
        rows.lines().map(parse).collect()
    }

    fn sender(&self, more: &str) -> Sender {
        let url = format!("postgres://me@localhost:{}/postgres", self.port);
        Sender::start(&format!("postgres = {{ url = '{url}', {more} }}"))
    }
}

impl Server for Postgres {
    fn fail(&mut self) {
        self.must("pg_ctl stop -D data -m immediate");
    }

    fn recover(&mut self) {
        self.must("pg_ctl start -D data -l log");
    }

    fn received(&self) -> Vec<Value> {
        let ts = "(extract(epoch FROM ts) * 1000)::bigint";
        self.query(&format!(
            "SELECT to_jsonb(t) || jsonb_build_object('ts', {ts}) FROM readings t"
        ))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl stop -D data -m immediate", None);
    }
}

#[test]
#[ignore = "needs PostgreSQL, openssl and faketime"]
fn a_table_gets_each_record_once_over_tls_though_the_server_crashes() {
    let mut postgres = Postgres::start();
    let root = postgres.folder.path().join("ca.crt");
    let mut sender = postgres.sender(&format!(
        "password = {{ env = 'KEY' }}, ca_file = {root:?}, table = 'readings', columns = {{ n = 'number' }}"
    ));
    let rows = assert_loses_nothing(&mut sender, &mut postgres);
    assert_eq!(rows.len(), 300);
    assert!(rows.iter().all(|row| row["n"] == row["data"]["n"]));
    let secured = "SELECT to_json(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                   WHERE application_name = 'trundle'";
    assert_eq!(postgres.query(secured), [true]);
}

#[test]
#[ignore = "needs PostgreSQL, openssl and faketime"]
fn text_stays_text_a_repeat_adds_no_row_and_refusals_have_their_reasons() {
    let postgres = Postgres::start();
    let sender = postgres.sender(
        r#"password = { env = 'KEY' }, table = 'T"; --', forward = true, columns = { 'a")' = 'text', on = 'boolean' }"#,
    );
    let from_r7 = |seq, text| json!({"node": "r7", "boot": "b", "seq": seq, "ts": 1500, "data": {"a\")": text, "on": true}});
    let sly = "'); DROP TABLE t; -- \\ é";
    sender.send([
        from_r7(1, sly),
        from_r7(1, sly),
        from_r7(2, "\0"),
        from_r7(3, "last"),
    ]);
    let sql = r#"SELECT json_build_array(node, seq, extract(epoch FROM ts), "a"")", "on") FROM "T""; --" ORDER BY seq"#;
    let rows = wait_for("the last row", || {
        Some(postgres.query(sql)).filter(|rows| rows.iter().any(|row| row[1] == 3))
    });
    assert_eq!(
        rows,
        [
            json!(["r7", 1, 1.5, sly, true]),
            json!(["r7", 3, 1.5, "last", true])
        ]
    );
    sender.node.wait_for_reason("a message was refused");

    let stranger = postgres.sender("password = { env = 'PATH' }, table = 't'");
    stranger
        .node
        .wait_for_reason("password authentication failed");
}
