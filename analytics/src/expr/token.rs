//! The words of an expression.

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated};
use winnow::error::EmptyError;
use winnow::token::{any, none_of, one_of, take_till, take_while};
use winnow::{Parser, Result};

use crate::Value;
use crate::text::number;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Constant(Value),
    Name(&'a str),
    Symbol(&'a str),
    End,
}

/// Takes one token from the front of `rest`, which starts with no space.
pub(super) fn token<'a>(rest: &mut &'a str) -> std::result::Result<Token<'a>, &'static str> {
    let Some(first) = rest.chars().next() else {
        return Ok(Token::End);
    };
    let backticked = delimited('`', take_till(1.., '`'), '`').map(Token::Name);
    let token =
        alt((numeral, quoted('"'), quoted('\''), backticked, word, symbol)).parse_next(rest);
    token.map_err(|_| match first {
        '"' | '\'' | '`' => "this quote is never closed",
        '0'..='9' => "this number is too large",
        '=' => "write `==` to compare",
        '&' | '|' => "write `&&` for and, and `||` for or",
        _ => "this character means nothing here; put an unusual field name in backticks",
    })
}

fn numeral<'a>(rest: &mut &'a str) -> Result<Token<'a>, EmptyError> {
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1));
    let text = (digits, exponent).take();
    text.verify_map(|text| number::plain(text).filter(|value| !value.is_unknown()))
        .map(Token::Constant)
        .parse_next(rest)
}

fn quoted<'a>(quote: char) -> impl Parser<&'a str, Token<'a>, EmptyError> {
    let escaped = preceded('\\', any).map(|c| match c {
        'n' => '\n',
        't' => '\t',
        c => c,
    });
    let content = repeat(0.., alt((none_of([quote, '\\']), escaped)));
    delimited(quote, content, quote).map(|text: String| Token::Constant(text.as_str().into()))
}

fn word<'a>(rest: &mut &'a str) -> Result<Token<'a>, EmptyError> {
    let part = take_while(1.., |c: char| c.is_alphanumeric() || c == '_');
    let name = separated::<_, _, (), _, _, _, _>(1.., part, '.').take();
    let name = name.verify(|name: &str| !name.starts_with(|c: char| c.is_ascii_digit()));
    name.map(|name| match name {
        "true" | "false" => Token::Constant((name == "true").into()),
        "and" => Token::Symbol("&&"),
        "or" => Token::Symbol("||"),
        "not" => Token::Symbol("not"),
        _ => Token::Name(name),
    })
    .parse_next(rest)
}

fn symbol<'a>(rest: &mut &'a str) -> Result<Token<'a>, EmptyError> {
    let single = one_of(|c| "+-*/%^<>!?:,.()[]".contains(c)).take();
    alt(("&&", "||", "==", "!=", "<=", ">=", "**".value("^"), single))
        .map(Token::Symbol)
        .parse_next(rest)
}
