//! The edge to one sink, filled a batch at a time.

use std::collections::VecDeque;
use std::task::Context;

use trundle_streams::ActorPublisher;

use crate::Message;

/// Far more than one turn's records make, unless a step multiplies them by thousands.
const MAX_HELD_BYTES: usize = 32 << 20;
/// For a sink that no source waits for.
const MAX_WAITING: usize = 8192;

/// Roughly the memory that a message takes.
fn weight(message: &Message) -> usize {
    message.payload.len() + 2 * size_of::<Message>()
}

pub(super) struct Outlet {
    edge: ActorPublisher<Message>,
    waiting: VecDeque<Message>,
    waiting_bytes: usize,
    /// Whether a source waits for this sink. If so, only bytes limit what is held.
    pub holds: bool,
}

impl Outlet {
    pub fn new(edge: ActorPublisher<Message>) -> Self {
        Self {
            edge,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            holds: false,
        }
    }

    #[inline]
    pub fn push(&mut self, message: Message) {
        self.waiting_bytes += weight(&message);
        self.waiting.push_back(message);
        while self.waiting_bytes > MAX_HELD_BYTES
            || (!self.holds && self.waiting.len() > MAX_WAITING)
        {
            // The edge makes room by dropping its oldest, and counts that.
            self.pass(1);
        }
    }

    pub fn is_full(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Passes on what it can. If it is still full, the task is woken when there is room.
    pub fn flush(&mut self, cx: &mut Context<'_>) {
        while self.is_full() {
            let all = self.waiting.len();
            match self.edge.room() {
                0 if self.edge.poll_room(cx).is_pending() => return,
                room => self.pass(room.clamp(1, all)),
            }
        }
    }

    /// Passes on everything. The edge counts what it has no room for.
    pub fn let_go(&mut self) {
        self.pass(self.waiting.len());
    }

    fn pass(&mut self, count: usize) {
        let messages = self.waiting.drain(..count);
        (self.edge).push_all(messages.inspect(|sent| self.waiting_bytes -= weight(sent)));
    }
}
