//! The one loop that takes a sink's messages from its lane to the far end.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll};

use actix::{Actor, ActorContext, Context, Running};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, sleep_until};
use trundle_streams::{ActorSubscriber, Receive, spawn_poll};

use super::labels::pipeline_of;
use super::{BACKOFF, Client, in_time};
use crate::Message;
use crate::monitor::{Check, Counter, Monitor, Status};
use crate::mqtt::{REFUSAL_SHOWN, linger};
use crate::outbox::{Lane, Ticket};

/// A batch takes no more once it is this large. That keeps it under the usual limits of 1 MB.
const BATCH_BYTES: usize = 256 << 10;

/// Why a batch was not taken.
pub(super) enum Failure {
    /// The far end is at fault, so the same batch may pass later.
    Down(String),
    /// Some message in it is at fault.
    Refused(String),
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Down(why)
    }
}

/// A client that takes messages.
pub(super) trait Deliver: Client {
    /// The most messages in a batch.
    fn batch_size(&self) -> usize {
        1000
    }

    /// Ends well only once the far end has every message.
    async fn send(&self, link: &mut Self::Link, batch: &[Message]) -> Result<(), Failure>;

    /// Tends a link that has nothing to send. It ends, with the reason, if the link dies.
    async fn idle(&self, _link: &mut Self::Link) -> String {
        pending().await
    }
}

/// A sink's client, whatever its kind, with its settings checked and its secrets read.
#[derive(Clone)]
pub struct Destination(Arc<dyn Fn(Delivery) -> LocalBoxFuture<'static, ()> + Send + Sync>);

impl Destination {
    pub(super) fn new(client: impl Deliver) -> Self {
        let client = Arc::new(client);
        Self(Arc::new(move |delivery| {
            delivery.run(client.clone()).boxed_local()
        }))
    }
}

#[derive(Clone)]
pub struct ConnectorPorts {
    /// What health and metrics call it.
    pub name: String,
    pub destination: Destination,
    pub monitor: Monitor,
    pub lane: Lane,
    pub messages: ActorSubscriber<Message>,
}

/// A sink that delivers through the outbox.
pub struct Connector {
    lane: Lane,
    delivery: LocalBoxFuture<'static, ()>,
    is_down: Rc<Cell<bool>>,
    leaving: bool,
}

impl Connector {
    pub fn new(ports: ConnectorPorts, ctx: &mut Context<Self>) -> Self {
        ports.messages.attach(ctx);
        // Last, so that it sees what the edge brought without another wake-up.
        spawn_poll(ctx, Self::pump);
        let (monitor, labels) = (&ports.monitor, [("sink", ports.name.as_str())]);
        let delivery = Delivery {
            lane: ports.lane.clone(),
            check: monitor.check(&format!("sink:{}", ports.name), Status::Degraded),
            is_down: Rc::default(),
            sending_fails: false,
            refusal: None,
            delivered: monitor.counter("sink_delivered", "Messages that a server took", &labels),
            refused: monitor.counter("sink_refused", "Messages that a server refused", &labels),
            failures: monitor.counter("sink_failures", "Attempts that failed", &labels),
        };
        Self {
            lane: ports.lane,
            is_down: delivery.is_down.clone(),
            delivery: (ports.destination.0)(delivery),
            leaving: false,
        }
    }

    fn pump(&mut self, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        let progress = self.delivery.poll_unpin(cx);
        if self.leaving && (self.is_down.get() || self.lane.is_caught_up()) {
            ctx.stop();
        }
        progress
    }
}

impl Actor for Connector {
    type Context = Context<Self>;

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        linger(&mut self.leaving, ctx)
    }
}

impl Receive<Message> for Connector {
    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.lane.poll_room(cx)
    }

    fn receive(&mut self, mut message: Message, _: &mut Context<Self>) {
        // No topic goes with it from here, so the payload must name its pipeline.
        let members = &message.payload[..message.payload.len() - 1];
        let pipeline = pipeline_of(&message.topic).as_bytes();
        message.payload = [members, br#","pipeline":""#, pipeline, br#""}"#]
            .concat()
            .into();
        self.lane.push(message);
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.lane.rewind();
    }
}

struct Delivery {
    lane: Lane,
    check: Check,
    is_down: Rc<Cell<bool>>,
    /// While this holds, being able to connect is no recovery.
    sending_fails: bool,
    /// The last refusal, and until when health shows it.
    refusal: Option<(String, Instant)>,
    delivered: Counter,
    refused: Counter,
    failures: Counter,
}

impl Delivery {
    async fn run(mut self, client: Arc<impl Deliver>) {
        let mut backoff = BACKOFF;
        loop {
            let delivered = self.delivered.get();
            let Err(why) = self.session(&*client).await;
            self.lane.rewind();
            self.is_down.set(true);
            self.failures.inc();
            self.check.degraded(format!("{}: {why}", client.place()));
            if self.delivered.get() > delivered {
                backoff.reset();
            }
            sleep(backoff.next_delay()).await;
        }
    }

    async fn session(&mut self, client: &impl Deliver) -> Result<Infallible, String> {
        let mut link = in_time(client.connect()).await?;
        let (place, mut tickets, mut batch) = (client.place(), Vec::new(), Vec::new());
        let ready = format!("{place}: ready");
        loop {
            self.refusal.take_if(|(_, until)| *until <= Instant::now());
            self.is_down.set(self.sending_fails);
            match &self.refusal {
                _ if self.sending_fails => {}
                Some((why, _)) => self
                    .check
                    .degraded(format!("{place}: a message was refused: {why}")),
                None => self.check.ok(&ready),
            }
            let refusal_is_old = async {
                match self.refusal {
                    Some((_, until)) => sleep_until(until).await,
                    None => pending().await,
                }
            };
            let limit = client.batch_size();
            tokio::select! {
                biased;
                () = poll_fn(|cx| self.poll_batch(cx, limit, &mut tickets, &mut batch)) => {}
                why = client.idle(&mut link) => return Err(why),
                () = refusal_is_old => continue,
            }
            self.sending_fails = true;
            self.send(client, &mut link, &tickets, &batch).await?;
            self.sending_fails = false;
            tickets.clear();
            batch.clear();
        }
    }

    /// Takes whatever waits, and never waits for more.
    fn poll_batch(
        &self,
        cx: &task::Context<'_>,
        limit: usize,
        tickets: &mut Vec<Ticket>,
        batch: &mut Vec<Message>,
    ) -> Poll<()> {
        let mut bytes = 0;
        while batch.len() < limit
            && bytes < BATCH_BYTES
            && let Poll::Ready((ticket, message)) = self.lane.poll_next(cx)
        {
            bytes += message.payload.len();
            tickets.push(ticket);
            batch.push(message);
        }
        if batch.is_empty() {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// Halves a refused batch until the messages at fault stand alone, so that the rest pass.
    async fn send<C: Deliver>(
        &mut self,
        client: &C,
        link: &mut C::Link,
        tickets: &[Ticket],
        batch: &[Message],
    ) -> Result<(), String> {
        let mut parts = vec![(tickets, batch)];
        while let Some((tickets, batch)) = parts.pop() {
            match (in_time(client.send(link, batch)).await, tickets) {
                (Ok(()), _) => {
                    tickets.iter().for_each(|&one| self.lane.acknowledge(one));
                    self.delivered.inc_by(tickets.len() as u64);
                }
                (Err(Failure::Down(why)), _) => return Err(why),
                (Err(Failure::Refused(why)), &[ticket]) => {
                    self.lane.refuse(ticket);
                    self.refused.inc();
                    self.refusal = Some((why, Instant::now() + REFUSAL_SHOWN));
                }
                (Err(Failure::Refused(_)), _) => {
                    let half = tickets.len() / 2;
                    parts.push((&tickets[half..], &batch[half..]));
                    parts.push((&tickets[..half], &batch[..half]));
                }
            }
        }
        Ok(())
    }
}
