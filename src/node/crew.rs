//! The restart policy: what a panic means for each kind of actor, and the order of shutdown.

use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use actix::{Actor, Context};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use trundle_actors::command::Order;
use trundle_actors::control::MotorOrder;
use trundle_actors::monitor::{Monitor, Status, lock};
use trundle_robot::EndReason;
use trundle_streams::{ActorPublisher, Backoff, Lifecycle, RestartPolicy, Supervisor};

const POLICY: RestartPolicy = RestartPolicy {
    backoff: Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
    budget: 5,
    window: Duration::from_secs(60),
};
const DRAIN_WITHIN: Duration = Duration::from_secs(1);
const STOP_WITHIN: Duration = Duration::from_secs(3);

/// What an actor is for. At shutdown they stop in this order, and within a role as they started.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Motors,
    Control,
    Source,
    Peripheral,
    Analytics,
    Sink,
    Disk,
    /// Outlasts the rest, so that an emergency stop still latches during a shutdown.
    Commands,
    /// Tells the hub whether the node is online, so it goes last.
    Status,
}

impl Role {
    fn is_control(self) -> bool {
        matches!(self, Self::Motors | Self::Control | Self::Commands)
    }
}

#[derive(Clone)]
struct Member {
    name: String,
    role: Role,
    supervisor: Supervisor,
}

/// All of a node's actors. Clones share them.
#[derive(Clone)]
pub struct Crew {
    monitor: Monitor,
    members: Arc<Mutex<Vec<Member>>>,
    motors: Arc<OnceLock<ActorPublisher<Order<MotorOrder>>>>,
    lost: watch::Sender<String>,
}

impl Crew {
    pub fn new(monitor: &Monitor) -> Self {
        Self {
            monitor: monitor.clone(),
            members: Arc::default(),
            motors: Arc::default(),
            lost: watch::Sender::default(),
        }
    }

    /// Makes a panic of any control actor stop these motors.
    pub fn guard(&self, motors: &ActorPublisher<Order<MotorOrder>>) {
        self.motors.get_or_init(|| motors.clone());
    }

    /// Runs an actor on this thread, building it from `ports` now and after each panic.
    pub fn spawn<P, A>(&self, name: &str, role: Role, ports: P, build: fn(P, &mut Context<A>) -> A)
    where
        P: Clone + 'static,
        A: Actor<Context = Context<A>>,
    {
        let when_down = if role.is_control() {
            Status::Failing
        } else {
            Status::Degraded
        };
        let report = self.monitor.observe_actor(name, when_down);
        let (crew, actor) = (self.clone(), name.to_owned());
        let observe = move |change: Lifecycle| {
            let panicked = matches!(change, Lifecycle::Restarting(_) | Lifecycle::Exhausted(_));
            if let Some(motors) = crew.motors.get().filter(|_| panicked && role.is_control()) {
                motors.push(Order::unanswered(MotorOrder::Stop(EndReason::Fault)));
            }
            report(&change);
            if let Lifecycle::Exhausted(cause) = change
                && role.is_control()
            {
                crew.lost
                    .send_replace(format!("{actor} panicked too often: {cause}"));
            }
        };
        let supervisor = Supervisor::spawn(POLICY, move |ctx| build(ports.clone(), ctx), observe);
        lock(&self.members).push(Member {
            name: name.into(),
            role,
            supervisor,
        });
    }

    /// Ends, with the cause, when a control actor has spent its restart budget.
    pub async fn control_lost(&self) -> String {
        let mut lost = self.lost.subscribe();
        let cause = lost.wait_for(|cause| !cause.is_empty()).await;
        cause.expect("this holds the sender").clone()
    }

    /// Whether each edge into a control actor is empty, or has delivered more since the last call.
    /// `delivered` carries the counts from one call to the next.
    pub fn control_has_progressed(&self, delivered: &mut Vec<u64>) -> bool {
        let members = lock(&self.members);
        let mut edges = self.monitor.edges();
        edges.retain(|edge| {
            members
                .iter()
                .any(|member| member.name == edge.to && member.role.is_control())
        });
        let before =
            std::mem::replace(delivered, edges.iter().map(|edge| edge.delivered).collect());
        edges
            .iter()
            .zip(before)
            .all(|(edge, before)| edge.queued == 0 || edge.delivered > before)
    }

    pub fn inject_panic(&self, name: &str) -> Result<(), String> {
        let members = lock(&self.members);
        let member = members.iter().find(|member| member.name == name);
        member
            .map(|member| member.supervisor.inject_panic())
            .ok_or("there is no such actor; /health lists them".into())
    }

    /// Stops the actors in these roles, each once it has taken what was on its way to it.
    pub async fn stop(&self, roles: impl RangeBounds<Role>) {
        let mut members = lock(&self.members).clone();
        members.retain(|member| roles.contains(&member.role));
        members.sort_by_key(|member| member.role);
        for Member {
            name,
            role,
            supervisor,
        } in members
        {
            if !matches!(role, Role::Motors | Role::Peripheral) {
                let _ = timeout(DRAIN_WITHIN, self.drained(&name)).await;
            }
            if timeout(STOP_WITHIN, supervisor.stop()).await.is_err() {
                tracing::warn!("{name} did not stop in time");
            }
        }
    }

    async fn drained(&self, name: &str) {
        while self
            .monitor
            .edges()
            .iter()
            .any(|edge| edge.to == name && edge.queued > 0)
        {
            sleep(Duration::from_millis(1)).await;
        }
    }
}
