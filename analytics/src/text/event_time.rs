//! A source's `time` setting, and reading that field of each record.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};
use trundle_streams::Time;

use super::date::{self, DateOrder};
use super::excerpt;
use crate::problem::unknown;
use crate::{Record, Slot, Value};

/// The field that holds a record's event time: `time = "t"`, or `time = { field = "t", unit = "ms" }`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
#[schemars(extend("type" = ["object", "string"]))]
pub struct TimeField {
    /// The field's name.
    pub field: String,
    /// What a number in it counts. By default, seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// How to read a date such as 01/02/2024. By default, as an earlier one such as 31/01/2024 shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dates: Option<DateOrder>,
}

/// What a numeric time counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    /// Seconds.
    S,
    /// Milliseconds, as from `millis()`.
    Ms,
    /// Microseconds, as from `micros()`.
    Us,
    /// Nanoseconds.
    Ns,
    /// Days since the end of 1899, as a spreadsheet stores dates.
    Days,
}

impl From<&str> for TimeField {
    fn from(field: &str) -> Self {
        Self {
            field: field.to_owned(),
            unit: None,
            dates: None,
        }
    }
}

impl Serialize for TimeField {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for TimeField {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = TimeField;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a field's name, or a table such as { field = "t", unit = "ms" }"#)
            }

            fn visit_str<E>(self, field: &str) -> Result<TimeField, E> {
                Ok(field.into())
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<TimeField, A::Error> {
                TimeField::deserialize(de::value::MapAccessDeserializer::new(table))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// Where a board's 32-bit counter starts over, and how near that it must be for a drop to be a wrap.
const WRAP: f64 = (1_u64 << 32) as f64;
const NEAR_WRAP: f64 = WRAP / 16.0;
/// A spreadsheet's numbers for 1970 and 2100.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 25_569.0..73_051.0;

pub(super) struct EventClock {
    slot: Slot,
    unit: Option<TimeUnit>,
    dates: Option<DateOrder>,
    /// Whether every number so far could be a spreadsheet's date.
    may_be_days: bool,
    previous: f64,
    wraps: f64,
}

impl EventClock {
    pub fn new(config: &TimeField) -> Self {
        Self {
            slot: Slot::new(&config.field),
            unit: config.unit,
            dates: config.dates,
            may_be_days: config.unit.is_none(),
            previous: f64::NAN,
            wraps: 0.0,
        }
    }

    pub fn field(&self) -> &str {
        self.slot.name()
    }

    pub fn read(&mut self, record: &Record) -> Result<Time, String> {
        let Some(value) = self.slot.get(record) else {
            return Err(format!(
                "for `time`, {}",
                unknown("field", self.field(), record.layout().names())
            ));
        };
        let nanos = match value {
            Value::Number(number) => self.count(*number),
            Value::Text(text) | Value::Json(text) => {
                match (text.parse(), text.parse(), self.unit) {
                    (Ok(nanos), _, Some(TimeUnit::Ns)) => Ok(nanos),
                    (_, Ok(number), _) => self.count(number),
                    _ => date::parse(text.trim(), &mut self.dates),
                }
            }
            Value::Null | Value::Bool(_) => Err("is not a number or a date"),
        };
        nanos
            .map(Time::from_nanos)
            .map_err(|fault| format!("the time {} {fault}", excerpt(&value.to_string())))
    }

    fn count(&mut self, number: f64) -> Result<i64, &'static str> {
        // Rounding to what the number can resolve keeps 0.3 s from falling short of 300 ms.
        let (ticks, tick) = match self.unit.unwrap_or(TimeUnit::S) {
            TimeUnit::S => (number * 1e6, 1000),
            TimeUnit::Ms => (self.unwrap(number) * 1e3, 1000),
            TimeUnit::Us => (self.unwrap(number), 1000),
            TimeUnit::Ns => (number, 1),
            TimeUnit::Days => ((number - SPREADSHEET_DAYS.start) * 86_400e3, 1_000_000),
        };
        self.may_be_days &= SPREADSHEET_DAYS.contains(&number);
        if self.may_be_days && (ticks - ticks.round()).abs() > 1e-3 {
            return Err(
                r#"is ambiguous: it could be seconds or a spreadsheet's date; set time = { field = "…", unit = "days" } or "s""#,
            );
        }
        let nanos = (ticks.round() as i64)
            .checked_mul(tick)
            .filter(|_| ticks.abs() < i64::MAX as f64);
        nanos.ok_or(r#"is out of range; if it counts milliseconds, set time = { field = "…", unit = "ms" }"#)
    }

    /// Counts on past a wrap. Any other drop is a reboot, which each step sees as its clock stepping back.
    fn unwrap(&mut self, count: f64) -> f64 {
        let is_low = |count| (0.0..NEAR_WRAP).contains(&count);
        let is_high = |count| (WRAP - NEAR_WRAP..WRAP).contains(&count);
        let previous = std::mem::replace(&mut self.previous, count);
        self.wraps += f64::from(is_high(previous) && is_low(count))
            - f64::from(is_low(previous) && is_high(count));
        count + self.wraps * WRAP
    }
}
