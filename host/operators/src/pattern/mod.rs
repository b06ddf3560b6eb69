//! Finds sequences of records that match a pattern, as SQL's `MATCH_RECOGNIZE` does.
//!
//! `operator` puts a key's rows in order, `nfa` takes its partial matches one row further, and `matcher` decides which
//! complete ones are given. A match is a run of consecutive rows, so it stores only counts, and all share the key's `rows`.
//! Conditions and measures read a match through a `view`.

mod cell;
mod conditions;
mod held;
mod matcher;
mod measures;
mod nfa;
mod operator;
mod rows;
mod syntax;
#[cfg(test)]
mod tests;
mod totals;
mod view;

use std::sync::{Mutex, PoisonError};

use serde_json::json;
use wasmill_core::column::ColumnType;
use wasmill_core::json::{NullKey, Scanner};
use wasmill_core::manifest::{Named, Positive, Setting, Table, ValueOr};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Emits, Input, Recall, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::TableInfo;
use wasmill_core::time::{Millis, TimeDomain};

use self::cell::MATCHES;
use self::conditions::{Condition, Conditions};
use self::matcher::Matcher;
use self::measures::Measures;
use self::nfa::Nfa;
use self::operator::{Patterns, WAITING};
pub use self::syntax::{Pattern, Skip, Variable};
use self::totals::Total;
pub use self::view::WHOLE;
use crate::aggregate::{AggregateTable, Aggregates};
use crate::expr::Formula;
use crate::window::KeyFields;
use crate::{buffer, factory};

type NamedAggregates = Named<ValueOr<String, AggregateTable>>;

/// Gives a record for each run of a key's records that matches a pattern.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Without it all records are one sequence.
    key: Vec<String>,
    /// The time that orders the records, and that `within` is in.
    #[setting(default = "event")]
    clock: Option<TimeDomain>,
    /// Variables with quantifiers, such as `declined{3} other*? approved`.
    #[setting(required)]
    pattern: Option<String>,
    /// For each variable, a CEL condition on the records that it takes. A variable with none takes any.
    define: Named<ValueOr<Formula, Definition>>,
    /// A match must end less than this long after its first record.
    #[setting(via = Positive<Millis>)]
    within: Option<Millis>,
    /// Where the next match may start: `past last row`, `to next row`, `to first VARIABLE` or `to last VARIABLE`.
    #[setting(default = "to next row")]
    skip: String,
    /// Aggregates over all the records of a match, which expressions read as `match.NAME`.
    aggregate: Option<NamedAggregates>,
    /// A CEL expression for each field of a result beside the key.
    measures: Named<Formula>,
    /// Whether it gives the matches, the partial matches that `within` ends, or both.
    #[setting(default = "matches")]
    emit: Option<Emit>,
    /// The most partial matches that one key may have.
    #[setting(default = 10_000, via = Positive<usize>)]
    max_partial_matches: usize,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Emit {
    Matches,
    Timeouts,
    Both,
}

/// A variable that has aggregates.
#[derive(Setting)]
struct Definition {
    /// A CEL condition on the records that it takes.
    #[setting(name = "where")]
    condition: Option<Formula>,
    /// Aggregates over its records, which expressions read as `VARIABLE.NAME`.
    aggregate: Option<NamedAggregates>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(mut self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let clock = self.clock.unwrap_or(TimeDomain::Event);
        shape.time = if clock == TimeDomain::Event { TimeUse::Needs } else { TimeUse::Drops };
        shape.has_late = clock == TimeDomain::Event;
        if clock == TimeDomain::Processing && table.has("within") {
            shape.recall = Recall::WallClock;
        }
        shape.emits = Emits::Json;
        shape.is_unbounded = self.within.is_none();
        shape.results.are_new = true;
        for (name, _) in &self.measures.0 {
            shape.results.set(name, ColumnType::Any);
            if self.key.contains(name) {
                table
                    .at("measures")
                    .problem(name, "a result has that field already, as part of its key; rename it");
            }
        }
        if self.emit.is_some_and(|emit| emit != Emit::Matches) && !table.has("within") {
            table.problem("emit", "a match can only time out if there is a `within`");
        }
        let routing = Routing::Keyed(self.key.clone());
        let input = Input { routing, null_key: NullKey::Grouped, ..std::mem::take(&mut self.input) };
        let matcher = self.compile(table, shape.inputs.push_mut(input))?;
        record_in(shape, &matcher);
        // Each instance gets a copy, but the readers of aggregates are not `Sync`.
        let matcher = Mutex::new(matcher);
        let copy = move || matcher.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Some(factory(move |instance| Patterns::new(copy(), clock, &instance.metrics)))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        let described = match &*cell.table.name {
            WAITING => buffer::describe(cell.sub, cell.value),
            rows::TABLE => json!({ "record": buffer::readable(cell.value) }),
            _ => cell::describe(cell.value).unwrap_or_else(|error| json!({ "error": error.to_string() })),
        };
        Some(described.into())
    }
}

impl Settings {
    fn compile(self, table: &Table<'_>, input: &mut Input) -> Option<Matcher> {
        input.require_json();
        let pattern: Pattern = table.report("pattern", self.pattern?.parse())?;
        if pattern.place_of(WHOLE).is_ok() {
            table.problem(
                "pattern",
                format!("`{WHOLE}` stands for a whole match; give the variable another name"),
            );
        }
        let skip = table.report("skip", Skip::parse(&self.skip, &pattern));
        let define = table.at("define");
        let mut formulas = vec![None; pattern.variables().len()];
        let mut totals = vec![self.aggregate.map(|it| total(None, it, table, input))];
        for (name, definition) in self.define.0 {
            let variable = define.report(&name, pattern.place_of(&name))?;
            let Definition { condition, aggregate } = match definition? {
                ValueOr::Value(condition) => Definition { condition: Some(condition), aggregate: None },
                ValueOr::Table(definition) => definition,
            };
            formulas[variable] = condition;
            totals.push(aggregate.map(|it| total(Some(variable), it, &define.at(&name), input)));
        }
        let mut totals: Vec<_> = totals.into_iter().flatten().collect::<Option<_>>()?;
        // Their accumulators are stored in this order.
        totals.sort_by_key(|total| total.variable);
        let conditions =
            Vec::from_iter(formulas.iter().zip(pattern.variables()).map(|(formula, variable)| {
                let compiled =
                    formula.as_ref().map(|formula| Condition::compile(formula, &pattern, &totals, input));
                define.report(&variable.name, compiled.transpose())
            }));
        let measures = Measures::compile(self.measures, (&pattern, &totals), table, input)?;
        let conditions = Conditions::new(conditions.into_iter().collect::<Option<_>>()?, totals);
        Some(Matcher {
            nfa: Nfa::new(pattern, conditions),
            measures,
            skip: skip?,
            within: self.within,
            emit: self.emit?,
            max_partial_matches: self.max_partial_matches,
            key_fields: KeyFields::new(&self.key).into(),
            scanner: Scanner::new(&input.fields),
        })
    }
}

/// Compiles what `table` has under `aggregate`.
fn total(
    variable: Option<usize>,
    named: NamedAggregates,
    table: &Table<'_>,
    input: &mut Input,
) -> Option<Total> {
    for (name, _) in named.0.iter().filter(|(name, _)| view::is_reserved(name, variable)) {
        table.at("aggregate").problem(name, "expressions read something else by that name; choose another");
    }
    Aggregates::compile(named, table, input, true).map(|aggregates| Total::new(variable, aggregates))
}

/// Declares the state, and the settings that give it its meaning.
fn record_in(shape: &mut Shape, matcher: &Matcher) {
    let Nfa { pattern, conditions, .. } = &matcher.nfa;
    let schema = &mut shape.schema;
    schema.tables.push(TableInfo::new(MATCHES.0, "matches", Some(MATCHES.table())));
    schema.tables.extend([rows::TABLE, WAITING].map(buffer::declare));
    schema.fix("pattern", pattern);
    shape.summary = pattern.to_string();
    if shape.time == TimeUse::Drops {
        schema.fix("clock", "processing");
    }
    if let Some(within) = matcher.within {
        schema.fix("within", within);
        shape.summary += &format!(" within {within}");
    }
    for Total { variable, aggregates, .. } in conditions.running() {
        let owner = variable.map_or(String::new(), |it| format!("define.{}.", pattern.variables()[it].name));
        aggregates.list().iter().for_each(|it| schema.fix(&format!("{owner}aggregate.{}", it.name), it));
    }
}
