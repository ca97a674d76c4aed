//! Appends messages to a topic, keyed by node so that each node's stay together.

use futures::future::try_join_all;
use rskafka::chrono::DateTime;
use rskafka::client::error::ProtocolError::{InvalidRecord, MessageTooLarge, RecordListTooLarge};
use rskafka::client::partition::{Compression, PartitionClient};
use rskafka::record::Record;
use trundle_analytics::Problem;

use super::KafkaSink;
use super::topic::{Topic, explain, verdict};
use crate::connector::delivery::{Deliver, Failure};
use crate::connector::labels::Labelled;
use crate::connector::{Client, Destination};
use crate::{Message, WallTime, stable_hash};

impl KafkaSink {
    pub fn destination(&self) -> Result<Destination, Problem> {
        let (ca_file, login) = (self.ca_file.as_deref(), self.login.as_ref());
        Ok(Destination::new(Producer {
            topic: Topic::new(&self.brokers, &self.topic, self.tls, ca_file, login)?,
            forward: self.forward,
        }))
    }
}

struct Producer {
    topic: Topic,
    forward: bool,
}

impl Client for Producer {
    type Link = Vec<PartitionClient>;

    fn place(&self) -> String {
        self.topic.place()
    }

    async fn connect(&self) -> Result<Self::Link, String> {
        self.topic.partitions().await
    }
}

impl Deliver for Producer {
    async fn send(&self, partitions: &mut Self::Link, batch: &[Message]) -> Result<(), Failure> {
        // Retention goes by this, so the `ts` of a robot with a wrong date must not be used.
        let timestamp = DateTime::from_timestamp_millis(WallTime::now().ms).unwrap_or_default();
        let mut shares = vec![Vec::new(); partitions.len()];
        for message in batch {
            let labelled = Labelled::open(message, self.forward)?;
            let share = stable_hash(&labelled.node) as usize % shares.len();
            shares[share].push(Record {
                value: Some(serde_json::to_vec(&labelled).expect("it is plain JSON")),
                key: Some(labelled.node.into()),
                headers: Default::default(),
                timestamp,
            });
        }
        let appends = partitions.iter().zip(shares);
        let appends = appends.map(|(to, share)| to.produce(share, Compression::NoCompression));
        let appended = try_join_all(appends).await;
        appended.map(drop).map_err(|error| match verdict(&error) {
            Some(InvalidRecord | MessageTooLarge | RecordListTooLarge) => {
                Failure::Refused(explain(error))
            }
            _ => Failure::Down(explain(error)),
        })
    }
}
