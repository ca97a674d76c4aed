//! One reading: named values and a time.

mod edit;
mod layout;
mod pool;
mod value;

use std::fmt;

use trundle_streams::Time;

pub(crate) use edit::{Merge, Setter};
pub use layout::{Layout, Slot};
pub(crate) use layout::{Path, PerLayout, is_alike};
pub(crate) use value::EXACT_INTEGERS;
pub use value::Value;

/// One reading. It is the size of a pointer, and its storage is reused once it is dropped.
///
/// ```
/// use trundle_analytics::Layout;
/// use trundle_streams::Time;
///
/// let pose = Layout::new(["x", "y"]);
/// let record = pose.record(Time::ZERO, [1.0, 2.5]);
/// assert_eq!(record.number("y"), Some(2.5));
/// assert_eq!(record.to_string(), r#"{"x":1,"y":2.5}"#);
/// ```
pub struct Record(Option<Box<Body>>);

struct Body {
    layout: Layout,
    /// The layout before this one. A reused body mostly goes back and forth between two, and
    /// keeping both saves the atomic operations of sharing them again.
    former: Layout,
    values: Vec<Value>,
    time: Time,
    event_time: Option<Time>,
}

impl Body {
    #[cold]
    fn new(layout: &Layout) -> Box<Self> {
        Box::new(Self {
            layout: layout.clone(),
            former: layout.clone(),
            values: Vec::with_capacity(layout.width()),
            time: Time::ZERO,
            event_time: None,
        })
    }

    #[inline]
    fn set_layout(&mut self, layout: &Layout) {
        if !self.layout.is(layout) {
            std::mem::swap(&mut self.layout, &mut self.former);
            if !self.layout.is(layout) {
                self.layout = layout.clone();
            }
        }
    }
}

impl Record {
    /// A record whose values are still to be pushed.
    #[inline(always)]
    fn blank(layout: &Layout, time: Time) -> Self {
        let mut body = pool::take().unwrap_or_else(|| Body::new(layout));
        body.set_layout(layout);
        (body.time, body.event_time) = (time, None);
        Self(Some(body))
    }

    #[inline]
    fn body(&self) -> &Body {
        self.0.as_ref().expect("the body is only taken on drop")
    }

    #[inline]
    fn body_mut(&mut self) -> &mut Body {
        self.0.as_mut().expect("the body is only taken on drop")
    }

    /// The names of the fields.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.body().layout
    }

    /// The values, in the layout's order.
    #[inline]
    pub fn values(&self) -> &[Value] {
        &self.body().values
    }

    /// When the reading reached this node, on the clock that `now` is read from.
    #[inline]
    pub fn time(&self) -> Time {
        self.body().time
    }

    /// Changes when the reading counts as having arrived.
    #[inline]
    pub fn set_time(&mut self, time: Time) {
        self.body_mut().time = time;
    }

    /// When the reading says it was taken, on its source's clock, if the source has a `time` field.
    #[inline]
    pub fn event_time(&self) -> Option<Time> {
        self.body().event_time
    }

    /// Makes steps that depend on time use `time` instead of the time of arrival.
    #[inline]
    pub fn set_event_time(&mut self, time: Option<Time>) {
        self.body_mut().event_time = time;
    }

    /// The field called `name`. A [`Slot`] is quicker for many records.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values().get(self.layout().slot(name)?)
    }

    /// The field called `name`, if it is a finite number.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_f64()
    }

    /// Each field's name and value.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.layout().names().zip(self.values())
    }

    /// Appends the fields as one JSON object, nested as they came in.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.layout().write_json(self.values(), out);
    }
}

impl Clone for Record {
    #[inline]
    fn clone(&self) -> Self {
        let mut copy = Self::blank(self.layout(), self.time());
        copy.body_mut().values.extend_from_slice(self.values());
        copy.set_event_time(self.event_time());
        copy
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut body) = self.0.take() {
            // Numbers own nothing, and forgetting them is much quicker than dropping each.
            if body
                .values
                .iter()
                .all(|value| matches!(value, Value::Number(_)))
            {
                std::mem::forget(body.values.drain(..));
            }
            body.values.clear();
            pool::give(body);
        }
    }
}

/// Records are equal if their fields are, whatever their times.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.fields().eq(other.fields())
    }
}

/// The fields as a JSON object.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at {:?}", self.time())
    }
}
