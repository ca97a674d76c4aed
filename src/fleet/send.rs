//! `trundle send`: one command to one node or to all, and what became of it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};
use trundle_actors::command::{MAX_ID, MAX_PAYLOAD, is_motion, is_stop};
use trundle_actors::mqtt::Outgoing;
use trundle_analytics::check_name;

use super::{BrokerOptions, Heard, Listener};
use crate::node::end_signal;

/// How long `all` listens for nodes that it has not heard of yet.
const STRAGGLERS: Duration = Duration::from_millis(300);

#[derive(Args)]
#[command(after_help = "Examples:
  trundle send r1 move distance=0.5 --wait
  trundle send r1 poll_rate stream=pose period_ms=1000
  trundle send all estop")]
pub struct Options {
    /// A node's id, or `all`
    node: String,
    /// Such as ping, drive, move, turn, arc, goto, follow_line, stop, estop, release or poll_rate
    command: String,
    /// The command's arguments. A value is JSON if it can be, and otherwise text
    #[arg(value_name = "KEY=VALUE", value_parser = argument)]
    arguments: Vec<(String, Value)>,
    /// Wait for the motion to end, and fail unless it reached its goal. Ctrl-C stops the robot
    #[arg(long, short)]
    wait: bool,
    /// How long to wait for a reply. A node refuses the command if it arrives later than this
    #[arg(long, default_value = "3s", value_parser = humantime_serde::re::humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    broker: BrokerOptions,
}

fn argument(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    // Names stay text even when they look like numbers.
    let number = || {
        value
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .map(Value::from)
    };
    let json = (serde_json::from_str(value).ok().or_else(number))
        .filter(|_| !matches!(key, "id" | "stream" | "sound"));
    Ok((key.into(), json.unwrap_or_else(|| value.into())))
}

/// How far one node has got.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Offline,
    Silent,
    Asked,
    Moving,
    Succeeded,
    Failed,
}

struct Exchange {
    listener: Listener,
    command: String,
    arguments: Map<String, Value>,
    ping_id: String,
    follow_motion: bool,
    give_up: Instant,
    nodes: BTreeMap<String, Progress>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let Options {
        node,
        command,
        arguments,
        wait,
        timeout,
        broker,
    } = options;
    check_name(&command).map_err(|why| anyhow!("not a command: {why}"))?;
    ensure!(
        timeout <= Duration::from_secs(3600),
        "--timeout is at most 1h"
    );
    let one = Some(node.as_str()).filter(|node| *node != "all");
    // No mistake in its arguments holds a stop back.
    let mut arguments =
        checked(arguments).or_else(|error| is_stop(&command).then(Map::new).ok_or(error))?;
    // A repeated id gets its old reply, and no new event would ever come.
    ensure!(
        !wait || !arguments.contains_key("id"),
        "--wait chooses its own `id`"
    );
    arguments.entry("id").or_insert(new_id().into());
    let listener = Listener::connect(broker.broker()?, one, &["status", "reply", "event"]).await?;
    let began = Instant::now();
    let mut exchange = Exchange {
        listener,
        follow_motion: wait && is_motion(&command, json!(arguments).to_string().as_bytes()),
        command,
        arguments,
        ping_id: new_id(),
        give_up: began + timeout,
        nodes: one
            .map(|node| (node.to_owned(), Progress::Silent))
            .into_iter()
            .collect(),
    };
    // A stop goes at once. Anything else waits for the node's clock, to carry a deadline.
    if is_stop(&exchange.command) {
        exchange.publish(&node, exchange.command.clone(), json!(exchange.arguments))?;
    } else {
        exchange.publish(&node, "ping".into(), json!({"id": exchange.ping_id}))?;
    }
    exchange
        .listen(if one.is_some() {
            began
        } else {
            began + STRAGGLERS
        })
        .await?;
    exchange.conclude(one.is_some())
}

/// Refuses what a node would answer without the `id`, which would look like no answer.
fn checked(pairs: Vec<(String, Value)>) -> anyhow::Result<Map<String, Value>> {
    /// For the `id` and the `deadline`.
    const ROOM: usize = 128;
    let mut arguments = Map::new();
    for (key, value) in pairs {
        ensure!(key != "deadline", "set the deadline with --timeout");
        ensure!(!arguments.contains_key(&key), "`{key}` is given twice");
        arguments.insert(key, value);
    }
    let id = arguments.get("id").and_then(Value::as_str);
    ensure!(
        id.is_none_or(|id| id.len() <= MAX_ID),
        "`id` has at most {MAX_ID} bytes"
    );
    ensure!(
        json!(arguments).to_string().len() + ROOM <= MAX_PAYLOAD,
        "a command has at most {MAX_PAYLOAD} bytes"
    );
    Ok(arguments)
}

fn new_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Exchange {
    fn publish(&mut self, node: &str, command: String, arguments: Value) -> anyhow::Result<()> {
        let topic = &format!("trundle/{node}/cmd/{command}");
        let message = Outgoing {
            topic,
            payload: arguments.to_string().into(),
            retain: false,
            tag: Some(()),
        };
        self.listener
            .connection
            .publish(message)
            .map_err(|why| anyhow!("cannot send to {node}: {why}"))
    }

    fn having(&self, wanted: &[Progress]) -> Vec<String> {
        self.nodes
            .iter()
            .filter(|(_, progress)| wanted.contains(progress))
            .map(|(node, _)| node.clone())
            .collect()
    }

    async fn listen(&mut self, at_least_until: Instant) -> anyhow::Result<()> {
        let mut interrupted = pin!(end_signal()?);
        loop {
            let awaited = self.nodes.is_empty()
                || !self.having(&[Progress::Silent, Progress::Asked]).is_empty();
            // A status can be out of date, and a stop has been sent regardless.
            let awaited = awaited
                || (is_stop(&self.command) && !self.having(&[Progress::Offline]).is_empty());
            let moving = !self.having(&[Progress::Moving]).is_empty();
            tokio::select! {
                heard = self.listener.next() => self.hear(heard?)?,
                () = sleep_until(if awaited { self.give_up } else { at_least_until }), if !moving => return Ok(()),
                () = &mut interrupted => return self.call_off().await,
            }
        }
    }

    fn hear(
        &mut self,
        Heard {
            node,
            rest,
            mut json,
        }: Heard,
    ) -> anyhow::Result<()> {
        use Progress::{Asked, Failed, Moving, Offline, Silent, Succeeded};
        let progress = self.nodes.get(&node).copied();
        let unasked = matches!(progress, None | Some(Offline | Silent));
        let ours = json["id"] == self.arguments["id"];
        let next = match rest.as_str() {
            "status" if unasked && json["online"] == true => Silent,
            "status" if unasked && json["online"] == false => Offline,
            "status" if progress == Some(Moving) && json["online"] == false => {
                self.report_failure(&node, "it went offline during the motion");
                Failed
            }
            "reply" if unasked && json["id"] == self.ping_id => {
                let left = self
                    .give_up
                    .saturating_duration_since(Instant::now())
                    .as_millis() as u64;
                let uptime_ms = json["uptime_ms"]
                    .as_u64()
                    .unwrap_or_default()
                    .saturating_add(left);
                let mut arguments = self.arguments.clone();
                arguments.insert(
                    "deadline".into(),
                    json!({"boot": json["boot"], "uptime_ms": uptime_ms}),
                );
                self.publish(&node, self.command.clone(), arguments.into())?;
                Asked
            }
            "reply" if ours && (unasked || progress == Some(Asked)) => {
                json["node"] = node.as_str().into();
                println!("{json}");
                match json["ok"] == true {
                    true if self.follow_motion => Moving,
                    true => Succeeded,
                    false => Failed,
                }
            }
            // A drive that another drive renews ends under that one's id.
            "event"
                if self.follow_motion
                    && json["event"] == "motion_ended"
                    && (ours
                        || (progress == Some(Moving)
                            && self.command == "drive"
                            && json["command"] == "drive")) =>
            {
                println!("{json}");
                if json["reason"] == "done" || json["reason"] == "lapsed" {
                    Succeeded
                } else {
                    Failed
                }
            }
            _ => return Ok(()),
        };
        self.nodes.insert(node, next);
        Ok(())
    }

    /// Stops what this command set moving.
    async fn call_off(&mut self) -> anyhow::Result<()> {
        let mut moving = self.having(&[Progress::Asked, Progress::Moving]);
        moving.retain(|_| self.follow_motion);
        let (id, give_up) = (new_id(), Instant::now() + Duration::from_secs(2));
        for node in &moving {
            self.publish(node, "stop".into(), json!({"id": id}))?;
        }
        while !moving.is_empty() {
            let Ok(heard) = tokio::time::timeout_at(give_up, self.listener.next()).await else {
                bail!(
                    "interrupted, and {} did not confirm the stop",
                    moving.join(", ")
                );
            };
            let heard = heard?;
            moving.retain(|node| *node != heard.node || heard.json["id"] != id);
        }
        bail!("interrupted")
    }

    fn report_failure(&self, node: &str, error: &str) {
        println!(
            "{}",
            json!({"command": self.command, "ok": false, "error": error, "node": node})
        );
    }

    fn conclude(&self, one: bool) -> anyhow::Result<()> {
        ensure!(!self.nodes.is_empty(), "no node is known to this broker");
        for (node, progress) in &self.nodes {
            match progress {
                Progress::Offline => self.report_failure(node, "it is offline"),
                Progress::Silent | Progress::Asked => {
                    self.report_failure(node, "it did not answer in time")
                }
                _ => {}
            }
        }
        let groups = [
            ("done", self.having(&[Progress::Succeeded])),
            ("refused or cut short", self.having(&[Progress::Failed])),
            (
                "no answer",
                self.having(&[Progress::Offline, Progress::Silent, Progress::Asked]),
            ),
        ];
        let all_done = groups[0].1.len() == self.nodes.len();
        let groups = groups.iter().filter(|(_, nodes)| !nodes.is_empty());
        let summary: Vec<_> = groups
            .map(|(what, nodes)| format!("{what}: {}", nodes.join(", ").escape_debug()))
            .collect();
        ensure!(all_done, summary.join("; "));
        if !one {
            eprintln!("{}", summary.join("; "));
        }
        Ok(())
    }
}
