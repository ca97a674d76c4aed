//! A way for other threads to watch streams.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use futures::task::AtomicWaker;
use trundle_analytics::{Graph, Record, StreamId, nearest};
use trundle_streams::ActorPublisher;

use crate::monitor::lock;
use crate::sink::Sink;

/// A record, and the stream that it appeared on.
#[derive(Clone, Debug)]
pub struct Tapped {
    pub stream: Arc<str>,
    pub record: Record,
}

/// The port through which streams are tapped. Clones share it, and it outlives Analytics' restarts.
///
/// Analytics never waits for a tap, whose own overflow strategy decides what a slow reader loses.
/// A tap ends when its subscriber is dropped, and completes when its stream is removed.
#[derive(Clone, Default)]
pub struct Taps(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: AtomicBool,
    analytics: AtomicWaker,
}

#[derive(Default)]
struct State {
    streams: BTreeSet<String>,
    /// Each with the stream that it wants, or none if it wants all.
    taps: Vec<(Option<String>, ActorPublisher<Tapped>)>,
}

impl Taps {
    /// Sends `tap` every later record of one stream, or says that there is no such stream.
    pub fn open(&self, stream: &str, tap: ActorPublisher<Tapped>) -> Result<(), String> {
        let state = lock(&self.0.state);
        if !state.streams.contains(stream) {
            return Err(no_such_stream(
                stream,
                state.streams.iter().map(String::as_str),
            ));
        }
        drop(state);
        self.add(Some(stream.into()), tap);
        Ok(())
    }

    /// Sends `tap` every later record of every stream, those deployed later included.
    pub fn open_all(&self, tap: ActorPublisher<Tapped>) {
        self.add(None, tap);
    }

    fn add(&self, stream: Option<String>, tap: ActorPublisher<Tapped>) {
        lock(&self.0.state).taps.push((stream, tap));
        self.0.changed.store(true, Ordering::Release);
        self.0.analytics.wake();
    }

    /// Whether a tap has opened since the last call. The next to open wakes `waker`.
    pub(super) fn take_change(&self, waker: &Waker) -> bool {
        self.0.analytics.register(waker);
        self.0.changed.load(Ordering::Acquire) && self.0.changed.swap(false, Ordering::AcqRel)
    }

    pub(super) fn any_closed(&self) -> bool {
        (lock(&self.0.state).taps.iter()).any(|(_, tap)| tap.is_closed())
    }

    /// The open taps, sorted by the streams of `graph`.
    pub(super) fn sort(&self, graph: &Graph<Sink>) -> Tapping {
        let state = &mut *lock(&self.0.state);
        state.streams = graph.streams().map(|(_, name)| name.into()).collect();
        state.taps.retain(|(stream, tap)| {
            if stream
                .as_ref()
                .is_some_and(|name| graph.stream(name).is_none())
            {
                tap.complete();
            }
            !tap.is_closed()
        });
        let mut tapping = Vec::new();
        for (id, name) in graph.streams() {
            let name: Arc<str> = name.into();
            for (_, tap) in (state.taps.iter())
                .filter(|(stream, _)| stream.as_deref().is_none_or(|stream| *stream == *name))
            {
                tapping.resize_with(tapping.len().max(id.index() + 1), Vec::new);
                tapping[id.index()].push((name.clone(), tap.clone()));
            }
        }
        Tapping(tapping)
    }
}

/// Each stream's taps, by [`StreamId::index`]. It is empty while nobody taps.
#[derive(Default)]
pub(super) struct Tapping(Vec<Vec<(Arc<str>, ActorPublisher<Tapped>)>>);

impl Tapping {
    pub fn has(&self, stream: StreamId) -> bool {
        (self.0.get(stream.index())).is_some_and(|taps| !taps.is_empty())
    }

    #[inline]
    pub fn send(&self, stream: StreamId, record: &Record) {
        for (name, tap) in self.0.get(stream.index()).into_iter().flatten() {
            tap.push(Tapped {
                stream: name.clone(),
                record: record.clone(),
            });
        }
    }
}

pub(super) fn no_such_stream<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name: String = name.chars().take(128).collect();
    match nearest(&name, known) {
        Some(near) => format!("there is no stream `{name}`; did you mean `{near}`?"),
        None => format!("there is no stream `{name}`; the command `streams` lists them"),
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use trundle_analytics::{Layout, PipelineConfig};
    use trundle_streams::{Overflow, RequestStrategy, Time, edge};

    use super::*;

    #[test]
    fn a_tap_gets_its_streams_until_either_end_goes() {
        let mut graph = Graph::new(["in"], [("copy".into(), PipelineConfig::new("in"))]).unwrap();
        let taps = Taps::default();
        assert!(taps.sort(&graph).0.is_empty());
        let [(to_one, mut one), (to_all, mut all)] =
            [(); 2].map(|()| edge(8, Overflow::DropOldest, RequestStrategy::window(8)));
        assert!(
            taps.open("cop", to_one.clone())
                .unwrap_err()
                .contains("`copy`")
        );
        taps.open("copy", to_one).unwrap();
        taps.open_all(to_all);

        let tapping = taps.sort(&graph);
        let record = Layout::new(["x"]).record(Time::ZERO, [1.0]);
        graph.push(
            graph.stream("in").unwrap(),
            record,
            Time::ZERO,
            |stream, record| {
                tapping.send(stream, record);
            },
        );
        let seen: Vec<_> = std::iter::from_fn(|| all.try_next())
            .map(|each| each.stream)
            .collect();
        assert_eq!(seen, ["in".into(), "copy".into()]);
        assert_eq!(&*one.try_next().unwrap().stream, "copy");

        drop(all);
        graph.remove("copy").unwrap();
        assert!(taps.any_closed() && taps.sort(&graph).0.is_empty());
        assert!(matches!(one.next().now_or_never(), Some(None)));
    }
}
