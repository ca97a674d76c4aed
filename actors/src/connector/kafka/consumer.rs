//! Reads every partition of a topic, and keeps its place in a file.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use futures::future::try_join_all;
use rskafka::client::error::ProtocolError;
use rskafka::client::partition::{OffsetAt, PartitionClient};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};
use trundle_analytics::Problem;

use super::topic::{Topic, explain, verdict};
use super::{KafkaSource, Start};
use crate::connector::intake::Fetch;
use crate::connector::{Client, in_time};
use crate::monitor::lock;

const VERSION: u32 = 1;
/// Both are shared among the partitions, whose requests a broker answers one after another.
const FETCH_BYTES: i32 = 1 << 20;
const WAIT_MS: i32 = 400;
/// A place is saved only when it is this old: by then the outbox has what came before it.
const SAVE_AFTER: Duration = Duration::from_secs(1);
const FIND_NEW_PARTITIONS: Duration = Duration::from_secs(60);

impl KafkaSource {
    /// `bookmark` is the file that keeps the source's place.
    pub(super) fn client(&self, bookmark: PathBuf) -> Result<impl Fetch + use<>, Problem> {
        let (ca_file, login) = (self.ca_file.as_deref(), self.login.as_ref());
        Ok(Consumer {
            topic: Topic::new(&self.brokers, &self.topic, self.tls, ca_file, login)?,
            start: self.start,
            file: bookmark,
            offsets: Mutex::default(),
        })
    }
}

/// The next offset to read in each partition.
type Offsets = BTreeMap<i32, i64>;

#[derive(Deserialize, Serialize)]
struct Bookmark {
    version: u32,
    topic: String,
    offsets: Offsets,
}

struct Consumer {
    topic: Topic,
    start: Start,
    file: PathBuf,
    /// Up to where records have been passed on. It outlives a link.
    offsets: Mutex<Offsets>,
}

struct Reading {
    partitions: Vec<PartitionClient>,
    since: Instant,
    offsets: Offsets,
    is_busy: bool,
    ripening: (Offsets, Instant),
    saved: Offsets,
}

impl Consumer {
    /// Does something to the file, away from the thread that runs pipelines.
    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let file = self.file.clone();
        let done = spawn_blocking(move || work(&file)).await;
        done.unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error| format!("{}: {error}", self.file.display()))
    }

    async fn load(&self) -> Result<Offsets, String> {
        let bookmark = self.with_file(|file| match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            json => match serde_json::from_slice::<Bookmark>(&json?) {
                Ok(bookmark) if bookmark.version == VERSION => Ok(Some(bookmark)),
                _ => Err(io::Error::other("not a bookmark; remove it to start anew")),
            },
        });
        let bookmark = bookmark.await?.filter(|it| it.topic == self.topic.name);
        Ok(bookmark.map(|it| it.offsets).unwrap_or_default())
    }

    async fn save(&self, reading: &mut Reading) -> Result<(), String> {
        let now = (reading.offsets.clone(), Instant::now());
        let (offsets, _) = std::mem::replace(&mut reading.ripening, now);
        if offsets != reading.saved {
            let json = serde_json::to_vec(&Bookmark {
                version: VERSION,
                topic: self.topic.name.clone(),
                offsets: offsets.clone(),
            });
            self.with_file(|file| crate::replace_file(file, &json?))
                .await?;
            reading.saved = offsets;
        }
        Ok(())
    }

    /// Some records of one partition, and the offset that follows them.
    async fn read(
        &self,
        reading: &Reading,
        from: &PartitionClient,
    ) -> Result<(Vec<Bytes>, i64), String> {
        let (offset, count) = (reading.offsets[&from.partition()], reading.partitions.len());
        let wait = if reading.is_busy { 0 } else { WAIT_MS };
        let sizes = 1..(FETCH_BYTES / count as i32).max(2);
        match from.fetch_records(offset, sizes, wait / count as i32).await {
            Ok((records, _)) => {
                let next = records.last().map_or(offset, |last| last.offset + 1);
                let values = records.into_iter().filter_map(|one| one.record.value);
                Ok((values.map(Bytes::from).collect(), next))
            }
            Err(error) if verdict(&error) == Some(ProtocolError::OffsetOutOfRange) => {
                let first = from.get_offset(OffsetAt::Earliest).await.map_err(explain)?;
                let partition = from.partition();
                // The next link goes on from there. As a failure, the loss reaches log and events.
                lock(&self.offsets).insert(partition, first);
                Err(format!(
                    "offset {offset} of partition {partition} is gone, so reading goes on from {first}"
                ))
            }
            Err(error) => Err(explain(error)),
        }
    }
}

impl Client for Consumer {
    type Link = Reading;

    fn place(&self) -> String {
        self.topic.place()
    }

    async fn connect(&self) -> Result<Reading, String> {
        let partitions = self.topic.partitions().await?;
        let saved = self.load().await?;
        let mut offsets = saved.clone();
        offsets.extend(lock(&self.offsets).iter());
        // All that is in a partition which was added later is new.
        let start = match self.start {
            Start::Latest if offsets.is_empty() => OffsetAt::Latest,
            _ => OffsetAt::Earliest,
        };
        for partition in &partitions {
            if let Entry::Vacant(unread) = offsets.entry(partition.partition()) {
                unread.insert(partition.get_offset(start).await.map_err(explain)?);
            }
        }
        Ok(Reading {
            partitions,
            since: Instant::now(),
            is_busy: true,
            ripening: (offsets.clone(), Instant::now()),
            offsets,
            saved,
        })
    }
}

impl Fetch for Consumer {
    async fn fetch(&self, reading: &mut Reading) -> Result<Vec<Bytes>, String> {
        lock(&self.offsets).clone_from(&reading.offsets);
        if reading.ripening.1.elapsed() >= SAVE_AFTER {
            self.save(reading).await?;
        }
        if reading.since.elapsed() >= FIND_NEW_PARTITIONS {
            *reading = in_time(self.connect()).await?;
        }
        let began = Instant::now();
        let reads = try_join_all(reading.partitions.iter().map(|one| self.read(reading, one)));
        let reads = in_time(reads).await?;
        let mut payloads = Vec::new();
        for (partition, (more, next)) in reading.partitions.iter().zip(reads) {
            reading.offsets.insert(partition.partition(), next);
            payloads.extend(more);
        }
        // A transaction's marker at the end of a partition makes the broker answer at once.
        if payloads.is_empty() && !reading.is_busy {
            sleep_until(began + Duration::from_millis(100)).await;
        }
        reading.is_busy = !payloads.is_empty();
        Ok(payloads)
    }
}
