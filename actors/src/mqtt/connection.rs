//! A link to the broker that comes back by itself, and says in health why it is down.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};
use trundle_streams::Backoff;

use super::link::{Failure, Link, LinkEvent, Outgoing, Session};
use super::{Broker, REFUSAL_SHOWN};
use crate::monitor::{Check, Status};

/// A session that lasts this long clears the backoff and any suspicion of a clash.
const STEADY: Duration = Duration::from_secs(10);
/// So many short sessions in a row, each closed by the broker, look like a clash of ids.
const EVICTIONS: u32 = 3;
const PROBES_PER_TIMEOUT: u32 = 8;
/// What has already arrived on a link that is given up is still read, in case it holds a stop.
const READ_OVERDUE: usize = 1000;
/// After a freeze, timers ring before the socket is seen to be readable.
const GRACE: Duration = Duration::from_millis(10);

/// Sessions with one broker, one after another.
pub struct Connection<Tag> {
    broker: Broker,
    session: Session,
    check: Option<Check>,
    link: Option<Link<Tag>>,
    up_since: Option<Instant>,
    /// Events read since the link fell behind by its timeout, and the wait for more.
    overdue: Option<(usize, Pin<Box<Sleep>>)>,
    /// The latest refusal by the broker, and when health may forget it.
    refusal: Option<(String, Instant)>,
    evictions: u32,
    lost: u64,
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
            overdue: None,
            refusal: None,
            evictions: 0,
            lost: 0,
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

    /// Whether the message just read may have been on its way for so long that it must not start
    /// a motion: with the usual timeout, for over half a second more than a sound link shows.
    pub fn is_lagging(&self) -> bool {
        self.lag() > self.broker.link_timeout * 3 / PROBES_PER_TIMEOUT
    }

    fn lag(&self) -> Duration {
        let link = self
            .link
            .as_ref()
            .filter(|_| self.session.probed && self.is_up());
        link.map_or(Duration::ZERO, |link| link.probes.lag())
    }

    /// Shows in health, for a while, that the broker would not take a message.
    pub fn report_refusal(&mut self, topic: &str, why: &str) {
        // Some releases of Mosquitto hang up after each refusal, which is no eviction.
        self.evictions = 0;
        if self.refusal.is_none() {
            let words = format!("a message to {topic} was refused: {why}");
            self.refusal = Some((words, Instant::now() + REFUSAL_SHOWN));
            self.look_at_link();
        } else if let Some((_, until)) = &mut self.refusal {
            *until = Instant::now() + REFUSAL_SHOWN;
        }
    }

    /// How many QoS 0 messages went down unwritten with a link, since the last call.
    pub fn take_lost(&mut self) -> u64 {
        std::mem::take(&mut self.lost)
    }

    /// Takes leave of the broker. A [`LinkEvent::Down`] follows, which health does not hear of.
    pub fn disconnect(&mut self) {
        self.check = None;
        self.link.iter().for_each(Link::disconnect);
    }

    /// The next event. Nothing is sent or received unless this is polled.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<LinkEvent<Tag>> {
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
        let event = link.poll(cx);
        if self.must_give_up(event.is_pending(), cx) {
            return Poll::Ready(self.fail(Failure::Other("the broker does not answer".into())));
        }
        let event = ready!(event);
        Poll::Ready(match event {
            Ok(LinkEvent::Up) => {
                self.up_since = Some(Instant::now());
                self.look_at_link();
                LinkEvent::Up
            }
            Ok(event) => event,
            Err(failure) => self.fail(failure),
        })
    }

    fn must_give_up(&mut self, is_drained: bool, cx: &mut Context<'_>) -> bool {
        if self.lag() <= self.broker.link_timeout {
            self.overdue = None;
            return false;
        }
        let (read, grace) = self
            .overdue
            .get_or_insert_with(|| (0, Box::pin(sleep(GRACE))));
        *read += 1;
        *read > READ_OVERDUE || (is_drained && grace.as_mut().poll(cx).is_ready())
    }

    fn look_at_link(&mut self) {
        let (Some(link), Some(since)) = (&mut self.link, self.up_since) else {
            return;
        };
        let steady = since.elapsed() >= STEADY;
        if steady {
            self.evictions = 0;
            self.backoff.reset();
        }
        self.refusal.take_if(|(_, until)| *until <= Instant::now());
        if self.session.probed {
            link.probe();
            self.timer = Some(Box::pin(sleep(
                self.broker.link_timeout / PROBES_PER_TIMEOUT,
            )));
        } else if !steady || self.refusal.is_some() {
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
        self.lost += self.link.take().map_or(0, |link| link.unwritten_qos0());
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
            let broker = &self.broker;
            match &self.refusal {
                Some((refusal, _)) => check.degraded(format!("{broker}: {detail}; {refusal}")),
                None => check.set(status, format!("{broker}: {detail}")),
            }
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
