//! Stages that pass only the start of a stream, or only the rest.

use crate::engine::Staged;
use crate::{Feed, Intake, Source, Stage, Time};

/// The stage of [`take`].
#[derive(Clone)]
pub struct Take(u64);

/// Passes the first `n` elements and closes.
pub fn take(n: u64) -> Take {
    Take(n)
}

impl<T> Stage<T> for Take {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.0 = self.0.checked_sub(1)?;
        Some(item)
    }

    #[inline]
    fn intake(&self) -> Intake {
        Intake::closed_if(self.0 == 0)
    }
}

/// The stage of [`skip`].
#[derive(Clone)]
pub struct Skip(u64);

/// Drops the first `n` elements.
pub fn skip(n: u64) -> Skip {
    Skip(n)
}

impl<T> Stage<T> for Skip {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        let passes = self.0 == 0;
        self.0 = self.0.saturating_sub(1);
        passes.then_some(item)
    }
}

/// The stage of [`take_while`].
#[derive(Clone)]
pub struct TakeWhile<G> {
    holds: G,
    closed: bool,
}

/// Passes elements until one fails `holds`, and closes.
pub fn take_while<T, G: FnMut(&T) -> bool>(holds: G) -> TakeWhile<G> {
    let closed = false;
    TakeWhile { holds, closed }
}

impl<T, G: FnMut(&T) -> bool> Stage<T> for TakeWhile<G> {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.closed = self.closed || !(self.holds)(&item);
        (!self.closed).then_some(item)
    }

    #[inline]
    fn intake(&self) -> Intake {
        Intake::closed_if(self.closed)
    }
}

impl<F: Feed> Source<F> {
    /// Passes the first `n` elements and then cancels upstream.
    ///
    /// - **Emits** for each of the first `n` elements.
    /// - **Backpressures** when downstream does.
    /// - **Completes** after `n` elements, or when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let two = Source::iter(1..).take(2);
    /// assert_eq!(two.collect().await?, [1, 2]);
    /// # }
    /// ```
    pub fn take(self, n: u64) -> Staged<F, Take> {
        self.stage(take(n))
    }

    /// Drops the first `n` elements.
    ///
    /// - **Emits** for each later element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let rest = Source::iter(1..=4).skip(2);
    /// assert_eq!(rest.collect().await?, [3, 4]);
    /// # }
    /// ```
    pub fn skip(self, n: u64) -> Staged<F, Skip> {
        self.stage(skip(n))
    }

    /// Passes elements until one fails `holds`, and then cancels upstream.
    ///
    /// - **Emits** while `holds` is true.
    /// - **Backpressures** when downstream does.
    /// - **Completes** at the first element that fails, or when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let small = Source::iter(1..).take_while(|n| *n < 3);
    /// assert_eq!(small.collect().await?, [1, 2]);
    /// # }
    /// ```
    pub fn take_while<G: FnMut(&F::Item) -> bool>(self, holds: G) -> Staged<F, TakeWhile<G>> {
        self.stage(take_while(holds))
    }
}
