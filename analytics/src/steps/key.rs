//! The key and times of a record.

use std::borrow::Borrow;

use trundle_streams::Time;

use crate::config::Names;
use crate::expr::{Context, Field};
use crate::stages::{Locate, Side, Stamp};
use crate::{Record, Value};

pub(super) trait HasRecord {
    fn record(&self) -> &Record;
}

impl HasRecord for Record {
    #[inline]
    fn record(&self) -> &Record {
        self
    }
}

impl HasRecord for Side<Record, Record> {
    fn record(&self) -> &Record {
        let (Side::Main(record) | Side::Other(record)) = self;
        record
    }
}

/// The values of the `by` fields. One number, the usual case, needs no bytes.
#[derive(Clone, Default, Eq)]
pub(super) struct Key {
    number: u64,
    bytes: Vec<u8>,
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Comparing even empty slices is a call into the C library.
        self.number == other.number
            && (self.bytes.len() + other.bytes.len() == 0 || self.bytes == other.bytes)
    }
}

impl std::hash::Hash for Key {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.number);
        if !self.bytes.is_empty() {
            hasher.write(&self.bytes);
        }
    }
}

pub(super) struct ByFields {
    fields: Vec<Field>,
    key: Key,
}

impl ByFields {
    pub fn new(by: &Names, context: &Context) -> Self {
        Self {
            fields: by.0.iter().map(|name| context.field(name)).collect(),
            key: Key::default(),
        }
    }
}

impl<T: HasRecord> Locate<T> for ByFields {
    type Key = Key;

    #[inline]
    fn key(&mut self, item: &T) -> Option<impl Borrow<Key>> {
        let key = &mut self.key;
        key.number = 0;
        key.bytes.clear();
        for (index, field) in self.fields.iter_mut().enumerate() {
            match field.value(item.record()) {
                value if value.is_unknown() => {
                    field.explain(item.record());
                    return None;
                }
                // Adding zero makes -0 and 0 one key.
                Value::Number(number) if index == 0 => key.number = (number + 0.0).to_bits(),
                value => {
                    match value {
                        Value::Text(text) => key.bytes.extend_from_slice(text.as_bytes()),
                        _ => value.write_json(&mut key.bytes),
                    }
                    // No UTF-8 text has this byte.
                    key.bytes.push(0xFF);
                }
            }
        }
        Some(&self.key)
    }

    fn is_keyed(&self) -> bool {
        !self.fields.is_empty()
    }

    #[inline]
    fn stamp(&mut self, item: &T, _now: Time) -> Stamp {
        Stamp {
            arrived: item.record().time(),
            event: item.record().event_time(),
        }
    }
}
