//! Pairing items with the latest from another stream.

use std::time::Duration;

use super::{At, Outbox, Rule, Stamp};

/// An item of either input of a [`Join`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Side<M, O> {
    /// From the stream that is being added to.
    Main(M),
    /// From the stream that is looked up.
    Other(O),
}

/// **Emits** each main item combined with the latest other one. A main item with no partner young
/// enough is rejected. To join with a window, put a [`Window`](super::Window) on the other side.
pub struct Join<F> {
    /// Makes the output from a pair.
    pub combine: F,
    /// How far apart a pair may be: in event time if both have it, and otherwise in arrival.
    pub max_age: Duration,
}

impl<M, O, Out, F: FnMut(M, &O) -> Out> Rule<Side<M, O>> for Join<F> {
    type State = Option<(O, Stamp)>;
    type Out = Out;

    fn start(&self) -> Self::State {
        None
    }

    fn push(
        &mut self,
        latest: &mut Self::State,
        item: Side<M, O>,
        at: At,
        outbox: &mut Outbox<Out>,
    ) -> Option<Out> {
        let main = match item {
            Side::Main(main) => main,
            Side::Other(other) => {
                *latest = Some((other, at.stamp));
                return None;
            }
        };
        let is_fresh = |other: &Stamp| {
            let arrivals = (at.stamp.arrived, other.arrived);
            let (a, b) = at.stamp.event.zip(other.event).unwrap_or(arrivals);
            a.max(b) - a.min(b) <= self.max_age
        };
        match latest {
            Some((other, stamp)) if is_fresh(stamp) => Some((self.combine)(main, other)),
            _ => {
                outbox
                    .ledger
                    .explain("join: the other stream has no record within max_age");
                outbox.reject()
            }
        }
    }
}
