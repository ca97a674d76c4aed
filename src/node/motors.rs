//! Wires what stands between MotorDriver and the motors: the Pi's PWM and the guard.

use std::rc::Rc;

use trundle_actors::command::Order;
use trundle_actors::control::{
    Charge, Guard, GuardedMotors, Interlock, MotorOrder, MotorOutput, Pwm, PwmMotors, SparePort,
};
use trundle_actors::monitor::Monitor;
use trundle_actors::pi::Drv8835Config;
use trundle_robot::{MotorCommand, Settings};
use trundle_streams::ActorPublisher;

use super::crew::{Crew, Role};

pub struct Ends<'a> {
    pub orders: &'a ActorPublisher<Order<MotorOrder>>,
    pub board: ActorPublisher<MotorCommand>,
    pub spare_port: SparePort,
}

pub fn wire(
    settings: &Settings,
    drv8835: &Drv8835Config,
    ends: Ends,
    crew: &Crew,
    monitor: &Monitor,
) -> Rc<dyn MotorOutput> {
    let interlock = |name| Interlock::new(name, monitor, ends.orders);
    let board = Rc::new(ends.board);
    let Some(charge) = Charge::of(settings, drv8835) else {
        return board;
    };
    let (motors, port): (Rc<dyn MotorOutput>, _) = match charge {
        Charge::Bridge => (board, ends.spare_port),
        Charge::Pwm(_) => {
            let motors = Rc::new(PwmMotors::new(*drv8835, settings, interlock("pwm")));
            crew.spawn("Pwm", Role::Control, motors.clone(), Pwm::new);
            (motors, SparePort::default())
        }
    };
    let guarded = Rc::new(GuardedMotors::new(motors, charge, port, interlock("guard")));
    crew.spawn("Guard", Role::Control, guarded.clone(), Guard::new);
    guarded
}
