//! The cells of one row of a table, and their values.

use std::borrow::Cow;

use super::{date, excerpt, number};
use crate::Value;

/// The separators of cells, in the order that they are tried. A comma can also be a decimal mark.
pub(super) const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

/// A row's cells, without their quotes or the space around them.
#[derive(Clone)]
pub(super) struct Cells<'a> {
    rest: Option<&'a str>,
    separator: char,
    /// Whether a quote was found that the row does not close.
    pub unclosed: bool,
}

impl<'a> Cells<'a> {
    pub fn new(row: &'a str, separator: char) -> Self {
        Self {
            rest: Some(row),
            separator,
            unclosed: false,
        }
    }

    /// The cell that opens with the quote before `inside`, if it is a well-formed one.
    fn quoted(&mut self, inside: &'a str) -> Option<Cow<'a, str>> {
        let mut end = 0;
        loop {
            let Some(quote) = inside[end..].find('"') else {
                self.unclosed = true;
                return None;
            };
            end += quote;
            if !inside[end..].starts_with("\"\"") {
                break;
            }
            end += 2;
        }
        self.rest = match inside[end + 1..].trim_start_matches(' ') {
            "" => None,
            after => Some(after.strip_prefix(self.separator)?),
        };
        let cell = trim(&inside[..end]);
        Some(if cell.contains('"') {
            cell.replace("\"\"", "\"").into()
        } else {
            cell.into()
        })
    }
}

#[inline]
fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, str>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rest?.trim_start_matches(' ');
        if let Some(cell) = row.strip_prefix('"').and_then(|inside| self.quoted(inside)) {
            return Some(cell);
        }
        // Cells are short, so a plain loop beats setting up a search.
        let end = row.bytes().position(|byte| byte == self.separator as u8);
        self.rest = end.map(|end| &row[end + 1..]);
        Some(trim(&row[..end.unwrap_or(row.len())]).into())
    }
}

/// Whether a cell holds a measurement or the stated lack of one, rather than words.
pub(super) fn is_data(cell: &str) -> bool {
    !cell.is_empty()
        && (!matches!(plain_value(cell), Value::Text(_))
            || number::looks_localised(cell)
            || date::is_date(cell))
}

#[inline]
fn plain_value(cell: &str) -> Value {
    number::plain(cell).unwrap_or_else(|| match cell {
        _ if cell.is_empty() || number::is_no_number(cell) => Value::Null,
        _ if cell.eq_ignore_ascii_case("true") => true.into(),
        _ if cell.eq_ignore_ascii_case("false") => false.into(),
        _ => (cell.strip_prefix('−'))
            .and_then(|digits| number::plain(&format!("-{digits}")))
            .unwrap_or_else(|| cell.into()),
    })
}

const ADVICE: &str = "save numbers with a decimal point and no thousands separator";

/// Reads the values of one table, learning its decimal mark from numbers that can be read only one way.
#[derive(Default)]
pub(super) struct Notation {
    mark: Option<char>,
    /// The mark that was assumed for a number such as 1.234 before any was learnt.
    assumed: Option<char>,
    scratch: String,
}

impl Notation {
    /// Replaces `values` with those of a row.
    #[inline]
    pub fn read(&mut self, cells: Cells, values: &mut Vec<Value>) -> Result<(), String> {
        values.clear();
        values.extend(cells.clone().map(|cell| plain_value(&cell)));
        let is_odd = |value: &Value| value.as_str().is_some_and(number::looks_localised);
        let points_are_plain = self
            .mark
            .unwrap_or(if cells.separator == ',' { '.' } else { ',' })
            == '.';
        if points_are_plain && !values.iter().any(is_odd) {
            return Ok(());
        }
        self.read_localised(cells, values)
    }

    fn both_ways(&mut self, cell: &str) -> [Option<Value>; 2] {
        ['.', ','].map(|mark| {
            number::looks_localised(cell)
                .then(|| number::localised(cell, mark, &mut self.scratch))?
        })
    }

    fn read_localised(&mut self, cells: Cells, values: &mut [Value]) -> Result<(), String> {
        for cell in cells.clone() {
            if self.mark.is_none() {
                self.mark = match self.both_ways(&cell) {
                    [Some(_), None] if cell.contains('.') => Some('.'),
                    [None, Some(_)] if cell.contains(',') => Some(','),
                    _ => None,
                };
                if self
                    .mark
                    .zip(self.assumed)
                    .is_some_and(|(mark, assumed)| mark != assumed)
                {
                    self.assumed = None;
                    return Err(format!(
                        "{} is ambiguous: the rows above it were read with another decimal mark; {ADVICE}",
                        excerpt(&cell)
                    ));
                }
            }
        }
        let separator = cells.separator;
        for (cell, value) in cells.zip(values) {
            *value = match self.both_ways(&cell) {
                [Some(point), Some(comma)] if point == comma => point,
                [Some(point), Some(comma)] => {
                    if self.settle(&cell, separator)? == '.' {
                        point
                    } else {
                        comma
                    }
                }
                // Groups without decimals may be an address such as 192.168.100.200.
                [None, Some(_)] if !cell.contains(',') && self.mark != Some(',') => continue,
                [Some(number), None] | [None, Some(number)] => number,
                [None, None] => continue,
            };
        }
        Ok(())
    }

    /// The decimal mark of a number such as 1.234 or 1,234.
    fn settle(&mut self, cell: &str, separator: char) -> Result<char, String> {
        let own = if cell.contains('.') { '.' } else { ',' };
        match self.mark {
            Some(mark) => Ok(mark),
            // Programs print points, and semicolons are what go with decimal commas.
            None if (own == '.' || separator == ';') && *self.assumed.get_or_insert(own) == own => {
                Ok(own)
            }
            _ => Err(format!(
                "{} is ambiguous: it could be a fraction or thousands; {ADVICE}",
                excerpt(cell)
            )),
        }
    }
}
