//! The functions and aggregates that an expression can call.

use smol_str::{SmolStr, StrExt, ToSmolStr, format_smolstr};

use super::Kind;
use super::eval::to_number;
use crate::Value;
use crate::text::json;

/// What an aggregate computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Statistic {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    Stddev,
    First,
    Last,
    Slope,
    Percentile(f64),
}

pub(super) const AGGREGATES: &[(&str, Statistic)] = &[
    ("count", Statistic::Count),
    ("sum", Statistic::Sum),
    ("mean", Statistic::Mean),
    ("min", Statistic::Min),
    ("max", Statistic::Max),
    ("stddev", Statistic::Stddev),
    ("first", Statistic::First),
    ("last", Statistic::Last),
    ("slope", Statistic::Slope),
    ("median", Statistic::Percentile(50.0)),
    ("percentile", Statistic::Percentile(f64::NAN)),
];

type Named<F> = &'static [(&'static str, F)];

pub(super) const MATH: Named<fn(f64) -> f64> = &[
    ("abs", f64::abs),
    ("sign", |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("round", f64::round),
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log10", f64::log10),
    ("log2", f64::log2),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("degrees", f64::to_degrees),
    ("radians", f64::to_radians),
    ("number", |x| x),
];

pub(super) const ARITHMETIC: Named<fn(f64, f64) -> f64> = &[
    ("min", f64::min),
    ("max", f64::max),
    ("pow", f64::powf),
    ("atan2", f64::atan2),
    ("hypot", f64::hypot),
    ("round", |x, digits| {
        let scale = 10_f64.powi(digits as i32);
        (x * scale).round() / scale
    }),
];

/// A function of up to three values of any kind.
pub(super) struct Function {
    pub name: &'static str,
    pub arity: usize,
    pub gives: Kind,
    pub run: fn(&[Value; 3]) -> Option<Value>,
}

const fn function(
    name: &'static str,
    arity: usize,
    gives: Kind,
    run: fn(&[Value; 3]) -> Option<Value>,
) -> Function {
    Function {
        name,
        arity,
        gives,
        run,
    }
}

/// The longest string that an expression can build.
const MAX_TEXT: usize = 4096;

fn text(value: &Value) -> Option<SmolStr> {
    match value {
        Value::Text(text) => Some(text.clone()),
        _ => (!value.is_unknown()).then(|| value.to_smolstr()),
    }
}

fn index(value: &Value) -> Option<usize> {
    let number = to_number(value);
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
}

fn array(value: &Value) -> Option<json::Elements> {
    match value {
        Value::Json(text) => json::Elements::of(text.clone()),
        _ => None,
    }
}

/// What `a[i]` and `a[i].key` call.
pub(super) static INDEX: Function = function("[]", 2, Kind::Any, |[a, at, _]| match (a, at) {
    (Value::Json(object), Value::Text(key)) => json::member(object, key),
    _ => array(a)?.nth(index(at)?),
});

pub(super) static FUNCTIONS: &[Function] = &[
    function("pi", 0, Kind::Number, |_| Some(std::f64::consts::PI.into())),
    function("clamp", 3, Kind::Number, |values| {
        let [x, low, high] = values.each_ref().map(to_number);
        (low <= high).then(|| x.clamp(low, high).into())
    }),
    function("known", 1, Kind::Bool, |[a, ..]| {
        Some((!a.is_unknown()).into())
    }),
    function("coalesce", 2, Kind::Any, |[a, b, _]| {
        Some(if a.is_unknown() { b } else { a }.clone())
    }),
    function("text", 1, Kind::Text, |[a, ..]| text(a).map(Value::Text)),
    function("concat", 2, Kind::Text, |[a, b, _]| {
        let (a, b) = (text(a)?, text(b)?);
        (a.len() + b.len() <= MAX_TEXT).then(|| Value::Text(format_smolstr!("{a}{b}")))
    }),
    function("lower", 1, Kind::Text, |[a, ..]| {
        Some(Value::Text(text(a)?.to_lowercase_smolstr()))
    }),
    function("upper", 1, Kind::Text, |[a, ..]| {
        Some(Value::Text(text(a)?.to_uppercase_smolstr()))
    }),
    function("contains", 2, Kind::Bool, |[a, b, _]| {
        Some(text(a)?.contains(&*text(b)?).into())
    }),
    function("starts_with", 2, Kind::Bool, |[a, b, _]| {
        Some(text(a)?.starts_with(&*text(b)?).into())
    }),
    function("ends_with", 2, Kind::Bool, |[a, b, _]| {
        Some(text(a)?.ends_with(&*text(b)?).into())
    }),
    function("part", 3, Kind::Text, |[a, separator, at]| {
        Some(text(a)?.split(&*text(separator)?).nth(index(at)?)?.into())
    }),
    function("len", 1, Kind::Number, |[a, ..]| {
        let len = array(a)
            .map(Iterator::count)
            .or_else(|| Some(a.as_str()?.chars().count()))?;
        Some((len as f64).into())
    }),
];

/// The name of everything that can be called.
pub(super) fn names() -> indexmap::IndexSet<&'static str> {
    let numeric = MATH
        .iter()
        .map(|f| f.0)
        .chain(ARITHMETIC.iter().map(|f| f.0));
    let others = FUNCTIONS.iter().map(|f| f.name).chain(["if"]);
    AGGREGATES
        .iter()
        .map(|f| f.0)
        .chain(numeric)
        .chain(others)
        .collect()
}

pub(super) fn find<F: Copy>(table: Named<F>, name: &str) -> Option<F> {
    table
        .iter()
        .find(|entry| entry.0 == name)
        .map(|entry| entry.1)
}
