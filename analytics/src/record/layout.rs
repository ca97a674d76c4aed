//! The names of a record's fields, shared by all records of the same shape.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexMap;
use smol_str::SmolStr;

use super::Record;
use super::value::{Value, write_json_string};
use trundle_streams::Time;

/// The keys that lead to a field through nested objects. Its name is the keys joined by dots.
pub(crate) type Path = Vec<SmolStr>;

/// The names of a record's fields, in order. Make one per shape and keep it: clones are shared.
#[derive(Clone, Debug)]
pub struct Layout(Arc<Shape>);

#[derive(Debug)]
struct Shape {
    id: u64,
    names: Vec<SmolStr>,
    paths: Vec<Path>,
    /// Each slot in the order that it is written, with the JSON that comes before it.
    json: Vec<(usize, Vec<u8>)>,
    json_end: Vec<u8>,
}

impl Layout {
    /// A layout of fields with these distinct names.
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let flat = |name: &str| vec![SmolStr::new(name)];
        Self::nested(names.into_iter().map(|name| flat(name.as_ref())).collect())
    }

    pub(crate) fn nested(paths: Vec<Path>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (mut json, mut json_end) = (Vec::new(), Vec::new());
        let fields = paths.iter().map(Vec::as_slice).enumerate().collect();
        plan_object(fields, &mut json, &mut json_end);
        Self(Arc::new(Shape {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            names: paths.iter().map(|path| path.join(".").into()).collect(),
            paths,
            json,
            json_end,
        }))
    }

    /// A record of this layout. Values beyond the last field are ignored, and lacking ones are null.
    #[inline]
    pub fn record(&self, time: Time, values: impl IntoIterator<Item: Into<Value>>) -> Record {
        let mut record = Record::blank(self, time);
        let slots = &mut record.body_mut().values;
        slots.extend(values.into_iter().map(Into::into));
        if slots.len() != self.width() {
            slots.resize(self.width(), Value::Null);
        }
        record
    }

    /// The fields' names. A nested field's name is its keys joined by dots.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names.iter().map(SmolStr::as_str)
    }

    /// Where the field called `name` is among a record's values.
    ///
    /// Failing an exact match, a sole field that differs only in letter case, or in spaces or
    /// dashes for underscores, will do: that is how people retype a header.
    pub fn slot(&self, name: &str) -> Option<usize> {
        self.exact_slot(name).or_else(|| {
            let mut alike = (0..self.width()).filter(|slot| is_alike(&self.0.names[*slot], name));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    pub(crate) fn exact_slot(&self, name: &str) -> Option<usize> {
        self.0.names.iter().rposition(|known| known == name)
    }

    pub(crate) fn paths(&self) -> &[Path] {
        &self.0.paths
    }

    /// A number that this layout shares only with its clones.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.0.names.len()
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn write_json(&self, values: &[Value], out: &mut Vec<u8>) {
        for (slot, before) in &self.0.json {
            out.extend_from_slice(before);
            values[*slot].write_json(out);
        }
        out.extend_from_slice(&self.0.json_end);
    }
}

/// Whether two names differ only as retyped headers do.
pub(crate) fn is_alike(a: &str, b: &str) -> bool {
    fn plain(name: &str) -> impl Iterator<Item = char> {
        let joined = name
            .chars()
            .map(|c| if c == ' ' || c == '-' { '_' } else { c });
        joined.flat_map(char::to_lowercase)
    }
    plain(a).eq(plain(b))
}

/// Works out the text around the values of one object. `text` holds what no slot has claimed yet.
fn plan_object(
    fields: Vec<(usize, &[SmolStr])>,
    plan: &mut Vec<(usize, Vec<u8>)>,
    text: &mut Vec<u8>,
) {
    let mut members = IndexMap::<_, Vec<_>>::new();
    for (slot, path) in fields {
        if let Some((key, rest)) = path.split_first() {
            members.entry(key).or_default().push((slot, rest));
        }
    }
    text.push(b'{');
    for (index, (key, inner)) in members.into_iter().enumerate() {
        if index > 0 {
            text.push(b',');
        }
        write_json_string(key, text);
        text.push(b':');
        // Of two members with one key the last wins, as in most JSON readers.
        match inner.last() {
            Some((slot, [])) => plan.push((*slot, std::mem::take(text))),
            _ => plan_object(inner, plan, text),
        }
    }
    text.push(b'}');
}

/// Something worked out once for each layout that comes by.
#[derive(Clone, Debug)]
pub(crate) struct PerLayout<V> {
    /// The most recently used comes first.
    known: Vec<(u64, V)>,
}

impl<V> Default for PerLayout<V> {
    fn default() -> Self {
        Self { known: Vec::new() }
    }
}

impl<V> PerLayout<V> {
    const KEPT: usize = 64;

    #[inline]
    pub fn get(&mut self, layout: &Layout, work_out: impl FnOnce() -> V) -> &mut V {
        if self.known.first().is_none_or(|(id, _)| *id != layout.id()) {
            self.bring_to_front(layout.id(), work_out);
        }
        &mut self.known[0].1
    }

    #[cold]
    fn bring_to_front(&mut self, id: u64, work_out: impl FnOnce() -> V) {
        match self.known.iter().position(|(known, _)| *known == id) {
            Some(at) => self.known[..=at].rotate_right(1),
            None => {
                self.known.truncate(Self::KEPT - 1);
                self.known.insert(0, (id, work_out()));
            }
        }
    }
}

/// Reads one field from many records, looking its name up only when the layout changes.
#[derive(Clone, Debug)]
pub struct Slot {
    name: SmolStr,
    index: PerLayout<Option<usize>>,
}

impl Slot {
    /// A reader of the field called `name`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            index: PerLayout::default(),
        }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's value, if the record has the field.
    #[inline]
    pub fn get<'r>(&mut self, record: &'r Record) -> Option<&'r Value> {
        let layout = record.layout();
        let index = self.index.get(layout, || layout.slot(&self.name));
        record.values().get((*index)?)
    }
}
