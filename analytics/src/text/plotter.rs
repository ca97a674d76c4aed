//! What the Arduino serial plotter reads: `a:1,b:2`, `temp: 21.5`, or bare `1 2 3`.

use std::borrow::Cow;

use super::shapes::Shapes;
use super::{CUT, Line, MAX_FIELDS, Output, number};
use crate::{Layout, Record, Value};

const SEPARATORS: [char; 3] = [',', ' ', '\t'];
const NOT_A_READING: &str = "it is not a reading";

pub(super) struct PlotterReader {
    columns: Option<Layout>,
    /// The names of bare values when there are no `columns`.
    numbered: Layout,
    shapes: Shapes,
    values: Vec<Value>,
}

fn value(word: &str) -> Option<Value> {
    number::plain(word).or_else(|| number::is_no_number(word).then_some(Value::Null))
}

impl PlotterReader {
    pub fn new(columns: &[String]) -> Self {
        Self {
            columns: (!columns.is_empty()).then(|| Layout::new(columns)),
            numbered: Layout::new([""; 0]),
            shapes: Shapes::default(),
            values: Vec::new(),
        }
    }

    pub fn line(&mut self, line: Line, output: &mut Output) {
        let record = if line.text.contains(':') {
            self.labelled(line).map_err(Cow::from)
        } else {
            self.bare(line)
        };
        match record {
            Ok(_) if line.may_be_cut => output.reject(line, CUT),
            Ok(record) => output.accept(line, record),
            Err(reason) => output.reject(line, &reason),
        }
    }

    fn labelled(&mut self, line: Line) -> Result<Record, &'static str> {
        self.shapes.begin();
        let mut rest = line.text.trim_matches(SEPARATORS);
        while !rest.is_empty() {
            let (label, after) = rest.split_once(':').ok_or(NOT_A_READING)?;
            if !label.starts_with(|c: char| c.is_alphabetic() || c == '_')
                || label.contains([',', '\t'])
            {
                return Err(NOT_A_READING);
            }
            let after = after.trim_start();
            let (word, after) = after.split_once(SEPARATORS).unwrap_or((after, ""));
            self.shapes.name(label.trim_end());
            self.shapes.value(value(word).ok_or(NOT_A_READING)?);
            rest = after.trim_start_matches(SEPARATORS);
        }
        self.shapes.record(line.now)
    }

    fn bare(&mut self, line: Line) -> Result<Record, Cow<'static, str>> {
        self.values.clear();
        for word in line.text.split(SEPARATORS).filter(|word| !word.is_empty()) {
            self.values.push(value(word).ok_or(NOT_A_READING)?);
        }
        let count = self.values.len();
        let layout = match &self.columns {
            Some(columns) if columns.width() == count => columns,
            Some(columns) => {
                return Err(format!(
                    "it has {count} values, but `columns` names {}",
                    columns.width()
                )
                .into());
            }
            None if !(1..=MAX_FIELDS).contains(&count) => {
                return Err(format!("it must have 1 to {MAX_FIELDS} values").into());
            }
            None => {
                if self.numbered.width() != count {
                    self.numbered = Layout::new((1..=count).map(|n| format!("value{n}")));
                }
                &self.numbered
            }
        };
        Ok(layout.record(line.now, self.values.drain(..)))
    }
}
