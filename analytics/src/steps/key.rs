//! The key and times of a record.

use std::borrow::Borrow;

use trundle_streams::Time;

use crate::config::Names;
use crate::expr::{Context, Field};
use crate::stages::{Locate, Side, Stamp};
use crate::{Record, Value};

const MAX_KEY: usize = 1024;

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

    #[inline(never)]
    fn spell_out(&mut self, record: &Record) -> Option<()> {
        let key = &mut self.key;
        key.number = 0;
        for field in &mut self.fields {
            match field.value(record) {
                value if value.is_unknown() => {
                    field.explain(record);
                    return None;
                }
                Value::Text(text) => key.bytes.extend_from_slice(text.as_bytes()),
                value => value.write_json(&mut key.bytes),
            }
            if key.bytes.len() > MAX_KEY {
                field.complain(&format!("makes a key of over {MAX_KEY} bytes"));
                return None;
            }
            // No UTF-8 text has this byte.
            key.bytes.push(0xFF);
        }
        Some(())
    }
}

impl<T: HasRecord> Locate<T> for ByFields {
    type Key = Key;

    #[inline(always)]
    fn key(&mut self, item: &T) -> Option<impl Borrow<Key>> {
        self.key.bytes.clear();
        if let [field] = &mut self.fields[..]
            && let Value::Number(number) = field.value(item.record())
            && number.abs() < f64::INFINITY
        {
            self.key.number = (number + 0.0).to_bits(); // Adding zero makes -0 and 0 one key.
        } else {
            self.spell_out(item.record())?;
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
