//! Noticing values that are unusual for the signal they are in.

use super::{At, Outbox, Rule};

/// Values needed before any is judged, because the spread of fewer says little.
const WARM_UP: u32 = 30;
/// A value counts as at most this many times the threshold away, so one wild reading cannot
/// widen the limits for long.
const CLIP: f64 = 3.0;

/// **Emits** items whose value is far from the signal's recent mean, measured in its recent
/// standard deviation. Both adapt, so a lasting change stops passing. NaN is rejected.
pub struct Outlier<F> {
    /// Reads an item's value.
    pub value: F,
    /// How many standard deviations count as far.
    pub sigmas: f64,
    /// Roughly how many recent items make up "usual".
    pub memory: u32,
}

/// Exponentially weighted moments of one key's values.
#[derive(Default)]
pub struct Usual {
    seen: u32,
    mean: f64,
    variance: f64,
}

impl<T, F: FnMut(&T) -> f64> Rule<T> for Outlier<F> {
    type State = Usual;
    type Out = T;

    fn start(&self) -> Usual {
        Usual::default()
    }

    fn uses_time(&self) -> bool {
        false
    }

    #[inline]
    fn push(&mut self, usual: &mut Usual, item: T, _: At, outbox: &mut Outbox<T>) -> Option<T> {
        let value = (self.value)(&item);
        if !value.is_finite() {
            return outbox.reject();
        }
        let limit = self.sigmas * usual.variance.sqrt();
        let mut deviation = value - usual.mean;
        let is_far = usual.seen >= WARM_UP.min(self.memory) && deviation.abs() > limit;
        if is_far && limit > 0.0 {
            deviation = deviation.clamp(-CLIP * limit, CLIP * limit);
        }
        usual.seen = usual.seen.saturating_add(1).min(self.memory.max(1));
        let weight = 1.0 / f64::from(usual.seen);
        usual.mean += weight * deviation;
        usual.variance = (1.0 - weight) * (usual.variance + weight * deviation * deviation);
        if !usual.variance.is_finite() {
            *usual = Usual::default();
        }
        is_far.then_some(item)
    }
}
