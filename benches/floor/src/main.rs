//! The floor of the whole-process comparison: a bare rumqttc loop that knows its input's fields.

use rumqttc::{AsyncClient, Event, MqttOptions, NetworkOptions, Packet, QoS};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Reading<'a> {
    n: u64,
    sensor: &'a str,
    temp: f64,
    humidity: f64,
    battery: f64,
    ok: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let port = std::env::var("BROKER_PORT").unwrap().parse().unwrap();
    let (client, mut events) =
        AsyncClient::new(MqttOptions::new("floor", "127.0.0.1", port), 1 << 16);
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    events.set_network_options(network);
    client.try_subscribe("in", QoS::AtMostOnce).unwrap();
    loop {
        if let Event::Incoming(Packet::Publish(message)) = events.poll().await.unwrap()
            && let Ok(reading) = serde_json::from_slice::<Reading>(&message.payload)
            && reading.temp >= 90.0
        {
            client
                .try_publish(
                    "out",
                    QoS::AtMostOnce,
                    false,
                    serde_json::to_vec(&reading).unwrap(),
                )
                .unwrap();
        }
    }
}
