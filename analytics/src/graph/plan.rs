//! Checks that pipelines fit together, and puts them in the order that records flow.

use std::collections::HashMap;

use crate::problem::unknown;
use crate::{PipelineConfig, Problem};

const MAX_NAME: usize = 64;
const MAX_PIPELINES: usize = 1000;

/// Checks that `name` can name a stream, and so be one level of an MQTT topic or of a URL.
pub fn check_name(name: &str) -> Result<(), String> {
    let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if name.is_empty() || name.len() > MAX_NAME {
        Err(format!("a name must be 1 to {MAX_NAME} bytes long"))
    } else if name.starts_with('.') || !name.chars().all(fits) {
        Err(format!(
            "{name:?} cannot be part of an MQTT topic: use letters, digits, `_`, `-` and inner dots"
        ))
    } else {
        Ok(())
    }
}

/// Each stream that a pipeline reads, with the place in its table that names it.
pub(super) fn inputs<S>(config: &PipelineConfig<S>) -> Vec<(&str, Vec<String>)> {
    let from = &config.from.0;
    let place = |index: usize| match from.len() {
        1 => vec!["from".into()],
        _ => vec!["from".into(), index.to_string()],
    };
    let input = |(index, name)| (String::as_str(name), place(index));
    from.iter().enumerate().map(input).collect()
}

/// The indexes of `pipelines`, each after those that it reads.
pub(super) fn order<S>(
    sources: &[&str],
    pipelines: &[(&str, &PipelineConfig<S>)],
) -> Result<Vec<usize>, Vec<Problem>> {
    if pipelines.len() > MAX_PIPELINES {
        let message = format!("a node runs at most {MAX_PIPELINES} pipelines");
        return Err(vec![Problem::new(["pipeline"], message)]);
    }
    let mut problems = Vec::new();
    // For each stream, the pipeline that writes it, or none for a source.
    let mut writers = indexmap::IndexMap::new();
    let sources = sources.iter().map(|name| ("source", *name, None));
    let written =
        (pipelines.iter().enumerate()).map(|(at, (name, _))| ("pipeline", *name, Some(at)));
    for (table, name, writer) in sources.chain(written) {
        if let Err(message) = check_name(name) {
            problems.push(Problem::new([table, name], message));
        } else if *writers.entry(name).or_insert(writer) != writer {
            let message = format!("another stream is already called `{name}`");
            problems.push(Problem::new([table, name], message));
        }
    }

    let mut upstream = vec![Vec::new(); pipelines.len()];
    for ((name, config), upstream) in pipelines.iter().zip(&mut upstream) {
        let mut report = |problem: Problem| problems.push(problem.under(["pipeline", name]));
        if config.from.0.is_empty() {
            report(Problem::new(["from"], "name at least one stream to read"));
        }
        let mut seen = HashMap::new();
        for (input, place) in inputs(config) {
            match writers.get(input) {
                None => {
                    let others = writers.keys().copied().filter(|other| other != name);
                    report(Problem::new(place, unknown("stream", input, others)));
                }
                Some(_) if place[0] == "from" && seen.insert(input, ()).is_some() => {
                    report(Problem::new(place, format!("`{input}` is listed twice")));
                }
                Some(writer) => upstream.extend(writer.map(|writer| (writer, place))),
            }
        }
    }

    let mut order = Vec::new();
    let mut placed = vec![false; pipelines.len()];
    for start in 0..pipelines.len() {
        // A walk upstream. Each entry is a pipeline and how many of its inputs are done.
        let mut walk = vec![(start, 0)];
        while let Some((at, done)) = walk.pop() {
            if placed[at] {
                continue;
            }
            let Some((writer, place)) = upstream[at].get(done) else {
                placed[at] = true;
                order.push(at);
                continue;
            };
            walk.push((at, done + 1));
            match walk.iter().position(|(on_walk, _)| on_walk == writer) {
                None => walk.push((*writer, 0)),
                Some(first) => {
                    let name = pipelines[at].0;
                    let ring: Vec<_> = walk[first..].iter().map(|on| pipelines[on.0].0).collect();
                    let message =
                        format!("this makes a cycle: {name} reads {}", ring.join(" reads "));
                    problems.push(Problem::new(place, message).under(["pipeline", name]));
                }
            }
        }
    }
    if problems.is_empty() {
        Ok(order)
    } else {
        Err(problems)
    }
}
