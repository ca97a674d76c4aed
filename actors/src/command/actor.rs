//! Validates each command, hands it to the actor that carries it out, and answers it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Context};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Map, json};
use tokio::time::timeout;
use trundle_robot::{EndReason, Pose};
use trundle_streams::{ActorPublisher, ActorSubscriber, Receive};

use super::language::{self, Parsed};
use super::recent::PendingReply;
use super::{
    Command, Estop, Input, Order, Origin, Outcome, Recent, Reply, Request, StreamOrder,
    has_room_to_spare,
};
use crate::control::MotorOrder;
use crate::monitor::{Counter, Monitor};
use crate::recording::Tape;

const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const STALE_AFTER: Duration = Duration::from_millis(500);
const NO_ROBOT: &str = "this node has no [robot] section";

/// Makes the named actor panic, or says why not.
pub type InjectPanic = Rc<dyn Fn(&str) -> Result<(), String>>;

#[derive(Clone)]
pub struct CommandsPorts {
    pub monitor: Monitor,
    pub estop: Estop,
    pub recent: Rc<RefCell<Recent>>,
    /// Whether a motion ends with the link that ordered it.
    pub stop_on_link_loss: bool,
    pub inject_panic: InjectPanic,
    pub inputs: ActorSubscriber<Input>,
    pub motors: Option<ActorPublisher<Order<MotorOrder>>>,
    pub odometry: Option<ActorPublisher<Order<Pose>>>,
    pub analytics: ActorPublisher<StreamOrder>,
    pub sounds: Option<ActorPublisher<Order<String>>>,
    pub recorder: ActorPublisher<Order<bool>>,
    pub tape: Tape,
}

pub struct Commands {
    ports: CommandsPorts,
    obeyed: Counter,
    refused: Counter,
}

type PendingOutcome = LocalBoxFuture<'static, Outcome>;

impl Commands {
    pub fn new(mut ports: CommandsPorts, ctx: &mut Context<Self>) -> Self {
        let waiting: Vec<_> = std::iter::from_fn(|| ports.inputs.try_next()).collect();
        ports.inputs.attach(ctx);
        let counter = |result| {
            ports
                .monitor
                .counter("commands", "Commands answered", &[("result", result)])
        };
        let mut commands = Self {
            obeyed: counter("ok"),
            refused: counter("refused"),
            ports,
        };
        // Motion that queued during a restart is stale, and is refused by being dropped.
        for input in waiting {
            if !matches!(&input, Input::Request(request, ..) if language::is_motion(&request.name, &request.payload))
            {
                commands.receive(input, ctx);
            }
        }
        commands
    }

    fn answer(&self, request: Request) -> PendingReply {
        let Request {
            name,
            payload,
            origin,
            retained,
        } = request;
        let Parsed { id, mut command } = language::parse(&name, &payload);
        let remembered = id
            .clone()
            .filter(|_| !retained && !language::is_stop(&name));
        if let Some(reply) = remembered
            .as_ref()
            .and_then(|id| self.ports.recent.borrow().get(id))
        {
            return reply;
        }
        if retained && name != "estop" {
            command =
                Err("a retained command is refused, as it would run on every reconnect".into());
        }
        let outcome = command.and_then(|(command, deadline)| {
            deadline.map_or(Ok(()), |deadline| {
                deadline.check(self.ports.monitor.identity())
            })?;
            self.dispatch(command, id.clone(), origin)
        });
        let (obeyed, refused) = (self.obeyed.clone(), self.refused.clone());
        let tape = self.ports.tape.clone();
        let reply = async move {
            let outcome = async { outcome?.await }.await;
            (if outcome.is_ok() { obeyed } else { refused }).inc();
            let reply = Reply::new(id, name, outcome);
            tape.command(origin, &payload, &reply);
            reply
        };
        let reply = reply.boxed_local().shared();
        if let Some(id) = remembered {
            self.ports.recent.borrow_mut().insert(id, reply.clone());
        }
        reply
    }

    /// Starts a command at once, so that commands take effect in the order of their arrival.
    fn dispatch(
        &self,
        command: Command,
        id: Option<Arc<str>>,
        origin: Origin,
    ) -> Result<PendingOutcome, String> {
        let CommandsPorts {
            estop,
            motors,
            odometry,
            analytics,
            ..
        } = &self.ports;
        let done = |details| Ok(ready(Ok(details)).boxed_local());
        match command {
            Command::Move(_) | Command::Release if origin == Origin::Pipeline => {
                Err("a pipeline may stop the robot, but never move it".into())
            }
            Command::Ping => done(self.introduction()),
            Command::Move(motion) => order(
                motors.as_ref().ok_or(NO_ROBOT)?,
                MotorOrder::Start { motion, id, origin },
            ),
            Command::Stop => {
                self.tell_motors(MotorOrder::Stop(EndReason::Stopped));
                done(Map::new())
            }
            Command::Estop | Command::Release => {
                let engage = command == Command::Estop;
                // On release too: a motion sent while latched may not have been refused yet.
                if engage || estop.is_engaged() {
                    self.tell_motors(MotorOrder::Stop(EndReason::Estop));
                }
                Ok(timeout(ANSWER_WITHIN, estop.set(engage))
                    .map(|_| Ok(Map::new()))
                    .boxed_local())
            }
            Command::SetPose(pose) => order(odometry.as_ref().ok_or(NO_ROBOT)?, pose),
            Command::Stream(command) => order(analytics, (command, origin)),
            Command::Play { sound } => {
                let sounds = self.ports.sounds.as_ref();
                order(sounds.ok_or("this node has no [sounds] section")?, sound)
            }
            Command::Record(on) => order(&self.ports.recorder, on),
            Command::Panic { actor } => (self.ports.inject_panic)(&actor).and(done(Map::new())),
        }
    }

    fn tell_motors(&self, what: MotorOrder) {
        if let Some(motors) = &self.ports.motors {
            motors.push(Order::unanswered(what));
        }
    }

    /// What `ping` answers: enough to set a deadline, and to tell how the node is.
    fn introduction(&self) -> Map<String, serde_json::Value> {
        let health = self.ports.monitor.health();
        let members = [
            ("boot", json!(health.boot)),
            ("uptime_ms", json!(health.uptime_ms)),
            ("status", json!(health.status)),
            ("reasons", json!(health.reasons)),
            ("estop", json!(self.ports.estop.is_engaged())),
        ];
        members
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}

fn order<T>(actor: &ActorPublisher<Order<T>>, what: T) -> Result<PendingOutcome, String> {
    if !has_room_to_spare(actor) {
        return Err("too many commands are waiting; send it again with a new `id`".into());
    }
    let (answer, outcome) = oneshot::channel();
    actor.push(Order {
        what,
        answer: Some(answer),
    });
    let outcome = timeout(ANSWER_WITHIN, outcome).map(|outcome| match outcome {
        Ok(Ok(outcome)) => outcome,
        _ => Err("the actor that carries it out is down; see /health".into()),
    });
    Ok(outcome.boxed_local())
}

impl Actor for Commands {
    type Context = Context<Self>;
}

impl Receive<Input> for Commands {
    fn receive(&mut self, input: Input, _: &mut Context<Self>) {
        match input {
            Input::Request(request, queued, answer)
                if queued.elapsed() > STALE_AFTER
                    && language::is_motion(&request.name, &request.payload) =>
            {
                self.refused.inc();
                drop(
                    answer
                        .send(request.refusal("the node was held up, so the motion may be stale")),
                );
            }
            Input::Request(request, _, answer) => {
                // Not in the actor's context, so that a restart leaves nobody unanswered.
                actix::spawn(self.answer(request).map(|reply| drop(answer.send(reply))));
            }
            Input::LinkDown(link) if self.ports.stop_on_link_loss => {
                self.tell_motors(MotorOrder::LinkDown(link));
            }
            Input::LinkDown(_) => {}
        }
    }
}
