//! Random scripts of demand, input, failure and cancellation.

use std::fmt::Debug;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use trundle_streams::{ActorPublisher, Error};

pub const NEVER: Duration = Duration::MAX;

pub fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

/// On a paused clock, this returns only when every task has gone idle.
pub async fn settle() {
    tokio::time::sleep(ms(1000)).await;
}

/// Runs `test` on a paused clock for each of a fixed series of random cases.
pub fn for_all<C: Debug>(cases: impl Strategy<Value = C>, test: impl AsyncFn(C)) {
    let config = Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |case| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()?
            .block_on(test(case));
        Ok(())
    });
    outcome.unwrap();
}

/// Each action has a port: the input or output that it applies to, where there are two.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Request(usize),
    Send(u8),
    Complete,
    Fail,
    Cancel,
}

pub fn scripts() -> impl Strategy<Value = Vec<(usize, Action)>> {
    let action = prop_oneof![
        12 => (1..4usize).prop_map(Action::Request),
        30 => (0..10u8).prop_map(Action::Send),
        2 => Just(Action::Complete),
        1 => Just(Action::Fail),
        1 => Just(Action::Cancel),
    ];
    prop::collection::vec((0..2usize, action), 0..40)
}

/// An input, with a record of what it was given.
pub struct Input {
    pub edge: ActorPublisher<u8>,
    pub sent: Vec<u8>,
    /// Whether it completed, once it has ended.
    pub end: Option<bool>,
}

impl Input {
    pub fn new(edge: ActorPublisher<u8>) -> Self {
        let (sent, end) = (Vec::new(), None);
        Self { edge, sent, end }
    }

    pub fn apply(&mut self, action: Action) {
        match action {
            _ if self.end.is_some() => {}
            Action::Send(n) => {
                self.sent.push(n);
                self.edge.push(n);
            }
            Action::Complete => {
                self.end = Some(true);
                self.edge.complete();
            }
            Action::Fail => {
                self.end = Some(false);
                self.edge.fail(Error::other("scripted"));
            }
            Action::Request(_) | Action::Cancel => {}
        }
    }

    pub fn taken(&self) -> usize {
        self.edge.stats().delivered as usize
    }
}
