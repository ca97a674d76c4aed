//! Keeps metrics and health in step with the streams.

use std::collections::HashMap;

use super::flow::Flow;
use crate::monitor::{Check, Monitor, Status};

/// The streams that were last reported, each with its line in health if it has ever had trouble.
#[derive(Default)]
pub struct Watch(HashMap<String, Option<Check>>);

impl Watch {
    pub(super) fn report(&mut self, flow: &Flow, monitor: &Monitor) {
        self.0.retain(|name, check| {
            let is_gone = flow.graph.stream(name).is_none();
            if is_gone {
                monitor.forget(&[("pipeline", name)]);
                check.iter().for_each(Check::remove);
            }
            !is_gone
        });
        for entry in flow.list(monitor) {
            entry.report(monitor);
            let check = self.0.entry(entry.name.into()).or_default();
            let name = || format!("stream:{}", entry.name);
            match (entry.trouble(), check) {
                (Some(trouble), check) => check
                    .get_or_insert_with(|| monitor.check(&name(), Status::Ok))
                    .degraded(trouble),
                (None, Some(check)) => check.ok("working"),
                (None, None) => {}
            }
        }
    }
}
