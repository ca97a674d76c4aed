//! `GET /api/ws`: commands in, and a tick of news out twenty times a second.
//!
//! Pings carry the tick's number, so a pong shows how far the client has read. Only a few ticks may
//! be unread, which keeps old news out of the network's buffers and in queues that drop it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, web};
use actix_ws::{AggregatedMessage, AggregatedMessageStream, CloseCode, CloseReason, Session};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use trundle_actors::Message;
use trundle_actors::command::{MAX_PAYLOAD, Origin, Reply, Request};

use super::Ports;
use super::graph::SharedGraph;
use super::live::{Newest, Seat, Seats, Watch, skipped_total};
use crate::config::Config;

const TICK: Duration = Duration::from_millis(50);
const TICKS_PER_PING: u64 = 4;
const MAX_UNREAD_TICKS: u64 = 3 * TICKS_PER_PING;
/// Without a pong for this long, the link counts as down and its motion ends.
const DOWN_AFTER: Duration = Duration::from_secs(2);
const CLOSE_AFTER: Duration = Duration::from_secs(30);
const SEND_WITHIN: Duration = Duration::from_secs(1);
/// Room for the largest command, so that the command path is what refuses a larger one.
const MAX_MESSAGE: usize = 2 * MAX_PAYLOAD;
const MAX_UNANSWERED: usize = 64;
const MAX_STREAMS: usize = 16;
const KEPT: usize = 128;

/// The first message, which says what kind of node this is.
#[derive(Clone)]
pub struct Hello(Value);

impl Hello {
    pub fn new(config: &Config) -> Self {
        let robot = config.robot.as_ref().map(|robot| {
            json!({
                "max_speed": robot.max_speed,
                "track": robot.track,
                "can_move": robot.motors != trundle_robot::Motors::None,
                "course": config.http.course,
            })
        });
        Self(json!({"type": "hello", "node": config.id, "robot": robot}))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Incoming {
    command: Option<String>,
    arguments: Option<Box<RawValue>>,
    subscribe: Option<Subscription>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Subscription {
    all: Vec<String>,
    newest: Vec<String>,
}

/// The socket has closed, or takes nothing more.
struct Gone;

struct Client {
    ports: web::Data<Ports>,
    session: Session,
    origin: Origin,
    /// Whether it has sent a command since its link last counted as down.
    has_commanded: bool,
    replies: FuturesUnordered<LocalBoxFuture<'static, Reply>>,
    /// By stream and capacity.
    watches: BTreeMap<(String, usize), Watch>,
    events: Newest<Message>,
    graph: Rc<SharedGraph>,
    graph_sent: Option<Instant>,
    ticks_sent: u64,
    ticks_read: u64,
    read_at: Instant,
    _seat: Seat,
}

pub async fn open(
    request: HttpRequest,
    body: web::Payload,
    ports: web::Data<Ports>,
    seats: web::Data<Seats>,
    hello: web::ThinData<Hello>,
    graph: web::ThinData<Rc<SharedGraph>>,
) -> actix_web::Result<HttpResponse> {
    static OPENED: AtomicU64 = AtomicU64::new(0);
    let Some(seat) = seats.take() else {
        return Ok(Seats::refuse());
    };
    let (response, session, incoming) =
        actix_ws::handle_with_protocols(&request, body, &["trundle"])?;
    let incoming = incoming
        .max_frame_size(MAX_MESSAGE)
        .aggregate_continuations()
        .max_continuation_size(MAX_MESSAGE);
    let events = Newest::new(KEPT);
    ports.monitor.listen_to_events(events.sender.clone());
    let Hello(mut hello) = hello.0;
    hello["boot"] = json!(ports.monitor.identity().boot);
    let mut client = Client {
        ports,
        session,
        origin: Origin::Socket(OPENED.fetch_add(1, Ordering::Relaxed)),
        has_commanded: false,
        replies: FuturesUnordered::new(),
        watches: BTreeMap::new(),
        events,
        graph: graph.0,
        graph_sent: None,
        ticks_sent: 0,
        ticks_read: 0,
        read_at: Instant::now(),
        _seat: seat,
    };
    actix::spawn(async move {
        if let Ok(reason) = client.converse(hello, incoming).await {
            client.link_down();
            let _ = timeout(SEND_WITHIN, client.session.clone().close(reason)).await;
        }
    });
    Ok(response)
}

impl Client {
    /// Runs until it is time to close, and gives the reason.
    async fn converse(
        &mut self,
        hello: Value,
        mut incoming: AggregatedMessageStream,
    ) -> Result<Option<CloseReason>, Gone> {
        let close = |code, why: &str| Ok(Some((code, why).into()));
        self.send(hello.to_string()).await?;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                message = incoming.recv(), if self.replies.len() < MAX_UNANSWERED => match message {
                    Some(Ok(AggregatedMessage::Text(text))) => self.receive(text.as_bytes()).await?,
                    Some(Ok(AggregatedMessage::Binary(bytes))) => self.receive(&bytes).await?,
                    Some(Ok(AggregatedMessage::Ping(bytes))) => in_time(self.session.pong(&bytes)).await?,
                    Some(Ok(AggregatedMessage::Pong(bytes))) => self.note_pong(&bytes),
                    Some(Ok(AggregatedMessage::Close(reason))) => return Ok(reason),
                    Some(Err(error)) => return close(CloseCode::Protocol, &error.to_string()),
                    None => return Err(Gone),
                },
                Some(reply) = self.replies.next() => {
                    let mut reply = json!(reply);
                    reply["type"] = "reply".into();
                    self.send(reply.to_string()).await?;
                }
                _ = ticks.tick() => match self.read_at.elapsed() {
                    silence if silence > CLOSE_AFTER => return close(CloseCode::Policy, "no pong came"),
                    silence if silence > DOWN_AFTER => self.link_down(),
                    _ if self.ticks_sent - self.ticks_read < MAX_UNREAD_TICKS => self.tick().await?,
                    _ => {}
                },
            }
        }
    }

    async fn receive(&mut self, message: &[u8]) -> Result<(), Gone> {
        let outcome = match serde_json::from_slice(message) {
            Ok(Incoming {
                command: Some(name),
                arguments,
                subscribe: None,
            }) => {
                self.command(name, arguments.as_deref().map_or("{}", RawValue::get));
                Ok(())
            }
            Ok(Incoming {
                command: None,
                arguments: None,
                subscribe: Some(subscription),
            }) => self.subscribe(subscription),
            Ok(_) => Err("a message has either `command` or `subscribe`".into()),
            Err(error) => Err(format!("the message is not understood: {error}")),
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(why) => {
                self.send(json!({"type": "error", "error": why}).to_string())
                    .await
            }
        }
    }

    fn command(&mut self, name: String, arguments: &str) {
        self.has_commanded = true;
        let reply = self.ports.commands.submit(Request {
            name,
            payload: arguments.to_owned().into(),
            origin: self.origin,
            retained: false,
        });
        self.replies.push(reply.boxed_local());
    }

    /// Replaces the last subscription. A name that is wrong does not cost the others.
    fn subscribe(&mut self, Subscription { all, newest }: Subscription) -> Result<(), String> {
        if all.len() + newest.len() > MAX_STREAMS {
            return Err(format!("a socket may watch at most {MAX_STREAMS} streams"));
        }
        let mut old = std::mem::take(&mut self.watches);
        let newest = newest.iter().filter(|name| !all.contains(name));
        let wanted = (all.iter().map(|name| (name, KEPT))).chain(newest.map(|name| (name, 1)));
        let mut outcome = Ok(());
        for (name, capacity) in wanted {
            let key = (name.clone(), capacity);
            let kept = old
                .remove(&key)
                .filter(|watch| !watch.records.sender.is_closed());
            match kept.map_or_else(|| Watch::open(&self.ports, name, capacity), Ok) {
                Ok(watch) => drop(self.watches.insert(key, watch)),
                Err(why) => outcome = Err(why),
            }
        }
        outcome
    }

    async fn tick(&mut self) -> Result<(), Gone> {
        let streams = self.watches.iter_mut().filter_map(|((name, _), watch)| {
            let records = watch.batch().join(&b',');
            let list = String::from_utf8_lossy(&records);
            (!list.is_empty()).then(|| format!("{}:[{list}]", json!(name)))
        });
        let streams = streams.collect::<Vec<_>>().join(",");
        let (events, lost) = self.events.take();
        if lost > 0 {
            skipped_total(&self.ports.monitor).inc_by(lost);
        }
        let events = events
            .iter()
            .map(|event| String::from_utf8_lossy(&event.payload));
        let tick = format!(
            r#"{{"type":"tick","uptime_ms":{},"estop":{},"streams":{{{streams}}},"events":[{}]}}"#,
            self.ports.monitor.identity().uptime_ms(),
            self.ports.estop.is_engaged(),
            events.collect::<Vec<_>>().join(","),
        );
        self.send(tick).await?;
        if let Some((made, graph)) = self.graph.fresh(&self.ports)
            && self.graph_sent.replace(made) != Some(made)
        {
            self.send(graph.to_string()).await?;
        }
        self.ticks_sent += 1;
        if self.ticks_sent.is_multiple_of(TICKS_PER_PING) {
            in_time(self.session.ping(&self.ticks_sent.to_be_bytes())).await?;
        }
        Ok(())
    }

    fn note_pong(&mut self, payload: &[u8]) {
        if let Ok(tick) = payload.try_into().map(u64::from_be_bytes)
            && (self.ticks_read + 1..=self.ticks_sent).contains(&tick)
        {
            (self.ticks_read, self.read_at) = (tick, Instant::now());
        }
    }

    async fn send(&mut self, message: String) -> Result<(), Gone> {
        in_time(self.session.text(message)).await
    }

    fn link_down(&mut self) {
        if std::mem::take(&mut self.has_commanded) {
            self.ports.commands.link_down(self.origin);
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.link_down();
    }
}

async fn in_time(sending: impl Future<Output = Result<(), actix_ws::Closed>>) -> Result<(), Gone> {
    match timeout(SEND_WITHIN, sending).await {
        Ok(Ok(())) => Ok(()),
        _ => Err(Gone),
    }
}
