//! Sorting items into branches.

use trundle_streams::{Stage, Time};

/// **Emits** each item with the index of the first of these tests that it meets, if any.
pub struct Split<F>(pub Vec<F>);

impl<T, F: FnMut(&T) -> bool> Stage<T> for Split<F> {
    type Out = (Option<usize>, T);

    #[inline]
    fn push(&mut self, item: T, _now: Time) -> Option<Self::Out> {
        Some((self.0.iter_mut().position(|test| test(&item)), item))
    }
}
