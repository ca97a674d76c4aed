//! Carries out the commands that change streams, and remembers what they changed.

use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Map, json};
use trundle_analytics::stages::Caps;
use trundle_analytics::{Graph, PipelineConfig, Problem};

use super::changes::{Change, Changes, Store};
use super::flow::Flow;
use super::taps::no_such_stream;
use super::{AnalyticsPorts, Pipelines};
use crate::command::{Origin, Outcome, StreamCommand};
use crate::monitor::{Check, Monitor, Status};
use crate::sink::Sink;
use crate::source::check_period;

/// The config's pipelines and the changes to them. It outlives Analytics' restarts.
pub struct Remote {
    monitor: Monitor,
    configured: Pipelines,
    live: Changes,
    /// `live` without what rules did: a rule fires again after a restart, and would wear the card.
    lasting: Changes,
    store: Store,
    /// Why saved changes could not be used, until that has been reported.
    faults: Vec<String>,
    set_aside: Option<Check>,
}

impl Remote {
    /// The config's pipelines, and the changes that earlier runs saved. It blocks to read them.
    pub fn load(configured: Pipelines, state_dir: &Path, monitor: &Monitor) -> Self {
        let (store, saved, faults) = Store::open(state_dir, monitor);
        if !saved.is_empty() {
            let names: Vec<_> = saved.keys().collect();
            tracing::info!("commands have changed {names:?}; `reset` goes back to the config");
        }
        Self {
            monitor: monitor.clone(),
            configured,
            live: saved.clone(),
            lasting: saved,
            store,
            faults,
            set_aside: None,
        }
    }

    /// The config with every change that still fits it.
    pub(super) fn build(&mut self, ports: &AnalyticsPorts) -> Flow {
        let graph = Graph::new(Flow::source_names(ports), self.configured.clone());
        let mut flow = Flow::new(graph.expect("the config has been checked"), ports);
        for (name, why) in self.apply_all(&mut flow, self.live.clone()) {
            self.live.remove(&name);
            self.lasting.remove(&name);
            self.faults.push(format!("`{name}`: {why}"));
        }
        flow.connect();
        if !self.faults.is_empty() {
            let check = self.monitor.check("changes_set_aside", Status::Ok);
            let faults = std::mem::take(&mut self.faults).join("; ");
            check.degraded(format!(
                "saved changes were set aside in the state folder: {faults}"
            ));
            self.set_aside = Some(check);
            self.store.set_aside();
            actix::spawn(self.store.save(self.lasting.clone()));
        }
        flow
    }

    /// Carries out a command at once. The future gives its outcome, once that will last.
    pub(super) fn obey(
        &mut self,
        command: StreamCommand,
        origin: Origin,
        flow: &mut Flow,
    ) -> LocalBoxFuture<'static, Outcome> {
        let lasts = origin != Origin::Pipeline;
        let done = match command {
            StreamCommand::List => return ready(Ok(self.list(flow))).boxed_local(),
            StreamCommand::PollRate { stream, period } => {
                self.edit(flow, &stream, lasts, |change| change.period = Some(period))
            }
            StreamCommand::Pause { stream, paused } => {
                self.edit(flow, &stream, lasts, |change| change.paused = paused)
            }
            StreamCommand::Deploy { stream, pipeline } => {
                let new = Change {
                    deployed: Some(Arc::from(pipeline)),
                    ..Change::default()
                };
                self.edit(flow, &stream, lasts, |change| change.clone_from(&new))
            }
            StreamCommand::Remove { stream } => self.remove(flow, &stream),
            StreamCommand::Reset {
                stream: Some(stream),
            } => self.reset(flow, &stream),
            StreamCommand::Reset { stream: None } => self.reset_all(flow),
        };
        if done.is_err() || !lasts {
            return ready(done.map(|()| Map::new())).boxed_local();
        }
        let saved = self.store.save(self.lasting.clone());
        // The change is in force even if it cannot be saved, so the reply must not deny it.
        let reply = |saved: Result<(), String>| {
            Ok(Map::from_iter(
                saved.err().map(|why| ("warning".into(), why.into())),
            ))
        };
        saved.map(reply).boxed_local()
    }

    fn list(&self, flow: &Flow) -> Map<String, serde_json::Value> {
        let mut streams = flow.list(&self.monitor);
        for entry in &mut streams {
            entry.changed = self.live.contains_key(entry.name);
        }
        let removed = self.live.iter().filter(|(_, change)| change.removed);
        let removed: Vec<_> = removed.map(|(name, _)| name).collect();
        Map::from_iter([
            ("streams".into(), json!(streams)),
            ("removed".into(), json!(removed)),
        ])
    }

    fn edit(
        &mut self,
        flow: &mut Flow,
        name: &str,
        lasts: bool,
        edit: impl Fn(&mut Change),
    ) -> Result<(), String> {
        let edited = |changes: &Changes| {
            let mut change = changes.get(name).cloned().unwrap_or_default();
            edit(&mut change);
            change
        };
        let (live, lasting) = (edited(&self.live), edited(&self.lasting));
        if live.deployed.is_none() && flow.graph.stream(name).is_none() {
            return Err(unknown(flow, name));
        }
        self.apply(flow, name, &live)?;
        // A rule may send the same command for every record.
        if self.live.get(name).unwrap_or(&Change::default()) != &live {
            flow.connect();
        }
        put(&mut self.live, name, live);
        if lasts {
            put(&mut self.lasting, name, lasting);
        }
        Ok(())
    }

    fn remove(&mut self, flow: &mut Flow, name: &str) -> Result<(), String> {
        if flow.spring(name).is_some() {
            return Err(format!(
                "`{name}` is a source, which can be paused but not removed"
            ));
        }
        let gone = Change {
            removed: self.configured(name).is_some(),
            ..Change::default()
        };
        self.edit(flow, name, true, |change| change.clone_from(&gone))
    }

    fn reset(&mut self, flow: &mut Flow, name: &str) -> Result<(), String> {
        if flow.graph.stream(name).is_none() && !self.live.contains_key(name) {
            return Err(unknown(flow, name));
        }
        self.apply(flow, name, &Change::default())?;
        flow.connect();
        self.live.remove(name);
        self.lasting.remove(name);
        Ok(())
    }

    fn reset_all(&mut self, flow: &mut Flow) -> Result<(), String> {
        let undo = (self
            .live
            .keys()
            .map(|name| (name.clone(), Change::default())))
        .collect();
        let stuck = self.apply_all(flow, undo);
        flow.connect();
        self.live
            .retain(|name, _| stuck.iter().any(|(stuck, _)| stuck == name));
        if let Some((name, why)) = stuck.first() {
            return Err(format!("`{name}` could not be reset: {why}"));
        }
        self.lasting.clear();
        self.set_aside.take().iter().for_each(Check::remove);
        Ok(())
    }

    /// Applies changes in whatever order they allow. Gives those that no order lets in, and why.
    fn apply_all(&self, flow: &mut Flow, mut changes: Changes) -> Vec<(String, String)> {
        loop {
            let (mut refused, tried) = (Vec::new(), changes.len());
            changes.retain(|name, change| {
                let refusal = self.apply(flow, name, change).err();
                refusal
                    .map(|why| refused.push((name.clone(), why)))
                    .is_some()
            });
            if refused.len() == tried {
                return refused;
            }
        }
    }

    fn configured(&self, name: &str) -> Option<&PipelineConfig<Sink>> {
        let found = self.configured.iter().find(|(known, _)| known == name);
        found.map(|(_, config)| config)
    }

    /// Makes one stream what the config and `change` say together. On an error nothing changes.
    fn apply(&self, flow: &mut Flow, name: &str, change: &Change) -> Result<(), String> {
        change
            .period
            .map_or(Ok(()), check_period)
            .map_err(|problem| problem.message)?;
        if let Some(spring) = flow.spring(name) {
            if change.deployed.is_some() {
                return Err(format!(
                    "`{name}` is a source; give the pipeline another name"
                ));
            }
            if change.period.is_some() && spring.nature.period.is_none() {
                return Err(format!(
                    "`{name}` is not polled, so set the period of a pipeline that reads it"
                ));
            }
            (spring.period, spring.paused) =
                (change.period.or(spring.nature.period), change.paused);
            return Ok(());
        }
        if let Some(deployed) = &change.deployed {
            self.admit(deployed, flow)
                .map_err(|problem| problem.under(["pipeline", name]).to_string())?;
        }
        let wanted =
            (change.deployed.as_deref()).or(self.configured(name).filter(|_| !change.removed));
        let Some(wanted) = wanted else {
            return match flow.graph.stream(name).and_then(|id| flow.graph.writer(id)) {
                Some(writer) if writer != name => {
                    Err(format!("`{name}` is a branch of `{writer}`"))
                }
                _ if change.paused || change.period.is_some() => Err(unknown(flow, name)),
                Some(_) => flow.replace(name, None),
                None => Ok(()),
            };
        };
        // A pipeline that differs only in its period keeps its state.
        let with_period = |running: &PipelineConfig<Sink>| PipelineConfig {
            period: wanted.period,
            ..running.clone()
        };
        if flow.graph.config(name).map(with_period).as_ref() != Some(wanted) {
            flow.replace(name, Some(wanted))?;
        }
        let period = change.period.or(wanted.period).unwrap_or_default();
        let paused = if change.paused {
            flow.graph.pause(name)
        } else {
            flow.graph.start(name)
        };
        paused
            .and(flow.graph.set_period(name, period))
            .map_err(|problem| problem.message)
    }

    /// Refuses what only the config file may do.
    fn admit(&self, config: &PipelineConfig<Sink>, flow: &Flow) -> Result<(), Problem> {
        let usual = Caps::default();
        for (key, cap, usual) in [
            ("max_keys", config.max_keys, usual.keys),
            ("max_records", config.max_records, usual.held),
        ] {
            if cap > Some(usual) {
                return Err(Problem::new(
                    [key],
                    format!("only the config file can raise this above {usual}"),
                ));
            }
        }
        let own = self.monitor.identity().topic("telemetry/");
        for (index, sink) in config.to.iter().enumerate() {
            let why = match sink {
                Sink::Mqtt(sink) if sink.stays_under(&own) => continue,
                Sink::Log(_) | Sink::Command(_) => continue,
                Sink::Mqtt(_) => format!("a deployed pipeline's topic must begin with `~/` or `{own}`"),
                _ => "a deployed pipeline cannot name files, devices or hosts; it may send to mqtt, log and command".into(),
            };
            return Err(Problem::new(["to", &index.to_string()], why));
        }
        Sink::check_all(&config.to, flow.outputs.borrow().has_broker())
    }
}

fn put(changes: &mut Changes, name: &str, change: Change) {
    match change == Change::default() {
        true => changes.remove(name),
        false => changes.insert(name.into(), change),
    };
}

fn unknown(flow: &Flow, name: &str) -> String {
    no_such_stream(name, flow.graph.streams().map(|(_, name)| name))
}
