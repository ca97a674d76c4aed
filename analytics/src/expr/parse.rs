//! From the tokens of an expression to its tree, by precedence climbing.

use super::function::{self, AGGREGATES, ARITHMETIC, FUNCTIONS, INDEX, MATH, find};
use super::token::{Token, token};
use super::{AggregateCall, Context, Expr, Field, Kind, Node, Statistic};
use crate::Value;
use crate::problem::unknown;
use crate::text::excerpt;

const MAX_BYTES: usize = 4096;
/// This bounds the depth of the tree, and so of the stack when it is evaluated.
const MAX_TOKENS: usize = 500;
const MAX_NESTING: usize = 32;

// How tightly operators bind.
const CONDITIONAL: u8 = 1;
const OR: u8 = 2;
const AND: u8 = 3;
const COMPARE: u8 = 4;
const SUM: u8 = 5;
const PRODUCT: u8 = 6;
const POWER: u8 = 7;

type Parsed<T = Node> = Result<T, String>;

struct Parser<'a> {
    text: &'a str,
    /// The next token, where it starts, and what follows it.
    token: Token<'a>,
    start: usize,
    rest: &'a str,
    tokens: usize,
    nesting: usize,
    context: &'a Context,
    fields: Vec<Field>,
    aggregates: Option<&'a mut Vec<AggregateCall>>,
}

pub(super) fn parse(
    text: &str,
    context: &Context,
    aggregates: Option<&mut Vec<AggregateCall>>,
) -> Parsed<Expr> {
    if text.len() > MAX_BYTES {
        return Err(format!(
            "an expression may be at most {MAX_BYTES} bytes long"
        ));
    }
    let mut parser = Parser {
        text,
        token: Token::End,
        start: 0,
        rest: text,
        tokens: 0,
        nesting: 0,
        context,
        fields: Vec::new(),
        aggregates,
    };
    parser.advance()?;
    let root = parser.expression(CONDITIONAL)?;
    if parser.token != Token::End {
        return parser.fail("expected an operator");
    }
    Ok(Expr {
        text: text.trim().to_owned(),
        root,
        fields: parser.fields,
    })
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, message: &str) -> Parsed<T> {
        Err(match &self.text[self.start..] {
            "" => format!("{message} at the end"),
            rest => format!("{message}, at {}", excerpt(rest)),
        })
    }

    fn advance(&mut self) -> Parsed<Token<'a>> {
        self.rest = self.rest.trim_start();
        self.start = self.text.len() - self.rest.len();
        self.tokens += 1;
        if self.tokens > MAX_TOKENS + 1 {
            return Err(format!(
                "an expression may have at most {MAX_TOKENS} names, values and operators"
            ));
        }
        let next = token(&mut self.rest).or_else(|message| self.fail(message))?;
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn eat(&mut self, symbol: &str) -> Parsed<bool> {
        let found = self.token == Token::Symbol(symbol);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol)? {
            Ok(())
        } else {
            self.fail(&format!("expected `{symbol}`"))
        }
    }

    /// An expression whose operators bind at least as tightly as `weakest`.
    fn expression(&mut self, weakest: u8) -> Parsed {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(format!(
                "an expression may be nested at most {MAX_NESTING} deep"
            ));
        }
        let mut left = self.operand()?;
        let mut previous = 0;
        while let Token::Symbol(symbol) = self.token {
            let Some(strength) = strength(symbol).filter(|strength| *strength >= weakest) else {
                break;
            };
            if (previous, strength) == (COMPARE, COMPARE) {
                return self.fail("comparisons do not chain: join them with `&&`");
            }
            previous = strength;
            self.advance()?;
            left = match strength {
                CONDITIONAL => {
                    let then = self.expression(CONDITIONAL)?;
                    self.expect(":")?;
                    conditional([left, then, self.expression(CONDITIONAL)?])?
                }
                POWER => binary(symbol, [left, self.expression(POWER)?])?,
                _ => binary(symbol, [left, self.expression(strength + 1)?])?,
            };
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Parsed {
        let starts_operand = |symbol| ["-", "+", "!", "not", "("].contains(&symbol);
        if matches!(self.token, Token::Symbol(symbol) if !starts_operand(symbol))
            || self.token == Token::End
        {
            return self.fail("expected a value");
        }
        let mut node = match self.advance()? {
            Token::Constant(value) => Node::Constant(value),
            Token::Name(name) if self.eat("(")? => self.call(name)?,
            Token::Name(name) => self.field(name),
            Token::Symbol("-") => Node::Math(|x| -x, Box::new(no_text(self.expression(POWER)?)?)),
            Token::Symbol("+") => no_text(self.expression(POWER)?)?,
            Token::Symbol("!") => Node::Not(Box::new(no_text(self.expression(POWER)?)?)),
            Token::Symbol("not") => Node::Not(Box::new(no_text(self.expression(COMPARE)?)?)),
            Token::Symbol(_) | Token::End => {
                let inner = self.expression(CONDITIONAL)?;
                self.expect(")")?;
                inner
            }
        };
        loop {
            if self.eat("[")? {
                node = Node::Call(&INDEX, vec![node, self.expression(CONDITIONAL)?]);
                self.expect("]")?;
            } else if self.eat(".")? {
                let Token::Name(keys) = self.token else {
                    return self.fail("expected a name");
                };
                for key in keys.split('.') {
                    self.tokens += 1;
                    node = Node::Call(&INDEX, vec![node, Node::Constant(key.into())]);
                }
                self.advance()?;
            } else {
                return Ok(node);
            }
        }
    }

    fn field(&mut self, name: &str) -> Node {
        let known = self.fields.iter().position(|field| field.name == name);
        Node::Field(known.unwrap_or_else(|| {
            self.fields.push(self.context.field(name));
            self.fields.len() - 1
        }))
    }

    /// A call, from just after its opening bracket.
    fn call(&mut self, name: &str) -> Parsed {
        if let Some(statistic) = find(AGGREGATES, name) {
            // `min` and `max` of several values are plain functions.
            if find(ARITHMETIC, name).is_none() || !self.has_second_argument() {
                return self.aggregate(name, statistic);
            }
        }
        let mut arguments = Vec::new();
        while !self.eat(")")? {
            if !arguments.is_empty() && !self.eat(",")? {
                return self.fail("expected `,` or `)`");
            }
            arguments.push(self.expression(CONDITIONAL)?);
        }
        for argument in arguments
            .iter()
            .filter(|_| ["known", "coalesce"].contains(&name))
        {
            if let Node::Field(index) = argument {
                self.fields[*index].allow_absence();
            }
        }
        plain_call(name, arguments)
    }

    fn has_second_argument(&self) -> bool {
        let (mut rest, mut depth) = (&self.text[self.start..], 0);
        loop {
            rest = rest.trim_start();
            match token(&mut rest) {
                Ok(Token::Symbol(",")) if depth == 0 => return true,
                Ok(Token::Symbol(")")) if depth == 0 => return false,
                Ok(Token::Symbol("(")) => depth += 1,
                Ok(Token::Symbol(")")) => depth -= 1,
                Ok(Token::End) | Err(_) => return false,
                Ok(_) => {}
            }
        }
    }

    fn aggregate(&mut self, name: &str, mut statistic: Statistic) -> Parsed {
        let Some(calls) = self.aggregates.take() else {
            return Err(format!(
                "`{name}` is an aggregate: it belongs in the `compute` of a window, batch or join, and not inside another"
            ));
        };
        let (outer_fields, start) = (std::mem::take(&mut self.fields), self.start);
        let root = match self.token {
            Token::Symbol(")" | "*") if statistic == Statistic::Count => {
                self.eat("*")?;
                Node::Constant(Value::Number(1.0))
            }
            _ => self.expression(CONDITIONAL)?,
        };
        let text = self.text[start..self.start].trim().to_owned();
        let fields = std::mem::replace(&mut self.fields, outer_fields);
        if name == "percentile" {
            match (self.eat(",")?, &self.token) {
                (true, Token::Constant(Value::Number(percent @ 0.0..=100.0))) => {
                    statistic = Statistic::Percentile(*percent)
                }
                _ => {
                    return self
                        .fail("expected a percentage from 0 to 100, as in `percentile(x, 95)`");
                }
            }
            self.advance()?;
        }
        self.expect(")")?;
        calls.push(AggregateCall {
            statistic,
            argument: Expr { text, root, fields },
        });
        let node = Node::Aggregate(calls.len() - 1);
        self.aggregates = Some(calls);
        Ok(node)
    }
}

fn strength(symbol: &str) -> Option<u8> {
    Some(match symbol {
        "?" => CONDITIONAL,
        "||" => OR,
        "&&" => AND,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => COMPARE,
        "+" | "-" => SUM,
        "*" | "/" | "%" => PRODUCT,
        "^" => POWER,
        _ => return None,
    })
}

fn no_text(node: Node) -> Parsed {
    match node.kind() {
        Kind::Text => Err("a string is used as a number or a condition; see `number` and `concat`, and put field names in backticks, not quotes".into()),
        _ => Ok(node),
    }
}

fn conditional([test, then, otherwise]: [Node; 3]) -> Parsed {
    Ok(Node::If(Box::new([no_text(test)?, then, otherwise])))
}

fn arithmetic(apply: fn(f64, f64) -> f64, [a, b]: [Node; 2]) -> Parsed {
    Ok(Node::Arithmetic(
        apply,
        Box::new([no_text(a)?, no_text(b)?]),
    ))
}

fn binary(symbol: &str, [a, b]: [Node; 2]) -> Parsed {
    let apply: fn(f64, f64) -> f64 = match symbol {
        "+" => |a, b| a + b,
        "-" => |a, b| a - b,
        "*" => |a, b| a * b,
        "/" => |a, b| a / b,
        "%" => |a, b| a % b,
        "^" => f64::powf,
        "&&" | "||" => {
            return Ok(Node::Logic(
                symbol == "||",
                Box::new([no_text(a)?, no_text(b)?]),
            ));
        }
        _ => {
            let comparison = match symbol {
                "!=" => [true, false, true],
                _ => ['<', '=', '>'].map(|sign| symbol.contains(sign)),
            };
            let quoted = |node: &Node| matches!(node, Node::Constant(_));
            return Ok(match (a.kind(), b.kind()) {
                (Kind::Number, Kind::Text) if quoted(&b) => return no_text(b),
                (Kind::Text, Kind::Number) if quoted(&a) => return no_text(a),
                (Kind::Number, _) | (_, Kind::Number) => {
                    Node::CompareNumbers(comparison, Box::new([a, b]))
                }
                _ => Node::Compare(comparison, Box::new([a, b])),
            });
        }
    };
    arithmetic(apply, [a, b])
}

fn plain_call(name: &str, mut arguments: Vec<Node>) -> Parsed {
    let given = arguments.len();
    if given > 2 && ["min", "max", "concat", "coalesce"].contains(&name) {
        let last = arguments.remove(given - 1);
        return plain_call(name, vec![plain_call(name, arguments)?, last]);
    }
    let wrong_count = || {
        format!(
            "`{name}` does not take {given} argument{}",
            if given == 1 { "" } else { "s" }
        )
    };
    if let Some(apply) = find(MATH, name).filter(|_| given == 1) {
        return Ok(Node::Math(apply, Box::new(arguments.remove(0))));
    }
    if let Some(apply) = find(ARITHMETIC, name) {
        return arithmetic(apply, arguments.try_into().map_err(|_| wrong_count())?);
    }
    if name == "if" {
        return conditional(arguments.try_into().map_err(|_| wrong_count())?);
    }
    match FUNCTIONS.iter().find(|function| function.name == name) {
        Some(function) if function.arity == given => Ok(Node::Call(function, arguments)),
        _ if function::names().contains(name) => Err(wrong_count()),
        _ => Err(unknown("function", name, function::names())),
    }
}
