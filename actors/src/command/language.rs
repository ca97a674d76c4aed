//! Which commands there are, and how one is read from its name and JSON arguments.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trundle_analytics::{PipelineConfig, check_name, nearest};
use trundle_robot::{Motion, Pose};

use crate::sink::Sink;
use crate::{Identity, with_suggestion};

/// The largest payload that a command may have.
pub const MAX_PAYLOAD: usize = 64 << 10;
pub const MAX_ID: usize = 128;
const MAX_PERIOD_MS: f64 = 86_400_000.0;
const MAX_COORDINATE: f64 = 1e7;

/// A valid command.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Ping,
    Move(Motion),
    Stop,
    Estop,
    Release,
    SetPose(Pose),
    Play { sound: String },
    Stream(StreamCommand),
    Record(bool),
    Panic { actor: String },
}

/// A command for Analytics.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamCommand {
    List,
    PollRate {
        stream: String,
        period: Duration,
    },
    Pause {
        stream: String,
        paused: bool,
    },
    Deploy {
        stream: String,
        pipeline: Box<PipelineConfig<Sink>>,
    },
    Remove {
        stream: String,
    },
    /// Takes one stream, or all, back to what the config says.
    Reset {
        stream: Option<String>,
    },
}

/// A moment on one run's clock, after which a command must not start.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deadline {
    pub boot: String,
    pub uptime_ms: u64,
}

impl Deadline {
    pub(super) fn check(&self, node: &Identity) -> Result<(), String> {
        if *self.boot != *node.boot {
            return Err(
                "its deadline is from another start of this node; send `ping` again".into(),
            );
        }
        match node.uptime_ms().saturating_sub(self.uptime_ms) {
            0 => Ok(()),
            late => Err(format!("it arrived {late} ms after its deadline")),
        }
    }
}

/// Even a command that is refused has its id read, so that the sender can match the reply.
pub(super) struct Parsed {
    pub id: Option<Arc<str>>,
    pub command: Result<(Command, Option<Deadline>), String>,
}

type Arguments = Map<String, Value>;
type Reader = fn(&str, Arguments) -> Result<Command, String>;

const COMMANDS: &[(&str, Reader)] = &[
    ("ping", |_, arguments| none(arguments, Command::Ping)),
    ("drive", motion),
    ("move", motion),
    ("turn", motion),
    ("arc", motion),
    ("goto", motion),
    ("follow_line", motion),
    ("stop", |_, _| Ok(Command::Stop)),
    ("estop", |_, _| Ok(Command::Estop)),
    ("release", |_, arguments| none(arguments, Command::Release)),
    ("set_pose", set_pose),
    ("streams", |_, arguments| {
        none(arguments, Command::Stream(StreamCommand::List))
    }),
    ("play", play),
    ("poll_rate", poll_rate),
    ("start", pause_or_start),
    ("pause", pause_or_start),
    ("deploy", deploy),
    ("remove", remove),
    ("reset", reset),
    ("record", record),
    ("panic", panic),
];

/// A stop is obeyed whatever its payload, its deadline or its id.
pub fn is_stop(name: &str) -> bool {
    matches!(name, "stop" | "estop")
}

/// Whether this is a valid command that sets the robot moving.
pub fn is_motion(name: &str, payload: &[u8]) -> bool {
    matches!(parse(name, payload).command, Ok((Command::Move(_), _)))
}

/// What a pipeline may send, to this node or another.
pub(crate) const RULE_COMMANDS: [&str; 5] = ["stop", "estop", "poll_rate", "start", "pause"];

/// Checks a command that a pipeline is to send.
pub(crate) fn check_rule(name: &str, payload: &[u8]) -> Result<(), String> {
    if !RULE_COMMANDS.contains(&name) {
        let allowed = RULE_COMMANDS.join(", ");
        return Err(format!("a pipeline may send {allowed}, but not `{name}`"));
    }
    let arguments = object(payload)?;
    match is_stop(name) {
        true => none(arguments, Command::Stop).map(drop),
        false => reader(name)?(name, arguments).map(drop),
    }
}

pub(super) fn parse(name: &str, payload: &[u8]) -> Parsed {
    let mut id = None;
    let mut arguments = object(payload).and_then(|mut arguments| {
        id = take_id(&mut arguments)?;
        let deadline = arguments.remove("deadline").map(read).transpose();
        Ok((
            arguments,
            deadline.map_err(|error| format!("deadline: {error}"))?,
        ))
    });
    if is_stop(name) {
        arguments = Ok((Arguments::new(), None));
    }
    let command = reader(name).and_then(|reader| {
        let (arguments, deadline) = arguments?;
        Ok((reader(name, arguments)?, deadline))
    });
    Parsed { id, command }
}

fn reader(name: &str) -> Result<Reader, String> {
    let found = COMMANDS.iter().find(|(known, _)| *known == name);
    found.map(|(_, reader)| *reader).ok_or_else(|| {
        let names: Vec<_> = COMMANDS.iter().map(|(name, _)| *name).collect();
        match nearest(name, names.iter().copied()) {
            Some(near) => format!("unknown command. Did you mean `{near}`?"),
            None => format!("unknown command; there are {}", names.join(", ")),
        }
    })
}

fn object(payload: &[u8]) -> Result<Arguments, String> {
    match payload.len() {
        0 => Err("the payload is empty; send a JSON object, such as {}".into()),
        1..=MAX_PAYLOAD => serde_json::from_slice(payload)
            .map_err(|error| format!("the payload is not a JSON object: {error}")),
        size => Err(format!(
            "the payload is too large: {size} bytes, and the limit is {MAX_PAYLOAD}"
        )),
    }
}

fn take_id(arguments: &mut Arguments) -> Result<Option<Arc<str>>, String> {
    match arguments.remove("id") {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(id)) if id.len() <= MAX_ID => Ok(Some(id.into())),
        Some(_) => Err(format!("`id` must be a string of at most {MAX_ID} bytes")),
    }
}

/// Every pipeline that comes as JSON is read here, because each other way costs 0.2 MB of code.
pub fn read<T: DeserializeOwned>(arguments: impl Into<Value>) -> Result<T, String> {
    serde_path_to_error::deserialize(arguments.into()).map_err(|error| {
        let message = with_suggestion(&error.inner().to_string());
        match error.path().iter().next() {
            Some(_) => format!("{}: {message}", error.path()),
            None => message,
        }
    })
}

fn none(arguments: Arguments, command: Command) -> Result<Command, String> {
    match arguments.keys().next() {
        Some(key) => Err(format!("it takes no arguments, but was given `{key}`")),
        None => Ok(command),
    }
}

fn motion(name: &str, arguments: Arguments) -> Result<Command, String> {
    read(Map::from_iter([(name.to_owned(), arguments.into())])).map(Command::Move)
}

fn set_pose(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct SetPose {
        x: f64,
        y: f64,
        heading: f64,
    }
    let SetPose { x, y, heading } = read(arguments)?;
    if [x, y, heading]
        .iter()
        .any(|value| value.abs() > MAX_COORDINATE)
    {
        return Err(format!(
            "`x`, `y` and `heading` must be within ±{MAX_COORDINATE}"
        ));
    }
    Ok(Command::SetPose(Pose { x, y, heading }))
}

fn play(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Play {
        sound: String,
    }
    read(arguments).map(|Play { sound }| Command::Play { sound })
}

fn poll_rate(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct PollRate {
        stream: String,
        period_ms: f64,
    }
    let PollRate { stream, period_ms } = read(arguments)?;
    if !(1.0..=MAX_PERIOD_MS).contains(&period_ms) {
        return Err(format!("`period_ms` must be from 1 to {MAX_PERIOD_MS}"));
    }
    let period = Duration::from_micros((period_ms * 1000.0) as u64);
    Ok(Command::Stream(StreamCommand::PollRate { stream, period }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named<T> {
    stream: T,
}

fn pause_or_start(name: &str, arguments: Arguments) -> Result<Command, String> {
    let (Named { stream }, paused) = (read(arguments)?, name == "pause");
    Ok(Command::Stream(StreamCommand::Pause { stream, paused }))
}

fn deploy(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Deploy {
        stream: String,
        pipeline: Box<PipelineConfig<Sink>>,
    }
    let Deploy { stream, pipeline } = read(arguments)?;
    check_name(&stream).map_err(|why| format!("stream: {why}"))?;
    Ok(Command::Stream(StreamCommand::Deploy { stream, pipeline }))
}

fn remove(_: &str, arguments: Arguments) -> Result<Command, String> {
    read(arguments).map(|Named { stream }| Command::Stream(StreamCommand::Remove { stream }))
}

fn reset(_: &str, arguments: Arguments) -> Result<Command, String> {
    read(arguments).map(|Named { stream }| Command::Stream(StreamCommand::Reset { stream }))
}

fn record(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Record {
        on: bool,
    }
    read(arguments).map(|Record { on }| Command::Record(on))
}

fn panic(_: &str, arguments: Arguments) -> Result<Command, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Panic {
        actor: String,
    }
    read(arguments).map(|Panic { actor }| Command::Panic { actor })
}
