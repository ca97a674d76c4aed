//! Bounded, demand-driven streams and supervised actors.
//!
//! Begin with a [`Source`], add operators, and end in a [`Sink`], which is awaited or run. The
//! operators fuse into one loop on one thread, unless a [`boundary`](Source::boundary) splits them.
//!
//! ```
//! use trundle_streams::{Error, Source};
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), Error> {
//!     let means = Source::iter([1.0, 3.0, f64::NAN, 5.0])
//!         .filter(|reading| reading.is_finite())
//!         .sliding(2, 1)
//!         .map(|pair| (pair[0] + pair[1]) / 2.0);
//!     assert_eq!(means.collect().await?, [2.0, 4.0]);
//!     Ok(())
//! }
//! ```
//!
//! Write an operator as a [`Stage`], join actors with an [`edge`], keep them alive with a
//! [`Supervisor`], and test with the probes in [`testing`].

#![warn(missing_docs)]

mod backoff;
mod bridge;
mod clock;
mod engine;
mod error;
mod flow;
mod junction;
mod overflow;
mod protocol;
mod sink;
mod source;
pub mod stage;
mod supervisor;
pub mod testing;
mod time;

pub use backoff::Backoff;
pub use bridge::{
    ActorPublisher, ActorSubscriber, EdgeStats, Receive, RequestStrategy, edge, spawn_poll,
};
pub use clock::{Alarm, Clock};
pub use engine::{Feed, Step, Turn};
pub use error::Error;
pub use flow::{Boxed, Flow, Inlet, Plug, Source};
pub use junction::Hub;
pub use overflow::Overflow;
pub use protocol::{Publisher, Subscriber, Subscription};
pub use sink::{Handle, Running, Sink};
pub use source::Edge;
pub use stage::{Intake, Stage};
pub use supervisor::{Lifecycle, RestartPolicy, Supervisor, panic_message};
pub use time::Time;

/// Runs the body of an example in the documentation, on a paused clock.
#[doc(hidden)]
#[macro_export]
macro_rules! doctest {
    ($($body:tt)*) => {
        use std::time::Duration;
        use $crate::*;

        #[tokio::main(flavor = "current_thread", start_paused = true)]
        async fn example() -> Result<(), Error> {
            $($body)*
            Ok(())
        }
        example().unwrap();
    };
}
