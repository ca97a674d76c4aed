//! HTTP and WebSocket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use tungstenite::Message;

use super::{SECRET, Sender, Server, assert_loses_nothing, sqlite};
use crate::security::certificates;
use crate::support::{Network, Node, Proxy, Running, free_port, wait_for, wait_until};

type Log = Arc<Mutex<Vec<Value>>>;

/// A small server behind a network that can fail.
struct Web {
    proxy: Proxy,
    log: Log,
}

impl Web {
    fn start(serve: impl Fn(TcpStream, &Log) -> Option<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy::to(listener.local_addr().unwrap().port());
        let log = Log::default();
        let shared = Arc::new((serve, log.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || shared.0(socket, &shared.1));
            }
        });
        Self { proxy, log }
    }

    /// `answer` gets a request's head and its JSON, and gives a status and a body.
    fn http(answer: impl Fn(&str, Value, &Log) -> (u16, String) + Send + Sync + 'static) -> Self {
        Self::start(move |socket, log| {
            let mut socket = BufReader::new(socket);
            loop {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    socket.read_line(&mut head).ok().filter(|n| *n > 0)?;
                }
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.map_or(0, |n| n.parse().unwrap())];
                socket.read_exact(&mut body).ok()?;
                let (status, body) = answer(
                    &head,
                    serde_json::from_slice(&body).unwrap_or_default(),
                    log,
                );
                let response = format!(
                    "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
                socket.get_mut().write_all(response.as_bytes()).ok()?;
            }
        })
    }

    fn url(&self, scheme: &str) -> String {
        format!(
            "'{scheme}://127.0.0.1:{}/{SECRET}?key={SECRET}'",
            self.proxy.port
        )
    }
}

impl Server for Web {
    fn fail(&mut self) {
        self.proxy.set(Network::Cut);
    }

    fn recover(&mut self) {
        self.proxy.set(Network::Open);
    }

    fn received(&self) -> Vec<Value> {
        self.log.lock().unwrap().clone()
    }
}

/// A node that stores what its one source reads.
fn reader(source: &str) -> Node {
    let config = format!(
        "[source.in]\n{source}\n[pipeline.out]\nfrom = 'in'\nto = [{{ sqlite = {{ path = 'a.db', table = 't' }} }}]"
    );
    Node::start_in(TempDir::new().unwrap(), &config, &[("KEY", SECRET)])
}

#[track_caller]
fn wait_for_reading(node: &Node, reading: Value) {
    wait_until(&format!("the reading {reading}"), || {
        sqlite::query(&node.path("a.db"), "SELECT data FROM t").contains(&reading)
    });
}

#[test]
fn posts_outlast_an_outage_and_an_overloaded_server() {
    let requests = AtomicU64::new(0);
    let mut web = Web::http(move |head, message, log| {
        let is_right = head.starts_with(&format!("POST /{SECRET}?key={SECRET} HTTP/1.1"))
            && head.contains(&format!("authorization: Bearer {SECRET}\r\n"))
            && head.contains("content-type: application/json")
            && head.contains("x-site: lab");
        match requests.fetch_add(1, SeqCst) {
            _ if !is_right => (401, String::new()),
            10 => (503, SECRET.into()),
            20 => (429, String::new()),
            _ => {
                log.lock().unwrap().push(message);
                (200, "thanks".into())
            }
        }
    });
    let mut sender = Sender::start(&format!(
        "http = {{ url = {}, token = {{ env = 'KEY' }}, headers = {{ X-Site = 'lab' }} }}",
        web.url("http")
    ));
    assert_loses_nothing(&mut sender, &mut web);
}

#[test]
fn a_message_that_the_server_refuses_holds_up_none_of_its_batch() {
    let mut web = Web::http(|_, batch, log| {
        let batch = batch.as_array().unwrap();
        if batch.len() > 20 || batch.iter().any(|one| one["data"]["n"] == 13) {
            return (400, String::new());
        }
        log.lock().unwrap().extend(batch.clone());
        (204, String::new())
    });
    web.fail();
    let sender = Sender::start(&format!(
        "http = {{ url = {}, batch = 20 }}",
        web.url("http")
    ));
    sender.count(0..50);
    web.recover();
    wait_until("the other messages", || web.received().len() == 49);
    sender
        .node
        .wait_for_reason("refused: the server answered 400");
    assert_eq!(sender.node.metric("sink_refused"), 1.0);
}

#[test]
fn a_polled_url_is_read_and_health_tells_of_each_fault() {
    let answer = Arc::new(Mutex::new((200, r#"{"t":21.5}"#.to_owned())));
    let served = answer.clone();
    let mut web = Web::http(move |_, _, _| served.lock().unwrap().clone());
    let node = reader(&format!(
        "http = {{ url = {}, period = '50ms' }}",
        web.url("http")
    ));
    wait_for_reading(&node, json!({"t": 21.5}));

    *answer.lock().unwrap() = (404, r#"{"t":404}"#.into());
    node.wait_for_reason("404 Not Found");
    *answer.lock().unwrap() = (200, " ".repeat(1 << 20));
    node.wait_for_reason("the answer is longer than");
    web.fail();
    let health = node.wait_for_reason("onnection");
    assert!(!format!("{health}{}", node.log()).contains(SECRET));

    *answer.lock().unwrap() = (200, r#"[{"t":1},{"t":2}]"#.into());
    web.recover();
    wait_for_reading(&node, json!({"t": 2}));
    node.wait_for_status("ok");
    let stored = sqlite::query(&node.path("a.db"), "SELECT data FROM t");
    assert!(!stored.contains(&json!({"t": 404})));
}

#[test]
#[ignore = "needs openssl and faketime"]
fn https_is_read_only_from_a_server_that_a_trusted_root_has_signed() {
    let (folder, port) = (certificates(), free_port());
    fs::write(folder.path().join("now.json"), r#"{"t":3}"#).unwrap();
    let options =
        format!("s_server -quiet -WWW -cert good.crt -key good.key -accept 127.0.0.1:{port}");
    let mut server = Command::new("openssl");
    server.args(options.split(' ')).current_dir(&folder);
    let _server = Running(server.stderr(Stdio::null()).spawn().unwrap());
    let trusting = |root| {
        let (url, root) = (
            format!("https://localhost:{port}/now.json"),
            folder.path().join(root),
        );
        reader(&format!("http = {{ url = '{url}', ca_file = {root:?} }}"))
    };
    wait_for_reading(&trusting("ca.crt"), json!({"t": 3}));
    trusting("other.crt").wait_for_reason("not signed by a trusted root");
}

#[test]
fn a_websocket_gets_every_message_though_its_link_swallows_some() {
    let mut web = Web::start(|socket, log| {
        let mut socket = tungstenite::accept(socket).ok()?;
        loop {
            if let Message::Text(text) = socket.read().ok()? {
                log.lock()
                    .unwrap()
                    .push(serde_json::from_str(&text).unwrap());
                socket.send(Message::Text(text)).ok()?;
            }
        }
    });
    let mut sender = Sender::start(&format!("websocket = {{ url = {} }}", web.url("ws")));
    assert_loses_nothing(&mut sender, &mut web);

    web.proxy.set(Network::BlackHole);
    sender.count(300..301);
    web.recover();
    wait_for("the swallowed message", || {
        (web.received().into_iter()).find(|one| one["data"]["n"] == 300)
    });
}

#[test]
fn a_websocket_source_greets_the_server_on_each_connection() {
    let sessions = AtomicU64::new(1);
    let mut web = Web::start(move |socket, _| {
        let mut socket = tungstenite::accept(socket).ok()?;
        loop {
            if socket.read().ok()? == Message::text(SECRET) {
                let reading = json!({"session": sessions.fetch_add(1, SeqCst)});
                socket.send(Message::text("{not json")).ok()?;
                socket.send(Message::text(reading.to_string())).ok()?;
            }
        }
    });
    let node = reader(&format!(
        "websocket = {{ url = {}, greeting = {{ env = 'KEY' }} }}",
        web.url("ws")
    ));
    wait_for_reading(&node, json!({"session": 1}));
    web.fail();
    node.wait_for_reason("source:in");
    web.recover();
    wait_for_reading(&node, json!({"session": 2}));
    node.wait_for_status("ok");
    assert!(!node.log().contains(SECRET));
}
