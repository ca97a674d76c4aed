//! Stages that watch the clock.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::Staged;
use crate::{Error, Feed, Intake, Source, Stage, Time};

/// The stage of [`take_within`].
#[derive(Clone)]
pub struct TakeWithin {
    span: Duration,
    until: Time,
    closed: bool,
}

/// Passes elements for `span` from its start, and closes.
pub fn take_within(span: Duration) -> TakeWithin {
    TakeWithin {
        span,
        until: span.into(),
        closed: false,
    }
}

impl<T> Stage<T> for TakeWithin {
    type Out = T;

    fn start(&mut self, now: Time) {
        self.until = now + self.span;
    }

    #[inline]
    fn push(&mut self, item: T, now: Time) -> Option<T> {
        (now < self.until).then_some(item)
    }

    fn deadline(&self) -> Option<Time> {
        (!self.closed).then_some(self.until)
    }

    fn timer(&mut self, now: Time) {
        self.closed = now >= self.until;
    }

    #[inline]
    fn intake(&self) -> Intake {
        Intake::closed_if(self.closed)
    }
}

/// The stage of [`skip_within`].
#[derive(Clone)]
pub struct SkipWithin {
    span: Duration,
    until: Time,
}

/// Drops elements for `span` from its start.
pub fn skip_within(span: Duration) -> SkipWithin {
    let until = span.into();
    SkipWithin { span, until }
}

impl<T> Stage<T> for SkipWithin {
    type Out = T;

    fn start(&mut self, now: Time) {
        self.until = now + self.span;
    }

    #[inline]
    fn push(&mut self, item: T, now: Time) -> Option<T> {
        (now >= self.until).then_some(item)
    }
}

/// The stage of [`throttle`].
#[derive(Clone)]
pub struct Throttle {
    limit: usize,
    per: Duration,
    /// When each recent element stops counting against the limit.
    expiries: VecDeque<Time>,
}

/// Takes at most `limit` elements in any span of `per`. Panics if `limit` is zero.
pub fn throttle(limit: usize, per: Duration) -> Throttle {
    assert!(limit > 0, "a throttle must pass at least one element");
    let expiries = VecDeque::new();
    Throttle {
        limit,
        per,
        expiries,
    }
}

impl Throttle {
    fn expire(&mut self, now: Time) {
        while self.expiries.pop_front_if(|at| *at <= now).is_some() {}
    }

    fn is_full(&self) -> bool {
        self.expiries.len() >= self.limit
    }
}

impl<T> Stage<T> for Throttle {
    type Out = T;

    fn push(&mut self, item: T, now: Time) -> Option<T> {
        self.expiries.push_back(now + self.per);
        self.expire(now);
        Some(item)
    }

    fn deadline(&self) -> Option<Time> {
        self.expiries.front().copied().filter(|_| self.is_full())
    }

    fn timer(&mut self, now: Time) {
        self.expire(now);
    }

    fn finish(&mut self, _: Time) {
        self.expiries.clear();
    }

    fn intake(&self) -> Intake {
        Intake::wait_if(self.is_full())
    }
}

/// The stage of [`timeout`].
#[derive(Clone)]
pub struct Timeout {
    limit: Duration,
    deadline: Option<Time>,
    /// The first late timer only warns, so that input which is already waiting gets its turn.
    late_timers: u8,
}

/// Fails once it has been dry for `limit`.
pub fn timeout(limit: Duration) -> Timeout {
    Timeout {
        limit,
        deadline: None,
        late_timers: 0,
    }
}

impl<T> Stage<T> for Timeout {
    type Out = T;

    #[inline]
    fn push(&mut self, item: T, _: Time) -> Option<T> {
        self.deadline = None;
        self.late_timers = 0;
        Some(item)
    }

    #[inline]
    fn pull(&mut self, now: Time) -> Option<T> {
        self.deadline.get_or_insert_with(|| now + self.limit);
        None
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline.filter(|_| self.late_timers < 2)
    }

    fn timer(&mut self, now: Time) {
        let late = Stage::<T>::deadline(self).is_some_and(|at| at <= now);
        self.late_timers += u8::from(late);
    }

    #[inline]
    fn intake(&self) -> Intake {
        Intake::closed_if(self.late_timers == 2)
    }

    fn failure(&self) -> Option<Error> {
        Some(Error::Timeout(self.limit))
    }
}

impl<F: Feed> Source<F> {
    /// Passes elements for `span` from the start of the run.
    ///
    /// - **Emits** for each element until then.
    /// - **Backpressures** when downstream does.
    /// - **Completes** after `span`, or when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let early = Source::ticks(Duration::from_secs(2))
    ///     .take_within(Duration::from_secs(5))
    ///     .map(|_| "tick");
    /// assert_eq!(early.collect().await?, ["tick"; 3]);
    /// # }
    /// ```
    pub fn take_within(self, span: Duration) -> Staged<F, TakeWithin> {
        self.stage(take_within(span))
    }

    /// Drops elements for `span` from the start of the run.
    ///
    /// - **Emits** for each later element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let late = Source::ticks(Duration::from_secs(2)).skip_within(Duration::from_secs(5));
    /// assert_eq!(late.first().await?, Some(Duration::from_secs(6).into()));
    /// # }
    /// ```
    pub fn skip_within(self, span: Duration) -> Staged<F, SkipWithin> {
        self.stage(skip_within(span))
    }

    /// Slows the stream to at most `limit` elements in any span of `per`. Panics if `limit` is zero.
    ///
    /// It holds no element, so what it passes is as fresh as upstream can give.
    ///
    /// - **Emits** for each element.
    /// - **Backpressures** while the limit is reached.
    /// - **Completes** when upstream does and the limit is not reached.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let paced = Source::iter(1..).throttle(2, Duration::from_secs(1));
    /// let start = paced.take_within(Duration::from_millis(1500));
    /// assert_eq!(start.collect().await?, [1, 2, 3, 4]);
    /// # }
    /// ```
    pub fn throttle(self, limit: usize, per: Duration) -> Staged<F, Throttle> {
        self.stage(throttle(limit, per))
    }

    /// Fails if an element that was asked for takes longer than `limit`.
    ///
    /// Time during which downstream backpressures does not count.
    ///
    /// - **Emits** for each element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does, and fails with [`Error::Timeout`].
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let slow = Source::ticks(Duration::from_secs(9)).timeout(Duration::from_secs(1));
    /// assert!(matches!(slow.collect().await, Err(Error::Timeout(_))));
    /// # }
    /// ```
    pub fn timeout(self, limit: Duration) -> Staged<F, Timeout> {
        self.stage(timeout(limit))
    }
}
