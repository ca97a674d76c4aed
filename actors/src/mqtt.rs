//! The way to the hub.
//!
//! Commands and telemetry each have a connection of their own, so that no backlog or flood can
//! stand in front of a stop.

mod commands;
mod config;
mod connection;
mod link;
mod probes;
mod telemetry;

pub use commands::{MqttCommands, MqttCommandsPorts};
pub use config::{Broker, MqttConfig};
pub use connection::Connection;
pub use link::{Incoming, LinkEvent, Outgoing, Session};
pub use telemetry::{Mqtt, MqttPorts};

use std::time::Duration;

use actix::{Actor, ActorContext, AsyncContext, Context, Running};

/// How long health shows a refusal after the last one.
pub(crate) const REFUSAL_SHOWN: Duration = Duration::from_secs(60);

/// Puts off an actor's first stop for up to a second, so that it can finish with its server.
pub(crate) fn linger<A: Actor<Context = Context<A>>>(
    leaving: &mut bool,
    ctx: &mut Context<A>,
) -> Running {
    if std::mem::replace(leaving, true) {
        return Running::Stop;
    }
    ctx.run_later(Duration::from_secs(1), |_, ctx| ctx.stop());
    Running::Continue
}
