//! Supervision, alarms, and the habits of actix that they guard against.

use std::cell::RefCell;
use std::rc::Rc;

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::time::{advance, sleep};
use trundle_streams::{
    ActorPublisher, Alarm, Backoff, Clock, Error, Lifecycle, Overflow, Receive, RequestStrategy,
    RestartPolicy, Supervisor, Time, edge,
};

use crate::script::{ms, settle};

const POISON: u32 = 1000;
const STOP: u32 = 1001;
const NAP: u32 = 1002;
const ALARM: u32 = 1003;

#[derive(Clone, Debug, PartialEq)]
enum Event {
    Got(u32),
    Rang,
    Ended(bool),
    Dropped,
    Life(Lifecycle),
}

/// Events with their time in milliseconds.
#[derive(Clone)]
struct Log(Clock, Rc<RefCell<Vec<(u64, Event)>>>);

impl Log {
    fn add(&self, event: Event) {
        self.1
            .borrow_mut()
            .push((self.0.elapsed().as_millis() as u64, event));
    }

    fn events(&self) -> Vec<Event> {
        self.1
            .borrow()
            .iter()
            .map(|(_, event)| event.clone())
            .collect()
    }

    fn times(&self, of: &Event) -> Vec<u64> {
        self.1
            .borrow()
            .iter()
            .filter(|(_, event)| event == of)
            .map(|(at, _)| *at)
            .collect()
    }

    fn got(&self) -> Vec<u32> {
        let number = |event| {
            if let Event::Got(n) = event {
                Some(n)
            } else {
                None
            }
        };
        self.events().into_iter().filter_map(number).collect()
    }
}

struct Worker {
    log: Log,
    alarm: Alarm,
}

impl Worker {
    fn ring(&mut self, _: &mut Context<Self>) {
        self.log.add(Event::Rang);
        self.alarm.set(Some(self.log.0.now() + ms(10)));
    }
}

impl Actor for Worker {
    type Context = Context<Self>;
}

impl Receive<u32> for Worker {
    fn receive(&mut self, n: u32, ctx: &mut Context<Self>) {
        match n {
            POISON => {
                ctx.notify(Queued);
                panic!("poison");
            }
            STOP => ctx.stop(),
            NAP => ctx.wait(sleep(ms(50)).into_actor(self)),
            ALARM => self.alarm.set(Some(Time::ZERO)),
            n => self.log.add(Event::Got(n)),
        }
    }

    fn ended(&mut self, end: Result<(), Error>, _: &mut Context<Self>) {
        self.log.add(Event::Ended(end.is_ok()));
    }
}

/// A message that is still waiting when the actor panics.
struct Queued;

impl Message for Queued {
    type Result = ();
}

impl Handler<Queued> for Worker {
    type Result = ();

    fn handle(&mut self, _: Queued, _: &mut Context<Self>) {
        self.log.add(Event::Got(POISON));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.log.add(Event::Dropped);
    }
}

/// Runs `test` beside a supervised worker, which may restart three times in ten seconds.
fn with_worker(test: impl AsyncFnOnce(ActorPublisher<u32>, Supervisor, Log)) {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    actix::System::with_tokio_rt(runtime).block_on(async {
        let log = Log(Clock::start(), Rc::default());
        let (input, subscriber) = edge(1000, Overflow::Fail, RequestStrategy::window(4));
        let (built, observed) = (log.clone(), log.clone());
        let backoff = Backoff::new(ms(100), ms(1000));
        let supervisor = Supervisor::spawn(
            RestartPolicy {
                backoff,
                budget: 3,
                window: ms(10_000),
            },
            move |ctx| {
                subscriber.attach(ctx);
                Worker {
                    log: built.clone(),
                    alarm: Alarm::new(built.0, ctx, Worker::ring),
                }
            },
            move |life| observed.add(Event::Life(life)),
        );
        test(input, supervisor, log).await;
    });
}

const RUNNING: Event = Event::Life(Lifecycle::Running);

#[test]
fn a_panic_loses_only_its_element_and_the_mailbox() {
    with_worker(async |input, _, log| {
        input.push_all(
            [0, POISON, 1, 2, 3, 4, POISON, POISON]
                .into_iter()
                .chain(5..20),
        );
        settle().await;
        assert!(log.got().into_iter().eq(0..20));
        assert_eq!(input.stats().demand, 4);
    });
}

#[test]
fn a_panicked_actor_is_dropped_before_the_backoff() {
    with_worker(async |input, _, log| {
        input.push(POISON);
        settle().await;
        let restarting = Event::Life(Lifecycle::Restarting("poison".into()));
        assert_eq!(log.events(), [RUNNING, Event::Dropped, restarting, RUNNING]);
        assert_eq!(log.times(&Event::Dropped), [0]);
    });
}

#[test]
fn delays_double_until_the_budget_is_spent() {
    with_worker(async |input, _, log| {
        input.push_all([POISON; 9]);
        settle().await;
        let starts = log.times(&RUNNING);
        assert_eq!(starts.len(), 4);
        for (pair, most) in starts.windows(2).zip([100, 200, 400]) {
            assert!(
                (most / 2..=most + 1).contains(&(pair[1] - pair[0])),
                "{starts:?}"
            );
        }
        assert_eq!(
            log.events().pop(),
            Some(Event::Life(Lifecycle::Exhausted("poison".into())))
        );
    });
}

#[test]
fn the_budget_and_the_backoff_recover_after_a_quiet_window() {
    with_worker(async |_input, supervisor, log| {
        for round in 1..10 {
            supervisor.inject_panic();
            sleep(ms(102)).await;
            assert_eq!(log.times(&RUNNING).len(), round + 1);
            sleep(ms(10_000)).await;
        }
    });
}

#[test]
fn a_stop_during_the_backoff_prevents_the_rebuild() {
    with_worker(async |input, supervisor, log| {
        input.push(POISON);
        sleep(ms(1)).await;
        supervisor.inject_panic();
        sleep(ms(1)).await;
        supervisor.stop().await;
        assert_eq!(log.times(&RUNNING), [0]);
        assert_eq!(log.times(&Event::Life(Lifecycle::Stopped)), [2]);
    });
}

#[test]
fn an_actor_outlives_its_stream_and_each_incarnation_hears_of_the_failure() {
    with_worker(async |input, supervisor, log| {
        input.fail(Error::other("unplugged"));
        settle().await;
        assert_eq!(log.events(), [RUNNING, Event::Ended(false)]);
        supervisor.inject_panic();
        settle().await;
        assert_eq!(log.times(&Event::Ended(false)).len(), 2);
    });
}

#[test]
fn a_stopping_actor_gets_no_more_of_its_batch() {
    with_worker(async |input, _, log| {
        input.push_all([1, STOP, 2]);
        settle().await;
        assert_eq!(
            log.events(),
            [
                RUNNING,
                Event::Got(1),
                Event::Dropped,
                Event::Life(Lifecycle::Stopped)
            ]
        );
    });
}

#[test]
fn a_waiting_actor_gets_the_rest_of_its_batch_afterwards() {
    with_worker(async |input, _, log| {
        input.push_all([NAP, 1]);
        settle().await;
        assert_eq!(log.times(&Event::Got(1)), [50]);
    });
}

#[test]
fn a_flood_of_elements_does_not_hold_up_an_alarm() {
    with_worker(async |input, _, log| {
        input.push_all([ALARM].into_iter().chain(0..500));
        sleep(ms(1)).await;
        assert!(log.events()[..10].contains(&Event::Rang));
        assert_eq!(log.got().len(), 500);
    });
}

#[test]
fn an_alarm_does_not_replay_missed_ticks() {
    with_worker(async |input, _, log| {
        input.push(ALARM);
        sleep(ms(5)).await;
        advance(ms(100)).await;
        sleep(ms(15)).await;
        assert_eq!(log.times(&Event::Rang), [0, 105, 115]);
    });
}

#[test]
fn a_backoff_from_zero_still_grows() {
    let mut backoff = Backoff::new(ms(0), ms(1000));
    assert!((0..20).map(|_| backoff.next_delay()).max() >= Some(ms(500)));
}
