//! A sink's handle on the outbox, and the task that runs its errands.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::channel::oneshot;
use tokio::sync::Notify;
use tokio::time::{timeout, timeout_at};
use trundle_streams::{ActorPublisher, Clock, Time};

use super::actor::{Job, dropped};
use super::queue::{Queue, Ticket};
use super::{Done, Id};
use crate::monitor::{Counter, Monitor, Status};
use crate::{Message, WallTime};

const DISK_PATIENCE: Duration = Duration::from_secs(5);

/// Opens the lanes of the sinks on one thread.
pub struct Lanes {
    jobs: ActorPublisher<Job>,
    monitor: Monitor,
    next_id: Rc<Cell<Id>>,
}

impl Lanes {
    /// Lanes whose disk work goes to `jobs`.
    pub fn new(jobs: ActorPublisher<Job>, monitor: &Monitor) -> Self {
        Self {
            jobs,
            monitor: monitor.clone(),
            next_id: Rc::default(),
        }
    }

    /// The lane `name`, with whatever earlier runs left under that name.
    pub fn open(&self, name: &str) -> Lane {
        let lane = Lane(Rc::new(Shared {
            name: name.into(),
            queue: RefCell::new(Queue::new()),
            next_id: self.next_id.clone(),
            clock: self.monitor.identity().clock,
            sink: RefCell::new(Waker::noop().clone()),
            asleep_until: Cell::new(None),
            work_sooner: Notify::new(),
            dropped: dropped(&self.monitor, name, "no_disk"),
        }));
        actix::spawn(
            lane.clone()
                .run_errands(self.jobs.clone(), self.monitor.clone()),
        );
        lane
    }
}

/// One sink's messages. The wiring keeps a clone, so that they outlive the sink's restarts.
#[derive(Clone)]
pub struct Lane(Rc<Shared>);

struct Shared {
    name: Arc<str>,
    queue: RefCell<Queue>,
    next_id: Rc<Cell<Id>>,
    clock: Clock,
    sink: RefCell<Waker>,
    asleep_until: Cell<Option<Time>>,
    work_sooner: Notify,
    dropped: Counter,
}

impl Lane {
    /// Ready unless the disk must first catch up. A failed disk never holds a sink back.
    pub fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_until(cx, Queue::has_room)
    }

    /// Takes a message into its care.
    pub fn push(&self, message: Message) {
        let id = self.0.next_id.replace(self.0.next_id.get() + 1);
        self.change(|queue, now| queue.push(id, message, now));
    }

    /// The next message to send. The task is woken when backlog arrives, not by its own pushes.
    pub fn poll_next(&self, cx: &Context<'_>) -> Poll<(Ticket, Message)> {
        let Some((ticket, mut message)) = self.change(|queue, _| queue.next()) else {
            self.0.sink.borrow_mut().clone_from(cx.waker());
            return Poll::Pending;
        };
        message.correct_ts(WallTime::now());
        Poll::Ready((ticket, message))
    }

    /// Forgets a message that the far end has taken.
    pub fn acknowledge(&self, ticket: Ticket) {
        self.change(|queue, now| queue.acknowledge(ticket, now));
    }

    /// Keeps a message that the far end refused on disk, to be tried at the next start.
    pub fn refuse(&self, ticket: Ticket) {
        self.change(|queue, _| queue.refuse(ticket));
    }

    /// Takes back everything in flight. Call it when the link fails and when the sink is dropped.
    pub fn rewind(&self) {
        self.change(|queue, _| queue.rewind());
    }

    /// Whether no live message waits to be sent or acknowledged.
    pub fn is_caught_up(&self) -> bool {
        self.0.queue.borrow().is_caught_up()
    }

    /// Puts all that is unacknowledged on disk. Call it after the sink has stopped.
    pub async fn close(&self) {
        self.change(|queue, _| queue.close());
        poll_fn(|cx| self.poll_until(cx, Queue::is_settled)).await;
        let lost = self.0.queue.borrow().unsaved_count();
        if lost > 0 {
            tracing::error!(
                "{lost} messages for {} are lost: the disk refused them",
                self.0.name
            );
        }
    }

    fn poll_until(&self, cx: &Context<'_>, ready: fn(&Queue) -> bool) -> Poll<()> {
        if ready(&self.0.queue.borrow()) {
            return Poll::Ready(());
        }
        self.0.sink.borrow_mut().clone_from(cx.waker());
        Poll::Pending
    }

    /// A deadline that moves later wakes nobody, so a healthy link costs two wake-ups a second.
    fn change<T>(&self, change: impl FnOnce(&mut Queue, Time) -> T) -> T {
        let queue = &mut *self.0.queue.borrow_mut();
        let result = change(queue, self.0.clock.now());
        if queue.dropped > 0 {
            self.0.dropped.inc_by(mem::take(&mut queue.dropped));
        }
        if let Some(due) = queue.deadline()
            && self.0.asleep_until.get().is_none_or(|until| due < until)
        {
            self.0.work_sooner.notify_one();
        }
        result
    }

    async fn run_errands(self, jobs: ActorPublisher<Job>, monitor: Monitor) {
        let Shared {
            name,
            queue,
            clock,
            sink,
            asleep_until,
            work_sooner,
            ..
        } = &*self.0;
        loop {
            let errand = queue.borrow_mut().errand(clock.now());
            if let Some(errand) = errand {
                let (done, answer) = oneshot::channel();
                jobs.push(Job {
                    lane: name.clone(),
                    errand,
                    done,
                });
                let done = await_disk(answer, &monitor).await;
                self.change(|queue, now| queue.done(done, now));
                sink.borrow().wake_by_ref();
                continue;
            }
            asleep_until.set(queue.borrow().deadline());
            match asleep_until.get() {
                Some(due) => drop(timeout_at(clock.instant(due), work_sooner.notified()).await),
                None => work_sooner.notified().await,
            }
        }
    }
}

/// A disk that hangs gives no error, so health hears of it from here.
async fn await_disk(mut answer: oneshot::Receiver<Done>, monitor: &Monitor) -> Done {
    if let Ok(done) = timeout(DISK_PATIENCE, &mut answer).await {
        return done.unwrap_or_default();
    }
    let check = monitor.check("outbox_disk", Status::Ok);
    check.degraded("the disk does not answer, so messages are not being saved");
    let done = answer.await.unwrap_or_default();
    check.remove();
    done
}
