//! The actor that runs any kind of source: it reads only as fast as Analytics takes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::{self, Poll, ready};

use actix::{Actor, Context};
use trundle_analytics::Record;
use trundle_analytics::text::Decoder;
use trundle_streams::{Clock, spawn_poll};

use super::{Blueprint, Feed, Inlet, Input};
use crate::monitor::{Check, Monitor, Status};
use crate::mqtt::Broker;

/// Events or records handled before the other actors on the thread get a turn.
const TURN: usize = 256;

/// Where an [`Input`] puts what it reads.
pub struct Intake {
    pub feed: Feed,
    /// The source's line in health, which says `starting` until its first report.
    pub check: Check,
    pub monitor: Monitor,
    /// The node's broker.
    pub broker: Option<Broker>,
    /// Where the node keeps what must outlive it.
    pub state_dir: PathBuf,
    clock: Clock,
    decoder: Decoder,
    /// How many of the decoder's rejections the feed knows of.
    rejections_told: u64,
    decoded: VecDeque<Record>,
    ended: bool,
}

impl Intake {
    /// Takes the next bytes of a stream of lines.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.feed.count_bytes(bytes.len());
        let keep = |record| self.decoded.push_back(record);
        self.decoder.feed(bytes, self.clock.now(), keep);
    }

    /// Takes one whole message. A `topic` becomes the field of that name.
    pub fn message(&mut self, payload: &[u8], topic: Option<&str>) {
        self.feed.count_bytes(payload.len());
        let keep = |record| self.decoded.push_back(record);
        self.decoder.message(payload, topic, self.clock.now(), keep);
    }

    pub(super) fn port_opened(&mut self) {
        self.decoder.port_opened(self.clock.now());
    }

    /// Ends the stream for good.
    pub(super) fn finish(&mut self) {
        let keep = |record| self.decoded.push_back(record);
        self.decoder.finish(self.clock.now(), keep);
        self.ended = true;
    }

    /// Ready once all that was decoded is on the edge.
    fn poll_flush(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let rejected = self.decoder.rejected();
        if rejected.count > self.rejections_told {
            (self.feed).adopt(rejected.count - self.rejections_told, rejected);
            self.rejections_told = rejected.count;
        }
        let edge = self.feed.records();
        while !self.decoded.is_empty() {
            match edge.room().min(self.decoded.len()) {
                0 => ready!(edge.poll_room(cx)),
                room => edge.push_all(self.decoded.drain(..room)),
            }
        }
        if self.ended {
            edge.complete();
        }
        Poll::Ready(())
    }
}

/// What a source keeps across restarts.
#[derive(Clone)]
pub struct SourcePorts {
    blueprint: Rc<dyn Blueprint>,
    state: Rc<RefCell<State>>,
}

struct State {
    intake: Intake,
    input: Option<Box<dyn Input>>,
}

impl SourcePorts {
    /// The ports of the source `name`, and the end that Analytics holds.
    pub fn new(
        name: &str,
        blueprint: impl Blueprint + 'static,
        broker: Option<&Broker>,
        state_dir: &Path,
        monitor: &Monitor,
    ) -> (Self, Inlet) {
        let nature = blueprint.kind().nature();
        let inlet = Inlet::new(name, &format!("Source:{name}"), nature, monitor);
        let intake = Intake {
            feed: inlet.feed.clone(),
            check: monitor.check(&format!("source:{name}"), Status::Degraded),
            monitor: monitor.clone(),
            broker: broker.cloned(),
            state_dir: state_dir.into(),
            clock: monitor.identity().clock,
            decoder: blueprint.decoder(),
            rejections_told: 0,
            decoded: VecDeque::new(),
            ended: false,
        };
        let ports = Self {
            blueprint: Rc::new(blueprint),
            state: Rc::new(RefCell::new(State {
                intake,
                input: None,
            })),
        };
        (ports, inlet)
    }
}

pub struct Source(SourcePorts);

impl Source {
    pub fn new(ports: SourcePorts, ctx: &mut Context<Self>) -> Self {
        {
            let State { intake, input } = &mut *ports.state.borrow_mut();
            if input.is_none() {
                (intake.decoder, intake.rejections_told) = (ports.blueprint.decoder(), 0);
                *input = Some(ports.blueprint.kind().open(intake));
            }
        }
        spawn_poll(ctx, Self::pump);
        Self(ports)
    }

    fn pump(&mut self, _: &mut Context<Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        let State { intake, input } = &mut *self.0.state.borrow_mut();
        let input = input.as_mut().expect("it was opened with the actor");
        ready!(intake.poll_flush(cx));
        let mut events = 0;
        while !intake.ended && input.poll(intake, cx).is_ready() {
            events += 1;
            if events.max(intake.decoded.len()) >= TURN {
                cx.waker().wake_by_ref();
                break;
            }
        }
        ready!(intake.poll_flush(cx));
        Poll::Pending
    }
}

impl Actor for Source {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        if let Ok(State { intake, .. }) = self.0.state.try_borrow_mut().as_deref_mut()
            && intake.feed.nature().patience < std::time::Duration::MAX
        {
            // What finds no room is at least counted.
            intake.feed.records().push_all(intake.decoded.drain(..));
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let input = &mut self.0.state.borrow_mut().input;
        input.take_if(|input| !input.outlives_restart());
    }
}
