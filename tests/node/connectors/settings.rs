//! What a config may say of a connector, and what a command may not.

use std::fs;

use tempfile::TempDir;

use super::SECRET;
use crate::support::trundle;

/// What `trundle check` says of a config with this sink.
fn complaint(sink: &str) -> String {
    let folder = TempDir::new().unwrap();
    let config = format!("[pipeline.p]\nfrom = 'system'\nto = [{{ {sink} }}]");
    fs::write(folder.path().join("node.toml"), config).unwrap();
    let mut check = trundle();
    check.args(["check", "--config", "node.toml"]);
    let output = check.current_dir(&folder).output().unwrap();
    assert!(!output.status.success(), "{sink}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_mistake_is_named_without_showing_a_secret() {
    let cases = [
        (
            "http = { url = 'ftp://127.0.0.1/@@?key=@@' }",
            "must begin with http://",
        ),
        (
            "http = { url = 'http://me:@@@127.0.0.1/' }",
            "a password does not belong",
        ),
        (
            "http = { url = 'http://127.0.0.1/', token = '@@' }",
            "a secret does not belong",
        ),
        (
            "http = { url = 'http://127.0.0.1/', headers = { X-Key = '@@' }, batch = 0 }",
            "from 1 to",
        ),
        (
            "http = { url = { env = 'UNSET_URL' } }",
            "UNSET_URL is not set",
        ),
        ("http = { url = { file = 'absent' } }", "cannot read absent"),
        (
            "websocket = { url = 'ws://127.0.0.1/', ca_file = 'a' }",
            "does not ask for TLS",
        ),
        (
            "sqlite = { path = 'a', table = 't', columns = { Seq = 'number' } }",
            "column `seq` already",
        ),
        (
            "sqlite = { path = ':memory:', table = 't' }",
            "the path of a file",
        ),
        (
            "home_assistant = { fields = { t = {} } }",
            "no [mqtt] section",
        ),
        #[cfg(not(feature = "postgres"))]
        (
            "postgres = { url = 'postgres://me@127.0.0.1/a', table = 't' }",
            "--features postgres",
        ),
        #[cfg(not(feature = "kafka"))]
        (
            "kafka = { brokers = '127.0.0.1:1', topic = 't' }",
            "--features kafka",
        ),
    ];
    for (sink, words) in cases {
        let complaint = complaint(&sink.replace("@@", SECRET));
        assert!(complaint.contains(words), "{complaint}");
        assert!(!complaint.contains(SECRET), "{complaint}");
    }
}
