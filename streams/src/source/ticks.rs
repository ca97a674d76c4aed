//! Sources that follow the clock.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::engine::{Fresh, Staged};
use crate::stage::Map;
use crate::{Feed, Source, Step, Time, Turn};

#[derive(Clone)]
pub struct Ticks {
    period: watch::Receiver<Duration>,
    changed: Fresh<BoxFuture<'static, ()>>,
    /// When the last tick was due, so that lateness does not add up.
    last: Option<Time>,
}

impl Ticks {
    /// The current period. A change brings another turn.
    fn period(&mut self, turn: &Turn) -> Duration {
        let changed = self.changed.0.get_or_insert_with(|| {
            let mut period = self.period.clone();
            Box::pin(async move {
                // Being polled again is all that is wanted of a change.
                while period.changed().await.is_ok() {}
                std::future::pending().await
            })
        });
        let _ = changed.poll_unpin(&mut turn.context());
        *self.period.borrow()
    }
}

impl Feed for Ticks {
    type Item = Time;

    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(Time) -> bool) -> Step {
        let (now, period) = (turn.now(), self.period(turn));
        let due = self.last.map_or(now, |last| last + period);
        if !turn.has_reached(due) {
            return Step::Waiting;
        }
        let last = if now < due + period { due } else { now };
        self.last = Some(last);
        if !out(now) {
            Step::Full
        } else if turn.has_reached(last + period) {
            turn.pause()
        } else {
            Step::Waiting
        }
    }
}

impl Source<Ticks> {
    /// Emits the time since the run began, at once and then every `period`. It never completes.
    ///
    /// Ticks that are missed for lack of demand are not made up.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let second = Source::ticks(Duration::from_secs(1)).skip(1).first();
    /// assert_eq!(second.await?, Some(Duration::from_secs(1).into()));
    /// # }
    /// ```
    pub fn ticks(period: Duration) -> Self {
        Self::following(watch::channel(period).1)
    }

    /// Calls `read` at each of the [`ticks`](Self::ticks) of a period that can change.
    ///
    /// A change applies at once, counted from the last reading.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let (period, watched) = tokio::sync::watch::channel(Duration::from_secs(60));
    /// let readings = Source::poll(watched, |_now| 21.5).take(3).collect().run();
    /// period.send_replace(Duration::from_millis(10));
    /// assert_eq!(readings.await?, [21.5; 3]);
    /// # }
    /// ```
    pub fn poll<T, G: FnMut(Time) -> T>(
        period: watch::Receiver<Duration>,
        read: G,
    ) -> Staged<Ticks, Map<G>> {
        Self::following(period).map(read)
    }

    fn following(period: watch::Receiver<Duration>) -> Self {
        Self(Ticks {
            period,
            changed: Fresh(None),
            last: None,
        })
    }
}
