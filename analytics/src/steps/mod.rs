//! The compiler from a config's steps to stages over records.

use std::collections::HashMap;
use std::time::Duration;

use trundle_streams::{Stage, Time};

use crate::config::Step;
use crate::{Problem, Record, Slot, Value};

pub(crate) type BoxedStep = Box<dyn Stage<Record, Out = Record> + Send>;

pub(crate) fn compile(step: &Step) -> Result<BoxedStep, Problem> {
    let Step::OnChange(config) = step;
    if let Some((name, _)) = config.fields.iter().find(|(_, t)| t.is_nan() || **t < 0.0) {
        let path = ["on_change", "fields", name];
        return Err(Problem::new(path, "a tolerance must be zero or more"));
    }
    let watch = |(name, tolerance): (&String, &f64)| (Slot::new(name), *tolerance);
    Ok(Box::new(OnChange {
        fields: config.fields.iter().map(watch).collect(),
        by: config.by.0.iter().map(|name| Slot::new(name)).collect(),
        heartbeat: config.heartbeat,
        passed: HashMap::new(),
    }))
}

struct OnChange {
    fields: Vec<(Slot, f64)>,
    by: Vec<Slot>,
    heartbeat: Option<Duration>,
    passed: HashMap<Vec<Option<String>>, (Record, Time)>,
}

impl Stage<Record> for OnChange {
    type Out = Record;

    fn push(&mut self, record: Record, now: Time) -> Option<Record> {
        let part = |slot: &mut Slot| slot.get(&record).map(Value::to_string);
        let key = self.by.iter_mut().map(part).collect();
        if let Some((last, at)) = self.passed.get(&key) {
            let moved = self.fields.iter_mut().any(|(slot, tolerance)| {
                let (old, new) = (slot.get(last), slot.get(&record));
                match old.and_then(Value::as_f64).zip(new.and_then(Value::as_f64)) {
                    Some((old, new)) => (new - old).abs() > *tolerance,
                    None => old != new,
                }
            });
            if !moved && self.heartbeat.is_none_or(|beat| now - *at < beat) {
                return None;
            }
        }
        self.passed.insert(key, (record.clone(), now));
        Some(record)
    }
}
