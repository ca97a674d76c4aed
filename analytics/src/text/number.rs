//! Numbers, as programs print them and as spreadsheets save them.

use crate::Value;
use crate::record::EXACT_INTEGERS;

/// A number in a program's notation. NaN and infinity are null.
#[inline]
pub(crate) fn plain(text: &str) -> Option<Value> {
    let number: f64 = text.parse().ok()?;
    if number.abs() < EXACT_INTEGERS as f64 {
        return Some(Value::Number(number));
    }
    let digits = text.strip_prefix('-').unwrap_or(text);
    Some(
        if !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            Value::Json(text.into())
        } else {
            number.is_finite().then_some(number).into()
        },
    )
}

/// Whether `text` is a way of saying that there is no number.
pub(super) fn is_no_number(text: &str) -> bool {
    let is_spreadsheet_error = text.starts_with('#') && text.ends_with(['!', '?']);
    let words = ["ovf", "-ovf", "n/a", "#n/a", "null"];
    is_spreadsheet_error || text == "NA" || words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// Whether `text` has only what a number with a decimal comma or grouped thousands has.
pub(super) fn looks_localised(text: &str) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    digits.starts_with(|c: char| c.is_ascii_digit())
        && digits
            .chars()
            .all(|c| c.is_ascii_digit() || ".,eE+-".contains(c) || SPACES.contains(&c))
}

/// Reads `text` with `mark` as its decimal mark, and with thousands grouped in any other way.
pub(super) fn localised(text: &str, mark: char, scratch: &mut String) -> Option<Value> {
    let (whole, fraction) = text.split_once(mark).unzip();
    let whole = whole.unwrap_or(text);
    let digits = whole.trim_start_matches(['-', '+']);
    let mut groups = digits.split(|c| c == '.' || c == ',' || SPACES.contains(&c));
    let first = groups.next()?;
    scratch.clear();
    scratch.push_str(&whole[..whole.len() - digits.len() + first.len()]);
    for group in groups {
        if group.len() != 3 || !(1..=3).contains(&first.len()) || first.starts_with('0') {
            return None;
        }
        scratch.push_str(group);
    }
    scratch.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    plain(scratch)
}
