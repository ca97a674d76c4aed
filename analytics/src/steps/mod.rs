//! The compiler from a config's steps to stages over records.

mod compute;
mod key;
mod shape;

use std::time::Duration;

use trundle_streams::{Stage, Time, stage};

use crate::config::{self, Formulas, Names, Step};
use crate::expr::{AggregateCall, Context, Expr, to_number};
use crate::record::{EXACT_INTEGERS, Merge, Setter};
use crate::stages::{
    Batch, Compress, Deadband, Deadtime, Dedupe, Extent, Join, Keyed, OnChange, Outlier, Rule,
    Sequence, Side, Split, Window,
};
use crate::{Layout, Problem, Record, Value};
use compute::Compute;
use key::ByFields;

const OUTLIER_SIGMAS: f64 = 3.0;
const OUTLIER_MEMORY: u32 = 100;
const MAX_FIELDS: usize = 256;

pub(crate) type Boxed<In = Record, Out = Record> = Box<dyn Stage<In, Out = Out> + Send>;

/// A step that is ready to run.
pub(crate) enum Compiled {
    /// Never owes a second output after a push, and so need not be asked for one.
    Single(Boxed),
    Many(Boxed),
    /// Gives each record the index of its branch.
    Split {
        stage: Boxed<Record, (Option<usize>, Record)>,
        branches: usize,
    },
    /// The other stream's records go through `window`, if there is one, to `join`.
    Join {
        window: Option<Boxed>,
        join: Boxed<Side<Record, Record>>,
    },
}

impl Compiled {
    pub fn branches(&self) -> usize {
        if let Self::Split { branches, .. } = self {
            *branches
        } else {
            0
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        match self {
            Self::Single(stage) | Self::Many(stage) => stage.deadline(),
            Self::Split { .. } => None,
            Self::Join { window, join } => window
                .iter()
                .filter_map(Stage::deadline)
                .chain(join.deadline())
                .min(),
        }
    }
}

/// The path of a problem starts at the step's own key.
pub(crate) fn compile(step: &Step, context: &Context) -> Result<Compiled, Problem> {
    let compiler = Compiler(context);
    let (name, stage) = match step {
        Step::Split(branches) => return compiler.split(branches).map_err(|p| p.under(["split"])),
        Step::Join(join) => return compiler.join(join).map_err(|p| p.under(["join"])),
        Step::Filter(text) => ("filter", compiler.filter(text)),
        Step::Map(formulas) => ("map", compiler.map(formulas)),
        Step::Select(names) => (
            "select",
            some_fields(names.0.len()).map(|()| shape::select(&names.0, context)),
        ),
        Step::FlatMap(field) => ("flat_map", Ok(shape::flat_map(field, context))),
        Step::Deadband(config) => ("deadband", compiler.deadband(config)),
        Step::OnChange(config) => ("on_change", compiler.on_change(config)),
        Step::Compress(config) => ("compress", compiler.compress(config)),
        Step::Deadtime(span) => (
            "deadtime",
            compiler.keyed(Deadtime(*span), &Names::default()),
        ),
        Step::Dedupe(config) => ("dedupe", compiler.dedupe(config)),
        Step::Outlier(config) => ("outlier", compiler.outlier(config)),
        Step::Window(config) => ("window", compiler.window(config)),
        Step::Batch(config) => ("batch", compiler.batch(config)),
    };
    let owes_more = match step {
        Step::FlatMap(_) | Step::Compress(_) | Step::Batch(_) => true,
        Step::Window(window) => matches!(window.last, Extent::Span(_)),
        _ => false,
    };
    stage
        .map(if owes_more {
            Compiled::Many
        } else {
            Compiled::Single
        })
        .map_err(|problem| problem.under([name]))
}

type Built<T = Boxed> = Result<T, Problem>;

fn require(holds: bool, path: &[&str], message: &str) -> Built<()> {
    if holds {
        Ok(())
    } else {
        Err(Problem::new(path, message))
    }
}

fn some_fields(count: usize) -> Built<()> {
    require(
        (1..=MAX_FIELDS).contains(&count),
        &[],
        &format!("give from 1 to {MAX_FIELDS} names"),
    )
}

/// Compiles each of a table of expressions.
fn each_formula<T>(
    formulas: &Formulas,
    mut compile: impl FnMut(&str) -> Result<T, String>,
) -> Built<Vec<T>> {
    some_fields(formulas.len())?;
    let compile = |(name, text): (&String, &String)| {
        compile(text).map_err(|message| Problem::new([name], message))
    };
    formulas.iter().map(compile).collect()
}

fn check_tolerances(config: &config::Tolerances) -> Built<()> {
    some_fields(config.fields.len()).map_err(|problem| problem.under(["fields"]))?;
    config.fields.iter().try_for_each(|(name, tolerance)| {
        let fits = (0.0..=f64::MAX).contains(tolerance);
        require(
            fits,
            &["fields", name],
            "a tolerance must be a finite number, zero or more",
        )
    })
}

struct Compiler<'a>(&'a Context);

impl Compiler<'_> {
    fn keyed<T, R>(&self, rule: R, by: &Names) -> Built<Boxed<T>>
    where
        T: key::HasRecord + Send + 'static,
        R: Rule<T, Out = Record, State: Send> + Send + 'static,
    {
        require(
            by.0.len() <= MAX_FIELDS,
            &["by"],
            &format!("give at most {MAX_FIELDS} names"),
        )?;
        Ok(Box::new(Keyed::new(
            rule,
            ByFields::new(by, self.0),
            self.0.ledger.clone(),
        )))
    }

    fn filter(&self, text: &str) -> Built {
        let mut test =
            Expr::condition(text, self.0).map_err(|message| Problem::new([""; 0], message))?;
        let ledger = self.0.ledger.clone();
        Ok(Box::new(stage::filter(move |record: &Record| {
            test.truth(record).unwrap_or_else(|| {
                ledger.edit().rejected.add(&test.why_unknown(record));
                false
            })
        })))
    }

    fn map(&self, formulas: &Formulas) -> Built {
        let mut exprs = each_formula(formulas, |text| Expr::compile(text, self.0, None))?;
        let mut setter = Setter::new(Layout::new(formulas.keys()));
        let (mut values, context) = (Vec::new(), self.0.clone());
        Ok(Box::new(stage::map(move |mut record: Record| {
            for expr in &mut exprs {
                let value = expr.value(&record, &[]);
                if value.is_unknown() {
                    context.count_unknown(&expr.why_unknown(&record));
                }
                values.push(value);
            }
            setter.set(&mut record, values.drain(..));
            record
        })))
    }

    fn split(&self, branches: &Formulas) -> Built<Compiled> {
        let tests = each_formula(branches, |text| {
            let (mut test, context) = (Expr::condition(text, self.0)?, self.0.clone());
            Ok(move |record: &Record| {
                test.truth(record).unwrap_or_else(|| {
                    context.count_unknown(&test.why_unknown(record));
                    false
                })
            })
        })?;
        Ok(Compiled::Split {
            stage: Box::new(Split(tests)),
            branches: branches.len(),
        })
    }

    fn number(&self, name: &str) -> impl FnMut(&Record) -> f64 + Send + use<> {
        let mut field = self.0.field(name);
        move |record| field.number(record)
    }

    fn deadband(&self, config: &config::Deadband) -> Built {
        let band = match config.band[..] {
            [low, high] if low <= high => low..=high,
            _ => {
                return Err(Problem::new(
                    ["band"],
                    "give the lowest value and then the highest, as in [18, 30]",
                ));
            }
        };
        self.keyed(
            Deadband {
                value: self.number(&config.field),
                band,
                heartbeat: config.heartbeat,
            },
            &config.by,
        )
    }

    fn on_change(&self, config: &config::Tolerances) -> Built {
        check_tolerances(config)?;
        let watch = |(name, tolerance): (&String, &f64)| (self.0.field(name), *tolerance);
        let mut fields: Vec<_> = config.fields.iter().map(watch).collect();
        let differs = move |old: &Record, new: &Record| {
            (fields.iter_mut())
                .any(|(field, tolerance)| has_moved(field.value(old), field.value(new), *tolerance))
        };
        self.keyed(
            OnChange {
                differs,
                heartbeat: config.heartbeat,
            },
            &config.by,
        )
    }

    fn compress(&self, config: &config::Tolerances) -> Built {
        check_tolerances(config)?;
        let mut fields: Vec<_> = config
            .fields
            .keys()
            .map(|name| self.0.field(name))
            .collect();
        let rule = Compress {
            value: move |record: &Record, index: usize| fields[index].number(record),
            tolerances: config.fields.values().copied().collect(),
            heartbeat: config.heartbeat,
        };
        self.keyed(rule, &config.by)
    }

    fn dedupe(&self, config: &config::Dedupe) -> Built {
        let (mut read, ledger) = (self.number(&config.field), self.0.ledger.clone());
        let unfit = format!("`{}` is not a whole number from 0 to 2^53", config.field);
        let number = move |record: &Record| {
            let number = read(record);
            let fits = number.fract() == 0.0 && (0.0..EXACT_INTEGERS as f64).contains(&number);
            if !fits && !number.is_nan() {
                ledger.explain(&unfit);
            }
            fits.then_some(number as u64)
        };
        let mut setter = Setter::new(Layout::new(["missing", "duplicates", "late"]));
        let mark = move |record: &mut Record, sequence: Sequence| {
            let counts = [sequence.missing, sequence.duplicates].map(|n| Value::from(n as f64));
            setter.set(record, counts.into_iter().chain([sequence.late.into()]));
        };
        self.keyed(Dedupe { number, mark }, &config.by)
    }

    fn outlier(&self, config: &config::Outlier) -> Built {
        let sigmas = config.sigmas.unwrap_or(OUTLIER_SIGMAS);
        let memory = config.memory.unwrap_or(OUTLIER_MEMORY);
        require(
            sigmas > 0.0 && sigmas.is_finite(),
            &["sigmas"],
            "this must be more than zero",
        )?;
        require(
            memory >= 10,
            &["memory"],
            "this must be at least 10 records",
        )?;
        self.keyed(
            Outlier {
                value: self.number(&config.field),
                sigmas,
                memory,
            },
            &config.by,
        )
    }

    fn formulas(&self, formulas: &Formulas) -> Built<(Vec<Expr>, Vec<AggregateCall>)> {
        let mut calls = Vec::new();
        let exprs = each_formula(formulas, |text| {
            Expr::compile(text, self.0, Some(&mut calls))
        });
        Ok((exprs.map_err(|problem| problem.under(["compute"]))?, calls))
    }

    /// A window whose computed fields `output` makes into a record.
    fn sliding(
        &self,
        last: Extent,
        by: &Names,
        compute: &Formulas,
        output: compute::Output,
    ) -> Built {
        check_extent(last, "last")?;
        let most = self.0.ledger.caps().held;
        let fits = !matches!(last, Extent::Records(count) if count > most);
        require(
            fits,
            &["last"],
            &format!("this is more than the pipeline's max_records, {most}"),
        )?;
        let (exprs, calls) = self.formulas(compute)?;
        if compute::is_totals_of_one(&exprs, &calls) {
            return self.keyed(
                Window::new(last, compute::totals_of_one(calls, output, self.0)),
                by,
            );
        }
        self.keyed(
            Window::new(last, Compute::new(exprs, calls, output, false, self.0)),
            by,
        )
    }

    fn window(&self, config: &config::Window) -> Built {
        let output = compute::Output::added(&config.compute);
        self.sliding(config.last, &config.by, &config.compute, output)
    }

    fn batch(&self, config: &config::Batch) -> Built {
        check_extent(config.every, "every")?;
        let (exprs, calls) = self.formulas(&config.compute)?;
        let output = compute::Output::beside_key(&config.by, &config.compute, self.0);
        self.keyed(
            Batch::new(
                config.every,
                Compute::new(exprs, calls, output, true, self.0),
            ),
            &config.by,
        )
    }

    fn join(&self, config: &config::Join) -> Built<Compiled> {
        let unused = config.last.is_some() && config.compute.is_none();
        require(!unused, &["last"], "say what to `compute` over this window")?;
        let (window, under) = match &config.compute {
            Some(compute) => {
                let output = compute::Output::beside_key(&config.by, compute, self.0);
                let last = config.last.unwrap_or(Extent::Records(1));
                (
                    Some(self.sliding(last, &config.by, compute, output)?),
                    Vec::new(),
                )
            }
            None => (None, vec![config.stream.as_str().into()]),
        };
        let mut merge = Merge::under(under);
        let combine = move |mut record: Record, other: &Record| {
            merge.merge(&mut record, other);
            record
        };
        let join = self.keyed(
            Join {
                combine,
                max_age: config.max_age,
            },
            &config.by,
        )?;
        Ok(Compiled::Join { window, join })
    }
}

fn check_extent(extent: Extent, key: &str) -> Built<()> {
    let empty = matches!(extent, Extent::Records(0) | Extent::Span(Duration::ZERO));
    require(!empty, &[key], "this must be more than zero")
}

/// Becoming known or unknown is a move, and so is any change in what is not a number.
fn has_moved(old: &Value, new: &Value, tolerance: f64) -> bool {
    let distance = (to_number(new) - to_number(old)).abs();
    if distance.is_nan() || (tolerance == 0.0 && matches!(new, Value::Json(_) | Value::Text(_))) {
        return old != new && !(old.is_unknown() && new.is_unknown());
    }
    distance > tolerance
}
