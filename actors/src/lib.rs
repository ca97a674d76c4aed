//! The actors of a Trundle node: thin shells that own the I/O around logic that has none.
//!
//! Each actor is built from its ports, which are edges and whatever else must outlive a restart.
//! The wiring owns the ports and builds the actor from them again after a panic.

pub mod analytics;
pub mod command;
pub mod connector;
pub mod control;
mod envelope;
mod identity;
pub mod imu;
pub mod monitor;
pub mod mqtt;
pub mod outbox;
pub mod pi;
pub mod recording;
mod secret;
pub mod serial;
pub mod sink;
pub mod sound;
pub mod source;
mod suggest;
mod tls;

pub use envelope::{Envelope, Message};
pub use identity::{Identity, WallTime};
pub use secret::Secret;
pub use suggest::with_suggestion;

/// A hash (FNV-1a) that is the same in every release, for choices that must outlive one.
fn stable_hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
