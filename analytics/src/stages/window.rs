//! Aggregates over sliding windows and over batches.

use std::collections::VecDeque;
use std::time::Duration;

use schemars::JsonSchema;
use trundle_streams::Time;

use super::{At, Due, Ledger, Outbox, Rule};
use crate::aggregate::{Aggregator, Sample};

const FULL: &str = "a window was cut short: max_records is reached";

/// The size of a window or batch. It must not be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(untagged)]
pub enum Extent {
    /// This many items.
    Records(usize),
    /// This much time.
    Span(#[schemars(with = "String")] Duration),
}

impl Extent {
    #[inline]
    fn span(self) -> Option<Duration> {
        match self {
            Self::Records(_) => None,
            Self::Span(span) => Some(span),
        }
    }
}

/// **Emits** for each item the aggregates over the last items, itself included. One that is exactly
/// a span old has left. At the cap on held items, the oldest leaves early and is counted as dropped.
pub struct Window<A> {
    last: Extent,
    aggregator: A,
}

/// One key's sliding window.
pub struct Recent<S> {
    aggregates: S,
    len: usize,
    /// When each item leaves, if the window is a span.
    leaves: VecDeque<Time>,
}

impl<A> Window<A> {
    /// A window over the `last` items.
    pub fn new(last: Extent, aggregator: A) -> Self {
        Self { last, aggregator }
    }

    /// Accounts for one more item, in a window that is a span or is still filling.
    #[inline(never)]
    fn make_room<T>(&self, recent: &mut Recent<A::State>, now: Time, ledger: &Ledger)
    where
        A: Aggregator<T>,
    {
        let mut leaving = recent
            .leaves
            .iter()
            .take_while(|time| **time <= now)
            .count();
        if leaving == 0 && recent.len > 0 && ledger.is_full() {
            ledger.count_dropped(FULL);
            leaving = 1;
        }
        for _ in 0..leaving {
            self.aggregator.evict(&mut recent.aggregates);
        }
        recent.len = recent.len + 1 - leaving;
        if let Extent::Span(span) = self.last {
            recent.leaves.drain(..leaving);
            recent.leaves.push_back(now + span);
        }
    }
}

impl<T, A: Aggregator<T>> Rule<T> for Window<A> {
    type State = Recent<A::State>;
    type Out = A::Out;

    fn start(&self) -> Self::State {
        Recent {
            aggregates: self.aggregator.start(),
            len: 0,
            leaves: VecDeque::new(),
        }
    }

    #[inline]
    fn push(
        &mut self,
        recent: &mut Self::State,
        item: T,
        at: At,
        outbox: &mut Outbox<A::Out>,
    ) -> Option<A::Out> {
        match self.last {
            Extent::Records(most) if recent.len >= most.max(1) => {
                self.aggregator.evict(&mut recent.aggregates)
            }
            _ => self.make_room(recent, at.steady, &outbox.ledger),
        }
        self.aggregator
            .add(&mut recent.aggregates, &item, Sample::sliding(at.exact));
        Some(self.aggregator.result(&recent.aggregates, None, item))
    }

    #[inline]
    fn held(&self, recent: &Self::State) -> usize {
        recent.len
    }

    #[inline]
    fn span(&self) -> Option<Duration> {
        self.last.span()
    }

    fn uses_time(&self) -> bool {
        self.last.span().is_some() || self.aggregator.uses_time()
    }

    fn is_open(&self, time: Time, latest: Time) -> bool {
        self.last.span().is_none_or(|span| latest - time < span)
    }
}

/// **Emits** the aggregates of every N items, or of each span of time that has any. Spans start at
/// multiples of their length, and close on a timer if input stops. **Finishes** with a partial batch.
pub struct Batch<A> {
    every: Extent,
    aggregator: A,
}

/// One key's open batch.
pub struct Open<T, S> {
    aggregates: S,
    len: usize,
    first: Option<T>,
    /// The newest item, once there are two.
    last: Option<T>,
    /// When it ends, if it is a span.
    end: Option<Time>,
}

impl<A> Batch<A> {
    /// A batch of `every` items.
    pub fn new(every: Extent, aggregator: A) -> Self {
        Self { every, aggregator }
    }

    /// The end of the span that `time` is in.
    fn end(&self, time: Time) -> Option<Time> {
        let span = Time::from(self.every.span()?).as_nanos().max(1);
        let to_go = span - time.as_nanos().rem_euclid(span);
        Some(Time::from_nanos(time.as_nanos().saturating_add(to_go)))
    }
}

impl<T, A: Aggregator<T>> Rule<T> for Batch<A> {
    type State = Open<T, A::State>;
    type Out = A::Out;

    fn start(&self) -> Self::State {
        Open {
            aggregates: self.aggregator.start(),
            len: 0,
            first: None,
            last: None,
            end: None,
        }
    }

    #[inline]
    fn push(
        &mut self,
        open: &mut Self::State,
        item: T,
        at: At,
        outbox: &mut Outbox<A::Out>,
    ) -> Option<A::Out> {
        let end = self.end(at.clock);
        if end != open.end {
            outbox.emit_some(self.flush(open));
            open.end = end;
        }
        if self.held(open) > 0 && outbox.ledger.is_full() {
            outbox.ledger.count_dropped(FULL);
        } else {
            self.aggregator
                .add(&mut open.aggregates, &item, Sample::batched(at.exact));
        }
        *if open.len == 0 {
            &mut open.first
        } else {
            &mut open.last
        } = Some(item);
        open.len += 1;
        (self.every == Extent::Records(open.len)).then(|| self.flush(open))?
    }

    fn flush(&mut self, open: &mut Self::State) -> Option<A::Out> {
        let mut first = open.first.take();
        let last = open.last.take().or_else(|| first.take())?;
        let out = self
            .aggregator
            .result(&open.aggregates, first.as_ref(), last);
        self.aggregator.clear(&mut open.aggregates);
        (open.len, open.end) = (0, None);
        Some(out)
    }

    #[inline]
    fn due(&self, open: &Self::State) -> Option<Due> {
        open.end.map(Due::At)
    }

    #[inline]
    fn held(&self, open: &Self::State) -> usize {
        self.aggregator.stored(&open.aggregates)
    }

    #[inline]
    fn span(&self) -> Option<Duration> {
        self.every.span()
    }

    fn uses_time(&self) -> bool {
        self.every.span().is_some() || self.aggregator.uses_time()
    }

    fn is_open(&self, time: Time, latest: Time) -> bool {
        self.end(time) == self.end(latest)
    }
}
