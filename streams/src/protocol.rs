//! The demand protocol of Reactive Streams, with elements delivered in batches.

use std::sync::Arc;

use crate::Error;

/// Something that sends elements to a subscriber, never more than it asked for.
pub trait Publisher<T> {
    /// Starts a subscription. The subscriber is always given `on_subscribe` first.
    fn subscribe(&self, subscriber: Box<dyn Subscriber<T>>);
}

/// The receiver of a publisher's signals, which arrive one at a time and must not block.
pub trait Subscriber<T>: Send {
    /// Hands over the means to ask for elements. None come until some are requested.
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>);

    /// Delivers everything that is both queued and requested. A batch is never empty.
    ///
    /// Drain it, or swap it for an empty `Vec`. Whatever is left in it is dropped.
    fn on_next(&mut self, batch: &mut Vec<T>);

    /// Ends the stream with a failure.
    fn on_error(&mut self, error: Error);

    /// Ends the stream.
    fn on_complete(&mut self);
}

/// A subscriber's hold on its publisher.
pub trait Subscription: Send + Sync {
    /// Asks for `n` more elements. Asking for none fails the stream.
    fn request(&self, n: u64);

    /// Asks the publisher to stop and to let go of the subscriber.
    fn cancel(&self);
}
