//! Each step, format and sink at a usual size and at ten times that, through the binary.

use std::fmt::Write;
use std::fs;
use std::process::Stdio;
use std::time::Instant;

use tempfile::TempDir;

use crate::measure::{cpu, quantile};
use crate::support::{Broker, Node, trundle, wait_until};

const ROWS: usize = 200_000;
const STEPS: [&str; 14] = [
    "filter = 'f0 > 90'",
    "map = { g = 'f0 * 1.8 + sqrt(f1)' }",
    "select = ['key', 'f0']",
    "split = { hot = 'f0 > 90' }",
    "deadband = { field = 'f0', band = [5, 95], by = 'key' }",
    "on_change = { fields = { f0 = 50 }, by = 'key' }",
    "compress = { fields = { f0 = 40 }, by = 'key' }",
    "deadtime = '1s'",
    "dedupe = { field = 't', by = 'key' }",
    "outlier = { field = 'f0', by = 'key' }",
    "window = { last = 100, by = 'key', compute = { s = 'stddev(f0)' } }",
    "window = { last = '60s', by = 'key', compute = { s = 'median(f0)' } }",
    "batch = { every = '10s', by = 'key', compute = { s = 'slope(f0)' } }",
    "join = { stream = 'in', max_age = '1m', by = 'key' }",
];

#[derive(Clone, Copy)]
struct Input {
    format: &'static str,
    rows: usize,
    keys: usize,
    fields: usize,
}

const USUAL: Input = Input {
    format: "csv",
    rows: ROWS,
    keys: 100,
    fields: 4,
};

impl Input {
    fn text(self) -> String {
        let mut random = fastrand::Rng::with_seed(1);
        let names = ["t".into(), "key".into()].into_iter();
        let names: Vec<String> = names
            .chain((0..self.fields).map(|n| format!("f{n}")))
            .collect();
        let mut text = String::new();
        if self.format == "csv" {
            text = names.join(",") + "\n";
        }
        for row in 0..self.rows {
            let head = [row as f64, random.usize(..self.keys) as f64];
            let values = head.into_iter().chain(std::iter::repeat_with(|| {
                f64::from(random.u32(..10_000)) / 100.0
            }));
            let cells = names
                .iter()
                .zip(values)
                .map(|(name, value)| match self.format {
                    "csv" => format!("{value}"),
                    "json" => format!("\"{name}\":{value}"),
                    _ => format!("{name}:{value}"),
                });
            let line = cells.collect::<Vec<_>>().join(",");
            match self.format {
                "json" => writeln!(text, "{{{line}}}").unwrap(),
                _ => writeln!(text, "{line}").unwrap(),
            }
        }
        text
    }

    fn source(self) -> String {
        let format = self.format;
        format!(
            "[source.in]\nfile = {{ path = 'in', format = '{format}' }}\ntime = {{ field = 't', unit = 'ms' }}\n"
        )
    }

    fn folder(self) -> TempDir {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("in"), self.text()).unwrap();
        folder
    }

    /// The median seconds that a subcommand takes on this input.
    fn time(self, pipelines: &str, arguments: &str) -> f64 {
        let folder = self.folder();
        fs::write(folder.path().join("node.toml"), self.source() + pipelines).unwrap();
        let once = |_| {
            let (mut command, began) = (trundle(), Instant::now());
            command
                .args(arguments.split(' '))
                .args(["--config", "node.toml"]);
            let output = command
                .current_dir(&folder)
                .stdout(Stdio::null())
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            began.elapsed().as_secs_f64()
        };
        quantile(&mut [0, 1, 2].map(once), 0.5)
    }

    /// Microseconds for each row.
    fn analyze(self, step: &str) -> f64 {
        let pipeline = format!("[pipeline.p]\nfrom = 'in'\nsteps = [{{ {step} }}]\n");
        self.time(&pipeline, "analyze --pipeline p in") * 1e6 / self.rows as f64
    }

    /// CPU microseconds for each row in a running node, until the metric `done` has counted `total`.
    fn run(self, pipelines: &str, done: &str, total: usize) -> f64 {
        let node = Node::start_in(self.folder(), &(self.source() + pipelines), &[]);
        wait_until(done, || node.metric(done) >= total as f64);
        cpu(node.pid()).as_secs_f64() * 1e6 / self.rows as f64
    }
}

fn row(work: &str, grown: &str, measure: impl Fn(usize) -> f64) {
    let [usual, tenfold] = [1, 10].map(measure);
    println!("| {work} | {grown} | {usual:.2} | {tenfold:.2} |");
}

fn filters(count: usize) -> String {
    let one = |n| format!("[pipeline.p{n}]\nfrom = 'in'\nsteps = [{{ filter = 'f0 > 0' }}]\n");
    (0..count).map(one).collect()
}

pub fn run() {
    println!("| Work, in µs a row | What grows | Usual | Ten times |\n| --- | --- | ---: | ---: |");
    for step in STEPS {
        let name = step.split(' ').next().unwrap();
        let name = format!(
            "`{name}`{}",
            if step.contains("median") {
                " with a median"
            } else {
                ""
            }
        );
        row(&name, "20,000 rows, 100 keys", |by| {
            Input {
                rows: 20_000 * by,
                keys: 100 * by,
                ..USUAL
            }
            .analyze(step)
        });
    }
    for aggregate in ["max", "median"] {
        row(&format!("`{aggregate}`"), "A window of 10,000", |by| {
            USUAL.analyze(&format!(
                "window = {{ last = {}, compute = {{ s = '{aggregate}(f0)' }} }}",
                10_000 * by
            ))
        });
    }
    for format in ["csv", "json", "plotter"] {
        row(&format!("Reading `{format}`"), "20 fields", |by| {
            Input {
                format,
                rows: 20_000,
                fields: 20 * by,
                ..USUAL
            }
            .analyze(STEPS[0])
        });
    }
    let broker = Broker::mosquitto();
    for (name, sink, done) in [
        (
            "`mqtt`, QoS 0",
            "mqtt = { qos = 0 }",
            "mqtt_published_total",
        ),
        ("`mqtt`, QoS 1", "mqtt = {}", "mqtt_published_total"),
        (
            "`file`, JSON",
            "file = { path = 'out' }",
            "edge_delivered_total{from=\"Analytics\"",
        ),
        (
            "`file`, CSV",
            "file = { path = 'out.csv' }",
            "edge_delivered_total{from=\"Analytics\"",
        ),
        (
            "`sqlite`",
            "sqlite = { path = 'out', table = 't' }",
            "sink_delivered_total",
        ),
    ] {
        let config = format!(
            "[pipeline.p]\nfrom = 'in'\nto = [{{ {sink} }}]\n{}",
            broker.toml()
        );
        row(&format!("Sink {name}"), "20,000 rows", |by| {
            Input {
                rows: 20_000 * by,
                ..USUAL
            }
            .run(&config, done, 20_000 * by)
        });
    }
    row("Filters in a running node", "100 pipelines", |by| {
        Input {
            rows: 20_000,
            ..USUAL
        }
        .run(
            &filters(100 * by),
            "pipeline_records_in_total",
            2_000_000 * by,
        )
    });
    row("`check`, in ms", "100 pipelines", |by| {
        Input { rows: 0, ..USUAL }.time(&filters(100 * by), "check") * 1e3
    });
}
