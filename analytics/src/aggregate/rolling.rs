//! A summary of a sliding window, at a cost per value that does not depend on the window's length.

use trundle_streams::Time;

use super::{Fold, Sample, Summary};

/// A batch is summed up in blocks of this many, so that no value is added to a vastly larger total.
const BLOCK: usize = 1 << 15;

/// Keeps a [`Summary`] of a window as two stacks, the older of which is turned over when empty.
#[derive(Clone, Debug)]
pub struct Rolling<S> {
    /// Oldest on top. Each entry sums up its own value and all the newer ones beneath it.
    /// In a batch, the one entry sums up the finished blocks.
    older: Vec<S>,
    /// Oldest first. Their times are kept only if the summary uses them.
    newer: Vec<f64>,
    times: Vec<Time>,
    all_newer: S,
    in_block: usize,
}

impl<S: Summary> Default for Rolling<S> {
    fn default() -> Self {
        Self {
            older: Vec::new(),
            newer: Vec::new(),
            times: Vec::new(),
            all_newer: S::EMPTY,
            in_block: 0,
        }
    }
}

impl<S: Summary> Rolling<S> {
    /// The summary of every value in the window.
    #[inline]
    pub fn summary(&self) -> S {
        self.older
            .last()
            .map_or(self.all_newer, |older| older.then(self.all_newer))
    }

    #[inline(never)]
    fn turn_over(&mut self) {
        let (mut all, times) = (S::EMPTY, &self.times);
        self.older.extend(
            self.newer
                .iter()
                .enumerate()
                .rev()
                .map(move |(index, value)| {
                    all = single::<S>(
                        *value,
                        if S::USES_TIME {
                            times[index]
                        } else {
                            Time::ZERO
                        },
                    )
                    .then(all);
                    all
                }),
        );
        self.newer.clear();
        self.times.clear();
        self.all_newer = S::EMPTY;
    }

    #[cold]
    fn end_block(&mut self) {
        let all = self.summary();
        self.clear();
        self.older.push(all);
    }
}

#[inline]
fn single<S: Summary>(value: f64, time: Time) -> S {
    if value.abs() < f64::INFINITY {
        S::of(value, time)
    } else {
        S::EMPTY
    }
}

impl<S: Summary> Fold for Rolling<S> {
    #[inline(always)]
    fn add(&mut self, value: f64, sample: Sample) {
        self.all_newer = self.all_newer.then(single(value, sample.time));
        if sample.will_leave {
            self.newer.push(value);
            if S::USES_TIME {
                self.times.push(sample.time);
            }
        } else {
            self.in_block += 1;
            if self.in_block == BLOCK {
                self.end_block();
            }
        }
    }

    #[inline(always)]
    fn evict(&mut self) {
        if self.older.is_empty() {
            self.turn_over();
        }
        self.older.pop();
    }

    fn clear(&mut self) {
        self.older.clear();
        self.newer.clear();
        self.times.clear();
        (self.all_newer, self.in_block) = (S::EMPTY, 0);
    }

    #[inline]
    fn stored(&self) -> usize {
        0
    }

    fn uses_time(&self) -> bool {
        S::USES_TIME
    }
}
