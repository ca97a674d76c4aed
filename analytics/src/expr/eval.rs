//! Working out an expression for one record. Numbers and truths skip the detour through `Value`.

use std::cmp::Ordering;

use super::{Comparison, Field, Node};
use crate::{Record, Value};

pub(super) struct Scope<'a> {
    pub fields: &'a mut [Field],
    pub record: &'a Record,
    pub aggregates: &'a [Value],
}

#[inline]
fn finite(number: f64) -> f64 {
    if number.abs() < f64::INFINITY {
        number
    } else {
        f64::NAN
    }
}

/// A value as a number, or NaN. True is 1, and many devices put their numbers in strings.
#[inline]
pub(crate) fn to_number(value: &Value) -> f64 {
    match value {
        Value::Number(number) => finite(*number),
        _ => convert(value),
    }
}

#[cold]
fn convert(value: &Value) -> f64 {
    match value {
        Value::Bool(truth) => f64::from(*truth),
        Value::Text(text) | Value::Json(text) => text.trim().parse().map_or(f64::NAN, finite),
        _ => f64::NAN,
    }
}

#[inline]
fn holds(comparison: Comparison, order: Ordering) -> bool {
    comparison[(order as i8 + 1) as usize]
}

fn compare(comparison: Comparison, a: &Value, b: &Value) -> Option<bool> {
    let [less, _, greater] = comparison;
    let is_equality = less == greater;
    let order = match (a, b) {
        // Two strings that are numbers are ordered as numbers, but equal only as written.
        (Value::Text(a), Value::Text(b)) | (Value::Json(a), Value::Json(b)) if is_equality => {
            a.cmp(b)
        }
        _ => match (to_number(a).partial_cmp(&to_number(b)), a, b) {
            (Some(order), ..) => order,
            (None, Value::Text(a), Value::Text(b)) => a.cmp(b),
            _ => return (is_equality && !a.is_unknown() && !b.is_unknown()).then_some(less),
        },
    };
    Some(holds(comparison, order))
}

impl Scope<'_> {
    #[inline]
    pub fn value(&mut self, node: &Node) -> Value {
        match node {
            Node::Aggregate(index) => self.aggregates[*index].clone(),
            Node::Field(index) => self.fields[*index].value(self.record).clone(),
            _ => self.compound_value(node),
        }
    }

    fn compound_value(&mut self, node: &Node) -> Value {
        match node {
            Node::Constant(value) => value.clone(),
            Node::Field(_) | Node::Aggregate(_) => self.value(node),
            Node::Math(..) | Node::Arithmetic(..) => Value::Number(self.number(node)),
            Node::CompareNumbers(..) | Node::Compare(..) | Node::Not(_) | Node::Logic(..) => {
                self.truth(node).into()
            }
            Node::If(parts) => match self.truth(&parts[0]) {
                Some(truth) => self.value(&parts[if truth { 1 } else { 2 }]),
                None => Value::Null,
            },
            Node::Call(function, arguments) => {
                let mut values = [const { Value::Null }; 3];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = self.value(argument);
                }
                (function.run)(&values).unwrap_or_default()
            }
        }
    }

    #[inline]
    pub fn number(&mut self, node: &Node) -> f64 {
        match node {
            Node::Constant(Value::Number(number)) => *number,
            Node::Field(index) => to_number(self.fields[*index].value(self.record)),
            _ => self.compound_number(node),
        }
    }

    fn compound_number(&mut self, node: &Node) -> f64 {
        match node {
            Node::Math(apply, operand) => finite(apply(self.number(operand))),
            Node::Arithmetic(apply, sides) => {
                let (a, b) = (self.number(&sides[0]), self.number(&sides[1]));
                // Some, such as `max` and `pow`, would make a number out of NaN.
                if a.is_nan() || b.is_nan() {
                    f64::NAN
                } else {
                    finite(apply(a, b))
                }
            }
            _ => to_number(&self.value(node)),
        }
    }

    pub fn truth(&mut self, node: &Node) -> Option<bool> {
        match node {
            Node::CompareNumbers(comparison, sides) => {
                let order = self
                    .number(&sides[0])
                    .partial_cmp(&self.number(&sides[1]))?;
                Some(holds(*comparison, order))
            }
            Node::Compare(comparison, sides) => {
                compare(*comparison, &self.value(&sides[0]), &self.value(&sides[1]))
            }
            Node::Not(operand) => self.truth(operand).map(|truth| !truth),
            Node::Logic(settles, sides) => match self.truth(&sides[0]) {
                Some(left) if left == *settles => Some(left),
                left => self
                    .truth(&sides[1])
                    .filter(|right| right == settles || left.is_some()),
            },
            _ => Some(self.number(node))
                .filter(|number| !number.is_nan())
                .map(|number| number != 0.0),
        }
    }
}
