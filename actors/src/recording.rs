//! Recordings: what the node heard and did, in MCAP files from which a run can be replayed.

mod actor;
mod folder;
mod format;
mod journal;
mod reader;
mod tape;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

pub use actor::{Recorder, RecorderPorts};
pub use folder::Folder;
pub use format::{Header, Part, Plain, Step};
pub use journal::{Entry, Journal, Journaled};
pub use reader::{Item, Reader};
pub use tape::{Note, PipelineState, Tape};
pub use writer::Writer;

/// The `[recording]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RecordingConfig {
    /// Whether to record from the start.
    pub enabled: bool,
    /// By default, `recordings` in the state folder.
    pub dir: Option<PathBuf>,
    /// The oldest files are deleted to keep all of them within this.
    #[schemars(with = "String")]
    pub max_size: ByteSize,
}

impl RecordingConfig {
    pub const LEAST_SIZE: ByteSize = ByteSize::mb(1);
}

impl Default for RecordingConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            dir: None,
            max_size: ByteSize::mb(500),
        }
    }
}

/// Tells every thread whether recording is on, and in which take. Clones share it.
#[derive(Clone, Default)]
pub struct Switch(Arc<AtomicU32>);

/// The count of takes is kept above this bit.
const ON: u32 = 1;

impl Switch {
    pub fn turn_on(&self) {
        self.retake();
        self.0.fetch_or(ON, Relaxed);
    }

    /// Has the control logic describe itself again.
    pub fn retake(&self) {
        self.0.fetch_add(2 * ON, Relaxed);
    }

    fn turn_off(&self) {
        self.0.fetch_and(!ON, Relaxed);
    }

    #[inline]
    fn take(&self) -> Option<u32> {
        Some(self.0.load(Relaxed)).filter(|take| take & ON != 0)
    }
}
