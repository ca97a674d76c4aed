//! What leaves the node: a JSON payload, labelled so that a hub can spot gaps and duplicates.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use trundle_streams::{Clock, Time};

use crate::{Identity, WallTime};

/// Smaller changes of the wall clock are slewing or rounding, not a jump.
const JUMP_MS: i64 = 1000;

/// A payload on its way to a sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Where it goes: an MQTT topic, or whatever the sink addresses by.
    pub topic: Arc<str>,
    /// A JSON object that begins with `node`, `boot`, `seq` and `ts`.
    pub payload: Bytes,
    /// [`WallTime::lead`] when `ts` was taken, if that was in this run.
    pub lead: Option<i64>,
}

impl Message {
    /// Moves `ts` by as much as the wall clock has jumped since it was taken.
    pub fn correct_ts(&mut self, now: WallTime) {
        let Some(jump) = self
            .lead
            .map(|then| now.lead - then)
            .filter(|jump| jump.abs() > JUMP_MS)
        else {
            return;
        };
        let text = String::from_utf8_lossy(&self.payload);
        if let Some((head, rest)) = text.split_once(r#","ts":"#)
            && let Some((ts, tail)) = rest.split_once(',')
            && let Ok(ts) = ts.parse::<i64>()
        {
            self.payload = format!(r#"{head},"ts":{},{tail}"#, ts + jump).into();
            self.lead = Some(now.lead);
        }
    }
}

/// Labels the messages of one pipeline, counting `seq` up by one.
pub struct Envelope {
    /// Starts with the part that never changes, and is reused for every message.
    buffer: Vec<u8>,
    fixed: usize,
    seq: u64,
    clock: Clock,
}

impl Envelope {
    /// An envelope whose first message has `seq` 1.
    pub fn new(identity: &Identity) -> Self {
        let buffer = Self::opening(identity).into_bytes();
        Self {
            fixed: buffer.len(),
            buffer,
            seq: 0,
            clock: identity.clock,
        }
    }

    /// How every message of this run begins.
    pub(crate) fn opening(Identity { id, boot, .. }: &Identity) -> String {
        format!(r#"{{"node":"{id}","boot":"{boot}","seq":"#)
    }

    /// The next message, with `made` as its `ts`. `members` appends the rest of the object, such as `"data":{}`.
    pub fn seal(
        &mut self,
        topic: Arc<str>,
        made: Time,
        members: impl FnOnce(&mut Vec<u8>),
    ) -> Message {
        let now = WallTime::now();
        let ts = now.ms - (self.clock.now() - made).as_millis() as i64;
        self.seq += 1;
        self.buffer.truncate(self.fixed);
        write!(self.buffer, r#"{},"ts":{},"#, self.seq, ts).expect("a Vec takes any write");
        members(&mut self.buffer);
        self.buffer.push(b'}');
        Message {
            topic,
            payload: Bytes::copy_from_slice(&self.buffer),
            lead: Some(now.lead),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_record_that_was_held_back_keeps_the_time_of_its_arrival() {
        let identity = Identity::start("r1");
        let an_hour_ago = Time::from_nanos(-3_600_000_000_000);
        let message = Envelope::new(&identity)
            .seal("t".into(), an_hour_ago, |out| out.extend(br#""data":0"#));
        let sent: Value = serde_json::from_slice(&message.payload).unwrap();
        assert_eq!(
            (WallTime::now().ms - sent["ts"].as_i64().unwrap() + 1000) / 60_000,
            60
        );
    }

    #[test]
    fn a_clock_jump_moves_only_the_envelopes_ts() {
        let mut envelope = Envelope::new(&Identity::start("r1"));
        let mut message = envelope.seal("t".into(), Time::ZERO, |out| {
            out.extend(br#""data":{"a":1,"ts":5}"#)
        });
        let before: Value = serde_json::from_slice(&message.payload).unwrap();
        let lead = message.lead.unwrap();

        for (jump, moved) in [(20, 0), (86_400_000, 86_400_000), (86_400_000, 86_400_000)] {
            message.correct_ts(WallTime {
                ms: 0,
                lead: lead + jump,
            });
            let after: Value = serde_json::from_slice(&message.payload).unwrap();
            assert_eq!(
                after["ts"].as_i64(),
                before["ts"].as_i64().map(|ts| ts + moved)
            );
            assert_eq!(after["data"], json!({"a": 1, "ts": 5}));
        }
    }
}
