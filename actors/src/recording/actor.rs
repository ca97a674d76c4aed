//! Encodes what the other actors noted and puts it on disk, on a thread of its own.
//!
//! It empties its queues on a timer instead of being woken, so that a note costs its sender no
//! system call.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::{Actor, Context};
use mcap::McapResult;
use serde_json::{Map, json};
use trundle_streams::{
    ActorSubscriber, Alarm, Clock, Overflow, Receive, RequestStrategy, Time, edge,
};

use super::format::{self, Header, Step};
use super::journal::{Draft, Entry};
use super::tape::{Note, describe};
use super::{Folder, Switch, Writer};
use crate::analytics::{Tapped, Taps};
use crate::command::Order;
use crate::control::STREAMS;
use crate::monitor::{Check, Counter, Edge, Monitor, Status, lock};
use crate::{Message, WallTime};

const DRAIN_EVERY: Duration = Duration::from_millis(240);
const SYNC_AFTER: Duration = Duration::from_millis(700);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A file's index stays in memory until it ends, and grows with time even if little is written.
const LONGEST_FILE: Duration = Duration::from_secs(3600);
const LARGEST_FILE: u64 = 64_000_000;
const RECORDS: usize = 16_384;

#[derive(Clone)]
pub struct RecorderPorts {
    pub monitor: Monitor,
    pub folder: Folder,
    pub max_size: u64,
    /// The part that is the same in every file.
    pub header: Header,
    pub switch: Switch,
    pub taps: Taps,
    /// A tap that [`RecorderPorts::start_early`] opened.
    pub early_tap: Arc<Mutex<Option<Edge<Tapped>>>>,
    pub steps: Edge<Entry>,
    pub notes: Edge<(Duration, Note)>,
    pub orders: ActorSubscriber<Order<bool>>,
}

impl RecorderPorts {
    /// Records from now on, without waiting for the Recorder or its disk.
    pub fn start_early(&self) {
        *lock(&self.early_tap) = Some(self.switch_on());
    }

    fn switch_on(&self) -> Edge<Tapped> {
        // First, since a new tap makes Analytics note its pipelines.
        self.switch.turn_on();
        let records = queue(RECORDS);
        self.taps.open_all(records.outlet.clone());
        records
    }
}

pub struct Recorder {
    ports: RecorderPorts,
    clock: Clock,
    alarm: Alarm,
    check: Check,
    lost: Counter,
    /// Present while recording is on.
    session: Option<Session>,
}

struct Session {
    records: Edge<Tapped>,
    events: Edge<Message>,
    /// Absent while the disk fails.
    file: Option<(String, Writer)>,
    /// When the file was opened or failed, and when it was last synced.
    since: Duration,
    synced: Duration,
    part: u64,
    next_step: Option<u64>,
    /// The latest time of any step.
    stepped: Duration,
    /// The drops of the other queues that have been marked.
    dropped: u64,
    pipelines: Option<String>,
}

enum Thing {
    Step(Entry),
    Note(Note),
    Record(Tapped),
    Event(Message),
}

impl Recorder {
    pub fn new(ports: RecorderPorts, ctx: &mut Context<Self>) -> Self {
        ports.orders.attach(ctx);
        let (monitor, clock) = (&ports.monitor, ports.monitor.identity().clock);
        let mut recorder = Self {
            clock,
            alarm: Alarm::new(clock, ctx, Self::ring),
            check: monitor.check("recording", Status::Ok),
            lost: monitor.counter("recording_lost", "Items missing from recordings", &[]),
            session: None,
            ports,
        };
        recorder.check.pending(Status::Ok, "off");
        if recorder.ports.switch.take().is_some() {
            let started = recorder.begin();
            recorder.carry_on(started);
        }
        recorder
    }

    fn begin(&mut self) -> McapResult<()> {
        let early_tap = lock(&self.ports.early_tap).take();
        let mut events = queue(256);
        self.ports.monitor.listen_to_events(events.outlet.clone());
        if early_tap.is_none() {
            // These are from before the recording.
            waiting(&mut events).for_each(drop);
        }
        let records = early_tap.unwrap_or_else(|| self.ports.switch_on());
        self.session = Some(Session {
            records,
            events,
            file: None,
            since: self.clock.elapsed(),
            synced: Duration::ZERO,
            // Later than any before it in this boot, by more than one.
            part: self.clock.elapsed().as_micros() as u64,
            next_step: None,
            stepped: Duration::ZERO,
            dropped: self.ports.notes.outlet.stats().dropped,
            pipelines: None,
        });
        self.next_file()
    }

    fn stop(&mut self) -> McapResult<()> {
        self.ports.switch.turn_off();
        let drained = self.drain();
        let file = self.session.take().and_then(|session| session.file);
        self.alarm.set(None::<Time>);
        self.check.ok("off");
        drained.and(file.map_or(Ok(()), |(_, writer)| writer.finish()))
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        let result = self.drain().and_then(|()| self.tend_file());
        self.carry_on(result);
    }

    fn carry_on(&mut self, result: McapResult<()>) {
        if let (Err(error), Some(session)) = (result, &mut self.session) {
            (session.file, session.since) = (None, self.clock.elapsed());
            self.check
                .degraded(format!("on, but {}", self.explain(&error)));
        }
        self.alarm.set(Some(self.clock.now() + DRAIN_EVERY));
    }

    fn explain(&self, error: &mcap::McapError) -> String {
        let cause = std::error::Error::source(error).unwrap_or(error);
        format!("cannot write to {}: {cause}", self.ports.folder.0.display())
    }

    fn tend_file(&mut self) -> McapResult<()> {
        let now = self.clock.elapsed();
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        match &mut session.file {
            Some(_) if now >= session.since + LONGEST_FILE => self.next_file(),
            Some((_, writer)) if now >= session.synced + SYNC_AFTER => {
                session.synced = now;
                writer.sync()
            }
            None if now >= session.since + RETRY_AFTER => {
                self.next_file()?;
                self.mark_gap(now, "steps", None)
            }
            _ => Ok(()),
        }
    }

    fn file_size(&self) -> u64 {
        (self.ports.max_size / 8).min(LARGEST_FILE)
    }

    fn next_file(&mut self) -> McapResult<()> {
        let (now, keep) = (self.clock.elapsed(), self.ports.max_size - self.file_size());
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        self.ports.switch.retake();
        if let Some((_, writer)) = session.file.take() {
            writer.finish()?;
        }
        (session.since, session.part) = (now, session.part + 1);
        let wall = Duration::from_millis(WallTime::now().ms as u64);
        let header = Header {
            part: session.part,
            origin: wall.saturating_sub(self.clock.elapsed()).as_nanos() as u64,
            ..self.ports.header.clone()
        };
        let (name, file) = self.ports.folder.create(keep)?;
        let begun = Writer::new(file, &header).and_then(|mut writer| {
            if let Some(pipelines) = &session.pipelines {
                writer.json(format::PIPELINES, session.stepped, pipelines.as_bytes())?;
            }
            writer.sync().map(|()| writer)
        });
        // Or a full disk would collect an empty file at every try.
        let writer =
            begun.inspect_err(|_| drop(fs::remove_file(self.ports.folder.0.join(&name))))?;
        self.check.ok(format!("on, to {name}"));
        session.file = Some((name, writer));
        Ok(())
    }

    /// Writes what has queued, in order of time.
    fn drain(&mut self) -> McapResult<()> {
        let now = self.clock.elapsed();
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        let RecorderPorts { steps, notes, .. } = &mut self.ports;
        let (made, mut things) = (steps.outlet.stats(), Vec::new());
        things.extend(waiting(steps).map(|entry| {
            session.stepped = session.stepped.max(entry.at);
            (session.stepped, Thing::Step(entry))
        }));
        things.extend(waiting(notes).map(|(at, note)| (at, Thing::Note(note))));
        let mut arrived = Duration::ZERO;
        things.extend(waiting(&mut session.records).map(|tapped| {
            arrived = arrived.max(tapped.record.time() - Time::ZERO);
            (arrived, Thing::Record(tapped))
        }));
        things.extend(waiting(&mut session.events).map(|event| (now, Thing::Event(event))));
        things.sort_by_key(|(at, _)| *at);
        let dropped = notes.outlet.stats().dropped
            + session.records.outlet.stats().dropped
            + session.events.outlet.stats().dropped;
        let newly_dropped = dropped - std::mem::replace(&mut session.dropped, dropped);

        let mut result = Ok(());
        for (at, thing) in things {
            if let Err(error) = self.write(at, thing) {
                self.session
                    .iter_mut()
                    .for_each(|session| session.file = None);
                self.lost.inc();
                result = Err(error);
            }
        }
        result?;
        if self.ports.switch.take().is_none() {
            // Steps that were dropped last have no later one to show it.
            self.expect_step(now, made.delivered + made.dropped + made.queued as u64)?;
        }
        match newly_dropped {
            0 => Ok(()),
            count => self.mark_gap(now, "records", Some(count)),
        }
    }

    fn write(&mut self, at: Duration, thing: Thing) -> McapResult<()> {
        if let Thing::Step(entry) = &thing {
            self.expect_step(at, entry.number)?;
        }
        // The rest is room for what comes last, and for the estimate's error.
        let full = self.file_size() / 16 * 15;
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        if let Thing::Note(Note::Pipelines(pipelines)) = &thing {
            let json = Some(json!({"pipelines": pipelines}).to_string());
            if std::mem::replace(&mut session.pipelines, json) == session.pipelines {
                return Ok(());
            }
        }
        let Some((_, writer)) = &mut session.file else {
            self.lost.inc();
            return Ok(());
        };
        match thing {
            Thing::Step(Entry { at, step, .. }) => match step {
                Draft::Ready(step) => writer.step(at, &step),
                Draft::Later(make) => writer.step(at, &make()),
            },
            Thing::Record(Tapped { stream, record }) => {
                let is_source = self
                    .ports
                    .header
                    .sources
                    .iter()
                    .any(|name| **name == *stream);
                // Replay works the robot's own streams out again from the journal.
                writer.record(&stream, is_source && !STREAMS.contains(&&*stream), &record)
            }
            Thing::Note(Note::Command {
                origin,
                payload,
                reply,
            }) => {
                let json = describe(origin, &payload, &reply).to_string();
                writer.json("/commands", at, json.as_bytes())
            }
            Thing::Note(Note::Pipelines(_)) => {
                let json = session.pipelines.as_deref().unwrap_or_default();
                writer.json(format::PIPELINES, at, json.as_bytes())
            }
            Thing::Event(event) => writer.json("/events", at, &event.payload),
        }?;
        match writer.size() >= full {
            true => self.next_file(),
            false => Ok(()),
        }
    }

    /// Marks a gap unless the step with this number is the next.
    fn expect_step(&mut self, at: Duration, number: u64) -> McapResult<()> {
        let session = self.session.as_mut();
        match session.and_then(|session| session.next_step.replace(number + 1)) {
            Some(expected) if expected < number => {
                self.ports.switch.retake();
                self.mark_gap(at, "steps", Some(number - expected))
            }
            _ => Ok(()),
        }
    }

    fn mark_gap(&mut self, at: Duration, kind: &str, count: Option<u64>) -> McapResult<()> {
        self.lost.inc_by(count.unwrap_or(0));
        let Some((_, writer)) = self
            .session
            .as_mut()
            .and_then(|session| session.file.as_mut())
        else {
            return Ok(());
        };
        if kind == "steps" {
            writer.step(Duration::ZERO, &Step::Gap)?;
        }
        writer.json(
            format::GAPS,
            at,
            json!({kind: count}).to_string().as_bytes(),
        )
    }
}

/// An edge that lasts only while recording is on.
fn queue<T: Send + 'static>(half: usize) -> Edge<T> {
    let (outlet, inlet) = edge(half, Overflow::DropNewest, RequestStrategy::window(half));
    Edge { outlet, inlet }
}

/// What is on an edge now, and not what comes while that is being taken.
fn waiting<T>(edge: &mut Edge<T>) -> impl Iterator<Item = T> {
    let count = edge.outlet.stats().queued + edge.inlet.waiting();
    std::iter::from_fn(|| edge.inlet.try_next()).take(count)
}

impl Actor for Recorder {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        if self.session.is_some()
            && let Err(error) = self.stop()
        {
            tracing::error!("recording: {}", self.explain(&error));
        }
    }
}

impl Receive<Order<bool>> for Recorder {
    fn receive(&mut self, order: Order<bool>, _: &mut Context<Self>) {
        order.obey(|on| {
            if on && self.session.is_none() {
                // Whatever was noted in the instant that recording last went off.
                waiting(&mut self.ports.steps).for_each(drop);
                waiting(&mut self.ports.notes).for_each(drop);
                let started = self.begin().inspect_err(|_| drop(self.stop()));
                started.map_err(|error| self.explain(&error))?;
                self.carry_on(Ok(()));
            }
            let file = self
                .session
                .iter()
                .find_map(|session| session.file.as_ref());
            let name = json!(file.map(|(name, _)| name));
            if !on {
                self.stop().map_err(|error| self.explain(&error))?;
            }
            Ok(Map::from_iter([("file".into(), name)]))
        });
    }
}
