//! The one command path: whatever its origin, a command is validated and answered here.

mod actor;
mod estop;
mod language;
mod recent;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::TryFutureExt;
use futures::channel::oneshot;
use serde::Serialize;
use serde_json::{Map, Value};
use trundle_streams::ActorPublisher;

pub use actor::{Commands, CommandsPorts, InjectPanic};
pub use estop::Estop;
pub use language::{
    Command, Deadline, MAX_ID, MAX_PAYLOAD, StreamCommand, is_motion, is_stop, read as read_json,
};
pub(crate) use language::{RULE_COMMANDS, check_rule};
pub use recent::Recent;

/// How many commands may wait for one actor.
pub const QUEUE: usize = 512;

/// Where a command came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Mqtt,
    /// One HTTP request, which has no link to lose.
    Http,
    /// The WebSocket with this number.
    Socket(u64),
    /// A pipeline's rule, which may stop the robot and never move it.
    Pipeline,
}

/// A command as it arrived.
#[derive(Clone)]
pub struct Request {
    pub name: String,
    /// A JSON object of arguments.
    pub payload: Bytes,
    pub origin: Origin,
    pub retained: bool,
}

impl Request {
    /// The reply to a command that is not passed on.
    pub fn refusal(self, why: &str) -> Reply {
        Reply::new(
            language::parse(&self.name, &self.payload).id,
            self.name,
            Err(why.into()),
        )
    }
}

/// What a command came to: members to add to its reply, or the reason for refusing it.
pub type Outcome = Result<Map<String, Value>, String>;

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Arc<str>>,
    pub command: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Reply {
    fn new(id: Option<Arc<str>>, command: String, outcome: Outcome) -> Self {
        let (details, error) = match outcome {
            Ok(details) => (details, None),
            Err(error) => (Map::new(), Some(shortened(error, 4096))),
        };
        Self {
            id,
            command: shortened(command, 64),
            ok: error.is_none(),
            error,
            details,
        }
    }
}

/// Replies are remembered, and may echo whatever was sent.
fn shortened(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)])
}

/// What the Commands actor takes in.
pub enum Input {
    /// With the time at which it was queued.
    Request(Request, Instant, oneshot::Sender<Reply>),
    /// It travels with the requests, so that it cannot overtake a motion that it should end.
    LinkDown(Origin),
}

/// The way in to the Commands actor.
#[derive(Clone)]
pub struct CommandPort(pub ActorPublisher<Input>);

impl CommandPort {
    /// Queues a command at once. The future gives its reply.
    pub fn submit(&self, request: Request) -> impl Future<Output = Reply> + use<> {
        let (answer, reply) = oneshot::channel();
        if language::is_stop(&request.name) || has_room_to_spare(&self.0) {
            self.0
                .push(Input::Request(request.clone(), Instant::now(), answer));
        }
        reply.unwrap_or_else(|_| request.refusal("the node is busy or restarting; send it again"))
    }

    /// Reports that a link is gone, which ends the motion that it ordered.
    pub fn link_down(&self, origin: Origin) {
        self.0.push(Input::LinkDown(origin));
    }
}

/// Part of every command queue is kept for stops, so that no flood can shut them out.
fn has_room_to_spare<T>(queue: &ActorPublisher<T>) -> bool {
    queue.room() > QUEUE / 4
}

/// A validated command on its way to the actor that carries it out.
pub struct Order<T> {
    what: T,
    answer: Option<oneshot::Sender<Outcome>>,
}

/// An order for Analytics, which saves a change unless a pipeline made it.
pub type StreamOrder = Order<(StreamCommand, Origin)>;

impl<T> Order<T> {
    /// An order for which nobody awaits an answer.
    pub fn unanswered(what: T) -> Self {
        Self { what, answer: None }
    }

    /// Like [`obey`](Self::obey), for an order that takes effect at once and is answered later.
    pub fn obey_and_answer_later<F>(self, carry_out: impl FnOnce(T) -> F)
    where
        F: Future<Output = Outcome> + 'static,
    {
        if !self
            .answer
            .as_ref()
            .is_some_and(|answer| answer.is_canceled())
        {
            let (outcome, answer) = (carry_out(self.what), self.answer);
            actix::spawn(async move {
                let outcome = outcome.await;
                answer.map(|answer| answer.send(outcome))
            });
        }
    }

    /// Carries the order out and answers, unless its sender has already reported a timeout.
    pub fn obey(self, carry_out: impl FnOnce(T) -> Outcome) {
        match self.answer {
            Some(answer) if answer.is_canceled() => {}
            Some(answer) => drop(answer.send(carry_out(self.what))),
            None => drop(carry_out(self.what)),
        }
    }
}
