//! The one loop that keeps a source connected.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{LocalBoxStream, unfold};
use tokio::time::{Instant, sleep_until};
use trundle_analytics::Problem;
use trundle_streams::Backoff;

use super::{BACKOFF, Client, in_time};
use crate::source::{Input, Intake, Polled};

/// A link that lasts this long clears the backoff.
const STEADY: Duration = Duration::from_secs(10);

/// A client that gives payloads.
pub(super) trait Fetch: Client {
    /// The next payloads, perhaps none. Being called again means that they have been passed on.
    async fn fetch(&self, link: &mut Self::Link) -> Result<Vec<Bytes>, String>;
}

/// The input of a source whose server sends when it likes.
pub(super) fn streamed(client: Result<impl Fetch, Problem>, intake: &Intake) -> Box<dyn Input> {
    let reader = client.map(Reader::new);
    let place = reader.as_ref().map(|it| it.client.place());
    let place = place.unwrap_or_else(|problem| problem.path.join("."));
    // A source that can wait reads nothing during a pause, so a restart then loses nothing.
    let pace = Some(intake.feed.pace()).filter(|_| intake.feed.nature().patience == Duration::MAX);
    let steps = unfold(Some((reader, pace, false)), async |state| {
        let (reader, mut pace, is_up) = state?;
        let mut reader = match reader {
            Ok(reader) => reader,
            Err(problem) => return Some((Err(problem.message), None)),
        };
        if let Some(pace) = pace.as_mut().filter(|_| is_up) {
            pace.wait_for(|pace| pace.running).await.ok()?;
        }
        let step = reader.next().await;
        let is_up = step.is_ok();
        Some((step, Some((Ok(reader), pace, is_up))))
    });
    Box::new(Streamed {
        steps: steps.fuse().boxed_local(),
        place,
    })
}

/// The input of a source that is asked once in each period.
pub(super) fn polled(client: Result<impl Fetch, Problem>, intake: &Intake) -> Box<dyn Input> {
    let Ok(client) = client else {
        return streamed(client, intake);
    };
    let (place, mut reader) = (client.place(), Reader::new(client));
    Box::new(Polled::new(intake, place, async move || {
        loop {
            if let Step::Fetched(payloads) = reader.next().await? {
                return Ok(payloads.concat());
            }
        }
    }))
}

enum Step {
    Connected,
    Fetched(Vec<Bytes>),
}

struct Streamed {
    steps: LocalBoxStream<'static, Result<Step, String>>,
    place: String,
}

impl Input for Streamed {
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(self.steps.poll_next_unpin(cx)) {
            Some(Ok(Step::Connected)) => intake.check.ok(format!("{}: ready", self.place)),
            Some(Ok(Step::Fetched(payloads))) => {
                payloads.iter().for_each(|one| intake.message(one, None));
            }
            Some(Err(why)) => intake.check.degraded(format!("{}: {why}", self.place)),
            None => return Poll::Pending,
        }
        Poll::Ready(())
    }
}

struct Reader<C: Fetch> {
    client: C,
    /// And since when.
    link: Option<(C::Link, Instant)>,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

impl<C: Fetch> Reader<C> {
    fn new(client: C) -> Self {
        Self {
            client,
            link: None,
            backoff: BACKOFF,
            retry_at: None,
        }
    }

    async fn next(&mut self) -> Result<Step, String> {
        if let Some(at) = self.retry_at.take() {
            sleep_until(at).await;
        }
        let step = match &mut self.link {
            Some((link, _)) => self.client.fetch(link).await.map(Step::Fetched),
            None => in_time(self.client.connect()).await.map(|link| {
                self.link = Some((link, Instant::now()));
                Step::Connected
            }),
        };
        if step.is_err() {
            let link = self.link.take();
            if link.is_some_and(|(_, since)| since.elapsed() >= STEADY) {
                self.backoff.reset();
            }
            self.retry_at = Some(Instant::now() + self.backoff.next_delay());
        }
        step
    }
}
