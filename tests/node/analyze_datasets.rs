//! `trundle analyze` on public data, against naive calculations that share no code with it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::analyze::Analysis;
use crate::support::dataset;

const NAB: [&str; 4] = [
    "realKnownCause/machine_temperature_system_failure.csv",
    "realTraffic/occupancy_6005.csv",
    "realTraffic/speed_6005.csv",
    "realTraffic/speed_7578.csv",
];
const WSN: &str = "wsn/single-hop/data.csv";
const FILE: &str = "file = { path = 'unused', format = 'csv' }";
const STATISTICS: &str = "compute = { n = 'count()', mean = 'mean(v)', max = 'max(v)', median = 'median(v)', sd = 'stddev(v)' }";

type Row = HashMap<String, String>;

fn rows(path: &Path) -> Vec<Row> {
    let text = fs::read_to_string(path).unwrap();
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !line.is_empty());
    let header = lines.next().unwrap();
    let row = |line: &str| {
        header
            .split(',')
            .map(String::from)
            .zip(line.split(',').map(String::from))
            .collect()
    };
    lines.filter(|line| *line != header).map(row).collect()
}

fn number(row: &Row, name: &str) -> f64 {
    row[name].parse().unwrap()
}

fn analyze(source: &str, steps: &str, path: &Path) -> Vec<Value> {
    let config = format!("[source.s]\n{source}\n[pipeline.p]\nfrom = 's'\nsteps = [{steps}]");
    Analysis::of(&config, &[], path, "").records()
}

/// Checks each record's statistics against those of the values that it should cover.
#[track_caller]
fn check(records: &[Value], groups: &[Vec<f64>]) {
    assert_eq!(records.len(), groups.len());
    for (record, group) in records.iter().zip(groups) {
        let mut sorted = group.clone();
        sorted.sort_by(f64::total_cmp);
        let (len, n) = (group.len(), group.len() as f64);
        let mean = group.iter().sum::<f64>() / n;
        let sd = (group.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / (n - 1.0)).sqrt();
        let median = (sorted[(len - 1) / 2] + sorted[len / 2]) / 2.0;
        for (name, wanted) in [
            ("n", n),
            ("mean", mean),
            ("max", sorted[len - 1]),
            ("median", median),
            ("sd", sd),
        ] {
            let close = record[name]
                .as_f64()
                .map_or(wanted.is_nan(), |got| (got - wanted).abs() < 1e-8);
            assert!(close, "{name} should be {wanted} in {record}");
        }
    }
}

/// Checks a sliding window and batches of `span` over `(time, value)` points, whose clock may step back.
fn check_spans(source: &str, field: &str, path: &Path, points: &[(i64, f64)], span: (i64, &str)) {
    let run = |step: &str| {
        analyze(
            source,
            &format!(
                "{{ map = {{ v = '{field}' }} }}, {{ {step} = '{}', {STATISTICS} }} }}",
                span.1
            ),
            path,
        )
    };
    let values = |points: &[(i64, f64)]| points.iter().map(|point| point.1).collect();
    let batches: Vec<_> = points
        .chunk_by(|a, b| a.0 / span.0 == b.0 / span.0)
        .map(values)
        .collect();
    check(&run("batch = { every"), &batches);

    let mut steady = points.to_vec();
    for index in 1..points.len() {
        steady[index].0 = steady[index - 1].0 + (points[index].0 - points[index - 1].0).max(0);
    }
    let window = |end: usize| {
        values(&steady[steady.partition_point(|point| point.0 <= steady[end].0 - span.0)..=end])
    };
    check(
        &run("window = { last"),
        &(0..points.len()).map(window).collect::<Vec<_>>(),
    );
}

/// Minutes since 2013 began, which holds until the leap day of 2016.
fn minutes(stamp: &str) -> i64 {
    let part = |at: usize, len: usize| stamp[at..at + len].parse::<i64>().unwrap();
    let months: i64 = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30][..part(5, 2) as usize - 1]
        .iter()
        .sum();
    (((part(0, 4) - 2013) * 365 + months + part(8, 2) - 1) * 24 + part(11, 2)) * 60 + part(14, 2)
}

#[test]
#[ignore = "needs the data sets"]
fn windows_over_nab_lose_nothing_to_its_gaps_or_its_step_back() {
    for name in NAB {
        let path = dataset("nab").join(name);
        let points: Vec<_> = rows(&path)
            .iter()
            .map(|row| (minutes(&row["timestamp"]), number(row, "value")))
            .collect();
        for span in [(20, "20m"), (60, "1h")] {
            check_spans(
                &format!("{FILE}\ntime = 'timestamp'"),
                "value",
                &path,
                &points,
                span,
            );
        }
    }
}

#[test]
#[ignore = "needs the data sets"]
fn a_keyed_window_and_deadband_over_wsn_pass_what_a_naive_one_does() {
    let (mut history, mut calm, mut expected) =
        (HashMap::<_, Vec<_>>::new(), HashMap::new(), Vec::new());
    for row in rows(&dataset(WSN)) {
        let values = history.entry(row["mote_id"].clone()).or_default();
        values.push(number(&row, "temperature"));
        let last = &values[values.len().saturating_sub(10)..];
        let inside = (25.0005..=30.0005).contains(&(last.iter().sum::<f64>() / last.len() as f64));
        if calm.insert(row["mote_id"].clone(), inside) != Some(true) || !inside {
            expected.push(last.to_vec());
        }
    }
    let steps = format!(
        "{{ map = {{ v = 'temperature' }} }}, {{ window = {{ last = 10, by = 'mote_id', {STATISTICS} }} }},
         {{ deadband = {{ field = 'mean', band = [25.0005, 30.0005], by = 'mote_id' }} }}"
    );
    check(&analyze(FILE, &steps, &dataset(WSN)), &expected);
}

#[test]
#[ignore = "needs the data sets"]
fn every_cell_of_the_serial_logs_is_read_and_reboots_lose_nothing() {
    let serial = "serial = { port = '/dev/null', baud = 9600, format = 'csv' }";
    let rocket = dataset("serial/openrocket/DATALOG.TXT");
    for path in [&dataset("serial/ukmarsbot/botdatalog.csv"), &rocket] {
        let (rows, records) = (rows(path), analyze(serial, "", path));
        assert_eq!(records.len(), rows.len());
        for (record, row) in records.iter().zip(&rows) {
            assert!(
                row.keys()
                    .all(|name| record[name].as_f64() == Some(number(row, name))),
                "{record}"
            );
        }
    }
    let points: Vec<_> = rows(&rocket)
        .iter()
        .map(|row| (number(row, "f") as i64, number(row, "az")))
        .collect();
    check_spans(
        &format!("{serial}\ntime = {{ field = 'f', unit = 'ms' }}"),
        "az",
        &rocket,
        &points,
        (500, "500ms"),
    );
}

#[test]
#[ignore = "needs the data sets"]
fn compress_sends_55_times_fewer_optiodom_poses_and_stays_within_a_centimetre() {
    let source = "file = { path = 'unused', format = 'csv', columns = ['t', 'x', 'y', 'heading', 'right', 'left'] }\ntime = 't'";
    let (mut read, mut sent) = (0, 0);
    for line in fs::read_to_string(dataset("optiodom/expected.tsv"))
        .unwrap()
        .lines()
        .skip(1)
    {
        let path: PathBuf = dataset("optiodom").join(line.split('\t').next().unwrap());
        let point = |line: &str| {
            line.split(',')
                .take(3)
                .map(|cell| cell.trim().parse().unwrap())
                .collect::<Vec<f64>>()
        };
        let points: Vec<_> = fs::read_to_string(&path)
            .unwrap()
            .lines()
            .map(point)
            .collect();
        let kept = analyze(
            source,
            "{ compress = { fields = { x = 0.01, y = 0.01 } } }",
            &path,
        );
        let kept: Vec<_> = kept
            .iter()
            .map(|record| ["t", "x", "y"].map(|name| record[name].as_f64().unwrap()))
            .collect();
        for point in &points {
            let line = kept
                .windows(2)
                .find(|ends| (ends[0][0]..=ends[1][0]).contains(&point[0]))
                .unwrap();
            let share = (point[0] - line[0][0]) / (line[1][0] - line[0][0]);
            for axis in [1, 2] {
                assert!(
                    (line[0][axis] + (line[1][axis] - line[0][axis]) * share - point[axis]).abs()
                        <= 0.01 + 1e-9
                );
            }
        }
        (read, sent) = (read + points.len(), sent + kept.len());
    }
    println!("{read} poses became {sent}");
    assert!(sent > 0 && read >= 55 * sent, "{read} poses became {sent}");
}

#[test]
#[ignore = "needs the data sets"]
fn the_manual_tells_what_outlier_catches() {
    let manual = include_str!("../../docs/pipelines.md");
    // For each record passed, the anomaly that it is in.
    let assert_told = |passed: Vec<Option<String>>, anomalies: usize, records: usize| {
        let caught = passed.iter().flatten().collect::<HashSet<_>>().len();
        let share = 100.0 * passed.len() as f64 / records as f64;
        let row = format!(
            "| {caught} of {anomalies} | {share:.2}% | {} of {} |",
            passed.iter().flatten().count(),
            passed.len()
        );
        assert!(manual.contains(&row), "the manual lacks {row}");
    };

    let labels = fs::read_to_string(dataset("nab/combined_windows.json")).unwrap();
    let labels: HashMap<String, Vec<[String; 2]>> = serde_json::from_str(&labels).unwrap();
    let (mut passed, mut records) = (Vec::new(), 0);
    for name in NAB {
        let path = dataset("nab").join(name);
        records += rows(&path).len();
        for record in analyze(FILE, "{ outlier = { field = 'value' } }", &path) {
            let time = minutes(record["timestamp"].as_str().unwrap());
            let around = labels[name]
                .iter()
                .find(|[from, to]| (minutes(from)..=minutes(to)).contains(&time));
            passed.push(around.map(|[from, _]| format!("{name} {from}")));
        }
    }
    assert_told(
        passed,
        NAB.iter().map(|name| labels[*name].len()).sum(),
        records,
    );

    let rows = rows(&dataset(WSN));
    let anomalies = rows
        .windows(2)
        .filter(|pair| pair[0]["label"] == "0" && pair[1]["label"] == "1")
        .count();
    for field in ["humidity", "temperature"] {
        let passed = analyze(
            FILE,
            &format!("{{ outlier = {{ field = '{field}', by = 'mote_id' }} }}"),
            &dataset(WSN),
        );
        let anomaly =
            |record: &Value| (record["label"] == 1).then(|| record["mote_id"].to_string());
        assert_told(passed.iter().map(anomaly).collect(), anomalies, rows.len());
    }
}
