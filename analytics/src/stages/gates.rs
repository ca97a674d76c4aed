//! Rules that pass some items unchanged and at once, and drop the rest.

use std::ops::RangeInclusive;
use std::time::Duration;

use trundle_streams::Time;

use super::{At, Outbox, Rule};

/// Whether an item should pass only because nothing has since `last`.
#[inline]
pub(super) fn is_beat(heartbeat: Option<Duration>, last: Time, at: At) -> bool {
    heartbeat.is_some_and(|heartbeat| at.steady >= last + heartbeat)
}

/// **Emits** the first item, each one outside a closed band, and the first one back inside.
/// An item whose value is NaN is rejected.
pub struct Deadband<F> {
    /// Reads an item's value.
    pub value: F,
    /// The values that are no news.
    pub band: RangeInclusive<f64>,
    /// Pass an item anyway once this long has gone by without output.
    pub heartbeat: Option<Duration>,
}

impl<T, F: FnMut(&T) -> f64> Rule<T> for Deadband<F> {
    /// When the last item passed, if it was inside the band.
    type State = Option<Time>;
    type Out = T;

    fn start(&self) -> Self::State {
        None
    }

    fn uses_time(&self) -> bool {
        self.heartbeat.is_some()
    }

    #[inline]
    fn push(
        &mut self,
        calm: &mut Self::State,
        item: T,
        at: At,
        outbox: &mut Outbox<T>,
    ) -> Option<T> {
        let value = (self.value)(&item);
        let inside = self.band.contains(&value);
        if inside && calm.is_some_and(|since| !is_beat(self.heartbeat, since, at)) {
            return None;
        }
        if value.is_nan() {
            return outbox.reject();
        }
        *calm = inside.then_some(at.steady);
        Some(item)
    }
}

/// **Emits** the first item, and each that differs from the last one passed.
pub struct OnChange<F> {
    /// Given the last item passed and a new one, says whether they differ enough.
    pub differs: F,
    /// Pass an item anyway once this long has gone by without output.
    pub heartbeat: Option<Duration>,
}

impl<T: Clone, F: FnMut(&T, &T) -> bool> Rule<T> for OnChange<F> {
    type State = Option<(T, Time)>;
    type Out = T;

    fn start(&self) -> Self::State {
        None
    }

    fn uses_time(&self) -> bool {
        self.heartbeat.is_some()
    }

    #[inline]
    fn push(&mut self, passed: &mut Self::State, item: T, at: At, _: &mut Outbox<T>) -> Option<T> {
        if let Some((last, when)) = passed
            && !(self.differs)(last, &item)
            && !is_beat(self.heartbeat, *when, at)
        {
            return None;
        }
        *passed = Some((item.clone(), at.steady));
        Some(item)
    }
}

/// **Emits** one item, and then none for this long.
pub struct Deadtime(pub Duration);

impl<T> Rule<T> for Deadtime {
    /// When the next item may pass.
    type State = Time;
    type Out = T;

    fn start(&self) -> Time {
        Time::ZERO
    }

    #[inline]
    fn push(&mut self, opens: &mut Time, item: T, at: At, _: &mut Outbox<T>) -> Option<T> {
        (at.steady >= *opens).then(|| {
            *opens = at.steady + self.0;
            item
        })
    }
}
