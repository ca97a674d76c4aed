//! Stages that gather elements.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use crate::{Stage, Time};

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
