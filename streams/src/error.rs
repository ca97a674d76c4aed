//! Why a stream failed.

use std::sync::Arc;
use std::time::Duration;

/// The failure that ends a stream. It is cheap to clone, so that a fan-out can pass it to all.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A buffer with [`Overflow::Fail`](crate::Overflow::Fail) was full.
    #[error("a buffer of {capacity} elements overflowed")]
    Overflow {
        /// How many elements the buffer holds.
        capacity: usize,
    },
    /// A subscriber called `request(0)`.
    #[error("a non-positive subscription request breaks rule 3.9")]
    EmptyRequest,
    /// A second subscriber came to a publisher that serves one.
    #[error("this publisher already has a subscriber")]
    AlreadySubscribed,
    /// No element came in time.
    #[error("no element came within {0:?}")]
    Timeout(Duration),
    /// `group_by` met more keys than its limit.
    #[error("a stream had more than {0} keys")]
    TooManyKeys(usize),
    /// `route` chose a branch that does not exist.
    #[error("there is no branch {0} to route to")]
    NoBranch(usize),
    /// The stream was cancelled or dropped before its end.
    #[error("the stream was cancelled")]
    Cancelled,
    /// Code in the stream panicked with this message.
    #[error("the stream panicked: {0}")]
    Panicked(Arc<str>),
    /// The program's own error.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps any error or message.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into().into())
    }
}
