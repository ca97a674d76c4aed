//! Exact percentiles.

use std::collections::VecDeque;

use super::{Fold, Sample};

/// Short enough that making room in a run is quick, and long enough that there are few to count.
const RUN: usize = 1024;

/// Keeps a window's values sorted, for the median or any other percentile.
#[derive(Clone, Debug, Default)]
pub struct Ranks {
    /// The known values in order, cut into runs. Only a sole run can be empty.
    runs: Vec<Vec<f64>>,
    known: usize,
    /// The values that will leave, oldest first.
    leaving: VecDeque<f64>,
}

impl Ranks {
    /// The value that `percent` of the others are below, interpolated between the two nearest.
    pub fn percentile(&self, percent: f64) -> f64 {
        let rank = self.known.saturating_sub(1) as f64 * percent.clamp(0.0, 100.0) / 100.0;
        let (below, above) = (
            self.nth(rank.floor() as usize),
            self.nth(rank.ceil() as usize),
        );
        below + (above - below) * rank.fract()
    }

    fn nth(&self, mut rank: usize) -> f64 {
        for run in &self.runs {
            match run.get(rank) {
                Some(value) => return *value,
                None => rank -= run.len(),
            }
        }
        f64::NAN
    }

    /// The run and the place in it where `value` is or belongs.
    fn find(&self, value: f64) -> (usize, usize) {
        let all_but_last = &self.runs[..self.runs.len() - 1];
        let run = all_but_last.partition_point(|run| run[run.len() - 1] < value);
        (run, self.runs[run].partition_point(|other| *other < value))
    }
}

impl Fold for Ranks {
    fn add(&mut self, value: f64, sample: Sample) {
        if sample.will_leave {
            self.leaving.push_back(value);
        }
        if !value.is_finite() {
            return;
        }
        if self.runs.is_empty() {
            self.runs.push(Vec::new());
        }
        let (run, place) = self.find(value);
        self.runs[run].insert(place, value);
        self.known += 1;
        if self.runs[run].len() == RUN {
            let upper = self.runs[run].split_off(RUN / 2);
            self.runs.insert(run + 1, upper);
        }
    }

    fn evict(&mut self) {
        let Some(value) = self.leaving.pop_front().filter(|value| value.is_finite()) else {
            return;
        };
        let (run, place) = self.find(value);
        self.runs[run].remove(place);
        self.known -= 1;
        if self.runs[run].is_empty() && self.runs.len() > 1 {
            self.runs.remove(run);
        }
    }

    fn clear(&mut self) {
        self.runs.truncate(1);
        self.runs.iter_mut().for_each(Vec::clear);
        self.leaving.clear();
        self.known = 0;
    }

    fn stored(&self) -> usize {
        self.known
    }

    fn uses_time(&self) -> bool {
        false
    }
}
