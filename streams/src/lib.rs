//! Bounded, demand-driven streams and supervised actors.

mod stage;
mod time;

pub use stage::Stage;
pub use time::Time;
