//! The operator that keeps a copy of the followed tables, and makes a changelog of their changes.
//!
//! The server names a deleted row only by its key, leaves unchanged TOAST values out, and says nothing of the rows
//! that a `TRUNCATE` removes. The copy has them all, as they were emitted. It also makes a snapshot safe to repeat:
//! a row that is found again changes nothing, and one that is not is swept away at the end.

use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Error, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{Header, Row, RowKind};
use wasmill_core::json::{members, write_name};
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::operator::{
    AT_ONCE, Context, Instance, Operator, OperatorFactory, Output, Reject, RowOperator, WithTimers,
};
use wasmill_core::plan::{Emits, GraphContext, Input, Retractions, Routing, Shape};
use wasmill_core::retraction::write_marked;
use wasmill_core::state::{self, Cell, Stored, TableInfo, Timer};
use wasmill_core::time::{TimeDomain, Timestamp};
use wasmill_formats::read::oversized;

use super::change::{Change, RowId, TableId};

const TABLE: &str = "rows";
/// A sweep looks at this many cells, or retracts this many equal rows, before a barrier may pass.
const PAGE: usize = 64;

/// Makes the operator.
#[derive(Clone)]
pub struct Factory {
    /// Whether a retraction leaves as a record with its mark.
    marks: bool,
    /// The field with the time of a row's commit, which a snapshot does not know.
    time_field: Option<String>,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl Factory {
    /// The operator's shape, and its factory.
    pub fn define(marks: bool, time_field: Option<String>) -> (Shape, Box<dyn OperatorFactory>) {
        let mut shape = Shape {
            // One instance has all rows, so that it can sweep them.
            inputs: vec![Input::of(Vec::new(), Routing::Keyed(Vec::new()))],
            retractions: if marks { Retractions::Refuses } else { Retractions::Emits },
            emits: Emits::Json,
            can_date_changes: !marks,
            summary: "the rows of its tables".to_owned(),
            ..Shape::default()
        };
        shape.schema.tables.push(TableInfo::new(TABLE, "records", Some(state::Table::ordered(TABLE))));
        let factory = Self { marks, time_field, graph_context: shape.graph_context.clone() };
        (shape, Box::new(factory))
    }

    fn emit(&self, kind: RowKind, time: Timestamp, record: &[u8], out: &mut Output) {
        if self.marks && kind == RowKind::Retract {
            // A row is always an object.
            let header = Header { kind: RowKind::Insert, time, ..out.cause };
            return out.emit_with(header, |bytes| _ = write_marked(record, bytes));
        }
        out.batch.push(Header { kind, time, ..out.cause }, record);
    }

    /// Retracts a row at its own time, or for a temporal join at that of the change.
    fn retract(&self, tally: Tally, record: &[u8], changed: Timestamp, out: &mut Output) {
        let dates_changes = self.graph_context.get().is_some_and(|it| it.dates_changes);
        self.emit(
            RowKind::Retract,
            if dates_changes { changed.max(tally.time) } else { tally.time },
            record,
            out,
        );
    }

    /// Whether two records differ at most in their commit times, and in nulls that one of them lacks.
    fn are_alike(&self, one: &[u8], other: &[u8]) -> bool {
        let values = |record| {
            let mut values = Vec::new();
            let _ = members(record, |name, value| {
                if value != b"null" && Some(&*name) != self.time_field.as_deref() {
                    values.push((name, value));
                }
            });
            values
        };
        one == other || values(one) == values(other)
    }
}

impl OperatorFactory for Factory {
    fn open(&self, _: Instance) -> Result<Box<dyn Operator>> {
        let (old, value) = Default::default();
        let rows = Rows { table: state::Table::ordered(TABLE), old, value };
        Ok(WithTimers::boxed(TableCopy { setup: self.clone(), rows, record: Vec::new() }))
    }
}

/// What is stored before a record.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    time: Timestamp,
    /// How many rows have the record. With a key it is one.
    count: u64,
    /// The last snapshot that had any, and how many it had.
    snapshot: u64,
    found: u64,
}

impl Tally {
    fn found_by(self, snapshot: u64) -> u64 {
        if self.snapshot == snapshot { self.found } else { 0 }
    }
}

/// The cells, each under a table and the hash of a [`RowId`].
struct Rows {
    table: state::Table,
    /// The record that was loaded last.
    old: Vec<u8>,
    value: Vec<u8>,
}

fn sub(id: RowId) -> [u8; 18] {
    std::array::from_fn(|at| if at < 2 { id.table[at] } else { id.hash[at - 2] })
}

impl Rows {
    fn cell<'a>(&self, sub: &'a [u8]) -> Cell<'a> {
        self.table.cell(Key::NONE, sub)
    }

    fn load(&mut self, sub: &[u8], cx: &mut Context<'_>) -> Result<Option<Tally>> {
        let Some(stored) = cx.state.get(self.cell(sub))? else { return Ok(None) };
        let (tally, record) = postcard::take_from_bytes(stored.value).context("a stored row is damaged")?;
        record.clone_into(&mut self.old);
        Ok(Some(tally))
    }

    /// Stores `record`, or else the one that was loaded last. A count of zero removes it.
    fn store(&mut self, sub: &[u8], tally: Tally, record: Option<&[u8]>, cx: &mut Context<'_>) -> Result<()> {
        if tally.count == 0 {
            return cx.state.delete(self.cell(sub));
        }
        self.value.clear();
        self.value = postcard::to_extend(&tally, std::mem::take(&mut self.value))?;
        self.value.extend(record.unwrap_or(&self.old));
        cx.state.put(self.cell(sub), Stored::plain(&self.value))
    }
}

/// A sweep that is under way, as its timer holds it.
#[derive(Serialize, Deserialize)]
struct Sweep {
    table: Option<TableId>,
    snapshot: u64,
    time: Timestamp,
    /// The `sub` from which it goes on.
    next: Vec<u8>,
}

struct TableCopy {
    setup: Factory,
    rows: Rows,
    /// That of the change at hand.
    record: Vec<u8>,
}

impl TableCopy {
    /// Adds the record, which `snapshot` may have found.
    fn add(&mut self, id: RowId, snapshot: Option<u64>, cx: &mut Context<'_>) -> Result<()> {
        let Self { setup, rows, record } = self;
        let old = rows.load(&sub(id), cx)?;
        let mut tally = old.unwrap_or_default();
        if let Some(snapshot) = snapshot {
            tally = Tally { snapshot, found: tally.found_by(snapshot) + 1, ..tally };
        }
        let is_known = old.is_some()
            && (!id.is_key
                || rows.old == *record
                || (snapshot.is_some() && setup.are_alike(&rows.old, record)));
        if is_known {
            if !id.is_key && (snapshot.is_none() || tally.found > tally.count) {
                tally.count += 1;
                setup.emit(RowKind::Insert, tally.time, &rows.old, cx.out);
            }
            return rows.store(&sub(id), tally, None, cx);
        }
        let time = cx.out.cause.time;
        old.into_iter().for_each(|old| setup.retract(old, &rows.old, time, cx.out));
        setup.emit(RowKind::Insert, time, record, cx.out);
        rows.store(&sub(id), Tally { time, count: 1, ..tally }, Some(record), cx)
    }

    /// Removes up to `most` of the rows under `sub`, but for those that `snapshot` has found. Returns whether it left any.
    fn remove(
        &mut self,
        sub: &[u8],
        (most, snapshot): (u64, Option<u64>),
        time: Timestamp,
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        let Some(tally) = self.rows.load(sub, cx)? else { return Ok(false) };
        let gone = tally.count.saturating_sub(snapshot.map_or(0, |snapshot| tally.found_by(snapshot)));
        (0..gone.min(most)).for_each(|_| self.setup.retract(tally, &self.rows.old, time, cx.out));
        self.rows.store(sub, Tally { count: tally.count - gone.min(most), ..tally }, None, cx)?;
        Ok(gone > most)
    }

    fn delete(&mut self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        self.remove(&sub(id), (1, None), cx.out.cause.time, cx).map(drop)
    }

    fn update(&mut self, old: RowId, new: RowId, unchanged: &[String], cx: &mut Context<'_>) -> Result<()> {
        if !unchanged.is_empty()
            && let Some(cause) = self.fill_in(old, unchanged, cx)?
        {
            cx.out.bad(&self.record[..self.record.len().min(1 << 10)], cause);
            return self.delete(old, cx);
        }
        if old != new {
            self.delete(old, cx)?;
        } else if !new.is_key {
            return Ok(());
        }
        self.add(new, None, cx)
    }

    /// Gives the record the `unchanged` fields of the row `old`. Returns why it is bad, if it is.
    fn fill_in(&mut self, old: RowId, unchanged: &[String], cx: &mut Context<'_>) -> Result<Option<String>> {
        if self.rows.load(&sub(old), cx)?.is_none() {
            let name = &unchanged[0];
            return Ok(Some(format!(
                "the update leaves `{name}` as it was, and the row before it was a bad record"
            )));
        }
        let mut kept = Vec::new();
        members(&self.rows.old, |name, value| kept.push((name, value)))?;
        kept.retain(|(name, _)| unchanged.iter().any(|it| it == name));
        let mut whole = vec![b'{'];
        members(&self.record, |name, value| {
            write_name(&name, &mut whole);
            whole.extend(kept.iter().find(|(it, _)| *it == name).map_or(value, |&(_, old)| old));
        })?;
        whole.push(b'}');
        self.record = whole;
        Ok((self.record.len() > MAX_RECORD_BYTES).then(oversized))
    }

    /// Sweeps a page, and leaves the rest to a timer, which fires before any later change.
    fn sweep(&mut self, mut sweep: Sweep, cx: &mut Context<'_>) -> Result<()> {
        let (mut gone, mut looked_at, mut next) = (Vec::new(), 0, None);
        cx.state.scan_while::<Error>(self.rows.cell(&sweep.next), |sub, stored| {
            if sweep.table.is_some_and(|table| !sub.starts_with(&table)) {
                return Ok(false);
            } else if looked_at == PAGE {
                next = Some(sub.to_vec());
                return Ok(false);
            }
            looked_at += 1;
            let tally: Tally = postcard::from_bytes(stored.value)?;
            gone.extend((tally.count > tally.found_by(sweep.snapshot)).then(|| sub.to_vec()));
            Ok(true)
        })?;
        for sub in gone {
            if cx.out.is_full() || self.remove(&sub, (PAGE as u64, Some(sweep.snapshot)), sweep.time, cx)? {
                next = Some(sub);
                break;
            }
        }
        let Some(next) = next else { return Ok(()) };
        sweep.next = next;
        cx.state.set_timer(TimeDomain::Event, Timer::new(AT_ONCE, Key::NONE, &postcard::to_stdvec(&sweep)?))
    }
}

impl RowOperator for TableCopy {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        Ok(match Change::read(row.value, &mut self.record)? {
            Change::Insert(id) => self.add(id, None, cx),
            Change::Update { old, new, unchanged } => self.update(old, new, &unchanged, cx),
            Change::Delete(id) => self.delete(id, cx),
            Change::Found { id, snapshot } => self.add(id, Some(snapshot), cx),
            Change::Sweep { table, snapshot } => {
                let next = table.map(Vec::from).unwrap_or_default();
                self.sweep(Sweep { table, snapshot, time: row.header.time, next }, cx)
            }
        }?)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        self.sweep(postcard::from_bytes(&timer.namespace).context("a stored sweep is damaged")?, cx)
    }
}
