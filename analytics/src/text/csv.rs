//! Tables as sketches print them and as people save them.
//!
//! A line of words could be a title, a status message, the header or a row of units. It waits
//! until a row of data shows how many columns there are, and which separator.

use std::collections::{HashSet, VecDeque};

use trundle_streams::Time;

use super::cells::{Cells, Notation, SEPARATORS, is_data};
use super::{CUT, Line, MAX_FIELDS, MAX_LINE, Output, date};
use crate::record::is_alike;
use crate::{Layout, Value};

/// The most lines that wait, whether as possible headers or as parts of a quoted cell.
const MAX_WAITING: usize = 32;
const NOT_A_READING: &str = "it is not a reading";
const NO_HEADER: &str = "no header above it has as many cells; if there is none, set `columns`";
const UNITS: &[&str] = &[
    "s", "ms", "us", "m", "mm", "cm", "kg", "C", "V", "mV", "mA", "Pa", "hPa", "Hz", "deg", "rad",
    "rpm", "ppm", "sec", "seconds", "metres", "meters", "celsius", "degrees", "radians", "percent",
];
const TOTALS: &[&str] = &[
    "total",
    "totals",
    "sum",
    "average",
    "mean",
    "grand total",
    "avg",
    "median",
    "min",
    "max",
    "minimum",
    "maximum",
    "count",
    "stdev",
    "std dev",
];

/// A line that waits.
struct Kept {
    text: String,
    number: u64,
    now: Time,
    is_live: bool,
}

impl Kept {
    fn new(line: Line) -> Self {
        Self {
            text: line.text.to_owned(),
            number: line.number,
            now: line.now,
            is_live: line.is_live,
        }
    }

    fn line(&self) -> Line<'_> {
        Line {
            text: &self.text,
            number: self.number,
            now: self.now,
            is_live: self.is_live,
            may_be_cut: false,
        }
    }
}

struct Table {
    layout: Layout,
    separator: char,
    /// Which columns held words in the last row, once there has been one.
    wordy: Vec<bool>,
}

pub(super) struct CsvReader {
    columns: Option<Layout>,
    table: Option<Table>,
    /// Whether the board may have been given another sketch since the table began.
    may_be_new: bool,
    words: VecDeque<Kept>,
    /// The lines of a row whose quoted cell has not ended yet.
    unclosed: Vec<Kept>,
    notation: Notation,
    values: Vec<Value>,
}

impl CsvReader {
    pub fn new(columns: &[String]) -> Self {
        Self {
            columns: (!columns.is_empty()).then(|| Layout::new(columns)),
            table: None,
            may_be_new: false,
            words: VecDeque::new(),
            unclosed: Vec::new(),
            notation: Notation::default(),
            values: Vec::new(),
        }
    }

    pub fn expect_header(&mut self) {
        self.may_be_new = true;
    }

    pub fn line(&mut self, line: Line, output: &mut Output) {
        let is_file = !line.is_live && line.number > 0;
        if self.unclosed.is_empty() && !(is_file && self.has_open_quote(line.text)) {
            return self.row(line, output);
        }
        self.unclosed.push(Kept::new(line));
        let text = self
            .unclosed
            .iter()
            .map(|kept| &*kept.text)
            .collect::<Vec<_>>()
            .join("\n");
        if !self.has_open_quote(&text) {
            let first = self.unclosed.swap_remove(0);
            self.unclosed.clear();
            self.row(
                Line {
                    text: &text,
                    ..first.line()
                },
                output,
            );
        } else if self.unclosed.len() > MAX_WAITING || text.len() > MAX_LINE {
            self.give_up_quote(output);
        }
    }

    pub fn finish(&mut self, output: &mut Output) {
        self.give_up_quote(output);
        self.read_table_of_words(output);
        self.reject_words(output);
    }

    fn has_open_quote(&self, text: &str) -> bool {
        text.contains('"') && {
            let separator = self
                .table
                .as_ref()
                .map_or_else(|| likely_separator(text), |table| table.separator);
            let mut cells = Cells::new(text, separator);
            cells.by_ref().for_each(drop);
            cells.unclosed
        }
    }

    /// One stray quote costs its own line, and not those after it.
    fn give_up_quote(&mut self, output: &mut Output) {
        for kept in std::mem::take(&mut self.unclosed) {
            match self.has_open_quote(&kept.text) {
                true => output.reject(kept.line(), "a quote is never closed"),
                false => self.row(kept.line(), output),
            }
        }
    }

    fn row(&mut self, line: Line, output: &mut Output) {
        if line
            .text
            .chars()
            .all(|c| c.is_whitespace() || c == '"' || SEPARATORS.contains(&c))
        {
            return;
        }
        let separator = self
            .table
            .as_ref()
            .map_or_else(|| likely_separator(line.text), |table| table.separator);
        let cells = Cells::new(line.text, separator);
        let has_data = !line.text.starts_with("# ") && cells.clone().any(|cell| is_data(&cell));
        if !has_data {
            match &self.table {
                Some(table) if table.is_header(line.text) => return self.reject_words(output),
                Some(table) if table.takes_words(cells) && !line.may_be_cut => {}
                _ => return self.keep_words(line, output),
            }
        }
        if line.may_be_cut {
            return output.reject(line, CUT);
        }
        if self.table.is_none() || !self.words.is_empty() {
            self.find_table(line.text, output);
        }
        self.read(line, output);
    }

    fn keep_words(&mut self, line: Line, output: &mut Output) {
        if let Some(columns) = &self.columns {
            let names = header(line.text, likely_separator(line.text)).unwrap_or_default();
            if !are_alike(&names, columns) {
                output.reject(line, NOT_A_READING);
            }
            return;
        }
        if self.table.is_some() && !self.may_be_new && !line.text.contains(SEPARATORS) {
            return output.reject(line, NOT_A_READING);
        }
        self.words.push_back(Kept::new(line));
        if self.words.len() > MAX_WAITING {
            self.read_table_of_words(output);
            if let Some(oldest) = self.words.pop_front() {
                output.reject(oldest.line(), NOT_A_READING);
            }
        }
    }

    fn reject_words(&mut self, output: &mut Output) {
        for kept in self.words.drain(..) {
            output.reject(kept.line(), NOT_A_READING);
        }
    }

    /// Looks for the header that goes with a row of data.
    fn find_table(&mut self, row: &str, output: &mut Output) {
        if let Some(columns) = &self.columns {
            let separator = SEPARATORS
                .into_iter()
                .find(|each| fits(row, *each, columns.width()));
            self.table = separator.map(|separator| Table::new(columns.clone(), separator));
            return;
        }
        let time = output.clock.as_ref().map(|clock| clock.field());
        let mut best: Option<(_, usize, Vec<String>, char)> = None;
        for (index, kept) in self.words.iter().enumerate() {
            let with = |separator| {
                Some((
                    header(&kept.text, separator)
                        .filter(|names| fits(row, separator, names.len()))?,
                    separator,
                ))
            };
            let Some((names, separator)) = SEPARATORS.into_iter().find_map(with) else {
                continue;
            };
            let has_time = time.is_some_and(|time| names.iter().any(|name| is_alike(name, time)));
            let rank = (
                has_time,
                names.iter().map(|name| name_score(name)).sum::<usize>(),
            );
            let may_replace = |table: &Table| table.gives_way_to(&names, row, self.may_be_new);
            if self.table.as_ref().is_none_or(may_replace)
                && best.as_ref().is_none_or(|(best, ..)| rank >= *best)
            {
                best = Some((rank, index, names, separator));
            }
        }
        match best {
            Some((_, index, names, separator)) => {
                self.words.remove(index);
                self.table = Some(Table::new(Layout::new(names), separator));
                self.notation = Notation::default();
            }
            // The header may still be among them, if this row is not one of the table's.
            None if self.table.is_none() => return,
            None => {}
        }
        self.may_be_new = false;
        let table = &self.table;
        self.words.retain(|kept| {
            table
                .as_ref()
                .is_none_or(|table| !table.is_header(&kept.text))
        });
        self.reject_words(output);
    }

    /// A file with no numbers at all is a table too, if its last lines have the same columns.
    fn read_table_of_words(&mut self, output: &mut Output) {
        let Some(last) = self
            .words
            .back()
            .filter(|last| !last.is_live && self.table.is_none())
        else {
            return;
        };
        let separator = likely_separator(&last.text);
        let names = |kept: &Kept| {
            header(&kept.text, separator)
                .filter(|names| names.len() > 1 && fits(&last.text, separator, names.len()))
        };
        let Some((start, names)) = self
            .words
            .iter()
            .enumerate()
            .find_map(|(index, kept)| Some((index, names(kept)?)))
        else {
            return;
        };
        let rows = self.words.split_off(start);
        self.reject_words(output);
        self.table = Some(Table::new(Layout::new(names), separator));
        rows.iter()
            .skip(1)
            .for_each(|kept| self.read(kept.line(), output));
    }

    fn read(&mut self, line: Line, output: &mut Output) {
        let Some(table) = &mut self.table else {
            return match &self.columns {
                Some(columns) => output.reject(
                    line,
                    &format!(
                        "it does not have the {} cells that `columns` names",
                        columns.width()
                    ),
                ),
                None => output.reject(line, NO_HEADER),
            };
        };
        let values = &mut self.values;
        let read = self
            .notation
            .read(Cells::new(line.text, table.separator), values);
        match read.and_then(|()| table.check(values, line.is_live)) {
            Ok(()) => output.accept(line, table.layout.record(line.now, values.drain(..))),
            Err(reason) => output.reject(line, &reason),
        }
    }
}

impl Table {
    fn new(layout: Layout, separator: char) -> Self {
        Self {
            layout,
            separator,
            wordy: Vec::new(),
        }
    }

    fn is_header(&self, text: &str) -> bool {
        header(text, self.separator).is_some_and(|names| are_alike(&names, &self.layout))
    }

    /// Whether a row without numbers has its words only where the last row had words.
    fn takes_words(&self, cells: Cells) -> bool {
        cells.clone().count() >= self.layout.width()
            && cells
                .enumerate()
                .all(|(index, cell)| cell.is_empty() || self.wordy.get(index) == Some(&true))
    }

    /// Whether `names` are a new header, and not a status message that happens to have commas.
    fn gives_way_to(&self, names: &[String], row: &str, may_be_new: bool) -> bool {
        let is_known = |name: &String| self.layout.slot(name).is_some();
        !fits(row, self.separator, self.layout.width())
            || names.iter().filter(|name| is_known(name)).count() * 2 >= names.len()
            || (may_be_new && names.len() > 1 && names.iter().all(|name| name_score(name) == 2))
    }

    #[inline]
    fn check(&mut self, values: &[Value], is_live: bool) -> Result<(), String> {
        let width = self.layout.width();
        if values
            .get(width..)
            .is_none_or(|extra| extra.iter().any(|value| *value != Value::Null))
        {
            return Err(format!(
                "it has {} cells, but the table has {width} columns",
                values.len()
            ));
        }
        for (value, was_wordy) in values.iter().zip(&self.wordy) {
            let Some(words) = value.as_str().filter(|_| !was_wordy) else {
                continue;
            };
            if TOTALS
                .iter()
                .any(|total| words.trim_end_matches(':').eq_ignore_ascii_case(total))
            {
                return Err("it is a row of totals".into());
            }
            if is_live && words.contains([' ', ':']) && !date::is_date(words) {
                return Err(NOT_A_READING.into());
            }
        }
        self.wordy.resize(width, false);
        for (value, wordy) in values.iter().zip(&mut self.wordy) {
            if *value != Value::Null {
                *wordy = value
                    .as_str()
                    .is_some_and(|text| !text.starts_with(|c: char| c.is_ascii_digit()));
            }
        }
        Ok(())
    }
}

fn likely_separator(text: &str) -> char {
    let splits = |separator: &char| Cells::new(text, *separator).nth(1).is_some();
    SEPARATORS.into_iter().find(splits).unwrap_or(',')
}

/// Whether a row has `width` cells, and after them only empty ones.
fn fits(row: &str, separator: char, width: usize) -> bool {
    let mut cells = Cells::new(row, separator);
    // Any line is one cell under a separator that it does not use.
    (width > 1 || separator == likely_separator(row))
        && cells.nth(width - 1).is_some()
        && cells.all(|cell| cell.is_empty())
}

/// The names in a line, if it could be a header. One that is empty or repeated gets its column's number.
fn header(text: &str, separator: char) -> Option<Vec<String>> {
    let text = text.strip_prefix("# ").unwrap_or(text);
    let mut names: Vec<_> = Cells::new(text, separator)
        .take(MAX_FIELDS + 1)
        .map(String::from)
        .collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    let is_split =
        names.len() > 1 || likely_separator(text) == separator || !text.contains(SEPARATORS);
    if !is_split
        || !(1..=MAX_FIELDS).contains(&names.len())
        || names.iter().any(|name| is_data(name))
    {
        return None;
    }
    let mut taken = HashSet::new();
    for (index, name) in names.iter_mut().enumerate() {
        if name.is_empty() || !taken.insert(name.clone()) {
            *name = format!("{name}_{}", index + 1);
        }
    }
    Some(names)
}

fn are_alike(names: &[String], layout: &Layout) -> bool {
    names.len() == layout.width() && layout.names().zip(names).all(|(a, b)| is_alike(a, b))
}

/// How much a cell looks like a column's name rather than a unit or a phrase.
fn name_score(name: &str) -> usize {
    match name.starts_with(char::is_alphabetic) && !UNITS.contains(&name) {
        true if name.chars().all(|c| c.is_alphanumeric() || c == '_') => 2,
        true => 1,
        false => 0,
    }
}
