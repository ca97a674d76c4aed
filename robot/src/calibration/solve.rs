//! One least-squares fit. Each parameter is a share by which it departs from the nominal geometry.

use rmpfit::{MPConfig, MPFitter, MPPar, MPResult};

use super::{Fix, Run};
use crate::{Geometry, Wheels, wrap_angle};

/// The error that a good run is expected to have: a tape measure's, plus a share of its length.
const MEASURING_ERROR: f64 = 0.002;
const DRIFT: f64 = 0.002;
/// More fixes from one run add nothing but work.
const MOST_FIXES: usize = 100;
const MANY_FIXES: usize = 30;
const LARGEST_CHANGE: f64 = 0.5;

/// A run as the fit sees it. It counts as one observation however many fixes it has, because the
/// errors along a path are all one and the same error, growing.
pub struct Trial<'a> {
    nominal: Geometry,
    run: &'a Run,
    fixes: Vec<Fix>,
    weight: f64,
}

impl<'a> Trial<'a> {
    pub fn new(nominal: Geometry, run: &'a Run) -> Self {
        let expected = MEASURING_ERROR + DRIFT * run.length(nominal);
        let stride = run.fixes.len().div_ceil(MOST_FIXES).max(1);
        let fixes = run.fixes.iter().rev().step_by(stride);
        Self {
            nominal,
            run,
            weight: 1.0 / (expected * (fixes.len() as f64).sqrt()),
            fixes: fixes.copied().collect(),
        }
    }

    fn residuals(&self, shares: &[f64]) -> impl Iterator<Item = f64> {
        let path = self.run.path(changed(self.nominal, shares));
        self.fixes.iter().flat_map(move |fix| {
            let pose = path[fix.step];
            let askew = fix.heading.map(|true_heading| {
                // As the distance by which it puts a wheel out of place.
                wrap_angle(pose.heading - true_heading) * self.nominal.track / 2.0
            });
            [pose.x - fix.x, pose.y - fix.y, askew.unwrap_or(0.0)].map(|error| error * self.weight)
        })
    }
}

pub struct Solution {
    shares: [f64; 3],
    /// The standard error of each share.
    pub uncertainty: [f64; 3],
    /// Each trial's sum of squares.
    pub costs: Vec<f64>,
    /// The usual error as a multiple of the expected one, and at least one.
    pub noise: f64,
}

impl Solution {
    pub fn fit(trials: &[&Trial], held: [bool; 3]) -> Self {
        let parameters = held.map(|fixed| MPPar {
            fixed,
            limited_low: true,
            limit_low: -LARGEST_CHANGE,
            limited_up: true,
            limit_up: LARGEST_CHANGE,
            step: 1e-7,
            ..MPPar::new()
        });
        let mut shares = [0.0; 3];
        let errors = Problem { trials, parameters }
            .mpfit(&mut shares)
            .map_or(vec![f64::INFINITY; 3], |status| status.xerror);

        let cost = |trial: &&Trial| trial.residuals(&shares).map(|error| error * error).sum();
        let costs: Vec<f64> = trials.iter().map(cost).collect();
        let free = held.iter().filter(|held| !**held).count();
        let freedom = (2 * trials.len()).saturating_sub(free).max(1);
        let seen = (costs.iter().sum::<f64>() / freedom as f64).sqrt();
        // A few fixes may fit well by luck, but many that do so show a precise robot.
        let least = if count_fixes(trials) < MANY_FIXES {
            1.0
        } else {
            0.2
        };
        Self {
            // One that ran into its limit has not been found.
            uncertainty: [0, 1, 2].map(|at| match shares[at].abs() < LARGEST_CHANGE {
                true => errors[at] * seen.max(least),
                false => f64::INFINITY,
            }),
            shares,
            costs,
            noise: seen.max(1.0),
        }
    }

    pub fn cost(&self) -> f64 {
        self.costs.iter().sum()
    }

    pub fn apply(&self, nominal: Geometry) -> Geometry {
        changed(nominal, &self.shares)
    }
}

fn count_fixes(trials: &[&Trial]) -> usize {
    trials.iter().map(|trial| trial.fixes.len()).sum()
}

fn changed(nominal: Geometry, shares: &[f64]) -> Geometry {
    let (scale, track, imbalance) = (shares[0], shares[1], shares[2]);
    let Wheels { left, right } = nominal.wheel_diameter;
    let shift = imbalance * nominal.wheel_diameter.mean() / 2.0;
    Geometry {
        wheel_diameter: Wheels::new(left - shift, right + shift).scaled(1.0 + scale),
        track: nominal.track * (1.0 + track),
        ..nominal
    }
}

struct Problem<'a> {
    trials: &'a [&'a Trial<'a>],
    parameters: [MPPar; 3],
}

impl MPFitter for Problem<'_> {
    fn eval(&mut self, shares: &[f64], out: &mut [f64]) -> MPResult<()> {
        // A faint pull towards nominal gives a parameter that no run shows a large error, not none.
        let pulls = shares.iter().map(|share| share / LARGEST_CHANGE);
        let residuals = self.trials.iter().flat_map(|trial| trial.residuals(shares));
        for (out, residual) in out.iter_mut().zip(pulls.chain(residuals)) {
            *out = residual;
        }
        Ok(())
    }

    fn number_of_points(&self) -> usize {
        self.parameters.len() + 3 * count_fixes(self.trials)
    }

    fn config(&self) -> &MPConfig {
        static CONFIG: MPConfig = MPConfig {
            ftol: 1e-6,
            xtol: 1e-6,
            max_iter: 50,
            ..MPConfig::new()
        };
        &CONFIG
    }

    fn parameters(&self) -> &[MPPar] {
        &self.parameters
    }
}
