//! Expressions over a record's fields, compiled once.

mod eval;
mod field;
mod function;
mod parse;
mod token;

use crate::{Record, Value};
use eval::Scope;
pub(crate) use eval::to_number;
pub(crate) use field::{Context, Field};
use function::Function;
pub(crate) use function::Statistic;

/// A compiled expression. A missing field, null, NaN or infinity is unknown, and so is whatever
/// depends on it.
pub(crate) struct Expr {
    text: String,
    root: Node,
    fields: Vec<Field>,
}

/// A use of an aggregate, such as `mean(a + b)`.
pub(crate) struct AggregateCall {
    pub statistic: Statistic,
    pub argument: Expr,
}

enum Node {
    Constant(Value),
    /// An index into the expression's fields.
    Field(usize),
    /// An index into the step's aggregates.
    Aggregate(usize),
    Math(fn(f64) -> f64, Box<Node>),
    Arithmetic(fn(f64, f64) -> f64, Box<[Node; 2]>),
    CompareNumbers(Comparison, Box<[Node; 2]>),
    Compare(Comparison, Box<[Node; 2]>),
    Not(Box<Node>),
    /// `&&` or `||`, with the value of one side that settles it.
    Logic(bool, Box<[Node; 2]>),
    If(Box<[Node; 3]>),
    Call(&'static Function, Vec<Node>),
}

/// Whether a comparison holds for less, equal and greater.
type Comparison = [bool; 3];

/// What can be told of a result before there is a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Number,
    Text,
    Bool,
    Any,
}

impl Node {
    fn kind(&self) -> Kind {
        match self {
            Self::Constant(Value::Number(_)) | Self::Math(..) | Self::Arithmetic(..) => {
                Kind::Number
            }
            Self::Constant(Value::Text(_)) => Kind::Text,
            Self::Constant(Value::Bool(_)) | Self::CompareNumbers(..) | Self::Compare(..) => {
                Kind::Bool
            }
            Self::Not(_) | Self::Logic(..) => Kind::Bool,
            Self::Call(function, _) => function.gives,
            Self::Constant(_) | Self::Field(_) | Self::Aggregate(_) | Self::If(_) => Kind::Any,
        }
    }
}

impl Expr {
    /// Compiles `text`. Aggregates are allowed only if there is a list to add them to.
    pub fn compile(
        text: &str,
        context: &Context,
        aggregates: Option<&mut Vec<AggregateCall>>,
    ) -> Result<Self, String> {
        parse::parse(text, context, aggregates)
    }

    /// Compiles an expression that must be true or false.
    pub fn condition(text: &str, context: &Context) -> Result<Self, String> {
        let expr = Self::compile(text, context, None)?;
        match expr.root.kind() {
            Kind::Bool | Kind::Any => Ok(expr),
            Kind::Number | Kind::Text => {
                Err("this must be true or false: compare it with something".into())
            }
        }
    }

    /// Whether one aggregate is all there is to it.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.root, Node::Aggregate(_))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    fn scope<'a>(
        fields: &'a mut [Field],
        record: &'a Record,
        aggregates: &'a [Value],
    ) -> Scope<'a> {
        Scope {
            fields,
            record,
            aggregates,
        }
    }

    #[inline]
    pub fn value(&mut self, record: &Record, aggregates: &[Value]) -> Value {
        Self::scope(&mut self.fields, record, aggregates).value(&self.root)
    }

    /// The value as a number, or NaN.
    #[inline(always)]
    pub fn number(&mut self, record: &Record) -> f64 {
        if let Node::Field(index) = self.root {
            return to_number(self.fields[index].value(record));
        }
        Self::scope(&mut self.fields, record, &[]).number(&self.root)
    }

    #[inline]
    pub fn truth(&mut self, record: &Record) -> Option<bool> {
        Self::scope(&mut self.fields, record, &[]).truth(&self.root)
    }

    /// Why the result for `record` is unknown, as far as its fields tell.
    #[cold]
    pub fn why_unknown(&mut self, record: &Record) -> String {
        let faults: Vec<_> = self
            .fields
            .iter_mut()
            .filter_map(|field| field.fault(record))
            .collect();
        match faults.is_empty() {
            true => format!("`{}` has no finite result", self.text),
            false => format!("`{}` is unknown: {}", self.text, faults.join(", ")),
        }
    }
}
