//! Owns the board's port: frames come up, motor commands go down.

use std::task::{self, Poll, Waker, ready};

use actix::{Actor, Context};
use trundle_robot::{
    Board, BoardState, Counters, Encoders, EndReason, Frame, LineReadings, MotorCommand, Motors,
    Settings,
};
use trundle_streams::{ActorPublisher, ActorSubscriber, Alarm, Clock, Receive, spawn_poll};

use super::{MotorOrder, SparePort};
use crate::command::Order;
use crate::monitor::{Check, Counter, Monitor, Status};
use crate::recording::{Journal, Journaled};
use crate::serial::{Port, PortEvent};

/// Little enough that a flood cannot keep the other control actors waiting.
const CHUNK: usize = 512;

#[derive(Clone)]
pub struct SerialReaderPorts {
    pub settings: Settings,
    pub journal: Journal,
    pub monitor: Monitor,
    /// Backpressured, so that odometry misses no frame.
    pub encoders: ActorPublisher<Encoders>,
    pub line: ActorPublisher<LineReadings>,
    pub motor_orders: ActorPublisher<Order<MotorOrder>>,
    pub motor_commands: ActorSubscriber<MotorCommand>,
    pub spare_port: SparePort,
}

pub struct SerialReader {
    ports: SerialReaderPorts,
    clock: Clock,
    port: Port,
    board: Journaled<Board>,
    alarm: Alarm,
    reader: Waker,
    transmit: Vec<u8>,
    check: Check,
    /// What health was last told, while the port is open.
    reported: Option<BoardState>,
    meters: [(Counter, u64); 4],
    opens: Counter,
}

impl SerialReader {
    pub fn new(ports: SerialReaderPorts, ctx: &mut Context<Self>) -> Self {
        let SerialReaderPorts {
            settings, monitor, ..
        } = &ports;
        let clock = monitor.identity().clock;
        ports.motor_commands.attach(ctx);
        // Before the alarm, so that after a pause of the whole process, waiting frames count.
        spawn_poll(ctx, |reader: &mut Self, _, cx| reader.read(cx));
        let meters = [
            ("board_frames", "Frames read from the board"),
            (
                "board_bad_frames",
                "Frames that were damaged, implausible or missing",
            ),
            (
                "board_discarded_bytes",
                "Bytes that were no part of a good frame",
            ),
            (
                "board_resets",
                "Restarts of the board while its port stayed open",
            ),
        ];
        Self {
            clock,
            port: Port::new(&settings.port, settings.baud()),
            board: ports.journal.follow(Board::new(settings)),
            alarm: Alarm::new(clock, ctx, Self::ring),
            reader: Waker::noop().clone(),
            transmit: Vec::new(),
            check: monitor.check("board", Status::Failing),
            reported: None,
            meters: meters.map(|(name, help)| (monitor.counter(name, help, &[]), 0)),
            opens: monitor.counter("board_opens", "Times the port was opened", &[]),
            ports,
        }
    }

    fn read(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.reader.clone_from(cx.waker());
        let mut buffer = [0; CHUNK];
        for _ in 0..2 {
            ready!(self.pass_on_frames(cx));
            match ready!(self.port.poll(cx, &mut buffer)) {
                PortEvent::Opened => {
                    self.opens.inc();
                    self.ports.spare_port.replace(self.port.duplicate());
                    self.board.connected(self.clock.elapsed());
                }
                PortEvent::Bytes(bytes) => self.board.receive(bytes, self.clock.elapsed()),
                PortEvent::Closed(reason) => {
                    self.reported = None;
                    self.ports.spare_port.take();
                    self.fail(reason);
                }
            }
            self.settle();
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn pass_on_frames(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        loop {
            ready!(self.ports.encoders.poll_room(cx));
            match self.board.poll_frame() {
                Some(Frame::Encoders(encoders)) => self.ports.encoders.push(encoders),
                Some(Frame::Line(readings)) => self.ports.line.push(readings),
                None => return Poll::Ready(()),
            }
        }
    }

    fn ring(&mut self, _: &mut Context<Self>) {
        self.board.timer(self.clock.elapsed());
        self.settle();
        self.reader.wake_by_ref();
    }

    /// Acts on whatever the last call to the board brought about.
    fn settle(&mut self) {
        self.transmit.clear();
        self.board.poll_transmit(&mut self.transmit);
        self.port.write(&self.transmit);

        let Counters {
            frames,
            bad_frames,
            discarded_bytes,
            resets,
        } = self.board.counters();
        for ((counter, counted), total) in
            self.meters
                .iter_mut()
                .zip([frames, bad_frames, discarded_bytes, resets])
        {
            counter.inc_by(total - std::mem::replace(counted, total));
        }

        let state = self.board.state();
        if self.port.is_open() && self.board.wants_reopen() {
            self.port
                .close(format!("{state}, so the port is being reopened"));
        }
        if !self.port.is_open() {
            self.alarm.set(None::<trundle_streams::Time>);
            return;
        }
        self.alarm.set(self.board.deadline());
        if self.reported.replace(state) != Some(state) {
            let detail = format!("{}: {state}", self.ports.settings.port.display());
            match state {
                BoardState::Live => self.check.ok(detail),
                BoardState::Waiting => self.check.pending(Status::Failing, detail),
                _ => self.fail(detail),
            }
        }
    }

    fn fail(&self, reason: String) {
        self.ports
            .motor_orders
            .push(Order::unanswered(MotorOrder::Stop(EndReason::BoardLost)));
        self.check.set(Status::Failing, reason);
    }
}

impl Actor for SerialReader {
    type Context = Context<Self>;
}

impl Receive<MotorCommand> for SerialReader {
    fn receive(&mut self, command: MotorCommand, _: &mut Context<Self>) {
        if self.port.is_open() {
            self.board.set_motors(command, self.clock.elapsed());
            self.settle();
            if !self.port.is_open() {
                self.reader.wake_by_ref();
            }
        }
    }
}

/// After a panic or at shutdown, this is the last chance to reach the motors.
impl Drop for SerialReader {
    fn drop(&mut self) {
        if self.ports.settings.motors == Motors::Board {
            self.port
                .write(&Board::stop_bytes(self.ports.settings.protocol));
        }
        self.ports.spare_port.take();
        self.check.pending(Status::Failing, "the port is closed");
    }
}
