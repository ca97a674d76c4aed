//! Fan-in and fan-out against models.

use trundle_streams::{ActorPublisher, Boxed, Edge, Error, Handle, Hub, Overflow, Source, testing};

use crate::script::{Action, Input, for_all, scripts, settle};

type Bytes = Source<Edge<u8>>;
type Pair = (u8, u8);

/// `verify` sees the inputs, the output and the demand after each step. It returns whether the
/// stream completes, once it is bound to end.
fn check_fan_in(
    build: fn(Bytes, Bytes) -> Source<Boxed<Pair>>,
    verify: fn(&[Input; 2], &[Pair], usize) -> Option<bool>,
) {
    for_all(scripts(), async |script| {
        let ((a, left), (b, right)) = (testing::source(), testing::source());
        let (mut inputs, mut probe) = ([a, b].map(Input::new), build(left, right).probe());
        let (mut demand, mut got, mut end) = (0, Vec::new(), None);
        for (port, action) in script.into_iter().chain([(0, Action::Request(1000))]) {
            match action {
                Action::Request(n) => {
                    demand += n;
                    probe.request(n as u64);
                }
                Action::Cancel => {
                    probe.cancel().await;
                    return assert!(inputs.iter().all(|input| input.edge.is_closed()));
                }
                // Which of two ends wins is a race, so the first that decides is the last.
                Action::Complete | Action::Fail if end.is_some() || has_failed(&inputs) => {}
                _ => inputs[port].apply(action),
            }
            settle().await;
            got.extend(probe.received());
            assert!(got.len() <= demand);
            end = verify(&inputs, &got, demand);
        }
        match end {
            Some(completes) => {
                assert_eq!(probe.expect_end().await.is_ok(), completes);
                assert!(inputs.iter().all(|input| input.edge.is_closed()));
            }
            None => assert!(!probe.has_ended()),
        }
    });
}

fn has_failed(inputs: &[Input; 2]) -> bool {
    inputs.iter().any(|input| input.end == Some(false))
}

fn both_end(inputs: &[Input; 2]) -> Option<bool> {
    if has_failed(inputs) {
        Some(false)
    } else {
        inputs[0].end.and(inputs[1].end)
    }
}

fn tagged(source: Bytes, side: u8) -> Source<Boxed<Pair>> {
    source.map(move |n| (side, n)).boxed()
}

fn side(got: &[Pair], side: u8) -> Vec<u8> {
    got.iter()
        .filter(|item| item.0 == side)
        .map(|item| item.1)
        .collect()
}

fn verify_merge(inputs: &[Input; 2], got: &[Pair], demand: usize) -> Option<bool> {
    for (input, tag) in inputs.iter().zip(0..) {
        let passed = side(got, tag);
        assert!(input.sent.starts_with(&passed) && input.taken() <= passed.len() + 1);
        assert!(got.len() == demand || passed == input.sent || has_failed(inputs));
    }
    both_end(inputs)
}

#[test]
fn merge_keeps_the_order_of_each_side() {
    check_fan_in(
        |a, b| tagged(a, 0).merge(tagged(b, 1)).boxed(),
        verify_merge,
    );
    check_fan_in(
        |a, b| Source::merge_all([tagged(a, 0), tagged(b, 1)]).boxed(),
        verify_merge,
    );
}

#[test]
fn concat_leaves_the_second_alone_until_the_first_completes() {
    check_fan_in(
        |a, b| tagged(a, 0).concat(tagged(b, 1)).boxed(),
        |[a, b], got, demand| {
            let second = b
                .sent
                .iter()
                .filter(|_| a.end == Some(true))
                .map(|n| (1, *n));
            let due: Vec<_> = a
                .sent
                .iter()
                .map(|n| (0, *n))
                .chain(second)
                .take(demand)
                .collect();
            assert_eq!(got, due);
            assert_eq!(a.taken() + b.taken(), got.len());
            if a.end? { b.end } else { a.end }
        },
    );
}

#[test]
fn zip_pairs_in_order_and_reads_one_ahead() {
    check_fan_in(
        |a, b| a.zip(b).boxed(),
        |inputs @ [a, b], got, demand| {
            let due: Vec<_> = a
                .sent
                .iter()
                .copied()
                .zip(b.sent.clone())
                .take(demand)
                .collect();
            assert_eq!(got, due);
            assert!(a.taken().max(b.taken()) <= got.len() + 1);
            let pairs = a.sent.len().min(b.sent.len());
            inputs
                .iter()
                .filter(|input| input.sent.len() == pairs)
                .find_map(|input| input.end)
        },
    );
}

#[test]
fn combine_latest_moves_one_side_at_a_time() {
    check_fan_in(
        |a, b| {
            let numbered =
                |source: Bytes| source.scan(0, |count, _| std::mem::replace(count, *count + 1));
            numbered(a).combine_latest(numbered(b)).boxed()
        },
        |inputs @ [a, b], got, demand| {
            for pair in got.windows(2) {
                assert!([(1, 0), (0, 1)].contains(&(pair[1].0 - pair[0].0, pair[1].1 - pair[0].1)));
            }
            if let Some(&(left, right)) = got.last() {
                assert!(a.taken() <= usize::from(left) + 2 && b.taken() <= usize::from(right) + 2);
            }
            let mut empty = inputs.iter().filter(|input| input.sent.is_empty());
            if empty.clone().count() == 0 && got.len() < demand && !has_failed(inputs) {
                let newest = (a.sent.len() as u8 - 1, b.sent.len() as u8 - 1);
                assert_eq!(got.last(), Some(&newest));
            }
            both_end(inputs).or(empty.find_map(|input| input.end))
        },
    );
}

#[tokio::test(start_paused = true)]
async fn an_endless_input_does_not_starve_a_merge() {
    let merged = Source::iter(std::iter::repeat(0)).merge(Source::iter([1]));
    assert_eq!(merged.filter(|n| *n == 1).first().await.unwrap(), Some(1));
}

/// `verify` sees all that was sent and what each branch got, once both have asked for everything.
/// A branch that cancelled is `None`.
fn check_fan_out(
    run: fn(Bytes, [ActorPublisher<u8>; 2]) -> Handle<()>,
    verify: fn(&[u8], [Option<Vec<u8>>; 2]),
) {
    const CAPACITY: usize = 2;
    for_all(scripts(), async |script| {
        let (edge, source) = testing::source();
        let [(a, left), (b, right)] =
            [(); 2].map(|()| Source::queue(CAPACITY, Overflow::Backpressure));
        let (mut input, edges) = (Input::new(edge), [a, b]);
        let stream = run(source, edges.clone());
        let mut branches = [left, right].map(|source| Some((source.probe(), 0, Vec::new())));
        let all = [0, 1].map(|port| (port, Action::Request(1000)));
        for (port, action) in script.into_iter().chain(all) {
            match (action, &mut branches[port]) {
                (Action::Request(n), Some((probe, demand, _))) => {
                    *demand += n;
                    probe.request(n as u64);
                }
                (Action::Cancel, branch) => *branch = None,
                _ => input.apply(action),
            }
            settle().await;
            for (branch, edge) in branches.iter_mut().zip(&edges) {
                let Some((probe, demand, got)) = branch else {
                    continue;
                };
                got.extend(probe.received());
                let stats = edge.stats();
                assert!(got.len() <= *demand && stats.dropped == 0);
                assert!(stats.queued + stats.delivered as usize <= got.len() + 2 * CAPACITY);
            }
        }
        if branches.iter().all(Option::is_none) {
            let _ = stream.await;
            return assert!(input.edge.is_closed());
        }
        let mut outputs = [None, None];
        for (branch, output) in branches.into_iter().zip(&mut outputs) {
            let Some((probe, _, got)) = branch else {
                continue;
            };
            match input.end {
                Some(completes) => assert_eq!(probe.expect_end().await.is_ok(), completes),
                None => assert!(!probe.has_ended()),
            }
            *output = Some(got);
        }
        verify(&input.sent, outputs);
    });
}

fn hub_of(edges: [ActorPublisher<u8>; 2]) -> Hub<u8> {
    let hub = Hub::new();
    edges.into_iter().for_each(|edge| hub.join(edge));
    hub
}

fn each_is(outputs: [Option<Vec<u8>>; 2], due: impl Fn(u8) -> Vec<u8>) {
    for (output, port) in outputs.into_iter().zip(0..) {
        assert!(output.is_none_or(|got| got == due(port)));
    }
}

#[test]
fn broadcast_gives_everything_to_everyone() {
    check_fan_out(
        |source, edges| source.broadcast(&hub_of(edges)).run(),
        |sent, outputs| each_is(outputs, |_| sent.to_vec()),
    );
}

#[test]
fn route_gives_each_element_to_its_branch() {
    check_fan_out(
        |source, edges| source.route(edges, |n| usize::from(n % 2)).run(),
        |sent, outputs| {
            each_is(outputs, |port| {
                sent.iter().copied().filter(|n| n % 2 == port).collect()
            })
        },
    );
}

#[test]
fn unzip_splits_pairs() {
    check_fan_out(
        |source, [a, b]| source.map(|n| (n, n + 1)).unzip(a, b).run(),
        |sent, outputs| each_is(outputs, |port| sent.iter().map(|n| n + port).collect()),
    );
}

#[test]
fn balance_gives_each_element_to_exactly_one() {
    check_fan_out(
        |source, edges| {
            Source::iter(0..)
                .zip(source)
                .map(|(n, _)| n)
                .balance(&hub_of(edges))
                .run()
        },
        |sent, outputs| {
            let nobody_left = outputs.iter().all(Option::is_some);
            let mut all: Vec<_> = outputs.into_iter().flatten().flatten().collect();
            all.sort_unstable();
            assert!(all.is_sorted_by(|a, b| a < b));
            assert!(!nobody_left || all.len() == sent.len());
        },
    );
}

#[tokio::test(start_paused = true)]
async fn subscribers_join_and_leave_a_running_broadcast() {
    let ((input, source), hub) = (testing::source(), Hub::persistent());
    source.broadcast(&hub).run();
    for n in 1..=2 {
        input.push(n);
        settle().await;
        let first = hub.subscribe(1, Overflow::Backpressure).first();
        assert_eq!(first.await.unwrap(), Some(n));
        settle().await;
    }
    let last = hub.subscribe(1, Overflow::Backpressure).first();
    input.fail(Error::other("unplugged"));
    assert!(last.await.is_err());
    let too_late = hub.subscribe(1, Overflow::Backpressure).first();
    assert_eq!(too_late.await.unwrap_err().to_string(), "unplugged");
}

#[tokio::test(start_paused = true)]
async fn a_stalled_lossy_subscriber_holds_up_nobody() {
    let hub = Hub::new();
    let stalled = hub.subscribe(2, Overflow::DropOldest);
    let all = hub.subscribe(2, Overflow::Backpressure).collect().run();
    Source::iter(0..100).broadcast(&hub).await.unwrap();
    assert_eq!(all.await.unwrap().len(), 100);
    assert_eq!(stalled.collect().await.unwrap(), [98, 99]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_branch_fails_the_route_and_its_branches() {
    let (edge, branch) = Source::queue(4, Overflow::Backpressure);
    let routed = Source::iter([0, 7]).route([edge], |n| *n).await;
    assert!(matches!(routed, Err(Error::NoBranch(7))));
    assert!(matches!(branch.collect().await, Err(Error::NoBranch(7))));
}
