//! The replies to recent command ids, so that a repeated command does not run twice.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::future::{LocalBoxFuture, Shared};

use super::Reply;

const KEPT: usize = 1024;

/// A reply that may not be known yet, and that any number of repeats can wait for.
pub(super) type PendingReply = Shared<LocalBoxFuture<'static, Reply>>;

/// The latest ids. The wiring keeps it, so that a restart does not forget them.
#[derive(Default)]
pub struct Recent {
    replies: HashMap<Arc<str>, PendingReply>,
    oldest_first: VecDeque<Arc<str>>,
}

impl Recent {
    pub(super) fn get(&self, id: &str) -> Option<PendingReply> {
        self.replies.get(id).cloned()
    }

    pub(super) fn insert(&mut self, id: Arc<str>, reply: PendingReply) {
        if self.replies.insert(id.clone(), reply).is_none() {
            self.oldest_first.push_back(id);
        }
        if self.oldest_first.len() > KEPT
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.replies.remove(&oldest);
        }
    }
}
