//! Steps that give records another shape.

use indexmap::IndexMap;
use trundle_streams::{Stage, stage};

use super::Boxed;
use crate::expr::{Context, Field};
use crate::record::{Merge, Path, PerLayout, Setter};
use crate::text::json::{Elements, JsonReader};
use crate::{Layout, Record, Value};

/// Copies some of a record's fields into a new one.
pub(super) struct Selection {
    fields: Vec<Field>,
    plans: PerLayout<(Layout, Vec<Option<usize>>)>,
}

impl Selection {
    pub fn new(names: &[String], context: &Context) -> Self {
        Self {
            fields: names.iter().map(|name| context.field(name)).collect(),
            plans: PerLayout::default(),
        }
    }

    /// A field that the record lacks is null.
    pub fn of(&mut self, record: &Record) -> Record {
        let (layout, slots) = self
            .plans
            .get(record.layout(), || plan(&mut self.fields, record.layout()));
        let value =
            |slot: &Option<usize>| slot.map_or(Value::Null, |slot| record.values()[slot].clone());
        record.derive(layout, slots.iter().map(value))
    }
}

fn plan(fields: &mut [Field], from: &Layout) -> (Layout, Vec<Option<usize>>) {
    let mut kept = IndexMap::<Path, _>::new();
    for field in fields {
        // The name of an object stands for everything in it.
        let prefix = format!("{}.", field.name);
        let inside = from.names().zip(from.paths()).enumerate();
        let inside = inside.filter(|(_, (name, path))| path.len() > 1 && name.starts_with(&prefix));
        let inside: Vec<_> = inside
            .map(|(slot, (_, path))| (path.clone(), Some(slot)))
            .collect();
        if inside.is_empty() {
            let slot = field.slot(from);
            let nested = slot
                .map(|slot| from.paths()[slot].clone())
                .filter(|path| path.len() > 1);
            kept.insert(
                nested.unwrap_or_else(|| vec![field.name.as_str().into()]),
                slot,
            );
        }
        kept.extend(inside);
    }
    let (paths, slots) = kept.into_iter().unzip();
    (Layout::nested(paths), slots)
}

pub(super) fn select(names: &[String], context: &Context) -> Boxed {
    let mut selection = Selection::new(names, context);
    Box::new(stage::map(move |record: Record| selection.of(&record)))
}

/// Each element takes the array's place in a copy of the record.
pub(super) fn flat_map(name: &str, context: &Context) -> Boxed {
    let (mut field, ledger) = (context.field(name), context.ledger.clone());
    let elements = stage::flat_map(move |record: Record| {
        let found = field
            .slot(record.layout())
            .and_then(|slot| match &record.values()[slot] {
                Value::Json(array) => Some((slot, Elements::of(array.clone())?)),
                _ => None,
            });
        if found.is_none() {
            ledger
                .edit()
                .rejected
                .add(&format!("flat_map: `{}` is not an array", field.name));
        }
        let copies = move |(slot, elements): (usize, Elements)| {
            elements.map(move |element| (record.clone(), slot, element))
        };
        found.map(copies).into_iter().flatten()
    });

    let mut reader = JsonReader::default();
    let mut plans = PerLayout::default();
    let put_in_place = stage::map(move |(mut record, slot, element): (Record, usize, Value)| {
        let (setter, without, merge) = plans.get(record.layout(), || {
            let mut others = record.layout().paths().to_vec();
            let path = others.remove(slot);
            (
                Setter::new(Layout::nested(vec![path.clone()])),
                Layout::nested(others),
                Merge::under(path),
            )
        });
        let object = match &element {
            Value::Json(json) if json != "{}" => reader.object(json, record.time()).ok(),
            _ => None,
        };
        let Some(object) = object else {
            setter.set(&mut record, [element].into_iter());
            return record;
        };
        let (before, after) = record.values().split_at(slot);
        let mut record = record.derive(without, before.iter().chain(&after[1..]).cloned());
        merge.merge(&mut record, &object);
        record
    });
    Box::new(elements.then(put_in_place))
}
