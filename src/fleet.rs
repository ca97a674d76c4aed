//! Commanding and observing nodes through the broker.

pub mod send;
pub mod watch;

use std::future::poll_fn;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde_json::Value;
use trundle_actors::mqtt::{Broker, Connection, LinkEvent, MqttConfig, Session};
use trundle_analytics::check_name;

use crate::config::Config;

/// Which broker to use, and how to log in.
#[derive(Args)]
#[command(next_help_heading = "Broker")]
pub struct BrokerOptions {
    /// Take the broker and login from a node's config, instead of from the options below
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The broker's address; mqtts:// for TLS
    #[arg(
        long,
        short,
        env = "TRUNDLE_MQTT_URL",
        hide_env_values = true,
        default_value = "mqtt://127.0.0.1:1883",
        value_name = "URL"
    )]
    broker: String,
    /// The user to log in as
    #[arg(long)]
    username: Option<String>,
    /// A file that holds the password. TRUNDLE_MQTT_PASSWORD outranks it
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// PEM roots to trust instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl BrokerOptions {
    fn broker(self) -> anyhow::Result<Broker> {
        let Self {
            config,
            broker: url,
            username,
            password_file,
            ca_file,
            cert_file,
            key_file,
        } = self;
        if let Some(path) = config {
            return Config::load(&path)?
                .broker
                .context("the config has no [mqtt] section");
        }
        let config = MqttConfig {
            url,
            username,
            password_file,
            ca_file,
            cert_file,
            key_file,
            ..MqttConfig::default()
        };
        config.broker().map_err(|problem| anyhow!(problem.message))
    }
}

/// A message on `trundle/<node>/<rest>`.
pub struct Heard {
    pub node: String,
    pub rest: String,
    /// Null if the payload is not JSON.
    pub json: Value,
}

/// A client that hears some topics of one node, or of every node.
pub struct Listener {
    pub connection: Connection<()>,
}

impl Listener {
    /// Connects and subscribes, or says why it cannot.
    pub async fn connect(
        broker: Broker,
        node: Option<&str>,
        topics: &[&str],
    ) -> anyhow::Result<Self> {
        node.map_or(Ok(()), check_name)
            .map_err(|why| anyhow!("not a node's id: {why}"))?;
        let session = Session {
            client_id: format!("trundle_cli-{:08x}", fastrand::u32(..)),
            subscriptions: topics
                .iter()
                .map(|rest| format!("trundle/{}/{rest}", node.unwrap_or("+")))
                .collect(),
            ..Session::default()
        };
        let mut connection = Connection::new(broker, session, None);
        loop {
            match poll_fn(|cx| connection.poll(cx)).await {
                LinkEvent::Up => return Ok(Self { connection }),
                LinkEvent::Down(why) => bail!(why),
                _ => {}
            }
        }
    }

    /// The next message. After an error, another call reconnects. It is safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Heard> {
        loop {
            match poll_fn(|cx| self.connection.poll(cx)).await {
                LinkEvent::Message(message) => {
                    let topic = String::from_utf8_lossy(&message.topic);
                    if let [_, node, rest] = topic.splitn(3, '/').collect::<Vec<_>>()[..] {
                        let json = serde_json::from_slice(&message.payload).unwrap_or_default();
                        return Ok(Heard {
                            node: node.into(),
                            rest: rest.into(),
                            json,
                        });
                    }
                }
                LinkEvent::Down(why) => bail!(why),
                LinkEvent::Verdict((), Err(why)) => bail!("the broker refused the command: {why}"),
                LinkEvent::Up | LinkEvent::Verdict(..) | LinkEvent::Progress => {}
            }
        }
    }
}
