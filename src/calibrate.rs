//! `trundle calibrate`: reads runs, fits the geometry and reports on it.

mod drawing;
mod table;
mod tape;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use trundle_robot::calibration::{Calibration, Errors, Parameter, Run, calibrate};
use trundle_robot::{Geometry, Wheels};

use crate::config::Logic;
use table::Ticks;

/// A day at 100 readings a second, in all runs together.
const MAX_STEPS: usize = 10_000_000;
const MAX_RUNS: usize = 500;

#[derive(Args)]
pub struct Options {
    /// The config with the nominal geometry
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
    /// The order of time,x,y,heading,left,right in CSV runs whose header does not name them. Any
    /// other name skips a column
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    columns: Vec<String>,
    /// What the left and right columns count
    #[arg(long, value_enum, default_value = "total")]
    ticks: Ticks,
    /// Use only the last position of each run, as if measured with a tape
    #[arg(long)]
    end_only: bool,
    /// Draw the paths to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// A CSV file with true poses, or RECORDING.mcap=X,Y with the metres that the robot ended ahead
    /// and to the left of its start
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let robot = Logic::load(&options.config)?.robot;
    let nominal = robot.context("the config has no [robot] table")?.geometry();
    let (names, runs) = read_runs(&options)?;
    let found = calibrate(nominal, &runs);
    report(nominal, &found, &names, &runs);
    if let Some(path) = &options.svg {
        fs::write(path, drawing::svg(nominal, &found, &names, &runs))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(
        !found.fits_poorly,
        "no geometry near the nominal one explains these runs. Check ticks_per_rev, that positions are in \
         metres with decimal points and y to the left, and that headings are in radians. For CSV, check \
         --ticks and the order of --columns (left and right above all)"
    );
    ensure!(
        found.uncertainty.iter().any(Option::is_some),
        "these runs determine nothing; drive longer runs, some straight and some round a square"
    );
    let Wheels { left, right } = found.geometry.wheel_diameter;
    println!("[robot]\nwheel_diameter = {{ left = {left:.7}, right = {right:.7} }}");
    println!("track = {:.7}", found.geometry.track);
    Ok(())
}

/// Skips and names the files that hold no run, since a wildcard takes in whatever lies beside them.
fn read_runs(options: &Options) -> anyhow::Result<(Vec<&str>, Vec<Run>)> {
    ensure!(
        options.runs.len() <= MAX_RUNS,
        "give at most {MAX_RUNS} runs"
    );
    let columns = table::check_columns(&options.columns)?;
    let (mut names, mut runs, mut steps) = (Vec::new(), Vec::new(), 0);
    for argument in &options.runs {
        let (name, end) = tape::split(argument)?;
        let file = fs::File::open(name).with_context(|| format!("cannot read {name}"))?;
        let run = match end {
            Some(end) => tape::read(name.as_ref(), end),
            None => table::read(name, file, &columns, options.ticks),
        };
        match run {
            Ok(mut run) => {
                steps += run.steps.len();
                ensure!(steps <= MAX_STEPS, "the runs have over {MAX_STEPS} rows");
                if options.end_only {
                    run.fixes.drain(..run.fixes.len() - 1);
                    run.fixes[0].heading = None;
                }
                names.push(name);
                runs.push(run);
            }
            Err(why) => eprintln!("Skipped {name}: {why:#}"),
        }
    }
    ensure!(!runs.is_empty(), "none of the files is a run");
    Ok((names, runs))
}

fn report(nominal: Geometry, found: &Calibration, names: &[&str], runs: &[Run]) {
    let row = |[before, after]: [Errors; 2], name: &str| {
        let [a, b, c, d] = [before.last, after.last, before.worst, after.worst].map(|m| m * 1e3);
        eprintln!("{a:10.1} {b:8.1} {c:10.1} {d:8.1}   {name}");
    };
    eprintln!("   final error, mm   worst on path, mm");
    eprintln!("    before    after     before    after");
    let mut mean = [Errors::default(); 2];
    let used = (runs.len() - found.bad_runs.len()) as f64;
    for (at, (name, run)) in names.iter().zip(runs).enumerate() {
        let errors = [nominal, found.geometry].map(|geometry| run.errors(geometry));
        row(errors, name);
        if !found.bad_runs.contains(&at) {
            for (mean, errors) in mean.iter_mut().zip(errors) {
                mean.last += errors.last / used;
                mean.worst += errors.worst / used;
            }
        }
    }
    row(mean, "mean of the runs used\n");
    for &at in &found.bad_runs {
        eprintln!("Left out {}: it disagrees with the other runs.", names[at]);
    }
    if found.fits_poorly {
        return;
    }
    for (parameter, uncertainty) in Parameter::ALL.into_iter().zip(found.uncertainty) {
        let (what, remedy) = match parameter {
            Parameter::Scale => (
                "scale (the mean wheel diameter)",
                "a long straight run; closed loops end in the same place at any scale",
            ),
            Parameter::Track => ("track", "runs round a square, in both directions"),
            Parameter::Imbalance => ("difference between the wheels", "a long straight run"),
        };
        match uncertainty {
            Some(share) => eprintln!("The {what} is known to ±{:.2}%.", share * 100.0),
            None => eprintln!(
                "These runs cannot determine the {what}, so it keeps its nominal value. Add {remedy}."
            ),
        }
    }
}
