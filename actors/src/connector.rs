//! Sources and sinks that talk to servers other than the broker, and Home Assistant.
//!
//! Each kind is a small [`Client`]. Retrying, batching and health are written once, in `delivery`
//! for sinks and in `intake` for sources.

mod address;
mod delivery;
mod endpoint;
mod home_assistant;
mod http;
mod intake;
mod kafka;
mod labels;
mod postgres;
mod sqlite;
mod table;
mod websocket;

use std::error::Error;
use std::time::Duration;

use trundle_streams::Backoff;

pub use delivery::{Connector, ConnectorPorts, Destination};
pub use home_assistant::{Entity, HomeAssistant, HomeAssistantPorts, HomeAssistantSink};
pub use http::{HttpSink, HttpSource};
pub use kafka::{KafkaSink, KafkaSource};
pub use postgres::PostgresSink;
pub use sqlite::SqliteSink;
pub use websocket::{WebSocketSink, WebSocketSource};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
const ANSWER_WITHIN: Duration = Duration::from_secs(15);

/// The way to one server. It never blocks its thread, and its errors hold no secrets.
trait Client: Send + Sync + 'static {
    /// One connection. It is dropped after any failure.
    type Link;

    /// What health calls the server.
    fn place(&self) -> String;

    async fn connect(&self) -> Result<Self::Link, String>;
}

/// Gives up on a server that does not answer.
async fn in_time<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let late = |_| Err(format!("no answer within {ANSWER_WITHIN:?}").into());
    let done = tokio::time::timeout(ANSWER_WITHIN, work).await;
    done.unwrap_or_else(late)
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}

#[cfg(not(all(feature = "kafka", feature = "postgres")))]
fn not_built(feature: &str) -> trundle_analytics::Problem {
    let why = format!(
        "this binary was built without {feature}; build one with `cargo build --release --features {feature}`"
    );
    trundle_analytics::Problem::new([""; 0], why)
}
