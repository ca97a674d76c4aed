//! The caps that a pipeline's stages share, and the account of what they hold and lose.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;

use crate::Rejections;

/// Limits on the state of the stages that share a [`Ledger`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caps {
    /// The most keys in any one stage.
    pub keys: usize,
    /// The most items held in windows, over all stages.
    pub held: usize,
    /// Forget a key after this long a silence. If unset, keys are forgotten only to make room.
    pub key_idle: Option<Duration>,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            keys: 10_000,
            held: 1_000_000,
            key_idle: None,
        }
    }
}

/// What stages hold now, and what they could not use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Items lost to a cap or a panic.
    pub dropped: u64,
    /// Items left out because their event time was far from that of their neighbours.
    pub late: u64,
    /// Items that a stage could not judge. The reasons also explain the other counts.
    pub rejected: Rejections,
    /// Values that were unknown in items that went on regardless.
    pub unknown: u64,
    /// Keys with state, summed over the stages.
    pub keys: usize,
    /// Items that windows hold.
    pub held: usize,
}

/// A shared handle on [`Caps`] and [`Usage`].
#[derive(Clone, Debug, Default)]
pub struct Ledger(Arc<Book>);

#[derive(Debug, Default)]
struct Book {
    caps: Caps,
    /// Apart from the rest because it is read for every item.
    held: AtomicUsize,
    usage: Mutex<Usage>,
}

impl Ledger {
    /// An empty account with these limits.
    pub fn new(caps: Caps) -> Self {
        Self(Arc::new(Book {
            caps,
            ..Book::default()
        }))
    }

    /// The account as it stands.
    pub fn usage(&self) -> Usage {
        Usage {
            held: self.0.held.load(Relaxed),
            ..self.edit().clone()
        }
    }

    pub(crate) fn caps(&self) -> &Caps {
        &self.0.caps
    }

    pub(crate) fn edit(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.0.held.load(Relaxed) >= self.0.caps.held
    }

    #[inline]
    pub(crate) fn change_held(&self, before: usize, after: usize) {
        if before != after {
            self.0.held.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    /// Accounts for stages that were thrown away.
    pub(crate) fn forget_state(&self) {
        self.0.held.store(0, Relaxed);
        self.edit().keys = 0;
    }

    #[cold]
    pub(crate) fn count_dropped(&self, reason: &str) {
        self.edit().dropped += 1;
        self.explain(reason);
    }

    /// Counts an item whose reason has been given to [`explain`](Self::explain), if there is one.
    #[cold]
    pub(crate) fn count_rejected(&self) {
        self.edit().rejected.count += 1;
    }

    #[cold]
    pub(crate) fn explain(&self, reason: &str) {
        self.edit().rejected.note(reason);
    }
}
