//! Turns reflectance readings into the line's position.

use actix::{Actor, Context};
use trundle_robot::{Line, LineReadings, LineTracker, Settings};
use trundle_streams::{ActorPublisher, ActorSubscriber, Receive};

use super::Sample;
use crate::recording::{Journal, Journaled};

#[derive(Clone)]
pub struct LineSensorPorts {
    pub settings: Settings,
    pub journal: Journal,
    pub readings: ActorSubscriber<LineReadings>,
    pub control: ActorPublisher<Line>,
    pub telemetry: ActorPublisher<Sample>,
}

pub struct LineSensor {
    ports: LineSensorPorts,
    tracker: Journaled<LineTracker>,
    batch: Vec<Line>,
}

impl LineSensor {
    pub fn new(ports: LineSensorPorts, ctx: &mut Context<Self>) -> Self {
        ports.readings.attach(ctx);
        Self {
            tracker: ports.journal.follow(LineTracker::new(&ports.settings)),
            ports,
            batch: Vec::new(),
        }
    }
}

impl Actor for LineSensor {
    type Context = Context<Self>;
}

impl Receive<LineReadings> for LineSensor {
    fn receive(&mut self, readings: LineReadings, _: &mut Context<Self>) {
        self.batch.push(self.tracker.update(readings));
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.ports.control.push_all(self.batch.iter().copied());
        self.ports
            .telemetry
            .push_all(self.batch.drain(..).map(Sample::Line));
    }
}
