//! The actor that does the lanes' disk work, and tells health how the disk is.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, Context};
use futures::channel::oneshot;
use trundle_streams::{ActorSubscriber, Receive};

use super::store::{Store, StoreError};
use super::{Done, Errand};
use crate::monitor::{Check, Counter, Gauge, Monitor, Status};

/// A lane's errand on its way to the [`Outbox`].
pub struct Job {
    pub(super) lane: Arc<str>,
    pub(super) errand: Errand,
    pub(super) done: oneshot::Sender<Done>,
}

#[derive(Clone)]
pub struct OutboxPorts {
    /// It outlives a restart, because it knows which rows are this run's.
    pub store: Rc<RefCell<Store>>,
    pub monitor: Monitor,
    pub jobs: ActorSubscriber<Job>,
}

/// Owns the file. It blocks on the disk, so it needs a thread apart from the sinks.
pub struct Outbox {
    store: Rc<RefCell<Store>>,
    monitor: Monitor,
    check: Check,
    /// Whether the size cap has dropped messages since the outbox was last empty.
    overflowing: bool,
}

impl Outbox {
    pub fn new(
        OutboxPorts {
            store,
            monitor,
            jobs,
        }: OutboxPorts,
        ctx: &mut Context<Self>,
    ) -> Self {
        jobs.attach(ctx);
        Self {
            store,
            check: monitor.check("outbox", Status::Ok),
            monitor,
            overflowing: false,
        }
    }

    fn work(&mut self, lane: &str, errand: &Errand, done: &mut Done) -> Result<(), StoreError> {
        let store = &mut *self.store.borrow_mut();
        let written = store.write(lane, errand);
        done.written = written.is_ok();
        if let Some(range) = errand
            .load
            .filter(|_| !matches!(written, Err(StoreError::SetAside(_))))
        {
            done.loaded = Some(store.load(lane, range)?);
        }
        for lane in written? {
            dropped(&self.monitor, &lane, "size_cap").inc();
            self.overflowing = true;
        }
        let mut waiting = 0;
        for (lane, messages, bytes) in store.tallies()? {
            let labels = [("sink", lane.as_str())];
            self.monitor
                .gauge("outbox_messages", "Messages waiting on disk", &labels)
                .set(messages);
            self.monitor
                .gauge("outbox_bytes", "Size of what waits on disk", &labels)
                .set(bytes);
            waiting += messages;
        }
        backlog(&self.monitor).set(waiting);
        self.overflowing &= waiting > 0;
        Ok(())
    }
}

/// How many messages wait on disk, for all sinks.
pub fn backlog(monitor: &Monitor) -> Gauge {
    monitor.gauge("backlog", "Messages waiting on disk for any sink", &[])
}

/// Counts what a lane lost.
pub(super) fn dropped(monitor: &Monitor, lane: &str, cause: &str) -> Counter {
    let labels = [("sink", lane), ("cause", cause)];
    monitor.counter(
        "outbox_dropped",
        "Unacknowledged messages given up",
        &labels,
    )
}

impl Actor for Outbox {
    type Context = Context<Self>;
}

impl Receive<Job> for Outbox {
    fn receive(&mut self, job: Job, _: &mut Context<Self>) {
        let mut done = Done::default();
        let result = self.work(&job.lane, &job.errand, &mut done);
        let path = self.store.borrow().path().display().to_string();
        match result {
            Ok(()) if self.overflowing => self.check.degraded(
                "full, so the oldest messages are being dropped; `[outbox] max_size` sets the cap",
            ),
            Ok(()) => self.check.ok(path),
            // The new file works, so only a check of its own keeps the loss in view.
            Err(error @ StoreError::SetAside(_)) => {
                self.monitor
                    .check("outbox_damage", Status::Ok)
                    .degraded(format!("{path}: {error}"));
            }
            Err(error) => self
                .check
                .degraded(format!("{path}: {error}. Messages wait in memory")),
        }
        let _ = job.done.send(done);
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.store.borrow_mut().close();
    }
}
