//! Reaches the partitions of one topic.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use rskafka::BackoffConfig;
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{PartitionClient, UnknownTopicHandling};
use rskafka::client::{ClientBuilder, Credentials, SaslConfig};
use rustls::ClientConfig;
use trundle_analytics::Problem;
use trundle_analytics::config::Names;

use super::{Login, Mechanism};
use crate::tls;

/// The library rides out a change of leader by itself. A longer fault must reach health.
const RETRY: BackoffConfig = BackoffConfig {
    init_backoff: Duration::from_millis(100),
    max_backoff: Duration::from_millis(500),
    base: 2.0,
    deadline: Some(Duration::from_secs(1)),
};
const MAX_RESPONSE: usize = 16 << 20;

pub(super) struct Topic {
    brokers: Vec<String>,
    pub name: String,
    tls: Option<Arc<ClientConfig>>,
    login: Option<SaslConfig>,
}

impl Topic {
    pub fn new(
        Names(brokers): &Names,
        name: &str,
        secure: bool,
        ca_file: Option<&Path>,
        login: Option<&Login>,
    ) -> Result<Self, Problem> {
        let brokers = brokers.iter().flat_map(|list| list.split(','));
        let brokers: Vec<_> = brokers.map(|one| one.trim().to_owned()).collect();
        let fits = |broker: &String| {
            let (host, port) = broker.rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
        };
        if brokers.is_empty() || !brokers.iter().all(fits) {
            return Err(Problem::new(["brokers"], "give each broker as host:port"));
        }
        let tls = (secure || ca_file.is_some()).then(|| tls::client(ca_file, None, None));
        Ok(Self {
            brokers,
            name: name.into(),
            tls: tls.transpose()?,
            login: login.map(Login::sasl).transpose()?,
        })
    }

    pub fn place(&self) -> String {
        format!("{} on {}", self.name, self.brokers.join(","))
    }

    /// A client for each partition, in order. There is at least one.
    pub async fn partitions(&self) -> Result<Vec<PartitionClient>, String> {
        let mut builder = ClientBuilder::new(self.brokers.clone())
            .client_id("trundle")
            .max_message_size(MAX_RESPONSE)
            .backoff_config(RETRY);
        if let Some(tls) = &self.tls {
            builder = builder.tls_config(tls.clone());
        }
        if let Some(login) = &self.login {
            builder = builder.sasl_config(login.clone());
        }
        let client = builder.build().await.map_err(explain)?;
        let topics = client.list_topics().await.map_err(explain)?;
        let topic = topics
            .iter()
            .find(|topic| topic.name == self.name && !topic.partitions.is_empty())
            .ok_or("there is no such topic, or this login may not see it")?;
        let open = |&n| client.partition_client(&self.name, n, UnknownTopicHandling::Error);
        let partitions = try_join_all(topic.partitions.iter().map(open)).await;
        partitions.map_err(explain)
    }
}

impl Login {
    fn sasl(&self) -> Result<SaslConfig, Problem> {
        let password = self.password.read("password");
        let password = password.map_err(|problem| problem.under(["login"]))?;
        let credentials = Credentials::new(self.username.clone(), password.reveal().into());
        Ok(match self.mechanism {
            Mechanism::Plain => SaslConfig::Plain(credentials),
            Mechanism::ScramSha256 => SaslConfig::ScramSha256(credentials),
            Mechanism::ScramSha512 => SaslConfig::ScramSha512(credentials),
        })
    }
}

/// The broker's own verdict, if it gave one.
pub(super) fn verdict(error: &Error) -> Option<ProtocolError> {
    match error {
        Error::ServerError { protocol_error, .. } => Some(*protocol_error),
        _ => None,
    }
}

/// The library wraps each cause in layers that tell only of its retries.
pub(super) fn explain(error: Error) -> String {
    if let Some(verdict) = verdict(&error) {
        return format!("the broker answered {verdict}");
    }
    let text = error.to_string();
    text.rsplit("Source: ").next().unwrap_or(&text).into()
}
