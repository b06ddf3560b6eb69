//! Aggregates the records of each key with no window, as `GROUP BY` does.
//!
//! The output is a changelog: a result that changes is retracted and given again, and that of a group whose records
//! are all retracted is withdrawn. With no aggregates a result never changes, so this is `DISTINCT`.

mod cell;
mod migration;
mod operator;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{Named, Positive, Setting, Table, ValueOr};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{Combiner, Instance, Operator, OperatorFactory};
use wasmill_core::plan::{Emits, GraphContext, Input, Retractions, Routing, Sees, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::TableInfo;
use wasmill_core::time::Millis;

use self::cell::{GROUPS, Group};
use self::migration::Grouping;
use self::operator::Groups;
use crate::aggregate::codec::Decoder;
use crate::aggregate::{AggregateTable, Aggregates};
use crate::mini_batch::{Latency, MiniBatch};
use crate::window::{Local, Storable, describe_view, refuse_clashes};

/// Keeps the aggregates of each key up to date.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Without it all records are one group.
    key: Vec<String>,
    /// The fields of a result beside the key. Without any, each key is given once.
    aggregate: Option<Named<ValueOr<String, AggregateTable>>>,
    /// How long by the wall clock a group is kept after its last record. Default: for ever.
    #[setting(via = Positive<Millis>)]
    ttl: Option<Millis>,
    /// `false` turns the optimisations off, so that each record's change is given.
    #[setting(default = true)]
    optimize: bool,
    #[setting(flatten)]
    latency: Latency,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { input, key, aggregate, ttl, optimize, latency } = self;
        let mut input = Input { routing: Routing::Keyed(key.clone()), null_key: NullKey::Grouped, ..input };
        let aggregates = Aggregates::compile(aggregate.unwrap_or_default(), table, &mut input, optimize);
        shape.inputs.push(input);
        shape.emits = Emits::Json;
        shape.sees = Sees::Fields;
        shape.time = TimeUse::Drops;
        shape.results.are_new = true;
        shape.is_unbounded = ttl.is_none();
        shape.summary = ttl.map_or_else(String::new, |ttl| format!("kept for {ttl}"));
        shape.retractions = match &aggregates {
            Some(aggregates) if aggregates.list().is_empty() => Retractions::Follows,
            _ => Retractions::Updates,
        };

        let aggregates = aggregates?;
        let mark = ("_retract".to_owned(), "the mark of retractions");
        let keys = key.iter().map(|name| (name.clone(), "a field of the key"));
        refuse_clashes(table, &Vec::from_iter([mark].into_iter().chain(keys)), &aggregates);
        aggregates.record_in(shape);
        shape.aggregating = Some(Arc::new(Grouping));
        if !optimize {
            shape.schema.fix("optimize", false);
        }
        shape.schema.tables.push(TableInfo::new(GROUPS.0, "groups", Some(GROUPS.table())));
        shape.schema.tables.extend(aggregates.view_tables("groups"));
        let graph_context = shape.graph_context.clone();
        Some(Box::new(Factory { key, aggregates, ttl, optimize, latency, graph_context }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        let StoredCell { schema, table, sub, value, .. } = cell;
        let described =
            describe_view(schema, &table.name, sub, value).unwrap_or_else(|| describe_group(cell));
        Some(described.unwrap_or_else(|error| json!({ "error": error.to_string() })).into())
    }
}

fn describe_group(cell: StoredCell<'_>) -> Result<Value> {
    let mut group = Group::new(&Aggregates::recorded_in(cell.schema)?);
    group.decode(&mut Decoder(cell.value))?;
    Ok(serde_json::from_slice(&[b"{", &group.fields[..], b"}"].concat())?)
}

struct Factory {
    key: Vec<String>,
    aggregates: Aggregates,
    ttl: Option<Millis>,
    optimize: bool,
    latency: Latency,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl Factory {
    /// The aggregates over the input that the plan has found.
    fn aggregates(&self) -> Aggregates {
        self.aggregates.over(self.graph_context.get().is_some_and(|it| it.has_retractions))
    }
}

impl OperatorFactory for Factory {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let longest = self.latency.within(self.graph_context.get().copied().unwrap_or_default());
        // With no aggregates there is nothing to save by waiting.
        let longest = if self.aggregates.list().is_empty() { Millis(0) } else { longest };
        Ok(MiniBatch::boxed(Groups::new(self, instance), longest))
    }

    fn combiner(&self, senders: usize, metrics: &NodeMetrics) -> Option<Box<dyn Combiner>> {
        let aggregates = self.aggregates();
        // The terms of a distinct sum are looked up one by one.
        if self.optimize && !aggregates.have_distinct_sums() {
            Local::if_it_pays(None, &aggregates, senders, metrics)
        } else {
            None
        }
    }
}
