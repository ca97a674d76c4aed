//! Operators that carry on after a failure.

use crate::engine::{Fresh, Operated, Operator, Upstream};
use crate::supervisor::Restarts;
use crate::{Error, Feed, RestartPolicy, Source, Step, Time, Turn};

#[derive(Clone)]
pub struct Recover<G, B> {
    make: G,
    fallback: Fresh<B>,
}

impl<A: Feed, B: Feed<Item = A::Item>, G: FnMut(Error) -> Source<B>> Operator<A> for Recover<G, B> {
    type Out = A::Item;

    fn feed(
        &mut self,
        up: &mut Upstream<A>,
        turn: &Turn,
        out: &mut impl FnMut(A::Item) -> bool,
    ) -> Step {
        match up.feed(turn, out) {
            Step::Ended(Err(error)) => self
                .fallback
                .0
                .get_or_insert_with(|| (self.make)(error).0)
                .feed(turn, out),
            step => step,
        }
    }

    fn tend(&mut self, up: &mut Upstream<A>, turn: &Turn, _: bool) {
        match &mut self.fallback.0 {
            Some(fallback) => fallback.tend(turn),
            None => up.tend(turn),
        }
    }
}

#[derive(Clone)]
pub struct Restart<G, F> {
    make: G,
    restarts: Restarts,
    running: Fresh<F>,
    /// The last failure, and when to try again.
    failed: Option<(Error, Time)>,
}

impl<F: Feed, G: FnMut(Option<Error>) -> Source<F>> Feed for Restart<G, F> {
    type Item = F::Item;

    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(F::Item) -> bool) -> Step {
        if self
            .failed
            .as_ref()
            .is_some_and(|(_, retry)| !turn.has_reached(*retry))
        {
            return Step::Waiting;
        }
        let cause = self.failed.take().map(|(error, _)| error);
        let running = self.running.0.get_or_insert_with(|| (self.make)(cause).0);
        match running.feed(turn, out) {
            Step::Ended(Err(error)) => {
                self.running.0 = None;
                let Some(delay) = self.restarts.delay(turn.now()) else {
                    return Step::Ended(Err(error));
                };
                self.failed = Some((error, turn.now() + delay));
                turn.again();
                Step::Waiting
            }
            step => step,
        }
    }

    fn tend(&mut self, turn: &Turn) {
        if let Some(running) = &mut self.running.0 {
            running.tend(turn);
        }
    }
}

impl<F: Feed> Source<F> {
    /// Carries on after a failure with the source that `fallback` makes of it.
    ///
    /// - **Emits** the elements before the failure, and then those of the fallback.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when upstream does, or as the fallback ends.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let sensor = Source::iter([Ok(20), Err(Error::other("unplugged"))]).try_map(|r| r);
    /// let safe = sensor.recover(|_error| Source::iter([0]));
    /// assert_eq!(safe.collect().await?, [20, 0]);
    /// # }
    /// ```
    pub fn recover<B, G>(self, fallback: G) -> Operated<F, Recover<G, B>>
    where
        B: Feed<Item = F::Item>,
        G: FnMut(Error) -> Source<B>,
    {
        self.operate(Recover {
            make: fallback,
            fallback: Fresh(None),
        })
    }

    /// Makes a source, and after each failure waits and makes another. `make` is told the failure.
    ///
    /// - **Emits** what the current source emits.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when a source does, and fails once the budget of `policy` is spent.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let second = Duration::from_secs(1);
    /// let backoff = Backoff::new(second, second * 8);
    /// let policy = RestartPolicy { backoff, budget: 5, window: second * 60 };
    /// let link = Source::restart(policy, |failure| {
    ///     Source::iter([failure.map(|_| "up").ok_or(Error::other("down"))]).try_map(|r| r)
    /// });
    /// assert_eq!(link.collect().await?, ["up"]);
    /// # }
    /// ```
    pub fn restart<G>(policy: RestartPolicy, make: G) -> Source<Restart<G, F>>
    where
        G: FnMut(Option<Error>) -> Self,
    {
        Source(Restart {
            make,
            restarts: Restarts::new(policy),
            running: Fresh(None),
            failed: None,
        })
    }
}
