//! `trundle analyze` on small files.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::trundle;

pub struct Analysis {
    pub ok: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Analysis {
    /// Runs the pipeline `p` of `config` over `input`, or over `stdin` if that is `-`.
    pub fn of(config: &str, options: &[&str], input: &Path, stdin: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("node.toml");
        fs::write(&path, config).unwrap();
        let mut command = trundle();
        command
            .args(["analyze", "--pipeline", "p", "--config"])
            .arg(path)
            .args(options)
            .arg(input);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A refusal may come before the input is read.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            ok: output.status.success(),
            stdout,
            stderr,
        }
    }

    pub fn records(&self) -> Vec<Value> {
        assert!(self.ok, "{}", self.stderr);
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

const LOG: &str = "[source.log]\nfile = { path = 'unused.csv', format = 'csv' }\n";
const ROBOT: &str = "[robot]\nport = '/dev/null'\nprotocol = 'trundle'\nticks_per_rev = 360\nwheel_diameter = 0.07\ntrack = 0.15\n";

fn analyze(config: &str, options: &[&str], stdin: &str) -> Analysis {
    Analysis::of(config, options, Path::new("-"), stdin)
}

#[test]
fn it_runs_the_pipelines_upstream_and_sums_up_what_was_rejected() {
    let config = format!(
        "{LOG}time = 'when'
        [pipeline.unrelated]\nfrom = 'log'\nsteps = [{{ filter = 'absent > 1' }}]
        [pipeline.up]\nfrom = 'log'\nsteps = [{{ split = {{ warm = 'temp > 0' }} }}]
        [pipeline.p]\nfrom = 'up.warm'\nsteps = [{{ batch = {{ every = '1h', compute = {{ avg = 'mean(temp)' }} }} }}]"
    );
    let file = "Attic\nWhen;Temp\n31.01.2024 10:00;1,5\n31.01.2024 10:30;2,5\n31.01.2024 10:45;-9\n31.01.2024 11:00;4";
    let run = analyze(&config, &[], file);
    assert!(run.ok, "{}", run.stderr);
    assert_eq!(run.stdout, "{\"avg\":2}\n{\"avg\":4}\n");
    for part in [
        "log: 4 records read, 1 lines rejected",
        "line 1: it is not a reading: `Attic`",
        "p: 3 records in, 2 out",
    ] {
        assert!(run.stderr.contains(part), "{}", run.stderr);
    }
}

#[test]
fn a_built_in_stream_is_read_as_csv_or_json_and_a_period_runs_on_the_files_time() {
    let config = format!(
        "{ROBOT}[pipeline.p]\nfrom = 'odometry'\nperiod = '1s'\nsteps = [{{ select = 'x' }}]"
    );
    let csv: String = (0..6)
        .map(|x| format!("{},{x}\n", f64::from(x) / 2.0))
        .collect();
    let json: String = (0..6).map(|x| format!("{{\"x\":{x}}}\n")).collect();
    for (options, text) in [
        (["--time", "t"], format!("t,x\n{csv}")),
        (["--interval", "500ms"], json),
    ] {
        assert_eq!(
            analyze(&config, &options, &text).stdout,
            "{\"x\":0}\n{\"x\":2}\n{\"x\":4}\n{\"x\":5}\n"
        );
    }
}

#[test]
fn results_that_cannot_be_what_was_meant_end_in_an_error() {
    let with = |source: &str, pipeline: &str| format!("{LOG}{source}\n[pipeline.p]\n{pipeline}");
    for (config, text, cause) in [
        (
            with("", "from = 'log'\nsteps = [{ filter = 'tmp > 1' }]"),
            "temp\n1\n",
            "did you mean `temp`",
        ),
        (
            with("", "from = 'log'\nsteps = [{ deadtime = '1s' }]"),
            "temp\n1\n",
            "--interval",
        ),
        (
            with("time = 't'", "from = 'log'"),
            "t,x\n01/02/2024,1\n",
            "day_first",
        ),
        (with("", "from = 'log'"), "1,2\n", "no readings"),
        (with(ROBOT, "from = ['log', 'line']"), "", "--stream"),
        (
            format!("{LOG}[pipeline.other]\nfrom = 'log'"),
            "",
            "the pipelines are: other",
        ),
    ] {
        let run = analyze(&config, &[], text);
        assert!(
            !run.ok && run.stderr.contains(cause),
            "{cause}: {}",
            run.stderr
        );
    }
}
