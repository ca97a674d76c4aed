//! Changing a record's fields, with the new layout worked out once.

use super::{Layout, Path, PerLayout, Record, Value};

/// Where some fields go when they are added to a layout. One whose name is taken replaces that field.
struct Plan {
    layout: Layout,
    slots: Vec<usize>,
    /// Whether every field is new.
    appends: bool,
}

impl Plan {
    fn new(base: &Layout, added: impl Iterator<Item = Path>) -> Self {
        let mut paths = base.paths().to_vec();
        let place = |path: Path| {
            base.exact_slot(&path.join(".")).unwrap_or_else(|| {
                paths.push(path);
                paths.len() - 1
            })
        };
        let slots: Vec<_> = added.map(place).collect();
        let grew = paths.len() > base.width();
        Self {
            appends: paths.len() == base.width() + slots.len(),
            layout: if grew {
                Layout::nested(paths)
            } else {
                base.clone()
            },
            slots,
        }
    }

    #[inline(always)]
    fn apply(&self, record: &mut Record, values: impl Iterator<Item = Value>) {
        let body = record.body_mut();
        body.set_layout(&self.layout);
        if self.appends {
            return body.values.extend(values);
        }
        for (slot, value) in self.slots.iter().zip(values) {
            match body.values.get_mut(*slot) {
                Some(old) => *old = value,
                None => body.values.push(value),
            }
        }
    }
}

/// Sets the same fields on many records.
pub(crate) struct Setter {
    fields: Layout,
    plans: PerLayout<Plan>,
}

impl Setter {
    pub fn new(fields: Layout) -> Self {
        Self {
            fields,
            plans: PerLayout::default(),
        }
    }

    /// `values` must have one for each field.
    #[inline(always)]
    pub fn set(&mut self, record: &mut Record, values: impl Iterator<Item = Value>) {
        let base = record.layout();
        let plan = self.plans.get(base, || {
            Plan::new(base, self.fields.paths().iter().cloned())
        });
        plan.apply(record, values);
    }
}

/// Adds all the fields of one record to another, nested under a path.
pub(crate) struct Merge {
    under: Path,
    setters: PerLayout<Setter>,
}

impl Merge {
    pub fn under(path: Path) -> Self {
        Self {
            under: path,
            setters: PerLayout::default(),
        }
    }

    pub fn merge(&mut self, record: &mut Record, other: &Record) {
        let setter = self.setters.get(other.layout(), || {
            let nest = |path: &Path| [self.under.as_slice(), path].concat();
            Setter::new(Layout::nested(
                other.layout().paths().iter().map(nest).collect(),
            ))
        });
        setter.set(record, other.values().iter().cloned());
    }
}

impl Record {
    /// A record of other fields, from the same moment.
    #[inline]
    pub(crate) fn derive(&self, layout: &Layout, values: impl Iterator<Item = Value>) -> Self {
        let mut record = layout.record(self.time(), values);
        record.set_event_time(self.event_time());
        record
    }
}
