//! Pipelines wired together and changed while they run.

use std::time::Duration;

use trundle_analytics::{Graph, Layout, PipelineConfig};
use trundle_streams::Time;

fn graph(toml: &str) -> Result<Graph<String>, String> {
    let pipelines: indexmap::IndexMap<String, PipelineConfig<String>> =
        toml::from_str(toml).unwrap();
    Graph::new(["in"], pipelines).map_err(|problems| problems[0].to_string())
}

#[test]
fn a_period_takes_the_newest_record_and_then_needs_no_timer() {
    let mut graph = graph(
        "p = { from = 'in', period = '100ms', steps = [{ on_change = { fields = { x = 1 } } }] }",
    )
    .unwrap();
    let (input, output) = (graph.stream("in").unwrap(), graph.stream("p").unwrap());
    let ms = |ms| Time::from(Duration::from_millis(ms));
    let mut seen = Vec::new();
    let mut out = |id, record: &trundle_analytics::Record| {
        seen.extend(record.number("x").filter(|_| id == output))
    };
    for at in [0, 10, 20] {
        graph.push(
            input,
            Layout::new(["x"]).record(ms(at), [at as f64]),
            ms(at),
            &mut out,
        );
    }
    assert_eq!(graph.deadline(), Some(ms(100)));
    graph.timer(ms(100), &mut out);
    assert_eq!((graph.deadline(), seen), (None, vec![0.0, 20.0]));
}

#[test]
fn a_cycle_is_reported_at_its_place() {
    let problem = graph("a.from = 'b'\nb.from = ['in', 'a']").err().unwrap();
    assert_eq!(
        problem,
        "pipeline.b.from.1: this makes a cycle: b reads a reads b"
    );
}
