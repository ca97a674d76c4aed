//! JSON, read straight into a record's slots.
//!
//! It has a scanner of its own because a sketch prints `nan`, `inf` and `ovf` where JSON allows
//! none of them, and because long integers and arrays must be kept as they were written.

use std::borrow::Cow;

use smol_str::{SmolStr, SmolStrBuilder};
use trundle_streams::Time;

use super::shapes::Shapes;
use super::{Line, MAX_DEPTH, Output, number};
use crate::{Record, Value};

type Scanned<T> = Result<T, &'static str>;

const INVALID: &str = "it is not valid JSON";

#[derive(Default)]
pub(crate) struct JsonReader {
    shapes: Shapes,
}

impl JsonReader {
    /// The record of a text that is one object.
    #[inline]
    pub fn object(&mut self, text: &str, now: Time) -> Scanned<Record> {
        let mut scanner = Scanner { text, at: 0 };
        self.shapes.begin();
        if !scanner.eat(b'{') {
            return Err("it is not a JSON object; each must be on one line");
        }
        scanner.members(&mut self.shapes, 1)?;
        scanner.end()?;
        self.shapes.record(now)
    }

    /// A line of a file may also be part of an array that has an object on each line.
    pub(super) fn line(&mut self, line: Line, output: &mut Output) {
        let text = line.text.trim_ascii();
        let text = text.strip_suffix(',').unwrap_or(text);
        // What is left of a cut line can be an array from inside it.
        if text.starts_with("[") && text != "[" && !line.may_be_cut {
            self.array(text, line, output);
        } else if line.is_live || !["[", "]"].contains(&text) {
            self.emit(text, line, output);
        }
    }

    #[inline]
    pub(super) fn message(&mut self, line: Line, output: &mut Output) {
        let mut scanner = Scanner {
            text: line.text,
            at: 0,
        };
        match scanner.peek() {
            Some(b'{') => self.emit(line.text, line, output),
            Some(b'[') => self.array(line.text, line, output),
            _ => {
                let record = scanner.value(1).and_then(|value| {
                    scanner.end()?;
                    self.shapes.begin();
                    self.shapes.name("value");
                    self.shapes.value(value);
                    self.shapes.record(line.now)
                });
                deliver(record, line, output);
            }
        }
    }

    #[inline]
    fn emit(&mut self, text: &str, line: Line, output: &mut Output) {
        deliver(self.object(text, line.now), line, output);
    }

    fn array(&mut self, text: &str, line: Line, output: &mut Output) {
        let mut scanner = Scanner { text, at: 0 };
        match scanner
            .value(1)
            .and_then(|array| scanner.end().map(|()| array))
        {
            Ok(Value::Json(array)) => {
                for element in Elements::of(array).into_iter().flatten() {
                    self.emit(
                        if let Value::Json(text) = &element {
                            text
                        } else {
                            ""
                        },
                        line,
                        output,
                    );
                }
            }
            other => output.reject(line, other.err().unwrap_or(INVALID)),
        }
    }
}

#[inline]
fn deliver(record: Scanned<Record>, line: Line, output: &mut Output) {
    match record {
        Ok(record) => output.accept(line, record),
        Err(reason) => output.reject(line, reason),
    }
}

/// The elements of an array that a record holds.
pub(crate) struct Elements {
    array: SmolStr,
    at: usize,
}

impl Elements {
    pub fn of(array: SmolStr) -> Option<Self> {
        array.starts_with('[').then_some(Self { array, at: 1 })
    }
}

impl Iterator for Elements {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let mut scanner = Scanner {
            text: &self.array,
            at: self.at,
        };
        let value = scanner.value(1).ok()?;
        scanner.eat(b',');
        self.at = scanner.at;
        Some(value)
    }
}

/// A member of an object that is an array's element.
pub(crate) fn member(object: &str, key: &str) -> Option<Value> {
    let mut scanner = Scanner {
        text: object.strip_prefix('{')?,
        at: 0,
    };
    loop {
        let (name, value) = (scanner.key().ok()?, scanner.value(1).ok()?);
        if name == key {
            return Some(value);
        }
        scanner.eat(b',');
    }
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.fault())
        }
    }

    fn fault(&self) -> &'static str {
        if self.at < self.text.len() {
            INVALID
        } else {
            "the JSON ends early; each object must be on one line"
        }
    }

    #[inline]
    fn end(&mut self) -> Scanned<()> {
        self.peek()
            .map_or(Ok(()), |_| Err("something follows the JSON"))
    }

    /// Moves to the first byte that `stops`, or to the end.
    #[inline]
    fn skip_until(&mut self, stops: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest
            .iter()
            .position(|byte| stops(*byte))
            .unwrap_or(rest.len());
    }

    #[inline]
    fn string(&mut self) -> Scanned<Cow<'a, str>> {
        self.expect(b'"')?;
        let start = self.at;
        self.skip_until(|byte| byte == b'"' || byte == b'\\' || byte < b' ');
        if self.text.as_bytes().get(self.at) != Some(&b'"') {
            return self.escaped_string(start - 1);
        }
        self.at += 1;
        Ok(self.text[start..self.at - 1].into())
    }

    #[cold]
    fn escaped_string(&mut self, quote: usize) -> Scanned<Cow<'a, str>> {
        let mut strings =
            serde_json::Deserializer::from_str(&self.text[quote..]).into_iter::<String>();
        let string = strings.next().and_then(Result::ok).ok_or(self.fault())?;
        self.at = quote + strings.byte_offset();
        Ok(string.into())
    }

    #[inline]
    fn key(&mut self) -> Scanned<Cow<'a, str>> {
        let key = self.string()?;
        self.expect(b':').map(|()| key)
    }

    /// An object, from just after its opening brace, with nested objects spread over slots.
    fn members(&mut self, shapes: &mut Shapes, depth: usize) -> Scanned<()> {
        check_depth(depth)?;
        // A loop that prints each member and a comma leaves one before the brace.
        while !self.eat(b'}') {
            shapes.name(&self.key()?);
            if !self.eat(b'{') {
                shapes.value(self.value(depth)?);
            } else if self.eat(b'}') {
                shapes.value(Value::Json("{}".into()));
            } else {
                shapes.open();
                self.members(shapes, depth + 1)?;
                shapes.close();
            }
            if !self.eat(b',') {
                return self.expect(b'}');
            }
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Scanned<Value> {
        match self.peek() {
            Some(b'"') => Ok(Value::from(&*self.string()?)),
            Some(b'[' | b'{') => {
                let mut compact = SmolStrBuilder::new();
                self.copy(&mut compact, depth)?;
                Ok(Value::Json(compact.finish()))
            }
            _ => self.word().map(|(_, value)| value),
        }
    }

    #[inline]
    fn word(&mut self) -> Scanned<(&'a str, Value)> {
        let start = self.at;
        self.skip_until(|byte| byte <= b' ' || byte == b',' || byte == b'}' || byte == b']');
        let word = &self.text[start..self.at];
        let value = number::plain(word).or_else(|| match word {
            "true" | "false" => Some((word == "true").into()),
            _ => number::is_no_number(word).then_some(Value::Null),
        });
        Ok((word, value.ok_or(self.fault())?))
    }

    /// Copies one value as valid JSON on one line.
    fn copy(&mut self, out: &mut SmolStrBuilder, depth: usize) -> Scanned<()> {
        let (open, close) = match self.peek() {
            Some(b'[') => (b'[', b']'),
            Some(b'{') => (b'{', b'}'),
            Some(b'"') => return self.copy_string(out),
            _ => {
                let (word, value) = self.word()?;
                match serde_json::from_str::<serde::de::IgnoredAny>(word) {
                    Ok(_) => out.push_str(word),
                    Err(_) => out.push_str(&value.to_string()),
                }
                return Ok(());
            }
        };
        check_depth(depth + 1)?;
        self.at += 1;
        out.push(open.into());
        while !self.eat(close) {
            if open == b'{' {
                self.peek();
                self.copy_string(out)?;
                self.expect(b':')?;
                out.push(':');
            }
            self.copy(out, depth + 1)?;
            match (self.eat(b','), self.peek() == Some(close)) {
                (true, false) => out.push(','),
                (false, false) => return Err(self.fault()),
                (_, true) => {}
            }
        }
        out.push(close.into());
        Ok(())
    }

    fn copy_string(&mut self, out: &mut SmolStrBuilder) -> Scanned<()> {
        let start = self.at;
        self.string()?;
        out.push_str(&self.text[start..self.at]);
        Ok(())
    }
}

#[inline]
fn check_depth(depth: usize) -> Scanned<()> {
    if depth <= MAX_DEPTH {
        Ok(())
    } else {
        Err("it is nested more than 32 deep")
    }
}
