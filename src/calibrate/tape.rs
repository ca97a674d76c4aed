//! A run from a recording and the end position that a tape measure gave.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use trundle_actors::control::Sample;
use trundle_actors::recording::{Item, Reader};
use trundle_robot::Odometry;
use trundle_robot::calibration::{Fix, Run};

use super::MAX_STEPS;
use crate::replay::Control;

/// Splits `RECORDING.mcap=X,Y[,HEADING]`. Any other argument is a path alone.
pub fn split(argument: &str) -> anyhow::Result<(&str, Option<Fix>)> {
    let usage = || {
        format!(
            "{argument}: give a recording with where it ended, in metres ahead and to the left of \
             its start, as in run.mcap=2.013,-0.021"
        )
    };
    ensure!(!argument.ends_with(".mcap"), usage());
    let Some((path, end)) = (argument.rsplit_once('=')).filter(|(path, _)| path.ends_with(".mcap"))
    else {
        return Ok((argument, None));
    };
    let number = |text: &str| text.trim().parse().ok().filter(|n: &f64| n.abs() < 1e6);
    let numbers: Option<Vec<f64>> = end.split(',').map(number).collect();
    let (x, y, heading) = match numbers.as_deref() {
        Some(&[x, y]) => (x, y, None),
        Some(&[x, y, heading]) => (x, y, Some(heading)),
        _ => bail!(usage()),
    };
    let step = 0;
    Ok((
        path,
        Some(Fix {
            step,
            x,
            y,
            heading,
        }),
    ))
}

/// A run that goes on beyond its recording has too few ticks for the end that was measured.
fn at_rest(odometry: Odometry) -> bool {
    odometry.linear.abs() < 0.05 && odometry.angular.abs() < 0.5
}

pub fn read(path: &Path, end: Fix) -> anyhow::Result<Run> {
    let mut reader = Reader::open(path)?;
    let settings = (reader.header().robot.clone()).context("it is not a recording of a robot")?;
    let (mut control, tick) = (Control::new(&settings, None), settings.geometry().tick());
    let (mut run, mut last) = (Run::default(), None::<Odometry>);
    while let Some(item) = reader.next_item()? {
        let Item::Step(at, step) = item else { continue };
        let Some(Sample::Odometry(now)) = control.take(at, step) else {
            continue;
        };
        let Some(before) = last.replace(now).filter(|before| before.baselines > 0) else {
            ensure!(at_rest(now), "it begins with the robot under way");
            continue;
        };
        ensure!(
            now.baselines == before.baselines && control.tally.gaps == 0,
            "some of its ticks are missing, after a gap or a restart of the board"
        );
        let rolled = now.travel.minus(before.travel);
        if rolled.peak() > 0.0 {
            run.steps
                .push(rolled.zip(tick, |m, tick| (m / tick).round()));
        }
        ensure!(run.steps.len() <= MAX_STEPS, "it is too long");
    }
    if let Some(flaw) = reader.flaw() {
        bail!("{flaw}");
    }
    ensure!(last.is_none_or(at_rest), "it ends with the robot under way");
    ensure!(!run.steps.is_empty(), "the robot never moved in it");
    let step = run.steps.len();
    run.fixes.push(Fix { step, ..end });
    Ok(run)
}
