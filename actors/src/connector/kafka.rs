//! Kafka topics. The settings are always known, so that an error can name the feature.

#[cfg(feature = "kafka")]
mod consumer;
#[cfg(feature = "kafka")]
mod producer;
#[cfg(feature = "kafka")]
mod topic;

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trundle_analytics::Problem;
use trundle_analytics::config::Names;
use trundle_analytics::text::Format;

use super::address::Kept;
use crate::mqtt::Broker;
use crate::source::{Input, Intake, Kind, Nature, format_of_messages};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaSource {
    pub brokers: Names,
    pub topic: String,
    #[serde(default)]
    pub tls: bool,
    pub ca_file: Option<PathBuf>,
    pub login: Option<Login>,
    #[serde(default)]
    pub start: Start,
    pub format: Option<Format>,
    #[serde(default)]
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaSink {
    pub brokers: Names,
    pub topic: String,
    #[serde(default)]
    pub tls: bool,
    pub ca_file: Option<PathBuf>,
    pub login: Option<Login>,
    #[serde(default)]
    pub forward: bool,
}

/// Where to begin in a topic that this node has never read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
}

/// A SASL login.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub username: String,
    pub password: Kept,
    #[serde(default)]
    pub mechanism: Mechanism,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Mechanism {
    #[default]
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

impl Kind for KafkaSource {
    fn nature(&self) -> Nature {
        Nature {
            patience: Duration::MAX,
            ..Nature::live("kafka")
        }
    }

    fn format(&self) -> (Format, &[String]) {
        format_of_messages(self.format, &self.columns)
    }

    fn check(&self, _: Option<&Broker>) -> Result<(), Problem> {
        #[cfg(not(feature = "kafka"))]
        return Err(super::not_built("kafka"));
        #[cfg(feature = "kafka")]
        self.client(PathBuf::new()).map(drop)
    }

    #[cfg(feature = "kafka")]
    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        let bookmark = format!("kafka/{}.json", intake.feed.name());
        super::intake::streamed(self.client(intake.state_dir.join(bookmark)), intake)
    }

    #[cfg(not(feature = "kafka"))]
    fn open(&self, _: &Intake) -> Box<dyn Input> {
        unreachable!("its check has failed")
    }
}

#[cfg(not(feature = "kafka"))]
impl KafkaSink {
    pub fn destination(&self) -> Result<super::Destination, Problem> {
        Err(super::not_built("kafka"))
    }
}
