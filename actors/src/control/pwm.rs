//! Keeps the Pi's PWM open for MotorDriver. Its absence is a state, in which motion is refused.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::{Actor, AsyncContext, Context};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use trundle_robot::{MotorCommand, Settings, Wheels};
use trundle_streams::Backoff;

use super::{Interlock, MotorOutput};
use crate::pi::{Drv8835, Drv8835Config};

/// The motors of a DRV8835 on the Pi's pins.
pub struct PwmMotors {
    config: Drv8835Config,
    reversed: Wheels<bool>,
    driver: RefCell<Option<Drv8835>>,
    interlock: Interlock,
}

impl PwmMotors {
    /// Motors that work once a [`Pwm`] actor has opened them.
    pub fn new(config: Drv8835Config, settings: &Settings, interlock: Interlock) -> Self {
        Self {
            config,
            reversed: settings.reversed_motors(),
            driver: RefCell::default(),
            interlock,
        }
    }

    async fn keep_open(self: Rc<Self>) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            self.driver.take();
            let config = self.config;
            let opened = spawn_blocking(move || Drv8835::open(&config)).await;
            match opened.unwrap_or_else(|panic| Err(panic.to_string())) {
                Ok(driver) => {
                    self.interlock.clear(driver.describe());
                    self.driver.replace(Some(driver));
                    self.interlock.tripped().await;
                }
                Err(why) => self.interlock.trip(why),
            }
            sleep(backoff.next_delay()).await;
        }
    }
}

impl MotorOutput for PwmMotors {
    fn set(&self, command: MotorCommand) {
        let applied = match &mut *self.driver.borrow_mut() {
            None => Ok(()),
            Some(driver) if command.is_stop() => driver.stop(),
            Some(driver) => driver.drive(command.duty.negated_if(self.reversed)),
        };
        if let Err(why) = applied {
            self.driver.take();
            self.interlock.trip(why);
        }
    }

    fn ready(&self) -> Result<(), String> {
        self.interlock.permit()
    }
}

pub struct Pwm(Rc<PwmMotors>);

impl Pwm {
    pub fn new(motors: Rc<PwmMotors>, ctx: &mut Context<Self>) -> Self {
        ctx.spawn(wrap_future(motors.clone().keep_open()));
        Self(motors)
    }
}

impl Actor for Pwm {
    type Context = Context<Self>;
}

impl Drop for Pwm {
    fn drop(&mut self) {
        self.0.driver.take();
        self.0.interlock.suspend();
    }
}
