//! Lets the demo's broker think in MQTT 5 while a client speaks 3.1.1, as most tools do by default.

use anyhow::{bail, ensure};
use bytes::BytesMut;
use rumqttc::mqttbytes::v4;
use rumqttc::v5::mqttbytes::v5::{
    Connect, Disconnect, DisconnectReasonCode, Filter, LastWill, Packet, PingReq, PubRel, Publish,
    Subscribe, Unsubscribe,
};
use rumqttc::v5::mqttbytes::{self as v5, QoS};

const MAX_PACKET: usize = 1 << 20;
const CONNECT: u8 = 0x10;
/// The same in both versions, though rumqttc cannot read it as MQTT 5.
const DISCONNECT: [u8; 2] = [0xE0, 0];

#[derive(Default)]
pub enum Dialect {
    #[default]
    Unknown,
    V4,
    V5,
}

impl Dialect {
    /// Takes the next packet, if it has come whole.
    pub fn read(&mut self, bytes: &mut BytesMut) -> anyhow::Result<Option<Packet>> {
        let header = match rumqttc::check(bytes.iter(), MAX_PACKET) {
            Err(rumqttc::Error::InsufficientBytes(_)) => return Ok(None),
            header => header?,
        };
        let mut frame = bytes.split_to(header.frame_length());
        if let Self::Unknown = self {
            ensure!(frame[0] == CONNECT, "it does not speak MQTT");
            let is_v5 = Packet::read(&mut frame.clone(), None).is_ok();
            *self = if is_v5 { Self::V5 } else { Self::V4 };
        }
        Ok(Some(match self {
            _ if frame[..] == DISCONNECT => {
                Packet::Disconnect(Disconnect::new(DisconnectReasonCode::NormalDisconnection))
            }
            Self::V5 => Packet::read(&mut frame, None)?,
            _ => upgrade(v4::Packet::read(&mut frame, MAX_PACKET)?)?,
        }))
    }

    pub fn write(&self, packet: Packet) -> anyhow::Result<BytesMut> {
        let mut bytes = BytesMut::new();
        match self {
            Self::V5 => packet.write(&mut bytes, None)?,
            _ => downgrade(packet)?.write(&mut bytes, usize::MAX)?,
        };
        Ok(bytes)
    }
}

fn upgrade(packet: v4::Packet) -> anyhow::Result<Packet> {
    Ok(match packet {
        v4::Packet::Connect(old) => {
            let will = |old: v4::LastWill| {
                LastWill::new(old.topic, old.message, QoS::AtMostOnce, old.retain, None)
            };
            let connect = Connect {
                keep_alive: old.keep_alive,
                client_id: old.client_id,
                clean_start: old.clean_session,
                properties: None,
            };
            Packet::Connect(connect, old.last_will.map(will), None)
        }
        v4::Packet::Publish(old) => Packet::Publish(Publish {
            qos: v5::qos(old.qos as u8).unwrap_or_default(),
            retain: old.retain,
            topic: old.topic.into(),
            pkid: old.pkid,
            payload: old.payload,
            ..Publish::default()
        }),
        v4::Packet::PubRel(old) => Packet::PubRel(PubRel::new(old.pkid, None)),
        v4::Packet::Subscribe(old) => Packet::Subscribe(Subscribe {
            pkid: old.pkid,
            filters: old
                .filters
                .into_iter()
                .map(|old| Filter::new(old.path, QoS::AtMostOnce))
                .collect(),
            properties: None,
        }),
        v4::Packet::Unsubscribe(old) => Packet::Unsubscribe(Unsubscribe {
            pkid: old.pkid,
            filters: old.topics,
            properties: None,
        }),
        v4::Packet::PingReq => Packet::PingReq(PingReq),
        other => bail!("it sent {other:?}"),
    })
}

fn downgrade(packet: Packet) -> anyhow::Result<v4::Packet> {
    let qos = rumqttc::QoS::AtMostOnce;
    Ok(match packet {
        Packet::ConnAck(_) => {
            v4::Packet::ConnAck(v4::ConnAck::new(v4::ConnectReturnCode::Success, false))
        }
        Packet::Publish(new) => v4::Packet::Publish(v4::Publish {
            retain: new.retain,
            ..v4::Publish::from_bytes(str::from_utf8(&new.topic)?, qos, new.payload)
        }),
        Packet::PubAck(new) => v4::Packet::PubAck(v4::PubAck::new(new.pkid)),
        Packet::PubRec(new) => v4::Packet::PubRec(v4::PubRec::new(new.pkid)),
        Packet::PubComp(new) => v4::Packet::PubComp(v4::PubComp::new(new.pkid)),
        Packet::SubAck(new) => {
            let granted = vec![v4::SubscribeReasonCode::Success(qos); new.return_codes.len()];
            v4::Packet::SubAck(v4::SubAck::new(new.pkid, granted))
        }
        Packet::UnsubAck(new) => v4::Packet::UnsubAck(v4::UnsubAck::new(new.pkid)),
        Packet::PingResp(_) => v4::Packet::PingResp,
        other => bail!("a broker sends no {other:?}"),
    })
}
