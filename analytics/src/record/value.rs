//! The value of one field.

use std::fmt;

use smol_str::SmolStr;

/// The value of one field. Cloning never allocates.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// Unknown: an empty cell, JSON's `null`, or the result of arithmetic on one.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A number. One that is not finite counts as unknown.
    Number(f64),
    /// A string. Up to 23 bytes are stored in place.
    Text(SmolStr),
    /// Valid JSON kept as text: an array, an empty object, or an integer too long for an `f64`.
    Json(SmolStr),
}

/// Every whole number below this is exact as an `f64`.
pub(crate) const EXACT_INTEGERS: u64 = 1 << 53;

impl Value {
    /// The value if it is a finite number.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Json(json) => json.parse().ok(),
            _ => None,
        }
        .filter(|number| number.is_finite())
    }

    /// The value if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether the value is null or a number that is not finite.
    #[inline]
    pub fn is_unknown(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Number(number) => !number.is_finite(),
            _ => false,
        }
    }

    /// Appends the value as JSON. Whole numbers have no fraction, and unknown is `null`.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) if number.is_finite() => {
                let whole = *number as i64;
                if whole as f64 == *number && whole.unsigned_abs() <= EXACT_INTEGERS {
                    out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
                } else {
                    out.extend_from_slice(zmij::Buffer::new().format_finite(*number).as_bytes());
                }
            }
            Self::Null | Self::Number(_) => out.extend_from_slice(b"null"),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Text(text) => write_json_string(text, out),
            Self::Json(json) => out.extend_from_slice(json.as_bytes()),
        }
    }
}

pub(super) fn write_json_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to a Vec cannot fail");
}

/// A string without quotes, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Text(text) = self {
            return f.write_str(text);
        }
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl From<f64> for Value {
    #[inline]
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(integer: i64) -> Self {
        if integer.unsigned_abs() <= EXACT_INTEGERS {
            Self::Number(integer as f64)
        } else {
            Self::Json(itoa::Buffer::new().format(integer).into())
        }
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<&str> for Value {
    #[inline]
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
