//! Incremental aggregates. NaN stands for unknown: it is left out, and is the result over nothing.
//!
//! Nothing is ever subtracted when a value leaves a window, so rounding errors do not pile up and
//! a spike leaves no trace.

mod ranks;
mod rolling;
mod summary;

use trundle_streams::Time;

pub use ranks::Ranks;
pub use rolling::Rolling;
pub use summary::{Ends, Spread, Summary, Totals, Trend};

/// What a [`Fold`] needs to know of a value besides the value.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    time: Time,
    will_leave: bool,
}

impl Sample {
    /// A value that will be [evicted](Fold::evict) in its turn.
    #[inline]
    pub fn sliding(time: Time) -> Self {
        Self {
            time,
            will_leave: true,
        }
    }

    /// A value that stays until the fold is [cleared](Fold::clear).
    #[inline]
    pub fn batched(time: Time) -> Self {
        Self {
            time,
            will_leave: false,
        }
    }
}

/// A running account of numbers. A pair of folds is a fold.
pub trait Fold: Clone {
    /// Takes in a value.
    fn add(&mut self, value: f64, sample: Sample);
    /// Forgets the oldest value.
    fn evict(&mut self);
    /// Forgets every value.
    fn clear(&mut self);
    /// How many values of a batch it takes memory for.
    fn stored(&self) -> usize;
    /// Whether it depends on when each value came.
    fn uses_time(&self) -> bool;
}

impl<A: Fold, B: Fold> Fold for (A, B) {
    #[inline]
    fn add(&mut self, value: f64, sample: Sample) {
        self.0.add(value, sample);
        self.1.add(value, sample);
    }

    #[inline]
    fn evict(&mut self) {
        self.0.evict();
        self.1.evict();
    }

    fn clear(&mut self) {
        self.0.clear();
        self.1.clear();
    }

    fn stored(&self) -> usize {
        self.0.stored().max(self.1.stored())
    }

    fn uses_time(&self) -> bool {
        self.0.uses_time() || self.1.uses_time()
    }
}

/// What a window or batch computes from its items.
pub trait Aggregator<T> {
    /// What it keeps for each key.
    type State;
    /// What it makes of that.
    type Out;

    /// The state before any item.
    fn start(&self) -> Self::State;
    /// Takes in an item.
    fn add(&mut self, state: &mut Self::State, item: &T, sample: Sample);
    /// Forgets the oldest item.
    fn evict(&self, state: &mut Self::State);
    /// Forgets every item.
    fn clear(&self, state: &mut Self::State);
    /// Whether it depends on when each item came.
    fn uses_time(&self) -> bool;
    /// How many items of a batch it takes memory for.
    fn stored(&self, state: &Self::State) -> usize;
    /// The output. A batch of several items also gives its `first`.
    fn result(&mut self, state: &Self::State, first: Option<&T>, newest: T) -> Self::Out;
}

/// Folds one number from each item.
pub struct Aggregate<V, F, R> {
    value: V,
    empty: F,
    result: R,
}

impl<V, F, R> Aggregate<V, F, R> {
    /// Feeds `value` of each item to a copy of `empty`. `result` gets the newest item and the fold.
    pub fn new(value: V, empty: F, result: R) -> Self {
        Self {
            value,
            empty,
            result,
        }
    }
}

impl<T, Out, V, F, R> Aggregator<T> for Aggregate<V, F, R>
where
    V: FnMut(&T) -> f64,
    F: Fold,
    R: FnMut(T, &F) -> Out,
{
    type State = F;
    type Out = Out;

    fn start(&self) -> F {
        self.empty.clone()
    }

    #[inline]
    fn add(&mut self, fold: &mut F, item: &T, sample: Sample) {
        fold.add((self.value)(item), sample);
    }

    #[inline]
    fn evict(&self, fold: &mut F) {
        fold.evict();
    }

    fn clear(&self, fold: &mut F) {
        fold.clear();
    }

    #[inline]
    fn stored(&self, fold: &F) -> usize {
        fold.stored()
    }

    fn uses_time(&self) -> bool {
        self.empty.uses_time()
    }

    #[inline]
    fn result(&mut self, fold: &F, _first: Option<&T>, newest: T) -> Out {
        (self.result)(newest, fold)
    }
}
