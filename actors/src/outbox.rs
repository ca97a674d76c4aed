//! Keeps messages until their sink acknowledges them: in memory at first, then in SQLite.
//!
//! Each sink has a [`Lane`] on its own thread. All lanes share one file, which the [`Outbox`]
//! actor owns on a thread that may block.

mod actor;
mod lane;
mod queue;
mod store;
#[cfg(test)]
mod tests;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

pub use actor::{Job, Outbox, OutboxPorts, backlog};
pub use lane::{Lane, Lanes};
pub use queue::Ticket;
pub use store::Store;

use crate::Message;

/// The `[outbox]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OutboxConfig {
    /// Past this much waiting on disk, the oldest messages are dropped.
    #[schemars(with = "String")]
    pub max_size: ByteSize,
}

impl Default for OutboxConfig {
    fn default() -> Self {
        Self {
            max_size: ByteSize::mb(500),
        }
    }
}

/// Orders messages across lanes. This run's count up from zero; earlier runs' are negative.
type Id = i64;

/// What a lane asks of the disk, done in one visit.
#[derive(Clone, Debug, Default)]
struct Errand {
    save: Vec<(Id, Message)>,
    delete: Vec<Id>,
    /// Reads a page of messages with ids above the first and up to the second.
    load: Option<(Id, Id)>,
}

/// How an [`Errand`] went.
#[derive(Debug, Default)]
struct Done {
    /// Whether `save` and `delete` are on disk. If not, neither happened.
    written: bool,
    /// The page, and the id up to which it covers the range, unless reading failed.
    loaded: Option<(Vec<(Id, Message)>, Id)>,
}
