//! Stages that change or drop elements one by one.

use crate::engine::Staged;
use crate::{Error, Feed, Intake, Source, Stage, Time};

/// The stage of [`map`].
#[derive(Clone)]
pub struct Map<G>(G);

/// Replaces each element with what `f` makes of it.
pub fn map<T, U, G: FnMut(T) -> U>(f: G) -> Map<G> {
    Map(f)
}

impl<T, U, G: FnMut(T) -> U> Stage<T> for Map<G> {
    type Out = U;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<U> {
        Some(self.0(item))
    }
}

/// The stage of [`try_map`].
#[derive(Clone)]
pub struct TryMap<G>(G, Option<Error>);

/// Replaces each element with what `f` makes of it, and fails with the first error.
pub fn try_map<T, U, G: FnMut(T) -> Result<U, Error>>(f: G) -> TryMap<G> {
    TryMap(f, None)
}

impl<T, U, G: FnMut(T) -> Result<U, Error>> Stage<T> for TryMap<G> {
    type Out = U;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<U> {
        self.0(item).map_err(|error| self.1 = Some(error)).ok()
    }

    #[inline]
    fn intake(&self) -> Intake {
        Intake::closed_if(self.1.is_some())
    }

    fn failure(&self) -> Option<Error> {
        self.1.clone()
    }
}

/// The stage of [`filter`].
#[derive(Clone)]
pub struct Filter<G>(G);

/// Passes the elements that `keep` accepts.
pub fn filter<T, G: FnMut(&T) -> bool>(keep: G) -> Filter<G> {
    Filter(keep)
}

impl<T, G: FnMut(&T) -> bool> Stage<T> for Filter<G> {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.0(&item).then_some(item)
    }
}

/// The stage of [`filter_map`].
#[derive(Clone)]
pub struct FilterMap<G>(G);

/// Passes whatever `f` returns in `Some`.
pub fn filter_map<T, U, G: FnMut(T) -> Option<U>>(f: G) -> FilterMap<G> {
    FilterMap(f)
}

impl<T, U, G: FnMut(T) -> Option<U>> Stage<T> for FilterMap<G> {
    type Out = U;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<U> {
        self.0(item)
    }
}

/// The stage of [`flat_map`].
#[derive(Clone)]
pub struct FlatMap<G, I>(G, Option<I>);

/// Replaces each element with all that `f` makes of it, taken only as they are pulled.
pub fn flat_map<T, I: IntoIterator, G: FnMut(T) -> I>(f: G) -> FlatMap<G, I::IntoIter> {
    FlatMap(f, None)
}

impl<T, I: IntoIterator, G: FnMut(T) -> I> Stage<T> for FlatMap<G, I::IntoIter> {
    type Out = I::Item;

    #[inline]
    fn push(&mut self, item: T, now: Time) -> Option<I::Item> {
        self.1 = Some(self.0(item).into_iter());
        self.pull(now)
    }

    #[inline]
    fn pull(&mut self, _: Time) -> Option<I::Item> {
        let next = self.1.as_mut()?.next();
        if next.is_none() {
            self.1 = None;
        }
        next
    }
}

/// The stage of [`scan`].
#[derive(Clone)]
pub struct Scan<A, G>(A, G);

/// Maps each element with the help of a state that `f` may change.
pub fn scan<T, U, A, G: FnMut(&mut A, T) -> U>(state: A, f: G) -> Scan<A, G> {
    Scan(state, f)
}

impl<T, U, A, G: FnMut(&mut A, T) -> U> Stage<T> for Scan<A, G> {
    type Out = U;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<U> {
        Some(self.1(&mut self.0, item))
    }
}

/// The stage of [`peek`].
#[derive(Clone)]
pub struct Peek<G>(G);

/// Shows each element to `look` and passes it on.
pub fn peek<T, G: FnMut(&T)>(look: G) -> Peek<G> {
    Peek(look)
}

impl<T, G: FnMut(&T)> Stage<T> for Peek<G> {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.0(&item);
        Some(item)
    }
}

impl<F: Feed> Source<F> {
    /// Replaces each element with what `f` makes of it.
    ///
    /// - **Emits** for each element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let doubled = Source::iter(1..=3).map(|n| n * 2);
    /// assert_eq!(doubled.collect().await?, [2, 4, 6]);
    /// # }
    /// ```
    pub fn map<U, G: FnMut(F::Item) -> U>(self, f: G) -> Staged<F, Map<G>> {
        self.stage(map(f))
    }

    /// Maps with a function that can fail the stream.
    ///
    /// - **Emits** for each `Ok`.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does, and fails at the first `Err`.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let numbers = Source::iter(["1", "x"]).try_map(|s| s.parse::<u8>().map_err(Error::other));
    /// assert!(numbers.collect().await.is_err());
    /// # }
    /// ```
    pub fn try_map<U, G>(self, f: G) -> Staged<F, TryMap<G>>
    where
        G: FnMut(F::Item) -> Result<U, Error>,
    {
        self.stage(try_map(f))
    }

    /// Passes the elements that `keep` accepts.
    ///
    /// - **Emits** for each accepted element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let even = Source::iter(1..=4).filter(|n| n % 2 == 0);
    /// assert_eq!(even.collect().await?, [2, 4]);
    /// # }
    /// ```
    pub fn filter<G: FnMut(&F::Item) -> bool>(self, keep: G) -> Staged<F, Filter<G>> {
        self.stage(filter(keep))
    }

    /// Filters and maps in one step.
    ///
    /// - **Emits** when `f` returns `Some`.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let numbers = Source::iter(["1", "x"]).filter_map(|s| s.parse::<u8>().ok());
    /// assert_eq!(numbers.collect().await?, [1]);
    /// # }
    /// ```
    pub fn filter_map<U, G: FnMut(F::Item) -> Option<U>>(self, f: G) -> Staged<F, FilterMap<G>> {
        self.stage(filter_map(f))
    }

    /// Replaces each element with the items of an iterator, which may be endless.
    ///
    /// - **Emits** each item as it is asked for.
    /// - **Backpressures** until the iterator is spent.
    /// - **Completes** when upstream does and the last iterator is spent.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let runs = Source::iter([2, 3]).flat_map(|n| 0..n);
    /// assert_eq!(runs.collect().await?, [0, 1, 0, 1, 2]);
    /// # }
    /// ```
    pub fn flat_map<I, G>(self, f: G) -> Staged<F, FlatMap<G, I::IntoIter>>
    where
        I: IntoIterator,
        G: FnMut(F::Item) -> I,
    {
        self.stage(flat_map(f))
    }

    /// Maps with a state, of which each run has its own.
    ///
    /// - **Emits** for each element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let totals = Source::iter(1..=3).scan(0, |total, n| {
    ///     *total += n;
    ///     *total
    /// });
    /// assert_eq!(totals.collect().await?, [1, 3, 6]);
    /// # }
    /// ```
    pub fn scan<U, A, G>(self, state: A, f: G) -> Staged<F, Scan<A, G>>
    where
        G: FnMut(&mut A, F::Item) -> U,
    {
        self.stage(scan(state, f))
    }

    /// Shows each element to `look` and passes it on.
    ///
    /// - **Emits** for each element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let logged = Source::iter(1..=2).peek(|n| println!("{n}"));
    /// assert_eq!(logged.collect().await?, [1, 2]);
    /// # }
    /// ```
    pub fn peek<G: FnMut(&F::Item)>(self, look: G) -> Staged<F, Peek<G>> {
        self.stage(peek(look))
    }
}
