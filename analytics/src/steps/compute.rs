//! The `compute` table of a window, batch or join.

use super::shape::Selection;
use crate::aggregate::{
    Aggregate, Aggregator, Ends, Fold, Ranks, Rolling, Sample, Spread, Totals, Trend,
};
use crate::config::{Formulas, Names};
use crate::expr::{AggregateCall, Context, Expr, Statistic};
use crate::record::Setter;
use crate::{Layout, Record, Value};

/// What is kept of one argument for a family of statistics, such as mean and max, that share it.
#[derive(Clone)]
pub(super) enum Column {
    Totals(Rolling<Totals>),
    Spread(Rolling<Spread>),
    Trend(Rolling<Trend>),
    Ends(Rolling<Ends>),
    Ranks(Ranks),
}

macro_rules! with_fold {
    ($column:expr, $fold:ident => $body:expr) => {
        match $column {
            Column::Totals($fold) => $body,
            Column::Spread($fold) => $body,
            Column::Trend($fold) => $body,
            Column::Ends($fold) => $body,
            Column::Ranks($fold) => $body,
        }
    };
}

impl Column {
    fn new(statistic: Statistic) -> Self {
        use Statistic::*;
        match statistic {
            Count | Sum | Mean | Min | Max => Self::Totals(Rolling::default()),
            Stddev => Self::Spread(Rolling::default()),
            Slope => Self::Trend(Rolling::default()),
            First | Last => Self::Ends(Rolling::default()),
            Percentile(_) => Self::Ranks(Ranks::default()),
        }
    }

    #[inline]
    fn read(&self, statistic: Statistic) -> f64 {
        match (self, statistic) {
            (Self::Totals(fold), _) => place_in_totals(statistic)
                .map_or_else(|| fold.summary().count(), |place| totals(fold)[place]),
            (Self::Spread(fold), _) => fold.summary().stddev(),
            (Self::Trend(fold), _) => fold.summary().slope(),
            (Self::Ends(fold), Statistic::First) => fold.summary().first,
            (Self::Ends(fold), _) => fold.summary().last,
            (Self::Ranks(fold), Statistic::Percentile(percent)) => fold.percentile(percent),
            (Self::Ranks(_), _) => unreachable!("only percentiles are kept as ranks"),
        }
    }
}

/// The statistics that [`Totals`] gives, in the order of [`totals`].
const TOTALS: [Statistic; 4] = [
    Statistic::Sum,
    Statistic::Mean,
    Statistic::Min,
    Statistic::Max,
];

#[inline(always)]
fn totals(fold: &Rolling<Totals>) -> [f64; 4] {
    let totals = fold.summary();
    [totals.sum(), totals.mean(), totals.min(), totals.max()]
}

fn place_in_totals(statistic: Statistic) -> Option<usize> {
    TOTALS.iter().position(|total| *total == statistic)
}

/// Whether each formula is just a sum, mean, minimum or maximum, all of one argument. Most are.
pub(super) fn is_totals_of_one(formulas: &[Expr], calls: &[AggregateCall]) -> bool {
    let fits = |call: &AggregateCall| {
        TOTALS.contains(&call.statistic) && call.argument.text() == calls[0].argument.text()
    };
    formulas.iter().all(Expr::is_aggregate) && calls.iter().all(fits)
}

/// What [`Compute`] does, in half the time, for formulas that [`is_totals_of_one`] accepts.
pub(super) fn totals_of_one(
    mut calls: Vec<AggregateCall>,
    mut output: Output,
    context: &Context,
) -> impl Aggregator<Record, Out = Record, State: Send> + Send + use<> {
    let places: Vec<_> = calls
        .iter()
        .filter_map(|call| place_in_totals(call.statistic))
        .collect();
    let (mut argument, context) = (calls.swap_remove(0).argument, context.clone());
    let value = move |record: &Record| {
        let number = argument.number(record);
        if number.is_nan() {
            context.count_unknown(&argument.why_unknown(record));
        }
        number
    };
    Aggregate::new(
        value,
        Rolling::default(),
        move |newest, fold: &Rolling<Totals>| {
            let totals = totals(fold);
            output.record(newest, places.iter().map(|place| totals[place % 4].into()))
        },
    )
}

/// Where computed fields go.
pub(super) struct Output {
    /// If set, the only fields that are kept of the newest record.
    key: Option<Selection>,
    setter: Setter,
}

impl Output {
    pub fn added(formulas: &Formulas) -> Self {
        Self {
            key: None,
            setter: Setter::new(Layout::new(formulas.keys())),
        }
    }

    pub fn beside_key(by: &Names, formulas: &Formulas, context: &Context) -> Self {
        Self {
            key: Some(Selection::new(&by.0, context)),
            ..Self::added(formulas)
        }
    }

    #[inline(always)]
    fn record(&mut self, newest: Record, values: impl Iterator<Item = Value>) -> Record {
        let mut record = match &mut self.key {
            Some(key) => key.of(&newest),
            None => newest,
        };
        self.setter.set(&mut record, values);
        record
    }
}

pub(super) struct Compute {
    /// The argument of each column, and whether it must be a number.
    arguments: Vec<(Expr, bool)>,
    empty: Vec<Column>,
    /// Each aggregate's column and statistic, and its latest result.
    aggregates: Vec<(usize, Statistic)>,
    results: Vec<Value>,
    formulas: Vec<Expr>,
    values: Vec<Value>,
    output: Output,
    context: Context,
    is_batch: bool,
}

impl Compute {
    pub fn new(
        formulas: Vec<Expr>,
        calls: Vec<AggregateCall>,
        output: Output,
        is_batch: bool,
        context: &Context,
    ) -> Self {
        let (mut arguments, mut empty, mut aggregates) =
            (Vec::<(Expr, bool)>::new(), Vec::new(), Vec::new());
        for AggregateCall {
            statistic,
            argument,
        } in calls
        {
            let column = Column::new(statistic);
            let shared = arguments
                .iter()
                .zip(&empty)
                .position(|((known, _), other)| {
                    known.text() == argument.text()
                        && std::mem::discriminant(other) == std::mem::discriminant(&column)
                });
            let index = shared.unwrap_or_else(|| {
                arguments.push((argument, false));
                empty.push(column);
                empty.len() - 1
            });
            arguments[index].1 |= match statistic {
                Statistic::First => !is_batch,
                Statistic::Last | Statistic::Count => false,
                _ => true,
            };
            aggregates.push((index, statistic));
        }
        let results = vec![Value::Null; aggregates.len()];
        Self {
            arguments,
            empty,
            aggregates,
            results,
            formulas,
            values: Vec::new(),
            output,
            context: context.clone(),
            is_batch,
        }
    }

    /// Puts the value of each formula in `values`.
    fn evaluate(&mut self, columns: &[Column], first: Option<&Record>, newest: &Record) {
        for (result, (column, statistic)) in self.results.iter_mut().zip(&self.aggregates) {
            *result = Value::Number(columns[*column].read(*statistic));
            // Columns hold only numbers. Anything else is taken from the record, if it is at hand.
            let end = match statistic {
                Statistic::First if self.is_batch => first.or(Some(newest)),
                Statistic::Last => Some(newest),
                _ => None,
            };
            if let Some(record) = end {
                let value = self.arguments[*column].0.value(record, &[]);
                if !value.is_unknown() {
                    *result = value;
                }
            }
        }
        self.values.extend(
            self.formulas
                .iter_mut()
                .map(|formula| formula.value(newest, &self.results)),
        );
    }
}

/// What a column gets for an argument that is not a number.
#[cold]
fn stand_in(
    argument: &mut Expr,
    numeric: bool,
    column: &Column,
    record: &Record,
    context: &Context,
) -> f64 {
    if numeric || argument.value(record, &[]).is_unknown() {
        context.count_unknown(&argument.why_unknown(record));
    } else if let Column::Totals(_) = column {
        // Text is only being counted, so any number can stand for it.
        return 0.0;
    }
    f64::NAN
}

impl Aggregator<Record> for Compute {
    type State = Vec<Column>;
    type Out = Record;

    fn start(&self) -> Vec<Column> {
        self.empty.clone()
    }

    #[inline]
    fn add(&mut self, columns: &mut Vec<Column>, record: &Record, sample: Sample) {
        for (column, (argument, numeric)) in columns.iter_mut().zip(&mut self.arguments) {
            let mut number = argument.number(record);
            if number.is_nan() {
                number = stand_in(argument, *numeric, column, record, &self.context);
            }
            with_fold!(column, fold => fold.add(number, sample));
        }
    }

    #[inline]
    fn evict(&self, columns: &mut Vec<Column>) {
        columns
            .iter_mut()
            .for_each(|column| with_fold!(column, fold => fold.evict()));
    }

    fn clear(&self, columns: &mut Vec<Column>) {
        columns
            .iter_mut()
            .for_each(|column| with_fold!(column, fold => fold.clear()));
    }

    fn uses_time(&self) -> bool {
        self.empty
            .iter()
            .any(|column| with_fold!(column, fold => fold.uses_time()))
    }

    fn stored(&self, columns: &Vec<Column>) -> usize {
        let stored = |column: &Column| with_fold!(column, fold => fold.stored());
        columns.iter().map(stored).max().unwrap_or(0)
    }

    #[inline]
    fn result(&mut self, columns: &Vec<Column>, first: Option<&Record>, newest: Record) -> Record {
        self.evaluate(columns, first, &newest);
        self.output.record(newest, self.values.drain(..))
    }
}
