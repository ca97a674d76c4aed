//! The form in which an operator with state per key is written.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::hash::Hash;
use std::time::Duration;

use trundle_streams::Time;

use super::{Keyed, Ledger};

/// The times of one item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// When it arrived, on the driver's clock.
    pub arrived: Time,
    /// When it says it happened, on its source's clock.
    pub event: Option<Time>,
}

/// An item's place in its key's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct At {
    /// The item's own times.
    pub stamp: Stamp,
    /// Its event time, or else its time of arrival. Event time can go backwards.
    pub clock: Time,
    /// Time since the key's first item, which stands still when the clock steps back.
    pub steady: Time,
    /// Like `steady`, but earlier for an item that came out of order.
    pub exact: Time,
}

/// When a rule wants to be [flushed](Rule::flush) if no item comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// When the key's [clock](At::clock) would have got this far.
    At(Time),
    /// When the key's input seems to have stopped.
    WhenQuiet,
}

/// Where a rule puts outputs beyond the one it returns, and accounts for losses.
pub struct Outbox<Out> {
    pub(super) queue: VecDeque<Out>,
    pub(super) ledger: Ledger,
}

impl<Out> Outbox<Out> {
    /// Emits `out`, ahead of what the current call returns.
    pub fn emit(&mut self, out: Out) {
        self.queue.push_back(out);
    }

    /// Emits what a [`Rule::push`] returned, if anything.
    pub(super) fn emit_some(&mut self, out: Option<Out>) {
        self.queue.extend(out);
    }

    /// Counts an item that the rule could not judge.
    pub fn reject(&self) -> Option<Out> {
        self.ledger.count_rejected();
        None
    }
}

/// What an operator does with the items of one key. Its settings are in `self`.
pub trait Rule<T>: Sized {
    /// What it remembers for each key.
    type State;
    /// What it emits.
    type Out;

    /// The state of a key that has had no item.
    fn start(&self) -> Self::State;

    /// Takes one item.
    fn push(
        &mut self,
        state: &mut Self::State,
        item: T,
        at: At,
        outbox: &mut Outbox<Self::Out>,
    ) -> Option<Self::Out>;

    /// Gives up what it holds: it is [due](Self::due), input has ended, or the key is to be forgotten.
    fn flush(&mut self, _state: &mut Self::State) -> Option<Self::Out> {
        None
    }

    /// When to [`flush`](Self::flush).
    #[inline]
    fn due(&self, _state: &Self::State) -> Option<Due> {
        None
    }

    /// How many items count against the [cap](super::Caps::held).
    #[inline]
    fn held(&self, _state: &Self::State) -> usize {
        0
    }

    /// Whether it looks at an item's [`At`] or is ever [due](Self::due). One that does not is spared
    /// the keeping of time.
    fn uses_time(&self) -> bool {
        true
    }

    /// The length of its window of time. A rule that has one is shielded from stray event times.
    #[inline]
    fn span(&self) -> Option<Duration> {
        None
    }

    /// Whether an item from `time` still belongs in the window, the newest being from `latest`.
    fn is_open(&self, _time: Time, _latest: Time) -> bool {
        true
    }

    /// A stage that applies the rule to each key's items separately.
    fn by<K, F>(self, key: F) -> Keyed<T, Self, By<F>>
    where
        K: Hash + Eq + Clone,
        F: FnMut(&T) -> K,
    {
        Keyed::new(self, By(key), Ledger::default())
    }

    /// A stage that applies the rule to all items together.
    fn alone(self) -> Keyed<T, Self, ()> {
        Keyed::new(self, (), Ledger::default())
    }
}

/// Finds an item's key and times.
pub trait Locate<T> {
    /// What tells keys apart.
    type Key: Hash + Eq + Clone;

    /// The item's key. An item without one is rejected.
    fn key(&mut self, item: &T) -> Option<impl Borrow<Self::Key>>;

    /// Whether there can be more than one key. If not, the state never expires.
    fn is_keyed(&self) -> bool {
        true
    }

    /// The item's times.
    #[inline]
    fn stamp(&mut self, _item: &T, now: Time) -> Stamp {
        Stamp {
            arrived: now,
            event: None,
        }
    }
}

impl<T> Locate<T> for () {
    type Key = ();

    #[inline]
    fn key(&mut self, _item: &T) -> Option<impl Borrow<()>> {
        Some(())
    }

    fn is_keyed(&self) -> bool {
        false
    }
}

/// Made by [`Rule::by`].
pub struct By<F>(F);

impl<T, K: Hash + Eq + Clone, F: FnMut(&T) -> K> Locate<T> for By<F> {
    type Key = K;

    #[inline]
    fn key(&mut self, item: &T) -> Option<impl Borrow<K>> {
        Some(self.0(item))
    }
}

/// Made by [`Keyed::event_time`].
pub struct EventTime<L, F>(pub(super) L, pub(super) F);

impl<T, L: Locate<T>, F: FnMut(&T) -> Time> Locate<T> for EventTime<L, F> {
    type Key = L::Key;

    #[inline]
    fn key(&mut self, item: &T) -> Option<impl Borrow<L::Key>> {
        self.0.key(item)
    }

    fn is_keyed(&self) -> bool {
        self.0.is_keyed()
    }

    #[inline]
    fn stamp(&mut self, item: &T, now: Time) -> Stamp {
        Stamp {
            arrived: now,
            event: Some(self.1(item)),
        }
    }
}
