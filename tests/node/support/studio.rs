use std::path::{Path, PathBuf};
use std::time::Duration;

use actix::{Actor, System};
use trundle_actors::Identity;
use trundle_actors::analytics::Tapped;
use trundle_actors::command::Order;
use trundle_actors::control::{STREAMS, Sample, Samples};
use trundle_actors::monitor::Monitor;
use trundle_actors::recording::{
    Folder, Header, Journal, Journaled, Recorder, RecorderPorts, Switch,
};
use trundle_robot::{Board, Frame, LineTracker, Motion, Odometer, Pilot};
use trundle_sim::{Options, Robot};
use trundle_streams::ActorPublisher;
use trundle_streams::Overflow::DropNewest;

const FRAME: Duration = Duration::from_millis(10);

/// Records a simulated robot on virtual time, for runs that would take too long on a pty.
/// The Recorder runs only while [`Studio::let_recorder_catch_up`] is awaited.
pub struct Studio {
    pub robot: Robot,
    now: Duration,
    board: Journaled<Board>,
    odometer: Journaled<Odometer>,
    tracker: Journaled<LineTracker>,
    pilot: Journaled<Pilot>,
    samples: Samples,
    tap: ActorPublisher<Tapped>,
    monitor: Monitor,
}

impl Studio {
    /// Gives the files, oldest first. `queue` is how many steps can wait for the Recorder.
    pub fn record(
        folder: &Path,
        options: &Options,
        queue: usize,
        script: impl AsyncFnOnce(&mut Self),
    ) -> Vec<PathBuf> {
        System::new().block_on(async {
            let (monitor, switch) = (Monitor::new(Identity::start("r1")), Switch::default());
            let settings = options.settings(Path::new("sim"));
            let steps = monitor.edge("Control", "Recorder", queue, DropNewest);
            let records = monitor.edge("Analytics", "Recorder", queue, DropNewest);
            let orders = monitor.edge("Commands", "Recorder", 2, DropNewest);
            let clock = monitor.identity().clock;
            let journal = Journal::new(switch.clone(), clock, steps.outlet.clone());
            let mut studio = Self {
                robot: Robot::new(options),
                now: Duration::ZERO,
                board: journal.follow(Board::new(&settings)),
                odometer: journal.follow(Odometer::new(&settings)),
                tracker: journal.follow(LineTracker::new(&settings)),
                pilot: journal.follow(Pilot::new(&settings)),
                samples: Samples::default(),
                tap: records.outlet.clone(),
                monitor: monitor.clone(),
            };
            switch.turn_on();
            let ports = RecorderPorts {
                folder: Folder(folder.into()),
                max_size: 1 << 30,
                header: Header {
                    node: "r1".into(),
                    robot: Some(settings),
                    sources: STREAMS.map(Into::into).into(),
                    ..Header::default()
                },
                switch,
                taps: Default::default(),
                early_tap: std::sync::Mutex::new(Some(records)).into(),
                steps,
                notes: monitor.edge("Notes", "Recorder", 2, DropNewest),
                orders: orders.inlet,
                monitor,
            };
            let _recorder = Recorder::create(|ctx| Recorder::new(ports, ctx));
            studio.board.connected(Duration::ZERO);
            studio.run(50);
            script(&mut studio).await;
            orders.outlet.push(Order::unanswered(false));
            studio.let_recorder_catch_up().await;
        });
        let files = Folder(folder.into()).list().unwrap().into_iter().rev();
        files.map(|file| folder.join(file.name)).collect()
    }

    pub async fn let_recorder_catch_up(&self) {
        while self.monitor.edges().iter().any(|edge| edge.queued > 0) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn start(&mut self, motion: Motion) {
        self.pilot.start(motion, 0, self.now).unwrap();
    }

    /// Carries out a motion, and lets the robot come to rest.
    pub fn perform(&mut self, motion: Motion) {
        self.start(motion);
        while self.is_moving() {
            self.run(1);
        }
        self.run(30);
    }

    pub fn is_moving(&self) -> bool {
        self.pilot.current().is_some()
    }

    /// Makes the calls that the control actors would for so many frames.
    pub fn run(&mut self, frames: u32) {
        let mut bytes = Vec::new();
        for _ in 0..frames {
            self.now += FRAME;
            let now = self.now;
            self.robot.advance(now);
            self.robot.poll_transmit(&mut bytes);
            self.board.receive(&std::mem::take(&mut bytes), now);
            while let Some(frame) = self.board.poll_frame() {
                match frame {
                    Frame::Encoders(encoders) => {
                        let odometry = self.odometer.update(encoders);
                        self.pilot.odometry(&odometry, now);
                        self.publish(Sample::Odometry(odometry));
                    }
                    Frame::Line(readings) => {
                        let line = self.tracker.update(readings);
                        self.pilot.line(&line, now);
                        self.publish(Sample::Line(line));
                    }
                }
                if let Some(command) = self.pilot.poll_output() {
                    self.board.set_motors(command, now);
                    self.publish(Sample::Motors { command, at: now });
                }
            }
            self.board.poll_transmit(&mut bytes);
            self.robot.receive(&std::mem::take(&mut bytes));
        }
    }

    fn publish(&self, sample: Sample) {
        let (index, record) = self.samples.record(&sample);
        let stream = STREAMS[index].into();
        self.tap.push(Tapped { stream, record });
    }
}
