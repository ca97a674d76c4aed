//! Turns encoder counts into the pose.

use std::cell::RefCell;
use std::rc::Rc;

use actix::{Actor, Context};
use serde_json::Map;
use trundle_robot::{Encoders, Odometer, Pose};
use trundle_streams::{ActorPublisher, ActorSubscriber, Receive};

use super::Sample;
use crate::command::Order;
use crate::imu::{Slip, YawRate};
use crate::recording::{Journal, Journaled};

#[derive(Clone)]
pub struct OdometryPorts {
    pub journal: Journal,
    /// The odometer after the last whole batch, from which a restart carries on.
    pub checkpoint: Rc<RefCell<Odometer>>,
    pub encoders: ActorSubscriber<Encoders>,
    pub set_pose: ActorSubscriber<Order<Pose>>,
    /// The edges from and to an IMU.
    pub gyro: Option<(ActorSubscriber<YawRate>, ActorPublisher<Slip>)>,
    pub control: ActorPublisher<trundle_robot::Odometry>,
    pub telemetry: ActorPublisher<Sample>,
}

pub struct Odometry {
    ports: OdometryPorts,
    odometer: Journaled<Odometer>,
    batch: Vec<trundle_robot::Odometry>,
}

impl Odometry {
    pub fn new(ports: OdometryPorts, ctx: &mut Context<Self>) -> Self {
        // First, so that a frame counts the turn that came before it.
        ports.gyro.iter().for_each(|(yaw, _)| yaw.attach(ctx));
        ports.encoders.attach(ctx);
        ports.set_pose.attach(ctx);
        let odometer = ports.journal.follow(ports.checkpoint.borrow().clone());
        Self {
            ports,
            odometer,
            batch: Vec::new(),
        }
    }

    fn publish(&mut self) {
        self.ports
            .checkpoint
            .borrow_mut()
            .clone_from(&self.odometer);
        self.ports.control.push_all(self.batch.iter().copied());
        self.ports
            .telemetry
            .push_all(self.batch.drain(..).map(Sample::Odometry));
    }
}

impl Actor for Odometry {
    type Context = Context<Self>;
}

impl Receive<Encoders> for Odometry {
    fn receive(&mut self, encoders: Encoders, _: &mut Context<Self>) {
        self.batch.push(self.odometer.update(encoders));
    }

    fn after_batch(&mut self, _: &mut Context<Self>) {
        self.publish();
    }
}

impl Receive<YawRate> for Odometry {
    fn receive(&mut self, yaw: YawRate, _: &mut Context<Self>) {
        self.odometer.gyro(yaw.rate, yaw.at);
        if let Some((_, slips)) = &self.ports.gyro {
            let now = self.odometer.current();
            slips.push(Slip {
                rate: now.slip,
                slipping: now.slipping,
            });
        }
    }
}

impl Receive<Order<Pose>> for Odometry {
    fn receive(&mut self, order: Order<Pose>, _: &mut Context<Self>) {
        order.obey(|pose| {
            self.batch.push(self.odometer.set_pose(pose));
            self.publish();
            Ok(Map::new())
        });
    }
}
