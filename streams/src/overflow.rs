//! What a full buffer does.

/// What happens to an element that arrives at a full buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// The producer waits for room.
    Backpressure,
    /// The oldest buffered element makes way.
    DropOldest,
    /// The arriving element is dropped.
    DropNewest,
    /// The stream fails.
    Fail,
}

impl Overflow {
    /// The strategy's name in snake case, for metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Backpressure => "backpressure",
            Self::DropOldest => "drop_oldest",
            Self::DropNewest => "drop_newest",
            Self::Fail => "fail",
        }
    }
}
