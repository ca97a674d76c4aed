//! An MQTT client with no thread or queue of its own, so that it adds little to what it times.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rumqttc::{Connect, Packet, Publish, QoS, Subscribe};

pub struct Wire {
    socket: TcpStream,
    received: BytesMut,
}

impl Wire {
    pub fn connect(port: u16, subscriptions: &[&str]) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let mut wire = Self {
            socket,
            received: BytesMut::new(),
        };
        wire.send([Packet::Connect(Connect {
            keep_alive: 0,
            ..Connect::new(format!("wire-{}", fastrand::u64(..)))
        })]);
        wire.next_packet();
        for topic in subscriptions {
            wire.send([Packet::Subscribe(Subscribe {
                pkid: 1,
                ..Subscribe::new(*topic, QoS::AtMostOnce)
            })]);
            wire.next_packet();
        }
        wire
    }

    /// Publishes at QoS 0, in one write.
    pub fn publish(
        &mut self,
        topic: &str,
        payloads: impl IntoIterator<Item = Vec<u8>>,
        retain: bool,
    ) {
        let packet = |payload| {
            Packet::Publish(Publish {
                retain,
                ..Publish::new(topic, QoS::AtMostOnce, payload)
            })
        };
        self.send(payloads.into_iter().map(packet));
    }

    /// Publishes at QoS 1, as commands are. Call [`acknowledged`](Self::acknowledged) next.
    pub fn command(&mut self, topic: &str, payload: &str) {
        self.send([Packet::Publish(Publish {
            pkid: 1,
            ..Publish::new(topic, QoS::AtLeastOnce, payload)
        })]);
    }

    pub fn acknowledged(&mut self) {
        assert!(matches!(self.next_packet(), Packet::PubAck(_)));
    }

    /// Waits until something has come, and leaves it unread.
    pub fn wait(&mut self) {
        if self.received.is_empty() {
            self.read_more();
        }
    }

    /// The payload of the next message.
    pub fn receive(&mut self) -> Bytes {
        match self.next_packet() {
            Packet::Publish(message) => message.payload,
            other => panic!("not a message: {other:?}"),
        }
    }

    fn send(&mut self, packets: impl IntoIterator<Item = Packet>) {
        let mut bytes = BytesMut::new();
        for packet in packets {
            packet.write(&mut bytes, usize::MAX).unwrap();
        }
        self.socket.write_all(&bytes).unwrap();
    }

    fn next_packet(&mut self) -> Packet {
        loop {
            match Packet::read(&mut self.received, usize::MAX) {
                Err(rumqttc::Error::InsufficientBytes(_)) => self.read_more(),
                packet => return packet.unwrap(),
            }
        }
    }

    fn read_more(&mut self) {
        let mut buffer = [0; 8192];
        let count = self.socket.read(&mut buffer).unwrap();
        assert!(count > 0, "the broker hung up");
        self.received.extend_from_slice(&buffer[..count]);
    }
}
