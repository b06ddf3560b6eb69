//! Adds to each record figures over its key's recent past, such as a total over seven days.
//!
//! A key has one cell for each bucket of time, in which figures of every length share accumulators.
//! One pass from the record's bucket backwards gives all its figures. A busy key keeps the outcome
//! of that pass while its newest bucket is open, so that only a bucket's first record makes one.

mod emitted;
mod figures;
mod history;
mod migration;
mod occurrences;
mod operator;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use wasmill_core::json::{NullKey, as_json};
use wasmill_core::manifest::{Named, Positive, Setting, Table};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Emits, Input, Recall, Retractions, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, Schema, TableInfo};
use wasmill_core::time::{Millis, rfc3339};

use self::figures::{FigureTable, Figures};
use self::history::{Bucket, Totals};
use self::migration::Lengths;
use self::operator::Rolling;
use crate::aggregate::candidates;
use crate::factory;
use crate::key_state::split;

/// The table of [`Bucket`]s.
const BUCKETS: &str = "buckets";
/// The table of the [`Totals`] of busy keys. It only saves work.
const RUNNING: &str = "running";
/// The table of [`occurrences::Occurrences`].
const SEEN: &str = "seen";
/// By bucket and distinct value, the records of a changelog that have it.
const REPEATS: &str = "repeats";

/// Adds figures over the key's recent past to each record.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Each key has its own state.
    key: Vec<String>,
    /// The width of a bucket of time.
    #[setting(required, via = Positive<Millis>)]
    bucket: Option<Millis>,
    /// The figures to add.
    #[setting(required)]
    aggregate: Option<Named<FigureTable>>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let mut input = Input { routing: Routing::Keyed(self.key), null_key: NullKey::Grouped, ..self.input };
        input.require_json();
        let figures =
            self.aggregate.and_then(|figures| Figures::compile(figures, self.bucket, table, &mut input));
        shape.inputs.push(input);
        shape.emits = Emits::Json;
        shape.has_late = true;
        shape.time = TimeUse::Needs;
        shape.retractions = Retractions::Follows;
        shape.takes_plain_state = true;
        shape.schema.tables.extend([
            TableInfo::new(BUCKETS, "buckets", Some(state::Table::ordered(BUCKETS))),
            TableInfo::new(RUNNING, "totals", Some(state::Table::point(RUNNING))),
            TableInfo::new(SEEN, "distinct values", Some(state::Table::point(SEEN))),
            TableInfo::new(REPEATS, "distinct values", Some(state::Table::point(REPEATS))),
            TableInfo::new(emitted::TABLE, "records", Some(state::Table::ordered(emitted::TABLE))),
        ]);
        let figures = figures?;
        shape.schema.tables.extend(figures.plain.view_tables("buckets"));
        figures.record_in(&mut shape.schema);
        for aggregate in figures.sets.iter().chain([&figures.plain]).flat_map(|set| set.list()) {
            shape.results.set(&aggregate.name, aggregate.column_type());
        }
        shape.aggregating = Some(Arc::new(Lengths::of(&figures)));
        shape.summary = figures.summary();
        shape.recall = Recall::Span(Millis(figures.longest().saturating_mul(figures.width_ms)));
        let graph_context = shape.graph_context.clone();
        Some(factory(move |instance| {
            let is_changelog = graph_context.get().is_some_and(|it| it.has_retractions);
            Rolling::new(figures.over(is_changelog && !instance.has_plain_state), is_changelog, instance)
        }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        thread_local! {
            /// A dump asks for cell after cell of one operator, whose conditions are slow to compile.
            static LAST: RefCell<Option<(Schema, Option<Figures>)>> = const { RefCell::new(None) };
        }
        let StoredCell { schema, table, sub, value, .. } = cell;
        let described = LAST.with_borrow_mut(|last| {
            last.take_if(|(known, _)| known != schema);
            let (_, figures) = last.get_or_insert_with(|| (schema.clone(), Figures::recorded_in(schema)));
            let figures = figures.as_ref().context("the operator's settings cannot be read");
            figures
                .and_then(|figures| describe(figures, &table.name, sub, value))
                .unwrap_or_else(|error| json!({ "error": error.to_string() }))
        });
        Some(described.into())
    }
}

fn describe(figures: &Figures, table: &str, sub: &[u8], value: &[u8]) -> Result<Value> {
    let start = |bucket: i64| rfc3339(bucket.saturating_mul(figures.width_ms));
    let mut totals = Totals::new(figures);
    if table == emitted::TABLE {
        return Ok(json!({ "bucket": start(split(sub)?.0), "record": as_json(value) }));
    } else if table == candidates::TABLE {
        return candidates::describe(&figures.plain, split(sub)?.1, value);
    } else if table == REPEATS {
        let (bucket, sub) = split(sub)?;
        let (_, member) = occurrences::describe_sub(sub).context("a stored value is damaged")?;
        let records = u64::from_be_bytes(value.try_into()?);
        return Ok(json!({ "bucket": start(bucket), "value": member, "records": records }));
    } else if table == SEEN {
        let (set, member) = occurrences::describe_sub(sub).context("a stored value is damaged")?;
        let of = figures.sets.get(set).map(|set| set.list()[0].to_string());
        let buckets: Vec<_> = occurrences::buckets_in(value).map(start).collect();
        return Ok(json!({ "of": of, "value": member, "buckets": buckets }));
    } else if table == RUNNING {
        totals.decode(value)?;
    } else {
        let mut bucket = Bucket::new(figures);
        bucket.decode(value)?;
        totals.show_only(history::bucket_of(sub)?, &bucket);
    }
    let mut values = serde_json::Map::new();
    for figure in &figures.list {
        let mut text = Vec::new();
        // A figure that has no value is written as null.
        let _ = totals.write(figures, figure, &mut text);
        values.insert(figure.name.clone(), serde_json::from_slice(&text)?);
    }
    Ok(json!({ "bucket": start(totals.last), "figures": values }))
}
