//! Messages from the node's broker, over a connection that no other source or sink can hold up.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;
use trundle_analytics::text::Format;

use super::{Input, Intake, Kind, Nature};
use crate::Envelope;
use crate::mqtt::{Broker, Connection, LinkEvent, Session};

/// A broker holds a burst for a while. Beyond that, one stuck sink must not starve the others.
const PATIENCE: Duration = Duration::from_secs(1);
/// For a kept session it holds what is not acknowledged, so waiting loses nothing.
const KEPT_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MqttSource {
    pub topic: String,
    /// For how long the broker should queue messages while this node is away.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    keep_session: Option<Duration>,
    format: Option<Format>,
    #[serde(default)]
    columns: Vec<String>,
}

impl Kind for MqttSource {
    fn nature(&self) -> Nature {
        Nature {
            patience: self
                .keep_session
                .map_or(PATIENCE, |kept| kept.clamp(PATIENCE, KEPT_PATIENCE)),
            ..Nature::live("mqtt")
        }
    }

    fn format(&self) -> (Format, &[String]) {
        super::format_of_messages(self.format, &self.columns)
    }

    fn check(&self, broker: Option<&Broker>) -> Result<(), Problem> {
        let why = if broker.is_none() {
            "this reads from mqtt, but there is no [mqtt] section to name the broker"
        } else if !rumqttc::valid_filter(&self.topic) || self.topic.contains(char::is_control) {
            "this is not a topic filter: `+` stands for one whole level, and `#` for all the rest"
        } else {
            return Ok(());
        };
        Err(Problem::new(["topic"], why))
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        let identity = intake.monitor.identity();
        let mut session = Session {
            // No name has a colon, so no two sources in a fleet share an id.
            client_id: format!("trundle_source-{}:{}", identity.id, intake.feed.name()),
            subscriptions: vec![self.topic.clone()],
            kept_for: self.keep_session,
            ..Session::default()
        };
        if self.keep_session.is_some() {
            // A kept session would go on with the filter of an earlier config too.
            session.client_id += &format!(":{:x}", crate::stable_hash(&self.topic));
        }
        let broker = intake.broker.clone().expect("the config has been checked");
        Box::new(Messages {
            connection: Connection::new(broker, session, Some(intake.check.clone())),
            own: Envelope::opening(identity),
            own_telemetry: identity.topic("telemetry/"),
        })
    }
}

struct Messages {
    connection: Connection<()>,
    /// How the payloads of this run begin.
    own: String,
    own_telemetry: String,
}

impl Input for Messages {
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()> {
        if let LinkEvent::Message(message) = ready!(self.connection.poll(cx)) {
            let topic = str::from_utf8(&message.topic).unwrap_or_default();
            if message.payload.starts_with(self.own.as_bytes())
                || topic.starts_with(&self.own_telemetry)
            {
                let why = "this node's own message is skipped, as it could go round for ever";
                intake.feed.reject(why);
            } else {
                intake.message(&message.payload, Some(topic));
            }
        }
        Poll::Ready(())
    }
}
