//! Dates and times of day, in the spellings that loggers and spreadsheets use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use winnow::ascii::{Caseless, alpha1, digit1, space0};
use winnow::combinator::{alt, not, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_while};
use winnow::{Parser, Result};

const SECOND: i64 = 1_000_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

enum Day {
    Plain {
        year: i64,
        month: i64,
        day: i64,
    },
    /// Day and month, in an order that the spelling does not tell.
    Either {
        year: i64,
        first: i64,
        second: i64,
    },
}

pub(super) fn is_date(text: &str) -> bool {
    moment.parse(text).is_ok()
}

/// Nanoseconds since 1970 in UTC, or since midnight for a time alone. A date that can be read only
/// one way sets `order`, if it is not set.
pub(super) fn parse(
    text: &str,
    order: &mut Option<DateOrder>,
) -> std::result::Result<i64, &'static str> {
    let (day, nanos) = moment
        .parse(text)
        .map_err(|_| "is not a number or a date such as 2024-01-31 14:30:00")?;
    let (year, month, day) = match day {
        None => return Ok(nanos),
        Some(Day::Plain { year, month, day }) => (year, month, day),
        Some(Day::Either {
            year,
            first,
            second,
        }) => match *order {
            Some(DateOrder::DayFirst) => (year, second, first),
            Some(DateOrder::MonthFirst) => (year, first, second),
            None if first == second => (year, first, second),
            None if first.max(second) > 12 => {
                let mut shown = Some(if first > 12 {
                    DateOrder::DayFirst
                } else {
                    DateOrder::MonthFirst
                });
                return parse(text, &mut shown).inspect(|_| *order = shown);
            }
            None => {
                return Err(
                    r#"is ambiguous: it could have the day or the month first; set time = { field = "…", dates = "day_first" } or "month_first""#,
                );
            }
        },
    };
    let date = time::Month::try_from(month as u8)
        .and_then(|month| time::Date::from_calendar_date(year as i32, month, day as u8));
    let midnight = date
        .map_err(|_| "is not a day of the calendar")?
        .midnight()
        .as_utc()
        .unix_timestamp();
    midnight
        .checked_mul(SECOND)
        .and_then(|midnight| midnight.checked_add(nanos))
        .ok_or("is not between the years 1678 and 2261")
}

fn moment(text: &mut &str) -> Result<(Option<Day>, i64), EmptyError> {
    let weekday = opt((name_in(&WEEKDAYS), gap));
    let time = opt(preceded(
        take_while(1..=3, ['T', 't', ' ', ',', '_']),
        time_of_day,
    ));
    let dated = (weekday, day, time).map(|(_, day, time)| (Some(day), time.unwrap_or(0)));
    alt((dated, time_of_day.map(|time| (None, time)))).parse_next(text)
}

fn digits<'a>(fewest: usize, most: usize) -> impl Parser<&'a str, i64, EmptyError> {
    take_while(fewest..=most, '0'..='9').parse_to()
}

fn gap(text: &mut &str) -> Result<(), EmptyError> {
    take_while(1..=2, [' ', ',', '-', '/', '.'])
        .void()
        .parse_next(text)
}

/// The position, from 1, of a name that is given in full or by three letters or more.
fn name_in<'a>(names: &'static [&'static str]) -> impl Parser<&'a str, i64, EmptyError> {
    alpha1.verify_map(|word: &str| {
        let starts = |name: &&str| {
            name.get(..word.len().max(3))
                .is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        names.iter().position(starts).map(|index| index as i64 + 1)
    })
}

fn day(text: &mut &str) -> Result<Day, EmptyError> {
    let plain = |year, month, day| Day::Plain { year, month, day };
    let small = || digits(1, 2);
    let year = || {
        terminated(
            alt((digits(4, 4), digits(2, 2).map(|year| 2000 + year))),
            not(digit1),
        )
    };
    let dash = || one_of(['/', '-']);
    alt((
        (
            digits(4, 4),
            gap,
            alt((small(), name_in(&MONTHS))),
            gap,
            small(),
        )
            .map(|(y, _, m, _, d)| plain(y, m, d)),
        (small(), gap, name_in(&MONTHS), gap, year()).map(|(d, _, m, _, y)| plain(y, m, d)),
        (name_in(&MONTHS), gap, small(), gap, year()).map(|(m, _, d, _, y)| plain(y, m, d)),
        (small(), '.', small(), '.', year()).map(|(d, _, m, _, y)| plain(y, m, d)),
        (small(), dash(), small(), dash(), year()).map(|(first, _, second, _, year)| Day::Either {
            year,
            first,
            second,
        }),
    ))
    .parse_next(text)
}

/// Nanoseconds from midnight in UTC.
fn time_of_day(text: &mut &str) -> Result<i64, EmptyError> {
    let (hour, _, minute) = (digits(1, 2), ':', digits(1, 2)).parse_next(text)?;
    let second = opt(preceded(':', digits(1, 2)))
        .parse_next(text)?
        .unwrap_or(0);
    let fraction: &str = opt(preceded(one_of(['.', ',']), digit1))
        .parse_next(text)?
        .unwrap_or("");
    let half = alt((Caseless("am").value(0), Caseless("pm").value(12)));
    let half = opt(preceded(take_while(0..=1, char::is_whitespace), half)).parse_next(text)?;
    let offset = opt(preceded(space0, zone)).parse_next(text)?.unwrap_or(0);
    if hour > half.map_or(24, |_| 12) || minute > 59 || second > 60 {
        return Err(EmptyError);
    }
    let hour = half.map_or(hour, |half| hour % 12 + half);
    let nanos = fraction
        .bytes()
        .chain([b'0'; 9])
        .take(9)
        .fold(0, |nanos, digit| nanos * 10 + i64::from(digit - b'0'));
    Ok(((hour * 60 + minute - offset) * 60 + second) * SECOND + nanos)
}

/// Minutes ahead of UTC.
fn zone(text: &mut &str) -> Result<i64, EmptyError> {
    let name = || alt(("Z", "z", "UTC", "GMT"));
    let minutes = opt(preceded(opt(':'), digits(2, 2)));
    let offset = (
        opt(name()),
        alt(('+'.value(1), '-'.value(-1))),
        digits(1, 2),
        minutes,
    );
    let offset = offset.map(|(_, sign, hours, minutes)| sign * (hours * 60 + minutes.unwrap_or(0)));
    alt((offset, name().value(0))).parse_next(text)
}
