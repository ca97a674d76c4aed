//! What the node knows about itself: its actors, edges, checks, metrics and events.

mod events;
mod health;
mod metrics;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use trundle_streams::{ActorPublisher, ActorSubscriber, Overflow, RequestStrategy};

pub use health::{ActorHealth, ActorState, Check, Condition, Health, Status};
pub use metrics::{Counter, Gauge};

use crate::Identity;

/// The registry that actors report to and that HTTP reads. Clones share it.
///
/// No lock in it is held for longer than a copy takes, so control may use it.
#[derive(Clone)]
pub struct Monitor(Arc<Registry>);

struct Registry {
    identity: Identity,
    actors: Mutex<BTreeMap<String, ActorHealth>>,
    checks: Mutex<BTreeMap<String, Condition>>,
    edges: Mutex<Vec<Arc<EdgeProbe>>>,
    metrics: metrics::Metrics,
    events: Mutex<events::Log>,
}

type EdgeProbe = dyn Fn() -> EdgeReport + Send + Sync;

/// An edge between two actors, and its counters.
#[derive(Clone, Debug, Serialize)]
pub struct EdgeReport {
    pub from: String,
    pub to: String,
    pub overflow: &'static str,
    /// The most elements that can wait.
    pub capacity: usize,
    pub queued: usize,
    pub demand: u64,
    pub delivered: u64,
    pub dropped: u64,
}

/// Both ends of an edge. The wiring keeps it, so that it outlives restarts.
pub struct Edge<T> {
    pub outlet: ActorPublisher<T>,
    pub inlet: ActorSubscriber<T>,
}

impl<T> Clone for Edge<T> {
    fn clone(&self) -> Self {
        Self {
            outlet: self.outlet.clone(),
            inlet: self.inlet.clone(),
        }
    }
}

impl Monitor {
    /// An empty registry.
    pub fn new(identity: Identity) -> Self {
        Self(Arc::new(Registry {
            events: Mutex::new(events::Log::new(&identity)),
            identity,
            actors: Mutex::default(),
            checks: Mutex::default(),
            edges: Mutex::default(),
            metrics: metrics::Metrics::default(),
        }))
    }

    /// The node that is being watched.
    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// Makes an edge that shows in metrics. Half of `capacity` is demand and half is buffer.
    pub fn edge<T: Send + 'static>(
        &self,
        from: &str,
        to: &str,
        capacity: usize,
        overflow: Overflow,
    ) -> Edge<T> {
        let half = capacity / 2;
        let (outlet, inlet) = trundle_streams::edge(half, overflow, RequestStrategy::window(half));
        let (from, to) = (from.to_owned(), to.to_owned());
        let ends = Mutex::new((outlet.clone(), inlet.clone()));
        lock(&self.0.edges).push(Arc::new(move || {
            let (outlet, inlet) = &*lock(&ends);
            let stats = outlet.stats();
            EdgeReport {
                from: from.clone(),
                to: to.clone(),
                overflow: overflow.name(),
                capacity,
                queued: stats.queued + inlet.waiting(),
                demand: stats.demand,
                delivered: stats.delivered,
                dropped: stats.dropped,
            }
        }));
        Edge { outlet, inlet }
    }

    /// Every edge as it is now.
    pub fn edges(&self) -> Vec<EdgeReport> {
        let probes = lock(&self.0.edges).clone();
        probes.iter().map(|probe| probe()).collect()
    }
}

/// Locks state that outlives the actors that may panic while they hold it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
