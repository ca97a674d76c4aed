//! Checks that pipelines fit together, and puts them in the order that records flow.

use std::collections::HashSet;

use crate::config::Step;
use crate::problem::unknown;
use crate::{PipelineConfig, Problem};

const MAX_NAME: usize = 100;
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

/// A stream that a pipeline reads or writes.
pub(super) struct Link {
    pub stream: String,
    /// The step that joins it or splits into it. Otherwise it is in `from`, or the pipeline's own.
    pub step: Option<usize>,
    /// Where the pipeline's table names it.
    place: Vec<String>,
}

impl Link {
    fn new(stream: &str, step: Option<usize>, keys: &[&str]) -> Self {
        let steps = step
            .into_iter()
            .flat_map(|step| ["steps".into(), step.to_string()]);
        let place = steps
            .chain(keys.iter().map(|key| (*key).to_owned()))
            .collect();
        Self {
            stream: stream.to_owned(),
            step,
            place,
        }
    }
}

pub(super) fn inputs<S>(config: &PipelineConfig<S>) -> Vec<Link> {
    let from = config
        .from
        .0
        .iter()
        .enumerate()
        .map(|(index, name)| match config.from.0.len() {
            1 => Link::new(name, None, &["from"]),
            _ => Link::new(name, None, &["from", &index.to_string()]),
        });
    let joined = config
        .steps
        .iter()
        .enumerate()
        .filter_map(|(index, step)| match step {
            Step::Join(join) => Some(Link::new(&join.stream, Some(index), &["join", "stream"])),
            _ => None,
        });
    from.chain(joined).collect()
}

/// The pipeline's own stream, and then each branch of its splits in order.
pub(super) fn outputs<S>(name: &str, config: &PipelineConfig<S>) -> Vec<Link> {
    let mut links = vec![Link::new(name, None, &[])];
    for (index, step) in config.steps.iter().enumerate() {
        if let Step::Split(branches) = step {
            let link = |branch: &String| {
                Link::new(&format!("{name}.{branch}"), Some(index), &["split", branch])
            };
            links.extend(branches.keys().map(link));
        }
    }
    links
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
    let sources = sources
        .iter()
        .map(|name| (["source", *name], Link::new(name, None, &[]), None));
    let written = pipelines
        .iter()
        .enumerate()
        .flat_map(|(at, (name, config))| {
            outputs(name, config)
                .into_iter()
                .map(move |link| (["pipeline", *name], link, Some(at)))
        });
    for (table, Link { stream, place, .. }, writer) in sources.chain(written) {
        let taken = || format!("another stream is already called `{stream}`");
        match check_name(&stream)
            .err()
            .or_else(|| writers.contains_key(&stream).then(taken))
        {
            Some(message) => problems.push(Problem::new(place, message).under(table)),
            None => drop(writers.insert(stream, writer)),
        }
    }

    let mut upstream = vec![Vec::new(); pipelines.len()];
    for ((name, config), upstream) in pipelines.iter().zip(&mut upstream) {
        let mut report = |problem: Problem| problems.push(problem.under(["pipeline", name]));
        if config.from.0.is_empty() {
            report(Problem::new(["from"], "name at least one stream to read"));
        }
        let mut seen = HashSet::new();
        for Link {
            stream: input,
            step,
            place,
        } in inputs(config)
        {
            match writers.get(&input) {
                None => {
                    let others = writers
                        .keys()
                        .map(String::as_str)
                        .filter(|other| other != name);
                    report(Problem::new(place, unknown("stream", &input, others)));
                }
                Some(_) if step.is_none() && !seen.insert(input.clone()) => {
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
