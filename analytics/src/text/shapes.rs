//! Layouts for formats in which every record spells out its own names.

use std::collections::HashMap;

use smol_str::SmolStr;
use trundle_streams::Time;

use super::MAX_FIELDS;
use crate::{Layout, Record, Value};

// These end each name in a signature. No UTF-8 text has them.
const FIELD: u8 = 0xFF;
const OPEN: u8 = 0xFE;
const CLOSE: u8 = 0xFD;

/// The most bytes of names to remember, or to have in one layout.
const BUDGET: usize = 256 * 1024;

/// Gathers one record's fields, and finds its layout with one comparison of all its names.
#[derive(Default)]
pub(super) struct Shapes {
    signature: Vec<u8>,
    values: Vec<Value>,
    last: Option<(Vec<u8>, Layout)>,
    known: HashMap<Vec<u8>, Layout, foldhash::fast::RandomState>,
    remembered: usize,
}

impl Shapes {
    #[inline]
    pub fn begin(&mut self) {
        self.signature.clear();
        self.values.clear();
    }

    /// Starts a member, which [`value`](Self::value) or [`open`](Self::open) completes.
    #[inline]
    pub fn name(&mut self, name: &str) {
        self.signature.extend_from_slice(name.as_bytes());
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        self.signature.push(FIELD);
        self.values.push(value);
    }

    pub fn open(&mut self) {
        self.signature.push(OPEN);
    }

    pub fn close(&mut self) {
        self.signature.push(CLOSE);
    }

    #[inline]
    pub fn record(&mut self, now: Time) -> Result<Record, &'static str> {
        match &self.last {
            Some((signature, layout)) if *signature == self.signature => {
                Ok(layout.record(now, self.values.drain(..)))
            }
            _ => self.record_of_another_shape(now),
        }
    }

    #[cold]
    fn record_of_another_shape(&mut self, now: Time) -> Result<Record, &'static str> {
        if self.values.len() > MAX_FIELDS {
            return Err("it has more than 1024 fields");
        }
        let layout = match self.known.get(&self.signature) {
            Some(layout) => layout.clone(),
            None => {
                let (layout, cost) =
                    layout_of(&self.signature).ok_or("its field names are too long")?;
                self.remembered += cost;
                if self.remembered > 4 * BUDGET {
                    self.known.clear();
                    self.remembered = cost;
                }
                self.known.insert(self.signature.clone(), layout.clone());
                layout
            }
        };
        let record = layout.record(now, self.values.drain(..));
        let spare = self
            .last
            .take()
            .map(|(signature, _)| signature)
            .unwrap_or_default();
        self.last = Some((std::mem::replace(&mut self.signature, spare), layout));
        Ok(record)
    }
}

/// The layout, and roughly the bytes that it takes.
fn layout_of(signature: &[u8]) -> Option<(Layout, usize)> {
    let (mut paths, mut path, mut cost) = (Vec::new(), Vec::<SmolStr>::new(), 256);
    for piece in signature.split_inclusive(|byte| *byte >= CLOSE) {
        let (marker, name) = piece.split_last()?;
        if *marker != CLOSE {
            path.push(str::from_utf8(name).ok()?.into());
        }
        if *marker == FIELD {
            cost += path.iter().map(|key| key.len() + 24).sum::<usize>();
            paths.push(path.clone());
        }
        if *marker != OPEN {
            path.pop();
        }
    }
    (cost <= BUDGET).then(|| (Layout::nested(paths), cost))
}
