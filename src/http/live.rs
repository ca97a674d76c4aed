//! What every client of live data has: a seat, and queues that keep only the newest.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use trundle_actors::WallTime;
use trundle_actors::analytics::Tapped;
use trundle_actors::monitor::{Counter, Gauge, Monitor};
use trundle_streams::{ActorPublisher, ActorSubscriber, Overflow, RequestStrategy, edge};

use super::{Ports, refusal};

/// Well below the limit on connections, which leaves room for an emergency stop and for /health.
const MAX_CLIENTS: usize = 64;
/// A batch takes no more records once it is this large.
const BATCH_BYTES: usize = 128 << 10;

/// The places for WebSockets, streams as JSON lines and downloads.
pub struct Seats {
    free: Arc<Semaphore>,
    taken: Gauge,
}

pub struct Seat {
    _permit: OwnedSemaphorePermit,
    taken: Gauge,
}

impl Seats {
    pub fn new(monitor: &Monitor) -> Self {
        Self {
            free: Arc::new(Semaphore::new(MAX_CLIENTS)),
            taken: monitor.gauge("http_clients", "Clients of live data", &[]),
        }
    }

    pub fn take(&self) -> Option<Seat> {
        let _permit = self.free.clone().try_acquire_owned().ok()?;
        let taken = self.taken.clone();
        taken.inc();
        Some(Seat { _permit, taken })
    }

    pub fn refuse() -> HttpResponse {
        let why = format!("{MAX_CLIENTS} clients are watching already, which is the limit");
        refusal(StatusCode::SERVICE_UNAVAILABLE, &why)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.taken.dec();
    }
}

/// A queue that drops its oldest element rather than make the sender wait.
pub struct Newest<T> {
    pub sender: ActorPublisher<T>,
    queue: ActorSubscriber<T>,
    taken: VecDeque<T>,
    capacity: usize,
    dropped: u64,
}

impl<T: Send + 'static> Newest<T> {
    pub fn new(capacity: usize) -> Self {
        let (sender, queue) = edge(capacity, Overflow::DropOldest, RequestStrategy::OneByOne);
        Self {
            sender,
            queue,
            taken: VecDeque::new(),
            capacity,
            dropped: 0,
        }
    }

    /// Waits for an element. False if there will never be one.
    pub async fn wait(&mut self) -> bool {
        self.taken
            .extend(self.queue.next().await.and_then(Result::ok));
        !self.taken.is_empty()
    }

    /// What is waiting, oldest first, and how many were dropped before it.
    pub fn take(&mut self) -> (VecDeque<T>, u64) {
        let waiting = std::iter::from_fn(|| self.queue.try_next());
        self.taken.extend(waiting.take(self.capacity + 1));
        let dropped = self.sender.stats().dropped;
        let mut lost = dropped - std::mem::replace(&mut self.dropped, dropped);
        // The first was handed over before the drops, so it is older than they were.
        if lost > 0 && self.taken.len() > 1 {
            self.taken.pop_front();
            lost += 1;
        }
        (std::mem::take(&mut self.taken), lost)
    }
}

pub fn skipped_total(monitor: &Monitor) -> Counter {
    monitor.counter(
        "http_skipped",
        "Records and events that a client was too slow for",
        &[],
    )
}

/// One client's view of one stream.
pub struct Watch {
    pub records: Newest<Tapped>,
    monitor: Monitor,
    /// Not for a client that asked for the newest record alone.
    skipped: Option<Counter>,
}

impl Watch {
    /// Keeps up to `capacity` records. With 1, the others are not wanted and do not count as lost.
    pub fn open(ports: &Ports, stream: &str, capacity: usize) -> Result<Self, String> {
        let records = Newest::new(capacity);
        ports.taps.open(stream, records.sender.clone())?;
        let monitor = ports.monitor.clone();
        let skipped = (capacity > 1).then(|| skipped_total(&monitor));
        Ok(Self {
            records,
            monitor,
            skipped,
        })
    }

    /// The waiting records as JSON objects, oldest first. The first tells of any that were skipped.
    pub fn batch(&mut self) -> Vec<Vec<u8>> {
        let (mut records, mut skipped) = self.records.take();
        if self.skipped.is_none() {
            records.drain(..records.len().saturating_sub(1));
        }
        let started = WallTime::now().ms - self.monitor.identity().uptime_ms() as i64;
        let (mut batch, mut size) = (Vec::new(), 0);
        while let Some(Tapped { record, .. }) = records.pop_back() {
            let uptime = record.time().as_nanos() / 1_000_000;
            let ts = started + uptime;
            let mut json = format!(r#"{{"ts":{ts},"uptime_ms":{uptime},"data":"#).into_bytes();
            record.write_json(&mut json);
            size += json.len();
            if size > BATCH_BYTES {
                skipped += records.drain(..).len() as u64;
            }
            if let Some(total) = self
                .skipped
                .as_ref()
                .filter(|_| records.is_empty() && skipped > 0)
            {
                total.inc_by(skipped);
                write!(json, r#","skipped":{skipped}"#).expect("a Vec takes any write");
            }
            json.push(b'}');
            batch.push(json);
        }
        batch.reverse();
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_reader_gets_an_unbroken_run_of_the_newest_and_a_count_of_the_rest() {
        let mut queue = Newest::new(4);
        for (sent, kept, lost) in [
            (0..3, 0..3, 0),
            (3..100, 96..100, 93),
            (100..102, 100..102, 0),
        ] {
            queue.sender.push_all(sent);
            assert_eq!(queue.take(), (kept.collect(), lost));
        }
    }
}
