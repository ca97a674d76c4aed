//! Each timed operator against a model over timestamps, in milliseconds.

use std::fmt::Debug;

use proptest::prelude::*;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use trundle_streams::{Backoff, Boxed, Error, RestartPolicy, Source, Stage, stage, testing};

use crate::script::{for_all, ms, settle};

type Stamped<T> = Vec<(u64, Option<T>)>;

fn since(start: Instant) -> u64 {
    start.elapsed().as_millis() as u64
}

/// Each element is its own time of arrival. Input completes at `END`, and a failure is `None`.
fn check<T: Debug + PartialEq>(
    build: fn(Source<Boxed<u64>>) -> Source<Boxed<T>>,
    model: fn(&[u64]) -> Stamped<T>,
) {
    for_all(prop::collection::vec(0..END, 0..20), async |mut times| {
        times.sort_unstable();
        let start = Instant::now();
        let arrivals = Source::iter([times.clone(), vec![END]].concat())
            .map_async(1, move |at| async move {
                if at > since(start) {
                    sleep_until(start + ms(at)).await;
                }
                at
            })
            .filter(|at| *at < END);
        let output = build(arrivals.boxed())
            .map(Some)
            .recover(|_| Source::iter([None]));
        let stamped = output.map(|item| (since(start), item)).collect();
        assert_eq!(stamped.await.unwrap(), model(&times));
    });
}

const END: u64 = 60;

fn on_time(times: impl Iterator<Item = u64>) -> Vec<(u64, Option<u64>)> {
    times.map(|at| (at, Some(at))).collect()
}

/// When each element leaves, if it must leave 10 ms after the one that is `n` places before it.
fn spaced(times: impl Iterator<Item = u64>, n: usize) -> Vec<u64> {
    times.fold(Vec::new(), |mut left, at| {
        let free = left.len().checked_sub(n).map_or(0, |i| left[i] + 10);
        left.push(at.max(free));
        left
    })
}

fn groups_within_ten(mut times: &[u64]) -> Vec<(u64, Option<Vec<u64>>)> {
    let mut groups = Vec::new();
    while let Some(first) = times.first() {
        let size = times.iter().take(3).filter(|at| **at < first + 10).count();
        let leaves = if size == 3 {
            times[2]
        } else {
            END.min(first + 10)
        };
        groups.push((leaves, Some(times[..size].to_vec())));
        times = &times[size..];
    }
    groups
}

#[test]
fn take_within_passes_the_start() {
    check(
        |s| s.take_within(ms(30)).boxed(),
        |times| on_time(times.iter().copied().filter(|at| *at < 30)),
    );
}

#[test]
fn skip_within_passes_the_rest() {
    check(
        |s| s.skip_within(ms(30)).boxed(),
        |times| on_time(times.iter().copied().filter(|at| *at >= 30)),
    );
}

#[test]
fn a_group_leaves_when_full_or_old() {
    check(|s| s.grouped_within(3, ms(10)).boxed(), groups_within_ten);
}

#[test]
fn timers_reach_fused_and_keyed_stages() {
    check(
        |s| {
            let fused = stage::skip(0)
                .then(stage::grouped_within(3, ms(10)))
                .then(stage::skip(0));
            s.group_by(1, |_| (), fused)
                .map(|((), group)| group)
                .boxed()
        },
        groups_within_ten,
    );
}

#[test]
fn throttle_allows_its_limit_in_any_span() {
    check(
        |s| s.throttle(2, ms(10)).boxed(),
        |times| {
            let left = spaced(times.iter().copied(), 2);
            left.into_iter()
                .zip(times.iter().copied().map(Some))
                .collect()
        },
    );
}

#[test]
fn delay_shifts_as_many_as_it_has_room_for() {
    check(
        |s| s.delay(ms(10), 3).boxed(),
        |times| {
            let left = spaced(times.iter().map(|at| at + 10), 3);
            left.into_iter()
                .zip(times.iter().copied().map(Some))
                .collect()
        },
    );
}

#[test]
fn timeout_fails_at_the_first_long_gap() {
    check(
        |s| s.timeout(ms(10)).boxed(),
        |times| {
            // Here the completion takes one turn more than an element, and so loses a tie.
            let marks = [&[0], times, &[END + 1]].concat();
            let gap = marks.windows(2).position(|pair| pair[1] - pair[0] > 10);
            let mut output = on_time(times.iter().copied().take(gap.unwrap_or(usize::MAX)));
            output.extend(gap.map(|at| (marks[at] + 10, None)));
            output
        },
    );
}

#[tokio::test(start_paused = true)]
async fn backpressure_is_no_timeout() {
    let (input, source) = testing::source();
    let mut probe = source.timeout(ms(10)).merge(Source::iter([1])).probe();
    probe.request(1);
    assert_eq!(probe.expect_next().await, 1);
    input.push(2);
    settle().await;
    probe.request(1);
    assert_eq!(probe.expect_next().await, 2);
    assert!(matches!(probe.expect_end().await, Err(Error::Timeout(_))));
}

#[tokio::test(start_paused = true)]
async fn missed_ticks_are_not_made_up() {
    let start = Instant::now();
    let mut probe = Source::ticks(ms(10)).map(move |_| since(start)).probe();
    probe.request(2);
    sleep(ms(95)).await;
    probe.request(3);
    settle().await;
    assert_eq!(probe.received(), [0, 10, 95, 105, 115]);
}

#[tokio::test(start_paused = true)]
async fn a_new_period_cuts_the_current_wait_short() {
    let (start, (period, watched)) = (Instant::now(), watch::channel(ms(500)));
    let readings = Source::poll(watched, move |_| since(start))
        .take(4)
        .collect()
        .run();
    sleep(ms(510)).await;
    period.send_replace(ms(20));
    assert_eq!(readings.await.unwrap(), [0, 500, 520, 540]);
}

#[tokio::test(start_paused = true)]
async fn a_source_restarts_with_growing_delays_until_its_budget_is_spent() {
    let backoff = Backoff::new(ms(100), ms(400));
    let policy = RestartPolicy {
        backoff,
        budget: 4,
        window: ms(60_000),
    };
    let (start, mut starts) = (Instant::now(), Vec::new());
    let failing = Source::restart(policy, |cause| {
        assert_eq!(cause.is_some(), !starts.is_empty());
        starts.push(since(start));
        Source::iter([()]).try_map(|()| Err::<(), _>(Error::other("down")))
    });
    assert_eq!(failing.collect().await.unwrap_err().to_string(), "down");
    assert_eq!(starts.len(), 5);
    for (pair, most) in starts.windows(2).zip([100, 200, 400, 400]) {
        assert!(
            (most / 2..=most + 1).contains(&(pair[1] - pair[0])),
            "{starts:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn started_futures_run_on_without_demand() {
    let start = Instant::now();
    let mut probe = Source::iter([10, 20])
        .map_async(2, move |wait| async move {
            sleep(ms(wait)).await;
            since(start)
        })
        .probe();
    settle().await;
    probe.request(2);
    settle().await;
    assert_eq!(probe.received(), [10, 20]);
}
