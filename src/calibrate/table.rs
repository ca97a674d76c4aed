//! A run from a CSV file of ticks and true poses.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use trundle_analytics::text::{Decoder, Format};
use trundle_analytics::{Record, Rejections};
use trundle_robot::calibration::{Fix, Run};
use trundle_robot::{Pose, Wheels};
use trundle_streams::Time;

use super::MAX_STEPS;

const NEEDED: [&str; 5] = ["x", "y", "heading", "left", "right"];
/// Larger numbers are no readings, and would overflow the fit.
const LARGEST: f64 = 1e15;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Ticks {
    /// Ticks so far, as an encoder counts them
    Total,
    /// Ticks since the row before
    Delta,
}

struct Row {
    time: Option<f64>,
    position: Option<(f64, f64)>,
    heading: Option<f64>,
    ticks: Option<Wheels<f64>>,
}

impl Row {
    fn new(record: &Record) -> Self {
        let number = |name| record.number(name).filter(|value| value.abs() < LARGEST);
        let ticks = number("left").zip(number("right"));
        Self {
            time: number("time"),
            position: number("x").zip(number("y")),
            heading: number("heading"),
            ticks: ticks.map(|(left, right)| Wheels::new(left, right)),
        }
    }
}

pub fn check_columns(columns: &[String]) -> anyhow::Result<Vec<String>> {
    let columns: Vec<_> = columns.iter().map(|c| c.trim().to_lowercase()).collect();
    for name in NEEDED.iter().filter(|_| !columns.is_empty()) {
        let count = columns.iter().filter(|column| column == name).count();
        ensure!(count == 1, "--columns must name `{name}` exactly once");
    }
    Ok(columns)
}

pub fn read(name: &str, file: File, columns: &[String], ticks: Ticks) -> anyhow::Result<Run> {
    let (mut rows, mut rejected) = decode(&file, &[], ticks)?;
    if rows.is_empty() {
        ensure!(
            !columns.is_empty(),
            "no header names {}; give their order with --columns",
            NEEDED.join(", ")
        );
        (&file).rewind()?;
        (rows, rejected) = decode(&file, columns, ticks)?;
    }
    let example = (rejected.latest.back()).map_or(String::new(), |why| format!(" ({why})"));
    let readable = rows.iter().filter(|row| row.ticks.is_some()).count();
    let unreadable = rows.len() - readable + rejected.count as usize;
    ensure!(
        readable >= 2 && readable > unreadable,
        "it is not a run: {readable} of its {} lines are rows with ticks{example}",
        readable + unreadable
    );
    if unreadable > 0 {
        eprintln!("Passed over {unreadable} lines of {name} that are not rows with ticks{example}");
    }
    rows.retain(|row| row.ticks.is_some());
    assemble(&rows, ticks)
}

/// With no `columns`, only rows under a header that names what is needed.
fn decode(file: &File, columns: &[String], ticks: Ticks) -> anyhow::Result<(Vec<Row>, Rejections)> {
    let (mut decoder, mut rows) = (Decoder::new(Format::Csv, columns, None), Vec::new());
    let keep = |rows: &mut Vec<Row>, record: Record| {
        if NEEDED.iter().all(|name| record.get(name).is_some()) {
            rows.push(Row::new(&record));
        }
    };
    // How much had been unreadable when the last row with ticks came.
    let (mut tickless, mut unreadable_before) = (0, None);
    let (mut file, mut line) = (BufReader::new(file), 1);
    while let Some(piece) = file
        .fill_buf()?
        .split_inclusive(|byte| *byte == b'\n')
        .next()
    {
        let known = rows.len();
        decoder.feed(piece, Time::ZERO, |record| keep(&mut rows, record));
        for row in &rows[known..] {
            let unreadable = tickless + decoder.rejected().count;
            if row.ticks.is_none() {
                tickless += 1;
            } else if unreadable_before
                .replace(unreadable)
                .is_some_and(|before| before < unreadable)
            {
                ensure!(
                    ticks == Ticks::Total,
                    "the row above line {line} has no plain numbers for `left` and `right`, so its ticks would be lost"
                );
            }
        }
        ensure!(rows.len() <= MAX_STEPS, "it has over {MAX_STEPS} rows");
        line += usize::from(piece.ends_with(b"\n"));
        let length = piece.len();
        file.consume(length);
    }
    decoder.finish(Time::ZERO, |record| keep(&mut rows, record));
    Ok((rows, decoder.rejected().clone()))
}

fn assemble(rows: &[Row], counting: Ticks) -> anyhow::Result<Run> {
    let whole_pose = |row: &Row| Some(Pose::new(row.position?.0, row.position?.1, row.heading?));
    // With nothing measured but its end, a run starts at the origin.
    let (first, start) = (rows[..rows.len() - 1].iter().enumerate())
        .find_map(|(at, row)| Some((at, whole_pose(row)?)))
        .unwrap_or_default();
    let mut run = Run {
        start,
        ..Run::default()
    };
    for pair in rows[first..].windows(2) {
        let (before, row) = (&pair[0], &pair[1]);
        if let Some((from, to)) = before.time.zip(row.time).filter(|(from, to)| to < from) {
            bail!("its time goes back from {from} to {to}; sort it, and keep one run to a file");
        }
        let (was, is) = before.ticks.zip(row.ticks).context("a row has no ticks")?;
        run.steps.push(match counting {
            Ticks::Delta => is,
            Ticks::Total => is.minus(was).map(unwrapped),
        });
        run.fixes.extend(row.position.map(|(x, y)| Fix {
            step: run.steps.len(),
            x,
            y,
            heading: row.heading,
        }));
    }
    ensure!(
        !run.fixes.is_empty(),
        "it has no true position after its start"
    );
    Ok(run)
}

/// Undoes the wrap of a 32-bit counter.
fn unwrapped(change: f64) -> f64 {
    const RANGE: f64 = (1u64 << 32) as f64;
    change - RANGE * (change / RANGE).round()
}
