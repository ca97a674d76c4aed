//! Each single-input operator against a model over slices.

use std::collections::VecDeque;
use std::fmt::Debug;

use trundle_streams::{Boxed, Edge, Error, Flow, Overflow, Source, Stage, stage, testing};

use crate::script::{Action, Input, NEVER, for_all, ms, scripts, settle};

/// What an operator should do with all input so far.
struct Model<T> {
    /// The output for this input, given whether it has completed.
    output: fn(&[u8], bool) -> Vec<T>,
    /// Whether the stream completes, once it has ended, given the input and its end.
    end: fn(&[u8], Option<bool>) -> Option<bool>,
    /// How many elements it may take beyond those needed to meet demand.
    ahead: usize,
}

fn model<T>(output: fn(&[u8], bool) -> Vec<T>) -> Model<T> {
    Model {
        output,
        end: |_, end| end,
        ahead: 0,
    }
}

fn unchanged(ahead: usize) -> Model<u8> {
    Model {
        ahead,
        ..model(|all, _| all.to_vec())
    }
}

fn check<T: Debug + PartialEq + Send + 'static>(
    build: fn(Source<Edge<u8>>) -> Source<Boxed<T>>,
    model: Model<T>,
) {
    for_all(scripts(), async |script| {
        let (edge, source) = testing::source();
        let (mut input, mut probe) = (Input::new(edge), build(source).probe());
        let (mut demand, mut got) = (0, Vec::new());
        for (_, action) in script.into_iter().chain([(0, Action::Request(1000))]) {
            match action {
                Action::Request(n) => {
                    demand += n;
                    probe.request(n as u64);
                }
                Action::Cancel => {
                    probe.cancel().await;
                    return assert!(input.edge.is_closed());
                }
                _ => input.apply(action),
            }
            settle().await;
            got.extend(probe.received());
            let mut due = (model.output)(&input.sent, input.end == Some(true));
            due.truncate(demand);
            assert_eq!(got, due);
            let meets_demand = |&n: &usize| (model.output)(&input.sent[..n], false).len() >= demand;
            if let Some(needed) = (0..=input.sent.len()).find(meets_demand) {
                assert!(
                    input.taken() <= needed + model.ahead,
                    "it read too far ahead"
                );
            }
        }
        match (model.end)(&input.sent, input.end) {
            Some(completes) => {
                assert_eq!(probe.expect_end().await.is_ok(), completes);
                assert!(input.edge.is_closed());
            }
            None => assert!(!probe.has_ended()),
        }
    });
}

macro_rules! operators {
    ($($name:ident: |$source:ident| $build:expr => $model:expr;)*) => {$(
        #[test]
        fn $name() {
            check(|$source| $build.boxed(), $model);
        }
    )*};
}

fn groups(all: &[u8], size: usize, done: bool) -> Vec<Vec<u8>> {
    let groups = all.chunks(size).filter(|group| done || group.len() == size);
    groups.map(<[u8]>::to_vec).collect()
}

fn before_nine(all: &[u8], _: bool) -> Vec<u8> {
    all.iter().copied().take_while(|n| *n != 9).collect()
}

fn fails_at_nine(n: u8) -> Result<u8, Error> {
    (n != 9).then_some(n).ok_or(Error::other("nine"))
}

fn runs(all: &[u8], _: bool) -> Vec<u8> {
    all.iter().flat_map(|n| 0..n % 4).collect()
}

async fn after(n: u8) -> u8 {
    tokio::time::sleep(ms(n.into())).await;
    n
}

/// Pairs of the elements with the same parity, with the leftovers in order of first appearance.
fn pairs_by_parity(all: &[u8], done: bool) -> Vec<(u8, Vec<u8>)> {
    let mut held = [None, None];
    let mut pair = |&n: &u8| match held[usize::from(n % 2)].take() {
        Some(first) => Some((n % 2, vec![first, n])),
        None => {
            held[usize::from(n % 2)] = Some(n);
            None
        }
    };
    let mut pairs: Vec<_> = all.iter().filter_map(&mut pair).collect();
    held.rotate_left(all.first().map_or(0, |n| usize::from(n % 2)));
    pairs.extend(
        held.into_iter()
            .flatten()
            .filter(|_| done)
            .map(|n| (n % 2, vec![n])),
    );
    pairs
}

operators! {
    map_changes_each: |s| s.map(|n| n * 2) => model(|all, _| all.iter().map(|n| n * 2).collect());
    filter_keeps_some: |s| s.filter(|n| *n > 4)
        => model(|all, _| all.iter().copied().filter(|n| *n > 4).collect());
    filter_map_keeps_and_changes: |s| s.filter_map(|n| n.checked_sub(5))
        => model(|all, _| all.iter().filter_map(|n| n.checked_sub(5)).collect());
    flat_map_flattens_lazily: |s| s.flat_map(|n| 0..n % 4) => model(runs);
    scan_keeps_state: |s| s.scan(0, std::mem::replace)
        => model(|all, _| [&[0], all].concat()[..all.len()].to_vec());
    peek_changes_nothing: |s| s.peek(|_| ()) => unchanged(0);
    try_map_fails_at_the_first_error: |s| s.try_map(fails_at_nine)
        => Model { end: |all, end| all.contains(&9).then_some(false).or(end), ..model(before_nine) };
    take_completes_early: |s| s.take(5) => Model {
        end: |all, end| (all.len() >= 5).then_some(true).or(end),
        ..model(|all, _| all.iter().copied().take(5).collect())
    };
    take_while_completes_early: |s| s.take_while(|n| *n != 9)
        => Model { end: |all, end| all.contains(&9).then_some(true).or(end), ..model(before_nine) };
    skip_drops_the_start: |s| s.skip(3) => model(|all, _| all.iter().copied().skip(3).collect());
    grouped_flushes_only_on_completion: |s| s.grouped(3) => model(|all, done| groups(all, 3, done));
    sliding_overlaps: |s| s.sliding(3, 2)
        => model(|all, _| all.windows(3).step_by(2).map(<[u8]>::to_vec).collect());
    sliding_leaves_gaps: |s| s.sliding(2, 3)
        => model(|all, _| all.windows(2).step_by(3).map(<[u8]>::to_vec).collect());
    group_by_keeps_keys_apart: |s| s.group_by(2, |n| n % 2, stage::grouped(2))
        => model(pairs_by_parity);
    group_by_waits_for_a_busy_key:
        |s| s.group_by(2, |n| n % 2, stage::throttle(1, ms(3))).map(|(_, n)| n) => unchanged(0);
    group_by_refuses_too_many_keys:
        |s| s.group_by(0, |n| *n, stage::skip(0)) => Model {
            end: |all, end| if all.is_empty() { end } else { Some(false) },
            ..model(|_, _| Vec::new())
        };
    grouped_within_obeys_demand: |s| s.grouped_within(3, NEVER)
        => model(|all, done| groups(all, 3, done));
    time_limits_obey_demand: |s| s.take_within(NEVER).skip_within(ms(0)).timeout(NEVER)
        => unchanged(0);
    throttle_loses_nothing: |s| s.throttle(2, ms(5)) => unchanged(0);
    delay_loses_nothing: |s| s.delay(ms(5), 3) => unchanged(3);
    buffer_reads_ahead_by_its_capacity: |s| s.buffer(4, Overflow::Backpressure) => unchanged(4);
    expand_passes_every_element: |s| s.expand(|n| [n]) => unchanged(1);
    map_async_keeps_order: |s| s.map_async(3, after) => unchanged(3);
    map_async_unordered_loses_nothing: |s| s.map_async_unordered(3, after).map(|_| ())
        => Model { ahead: 3, ..model(|all, _| vec![(); all.len()]) };
    recover_goes_on_with_the_fallback: |s| s.try_map(fails_at_nine).recover(|_| Source::iter([]))
        => Model {
            end: |all, end| (all.contains(&9) || end.is_some()).then_some(true),
            ..model(before_nine)
        };
    a_flow_equals_its_operators: |s| s.via(Flow::new().flat_map(|n: u8| 0..n % 4).grouped(2))
        => model(|all, done| groups(&runs(all, done), 2, done));
    then_equals_its_stages: |s| s.stage(
            stage::flat_map(|n: u8| 0..n % 4).then(stage::throttle(1, ms(1))).then(stage::grouped(2))
        ) => model(|all, done| groups(&runs(all, done), 2, done));
    then_flushes_the_second_when_the_first_closes:
        |s| s.stage(stage::take_while(|n| *n != 9).then(stage::grouped(2))) => Model {
            end: |all, end| all.contains(&9).then_some(true).or(end),
            ..model(|all, done| groups(&before_nine(all, done), 2, done || all.contains(&9)))
        };
    then_waits_for_a_delay_at_the_finish:
        |s| s.stage(stage::grouped(2).then(stage::delay(ms(5), 1)))
        => model(|all, done| groups(all, 2, done));
}

/// Checks an operator that never backpressures. `hold` gets what arrives without demand, and
/// returns whether the stream lives on.
fn check_lossy(
    build: fn(Source<Edge<u8>>) -> Source<Boxed<u8>>,
    hold: fn(&mut VecDeque<u8>, u8) -> bool,
) {
    for_all(scripts(), async |script| {
        let (edge, source) = testing::source();
        let (mut input, mut probe) = (Input::new(edge), build(source).probe());
        let (mut demand, mut held, mut end) = (0, VecDeque::new(), None);
        for (_, action) in script.into_iter().chain([(0, Action::Request(1000))]) {
            match action {
                Action::Request(n) => {
                    demand += n;
                    probe.request(n as u64);
                }
                Action::Send(n) if end.is_none() && !hold(&mut held, n) => end = Some(false),
                _ => {}
            }
            input.apply(action);
            end = end.or(input.end);
            settle().await;
            let due: Vec<_> = held.drain(..demand.min(held.len())).collect();
            demand -= due.len();
            assert_eq!(probe.received(), due);
            assert_eq!(input.edge.is_closed(), end.is_some());
            assert_eq!(input.edge.stats().queued, 0);
        }
        if let Some(completes) = end {
            assert_eq!(probe.expect_end().await.is_ok(), completes);
        }
    });
}

#[test]
fn a_full_buffer_drops_the_oldest() {
    check_lossy(
        |s| s.buffer(3, Overflow::DropOldest).boxed(),
        |held, n| {
            held.push_back(n);
            held.drain(..held.len().saturating_sub(3));
            true
        },
    );
}

#[test]
fn a_full_buffer_drops_the_newest() {
    check_lossy(
        |s| s.buffer(3, Overflow::DropNewest).boxed(),
        |held, n| {
            held.push_back(n);
            held.truncate(3);
            true
        },
    );
}

#[test]
fn a_full_buffer_fails_after_what_it_holds() {
    check_lossy(
        |s| s.buffer(3, Overflow::Fail).boxed(),
        |held, n| {
            let fits = held.len() < 3;
            held.extend(fits.then_some(n));
            fits
        },
    );
}

#[test]
fn conflate_combines_what_is_not_wanted_yet() {
    check_lossy(
        |s| s.conflate(u8::wrapping_sub).boxed(),
        |held, n| {
            let combined = held.pop_back().map_or(n, |old| old.wrapping_sub(n));
            held.push_back(combined);
            true
        },
    );
}

#[tokio::test(start_paused = true)]
async fn expand_prefers_a_new_element_to_an_extra() {
    let (input, source) = testing::source();
    let mut probe = source.expand(|n| n..).probe();
    for (sent, due) in [
        (vec![10], [10, 11, 12]),
        (vec![], [13, 14, 15]),
        (vec![20, 30], [20, 30, 31]),
    ] {
        input.push_all(sent);
        probe.request(3);
        settle().await;
        assert_eq!(probe.received(), due);
    }
}

#[tokio::test(start_paused = true)]
async fn a_buffer_drops_nothing_while_downstream_keeps_up() {
    let buffered = Source::iter(0..1000).buffer(1, Overflow::Fail);
    let count = buffered.flat_map(|_| 0..100).fold(0, |count, _| count + 1);
    assert_eq!(count.await.unwrap(), 100_000);
}
