//! Checks the sinks that talk to other servers.

use trundle_actors::analytics::Pipelines;
use trundle_actors::sink::Sink;
use trundle_analytics::Problem;

pub fn problems(pipelines: &Pipelines, has_broker: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, pipeline) in pipelines {
        for (index, sink) in pipeline.to.iter().enumerate() {
            let problem = match sink {
                Sink::HomeAssistant(_) if !has_broker => {
                    let why =
                        "this goes over mqtt, but there is no [mqtt] section to name the broker";
                    Some(Problem::new([""; 0], why))
                }
                Sink::HomeAssistant(sink) => sink.check().err(),
                _ => sink.destination().and_then(Result::err),
            };
            let path = ["pipeline", name, "to", &index.to_string(), sink.kind()];
            problems.extend(problem.map(|problem| problem.under(path)));
        }
    }
    problems
}
