//! Adds to each record aggregates over the records of its key that precede it: SQL's `OVER`.
//!
//! In event time a record waits for the watermark, so that records enter their key's [`frame`] in order.

mod frame;
mod head;
mod migration;
mod operator;
mod outputs;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{
    FromManifest, Item, Json, MaybeEmpty, Named, NonNegative, Setting, Table, ValueOr, choose, schema,
};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Emits, Input, Recall, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, TableInfo};
use wasmill_core::time::{Millis, TimeDomain};

use self::migration::Reaches;
use self::operator::{OverOperator, WAITING};
use self::outputs::{LagKeys, Outputs};
use crate::aggregate::AggregateTable;
use crate::aggregate::codec::Decoder;
use crate::key_state::Ttl;
use crate::{buffer, factory};

/// Adds to each record aggregates over the preceding records of its key.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Each key has its own frame.
    key: MaybeEmpty<String>,
    /// The time that orders the records.
    #[setting(default = "event")]
    clock: TimeDomain,
    /// How many records before the present one the frame holds, or "unbounded".
    rows: Option<Reach<usize>>,
    /// How far back in time the frame reaches, or "unbounded". Records of one event time share a frame.
    range: Option<Reach<NonNegative<Millis>>>,
    /// The aggregates to add, by name.
    aggregate: Option<Named<ValueOr<String, AggregateTable>>>,
    /// The values of earlier records to add, by name.
    lag: Named<LagKeys>,
    #[setting(flatten)]
    ttl: Ttl,
}

/// A bound, or the word "unbounded".
struct Reach<T>(Option<T>);

impl<T: FromManifest> FromManifest for Reach<T> {
    fn schema() -> Json {
        schema::any_of([T::schema(), schema::words(&["unbounded"])])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        choose(item, [("unbounded", Self(None))]).or_else(|_| match T::from_manifest(item, folder) {
            Ok(bound) => Ok(Self(Some(bound))),
            Err(problem) => Err(format!("{problem}; it may also be \"unbounded\"")),
        })
    }
}

/// How far before the present record a frame starts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Preceding {
    Rows(u64),
    Range(Millis),
    Unbounded,
}

impl fmt::Display for Preceding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => rows.fmt(f),
            Self::Range(range) => range.fmt(f),
            Self::Unbounded => f.write_str("unbounded"),
        }
    }
}

/// The settings, as the instances use them.
struct Over {
    clock: TimeDomain,
    preceding: Preceding,
    /// Whether the records of one event time enter the frame together.
    has_peers: bool,
    outputs: Outputs,
    ttl: Ttl,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { input, key: MaybeEmpty(key), clock, rows, range, aggregate, lag, ttl } = self;
        let mut input = Input { routing: Routing::Keyed(key), null_key: NullKey::Grouped, ..input };
        let outputs = Outputs::compile(aggregate, lag, table, &mut input);
        shape.inputs.push(input);
        shape.emits = Emits::Json;
        shape.has_late = clock == TimeDomain::Event;
        shape.time = if clock == TimeDomain::Event { TimeUse::Needs } else { TimeUse::Passes };
        if table.has("rows") == table.has("range") {
            table.problem("rows", "give either `rows`, such as 10, or `range`, such as \"5m\"");
        }
        let (unit, preceding) = match (rows, range) {
            (Some(Reach(rows)), _) => ("rows", rows.map(|rows| Preceding::Rows(rows as u64))),
            (_, range) => ("range", range?.0.map(|NonNegative(range)| Preceding::Range(range))),
        };
        let preceding = preceding.unwrap_or(Preceding::Unbounded);
        let is_timed = matches!(preceding, Preceding::Range(_));
        if is_timed && ttl.length.is_some() {
            table.problem("ttl", "does not apply with a bounded `range`, whose state expires by itself");
        }
        shape.is_unbounded = !is_timed && ttl.length.is_none();
        shape.summary = format!("{unit} {preceding} preceding");
        shape.schema.fix(unit, preceding);
        if clock == TimeDomain::Processing && matches!(preceding, Preceding::Range(_)) {
            shape.recall = Recall::WallClock;
        }
        shape.schema.fix("clock", if clock == TimeDomain::Event { "event" } else { "processing" });
        shape.schema.tables.extend([
            buffer::declare(WAITING),
            TableInfo::new(frame::HEADS, "frames", Some(state::Table::point(frame::HEADS))),
            TableInfo::new(frame::ENTRIES, "accumulators", Some(state::Table::point(frame::ENTRIES))),
            TableInfo::new(frame::SEEN, "distinct values", Some(state::Table::ordered(frame::SEEN))),
        ]);
        let outputs = outputs?;
        outputs.record_in(shape);
        let lags = outputs.lags.iter().map(|lag| (lag.name.clone(), lag.by)).collect();
        shape.aggregating = Some(Arc::new(Reaches { clock, preceding, lags }));
        let over = Arc::new(Over { clock, preceding, has_peers: unit == "range", outputs, ttl });
        Some(factory(move |instance| OverOperator::new(over.clone(), &instance.warm_up)))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        let mut value = Decoder(cell.value);
        let described: Value = match cell.table.name.as_str() {
            WAITING => value.bytes().map(|_| buffer::describe(cell.sub, value.0)).ok()?,
            frame::SEEN => json!({ "records": value.u64().ok()? }),
            _ => frame::describe(value).ok()?,
        };
        Some(described.into())
    }
}
