//! A pipeline's counters.

use std::time::Duration;

use serde::Serialize;

use crate::{Record, Rejections};

/// What a pipeline has done since it was deployed, and what it holds now.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PipelineStats {
    /// The streams it reads, joined ones included.
    pub inputs: Vec<String>,
    /// The streams that its `split` steps write.
    pub branches: Vec<String>,
    /// Its period, if it has one.
    #[serde(with = "humantime_serde")]
    pub period: Option<Duration>,
    /// Whether it is paused.
    pub paused: bool,
    /// Records offered to it, paused or not.
    pub records_in: u64,
    /// Records it passed on.
    pub records_out: u64,
    /// The size of `records_in` as JSON, estimated from a sample of them.
    pub bytes_in: u64,
    /// The size of `records_out` as JSON, estimated from a sample of them.
    pub bytes_out: u64,
    /// Records lost to a cap or a panic.
    pub dropped: u64,
    /// Records left out because their event time was too far from their neighbours'.
    pub late: u64,
    /// Records that a step could not judge. The reasons also explain the other counts.
    pub rejected: Rejections,
    /// Values that were unknown in records that went on regardless.
    pub unknown: u64,
    /// For each field that its steps name and that has never appeared, a message with those that do.
    pub missing: Vec<String>,
    /// Keys that it keeps state for.
    pub keys: usize,
    /// Records that its windows hold.
    pub held: usize,
    /// How often it panicked and was rebuilt.
    pub panics: u64,
}

/// Counts records and their bytes. Writing every record out would cost more than most pipelines.
#[derive(Default)]
pub(super) struct Meter {
    pub records: u64,
    pub bytes: u64,
    size: u64,
    /// The number of the next record to measure.
    next: u64,
    json: Vec<u8>,
}

impl Meter {
    /// A prime, so that streams which take turns are all sampled.
    const EVERY: u64 = 251;

    #[inline]
    pub fn count(&mut self, record: &Record) {
        if self.records == self.next {
            self.measure(record);
        }
        self.records += 1;
        self.bytes += self.size;
    }

    #[cold]
    fn measure(&mut self, record: &Record) {
        self.json.clear();
        record.write_json(&mut self.json);
        self.size = self.json.len() as u64;
        self.next += if self.records < Self::EVERY {
            1
        } else {
            Self::EVERY
        };
    }
}
