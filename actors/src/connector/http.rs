//! HTTP: a URL that is polled for readings, or one that messages are posted to.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::RemoteHandle;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trundle_analytics::Problem;
use trundle_analytics::text::{Format, MAX_LINE};

use super::address::{Kept, Private};
use super::delivery::{Deliver, Failure};
use super::endpoint::{Endpoint, Headers, explain};
use super::intake::{Fetch, polled};
use super::{Client, Destination, in_time, with_causes};
use crate::Message;
use crate::mqtt::Broker;
use crate::source::{Input, Intake, Kind, Nature, check_period, format_of_messages, one_second};

const SCHEMES: [&str; 2] = ["http", "https"];
const MAX_BATCH: usize = 10_000;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSource {
    pub url: Private,
    pub token: Option<Kept>,
    #[serde(default)]
    pub headers: Headers,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "one_second", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub period: Duration,
    pub format: Option<Format>,
    #[serde(default)]
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSink {
    pub url: Private,
    pub token: Option<Kept>,
    #[serde(default)]
    pub headers: Headers,
    pub ca_file: Option<PathBuf>,
    /// With this, each body is an array of at most so many messages.
    pub batch: Option<usize>,
}

impl HttpSource {
    fn client(&self) -> Result<Http, Problem> {
        let (token, ca_file) = (self.token.as_ref(), self.ca_file.as_deref());
        Ok(Http {
            endpoint: Endpoint::new(SCHEMES, &self.url, token, &self.headers, ca_file)?,
            batch: None,
        })
    }
}

impl Kind for HttpSource {
    fn nature(&self) -> Nature {
        Nature::polled("http", self.period)
    }

    fn format(&self) -> (Format, &[String]) {
        format_of_messages(self.format, &self.columns)
    }

    fn check(&self, _: Option<&Broker>) -> Result<(), Problem> {
        check_period(self.period).and(self.client().map(drop))
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        polled(self.client(), intake)
    }
}

impl HttpSink {
    pub fn destination(&self) -> Result<Destination, Problem> {
        if self.batch.is_some_and(|n| !(1..=MAX_BATCH).contains(&n)) {
            let why = format!("a batch must be from 1 to {MAX_BATCH} messages");
            return Err(Problem::new(["batch"], why));
        }
        let (token, ca_file) = (self.token.as_ref(), self.ca_file.as_deref());
        let mut endpoint = Endpoint::new(SCHEMES, &self.url, token, &self.headers, ca_file)?;
        let content_type = endpoint.headers.entry(CONTENT_TYPE);
        content_type.or_insert(HeaderValue::from_static("application/json"));
        Ok(Destination::new(Http {
            endpoint,
            batch: self.batch,
        }))
    }
}

struct Http {
    endpoint: Endpoint,
    batch: Option<usize>,
}

/// A connection that is kept between requests.
struct KeptAlive {
    sender: SendRequest<Full<Bytes>>,
    /// Dropping it closes the socket.
    _task: RemoteHandle<hyper::Result<()>>,
}

impl Http {
    async fn request(
        &self,
        link: &mut Option<KeptAlive>,
        method: Method,
        body: Bytes,
    ) -> Result<Response<Incoming>, String> {
        let Endpoint { uri, headers, .. } = &self.endpoint;
        let mut request = Request::builder()
            .method(method)
            .uri(uri.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, uri.authority().map_or("", |host| host.as_str()))
            .body(Full::new(body))
            .map_err(|error| error.to_string())?;
        request.headers_mut().extend(headers.clone());

        // A server may close a kept connection at any moment, which is no fault.
        if let Some(KeptAlive { sender, .. }) = link
            && sender.ready().await.is_ok()
            && let Ok(response) = sender.send_request(request.clone()).await
        {
            return Ok(response);
        }
        let socket = TokioIo::new(self.endpoint.address.connect().await?);
        let (sender, connection) = handshake(socket).await.map_err(|e| with_causes(&e))?;
        let (task, _task) = connection.remote_handle();
        actix::spawn(task);
        let sender = &mut link.insert(KeptAlive { sender, _task }).sender;
        let response = sender.send_request(request).await;
        response.map_err(|error| with_causes(&error))
    }
}

async fn read(response: Response<Incoming>) -> Result<Bytes, String> {
    match Limited::new(response.into_body(), MAX_LINE).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(format!("the answer is longer than {MAX_LINE} bytes"))
        }
        Err(error) => Err(with_causes(&*error)),
    }
}

impl Client for Http {
    type Link = Option<KeptAlive>;

    fn place(&self) -> String {
        self.endpoint.address.to_string()
    }

    /// The first request connects, because a silent connection can tie up a small server.
    async fn connect(&self) -> Result<Self::Link, String> {
        Ok(None)
    }
}

impl Fetch for Http {
    async fn fetch(&self, link: &mut Self::Link) -> Result<Vec<Bytes>, String> {
        in_time(async {
            let response = self.request(link, Method::GET, Bytes::new()).await?;
            if !response.status().is_success() {
                return Err(explain(response.status()));
            }
            Ok(vec![read(response).await?])
        })
        .await
    }
}

impl Deliver for Http {
    fn batch_size(&self) -> usize {
        self.batch.unwrap_or(1)
    }

    async fn send(&self, link: &mut Self::Link, batch: &[Message]) -> Result<(), Failure> {
        let payloads: Vec<_> = batch.iter().map(|message| &*message.payload).collect();
        let body = match self.batch {
            Some(_) => [b"[", &*payloads.join(&b','), b"]"].concat(),
            None => payloads.concat(),
        };
        let response = self.request(link, Method::POST, body.into()).await?;
        let status = response.status();
        // Only a connection whose answer has been read can be used again.
        if read(response).await.is_err() {
            *link = None;
        }
        match status.as_u16() {
            200..300 => Ok(()),
            400 | 409 | 413 | 422 => Err(Failure::Refused(explain(status))),
            _ => Err(Failure::Down(explain(status))),
        }
    }
}
