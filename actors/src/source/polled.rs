//! Asking for a reading once in each period, and the source that does so to a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{LocalBoxStream, unfold};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};
use trundle_analytics::Problem;
use trundle_analytics::text::{Format, MAX_LINE};

use super::{Input, Intake, Kind, Nature, Pace};
use crate::mqtt::Broker;

const SLOW: Duration = Duration::from_secs(5);

/// The input of any polled source. It obeys `poll_rate`, `pause` and `start`.
///
/// One reading is under way at a time, and periods that it overran are not made up for.
pub struct Polled {
    readings: LocalBoxStream<'static, Result<Vec<u8>, String>>,
    what: String,
}

impl Polled {
    /// `read` gives one message or the reason why not. `what` names the place in health.
    pub fn new(
        intake: &Intake,
        what: String,
        read: impl AsyncFnMut() -> Result<Vec<u8>, String> + 'static,
    ) -> Self {
        // It may be paused from the start, which is no fault.
        intake.check.pending(crate::monitor::Status::Ok, &what);
        let hung = format!("{what}: a reading has taken more than {SLOW:?}");
        let state = (read, intake.feed.pace(), None, intake.check.clone(), hung);
        let readings = unfold(state, async |(mut read, mut pace, last, check, hung)| {
            let due = next_turn(&mut pace, last).await?;
            let reading = {
                let mut reading = pin!(read());
                match timeout(SLOW, &mut reading).await {
                    Ok(reading) => reading,
                    Err(_) => {
                        check.degraded(&hung);
                        reading.await
                    }
                }
            };
            Some((reading, (read, pace, Some(due), check, hung)))
        });
        Self {
            readings: readings.boxed_local(),
            what,
        }
    }

    /// For a reading that may block, which is then taken on another thread.
    pub fn blocking(
        intake: &Intake,
        what: String,
        read: impl Fn() -> io::Result<Vec<u8>> + Clone + Send + 'static,
    ) -> Self {
        Self::new(intake, what, async move || {
            let reading = spawn_blocking(read.clone()).await.map_err(io::Error::from);
            reading.flatten().map_err(|error| error.to_string())
        })
    }
}

/// Waits for the next reading's turn, and gives the time from which the one after it counts.
async fn next_turn(pace: &mut watch::Receiver<Pace>, last: Option<Instant>) -> Option<Instant> {
    loop {
        let period = pace.wait_for(|pace| pace.running).await.ok()?.period?;
        let Some(due) = last.map(|last| last + period) else {
            return Some(Instant::now());
        };
        if timeout_at(due, pace.changed()).await.is_err() {
            return Some(if due.elapsed() < period {
                due
            } else {
                Instant::now()
            });
        }
    }
}

impl Input for Polled {
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(self.readings.poll_next_unpin(cx)) {
            Some(Ok(reading)) => {
                intake.check.ok(&self.what);
                intake.message(&reading, None);
            }
            Some(Err(why)) => {
                let reason = format!("{}: {why}", self.what);
                intake.feed.reject(&reason);
                intake.check.degraded(reason);
            }
            None => return Poll::Pending,
        }
        Poll::Ready(())
    }
}

/// Checks the `period` key of a polled source.
pub fn check_period(period: Duration) -> Result<(), Problem> {
    match (0.001..=86_400.0).contains(&period.as_secs_f64()) {
        true => Ok(()),
        false => Err(Problem::new(["period"], "this must be from 1ms to 24h")),
    }
}

/// A small file that is read whole each time, such as a sensor's in sysfs.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolledFile {
    path: PathBuf,
    #[serde(default = "super::one_second", with = "humantime_serde")]
    #[schemars(with = "String")]
    period: Duration,
    format: Option<Format>,
    #[serde(default)]
    columns: Vec<String>,
}

impl Kind for PolledFile {
    fn nature(&self) -> Nature {
        Nature::polled("poll", self.period)
    }

    fn format(&self) -> (Format, &[String]) {
        super::format_of_messages(self.format, &self.columns)
    }

    fn check(&self, _: Option<&Broker>) -> Result<(), Problem> {
        check_period(self.period)
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        let path = self.path.clone();
        let what = path.display().to_string();
        Box::new(Polled::blocking(intake, what, move || {
            let mut text = Vec::new();
            // One byte more than fits, so that the decoder refuses it instead of reading a part.
            (File::open(&path)?.take(MAX_LINE as u64 + 1)).read_to_end(&mut text)?;
            Ok(text)
        }))
    }
}
