//! Finds the geometry under which a robot's ticks best explain where it really went.

mod run;
mod solve;

pub use run::{Errors, Fix, Run};

use crate::Geometry;
use solve::{Solution, Trial};

/// A parameter that the runs leave less certain than this share of its size keeps its nominal value.
const UNCERTAIN: f64 = 0.02;
/// A run is bad if it costs the fit more than this many times the usual error of the others.
const BAD_RUN: f64 = 5.0;
/// Fewer runs than this cannot outvote another.
const QUORUM: usize = 3;
const FEW: usize = 10;

/// What the fit can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// The mean of the two wheel diameters.
    Scale,
    Track,
    /// The difference between the two wheel diameters.
    Imbalance,
}

impl Parameter {
    /// In the order in which they are given up. Closed loops fix only the ratio of track to scale,
    /// and wheels are easier to measure by hand than the track is.
    pub const ALL: [Self; 3] = [Self::Scale, Self::Track, Self::Imbalance];
}

/// The outcome of [`calibrate`].
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    pub geometry: Geometry,
    /// The standard error of each of [`Parameter::ALL`], as a share of the nominal size. One that
    /// the runs cannot determine has none, and keeps its nominal value.
    pub uncertainty: [Option<f64>; 3],
    /// The indexes of the runs that disagree with the rest and were left out.
    pub bad_runs: Vec<usize>,
    /// The runs that were used fit much worse than a real robot's should.
    pub fits_poorly: bool,
}

/// Fits both wheel diameters and the track, within half of their nominal values.
pub fn calibrate(nominal: Geometry, runs: &[Run]) -> Calibration {
    let trials: Vec<_> = runs.iter().map(|run| Trial::new(nominal, run)).collect();
    let mut bad_runs = find_bad_runs(&trials);
    bad_runs.sort_unstable();
    let good = without(&trials, &bad_runs);

    let mut held = [false; 3];
    let solution = loop {
        let solution = Solution::fit(&good, held);
        match (0..3).find(|&at| !held[at] && solution.uncertainty[at] > UNCERTAIN) {
            Some(at) => held[at] = true,
            None => break solution,
        }
    };
    Calibration {
        geometry: solution.apply(nominal),
        uncertainty: [0, 1, 2].map(|at| (!held[at]).then_some(solution.uncertainty[at])),
        bad_runs,
        fits_poorly: solution.noise > BAD_RUN,
    }
}

/// Takes out the most costly run again and again, up to a third of them, and then looks for the
/// last one whose going mattered. Judged one at a time, two bad runs would hide each other.
///
/// A run is judged by the cost that goes with it and not by its error, which is also large for a
/// good run that alone shows a parameter.
fn find_bad_runs(trials: &[Trial]) -> Vec<usize> {
    let most = (trials.len().div_ceil(3)).min(trials.len().saturating_sub(QUORUM));
    // Among few runs, a bad one can bend the fit so far that another looks worse.
    let suspects = if trials.len() <= FEW { FEW } else { 1 };
    let (mut removed, mut bad) = (Vec::new(), 0);
    let mut solution = Solution::fit(&without(trials, &[]), [false; 3]);
    while removed.len() < most && solution.cost() > BAD_RUN.powi(2) {
        let left = (0..trials.len()).filter(|at| !removed.contains(at));
        let mut ranked: Vec<_> = left.zip(&solution.costs).collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let refits = ranked.iter().take(suspects).map(|&(suspect, _)| {
            let others = without(trials, &[&removed[..], &[suspect]].concat());
            (suspect, Solution::fit(&others, [false; 3]))
        });
        let (suspect, refit) = refits
            .min_by(|(_, a), (_, b)| a.cost().total_cmp(&b.cost()))
            .expect("a quorum is left");
        removed.push(suspect);
        if solution.cost() - refit.cost() > (BAD_RUN * refit.noise).powi(2) {
            bad = removed.len();
        }
        solution = refit;
    }
    removed.truncate(bad);
    removed
}

fn without<'a>(trials: &'a [Trial<'a>], left_out: &[usize]) -> Vec<&'a Trial<'a>> {
    let kept = trials.iter().enumerate();
    kept.filter(|(at, _)| !left_out.contains(at))
        .map(|(_, trial)| trial)
        .collect()
}
