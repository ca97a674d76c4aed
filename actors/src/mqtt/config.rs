//! The `[mqtt]` table, and the broker that it names.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;
use url::{Host, Url};

use crate::{Secret, tls};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MqttConfig {
    pub url: String,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    /// The roots to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// How long the broker may leave a robot unanswered before the link counts as down.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub link_timeout: Duration,
}

impl Default for MqttConfig {
    fn default() -> Self {
        Self {
            url: "mqtt://127.0.0.1:1883".into(),
            username: None,
            password_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            link_timeout: Duration::from_secs(2),
        }
    }
}

/// Everything needed to reach a broker. It displays as an address, without secrets.
#[derive(Clone, Debug)]
pub struct Broker {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) login: Option<(String, Secret)>,
    pub(super) link_timeout: Duration,
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "mqtts" } else { "mqtt" };
        write!(f, "{scheme}://{}:{}", self.host, self.port)
    }
}

fn problem(key: &str, message: impl fmt::Display) -> Problem {
    Problem::new(["mqtt", key], message)
}

impl MqttConfig {
    /// Checks the table, and reads the files and environment variables that complete it.
    pub fn broker(&self) -> Result<Broker, Problem> {
        const FORM: &str = "the url must look like mqtt://host:1883 or mqtts://host:8883";
        let url =
            Url::parse(&self.url).map_err(|error| problem("url", format!("{FORM}: {error}")))?;
        let secure = match url.scheme() {
            "mqtt" => false,
            "mqtts" => true,
            _ => return Err(problem("url", FORM)),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(problem(
                "url",
                "give the login as `username` and `password_file`, not in the url",
            ));
        }
        let host = match url.host().ok_or_else(|| problem("url", FORM))? {
            Host::Ipv6(address) => format!("[{address}]"),
            host => host.to_string(),
        };
        if !secure
            && (self.ca_file.is_some() || self.cert_file.is_some() || self.key_file.is_some())
        {
            return Err(problem(
                "url",
                "certificates are given, so the url must begin with mqtts://",
            ));
        }
        if !(0.2..=60.0).contains(&self.link_timeout.as_secs_f64()) {
            return Err(problem(
                "link_timeout",
                "link_timeout must be from 200ms to 60s",
            ));
        }
        Ok(Broker {
            host,
            port: url.port().unwrap_or(if secure { 8883 } else { 1883 }),
            tls: secure.then(|| self.tls()).transpose()?,
            login: self.login()?,
            link_timeout: self.link_timeout,
        })
    }

    fn login(&self) -> Result<Option<(String, Secret)>, Problem> {
        let username = std::env::var("TRUNDLE_MQTT_USERNAME")
            .ok()
            .or(self.username.clone());
        let password = Secret::find("TRUNDLE_MQTT_PASSWORD", self.password_file.as_deref())
            .map_err(|error| problem("password_file", format!("cannot read the file: {error}")))?;
        match (username, password) {
            (Some(username), password) => {
                Ok(Some((username, password.unwrap_or(String::new().into()))))
            }
            (None, Some(_)) => Err(problem("password_file", "a password needs a `username`")),
            (None, None) => Ok(None),
        }
    }

    fn tls(&self) -> Result<Arc<ClientConfig>, Problem> {
        let [ca, cert, key] =
            [&self.ca_file, &self.cert_file, &self.key_file].map(Option::as_deref);
        tls::client(ca, cert, key).map_err(|problem| problem.under(["mqtt"]))
    }
}
