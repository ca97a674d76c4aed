//! A link to the broker that comes back by itself, and says in health why it is down.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};
use trundle_streams::Backoff;

use super::Broker;
use super::link::{Failure, Link, LinkEvent, Outgoing, Session};
use crate::monitor::{Check, Status};

/// A session that lasts this long clears the backoff and any suspicion of a clash.
const STEADY: Duration = Duration::from_secs(10);
/// So many short sessions in a row, each closed by the broker, look like a clash of ids.
const EVICTIONS: u32 = 3;

/// Sessions with one broker, one after another.
pub struct Connection<Tag> {
    broker: Broker,
    session: Session,
    check: Option<Check>,
    link: Option<Link<Tag>>,
    up_since: Option<Instant>,
    heard: Instant,
    evictions: u32,
    backoff: Backoff,
    /// While down, the next attempt. While up, the next look at the link, if one is needed.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<Tag> Connection<Tag> {
    /// A connection that begins when first polled, and reports to `check`.
    pub fn new(broker: Broker, session: Session, check: Option<Check>) -> Self {
        Self {
            broker,
            session,
            check,
            link: None,
            up_since: None,
            heard: Instant::now(),
            evictions: 0,
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
            timer: None,
        }
    }

    /// Whether it is connected and subscribed.
    pub fn is_up(&self) -> bool {
        self.up_since.is_some()
    }

    /// Whether one more message, with or without a tag, can be published now.
    pub fn has_room(&self, tagged: bool) -> bool {
        self.is_up() && self.link.as_ref().is_some_and(|link| link.has_room(tagged))
    }

    /// Whether all that was published has been written and, if tagged, answered.
    pub fn is_idle(&self) -> bool {
        self.link.as_ref().is_none_or(Link::is_idle)
    }

    /// Queues a message, given [room](Self::has_room). An error means that it can never be sent.
    pub fn publish(&mut self, message: Outgoing<'_, Tag>) -> Result<(), String> {
        self.link.as_mut().ok_or("not connected")?.publish(message)
    }

    /// Takes leave of the broker. A [`LinkEvent::Down`] follows, which health does not hear of.
    pub fn disconnect(&mut self) {
        self.check = None;
        self.link.iter().for_each(Link::disconnect);
    }

    /// The next event. Nothing is sent or received unless this is polled.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<LinkEvent<Tag>> {
        // First, so that commands which waited out a freeze of this process are never read.
        if self.is_up() && self.session.probed && self.heard.elapsed() > self.broker.link_timeout {
            return Poll::Ready(self.fail(Failure::Other("the broker does not answer".into())));
        }
        while self
            .timer
            .as_mut()
            .is_some_and(|timer| timer.as_mut().poll(cx).is_ready())
        {
            self.timer = None;
            self.look_at_link();
        }
        if self.link.is_none() && self.timer.is_some() {
            return Poll::Pending;
        }
        let link = self
            .link
            .get_or_insert_with(|| Link::connect(&self.broker, &self.session));
        let event = ready!(link.poll(cx));
        if link.heard && self.session.probed {
            self.heard = Instant::now();
        }
        Poll::Ready(match event {
            Ok(LinkEvent::Up) => {
                self.up_since = Some(Instant::now());
                self.look_at_link();
                LinkEvent::Up
            }
            // Some releases of Mosquitto hang up after each refusal, which is no eviction.
            Ok(refusal @ LinkEvent::Verdict(_, Err(_))) => {
                self.evictions = 0;
                refusal
            }
            Ok(event) => event,
            Err(failure) => self.fail(failure),
        })
    }

    fn look_at_link(&mut self) {
        let (Some(link), Some(since)) = (&self.link, self.up_since) else {
            return;
        };
        let steady = since.elapsed() >= STEADY;
        if steady {
            self.evictions = 0;
            self.backoff.reset();
        }
        if self.session.probed {
            link.probe();
            self.timer = Some(Box::pin(sleep(self.broker.link_timeout / 4)));
        } else if !steady {
            self.timer = Some(Box::pin(sleep(STEADY)));
        }
        match self.clash() {
            Some(clash) => self.report(Status::Degraded, &clash),
            None => self.report(Status::Ok, "connected"),
        }
    }

    fn fail(&mut self, failure: Failure) -> LinkEvent<Tag> {
        let was_up = self.up_since.take().is_some();
        let reason = match failure {
            Failure::TakenOver => {
                self.evictions = EVICTIONS;
                self.clash().unwrap_or_default()
            }
            Failure::ClosedByBroker if was_up => {
                self.evictions += 1;
                self.clash()
                    .unwrap_or("the broker closed the connection".into())
            }
            Failure::ClosedByBroker => {
                self.evictions = 0;
                "the broker hung up at once; check the port, mqtt:// or mqtts://, and the certificates".into()
            }
            Failure::Other(reason) => {
                self.evictions = 0;
                reason
            }
        };
        self.link = None;
        self.timer = Some(Box::pin(sleep(self.backoff.next_delay())));
        self.report(Status::Degraded, &reason);
        LinkEvent::Down(format!("{}: {reason}", self.broker))
    }

    fn clash(&self) -> Option<String> {
        let id = &self.session.client_id;
        (self.evictions >= EVICTIONS).then(|| {
            format!("the broker drops this session, most likely because another client uses the client id {id}; give each node its own `id`")
        })
    }

    fn report(&self, status: Status, detail: &str) {
        if let Some(check) = &self.check {
            check.set(status, format!("{}: {detail}", self.broker));
        }
    }
}

impl<Tag> Drop for Connection<Tag> {
    fn drop(&mut self) {
        if let Some(check) = &self.check {
            check.pending(Status::Degraded, format!("{}: not connected", self.broker));
        }
    }
}
