//! The control path and memory, without clients of live data and then with fifty.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use serde_json::json;

use super::{Bench, HEADER};
use crate::measure::memory;
use crate::support::{Node, Socket};

const SAMPLES: usize = 400;

pub fn run() {
    println!("{HEADER}");
    let mut bench = Bench::start("");
    bench.rows(", no clients", SAMPLES);
    let size = |node: &Node| format!("{:.1}", memory(node.pid(), "RssAnon"));
    let alone = size(&bench.node);

    let subscriber = |_| {
        let mut socket = Socket::open(&bench.node);
        socket.send(json!({"subscribe": {"all": ["odometry"], "newest": ["line", "motors"]}}));
        socket
    };
    let mut reading: Vec<_> = (0..40).map(subscriber).collect();
    let _stalled_sockets: Vec<_> = (0..5).map(subscriber).collect();
    let _stalled_streams: Vec<_> = (0..5).map(|_| stalled_stream(&bench.node)).collect();
    // One thread, as forty would compete with the node like no remote client does.
    thread::spawn(move || while reading.iter_mut().all(|socket| socket.0.read().is_ok()) {});
    let mut sizes = Vec::new();
    for round in 1..=3 {
        let clients = bench.node.metric("http_clients");
        assert!(clients >= 40.0, "only {clients} clients are left");
        bench.rows(&format!(", {clients} clients, round {round}"), SAMPLES);
        sizes.push(size(&bench.node));
    }
    let sizes = sizes.join(", ");
    println!("\nAnonymous memory is {alone} MB without clients, and {sizes} MB after each round.");
}

fn stalled_stream(node: &Node) -> TcpStream {
    let address = node.url.trim_start_matches("http://");
    let mut socket = TcpStream::connect(address).unwrap();
    write!(
        socket,
        "GET /api/streams/odometry HTTP/1.1\r\nHost: {address}\r\n\r\n"
    )
    .unwrap();
    socket
}
