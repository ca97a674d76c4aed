//! The operators behind a pipeline's steps, as stages over any type.

mod period;

pub use period::Period;
