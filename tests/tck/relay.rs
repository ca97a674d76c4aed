//! Puts the library's publishers and subscribers behind lines of text, for `Relay.java`.
//!
//! Each line is `verb id [argument]`. A verb either makes something, or is a signal of the protocol.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::task::{Poll, ready};
use std::{env, io, thread};

use actix::{Actor, Context, System};
use futures::StreamExt;
use trundle_streams::{
    ActorPublisher, ActorSubscriber, Error, Hub, Overflow, Publisher, Receive, RequestStrategy,
    Source, Subscriber, Subscription, spawn_poll,
};

const CAPACITY: usize = 4;

/// An actor that counts into an `ActorPublisher` as it finds room.
struct Counter;

impl Actor for Counter {
    type Context = Context<Self>;
}

fn count_to(limit: u64) -> ActorPublisher<u64> {
    let publisher = ActorPublisher::new(CAPACITY, Overflow::Backpressure);
    let (edge, mut numbers) = (publisher.clone(), 0..limit);
    Counter::create(|ctx| {
        spawn_poll(ctx, move |_, _, cx| {
            ready!(edge.poll_room(cx));
            let room = edge.room();
            edge.push_all(numbers.by_ref().take(room.min(CAPACITY)));
            if numbers.is_empty() || edge.is_closed() {
                edge.complete();
                return Poll::Ready(());
            }
            // Under endless demand, the thread must still get to read a cancellation.
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        Counter
    });
    publisher
}

/// An actor that consumes whatever its `ActorSubscriber` gives it.
struct Consumer;

impl Actor for Consumer {
    type Context = Context<Self>;
}

impl Receive<u64> for Consumer {
    fn receive(&mut self, _: u64, _: &mut Context<Self>) {}
}

/// A subscriber that lives in Java.
struct JavaSubscriber {
    id: u64,
    subscription: mpsc::Sender<Arc<dyn Subscription>>,
}

impl Subscriber<u64> for JavaSubscriber {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription
            .send(subscription)
            .expect("the relay is waiting");
        println!("subscribed {}", self.id);
    }

    fn on_next(&mut self, batch: &mut Vec<u64>) {
        batch.iter().for_each(|n| println!("next {} {n}", self.id));
    }

    fn on_error(&mut self, error: Error) {
        let verb = if matches!(error, Error::EmptyRequest) {
            "illegal"
        } else {
            "error"
        };
        println!("{verb} {} {error}", self.id);
    }

    fn on_complete(&mut self) {
        println!("complete {}", self.id);
    }
}

impl Drop for JavaSubscriber {
    fn drop(&mut self) {
        println!("released {}", self.id);
    }
}

/// A subscription that lives in Java.
struct JavaSubscription(u64);

impl Subscription for JavaSubscription {
    fn request(&self, n: u64) {
        println!("request {} {n}", self.0);
    }

    fn cancel(&self) {
        println!("cancel {}", self.0);
    }
}

/// The deliberate fault: a publisher that sends one more than each request asks for.
struct Overeager(Arc<dyn Subscription>);

impl Subscription for Overeager {
    fn request(&self, n: u64) {
        self.0.request(n.saturating_add(u64::from(n > 0)));
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

#[derive(Default)]
struct Relay {
    broken: bool,
    publishers: HashMap<u64, ActorPublisher<u64>>,
    processors: HashMap<u64, Hub<u64>>,
    subscribers: HashMap<u64, Box<dyn Subscriber<u64>>>,
    subscriptions: HashMap<u64, Arc<dyn Subscription>>,
}

impl Relay {
    fn obey(&mut self, verb: &str, id: u64, argument: u64) {
        match verb {
            "publisher" => drop(self.publishers.insert(id, count_to(argument))),
            "failed" => {
                let publisher = ActorPublisher::new(CAPACITY, Overflow::Backpressure);
                publisher.fail(Error::other("failed from the start"));
                self.publishers.insert(id, publisher);
            }
            "subscriber" => {
                let subscriber = self.new_subscriber(id);
                Consumer::create(|ctx| {
                    subscriber.attach(ctx);
                    Consumer
                });
            }
            "processor" => {
                let source = Source::subscriber(self.new_subscriber(id));
                source
                    .map(|n| n)
                    .broadcast(self.processors.entry(id).or_default())
                    .run();
            }
            "subscribe" => self.subscribe(id, argument),
            "request" => self.subscriptions[&id].request(argument),
            "cancel" => self.subscriptions[&id].cancel(),
            _ => self.signal(verb, id, argument),
        }
    }

    fn new_subscriber(&mut self, id: u64) -> ActorSubscriber<u64> {
        let subscriber = ActorSubscriber::new(RequestStrategy::window(CAPACITY));
        self.subscribers.insert(id, subscriber.subscriber());
        subscriber
    }

    fn subscribe(&mut self, publisher: u64, id: u64) {
        let (subscription, given) = mpsc::channel();
        let subscriber = Box::new(JavaSubscriber { id, subscription });
        match self.processors.get(&publisher) {
            Some(hub) => {
                let branch = ActorPublisher::new(CAPACITY, Overflow::Backpressure);
                branch.subscribe(subscriber);
                hub.join(branch);
            }
            None => self.publishers[&publisher].subscribe(subscriber),
        }
        let mut subscription = given.recv().expect("a subscription comes first");
        if self.broken {
            subscription = Arc::new(Overeager(subscription));
        }
        self.subscriptions.insert(id, subscription);
    }

    fn signal(&mut self, verb: &str, id: u64, argument: u64) {
        let subscriber = self.subscribers.get_mut(&id).expect("a known subscriber");
        match verb {
            "subscribed" => subscriber.on_subscribe(Arc::new(JavaSubscription(argument))),
            "next" => subscriber.on_next(&mut vec![argument]),
            "error" => subscriber.on_error(Error::other(argument.to_string())),
            "complete" => subscriber.on_complete(),
            _ => panic!("unknown verb {verb}"),
        }
    }
}

fn main() {
    let (sender, mut lines) = futures::channel::mpsc::unbounded();
    thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.unbounded_send(line))
    });
    let mut relay = Relay {
        broken: env::args().any(|argument| argument == "--broken"),
        ..Relay::default()
    };
    System::new().block_on(async {
        while let Some(line) = lines.next().await {
            let mut words = line.split(' ');
            let verb = words.next().unwrap_or_default();
            let mut number = || {
                words
                    .next()
                    .map_or(0, |word| word.parse().expect("a number"))
            };
            relay.obey(verb, number(), number());
        }
    });
}
