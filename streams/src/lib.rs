//! Bounded, demand-driven streams and supervised actors.

mod backoff;
mod bridge;
mod clock;
mod error;
mod overflow;
mod protocol;
pub mod stage;
mod supervisor;
mod time;

pub use backoff::Backoff;
pub use bridge::{
    ActorPublisher, ActorSubscriber, EdgeStats, Receive, RequestStrategy, edge, spawn_poll,
};
pub use clock::{Alarm, Clock};
pub use error::Error;
pub use overflow::Overflow;
pub use protocol::{Publisher, Subscriber, Subscription};
pub use stage::{Intake, Stage};
pub use supervisor::{Lifecycle, RestartPolicy, Supervisor, panic_message};
pub use time::Time;
