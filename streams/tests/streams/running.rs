//! Handles, threads and panics.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use futures::StreamExt;
use trundle_streams::{Error, Overflow, Source, testing};

use crate::script::{ms, settle};

#[tokio::test(start_paused = true)]
async fn each_run_of_a_blueprint_starts_afresh() {
    let blueprint = Source::iter(0..9)
        .skip(1)
        .map_async(2, async |n| n)
        .take(2)
        .collect();
    assert_eq!(blueprint.clone().await.unwrap(), [1, 2]);
    assert_eq!(blueprint.run().await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn an_endless_stream_shares_its_thread_and_can_be_cancelled() {
    let endless = Source::iter([0])
        .flat_map(std::iter::repeat)
        .filter(|n| *n > 0)
        .first()
        .run();
    tokio::time::sleep(ms(1)).await;
    endless.cancel();
    assert!(matches!(endless.await, Err(Error::Cancelled)));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_stream_does_not_look_complete_downstream() {
    let ((_input, source), (edge, downstream)) =
        (testing::source::<u8>(), Source::queue(1, Overflow::Fail));
    source.to_publisher(edge).run().cancel();
    assert!(matches!(downstream.collect().await, Err(Error::Cancelled)));
}

#[tokio::test(start_paused = true)]
async fn take_cancels_upstream_without_further_demand() {
    let (input, source) = testing::source();
    let probe = source.take(1).probe();
    probe.request(1);
    input.push(1);
    settle().await;
    assert!(input.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_the_last_item_of_a_stream() {
    let source = Source::iter([Ok(1), Err(Error::Cancelled), Ok(2)]).try_map(|item| item);
    let items: Vec<_> = source.into_stream().map(Result::ok).collect().await;
    assert_eq!(items, [Some(1), None]);
}

#[test]
fn a_stream_that_is_not_send_runs_on_an_arbiter() {
    let first = async { Source::iter([Rc::new(1)]).first().run_local().await };
    assert_eq!(
        actix::System::new().block_on(first).unwrap(),
        Some(Rc::new(1))
    );
}

#[tokio::test]
async fn a_boundary_keeps_order_and_its_bound() {
    for capacity in [2, 6, 1000] {
        let (made, here) = (Arc::new(AtomicU64::new(0)), thread::current().id());
        let counter = made.clone();
        let far_side = Source::iter(0..3000).peek(move |_| {
            assert_ne!(thread::current().id(), here);
            counter.fetch_add(1, SeqCst);
        });
        let count = far_side.boundary(capacity).fold(0, |due, n| {
            assert_eq!(n, due);
            assert!(made.load(SeqCst) <= due + capacity as u64);
            due + 1
        });
        assert_eq!(count.await.unwrap(), 3000);
    }
}

#[tokio::test]
async fn a_panic_crosses_a_boundary_as_a_failure() {
    let far_side = Source::iter(0..9).peek(|n| assert!(*n < 5, "five"));
    let failure = far_side.boundary(4).collect().await.unwrap_err();
    assert_eq!(failure.to_string(), "the stream panicked: five");
}

#[tokio::test]
async fn cancellation_crosses_a_boundary_to_an_idle_source() {
    let (input, source) = testing::source();
    let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
    input.push(1);
    let far_side = source.scan(alive, |_, n| n);
    assert_eq!(far_side.boundary(4).first().await.unwrap(), Some(1));
    assert!(dropped.await.is_err());
}
