//! Counters and gauges, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::gauge::Gauge;

use super::{ActorState, Monitor, lock};

/// Label values are names that the config has validated, so they need no escaping.
type Labels = Vec<(&'static str, String)>;
type Families<M> = Mutex<BTreeMap<&'static str, (&'static str, Family<Labels, M>)>>;

#[derive(Default)]
pub(super) struct Metrics {
    counters: Families<Counter>,
    gauges: Families<Gauge>,
}

fn owned(labels: &[(&'static str, &str)]) -> Labels {
    labels
        .iter()
        .map(|(key, value)| (*key, (*value).to_owned()))
        .collect()
}

fn series<M: Default + Clone>(
    families: &Families<M>,
    name: &'static str,
    help: &'static str,
    labels: Labels,
) -> M {
    let mut families = lock(families);
    let (_, family) = families
        .entry(name)
        .or_insert_with(|| (help, Family::default()));
    family.get_or_create_owned(&labels)
}

impl Monitor {
    /// The counter `trundle_<name>_total`. Asking again gives the same one.
    pub fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Counter {
        series(&self.0.metrics.counters, name, help, owned(labels))
    }

    /// Shows a total that is counted elsewhere as the counter `trundle_<name>_total`.
    pub fn set_total(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        total: u64,
    ) {
        self.counter(name, help, labels)
            .inner()
            .store(total, Ordering::Relaxed);
    }

    /// The gauge `trundle_<name>`. Asking again gives the same one.
    pub fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Gauge {
        series(&self.0.metrics.gauges, name, help, owned(labels))
    }

    /// Removes every series that has exactly these labels.
    pub fn forget(&self, labels: &[(&'static str, &str)]) {
        let labels = owned(labels);
        for (_, family) in lock(&self.0.metrics.counters).values() {
            family.remove(&labels);
        }
        for (_, family) in lock(&self.0.metrics.gauges).values() {
            family.remove(&labels);
        }
    }

    /// The body of `GET /metrics`.
    pub fn metrics(&self) -> String {
        self.sample_health();
        self.sample_edges();
        let mut registry = Registry::with_prefix("trundle");
        for (name, (help, family)) in lock(&self.0.metrics.counters).iter() {
            registry.register(*name, *help, family.clone());
        }
        for (name, (help, family)) in lock(&self.0.metrics.gauges).iter() {
            registry.register(*name, *help, family.clone());
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("a String takes any write");
        text
    }

    fn sample_health(&self) {
        let health = self.health();
        self.gauge("health", "0 is ok, 1 degraded and 2 failing", &[])
            .set(health.status as i64);
        self.gauge("uptime_seconds", "Time since the node started", &[])
            .set((health.uptime_ms / 1000) as i64);
        for (name, check) in &health.checks {
            self.gauge(
                "check",
                "0 is ok, 1 degraded and 2 failing",
                &[("check", name)],
            )
            .set(check.status as i64);
        }
        for (name, actor) in &health.actors {
            let labels = [("actor", name.as_str())];
            self.set_total(
                "actor_restarts",
                "Rebuilds after a panic",
                &labels,
                actor.restarts,
            );
            self.gauge("actor_up", "Whether the actor is running", &labels)
                .set((actor.state == ActorState::Running).into());
        }
    }

    fn sample_edges(&self) {
        for edge in self.edges() {
            let labels = [("from", edge.from.as_str()), ("to", edge.to.as_str())];
            self.set_total(
                "edge_delivered",
                "Elements passed on",
                &labels,
                edge.delivered,
            );
            self.set_total(
                "edge_dropped",
                "Elements lost to overflow",
                &labels,
                edge.dropped,
            );
            self.gauge("edge_queued", "Elements waiting", &labels)
                .set(edge.queued as i64);
        }
    }
}
