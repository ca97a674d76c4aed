//! Fields that a config names, and the report of those that never appear.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::eval::to_number;
use crate::problem::unknown;
use crate::record::PerLayout;
use crate::stages::{Caps, Ledger};
use crate::text::excerpt;
use crate::{Layout, Record, Value};

/// What the steps of one pipeline report to.
#[derive(Clone, Default)]
pub(crate) struct Context {
    pub ledger: Ledger,
    sightings: Arc<Mutex<Vec<Sighting>>>,
}

enum Sighting {
    NoRecordYet,
    Missing(String),
    Seen,
}

impl Context {
    pub fn new(caps: Caps) -> Self {
        Self {
            ledger: Ledger::new(caps),
            sightings: Arc::default(),
        }
    }

    fn sightings(&self) -> MutexGuard<'_, Vec<Sighting>> {
        self.sightings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts over for a new set of steps, keeping the counts.
    pub fn forget_steps(&mut self) {
        self.ledger.forget_state();
        self.sightings = Arc::default();
    }

    pub fn field(&self, name: &str) -> Field {
        let mut sightings = self.sightings();
        sightings.push(Sighting::NoRecordYet);
        Field {
            name: name.to_owned(),
            last: (0, usize::MAX),
            slots: PerLayout::default(),
            context: self.clone(),
            sighting: sightings.len() - 1,
        }
    }

    /// A message for each field that was looked for and has never been found.
    pub fn missing(&self) -> Vec<String> {
        let mut messages = indexmap::IndexSet::new();
        for sighting in self.sightings().iter() {
            if let Sighting::Missing(message) = sighting {
                messages.insert(message.clone());
            }
        }
        messages.into_iter().collect()
    }

    /// Counts a value that was unknown in a record that goes on.
    #[cold]
    pub fn count_unknown(&self, reason: &str) {
        self.ledger.edit().unknown += 1;
        self.ledger.explain(reason);
    }
}

/// Reads one field for a step.
pub(crate) struct Field {
    pub name: String,
    /// The id of the last layout, and the slot in it. No record has a slot of `usize::MAX`.
    last: (u64, usize),
    slots: PerLayout<Option<usize>>,
    context: Context,
    sighting: usize,
}

impl Field {
    /// Says that the config expects records without it, so that it is never reported as missing.
    pub fn allow_absence(&self) {
        self.context.sightings()[self.sighting] = Sighting::Seen;
    }

    #[inline(never)]
    pub fn slot(&mut self, layout: &Layout) -> Option<usize> {
        *self.slots.get(layout, || {
            let slot = layout.slot(&self.name);
            match &mut self.context.sightings()[self.sighting] {
                Sighting::Seen => {}
                sighting if slot.is_some() => *sighting = Sighting::Seen,
                sighting => {
                    *sighting = Sighting::Missing(unknown("field", &self.name, layout.names()))
                }
            }
            slot
        })
    }

    #[inline(always)]
    pub fn value<'r>(&mut self, record: &'r Record) -> &'r Value {
        let layout = record.layout();
        if self.last.0 != layout.id() {
            self.bind(layout);
        }
        record.values().get(self.last.1).unwrap_or(&Value::Null)
    }

    #[cold]
    fn bind(&mut self, layout: &Layout) {
        self.last = (layout.id(), self.slot(layout).unwrap_or(usize::MAX));
    }

    /// The field as a number. If it is not one, this gives NaN and puts the reason on record.
    #[inline(always)]
    pub fn number(&mut self, record: &Record) -> f64 {
        let number = to_number(self.value(record));
        if number.is_nan() {
            self.explain(record);
        }
        number
    }

    #[cold]
    pub fn explain(&mut self, record: &Record) {
        if let Some(fault) = self.fault(record) {
            self.context.ledger.explain(&fault);
        }
    }

    /// Gives this as the reason for the rejection that follows.
    #[cold]
    pub fn complain(&self, fault: &str) {
        self.context
            .ledger
            .explain(&format!("`{}` {fault}", self.name));
    }

    /// What keeps the field from being a number, if anything does.
    pub fn fault(&mut self, record: &Record) -> Option<String> {
        let (slot, value) = (self.slot(record.layout()), self.value(record));
        let name = &self.name;
        to_number(value).is_nan().then(|| match slot {
            None => format!("`{name}` is missing"),
            Some(_) if value.is_unknown() => format!("`{name}` has no value"),
            Some(_) => format!("`{name}` is {}, not a number", excerpt(&value.to_string())),
        })
    }
}
