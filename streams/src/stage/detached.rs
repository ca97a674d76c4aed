//! Stages that let upstream and downstream run at different rates, under [`Source::detached`].

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::engine::Detached;
use crate::{Error, Feed, Intake, Overflow, Source, Stage, Time};

/// The stage of [`buffer`].
#[derive(Clone)]
pub struct Buffer<T> {
    capacity: usize,
    overflow: Overflow,
    queue: VecDeque<T>,
    dropped: Arc<AtomicU64>,
    failed: bool,
}

/// Holds up to `capacity` elements (at least one), and then follows `overflow`.
pub fn buffer<T>(capacity: usize, overflow: Overflow) -> Buffer<T> {
    Buffer {
        capacity: capacity.max(1),
        overflow,
        queue: VecDeque::new(),
        dropped: Arc::default(),
        failed: false,
    }
}

impl<T> Buffer<T> {
    /// A live count of the elements that this buffer and its clones have dropped.
    pub fn dropped(&self) -> Arc<AtomicU64> {
        self.dropped.clone()
    }
}

impl<T> Stage<T> for Buffer<T> {
    type Out = T;

    fn push(&mut self, item: T, _: Time) -> Option<T> {
        if self.queue.len() >= self.capacity {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            if self.overflow != Overflow::DropOldest {
                self.failed = self.overflow == Overflow::Fail;
                return None;
            }
            self.queue.pop_front();
        }
        self.queue.push_back(item);
        None
    }

    fn pull(&mut self, _: Time) -> Option<T> {
        self.queue.pop_front()
    }

    fn intake(&self) -> Intake {
        match self.overflow {
            Overflow::Backpressure => Intake::wait_if(self.queue.len() >= self.capacity),
            _ => Intake::closed_if(self.failed),
        }
    }

    fn failure(&self) -> Option<Error> {
        let capacity = self.capacity;
        Some(Error::Overflow { capacity })
    }
}

/// The stage of [`conflate`].
#[derive(Clone)]
pub struct Conflate<T, G>(Option<T>, G);

/// Combines the elements that arrive between two pulls.
pub fn conflate<T, G: FnMut(T, T) -> T>(combine: G) -> Conflate<T, G> {
    Conflate(None, combine)
}

impl<T, G: FnMut(T, T) -> T> Stage<T> for Conflate<T, G> {
    type Out = T;

    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.0 = Some(match self.0.take() {
            Some(held) => self.1(held, item),
            None => item,
        });
        None
    }

    fn pull(&mut self, _: Time) -> Option<T> {
        self.0.take()
    }
}

/// The stage of [`expand`].
#[derive(Clone)]
pub struct Expand<G, I> {
    f: G,
    items: Option<I>,
    owes_first: bool,
}

/// Owes the first item that `f` makes of each element, and offers the others as extras.
pub fn expand<T, I: IntoIterator, G: FnMut(T) -> I>(f: G) -> Expand<G, I::IntoIter> {
    Expand {
        f,
        items: None,
        owes_first: false,
    }
}

impl<T, I: IntoIterator, G: FnMut(T) -> I> Stage<T> for Expand<G, I::IntoIter> {
    type Out = I::Item;

    fn push(&mut self, item: T, _: Time) -> Option<I::Item> {
        self.items = Some((self.f)(item).into_iter());
        self.owes_first = true;
        None
    }

    fn pull(&mut self, now: Time) -> Option<I::Item> {
        mem::take(&mut self.owes_first).then(|| self.extra(now))?
    }

    fn extra(&mut self, _: Time) -> Option<I::Item> {
        let mut items = self.items.take()?;
        items.next().inspect(|_| self.items = Some(items))
    }

    fn intake(&self) -> Intake {
        Intake::wait_if(self.owes_first)
    }
}

/// The stage of [`delay`].
#[derive(Clone)]
pub struct Delay<T> {
    by: Duration,
    capacity: usize,
    queue: VecDeque<(Time, T)>,
}

/// Holds each element for `by`, and up to `capacity` (at least one) at a time.
pub fn delay<T>(by: Duration, capacity: usize) -> Delay<T> {
    Delay {
        by,
        capacity: capacity.max(1),
        queue: VecDeque::new(),
    }
}

impl<T> Stage<T> for Delay<T> {
    type Out = T;

    fn push(&mut self, item: T, now: Time) -> Option<T> {
        self.queue.push_back((now + self.by, item));
        None
    }

    fn pull(&mut self, now: Time) -> Option<T> {
        Some(self.queue.pop_front_if(|(due, _)| *due <= now)?.1)
    }

    fn deadline(&self) -> Option<Time> {
        self.queue.front().map(|(due, _)| *due)
    }

    fn finish(&mut self, _: Time) {
        // The stage then waits, and so does not end, while it holds anything.
        self.capacity = 1;
    }

    fn intake(&self) -> Intake {
        Intake::wait_if(self.queue.len() >= self.capacity)
    }
}

impl<F: Feed> Source<F> {
    /// Takes up to `capacity` elements ahead of demand, and then follows `overflow`.
    ///
    /// To count drops, give a [`buffer`] to [`detached`](Self::detached) and keep its
    /// [`dropped`](Buffer::dropped).
    ///
    /// - **Emits** whenever it holds an element.
    /// - **Backpressures** when it is full, and only with [`Overflow::Backpressure`].
    /// - **Completes** or fails once it is empty.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let newest = Source::iter(1..=9).buffer(2, Overflow::DropOldest);
    /// let slow = newest.throttle(1, Duration::from_secs(1));
    /// assert_eq!(slow.collect().await?, [1, 8, 9]);
    /// # }
    /// ```
    pub fn buffer(self, capacity: usize, overflow: Overflow) -> Detached<F, Buffer<F::Item>> {
        self.detached(buffer(capacity, overflow))
    }

    /// Combines the held element with each newer one while downstream is slow.
    ///
    /// - **Emits** whenever it holds an element.
    /// - **Backpressures** never.
    /// - **Completes** or fails once it is empty.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let sums = Source::iter(1..=4).conflate(|held, new| held + new);
    /// let slow = sums.throttle(1, Duration::from_secs(1));
    /// assert_eq!(slow.collect().await?, [1, 9]);
    /// # }
    /// ```
    pub fn conflate<G>(self, combine: G) -> Detached<F, Conflate<F::Item, G>>
    where
        G: FnMut(F::Item, F::Item) -> F::Item,
    {
        self.detached(conflate(combine))
    }

    /// Meets demand from the latest element's iterator while upstream is slow.
    ///
    /// - **Emits** the first item for every element, and further items while no element is waiting.
    /// - **Backpressures** until that first item has left.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let slow = Source::iter([1, 2]).throttle(1, Duration::from_millis(2500));
    /// let steady = slow.expand(std::iter::repeat).throttle(1, Duration::from_secs(1));
    /// assert_eq!(steady.collect().await?, [1, 1, 1, 2, 2]);
    /// # }
    /// ```
    pub fn expand<I, G>(self, f: G) -> Detached<F, Expand<G, I::IntoIter>>
    where
        I: IntoIterator,
        G: FnMut(F::Item) -> I,
    {
        self.detached(expand(f))
    }

    /// Shifts each element later by `by`.
    ///
    /// - **Emits** when the oldest element is due.
    /// - **Backpressures** while it holds `capacity` elements.
    /// - **Completes** or fails once it is empty.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let late = Source::iter([2]).delay(Duration::from_secs(1), 16);
    /// let both = late.merge(Source::iter([1]));
    /// assert_eq!(both.collect().await?, [1, 2]);
    /// # }
    /// ```
    pub fn delay(self, by: Duration, capacity: usize) -> Detached<F, Delay<F::Item>> {
        self.detached(delay(by, capacity))
    }
}
