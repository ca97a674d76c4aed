//! Input past the stated limits, with far less memory than it would take to hold.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::trundle;

const MEMORY_KB: usize = 100_000;

/// What `analyze` says of the output of the shell command `input`.
fn complaint(format: &str, pipeline: &str, input: &str) -> String {
    let folder = TempDir::new().unwrap();
    let source = format!("[source.in]\nfile = {{ path = '-', format = '{format}' }}");
    let config = format!("{source}\n[pipeline.p]\nfrom = 'in'\n{pipeline}");
    fs::write(folder.path().join("node.toml"), config).unwrap();
    let script = format!(
        "({input}) | (ulimit -d {MEMORY_KB}; \"$0\" analyze -c node.toml -p p - >/dev/null)"
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(trundle().get_program());
    let output = shell.current_dir(&folder).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn input_past_a_limit_is_refused_with_the_cause() {
    let keyed = "steps = [{ window = { last = 9, by = 'k', compute = { n = 'count()' } } }]";
    for (format, pipeline, input, cause) in [
        (
            "csv",
            "",
            "head -c 300000000 /dev/zero | tr '\\0' 1",
            "longer than 262144 bytes",
        ),
        (
            "json",
            "",
            r#"yes '{"a":' | head -n 50000 | tr -d '\n'"#,
            "more than 32 deep",
        ),
        (
            "json",
            "",
            r#"printf '{'; seq -f '"f%g":1,' 2000 | tr -d '\n'; echo '"z":1}'"#,
            "1024 fields",
        ),
        ("csv", keyed, "echo k; seq 100000", "max_keys"),
    ] {
        let said = complaint(format, pipeline, input);
        assert!(said.contains(cause), "{input}: {said}");
    }
}

#[test]
fn a_config_past_a_limit_is_refused_with_the_cause() {
    let filter = |test: String| format!("steps = [{{ filter = '{test}' }}]");
    let pipelines = (0..1000).map(|n| format!("[pipeline.p{n}]\nfrom = 'in'\n"));
    for (pipeline, cause) in [
        (filter("(".repeat(2000)), "at most 32 deep"),
        (filter("x + ".repeat(100_000) + "1"), "at most 4096 bytes"),
        (
            format!("steps = [{}]", "{ select = 'x' },".repeat(101)),
            "at most 100 steps",
        ),
        (format!("to = [{}]", "'log',".repeat(17)), "16 sinks"),
        (pipelines.collect(), "at most 1000 pipelines"),
    ] {
        let said = complaint("csv", &pipeline, "echo x; echo 1");
        assert!(
            said.contains("not a valid config") && said.contains(cause),
            "{said}"
        );
    }
}
