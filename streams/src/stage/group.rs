//! Stages that gather elements.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use crate::engine::Staged;
use crate::{Feed, Source, Stage, Time};

/// The stage of [`grouped`] and [`grouped_within`].
#[derive(Clone)]
pub struct Grouped<T> {
    size: usize,
    within: Option<Duration>,
    group: Vec<T>,
    /// The next group reserves as much as the last one needed.
    last_len: usize,
    deadline: Option<Time>,
    flush: bool,
}

/// Gathers groups of `size`. The last may be smaller. Panics if `size` is zero.
pub fn grouped<T>(size: usize) -> Grouped<T> {
    assert!(size > 0, "a group must hold at least one element");
    Grouped {
        size,
        within: None,
        group: Vec::new(),
        last_len: 0,
        deadline: None,
        flush: false,
    }
}

/// As [`grouped`], but a group also leaves once its first element is `within` old.
pub fn grouped_within<T>(size: usize, within: Duration) -> Grouped<T> {
    Grouped {
        within: Some(within),
        ..grouped(size)
    }
}

impl<T> Grouped<T> {
    fn take(&mut self) -> Option<Vec<T>> {
        self.deadline = None;
        self.flush = false;
        self.last_len = self.group.len();
        Some(mem::take(&mut self.group))
    }
}

impl<T> Stage<T> for Grouped<T> {
    type Out = Vec<T>;

    #[inline]
    fn push(&mut self, item: T, now: Time) -> Option<Vec<T>> {
        if self.group.is_empty() {
            self.group.reserve_exact(self.last_len);
            self.deadline = self.within.map(|within| now + within);
        }
        self.group.push(item);
        if self.group.len() < self.size {
            return None;
        }
        self.take()
    }

    #[inline]
    fn pull(&mut self, _: Time) -> Option<Vec<T>> {
        if self.flush { self.take() } else { None }
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn timer(&mut self, now: Time) {
        self.flush = self.deadline.is_some_and(|deadline| deadline <= now);
    }

    fn finish(&mut self, _: Time) {
        self.flush = !self.group.is_empty();
    }
}

/// The stage of [`sliding`].
#[derive(Clone)]
pub struct Sliding<T> {
    size: usize,
    step: usize,
    window: VecDeque<T>,
    until_next: usize,
}

/// Emits every full window of `size` that starts at a multiple of `step`. Panics if either is zero.
pub fn sliding<T: Clone>(size: usize, step: usize) -> Sliding<T> {
    assert!(size > 0 && step > 0, "size and step must be at least one");
    Sliding {
        size,
        step,
        window: VecDeque::new(),
        until_next: size,
    }
}

impl<T: Clone> Stage<T> for Sliding<T> {
    type Out = Vec<T>;

    fn push(&mut self, item: T, _: Time) -> Option<Vec<T>> {
        if self.window.len() == self.size {
            self.window.pop_front();
        }
        self.window.push_back(item);
        self.until_next -= 1;
        (self.until_next == 0).then(|| {
            self.until_next = self.step;
            self.window.iter().cloned().collect()
        })
    }
}

/// The stage of [`fold`].
#[derive(Clone)]
pub struct Fold<A, G> {
    sum: Option<A>,
    f: G,
    finished: bool,
}

/// Combines all elements into one, which it emits at the finish.
pub fn fold<T, A, G: FnMut(A, T) -> A>(first: A, f: G) -> Fold<A, G> {
    let (sum, finished) = (Some(first), false);
    Fold { sum, f, finished }
}

impl<T, A, G: FnMut(A, T) -> A> Stage<T> for Fold<A, G> {
    type Out = A;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<A> {
        self.sum = self.sum.take().map(|sum| (self.f)(sum, item));
        None
    }

    #[inline]
    fn pull(&mut self, _: Time) -> Option<A> {
        self.sum.take_if(|_| self.finished)
    }

    fn finish(&mut self, _: Time) {
        self.finished = true;
    }
}

impl<F: Feed> Source<F> {
    /// Gathers groups of `size`. Panics if `size` is zero.
    ///
    /// - **Emits** when a group is full.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does, after a last, smaller group. A failure discards that group.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let pairs = Source::iter(1..=3).grouped(2);
    /// assert_eq!(pairs.collect().await?, [vec![1, 2], vec![3]]);
    /// # }
    /// ```
    pub fn grouped(self, size: usize) -> Staged<F, Grouped<F::Item>> {
        self.stage(grouped(size))
    }

    /// Gathers groups of up to `size`, none of which waits longer than `within`.
    ///
    /// - **Emits** when a group is full or its first element is `within` old, and never an empty group.
    /// - **Backpressures** when downstream does.
    /// - **Completes** as [`grouped`](Self::grouped) does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let ticks = Source::ticks(Duration::from_secs(2)).take(3);
    /// let sizes = ticks.grouped_within(10, Duration::from_secs(3)).map(|group| group.len());
    /// assert_eq!(sizes.collect().await?, [2, 1]);
    /// # }
    /// ```
    pub fn grouped_within(self, size: usize, within: Duration) -> Staged<F, Grouped<F::Item>> {
        self.stage(grouped_within(size, within))
    }

    /// Moves a window of `size` along the stream by `step`. Panics if either is zero.
    ///
    /// - **Emits** each full window.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let windows = Source::iter(1..=4).sliding(3, 1);
    /// assert_eq!(windows.collect().await?, [[1, 2, 3], [2, 3, 4]]);
    /// # }
    /// ```
    pub fn sliding(self, size: usize, step: usize) -> Staged<F, Sliding<F::Item>>
    where
        F::Item: Clone,
    {
        self.stage(sliding(size, step))
    }
}
