//! Something without which the motors must not turn.

use tokio::sync::watch;
use trundle_robot::EndReason;
use trundle_streams::ActorPublisher;

use super::MotorOrder;
use crate::command::Order;
use crate::monitor::{Check, Monitor, Status};

const NOT_YET: &str = "not running yet";

/// While it is tripped, which it is at first, health is failing and motion is refused.
pub struct Interlock {
    name: &'static str,
    fault: watch::Sender<Option<String>>,
    check: Check,
    orders: ActorPublisher<Order<MotorOrder>>,
}

impl Interlock {
    /// `name` is that of its check in health, and `orders` leads to MotorDriver.
    pub fn new(
        name: &'static str,
        monitor: &Monitor,
        orders: &ActorPublisher<Order<MotorOrder>>,
    ) -> Self {
        Self {
            name,
            fault: watch::Sender::new(Some(NOT_YET.into())),
            check: monitor.check(name, Status::Failing),
            orders: orders.clone(),
        }
    }

    /// Allows motion. Nothing that was ended starts again.
    pub(super) fn clear(&self, detail: String) {
        self.fault.send_replace(None);
        self.check.ok(detail);
    }

    /// Ends the motion, and refuses others for this reason.
    pub(super) fn trip(&self, why: String) {
        if self.fault.send_replace(Some(why.clone())).is_none() {
            self.orders
                .push(Order::unanswered(MotorOrder::Stop(EndReason::Fault)));
        }
        self.check.set(Status::Failing, why);
    }

    /// Refuses motion while its actor is down, which the supervisor reports and stops the motors for.
    pub(super) fn suspend(&self) {
        self.fault.send_replace(Some(NOT_YET.into()));
        self.check.pending(Status::Failing, NOT_YET);
    }

    pub(super) fn permit(&self) -> Result<(), String> {
        match &*self.fault.borrow() {
            Some(why) => Err(format!("the motors cannot run; {}: {why}", self.name)),
            None => Ok(()),
        }
    }

    /// Ends once it is tripped.
    pub(super) async fn tripped(&self) {
        let _ = self.fault.subscribe().wait_for(Option::is_some).await;
    }
}
