//! One MQTT 5 session, from connecting until it fails. Only this module touches rumqttc.
//!
//! rumqttc's own resending loses messages, so each link has a new client and a new event loop.
//! Its start is clean too, which keeps the broker from queueing motion commands. Only a source,
//! which publishes nothing, may ask the broker to keep its session.

use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{LocalBoxStream, unfold};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, DisconnectReasonCode, Filter, LastWill, Packet, PubAckReason,
    SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, EventLoop, MqttOptions, StateError};
use rumqttc::{NetworkOptions, TlsConfiguration, Transport};

use super::Broker;
use super::probes::Probes;

const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The broker withholds anything larger. Far above any payload limit, so that those get a reason.
const MAX_INCOMING: u32 = 16 << 20;
const MAX_UNACKNOWLEDGED: u16 = 100;
const MAX_UNWRITTEN: usize = 128;

/// What to tell the broker on connecting.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub client_id: String,
    /// Topic filters, subscribed to at QoS 1.
    pub subscriptions: Vec<String>,
    /// A topic, and the retained payload that the broker puts there if the link dies.
    pub will: Option<(String, Bytes)>,
    /// Whether to probe the broker, so as to notice a dead link within its `link_timeout`.
    pub probed: bool,
    /// For how long the broker should queue messages while the link is down. Never for commands.
    pub kept_for: Option<Duration>,
}

/// A message from the broker.
pub struct Incoming {
    pub topic: Bytes,
    pub payload: Bytes,
    /// Whether it was published as retained, however long ago.
    pub retained: bool,
}

/// A message for the broker.
pub struct Outgoing<'a, Tag> {
    pub topic: &'a str,
    pub payload: Bytes,
    pub retain: bool,
    /// With a tag it goes at QoS 1, and the tag comes back with the broker's verdict.
    pub tag: Option<Tag>,
}

/// What happened on a link.
pub enum LinkEvent<Tag> {
    /// Connected, and every subscription is confirmed.
    Up,
    Message(Incoming),
    /// The broker has taken a QoS 1 message, or refused it for this reason.
    Verdict(Tag, Result<(), String>),
    /// Nothing that matters to the caller, but there may be room to publish.
    Progress,
    /// The session is over, or never began. Whatever had no verdict must be sent again.
    Down(String),
}

/// Why a session ended.
pub(super) enum Failure {
    TakenOver,
    ClosedByBroker,
    Other(String),
}

pub(super) struct Link<Tag> {
    client: AsyncClient,
    /// It holds the event loop's future between polls, which is not safe to cancel.
    events: LocalBoxStream<'static, Result<Event, ConnectionError>>,
    subscriptions: Vec<String>,
    acknowledges: bool,
    /// rumqttc tells a publish's packet id only as it writes it, which it does in order.
    unwritten: VecDeque<Option<Tag>>,
    written: VecDeque<(u16, Tag)>,
    unacknowledged: u16,
    window: u16,
    max_outgoing: usize,
    pub(super) probes: Probes,
}

impl<Tag> Link<Tag> {
    pub(super) fn connect(broker: &Broker, session: &Session) -> Self {
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        let mut options = MqttOptions::new(&session.client_id, &broker.host, broker.port);
        options
            .set_network_options(network)
            .set_keep_alive(KEEP_ALIVE)
            .set_max_packet_size(Some(MAX_INCOMING))
            .set_outgoing_inflight_upper_limit(MAX_UNACKNOWLEDGED);
        if session.probed {
            // Otherwise the broker would hold commands back while it answers later probes.
            options.set_receive_maximum(Some(u16::MAX));
        }
        if let Some(span) = session.kept_for {
            // rumqttc would acknowledge messages that it has read and nobody has yet taken.
            options
                .set_manual_acks(true)
                .set_receive_maximum(Some(MAX_UNWRITTEN as u16))
                .set_clean_start(false)
                .set_session_expiry_interval(Some(span.as_secs().try_into().unwrap_or(u32::MAX)));
        }
        if let Some(tls) = &broker.tls {
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(tls.clone())));
        }
        if let Some((username, password)) = &broker.login {
            options.set_credentials(username, password.reveal());
        }
        if let Some((topic, payload)) = &session.will {
            options.set_last_will(LastWill::new(
                topic,
                payload.clone(),
                QoS::AtLeastOnce,
                true,
                None,
            ));
        }
        let (client, event_loop) = AsyncClient::new(options, 2 * MAX_UNWRITTEN);
        Self {
            client,
            events: events(event_loop),
            subscriptions: session.subscriptions.clone(),
            acknowledges: session.kept_for.is_some(),
            unwritten: VecDeque::new(),
            written: VecDeque::new(),
            unacknowledged: 0,
            window: MAX_UNACKNOWLEDGED,
            max_outgoing: usize::MAX,
            probes: Probes::new(),
        }
    }

    pub(super) fn has_room(&self, acknowledged: bool) -> bool {
        self.unwritten.len() < MAX_UNWRITTEN && (!acknowledged || self.unacknowledged < self.window)
    }

    pub(super) fn unwritten_qos0(&self) -> u64 {
        self.unwritten.iter().filter(|tag| tag.is_none()).count() as u64
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unwritten.is_empty() && self.written.is_empty()
    }

    pub(super) fn publish(&mut self, message: Outgoing<'_, Tag>) -> Result<(), String> {
        const HEADER: usize = 10;
        let Outgoing {
            topic,
            payload,
            retain,
            tag,
        } = message;
        // rumqttc would accept it, and then break the connection.
        if HEADER + topic.len() + payload.len() > self.max_outgoing {
            return Err(format!(
                "larger than the broker's limit of {} bytes",
                self.max_outgoing
            ));
        }
        let qos = if tag.is_some() {
            QoS::AtLeastOnce
        } else {
            QoS::AtMostOnce
        };
        self.client
            .try_publish(topic, qos, retain, payload)
            .map_err(|_| "not a valid topic")?;
        self.unacknowledged += u16::from(tag.is_some());
        self.unwritten.push_back(tag);
        Ok(())
    }

    /// Asks for an answer. rumqttc pings at most every 5 s, and this needs no rights on any topic.
    pub(super) fn probe(&mut self) {
        if self.client.try_unsubscribe("trundle/probe").is_ok() {
            self.probes.sent();
        }
    }

    /// Ends the session without the will, once all that was published has been written.
    pub(super) fn disconnect(&self) {
        let _ = self.client.try_disconnect();
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<LinkEvent<Tag>, Failure>> {
        let event = ready!(self.events.poll_next_unpin(cx)).expect("the event loop never ends");
        Poll::Ready(match event.map_err(diagnose)? {
            Event::Incoming(packet) => self.receive(packet),
            Event::Outgoing(rumqttc::Outgoing::Publish(id)) => {
                self.written
                    .extend(self.unwritten.pop_front().flatten().map(|tag| (id, tag)));
                Ok(LinkEvent::Progress)
            }
            Event::Outgoing(rumqttc::Outgoing::Disconnect) => {
                Err(Failure::Other("disconnected".into()))
            }
            Event::Outgoing(_) => Ok(LinkEvent::Progress),
        })
    }

    fn receive(&mut self, packet: Packet) -> Result<LinkEvent<Tag>, Failure> {
        Ok(match packet {
            Packet::UnsubAck(_) => {
                self.probes.answered();
                LinkEvent::Progress
            }
            Packet::ConnAck(welcome) => {
                self.probes = Probes::new();
                if let Some(limits) = welcome.properties {
                    self.window = limits
                        .receive_max
                        .map_or(self.window, |max| max.min(self.window));
                    self.max_outgoing = limits
                        .max_packet_size
                        .map_or(usize::MAX, |max| max as usize);
                }
                if self.subscriptions.is_empty() {
                    return Ok(LinkEvent::Up);
                }
                let filter = |path| Filter {
                    preserve_retain: true,
                    ..Filter::new(path, QoS::AtLeastOnce)
                };
                self.client
                    .try_subscribe_many(self.subscriptions.iter().map(filter).collect::<Vec<_>>())
                    .map_err(|_| Failure::Other("a topic filter is not valid".into()))?;
                LinkEvent::Progress
            }
            Packet::SubAck(verdicts) => {
                let mut verdicts = verdicts.return_codes.iter().zip(&self.subscriptions);
                match verdicts.find(|(code, _)| !matches!(code, SubscribeReasonCode::Success(_))) {
                    Some((code, filter)) => {
                        return Err(Failure::Other(format!(
                            "the subscription to {filter} was refused: {code:?}"
                        )));
                    }
                    None => LinkEvent::Up,
                }
            }
            Packet::Publish(message) => {
                if self.acknowledges && self.client.try_ack(&message).is_err() {
                    return Err(Failure::Other("the broker sends too much at once".into()));
                }
                LinkEvent::Message(Incoming {
                    topic: message.topic,
                    payload: message.payload,
                    retained: message.retain,
                })
            }
            Packet::PubAck(ack) => {
                let at = self.written.iter().position(|(id, _)| *id == ack.pkid);
                let Some((_, tag)) = at.and_then(|at| self.written.remove(at)) else {
                    return Ok(LinkEvent::Progress);
                };
                self.unacknowledged -= 1;
                let verdict = match ack.reason {
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(()),
                    PubAckReason::NotAuthorized => Err("not allowed by the broker's ACL".into()),
                    reason => Err(format!("{reason:?}")),
                };
                LinkEvent::Verdict(tag, verdict)
            }
            _ => LinkEvent::Progress,
        })
    }
}

/// The event loop as a stream, to be dropped at its first error.
fn events(event_loop: EventLoop) -> LocalBoxStream<'static, Result<Event, ConnectionError>> {
    let next =
        async |(mut event_loop, mut failure): (Box<EventLoop>, Option<Box<ConnectionError>>)| {
            if failure.is_none() {
                match event_loop.poll().await {
                    Ok(event) => return Some((Ok(event), (event_loop, None))),
                    Err(error) => failure = Some(Box::new(error)),
                }
            }
            // rumqttc reports an error ahead of the acknowledgements that it read just before.
            let event = match event_loop.state.events.pop_front() {
                Some(event) => Ok(event),
                None => Err(*failure.take()?),
            };
            Some((event, (event_loop, failure)))
        };
    unfold((Box::new(event_loop), None), next).boxed_local()
}

fn diagnose(error: ConnectionError) -> Failure {
    use ConnectReturnCode as Code;
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let reason = match (&error, io_cause(&error)) {
        (ConnectionError::MqttState(StateError::ServerDisconnect { reason_code, .. }), _) => {
            match reason_code {
                DisconnectReasonCode::SessionTakenOver => return Failure::TakenOver,
                code => format!("the broker ended the session: {code:?}"),
            }
        }
        (ConnectionError::MqttState(StateError::ConnectionAborted), _) => {
            return Failure::ClosedByBroker;
        }
        (
            ConnectionError::MqttState(StateError::AwaitPingResp) | ConnectionError::Timeout(_),
            _,
        ) => "the broker does not answer".into(),
        (
            ConnectionError::ConnectionRefused(Code::BadUserNamePassword | Code::NotAuthorized),
            _,
        ) => "the broker refused the login: the username or password is wrong or missing".into(),
        (
            ConnectionError::ConnectionRefused(
                Code::UnsupportedProtocolVersion | Code::RefusedProtocolVersion,
            ),
            _,
        ) => "the broker does not speak MQTT 5".into(),
        (_, Some(cause)) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(tls) => crate::tls::diagnose(tls, "broker"),
            None if matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => {
                return Failure::ClosedByBroker;
            }
            None => cause.to_string(),
        },
        _ => error.to_string(),
    };
    Failure::Other(reason)
}

fn io_cause(error: &ConnectionError) -> Option<&io::Error> {
    if let ConnectionError::MqttState(StateError::Deserialization(
        rumqttc::v5::mqttbytes::Error::Io(cause),
    )) = error
    {
        return Some(cause);
    }
    std::iter::successors(error.source(), |error| (*error).source())
        .find_map(|cause| cause.downcast_ref())
}
