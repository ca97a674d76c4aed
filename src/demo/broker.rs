//! Just enough of a broker for the demo, because a whole one would add 4 MB to every robot's binary.
//!
//! It has wildcards, retained messages and wills. It delivers at QoS 0, and keeps no sessions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;

use actix::Arbiter;
use anyhow::{Context, bail};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnAck, ConnectReturnCode, Filter, Packet, PingResp, PubAck, PubComp, PubRec, Publish, SubAck,
    SubscribeReasonCode, UnsubAck, UnsubAckReason,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use trundle_streams::{ActorPublisher, Overflow, RequestStrategy, edge};

use super::dialect::Dialect;

/// A client that falls further behind is disconnected.
const BEHIND: usize = 8192;

#[derive(Default)]
struct Broker {
    clients: BTreeMap<u64, Client>,
    retained: BTreeMap<Bytes, Publish>,
}

struct Client {
    outbox: ActorPublisher<Packet>,
    filters: BTreeMap<String, Filter>,
    will: Option<Publish>,
}

/// Runs a broker on a thread of its own, and gives its address.
pub fn start(address: SocketAddr) -> anyhow::Result<SocketAddr> {
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot start a broker on {address}"))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    Arbiter::new().spawn_fn(|| drop(actix::spawn(accept(listener))));
    Ok(address)
}

async fn accept(listener: std::net::TcpListener) -> anyhow::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let broker = Rc::<RefCell<Broker>>::default();
    for id in 0.. {
        let (socket, broker) = (listener.accept().await?.0, broker.clone());
        actix::spawn(async move {
            if let Err(error) = serve(socket, id, &broker).await {
                tracing::debug!("a client has left the demo's broker: {error}");
            }
            let broker = &mut *broker.borrow_mut();
            if let Some(will) = broker.clients.remove(&id).and_then(|client| client.will) {
                broker.publish(will);
            }
        });
    }
    Ok(())
}

async fn serve(mut socket: TcpStream, id: u64, broker: &RefCell<Broker>) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let (outbox, mut outgoing) = edge(BEHIND, Overflow::Fail, RequestStrategy::OneByOne);
    let client = Client {
        outbox,
        filters: BTreeMap::new(),
        will: None,
    };
    broker.borrow_mut().clients.insert(id, client);
    let (mut dialect, mut received) = (Dialect::default(), BytesMut::new());
    loop {
        tokio::select! {
            count = socket.read_buf(&mut received) => {
                if count? == 0 {
                    return Ok(());
                }
                while let Some(packet) = dialect.read(&mut received)? {
                    broker.borrow_mut().take(id, packet)?;
                }
            }
            Some(packet) = outgoing.next() => socket.write_all(&dialect.write(packet?)?).await?,
        }
    }
}

impl Broker {
    fn take(&mut self, id: u64, packet: Packet) -> anyhow::Result<()> {
        let client = self.clients.get_mut(&id).context("it is gone")?;
        let answer = |packet| client.outbox.push(packet);
        match packet {
            Packet::Connect(_, will, _) => {
                client.will = will.map(|will| Publish {
                    topic: will.topic,
                    payload: will.message,
                    retain: will.retain,
                    ..Publish::default()
                });
                answer(Packet::ConnAck(ConnAck {
                    session_present: false,
                    code: ConnectReturnCode::Success,
                    properties: None,
                }));
            }
            Packet::Publish(message) => {
                match message.qos {
                    QoS::AtMostOnce => {}
                    QoS::AtLeastOnce => answer(Packet::PubAck(PubAck::new(message.pkid, None))),
                    QoS::ExactlyOnce => answer(Packet::PubRec(PubRec::new(message.pkid, None))),
                }
                self.publish(Publish {
                    topic: message.topic,
                    payload: message.payload,
                    retain: message.retain,
                    ..Publish::default()
                });
            }
            Packet::PubRel(release) => answer(Packet::PubComp(PubComp::new(release.pkid, None))),
            Packet::Subscribe(request) => {
                let granted = SubscribeReasonCode::Success(QoS::AtMostOnce);
                answer(Packet::SubAck(SubAck {
                    pkid: request.pkid,
                    return_codes: vec![granted; request.filters.len()],
                    properties: None,
                }));
                for filter in request.filters {
                    let held = self.retained.values().filter(|held| fits(held, &filter));
                    held.cloned().map(Packet::Publish).for_each(answer);
                    client.filters.insert(filter.path.clone(), filter);
                }
            }
            Packet::Unsubscribe(request) => {
                client
                    .filters
                    .retain(|path, _| !request.filters.contains(path));
                answer(Packet::UnsubAck(UnsubAck {
                    pkid: request.pkid,
                    reasons: vec![UnsubAckReason::Success; request.filters.len()],
                    properties: None,
                }));
            }
            Packet::PingReq(_) => answer(Packet::PingResp(PingResp)),
            Packet::Disconnect(_) => client.will = None,
            other => bail!("it sent {other:?}"),
        }
        Ok(())
    }

    fn publish(&mut self, message: Publish) {
        for client in self.clients.values() {
            if let Some(filter) = client.filters.values().find(|it| fits(&message, it)) {
                let retain = message.retain && filter.preserve_retain;
                client.outbox.push(Packet::Publish(Publish {
                    retain,
                    ..message.clone()
                }));
            }
        }
        if message.retain && message.payload.is_empty() {
            self.retained.remove(&message.topic);
        } else if message.retain {
            self.retained.insert(message.topic.clone(), message);
        }
    }
}

fn fits(message: &Publish, filter: &Filter) -> bool {
    // rumqttc panics on a topic whose first character is not ASCII.
    let topic = format!("/{}", String::from_utf8_lossy(&message.topic));
    rumqttc::matches(&topic, &format!("/{}", filter.path))
}
