//! Operators that need more than a [`Stage`](crate::Stage): several inputs or outputs, futures or threads.

mod boundary;
mod fan_in;
mod fan_out;
mod hub;
mod map_async;
mod recover;

pub use hub::Hub;
