//! Demand, overflow and request strategies on one edge.

use futures::{FutureExt, StreamExt};
use trundle_streams::{
    ActorPublisher, ActorSubscriber, EdgeStats, Error, Overflow, Publisher, RequestStrategy, edge,
};

fn drain(subscriber: &mut ActorSubscriber<u32>) -> Vec<u32> {
    std::iter::from_fn(|| subscriber.try_next()).collect()
}

#[test]
fn overflow_follows_its_strategy_and_is_counted() {
    for (overflow, kept) in [
        (Overflow::Backpressure, vec![1, 2]),
        (Overflow::DropNewest, vec![1, 2]),
        (Overflow::DropOldest, vec![4, 5]),
        (Overflow::Fail, vec![]),
    ] {
        let (publisher, mut subscriber) = edge(2, overflow, RequestStrategy::OneByOne);
        publisher.push_all(1..=5);
        assert_eq!(drain(&mut subscriber), kept);
        assert_eq!(publisher.stats().dropped, 5 - kept.len() as u64);
        let failed = matches!(
            subscriber.next().now_or_never(),
            Some(Some(Err(Error::Overflow { capacity: 2 })))
        );
        assert_eq!(failed, overflow == Overflow::Fail);
    }
}

#[test]
fn no_more_is_delivered_than_the_strategy_requests() {
    for (strategy, window) in [
        (RequestStrategy::OneByOne, 1),
        (RequestStrategy::window(4), 4),
    ] {
        let (publisher, mut subscriber) = edge(100, Overflow::Fail, strategy);
        publisher.push_all(0..20);
        for n in 0..20 {
            assert_eq!(
                publisher.stats().delivered,
                u64::next_multiple_of(n, window)
            );
            assert_eq!(subscriber.try_next(), Some(n));
        }
    }
}

#[test]
fn a_watermark_asks_again_only_at_its_low_level() {
    let strategy = RequestStrategy::Watermark { high: 4, low: 1 };
    let (publisher, mut subscriber) = edge(1, Overflow::Fail, strategy);
    for demand in [4, 3, 2, 4, 3] {
        drain(&mut subscriber);
        assert_eq!(publisher.stats().demand, demand);
        publisher.push(0);
    }
}

#[test]
fn requested_elements_need_no_place_in_the_buffer() {
    let (publisher, mut subscriber) = edge(1, Overflow::DropNewest, RequestStrategy::window(4));
    drain(&mut subscriber);
    assert_eq!(publisher.room(), 5);
    publisher.push_all(0..6);
    assert_eq!(
        publisher.stats(),
        EdgeStats {
            delivered: 4,
            dropped: 1,
            queued: 1,
            demand: 0
        }
    );
}

#[tokio::test]
async fn senders_on_several_threads_wait_for_room_and_lose_nothing() {
    let (publisher, subscriber) = edge(3, Overflow::Backpressure, RequestStrategy::window(2));
    for (publisher, first) in [(publisher.clone(), 0), (publisher, 1000)] {
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap();
            (first..first + 1000).for_each(|n| runtime.block_on(publisher.send(n)).unwrap());
        });
    }
    let mut all: Vec<u32> = subscriber.map(Result::unwrap).collect().await;
    all.sort_by_key(|n| n / 1000);
    assert!(all.into_iter().eq(0..2000));
}

#[tokio::test]
async fn cancelling_gives_a_waiting_sender_its_element_back() {
    let (publisher, subscriber) = edge(1, Overflow::Backpressure, RequestStrategy::OneByOne);
    publisher.push(1);
    let sending = tokio::spawn(async move { publisher.send(2).await });
    tokio::task::yield_now().await;
    drop(subscriber);
    assert_eq!(sending.await.unwrap(), Err(2));
}

#[tokio::test]
async fn a_failure_follows_the_buffered_elements() {
    let (publisher, subscriber) = edge(2, Overflow::Fail, RequestStrategy::OneByOne);
    publisher.push_all([1, 2]);
    publisher.fail(Error::other("unplugged"));
    let items: Vec<_> = subscriber.map(Result::ok).collect().await;
    assert_eq!(items, [Some(1), Some(2), None]);
}

#[tokio::test]
async fn a_second_subscriber_is_refused() {
    let publisher = ActorPublisher::new(1, Overflow::Fail);
    let [mut first, mut second] = [(); 2].map(|()| ActorSubscriber::new(RequestStrategy::OneByOne));
    publisher.subscribe(first.subscriber());
    publisher.subscribe(second.subscriber());
    publisher.push(1);
    assert!(matches!(
        second.next().await,
        Some(Err(Error::AlreadySubscribed))
    ));
    assert_eq!(drain(&mut first), [1]);
}
