//! What joins a source to Analytics: records one way, and the pace the other.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use futures::task::AtomicWaker;
use tokio::sync::watch;
use trundle_analytics::{Record, Rejections};
use trundle_streams::{ActorPublisher, ActorSubscriber, Overflow};

use crate::monitor::{Monitor, lock};

const RECORDS: usize = 512;

/// What Analytics must know of a source.
#[derive(Clone, Copy, Debug)]
pub struct Nature {
    /// Its key in the config, such as `serial`.
    pub kind: &'static str,
    /// How often it is polled, if it is.
    pub period: Option<Duration>,
    /// How long it may be held back for a full sink. [`Duration::MAX`] also makes a pause lossless.
    pub patience: Duration,
    /// Whether it runs only while a pipeline or a tap reads it.
    pub on_demand: bool,
}

impl Nature {
    /// A source that sends when it likes, and cannot be slowed.
    pub const fn live(kind: &'static str) -> Self {
        Self {
            kind,
            period: None,
            patience: Duration::ZERO,
            on_demand: false,
        }
    }

    /// A source that is asked once in each period.
    pub const fn polled(kind: &'static str, period: Duration) -> Self {
        Self {
            period: Some(period),
            ..Self::live(kind)
        }
    }
}

/// How commands want a source to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// How often to poll, for a source that is polled.
    pub period: Option<Duration>,
    /// False while it is paused, or runs on demand and has no reader.
    pub running: bool,
}

/// A source's end. It may be used on any thread, and clones share it.
#[derive(Clone)]
pub struct Feed(Arc<Shared>);

struct Shared {
    name: String,
    actor: String,
    nature: Nature,
    records: ActorPublisher<Record>,
    pace: watch::Sender<Pace>,
    bytes: AtomicU64,
    rejected: Mutex<Rejections>,
    /// Input that makes no record must still reach the metrics.
    newly_rejected: AtomicBool,
    analytics: AtomicWaker,
}

/// Analytics' end.
#[derive(Clone)]
pub struct Inlet {
    pub feed: Feed,
    pub(crate) records: ActorSubscriber<Record>,
}

impl Inlet {
    /// The stream `name`, with a counted edge from `actor` to Analytics.
    pub fn new(name: &str, actor: &str, nature: Nature, monitor: &Monitor) -> Self {
        let edge = monitor.edge(actor, "Analytics", RECORDS, Overflow::Backpressure);
        let feed = Feed(Arc::new(Shared {
            name: name.into(),
            actor: actor.into(),
            nature,
            records: edge.outlet,
            // Analytics starts it, unless a saved command says otherwise.
            pace: watch::Sender::new(Pace {
                period: nature.period,
                running: false,
            }),
            bytes: AtomicU64::new(0),
            rejected: Mutex::default(),
            newly_rejected: AtomicBool::new(false),
            analytics: AtomicWaker::new(),
        }));
        Self {
            feed,
            records: edge.inlet,
        }
    }
}

impl Feed {
    /// The stream's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name of the actor that feeds it.
    pub fn actor(&self) -> &str {
        &self.0.actor
    }

    /// The edge to Analytics. A record pushed without room is dropped and counted.
    pub fn records(&self) -> &ActorPublisher<Record> {
        &self.0.records
    }

    /// The pace, now and as it changes.
    pub fn pace(&self) -> watch::Receiver<Pace> {
        self.0.pace.subscribe()
    }

    /// Counts bytes of input.
    pub fn count_bytes(&self, bytes: usize) {
        self.0.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Counts input that was not a reading, and keeps the reason for `streams`.
    pub fn reject(&self, reason: &str) {
        lock(&self.0.rejected).add(reason);
        self.tell_of_rejection();
    }

    fn tell_of_rejection(&self) {
        self.0.newly_rejected.store(true, Ordering::Release);
        self.0.analytics.wake();
    }

    /// Whether input has been rejected since the last call. The next rejection wakes `waker`.
    pub(crate) fn has_rejected(&self, waker: &Waker) -> bool {
        self.0.analytics.register(waker);
        self.0.newly_rejected.swap(false, Ordering::AcqRel)
    }

    /// Takes over the newest `count` rejections of a decoder.
    pub(super) fn adopt(&self, count: u64, from: &Rejections) {
        let rejected = &mut *lock(&self.0.rejected);
        let total = rejected.count + count;
        let older = from.latest.len().saturating_sub(count as usize);
        (from.latest.iter().skip(older)).for_each(|reason| rejected.add(reason));
        rejected.count = total;
        self.tell_of_rejection();
    }

    pub(crate) fn nature(&self) -> Nature {
        self.0.nature
    }

    pub(crate) fn set_pace(&self, pace: Pace) {
        (self.0.pace).send_if_modified(|old| std::mem::replace(old, pace) != pace);
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn rejected(&self) -> Rejections {
        lock(&self.0.rejected).clone()
    }
}
