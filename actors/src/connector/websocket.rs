//! A WebSocket client that reads readings or sends messages.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_websockets::{ClientBuilder, Error, Limits, Message as Frame, WebSocketStream, upgrade};
use trundle_analytics::Problem;
use trundle_analytics::text::Format;

use super::address::{Kept, Private, Socket};
use super::delivery::{Deliver, Failure};
use super::endpoint::{Endpoint, Headers, explain};
use super::intake::{Fetch, streamed};
use super::{Client, Destination, in_time};
use crate::mqtt::Broker;
use crate::source::{Input, Intake, Kind, Nature, format_of_messages};
use crate::{Message, Secret};

const SCHEMES: [&str; 2] = ["ws", "wss"];
/// Far above the limit on a reading, so that one which is too long is counted and the link lives.
const MAX_INCOMING: usize = 4 << 20;
/// After this long a silence, the server must answer a ping.
const PING_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSocketSource {
    pub url: Private,
    pub token: Option<Kept>,
    #[serde(default)]
    pub headers: Headers,
    pub ca_file: Option<PathBuf>,
    /// Sent first on each connection, for a server that wants a subscription.
    pub greeting: Option<Private>,
    pub format: Option<Format>,
    #[serde(default)]
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSocketSink {
    pub url: Private,
    pub token: Option<Kept>,
    #[serde(default)]
    pub headers: Headers,
    pub ca_file: Option<PathBuf>,
}

impl WebSocketSource {
    fn client(&self) -> Result<WebSocket, Problem> {
        let (token, ca_file) = (self.token.as_ref(), self.ca_file.as_deref());
        let greeting = self.greeting.as_ref().map(|text| text.read("greeting"));
        Ok(WebSocket {
            endpoint: Endpoint::new(SCHEMES, &self.url, token, &self.headers, ca_file)?,
            greeting: greeting.transpose()?,
        })
    }
}

impl Kind for WebSocketSource {
    fn nature(&self) -> Nature {
        Nature::live("websocket")
    }

    fn format(&self) -> (Format, &[String]) {
        format_of_messages(self.format, &self.columns)
    }

    fn check(&self, _: Option<&Broker>) -> Result<(), Problem> {
        self.client().map(drop)
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        streamed(self.client(), intake)
    }
}

impl WebSocketSink {
    pub fn destination(&self) -> Result<Destination, Problem> {
        let (token, ca_file) = (self.token.as_ref(), self.ca_file.as_deref());
        Ok(Destination::new(WebSocket {
            endpoint: Endpoint::new(SCHEMES, &self.url, token, &self.headers, ca_file)?,
            greeting: None,
        }))
    }
}

struct WebSocket {
    endpoint: Endpoint,
    greeting: Option<Secret>,
}

type Link = WebSocketStream<Box<dyn Socket>>;

fn why(error: Error) -> String {
    match error {
        Error::Upgrade(upgrade::Error::DidNotSwitchProtocols(status)) => {
            explain(StatusCode::from_u16(status).unwrap_or_default())
        }
        error => error.to_string(),
    }
}

async fn read(link: &mut Link) -> Result<Frame, String> {
    let frame = link.next().await.transpose().map_err(why)?;
    frame
        .filter(|frame| !frame.is_close())
        .ok_or("the server closed the connection".into())
}

/// The next frame, however long that takes, as long as the server answers pings.
async fn listen(link: &mut Link) -> Result<Frame, String> {
    if let Ok(frame) = timeout(PING_AFTER, read(link)).await {
        return frame;
    }
    in_time(async {
        link.send(Frame::ping("")).await.map_err(why)?;
        read(link).await
    })
    .await
}

impl Client for WebSocket {
    type Link = Link;

    fn place(&self) -> String {
        self.endpoint.address.to_string()
    }

    async fn connect(&self) -> Result<Link, String> {
        let mut client = ClientBuilder::from_uri(self.endpoint.uri.clone())
            .limits(Limits::default().max_payload_len(Some(MAX_INCOMING)));
        for (name, value) in &self.endpoint.headers {
            client = client
                .add_header(name.clone(), value.clone())
                .map_err(why)?;
        }
        let socket = self.endpoint.address.connect().await?;
        let (mut link, _) = client.connect_on(socket).await.map_err(why)?;
        if let Some(greeting) = &self.greeting {
            let greeting = Frame::text(greeting.reveal().to_owned());
            link.send(greeting).await.map_err(why)?;
        }
        Ok(link)
    }
}

impl Fetch for WebSocket {
    async fn fetch(&self, link: &mut Link) -> Result<Vec<Bytes>, String> {
        let frame = listen(link).await?;
        let is_data = frame.is_text() || frame.is_binary();
        Ok(Vec::from_iter(is_data.then(|| frame.into_payload().into())))
    }
}

impl Deliver for WebSocket {
    /// The protocol has no receipts, but a pong shows that all before its ping has been read.
    async fn send(&self, link: &mut Link, batch: &[Message]) -> Result<(), Failure> {
        let receipt = Bytes::from(fastrand::u64(..).to_string());
        let frames = batch.iter().map(|one| Frame::text(one.payload.clone()));
        let frames = frames.chain([Frame::ping(receipt.clone())]);
        let (mut writer, mut reader) = link.split();
        let mut frames = futures::stream::iter(frames.map(Ok));
        // Reading meanwhile keeps a server that echoes from blocking.
        let heard = async {
            while let Some(frame) = reader.next().await.transpose().map_err(why)? {
                if frame.is_pong() && **frame.as_payload() == receipt {
                    return Ok(());
                }
            }
            Err("the server closed the connection".to_owned())
        };
        let written = async { writer.send_all(&mut frames).await.map_err(why) };
        tokio::try_join!(written, heard)?;
        Ok(())
    }

    async fn idle(&self, link: &mut Link) -> String {
        loop {
            if let Err(why) = listen(link).await {
                return why;
            }
        }
    }
}
