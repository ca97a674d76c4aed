use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rumqttc::{Client, Event, MqttOptions, Packet, QoS};
use serde_json::Value;

use super::{Broker, wait_for, wait_until};

/// A client that hears everything on a broker, and sends commands.
pub struct Hub {
    client: Client,
    heard: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Hub {
    pub fn connect(broker: &Broker) -> Self {
        let mut options = MqttOptions::new(
            format!("hub-{}", fastrand::u64(..)),
            "127.0.0.1",
            broker.port,
        );
        options.set_max_packet_size(4 << 20, 4 << 20);
        let (client, mut connection) = Client::new(options, 1024);
        let heard = Arc::new(Mutex::new(Vec::new()));
        let subscribed = Arc::new(AtomicBool::new(false));
        let (log, ready, subscriber) = (Arc::downgrade(&heard), subscribed.clone(), client.clone());
        thread::spawn(move || {
            for event in connection.iter() {
                let Some(log) = log.upgrade() else { return };
                match event {
                    Ok(Event::Incoming(Packet::ConnAck(_))) => {
                        subscriber.subscribe("#", QoS::AtMostOnce).unwrap()
                    }
                    Ok(Event::Incoming(Packet::SubAck(_))) => ready.store(true, Ordering::SeqCst),
                    Ok(Event::Incoming(Packet::Publish(message))) => {
                        let json = serde_json::from_slice(&message.payload).unwrap_or_default();
                        log.lock().unwrap().push((message.topic, json));
                    }
                    Ok(_) => {}
                    Err(_) => thread::sleep(Duration::from_millis(20)),
                }
            }
        });
        wait_until("the hub to subscribe", || subscribed.load(Ordering::SeqCst));
        Self { client, heard }
    }

    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        self.client
            .publish(topic, QoS::AtLeastOnce, false, payload)
            .unwrap();
    }

    pub fn publish_retained(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        self.client
            .publish(topic, QoS::AtLeastOnce, true, payload)
            .unwrap();
    }

    /// Sends a command to the node `r1` under a new id, and gives the reply.
    #[track_caller]
    pub fn command(&self, name: &str, arguments: Value) -> Value {
        self.command_to("r1", name, arguments)
    }

    #[track_caller]
    pub fn command_to(&self, node: &str, name: &str, mut arguments: Value) -> Value {
        let id = fastrand::u64(..).to_string();
        arguments["id"] = id.clone().into();
        self.publish(&format!("trundle/{node}/cmd/{name}"), arguments.to_string());
        self.wait(&format!("trundle/{node}/reply"), |reply| reply["id"] == id)
    }

    /// Sends a command to `r1` that must be obeyed.
    #[track_caller]
    pub fn order(&self, name: &str, arguments: Value) -> Value {
        let reply = self.command(name, arguments);
        assert_eq!(reply["ok"], true, "{reply}");
        reply
    }

    /// All that has been heard on a topic since the last [`forget`](Self::forget).
    pub fn heard(&self, topic: &str) -> Vec<Value> {
        let heard = self.heard.lock().unwrap();
        heard
            .iter()
            .filter(|(on, _)| on == topic)
            .map(|(_, json)| json.clone())
            .collect()
    }

    /// Forgets all that has been heard, and gives it with its topics.
    pub fn forget(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }

    /// The first message on a topic that fits, whether it has come already or is yet to.
    #[track_caller]
    pub fn wait(&self, topic: &str, fits: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("a message on {topic}"), || {
            let heard = self.heard.lock().unwrap();
            heard
                .iter()
                .find(|(on, json)| on == topic && fits(json))
                .map(|(_, json)| json.clone())
        })
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.client.try_disconnect();
    }
}
