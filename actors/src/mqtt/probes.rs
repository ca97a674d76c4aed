//! How far behind the broker a link is, as told by probes that it answers in order.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Probes {
    /// When each probe that is still unanswered was sent.
    unanswered: VecDeque<Instant>,
    /// Whatever is read from now on left the broker after this.
    fresh_as_of: Instant,
}

impl Probes {
    pub(super) fn new() -> Self {
        Self {
            unanswered: VecDeque::new(),
            fresh_as_of: Instant::now(),
        }
    }

    pub(super) fn sent(&mut self) {
        self.unanswered.push_back(Instant::now());
    }

    pub(super) fn answered(&mut self) {
        self.fresh_as_of = self.unanswered.pop_front().unwrap_or_else(Instant::now);
    }

    /// The longest that the next message can have been on its way. Old messages that trickle in
    /// do not shorten it.
    pub(super) fn lag(&self) -> Duration {
        self.fresh_as_of.elapsed()
    }
}
