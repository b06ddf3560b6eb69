//! A list of aggregates, and the accumulators that they share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Error, Result};
use wasmill_core::function::Functions;
use wasmill_core::json::{self};
use wasmill_core::manifest::{Named, Table, ValueOr};
use wasmill_core::plan::{Input, Shape};
use wasmill_core::state::{self, Schema, TableInfo};

use super::accumulator::{Accumulator, Accumulators};
use super::argument::Argument;
use super::modifiers::Modifiers;
use super::reader::ArgumentReader;
use super::spec::{Aggregate, AggregateTable, Function};
use super::{candidates, members};
use crate::expr::Expression;

const MOST_AGGREGATES: usize = 1000;

/// One accumulator, which may serve several aggregates.
pub(super) struct Slot {
    /// The function whose accumulator it is.
    pub function: Function,
    pub argument: Option<Argument>,
    pub picked: Option<Argument>,
    pub modifiers: Modifiers,
    pub takes_retractions: bool,
    /// Whether any instance has ranked a number in it. From then on, text there makes a bad record.
    pub has_had_numbers: AtomicBool,
    /// For each bit of a distinct set's masks, the number of its condition. Others have one entry.
    pub conditions: Vec<Option<usize>>,
    /// The first aggregate that it serves, for messages.
    pub call: String,
}

/// Where one aggregate's result comes from.
#[derive(Clone, Default)]
pub(super) struct Source {
    /// `"name":`
    label: Vec<u8>,
    pub slot: usize,
    pub bit: usize,
}

pub(super) struct Layout {
    list: Vec<Aggregate>,
    pub sources: Vec<Source>,
    share_sets: bool,
    pub takes_retractions: bool,
    pub slots: Vec<Slot>,
    pub conditions: Vec<Expression>,
    /// The conditions and arguments that call users' functions, each with the condition under which it is read.
    pub calling: Vec<(Expression, Option<Expression>)>,
}

/// The aggregates of one operator. Clones are cheap.
#[derive(Clone)]
pub struct Aggregates(pub(super) Arc<Layout>);

impl Aggregates {
    /// Compiles what a node's `table` has under `aggregate`.
    pub fn compile(
        Named(named): Named<ValueOr<String, AggregateTable>>,
        table: &Table<'_>,
        input: &mut Input,
        share_sets: bool,
    ) -> Option<Self> {
        let key = "aggregate";
        let compile = |(name, aggregate): (String, Option<_>)| match aggregate? {
            ValueOr::<String, AggregateTable>::Value(text) => {
                table.at(key).report(&name, Aggregate::parse(&name, &text, input))
            }
            ValueOr::Table(aggregate) => aggregate.compile(&table.at(key).at(&name), input),
        };
        let list: Vec<_> = named.into_iter().map(compile).collect();
        if list.len() > MOST_AGGREGATES {
            table.problem(key, "give at most 1,000 aggregates");
            return None;
        }
        Some(Self::new(list.into_iter().collect::<Option<_>>()?, share_sets))
    }

    /// With `share_sets`, the exact distinct counts over one field keep each value once between them.
    /// The stored form depends on that and on the aggregates' names, but not on their order.
    pub fn new(list: Vec<Aggregate>, share_sets: bool) -> Self {
        Self::lay_out(list, share_sets, false)
    }

    /// The same aggregates over an input that may be a changelog. A sketch cannot forget a value, so there
    /// `approx_distinct` is exact.
    pub fn over(&self, is_changelog: bool) -> Self {
        if is_changelog { Self::lay_out(self.0.list.clone(), self.0.share_sets, true) } else { self.clone() }
    }

    fn lay_out(list: Vec<Aggregate>, share_sets: bool, takes_retractions: bool) -> Self {
        let mut by_name: Vec<_> = list.iter().enumerate().collect();
        by_name.sort_by_key(|(_, aggregate)| &aggregate.name);
        let mut sources = vec![Source::default(); list.len()];
        let mut slots = Vec::<Slot>::new();
        let mut conditions = Vec::<Expression>::new();
        for (index, aggregate) in by_name {
            let condition = aggregate.condition.as_ref().map(|condition| {
                find_or_push(&mut conditions, |known| known.text() == condition.text(), || condition.clone())
            });
            let function = match aggregate.function {
                Function::Sum | Function::Avg if aggregate.modifiers.is_distinct => Function::SumDistinct,
                Function::Avg => Function::Sum,
                Function::ApproxDistinct if takes_retractions => Function::CountDistinct,
                Function::ApproxPercentile(_) => Function::ApproxPercentile(0.0),
                function => function,
            };
            let shares = share_sets && function == Function::CountDistinct;
            let serves = |slot: &Slot| {
                (slot.function, &slot.argument, &slot.picked, slot.modifiers)
                    == (function, &aggregate.argument, &aggregate.picked, aggregate.modifiers)
                    && (slot.conditions.contains(&condition) || shares && slot.conditions.len() < 64)
            };
            let slot = find_or_push(&mut slots, serves, || Slot {
                function,
                argument: aggregate.argument.clone(),
                picked: aggregate.picked.clone(),
                modifiers: aggregate.modifiers,
                takes_retractions,
                has_had_numbers: AtomicBool::new(false),
                conditions: Vec::new(),
                call: aggregate.call.clone(),
            });
            let bit = find_or_push(&mut slots[slot].conditions, |&known| known == condition, || condition);
            let label = json::label(&aggregate.name);
            sources[index] = Source { label, slot, bit };
        }
        let mut calling: Vec<_> = conditions.iter().map(|condition| (condition.clone(), None)).collect();
        for slot in &slots {
            let guard = match slot.conditions[..] {
                [only] => only.map(|number| conditions[number].clone()),
                _ => continue,
            };
            let arguments = slot.argument.iter().chain(&slot.picked).flat_map(|it| it.expression.clone());
            calling.extend(arguments.map(|argument| (argument, guard.clone())));
        }
        calling.retain(|(expression, _)| expression.calls_user());
        Self(Arc::new(Layout { list, sources, share_sets, takes_retractions, slots, conditions, calling }))
    }

    /// Records them in the shape of a node whose results have them as fields.
    pub fn record_in(&self, shape: &mut Shape) {
        for aggregate in self.list() {
            shape.schema.fix(&format!("aggregate.{}", aggregate.name), aggregate);
            shape.results.set(&aggregate.name, aggregate.column_type());
        }
    }

    /// The aggregates that [`Aggregates::record_in`] was called on, over the input that the plan found.
    pub fn recorded_in(schema: &Schema) -> Result<Self> {
        let mut input = Input { functions: Functions::Unloaded, ..Input::default() };
        let named =
            schema.settings.iter().filter_map(|(key, text)| Some((key.strip_prefix("aggregate.")?, text)));
        let list = named.map(|(name, text)| Aggregate::parse(name, text, &mut input).map_err(Error::msg));
        let share_sets = !schema.settings.contains_key("optimize");
        Ok(Self::lay_out(list.collect::<Result<_>>()?, share_sets, !schema.is_plain()))
    }

    /// The tables that their [`Views`](super::Views) would use over a changelog, as states of this `kind`.
    pub fn view_tables(&self, kind: &str) -> Vec<TableInfo> {
        let has_candidates = self.0.slots.iter().any(|slot| slot.function.deciding_values().is_some());
        let tables = [(members::TABLE, self.over(true).have_members()), (candidates::TABLE, has_candidates)];
        let used = tables.into_iter().filter(|&(_, is_used)| is_used);
        used.map(|(name, _)| TableInfo::new(name, kind, Some(state::Table::ordered(name)))).collect()
    }

    /// Whether they are over a changelog.
    #[inline]
    pub fn take_retractions(&self) -> bool {
        self.0.takes_retractions
    }

    /// Whether any takes each value once.
    pub fn have_members(&self) -> bool {
        self.have_sets() || self.have_distinct_sums()
    }

    /// Whether any adds up distinct values.
    pub fn have_distinct_sums(&self) -> bool {
        self.0.slots.iter().any(|slot| slot.function == Function::SumDistinct)
    }

    /// Whether the accumulators keep little more than a value each, once the members are in cells.
    pub fn are_bounded(&self) -> bool {
        use Function::{ApproxDistinct, ApproxPercentile, List, Top, User};
        let may_grow = |slot: &Slot| {
            matches!(slot.function, ApproxDistinct | ApproxPercentile(_) | List | Top(_) | User)
        };
        !self.0.slots.iter().any(may_grow)
    }

    /// The aggregates, in the manifest's order.
    pub fn list(&self) -> &[Aggregate] {
        &self.0.list
    }

    /// Their names, in that order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.list.iter().map(|aggregate| aggregate.name.as_str())
    }

    /// The slot of aggregate number `index`, and the text of its condition.
    pub(super) fn slot_of(&self, index: usize) -> (&Slot, Option<&str>) {
        (
            &self.0.slots[self.0.sources[index].slot],
            self.0.list[index].condition.as_ref().map(Expression::text),
        )
    }

    /// The number of a slot among those of the distinct sets.
    pub(super) fn set_of(&self, slot: usize) -> usize {
        self.0.slots[..slot].iter().filter(|it| it.function == Function::CountDistinct).count()
    }

    /// Whether aggregate number `index` lacks some of the records of `accumulators`.
    #[inline]
    pub fn is_partial(&self, index: usize, accumulators: &Accumulators) -> bool {
        let source = &self.0.sources[index];
        accumulators.0[source.slot].partial_bits() >> source.bit & 1 == 1
    }

    /// Whether the order of rows with the same time can change a result.
    pub fn depend_on_order(&self) -> bool {
        self.0.slots.iter().any(|slot| slot.function.follows_time() || slot.function == Function::User)
    }

    /// Whether they call a user's function, which may take long.
    pub fn call_user(&self) -> bool {
        let arguments = self.0.slots.iter().flat_map(|slot| [&slot.argument, &slot.picked]).flatten();
        arguments
            .flat_map(|argument| &argument.expression)
            .chain(&self.0.conditions)
            .any(Expression::calls_user)
    }

    /// Whether an accumulator grows with the number of distinct values.
    pub fn have_sets(&self) -> bool {
        self.0.slots.iter().any(|slot| slot.function == Function::CountDistinct)
    }

    /// Whether all of them do.
    pub fn are_all_sets(&self) -> bool {
        self.0.slots.iter().all(|slot| slot.function == Function::CountDistinct)
    }

    /// Whether the accumulators are few, and each keeps no more than a number or two.
    pub fn are_small(&self) -> bool {
        use Function::{Count, Max, Min, Sum, SumDecimal};
        let is_small = |slot: &Slot| match slot.function {
            Min | Max => slot.picked.is_none(),
            function => matches!(function, Count | Sum | SumDecimal),
        };
        self.0.slots.len() <= 8 && self.0.slots.iter().all(is_small)
    }

    /// Makes what takes the values out of rows, for one thread.
    pub fn reader(&self) -> ArgumentReader {
        ArgumentReader::new(self.0.clone())
    }

    /// Accumulators of no rows.
    pub fn accumulators(&self) -> Accumulators {
        Accumulators(self.0.slots.iter().map(Accumulator::new).collect())
    }

    /// Appends the results as members of an object, `"n":1,"total":2`, with no comma at either end.
    ///
    /// An error says that a ranking has no result. What was appended is complete even then.
    pub fn write_fields(&self, accumulators: &Accumulators, out: &mut Vec<u8>) -> Result<(), String> {
        self.write_covered(accumulators, |_| true, out)
    }

    /// The same, with null for each aggregate whose number `is_covered` denies.
    #[inline]
    pub fn write_covered(
        &self,
        accumulators: &Accumulators,
        is_covered: impl Fn(usize) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for (index, source) in self.0.sources.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(&source.label);
            match is_covered(index) {
                true => outcome = outcome.and(self.write_value(index, accumulators, out)),
                false => out.extend_from_slice(b"null"),
            }
        }
        outcome
    }

    /// Appends the result of aggregate number `index` as JSON. Errors are as in `write_fields`.
    #[inline]
    pub fn write_value(
        &self,
        index: usize,
        accumulators: &Accumulators,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let aggregate = &self.0.list[index];
        let source = &self.0.sources[index];
        accumulators.0[source.slot]
            .write(aggregate.function, source.bit, out)
            .map_err(|cause| format!("`{}` = {} {cause}", aggregate.name, aggregate.call))
    }
}

fn find_or_push<T>(list: &mut Vec<T>, wanted: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> usize {
    list.iter().position(wanted).unwrap_or_else(|| {
        list.push(make());
        list.len() - 1
    })
}
