//! A count of refused input that remembers the latest reasons.

use std::collections::VecDeque;

use serde::Serialize;

/// How many inputs were refused, and why the latest few were.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Rejections {
    /// How many in all.
    pub count: u64,
    /// The latest distinct reasons, oldest first.
    pub latest: VecDeque<String>,
}

impl Rejections {
    const KEPT: usize = 8;

    /// Counts one refusal.
    pub fn add(&mut self, reason: &str) {
        self.count += 1;
        self.note(reason);
    }

    /// Remembers a reason without counting a refusal.
    pub(crate) fn note(&mut self, reason: &str) {
        if self.latest.iter().any(|known| known == reason) {
            return;
        }
        if self.latest.len() == Self::KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(reason.to_owned());
    }
}
