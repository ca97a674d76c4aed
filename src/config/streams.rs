//! What sources and sinks cannot tell by themselves: whether they fit the rest of the config.

use std::collections::HashMap;
use std::path::{Path, PathBuf, absolute};

use trundle_actors::sink::Sink;
use trundle_analytics::{Graph, Problem};

use super::Config;

/// All that is wrong with the pipelines, or with how they, the sources and the robot go together.
pub fn problems(config: &Config, has_broker: bool) -> Vec<Problem> {
    let graph = Graph::new(config.sources(), config.pipelines.clone());
    let mut problems = graph.as_ref().err().cloned().unwrap_or_default();
    let mut users = Users::default();
    if let Some(robot) = &config.robot {
        users.claim(&robot.port, "[robot]".into());
    }
    for (name, source) in &config.source {
        let device = source.kinds().first().and_then(|kind| kind.device());
        let clash = device.and_then(|device| users.claim(device, format!("the source `{name}`")));
        problems.extend(clash.map(|why| Problem::new(["source", name], why)));
    }
    // Several sources may read one file, but then no sink may write it.
    for (name, source) in &config.source {
        if let Some(file) = source.kinds().first().and_then(|kind| kind.file()) {
            users.claim(file, format!("the source `{name}`"));
        }
    }
    for (name, pipeline) in &config.pipelines {
        let problem = Sink::check_all(&pipeline.to, has_broker).err();
        problems.extend(problem.map(|problem| problem.under(["pipeline", name])));
        for (index, sink) in pipeline.to.iter().enumerate() {
            let why = match sink {
                Sink::File(file) => users.claim(&file.path, format!("the pipeline `{name}`")),
                sink => misfit(sink, config, graph.as_ref().ok()),
            };
            problems.extend(
                why.map(|why| Problem::new(["pipeline", name, "to", &index.to_string()], why)),
            );
        }
    }
    problems
}

fn misfit(sink: &Sink, config: &Config, graph: Option<&Graph<Sink>>) -> Option<String> {
    match sink {
        Sink::Command(command) => match command.stream() {
            Some(stream) => (graph?.stream(stream).is_none()).then(|| format!("there is no stream `{stream}` to command")),
            None => (config.robot.is_none()).then(|| {
                "this node has no [robot] to stop; to stop another, publish to trundle/<node>/cmd/stop".into()
            }),
        },
        Sink::Mqtt(sink) => config.source.iter().find_map(|(name, source)| {
            (sink.comes_back_on(source.topic()?)).then(|| {
                format!("the source `{name}` would read these messages back, and they could go round for ever")
            })
        }),
        _ => None,
    }
}

/// Who uses each file or device.
#[derive(Default)]
struct Users(HashMap<PathBuf, String>);

impl Users {
    /// Says who was first, if somebody was.
    fn claim(&mut self, path: &Path, user: String) -> Option<String> {
        let first = self.0.insert(absolute(path).unwrap_or(path.into()), user)?;
        Some(format!("{first} already uses `{}`", path.display()))
    }
}
