//! The HTTP API, its WebSocket and its guards.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tungstenite::Message;
use ureq::Body;
use ureq::http::{Request, Response};

use crate::support::{Node, Rig, Socket, trundle, wait_for, wait_until};

const TOKEN: &str = "0123456789abcdef-token";

type Headers<'a> = &'a [(&'static str, &'a str)];

fn ask(node: &Node, method: &str, path: &str, headers: Headers, body: &str) -> Response<Body> {
    let mut request = Request::builder()
        .method(method)
        .uri(format!("{}{path}", node.url));
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let config = ureq::config::Config::builder()
        .http_status_as_error(false)
        .proxy(None);
    config
        .build()
        .new_agent()
        .run(request.body(body).unwrap())
        .unwrap()
}

fn post(node: &Node, command: &str, headers: Headers, body: &str) -> (u16, Value) {
    let mut response = ask(node, "POST", &format!("/api/cmd/{command}"), headers, body);
    let reply = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
    (response.status().as_u16(), reply)
}

/// The status that a command gets both by POST and by WebSocket.
#[track_caller]
fn verdict(node: &Node, headers: Headers) -> u16 {
    let by_socket = Socket::open_with(node, headers).map_or_else(
        |status| status,
        |mut socket| {
            assert_eq!(socket.command("ping", json!({}))["ok"], true);
            200
        },
    );
    assert_eq!(
        post(node, "ping", headers, "{}").0,
        by_socket,
        "{headers:?}"
    );
    by_socket
}

#[test]
fn a_foreign_origin_or_host_is_refused_even_on_loopback() {
    let node = Node::start("");
    let own_name = node.url.replace("http://127.0.0.1", "localhost");
    for foreign in [
        &[("origin", "http://example.com")][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("sec-fetch-site", "cross-site")],
        &[("host", "example.com")],
        &[
            ("host", "example.com:8080"),
            ("origin", "http://example.com:8080"),
        ],
    ] {
        assert_eq!(verdict(&node, foreign), 403, "{foreign:?}");
    }
    assert_eq!(node.metric(r#"commands_total{result="ok"}"#), 0.0);
    assert_eq!(node.metric("http_refused_total"), 12.0);
    assert_eq!(verdict(&node, &[]), 200);
    assert_eq!(verdict(&node, &[("origin", &node.url)]), 200);
    assert_eq!(verdict(&node, &[("host", &own_name)]), 200);
}

#[test]
fn a_token_guards_all_but_health_metrics_and_the_page() {
    let node = Node::start_in(
        TempDir::new().unwrap(),
        "",
        &[("TRUNDLE_HTTP_TOKEN", TOKEN)],
    );
    let right = format!("Bearer {TOKEN}");
    assert_eq!(verdict(&node, &[]), 401);
    for wrong in [
        "Bearer ",
        "Bearer x",
        &right[..right.len() - 1],
        &format!("{right}0"),
        TOKEN,
    ] {
        assert_eq!(verdict(&node, &[("authorization", wrong)]), 401, "{wrong}");
    }
    assert_eq!(
        verdict(&node, &[("sec-websocket-protocol", "trundle, token.00")]),
        401
    );
    assert_eq!(verdict(&node, &[("authorization", &right)]), 200);
    for foreign in [("origin", "http://example.com"), ("host", "example.com")] {
        assert_eq!(verdict(&node, &[("authorization", &right), foreign]), 403);
    }
    for path in ["/", "/main.js", "/health", "/metrics"] {
        assert_eq!(node.get(path).0, 200, "{path}");
    }
    for path in [
        "/api/graph",
        "/%61pi/graph",
        "/api/streams/system",
        "/api/recordings",
    ] {
        assert_eq!(node.get(path).0, 401, "{path}");
    }
    assert!(!node.log().contains(TOKEN));
}

#[test]
fn an_exposed_node_makes_a_private_token_and_keeps_it() {
    // This continues the [http] table.
    let mut node = Node::start("hosts = [\"r1.example.com\"]\n");
    let file = node.path("state/http-token");
    let token = fs::read_to_string(&file).unwrap().trim().to_owned();
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(node.log().contains("state/http-token") && !node.log().contains(&token));
    node.end(Signal::SIGTERM);
    node.start_again();
    let host = ("host", "r1.example.com");
    assert_eq!(verdict(&node, &[host]), 401);
    assert_eq!(
        verdict(
            &node,
            &[host, ("authorization", &format!("Bearer {token}"))]
        ),
        200
    );
}

#[test]
fn a_token_file_may_come_from_any_editor_but_not_be_short_or_empty() {
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("token"),
        format!("\u{feff}{TOKEN} \r\n\r\n"),
    )
    .unwrap();
    let node = Node::start_in(folder, "token_file = \"token\"\n", &[]);
    assert_eq!(verdict(&node, &[]), 401);
    assert_eq!(
        verdict(&node, &[("authorization", &format!("bearer {TOKEN}"))]),
        200
    );
    for weak in ["", "hunter2"] {
        fs::write(node.path("token"), weak).unwrap();
        let mut again = trundle();
        again
            .args(["run", "--config", "node.toml"])
            .current_dir(node.path(""));
        let complaint = String::from_utf8(again.output().unwrap().stderr).unwrap();
        assert!(complaint.contains("16 or more"), "{complaint}");
    }
}

#[test]
fn the_page_runs_only_its_own_files_and_cannot_be_framed() {
    let response = ask(&Node::start(""), "GET", "/", &[], "");
    let policy = response.headers()["content-security-policy"]
        .to_str()
        .unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe"));
}

#[test]
fn a_refusal_is_a_4xx_and_no_payload_keeps_a_stop_from_being_obeyed() {
    let node = Node::start("");
    let (status, reply) = post(&node, "move", &[], r#"{"id":"m1","distance":1}"#);
    assert_eq!(
        (status, &reply["id"], &reply["ok"]),
        (400, &json!("m1"), &json!(false))
    );
    assert_eq!(post(&node, "ping", &[], "not json").0, 400);
    assert_eq!(node.get("/api/cmd/estop").0, 404);
    assert_eq!(post(&node, "ping", &[], "{}").1["estop"], false);

    let huge = " ".repeat((64 << 10) + 1);
    assert_eq!(post(&node, "ping", &[], &huge).0, 413);
    assert_eq!(post(&node, "estop", &[], &huge).0, 200);
    assert_eq!(post(&node, "ping", &[], "{}").1["estop"], true);
}

#[test]
fn the_graph_and_a_stream_can_be_read() {
    let rig = Rig::start("");
    let graph: Value = serde_json::from_str(&rig.node.get("/api/graph").1).unwrap();
    assert_eq!(graph["health"]["actors"]["Odometry"]["state"], "running");
    let has = |list: &str, key: &str, name: &str| {
        graph[list]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one[key] == name)
    };
    assert!(has("edges", "to", "Odometry") && has("streams", "name", "pose"));

    let body = ask(&rig.node, "GET", "/api/streams/odometry", &[], "").into_body();
    let lines = BufReader::new(body.into_reader()).lines().take(20);
    let records: Vec<Value> = lines.map(|line| line.unwrap().parse().unwrap()).collect();
    assert!(records.iter().all(|record| record["data"]["x"] == 0.0));
    assert!(records[0]["uptime_ms"].as_u64() < records[19]["uptime_ms"].as_u64());

    let (status, body) = rig.node.get("/api/streams/odometri");
    assert!(status == 404 && body.contains("`odometry`"), "{body}");
}

#[test]
fn a_motion_ends_when_its_own_socket_closes_or_goes_silent() {
    let rig = Rig::start("");
    for closes in [true, false] {
        let mut socket = Socket::open(&rig.node);
        let mut bystander = Socket::open(&rig.node);
        bystander.command("ping", json!({}));
        let id = format!("closes-{closes}");
        wait_until("a move", || {
            socket.command("move", json!({"distance": 50}))["ok"] == true
        });
        drop(bystander);
        wait_until("the bystander to be gone", || {
            socket.next("tick");
            rig.node.metric("http_clients") == 1.0
        });
        socket.command("move", json!({"distance": 50, "id": id}));
        wait_until("the motors to turn", || rig.is_driven());
        let _silent = (!closes).then_some(socket);
        let ended = rig.hub.wait("trundle/r1/event", |event| event["id"] == id);
        assert_eq!(ended["reason"], "link_down");
        rig.assert_comes_to_rest();
    }
}

#[test]
fn a_stalled_socket_gets_the_newest_records_and_is_told_what_it_missed() {
    let rig = Rig::start("");
    let mut socket = Socket::open(&rig.node);
    socket.send(json!({"subscribe": {"all": ["odometry"], "newest": ["line"]}}));
    let poses = r#"edge_delivered_total{from="Odometry",to="Analytics"}"#;
    rig.node.wait_for_more(poses, 400);
    let resumed = rig.node.health()["uptime_ms"].as_u64();
    rig.node.wait_for_more(poses, 5);
    let streams = wait_for("news of the gap", || {
        let streams = socket.next("tick")["streams"].take();
        streams["odometry"][0]["skipped"]
            .is_u64()
            .then_some(streams)
    });
    let records = streams["odometry"].as_array().unwrap();
    assert!(records.len() <= 129);
    assert!(records.last().unwrap()["uptime_ms"].as_u64() >= resumed);
    assert_eq!(streams["line"].as_array().unwrap().len(), 1);
    assert!(rig.node.metric("http_skipped_total") > 0.0);
}

#[test]
fn a_bad_message_is_answered_and_a_huge_one_closes_the_socket() {
    let node = Node::start("");
    let mut socket = Socket::open(&node);
    for (message, words) in [
        (json!({}), "either"),
        (json!({"comand": "ping"}), "comand"),
        (json!({"subscribe": {"all": ["nothing"]}}), "no stream"),
        (
            json!({"subscribe": {"all": vec!["system"; 17]}}),
            "at most 16",
        ),
    ] {
        socket.send(message);
        let error = socket.next("error");
        assert!(error["error"].to_string().contains(words), "{error}");
    }
    let _ = socket.0.send(Message::text(" ".repeat(1 << 20)));
    wait_until("the socket to close", || socket.0.read().is_err());
}

#[test]
fn clients_are_limited_but_a_stop_still_gets_in_and_seats_come_free() {
    let node =
        Node::start("[pipeline.quiet]\nfrom = \"system\"\nsteps = [{ filter = \"load < 0\" }]\n");
    let listen = || ask(&node, "GET", "/api/streams/quiet", &[], "");
    let listeners: Vec<_> = (0..64).map(|_| listen()).collect();
    assert!(listeners.iter().all(|response| response.status() == 200));
    assert_eq!(listen().status(), 503);
    assert_eq!(Socket::open_with(&node, &[]).err(), Some(503));
    assert_eq!(post(&node, "estop", &[], "").0, 200);
    drop(listeners);
    wait_until("the seats to be free", || {
        node.metric("http_clients") == 0.0
    });
}
