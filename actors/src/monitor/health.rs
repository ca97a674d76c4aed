//! Whether the node works, and if not, why.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use trundle_streams::Lifecycle;

use super::{Monitor, lock};

/// How well something works, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Something is wrong, but the robot can be controlled.
    Degraded,
    /// The robot cannot be controlled.
    Failing,
}

/// The state of something outside the process, such as the board or the broker.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Condition {
    pub status: Status,
    pub detail: String,
    /// The status that events last told of.
    #[serde(skip)]
    announced: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ActorState {
    Running,
    Restarting,
    /// Its restart budget is spent.
    Failed,
    Stopped,
}

#[derive(Clone, Debug, Serialize)]
pub struct ActorHealth {
    pub state: ActorState,
    pub restarts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_panic: Option<String>,
    /// What the node's status becomes while this actor is down.
    #[serde(skip)]
    when_down: Status,
}

/// The body of `GET /health`.
#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub status: Status,
    /// One sentence for each thing that is not ok.
    pub reasons: Vec<String>,
    pub node: Arc<str>,
    pub boot: Arc<str>,
    pub uptime_ms: u64,
    pub actors: BTreeMap<String, ActorHealth>,
    pub checks: BTreeMap<String, Condition>,
}

/// The right to report one [`Condition`].
#[derive(Clone)]
pub struct Check {
    monitor: Monitor,
    name: Arc<str>,
}

impl Check {
    /// Reports that all is well.
    pub fn ok(&self, detail: impl Into<String>) {
        self.set(Status::Ok, detail);
    }

    /// Reports a fault that leaves the robot under control.
    pub fn degraded(&self, detail: impl Into<String>) {
        self.set(Status::Degraded, detail);
    }

    /// Reports the present condition. A change is logged, and a change of status is an event.
    pub fn set(&self, status: Status, detail: impl Into<String>) {
        let detail = detail.into();
        let name = &*self.name;
        let mut checks = lock(&self.monitor.0.checks);
        let Some(condition) = checks.get_mut(name) else {
            return;
        };
        let changed = (condition.status, &condition.detail) != (status, &detail);
        let announced = condition.announced;
        *condition = Condition {
            status,
            detail: detail.clone(),
            announced: status,
        };
        drop(checks);
        match status {
            Status::Ok if changed => tracing::info!("{name}: {detail}"),
            _ if changed => tracing::warn!("{name}: {detail}"),
            _ => {}
        }
        if status != announced {
            let kind = if status == Status::Ok {
                "recovered"
            } else {
                "fault"
            };
            self.monitor
                .event(kind, json!({"check": name, "reason": detail}));
        }
    }

    /// Reports a passing state, such as waiting for a first answer, without a log line or an event.
    pub fn pending(&self, status: Status, detail: impl Into<String>) {
        if let Some(condition) = lock(&self.monitor.0.checks).get_mut(&*self.name) {
            (condition.status, condition.detail) = (status, detail.into());
        }
    }

    /// Takes the condition out of health.
    pub fn remove(&self) {
        lock(&self.monitor.0.checks).remove(&*self.name);
    }
}

const STARTING: &str = "starting";

impl Monitor {
    /// Adds a condition to health. It has `status` until its first report.
    pub fn check(&self, name: &str, status: Status) -> Check {
        let starting = Condition {
            status,
            detail: STARTING.into(),
            announced: Status::Ok,
        };
        lock(&self.0.checks).entry(name.into()).or_insert(starting);
        Check {
            monitor: self.clone(),
            name: name.into(),
        }
    }

    /// Whether some condition has yet to be reported for the first time.
    pub fn is_starting(&self) -> bool {
        lock(&self.0.checks)
            .values()
            .any(|check| check.detail == STARTING)
    }

    /// Adds an actor to health, and returns what its supervisor should tell of it.
    pub fn observe_actor(&self, name: &str, when_down: Status) -> impl Fn(&Lifecycle) + use<> {
        let health = ActorHealth {
            state: ActorState::Running,
            restarts: 0,
            last_panic: None,
            when_down,
        };
        lock(&self.0.actors).insert(name.into(), health);
        let (monitor, name) = (self.clone(), name.to_owned());
        move |change| {
            let (state, panic) = match change {
                Lifecycle::Running => (ActorState::Running, None),
                Lifecycle::Stopped => (ActorState::Stopped, None),
                Lifecycle::Restarting(cause) => (ActorState::Restarting, Some(("restart", cause))),
                Lifecycle::Exhausted(cause) => (ActorState::Failed, Some(("fault", cause))),
            };
            if let Some(health) = lock(&monitor.0.actors).get_mut(&name) {
                health.state = state;
                health.restarts += u64::from(state == ActorState::Restarting);
                health.last_panic = panic
                    .map(|(_, cause)| cause.clone())
                    .or(health.last_panic.take());
            }
            if let Some((kind, cause)) = panic {
                monitor.event(kind, json!({"actor": name, "reason": cause}));
            }
        }
    }

    /// The node's health now.
    pub fn health(&self) -> Health {
        let actors = lock(&self.0.actors).clone();
        let checks = lock(&self.0.checks).clone();
        let actors_down = actors.iter().filter_map(|(name, actor)| {
            let what = match actor.state {
                ActorState::Running | ActorState::Stopped => return None,
                ActorState::Restarting => "is restarting after a panic",
                ActorState::Failed => "panicked too often and is down",
            };
            Some((
                actor.when_down,
                format!("{name} {what}: {}", actor.last_panic.as_ref()?),
            ))
        });
        let faults = checks
            .iter()
            .filter(|(_, check)| check.status != Status::Ok);
        let faults =
            faults.map(|(name, check)| (check.status, format!("{name}: {}", check.detail)));
        let (statuses, reasons): (Vec<_>, Vec<_>) = actors_down.chain(faults).unzip();
        let identity = self.identity();
        Health {
            status: statuses.into_iter().max().unwrap_or(Status::Ok),
            reasons,
            node: identity.id.clone(),
            boot: identity.boot.clone(),
            uptime_ms: identity.uptime_ms(),
            actors,
            checks,
        }
    }
}
