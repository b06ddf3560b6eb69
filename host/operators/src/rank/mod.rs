//! Ranks the records of each key: top-N, dedupe, and `ORDER BY … LIMIT`.
//!
//! An instance is the cheapest of three operators that serves. `first` only counts, where the earliest records of an
//! append-only input lead. `best` has one cell for the one record that leads such an input. `top` serves all else.

mod best;
mod changes;
mod first;
mod held;
mod order;
mod ranking;
#[cfg(test)]
mod tests;
mod top;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde_json::{Value, json};
use smallvec::SmallVec;
use wasmill_core::batch::{Batch, Header, Row, RowKind};
use wasmill_core::column::ColumnType;
use wasmill_core::json::{NullKey, label};
use wasmill_core::key::Key;
use wasmill_core::manifest::{MaybeEmpty, Setting, Table};
use wasmill_core::operator::{Context, Instance, Operator, OperatorFactory, Output, Reject, WithTimers};
use wasmill_core::plan::{Emits, GraphContext, Input, Retractions, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, TableInfo, Timer};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp, usable};

use self::held::Held;
use self::order::{End, Order, OrderSetting};
use crate::aggregate::codec::Decoder;
use crate::key_state::record::{NewFields, Timed};
use crate::key_state::{Arrivals, Ttl, sortable};
use crate::mini_batch::{Latency, MiniBatch};

/// Ranks the records of each key, and keeps those that lead.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Each key has its own ranking.
    key: MaybeEmpty<String>,
    /// The fields that order the records. With none, all records tie.
    order: OrderSetting,
    /// Which arrival leads among records that tie.
    #[setting(default = "first")]
    ties: End,
    /// How many records of a key are kept. Left out, all are.
    limit: Option<usize>,
    /// How many leading records are skipped before those.
    offset: usize,
    /// The field that gets a record's rank, from 1.
    into: Option<String>,
    /// When results leave: as a changelog, once for each event time, or once at the end of input.
    #[setting(default = "changes")]
    emit: Emit,
    #[setting(flatten)]
    ttl: Ttl,
    #[setting(flatten)]
    latency: Latency,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Emit {
    Changes,
    Time,
    End,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { input, key: MaybeEmpty(key), order, ties, limit, offset, into, emit, ttl, latency } = self;
        let has_few_leaders = key.is_empty() && limit.is_some();
        let mut input = Input { routing: Routing::Keyed(key), null_key: NullKey::Grouped, ..input };
        let order = Order::new(order, &mut input);
        let new_fields = NewFields::new(into.iter().cloned().collect(), &mut input);
        if emit == Emit::Time && ttl.length.is_some() {
            table.problem("ttl", "does not apply with `emit = \"time\"`, whose state the watermark drops");
        }
        if emit == Emit::Changes && offset > 0 && limit.is_none() && !order.is_empty() {
            table.problem("offset", "needs a `limit`, unless `emit` is \"time\" or \"end\"");
        }
        let offset = offset as u64;
        let end = limit.map_or(u64::MAX, |limit| offset + limit as u64);
        let label = into.as_deref().map(label);
        let rank = Rank { order, ties, offset, end, label, new_fields, emit, ttl };

        shape.inputs.push(input);
        shape.emits = if into.is_some() { Emits::Json } else { Emits::AsInput };
        into.iter().for_each(|name| shape.results.set(name, ColumnType::Integer));
        shape.has_late = emit == Emit::Time;
        shape.is_unbounded_over_changelog = emit != Emit::Time && ttl.length.is_none();
        shape.is_unbounded = shape.is_unbounded_over_changelog && !has_few_leaders;
        (shape.time, shape.retractions) = match emit {
            Emit::Changes if rank.is_by_arrival() => (TimeUse::Passes, Retractions::Follows),
            Emit::Changes => (TimeUse::Passes, Retractions::Updates),
            Emit::Time => (TimeUse::Needs, Retractions::Absorbs),
            Emit::End => (TimeUse::Drops, Retractions::Absorbs),
        };
        let limit = limit.map_or_else(|| "all".to_owned(), |limit| limit.to_string());
        shape.summary = format!("{limit} by {}", rank.order);
        let schema = &mut shape.schema;
        schema.fix("order", &rank.order);
        schema.fix("ties", if ties == End::First { "first" } else { "last" });
        schema.fix("limit", limit);
        schema.fix("offset", offset);
        schema.fix("emit", ["changes", "time", "end"][emit as usize]);
        into.iter().for_each(|name| schema.fix("into", name));
        let point = |name, kind| TableInfo::new(name, kind, Some(state::Table::point(name)));
        let ordered = |name| TableInfo::new(name, "records", Some(state::Table::ordered(name)));
        schema.tables.extend([
            point(first::TABLE, "counts"),
            point(best::TABLE, "records"),
            point(ranking::HEADS, "counts"),
            ordered(ranking::LEADING),
            ordered(ranking::TRAILING),
            Arrivals::declare(),
        ]);
        Some(Box::new(Factory { rank: Arc::new(rank), latency, graph_context: shape.graph_context.clone() }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        let described = match cell.table.name.as_str() {
            first::TABLE | ranking::HEADS => {
                Decoder(cell.value).u64().map(|count| json!({ "records": count }))
            }
            best::TABLE => best::decode(cell.value).map(|(_, best)| best.describe()),
            Arrivals::TABLE => Ok(Value::Null),
            _ => Timed::decode(cell.value).map(Timed::describe),
        };
        described.ok().map(Described::from)
    }
}

struct Factory {
    rank: Arc<Rank>,
    latency: Latency,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl OperatorFactory for Factory {
    fn open(&self, _: Instance) -> Result<Box<dyn Operator>> {
        let rank = self.rank.clone();
        let context = self.graph_context.get().copied().unwrap_or_default();
        let (has_retractions, longest) = (context.has_retractions, self.latency.within(context));
        // A record that expired while its change was held would be retracted.
        let holds = longest.0 > 0
            && rank.emit == Emit::Changes
            && rank.end <= held::MOST_RANKS as u64
            && rank.ttl.length.is_none();
        let held = holds.then(Held::default);
        Ok(if !has_retractions && rank.emit == Emit::Changes && rank.is_by_arrival() {
            WithTimers::boxed(first::First::new(rank))
        } else if !has_retractions && (rank.offset, rank.end) == (0, 1) {
            MiniBatch::boxed(best::Best::new(rank, held), longest)
        } else {
            MiniBatch::boxed(top::Top::new(rank, has_retractions, held), longest)
        })
    }
}

/// Tells apart the rankings of one key, and starts the `sub` of their cells. It is empty unless each time has its own.
type Scope = SmallVec<[u8; 8]>;

/// The settings, as the instances use them.
struct Rank {
    order: Order,
    ties: End,
    /// The ranks after `offset` and up to `end` are emitted.
    offset: u64,
    end: u64,
    /// The start of the member `into`.
    label: Option<Vec<u8>>,
    new_fields: NewFields,
    emit: Emit,
    ttl: Ttl,
}

impl Rank {
    /// Whether no record ever passes an earlier one.
    fn is_by_arrival(&self) -> bool {
        self.order.is_empty() && self.ties == End::First
    }

    #[inline]
    fn scope(&self, time: Timestamp) -> Scope {
        if self.emit == Emit::Time { Scope::from_buf(sortable(time)) } else { Scope::new() }
    }

    /// The scope of the ranking that `row` belongs to, or `None` after it has left as a late record.
    #[inline]
    fn admit(&self, row: Row<'_>, cx: &mut Context<'_>) -> Result<Option<Scope>, Reject> {
        if self.emit == Emit::Time && usable(row.header.time).map_err(Reject::Bad)? <= cx.now.event {
            cx.out.late(row);
            return Ok(None);
        }
        Ok(Some(self.scope(row.header.time)))
    }

    /// Prefetches the cell that each of `rows` has in a point table.
    fn prefetch(
        &self,
        table: state::Table,
        batch: &Batch,
        rows: Range<usize>,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        if self.emit != Emit::Time {
            return cx.state.prefetch(&mut rows.map(|index| table.cell(batch.key(index), &[])));
        }
        let scopes: Vec<_> = batch.headers()[rows.clone()].iter().map(|it| sortable(it.time)).collect();
        cx.state.prefetch(&mut rows.zip(&scopes).map(|(index, scope)| table.cell(batch.key(index), scope)))
    }

    /// Sets the timer of a ranking that is emitted once, and whose first record has this `time`.
    fn schedule(&self, key: Key<'_>, time: Timestamp, state: &mut dyn state::State) -> Result<()> {
        let due = match self.emit {
            Emit::Changes => return Ok(()),
            Emit::Time => time,
            Emit::End => END_OF_TIME,
        };
        state.set_timer(TimeDomain::Event, Timer::new(due, key, &[]))
    }

    /// Emits or retracts a record that has this `rank`.
    #[inline]
    fn emit(&self, kind: RowKind, Timed { time, record }: Timed<'_>, rank: u64, out: &mut Output) {
        let header = Header { kind, time: if self.emit == Emit::End { NO_TIME } else { time }, ..out.cause };
        match &self.label {
            None => out.batch.push(header, record),
            Some(label) => out.emit_with(header, |bytes| {
                NewFields::write(record, &[label, itoa::Buffer::new().format(rank).as_bytes()], bytes);
            }),
        }
    }
}
