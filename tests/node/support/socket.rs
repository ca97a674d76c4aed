use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use super::{Node, wait_for};

/// A client of `/api/ws`. It answers pings only while it is being read.
pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    pub fn open(node: &Node) -> Self {
        Self::open_with(node, &[]).unwrap()
    }

    /// The error is the status code of the refusal.
    pub fn open_with(node: &Node, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let address = node.url.trim_start_matches("http://");
        let mut request = format!("ws://{address}/api/ws")
            .into_client_request()
            .unwrap();
        for &(name, value) in headers {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(HandshakeError::Failure(Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    /// The next message of this type.
    #[track_caller]
    pub fn next(&mut self, kind: &str) -> Value {
        wait_for(kind, || {
            let Message::Text(text) = self.0.read().unwrap() else {
                return None;
            };
            Some(serde_json::from_str::<Value>(&text).unwrap()).filter(|json| json["type"] == kind)
        })
    }

    pub fn command(&mut self, name: &str, arguments: Value) -> Value {
        self.send(json!({"command": name, "arguments": arguments}));
        self.next("reply")
    }
}
