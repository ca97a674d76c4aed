//! A summary of a sliding window, at a cost per value that does not depend on the window's length.

use trundle_streams::Time;

use super::{Fold, Sample, Summary};

/// Keeps a [`Summary`] of a window as two stacks, the older of which is turned over when empty.
#[derive(Clone, Debug)]
pub struct Rolling<S> {
    /// Oldest on top. Each entry sums up its own value and all the newer ones beneath it.
    older: Vec<S>,
    /// Oldest first.
    newer: Vec<(f64, Time)>,
    all_newer: S,
}

impl<S: Summary> Default for Rolling<S> {
    fn default() -> Self {
        Self {
            older: Vec::new(),
            newer: Vec::new(),
            all_newer: S::EMPTY,
        }
    }
}

impl<S: Summary> Rolling<S> {
    /// The summary of every value in the window.
    #[inline]
    pub fn summary(&self) -> S {
        self.older.last().unwrap_or(&S::EMPTY).then(self.all_newer)
    }

    fn turn_over(&mut self) {
        let mut all = S::EMPTY;
        self.older
            .extend(self.newer.drain(..).rev().map(|(value, time)| {
                all = single::<S>(value, time).then(all);
                all
            }));
        self.all_newer = S::EMPTY;
    }
}

#[inline]
fn single<S: Summary>(value: f64, time: Time) -> S {
    if value.is_finite() {
        S::of(value, time)
    } else {
        S::EMPTY
    }
}

impl<S: Summary> Fold for Rolling<S> {
    #[inline]
    fn add(&mut self, value: f64, sample: Sample) {
        self.all_newer = self.all_newer.then(single(value, sample.time));
        if sample.will_leave {
            self.newer.push((value, sample.time));
        }
    }

    #[inline]
    fn evict(&mut self) {
        if self.older.is_empty() {
            self.turn_over();
        }
        self.older.pop();
    }

    fn clear(&mut self) {
        self.older.clear();
        self.newer.clear();
        self.all_newer = S::EMPTY;
    }

    #[inline]
    fn stored(&self) -> usize {
        self.older.len() + self.newer.len()
    }
}
