//! Where a connector goes, and the secrets that get it in.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use trundle_analytics::Problem;
use url::Url;

use crate::{Secret, tls};

/// Where a secret is kept: `{ file = "…" }` or `{ env = "…" }`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
// Untagged, because serde's usual message would quote a secret that was written in its place.
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"a secret does not belong in the config; give { file = "PATH" } or { env = "NAME" }"#
)]
pub enum Kept {
    File { file: PathBuf },
    Env { env: String },
}

impl Kept {
    /// `key` is where a problem is shown.
    pub(super) fn read(&self, key: &str) -> Result<Secret, Problem> {
        match self {
            Self::File { file } => Secret::read(file)
                .map_err(|error| format!("cannot read {}: {error}", file.display())),
            Self::Env { env } => env::var(env)
                .map(Secret::from)
                .map_err(|_| format!("the environment variable {env} is not set")),
        }
        .map_err(|why| Problem::new([key], why))
    }
}

/// Text that may hold a secret, so that it is never shown even if it is written in the config.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"give text, { file = "PATH" } or { env = "NAME" }"#
)]
pub enum Private {
    Written(#[serde(serialize_with = "origin_only")] Secret),
    Kept(Kept),
}

/// Webhooks carry their tokens in the path as well as in the query.
fn origin_only<S: Serializer>(text: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    let url = Url::parse(text.reveal()).ok().filter(Url::has_host);
    serializer.serialize_str(&url.as_ref().map_or("***".into(), origin))
}

fn origin(url: &Url) -> String {
    let port = url.port().map_or(String::new(), |port| format!(":{port}"));
    format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or(""))
}

impl Private {
    pub(super) fn read(&self, key: &str) -> Result<Secret, Problem> {
        match self {
            Self::Written(text) => Ok(text.clone()),
            Self::Kept(kept) => kept.read(key),
        }
    }

    /// The value of the key `url`.
    pub(super) fn url(&self, schemes: [&str; 2]) -> Result<Url, Problem> {
        let [one, other] = schemes;
        let form = format!("the url must begin with {one}://host or {other}://host");
        let why = match Url::parse(self.read("url")?.reveal()) {
            Err(error) => format!("{form}: {error}"),
            Ok(url) if !schemes.contains(&url.scheme()) || !url.has_host() => form,
            Ok(url) if url.password().is_some() && matches!(self, Self::Written(_)) => {
                r#"a password does not belong in the config; give the url as { file = "PATH" } or { env = "NAME" }"#.into()
            }
            Ok(url) => return Ok(url),
        };
        Err(Problem::new(["url"], why))
    }
}

/// A part of a URL as it was before it was escaped.
pub(super) fn unescaped(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into()
}

/// A connection, with or without TLS.
pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

/// A server. It displays without secrets.
#[derive(Clone)]
pub(super) struct Address {
    shown: String,
    host: String,
    port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Address {
    pub fn new(
        url: &Url,
        usual_port: u16,
        secure: bool,
        ca_file: Option<&Path>,
    ) -> Result<Self, Problem> {
        if ca_file.is_some() && !secure {
            let why = "a root certificate is given, but the url does not ask for TLS";
            return Err(Problem::new(["ca_file"], why));
        }
        let tls = secure.then(|| tls::client(ca_file, None, None));
        Ok(Self {
            shown: origin(url),
            host: url.host_str().unwrap_or("").replace(['[', ']'], ""),
            port: url.port().unwrap_or(usual_port),
            tls: tls.transpose()?,
        })
    }

    pub async fn connect(&self) -> Result<Box<dyn Socket>, String> {
        self.secure(self.connect_plainly().await?).await
    }

    pub async fn connect_plainly(&self) -> Result<TcpStream, String> {
        let socket = TcpStream::connect((&*self.host, self.port)).await;
        socket
            .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
            .map_err(|error| error.to_string())
    }

    /// Begins TLS, if this address has it.
    pub async fn secure(&self, socket: TcpStream) -> Result<Box<dyn Socket>, String> {
        let Some(config) = self.tls.clone() else {
            return Ok(Box::new(socket));
        };
        let name = ServerName::try_from(self.host.clone()).map_err(|error| error.to_string())?;
        match TlsConnector::from(config).connect(name, socket).await {
            Ok(socket) => Ok(Box::new(socket)),
            Err(error) => Err(match error.get_ref().and_then(|e| e.downcast_ref()) {
                Some(cause) => tls::diagnose(cause, "server"),
                None => format!("TLS: {error}"),
            }),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
