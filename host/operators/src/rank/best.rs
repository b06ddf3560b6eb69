//! Keeps the one leading record of each key of an append-only input, in one cell.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::operator::{Context, Reject, RowOperator};
use wasmill_core::state::{Table, Timer};
use wasmill_core::time::TimeDomain;

use super::held::Held;
use super::order::End;
use super::{Emit, Rank};
use crate::aggregate::codec::{Decoder, put_bytes};
use crate::key_state::KeyState;
use crate::key_state::record::Timed;
use crate::mini_batch::Holding;

/// A cell's `sub` is its scope.
pub const TABLE: &str = "best";

/// The sort key and the record in a cell.
#[inline]
pub fn decode(value: &[u8]) -> Result<(&[u8], Timed<'_>)> {
    let mut value = Decoder(value);
    Ok((value.bytes()?, Timed::decode(value.0)?))
}

pub struct Best {
    rank: Arc<Rank>,
    table: Table,
    held: Option<Held>,
    sort_key: Vec<u8>,
    record: Vec<u8>,
    value: Vec<u8>,
}

impl Best {
    pub fn new(rank: Arc<Rank>, held: Option<Held>) -> Self {
        let (sort_key, record, value) = Default::default();
        Self { rank, table: Table::point(TABLE), held, sort_key, record, value }
    }
}

impl Holding for Best {
    fn held(&self) -> usize {
        self.held.as_ref().map_or(0, Held::len)
    }

    fn release(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(held) = &mut self.held else { return Ok(()) };
        held.release((&self.rank, self.table), cx, |state, records| {
            records.extend(state.get(self.table, &[])?.map(decode).transpose()?.map(|(_, best)| best));
            Ok(())
        })
    }
}

impl RowOperator for Best {
    #[inline]
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let rank = &*self.rank;
        let Some(scope) = rank.admit(row, cx)? else { return Ok(()) };
        rank.order.sort_key(row, &mut self.sort_key).map_err(Reject::Bad)?;
        let state = &mut KeyState::new(cx.state, row.key);
        let old = state.get_live(cx.now, self.table, &scope)?.map(decode).transpose()?;
        // Comparing two empty slices is slow on some processors.
        let order =
            |(key, _): (&[u8], _)| if key.is_empty() { Ordering::Equal } else { self.sort_key[..].cmp(key) };
        match old.map(order) {
            Some(Ordering::Greater) => return Ok(()),
            Some(Ordering::Equal) if rank.ties == End::First => return Ok(()),
            _ => {}
        }
        let new = Timed { record: rank.new_fields.make_room(row, &mut self.record)?, ..Timed::of(row) };
        let old = old.map(|(_, old)| old);
        if let Some(held) = &mut self.held {
            held.note(row.key, row.header.origin, |records| {
                records.extend(old);
                Ok(())
            })?;
        } else if rank.emit == Emit::Changes && old != Some(new) {
            old.into_iter().for_each(|old| rank.emit(RowKind::Retract, old, 1, cx.out));
            rank.emit(RowKind::Insert, new, 1, cx.out);
        } else if old.is_none() {
            rank.schedule(row.key, new.time, state.state)?;
        }
        self.value.clear();
        put_bytes(&self.sort_key, &mut self.value);
        new.encode(&mut self.value);
        Ok(state.put_stamped(rank.ttl.stamp(cx.now), self.table, &scope, &self.value)?)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let scope = self.rank.scope(timer.time);
        let state = &mut KeyState::new(cx.state, timer.key());
        if let Some(value) = state.get_live(cx.now, self.table, &scope)? {
            self.rank.emit(RowKind::Insert, decode(value)?.1, 1, cx.out);
        }
        state.delete(self.table, &scope)
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        self.rank.prefetch(self.table, batch, rows, cx)
    }
}
