//! The `command` sink: a rule that commands its own node, with no hub in reach.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};
use trundle_analytics::Rejections;

use crate::command::{CommandPort, Estop, Origin, Request, check_rule};

/// `"stop"`, or a table of the command's `name` and its arguments.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(extend("type" = ["object", "string"]))]
pub struct CommandSink {
    name: String,
    #[schemars(flatten)]
    arguments: Map<String, Value>,
}

impl CommandSink {
    /// The stream that it commands. One that names none stops the robot.
    pub fn stream(&self) -> Option<&str> {
        self.arguments.get("stream")?.as_str()
    }

    fn payload(&self) -> Bytes {
        Value::from(self.arguments.clone()).to_string().into()
    }
}

impl<'de> Deserialize<'de> for CommandSink {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, arguments) = match Value::deserialize(deserializer)? {
            Value::Object(mut table) => (table.shift_remove("name"), table),
            name => (Some(name), Map::new()),
        };
        let Some(Value::String(name)) = name else {
            let form = r#"write a command as "stop", or as { name = "pause", stream = "raw" }"#;
            return Err(D::Error::custom(form));
        };
        let sink = Self { name, arguments };
        check_rule(&sink.name, &sink.payload()).map_err(D::Error::custom)?;
        Ok(sink)
    }
}

impl Serialize for CommandSink {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut table = Map::from_iter([("name".into(), self.name.clone().into())]);
        table.extend(self.arguments.clone());
        table.serialize(serializer)
    }
}

/// What one pipeline's sinks would not take.
#[derive(Default)]
pub(crate) struct Refusals {
    pub all: Rejections,
    /// Why its last command was refused, if it was.
    pub standing: Option<String>,
}

/// A `command` sink of one pipeline.
pub(crate) struct Rule {
    name: String,
    payload: Bytes,
    refusals: Rc<RefCell<Refusals>>,
}

impl Rule {
    pub fn new(sink: &CommandSink, refusals: Rc<RefCell<Refusals>>) -> Rc<Self> {
        Rc::new(Self {
            name: sink.name.clone(),
            payload: sink.payload(),
            refusals,
        })
    }
}

/// Sends the rules' commands. Stops, emergency stops and the rest each have one command under way
/// at most, so no flood of records can fill the command queue, and no stop waits for the others.
pub struct Rules {
    commands: CommandPort,
    estop: Estop,
    queues: [Rc<Queue>; 3],
}

#[derive(Default)]
struct Queue {
    busy: Cell<bool>,
    /// Each rule once, in the order that they last fired, so that the last word stands.
    waiting: RefCell<VecDeque<Rc<Rule>>>,
}

impl Rules {
    /// Rules whose commands go to `commands`.
    pub fn new(commands: CommandPort, estop: Estop) -> Self {
        Self {
            commands,
            estop,
            queues: Default::default(),
        }
    }

    pub(crate) fn fire(&self, rule: &Rc<Rule>) {
        let queue = match &*rule.name {
            "stop" => &self.queues[0],
            // Each one would write to the disk.
            "estop" if self.estop.is_engaged() => return,
            "estop" => &self.queues[1],
            _ => &self.queues[2],
        };
        if queue.busy.replace(true) {
            let waiting = &mut *queue.waiting.borrow_mut();
            waiting.retain(|other| !Rc::ptr_eq(other, rule));
            return waiting.push_back(rule.clone());
        }
        let (queue, commands) = (queue.clone(), self.commands.clone());
        let mut under_way = Some(send(&commands, rule.clone()));
        actix::spawn(async move {
            while let Some(answered) = under_way {
                answered.await;
                let next = queue.waiting.borrow_mut().pop_front();
                under_way = next.map(|rule| send(&commands, rule));
            }
            queue.busy.set(false);
        });
    }
}

/// Submits the command at once. The future ends with its reply.
fn send(commands: &CommandPort, rule: Rc<Rule>) -> impl Future<Output = ()> + use<> {
    let reply = commands.submit(Request {
        name: rule.name.clone(),
        payload: rule.payload.clone(),
        origin: Origin::Pipeline,
        retained: false,
    });
    async move {
        let refusal = reply.await.error;
        let refusal = refusal.map(|why| format!("its `{}` was refused: {why}", rule.name));
        let refusals = &mut *rule.refusals.borrow_mut();
        refusal.iter().for_each(|why| refusals.all.add(why));
        refusals.standing = refusal;
    }
}
