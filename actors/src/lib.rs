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

/// A power cut leaves the old content or the new.
fn replace_file(path: &std::path::Path, content: &[u8]) -> std::io::Result<()> {
    use std::fs::{self, File};
    let (folder, draft) = (path.with_file_name("."), path.with_added_extension("new"));
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&draft, content)?;
    File::open(&draft)?.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}
