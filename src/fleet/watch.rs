//! `trundle watch`: the fleet or one node, as a live table on a terminal and as JSON lines in a pipe.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{BrokerOptions, Heard, Listener};
use crate::node::end_signal;

const REFRESH: Duration = Duration::from_secs(1);
/// Lets the retained statuses arrive.
const FIRST_REFRESH: Duration = Duration::from_millis(200);
const MAX_ROWS: usize = 10_000;

#[derive(Args)]
pub struct Options {
    /// Show this node's telemetry and events, instead of every node's state
    node: Option<String>,
    #[command(flatten)]
    broker: BrokerOptions,
}

/// A node, or one of a node's topics.
#[derive(Default)]
struct Row {
    status: Value,
    latest: Value,
    /// Since the last refresh.
    messages: u32,
}

pub async fn run(Options { node, broker }: Options) -> anyhow::Result<()> {
    let node = node.filter(|node| node != "all");
    let topics = ["status", "telemetry/#", "event"];
    let mut listener = Listener::connect(broker.broker()?, node.as_deref(), &topics).await?;
    let on_terminal = io::stdout().is_terminal();
    let mut interrupted = pin!(end_signal()?);
    let mut rows = BTreeMap::new();
    let (mut refreshed, mut next_refresh) = (Instant::now(), Instant::now() + FIRST_REFRESH);
    loop {
        let text = tokio::select! {
            () = &mut interrupted => return Ok(()),
            heard = listener.next() => match heard {
                Ok(Heard { node: from, rest, json }) if node.is_some() && !on_terminal => {
                    let mut line = json!({"topic": rest, "node": from});
                    line.as_object_mut().into_iter().for_each(|line| line.extend(json.as_object().cloned().unwrap_or_default()));
                    format!("{line}\n")
                }
                Ok(heard) => {
                    note(&mut rows, heard, node.is_some());
                    continue;
                }
                Err(why) => {
                    // What is known may be stale now. The retained statuses come again.
                    rows.clear();
                    eprintln!("{why}; trying again");
                    continue;
                }
            },
            () = sleep_until(next_refresh) => {
                let seconds = refreshed.elapsed().as_secs_f64();
                (refreshed, next_refresh) = (Instant::now(), Instant::now() + REFRESH);
                let lines = rows.iter_mut().map(|(name, row)| summary(name, row, seconds)).collect::<Vec<_>>();
                match (on_terminal, &node) {
                    (true, _) if !listener.connection.is_up() => screen(&["The broker is out of reach."], Vec::new()),
                    (true, None) => fleet_table(&lines),
                    (true, Some(_)) => screen(&["TOPIC", "MSG/S", "LATEST"], rows.iter().zip(&lines).map(|((name, row), line)| {
                        vec![name.clone(), line["rate"].to_string(), row.latest.to_string()]
                    }).collect()),
                    (false, _) => lines.iter().map(|line| format!("{line}\n")).collect(),
                }
            }
        };
        match io::stdout()
            .write_all(text.as_bytes())
            .and_then(|()| io::stdout().flush())
        {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
    }
}

fn note(rows: &mut BTreeMap<String, Row>, Heard { node, rest, json }: Heard, by_topic: bool) {
    let name = if by_topic { rest.clone() } else { node };
    if json.is_null() || (rows.len() >= MAX_ROWS && !rows.contains_key(&name)) {
        return;
    }
    let row = rows.entry(name).or_default();
    row.messages += u32::from(rest != "status");
    if by_topic {
        row.latest = json.get("data").cloned().unwrap_or(json);
    } else if rest == "status" {
        row.status = json;
    } else if ["x", "y", "heading"].iter().all(|field| json["data"][field].is_number())
        // A draining backlog is older than what has been shown.
        && json["ts"].as_i64() >= row.latest["ts"].as_i64()
    {
        row.latest = json;
    }
}

fn summary(name: &str, row: &mut Row, seconds: f64) -> Value {
    let rate = (f64::from(std::mem::take(&mut row.messages)) / seconds * 10.0).round() / 10.0;
    let (status, data) = (&row.status, &row.latest["data"]);
    let pose = data
        .is_object()
        .then(|| json!({"x": data["x"], "y": data["y"], "heading": data["heading"]}));
    json!({
        "node": name, "online": status["online"], "health": status["health"], "reasons": status["reasons"],
        "estop": status["estop"], "pose": pose, "rate": rate, "backlog": status["backlog"],
    })
}

fn fleet_table(nodes: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let number = |value: &Value, places| {
        value
            .as_f64()
            .map_or("-".into(), |number| format!("{number:.places$}"))
    };
    let row = |node: &Value| {
        let state = match node["online"].as_bool() {
            Some(true) if node["estop"] == true => "online, estop",
            Some(true) => "online",
            Some(false) => "offline",
            None => "unknown",
        };
        let mut cells = vec![text(&node["node"]), state.into(), text(&node["health"])];
        cells.extend(["x", "y", "heading"].map(|field| number(&node["pose"][field], 3)));
        cells.extend([
            number(&node["rate"], 1),
            number(&node["backlog"], 0),
            text(&node["reasons"][0]),
        ]);
        cells
    };
    screen(
        &[
            "NODE", "STATE", "HEALTH", "X", "Y", "HEADING", "MSG/S", "BACKLOG", "WHY",
        ],
        nodes.iter().map(row).collect(),
    )
}

/// A table that replaces the screen. Text from the broker cannot steer the terminal.
fn screen(heads: &[&str], rows: Vec<Vec<String>>) -> String {
    const CLEAR_AND_NO_WRAP: &str = "\x1b[H\x1b[2J\x1b[?7l";
    const WRAP: &str = "\x1b[?7h";
    let heads = heads.iter().map(ToString::to_string).collect();
    let rows: Vec<Vec<String>> = std::iter::once(heads).chain(rows).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(60)
    };
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}  ", cell.replace(char::is_control, "?")));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    format!(
        "{CLEAR_AND_NO_WRAP}{}{WRAP}",
        rows.iter().map(line).collect::<String>()
    )
}
