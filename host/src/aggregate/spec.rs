//! One aggregate as the manifest states it.

use std::fmt;

use crate::expr::Expression;
use crate::log::alternatives;
use crate::manifest::{Table, Value};
use crate::plan::{Input, Use};

const MOST_TOP: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    Count,
    Sum,
    Avg,
    SumDecimal,
    Min,
    Max,
    Top(usize),
    First,
    Last,
    CountDistinct,
    ApproxDistinct,
    ApproxPercentile(f64),
}

/// Each function's name, and a call that shows its arguments.
const FUNCTIONS: [(&str, Function, &str); 12] = [
    ("count", Function::Count, "count() or count(field)"),
    ("sum", Function::Sum, "sum(field)"),
    ("avg", Function::Avg, "avg(field)"),
    ("sum_decimal", Function::SumDecimal, "sum_decimal(field)"),
    ("min", Function::Min, "min(field)"),
    ("max", Function::Max, "max(field)"),
    ("top", Function::Top(0), "top(field, 3), with a number from 1 to 10,000"),
    ("first", Function::First, "first(field)"),
    ("last", Function::Last, "last(field)"),
    ("count_distinct", Function::CountDistinct, "count_distinct(field)"),
    ("approx_distinct", Function::ApproxDistinct, "approx_distinct(field)"),
    (
        "approx_percentile",
        Function::ApproxPercentile(0.0),
        "approx_percentile(field, 0.95), with a number from 0 to 1",
    ),
];

/// A field that an aggregate reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub path: String,
    /// Its number for `Row::field`.
    pub index: usize,
}

/// One named aggregate. It shows in a normal form, which [`Aggregate::parse`] reads.
#[derive(Clone)]
pub struct Aggregate {
    /// The field of the result that it fills.
    pub name: String,
    pub(super) call: String,
    pub(super) function: Function,
    pub(super) field: Option<Field>,
    pub(super) condition: Option<Expression>,
}

impl Aggregate {
    /// Reads the aggregate under `name`: text, or a table that [`Aggregate::from_table`] reads.
    pub fn read(aggregates: &Table<'_>, name: &str, input: &mut Input) -> Option<Self> {
        if matches!(aggregates.item(name)?.value, Value::Table(_)) {
            return Self::from_table(&aggregates.table(name)?, input);
        }
        let text: String = aggregates.required(name)?;
        Self::parse(name, &text, input).map_err(|error| aggregates.problem(name, error)).ok()
    }

    /// Reads `of` and `where`, and takes the table's name. The caller may read more keys from it.
    pub fn from_table(table: &Table<'_>, input: &mut Input) -> Option<Self> {
        let (of, condition) = (table.required::<String>("of"), table.optional::<String>("where"));
        let parsed = Self::parse(table.name(), &of?, input);
        let aggregate = parsed.map_err(|error| table.problem("of", error)).ok()?;
        let Some(condition) = condition else { return Some(aggregate) };
        aggregate.only_where(&condition, input).map_err(|error| table.problem("where", error)).ok()
    }

    /// Reads `sum(price)` or `sum(price) where CEL`, and asks `input` for the fields.
    pub fn parse(name: &str, text: &str, input: &mut Input) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not an aggregate; write it like count() or sum(price)");
        let (called, rest) = text.split_once('(').ok_or_else(invalid)?;
        // A column may be called `Price (EUR)`.
        let mut depth = 1;
        let closes = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        };
        let (arguments, rest) = rest.split_once(closes).ok_or_else(invalid)?;
        let called = called.trim().to_lowercase();
        let Some(&(_, function, usage)) = FUNCTIONS.iter().find(|(known, ..)| *known == called) else {
            let names = FUNCTIONS.map(|(known, ..)| known);
            return Err(format!("unknown aggregate `{called}`{}", alternatives(&called, &names)));
        };
        let (function, path) =
            with_arguments(function, arguments.trim()).ok_or_else(|| format!("write it like {usage}"))?;
        let call = match function {
            Function::Top(count) => format!("{called}({path}, {count})"),
            Function::ApproxPercentile(rank) => format!("{called}({path}, {rank})"),
            _ => format!("{called}({path})"),
        };
        if path.contains(" * ") || path.contains(" + ") || path.to_lowercase().starts_with("distinct ") {
            return Err(format!(
                "`{path}` is not a field; use count_distinct(field), or work out a value in a `map` first"
            ));
        }
        let field = (!path.is_empty()).then(|| Field { path: path.to_owned(), index: input.field(path) });
        let what = match function {
            Function::Sum | Function::Avg | Function::SumDecimal | Function::ApproxPercentile(_) => {
                Some(Use::Adds(call.clone()))
            }
            Function::Min | Function::Max | Function::Top(_) => Some(Use::Ranks(call.clone())),
            Function::CountDistinct | Function::ApproxDistinct => Some(Use::Distinguishes),
            Function::Count | Function::First | Function::Last => None,
        };
        input.uses.extend(what.map(|what| (path.to_owned(), what)));
        let aggregate = Self { name: name.to_owned(), call, function, field, condition: None };
        match rest.trim() {
            "" => Ok(aggregate),
            rest => aggregate.only_where(rest.strip_prefix("where").ok_or_else(invalid)?, input),
        }
    }

    fn only_where(self, text: &str, input: &mut Input) -> Result<Self, String> {
        if self.condition.is_some() {
            return Err("`of` already has a `where`".to_owned());
        }
        Ok(Self { condition: Some(Expression::compile(text.trim(), input)?), ..self })
    }
}

/// The function with its number filled in, and its field, which only `count` may leave empty.
fn with_arguments(function: Function, arguments: &str) -> Option<(Function, &str)> {
    let pair = arguments.rsplit_once(',').map(|(path, number)| (path.trim(), number.trim()));
    let (function, path) = match (function, pair) {
        (Function::Count, None) => return Some((function, if arguments == "*" { "" } else { arguments })),
        (Function::Top(_), Some((path, count))) => {
            (Function::Top(count.parse().ok().filter(|count| (1..=MOST_TOP).contains(count))?), path)
        }
        (Function::ApproxPercentile(_), Some((path, rank))) => {
            (Function::ApproxPercentile(rank.parse().ok().filter(|rank| (0.0..=1.0).contains(rank))?), path)
        }
        (Function::Top(_) | Function::ApproxPercentile(_), None) | (_, Some(_)) => return None,
        (_, None) => (function, arguments),
    };
    (!path.is_empty()).then_some((function, path))
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call)?;
        self.condition.iter().try_for_each(|condition| write!(f, " where {}", condition.text()))
    }
}
