//! The config file, read strictly and checked as a whole before anything runs.

mod connectors;
mod defaults;
mod logic;
mod report;
mod streams;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, anyhow};
use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use trundle_actors::analytics::Pipelines;
use trundle_actors::control;
use trundle_actors::imu::{IMU, ImuConfig};
use trundle_actors::mqtt::{Broker, MqttConfig};
use trundle_actors::outbox::OutboxConfig;
use trundle_actors::pi::Drv8835Config;
use trundle_actors::recording::{Folder, RecordingConfig};
use trundle_actors::sink::Sink;
use trundle_actors::sound::SoundsConfig;
use trundle_actors::source::{SYSTEM, SourceConfig};
use trundle_analytics::{PipelineConfig, Problem, check_name};
use trundle_robot::Settings;

pub use logic::Logic;

/// The config of a Trundle node.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct File {
    node: NodeConfig,
    http: HttpConfig,
    mqtt: Option<MqttConfig>,
    outbox: OutboxConfig,
    recording: RecordingConfig,
    safety: SafetyConfig,
    robot: Option<Settings>,
    source: IndexMap<String, SourceConfig>,
    drv8835: Drv8835Config,
    imu: Option<ImuConfig>,
    sounds: Option<SoundsConfig>,
    pipeline: IndexMap<String, PipelineConfig<Sink>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct NodeConfig {
    id: Option<String>,
    state_dir: Option<PathBuf>,
    allow_fault_injection: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpConfig {
    pub listen: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    /// Public names that the node is reached by.
    pub hosts: Vec<crate::http::HostName>,
    /// The line on the floor, for the map to draw. Only the demo knows where that is.
    #[serde(skip)]
    pub course: Vec<[f64; 2]>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SafetyConfig {
    pub on_link_loss: OnLinkLoss,
}

/// What a motion does when the link that ordered it goes down.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLinkLoss {
    #[default]
    Stop,
    Finish,
}

/// A valid config, with its defaults filled in.
#[derive(Clone)]
pub struct Config {
    pub id: String,
    pub state_dir: PathBuf,
    pub allow_fault_injection: bool,
    pub http: HttpConfig,
    pub broker: Option<Broker>,
    pub outbox: OutboxConfig,
    pub recording: RecordingConfig,
    pub safety: SafetyConfig,
    pub robot: Option<Settings>,
    /// Each `[source.NAME]` table.
    pub source: IndexMap<String, SourceConfig>,
    pub drv8835: Drv8835Config,
    pub imu: Option<ImuConfig>,
    pub sounds: Option<SoundsConfig>,
    pub pipelines: Pipelines,
}

/// The file's JSON Schema, in the draft that TOML editors know.
pub fn schema() -> serde_json::Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<File>()
        .into()
}

fn read(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_tables(name: &str, text: &str) -> anyhow::Result<File> {
    toml::from_str(text).map_err(|error| anyhow!(report::syntax(name, text, &error)))
}

fn robot_problems(robot: Option<&Settings>) -> Vec<Problem> {
    let problems = robot.into_iter().flat_map(Settings::problems);
    problems
        .map(|(key, why)| Problem::new(key.split('.'), why).under(["robot"]))
        .collect()
}

impl Config {
    /// Reads a file. An error shows each mistake at its line.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&path.display().to_string(), &read(path)?, |name| {
            env::var(name).ok()
        })
    }

    /// Reads a config's text. `name` is what errors call it, and `environment` outranks it.
    pub fn parse(
        name: &str,
        text: &str,
        environment: fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let mut file = read_tables(name, text)?;
        if let Some(url) = environment("TRUNDLE_MQTT_URL") {
            file.mqtt.get_or_insert_default().url = url;
        }
        file.node.id = environment("TRUNDLE_NODE_ID").or(file.node.id);
        Self::check(file).map_err(|problems| anyhow!(report::problems(name, text, &problems)))
    }

    fn check(file: File) -> Result<Self, Vec<Problem>> {
        let id = file.node.id.unwrap_or_else(defaults::node_id);
        let mut problems = Vec::new();
        match check_name(&id) {
            Ok(()) if id == "all" => {
                problems.push(Problem::new(["node", "id"], "`all` addresses every node"))
            }
            Ok(()) => {}
            Err(why) => problems.push(Problem::new(["node", "id"], why)),
        }
        problems.extend(robot_problems(file.robot.as_ref()));
        if file.recording.max_size < RecordingConfig::LEAST_SIZE {
            let why = r#"it must be at least "1 MB""#;
            problems.push(Problem::new(["recording", "max_size"], why));
        }
        problems.extend(file.drv8835.problems());
        problems.extend(file.imu.iter().flat_map(ImuConfig::problems));
        problems.extend(file.sounds.iter().flat_map(SoundsConfig::problems));
        let broker = file
            .mqtt
            .as_ref()
            .and_then(|mqtt| mqtt.broker().map_err(|problem| problems.push(problem)).ok());

        // A broken [mqtt] has been reported, and is not to be reported again as a missing one.
        for (name, source) in file
            .source
            .iter()
            .filter(|_| broker.is_some() == file.mqtt.is_some())
        {
            let problem = source.check(broker.as_ref()).err();
            problems.extend(problem.map(|problem| problem.under(["source", name])));
        }

        let mut pipelines: Pipelines = file.pipeline.into_iter().collect();
        if pipelines.is_empty() && file.robot.is_some() {
            pipelines = defaults::robot_pipelines(file.mqtt.is_some());
        }

        problems.extend(connectors::problems(&pipelines, file.mqtt.is_some()));

        let config = Self {
            state_dir: file
                .node
                .state_dir
                .unwrap_or_else(|| defaults::state_dir(&id)),
            id,
            allow_fault_injection: file.node.allow_fault_injection,
            http: file.http,
            broker,
            outbox: file.outbox,
            recording: file.recording,
            safety: file.safety,
            robot: file.robot,
            source: file.source,
            drv8835: file.drv8835,
            imu: file.imu,
            sounds: file.sounds,
            pipelines,
        };
        problems.extend(streams::problems(&config, file.mqtt.is_some()));
        if problems.is_empty() {
            Ok(config)
        } else {
            Err(problems)
        }
    }

    /// The names of the streams that no pipeline writes.
    pub fn sources(&self) -> Vec<String> {
        self.robot
            .iter()
            .flat_map(|_| control::STREAMS)
            .chain(self.imu.map(|_| IMU))
            .chain(self.source.keys().map(String::as_str))
            .chain([SYSTEM])
            .map(Into::into)
            .collect()
    }

    pub fn recordings(&self) -> Folder {
        let usual = || self.state_dir.join("recordings");
        Folder(self.recording.dir.clone().unwrap_or_else(usual))
    }

    /// One line that says what the node will be.
    pub fn summary(&self) -> String {
        let robot = self.robot.as_ref().map_or("no robot".into(), |robot| {
            format!("a robot on {} ({})", robot.port.display(), robot.protocol)
        });
        let broker = self
            .broker
            .as_ref()
            .map_or("no broker".into(), Broker::to_string);
        let names: Vec<_> = self
            .pipelines
            .iter()
            .map(|(name, _)| name.as_str())
            .collect();
        format!(
            "node {}, {robot}, {broker}, pipelines [{}]",
            self.id,
            names.join(", ")
        )
    }
}
