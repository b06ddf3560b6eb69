//! The built-in aggregates in a window. A distinct set that outgrows its part moves to an overflow area.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::metrics::{Counter, NodeMetrics};
use wasmill_core::operator::{Context, Reject};
use wasmill_core::state::Table;

use super::Contents;
use super::overflow::Merged;
use super::sliding_distinct::SlidingDistinct;
use crate::aggregate::codec::{Decoder, damaged, put_i64, put_u64};
use crate::aggregate::{Accumulators, Aggregates, ArgumentReader, Member};
use crate::key_state::{KeyState, join};
use crate::window::cache::{Storable, Values};
use crate::window::cells::MEMBERS;
use crate::window::results::{Results, Window};
use crate::window::settings::{Kind, Settings};

/// The members that a part holds before they move out.
const MOST_INLINE: usize = 32;

/// Where the members are that have moved out of a part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Moved {
    #[default]
    Nowhere,
    /// In this overflow area, and the sets have counted them.
    To(i64),
    /// In several, which may share members, so they have to be counted afresh.
    Scattered,
}

/// The aggregates of some records.
#[derive(Clone, Debug)]
pub struct Totals {
    pub accumulators: Accumulators,
    /// Only parts with large sets have it.
    overflow: Option<Box<Overflow>>,
}

#[derive(Clone, Debug, Default)]
struct Overflow {
    moved: Moved,
    /// The overflow area that the members are due to move to, and the count of those that have.
    due: Option<(i64, Arc<Counter>)>,
}

impl Totals {
    pub fn new(aggregates: &Aggregates) -> Self {
        Self { accumulators: aggregates.accumulators(), overflow: None }
    }

    #[inline]
    pub(super) fn moved(&self) -> Moved {
        self.overflow.as_ref().map_or(Moved::Nowhere, |overflow| overflow.moved)
    }

    #[inline]
    fn set_moved(&mut self, moved: Moved) {
        if moved != self.moved() {
            self.overflow.get_or_insert_default().moved = moved;
        }
    }

    #[inline]
    fn due(&self) -> Option<&(i64, Arc<Counter>)> {
        self.overflow.as_ref()?.due.as_ref()
    }

    /// Moves its members to its overflow area, which is number `overflow` if it has none yet.
    #[inline(never)]
    fn move_out(
        &mut self,
        table: Table,
        overflow: i64,
        cells: &Counter,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        if self.moved() == Moved::Nowhere {
            self.set_moved(Moved::To(overflow));
        }
        let overflow = if let Moved::To(earlier) = self.moved() { earlier } else { overflow };
        let mut encoded = Vec::new();
        for (index, set) in self.accumulators.sets().enumerate() {
            for (member, mask) in in_order(set.members.drain()) {
                let sub = sub_of(overflow, index, member);
                let known = mask_of(state.get(table, &sub)?)?;
                if mask & !known != 0 {
                    set.count_moved(mask & !known);
                    encoded.clear();
                    put_u64(mask | known, &mut encoded);
                    state.put(table, &sub, &encoded)?;
                    cells.add(u64::from(known == 0));
                }
            }
        }
        Ok(())
    }

    /// Makes it a summary.
    fn drop_sets(&mut self) {
        self.accumulators.sets().for_each(|set| set.clear());
        self.set_moved(Moved::Nowhere);
    }
}

impl Storable for Totals {
    #[inline]
    fn clear(&mut self) {
        self.accumulators.clear();
        self.overflow = None;
    }

    #[inline]
    fn prefetch(&self) {
        self.accumulators.prefetch();
    }

    fn held(&mut self) -> usize {
        if self.due().is_some() { self.accumulators.sets().map(|set| set.members.len()).sum() } else { 0 }
    }

    #[inline]
    fn spill(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        let Some((overflow, cells)) = self.overflow.as_mut().and_then(|it| it.due.take()) else {
            return Ok(());
        };
        self.move_out(MEMBERS.table(), overflow, &cells, state)
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self.moved() {
            Moved::Nowhere => out.push(0),
            Moved::To(overflow) => {
                out.push(1);
                put_i64(overflow, out);
            }
            Moved::Scattered => out.push(2),
        }
        self.accumulators.encode(out);
    }

    #[inline]
    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.overflow = None;
        let moved = match stored.array()? {
            [0] => Moved::Nowhere,
            [1] => Moved::To(stored.i64()?),
            [2] => Moved::Scattered,
            _ => return Err(damaged()),
        };
        self.set_moved(moved);
        self.accumulators.decode(stored)
    }
}

/// Windows of built-in aggregates.
pub struct Builtin {
    aggregates: Aggregates,
    reader: ArgumentReader,
    /// What the last row held, if a combiner made it.
    partial: Accumulators,
    /// The overflow areas' table and the count of its cells, if there are distinct sets.
    members: Option<(Table, Arc<Counter>)>,
    /// Present if there are distinct sets.
    sliding_distinct: Option<SlidingDistinct>,
    values: Values,
}

impl Builtin {
    pub fn new(aggregates: &Aggregates, settings: &Settings, metrics: &NodeMetrics) -> Self {
        // The members of a part that is read once, and never merged, need not move out before it is stored.
        let is_read_once = matches!(settings, Settings { kind: Kind::Grid(_), early: None, .. })
            && settings.timing.lateness == 0
            && !settings.uses_panes();
        let values = match settings.optimize {
            true if aggregates.are_small() => Values::Small(aggregates.accumulators().heap_bytes()),
            true if is_read_once && aggregates.have_sets() => Values::Holding,
            _ => Values::Any,
        };
        Self {
            aggregates: aggregates.clone(),
            reader: aggregates.reader(),
            partial: aggregates.accumulators(),
            members: aggregates.have_sets().then(|| (MEMBERS.table(), metrics.counter("set_cells"))),
            sliding_distinct: aggregates.have_sets().then(|| SlidingDistinct::new(aggregates)),
            values,
        }
    }

    #[inline(always)]
    fn accumulate(&mut self, accumulators: &mut Accumulators, row: Row<'_>) -> Result<()> {
        if row.header.kind == RowKind::Partial {
            return self.merge_partial(accumulators, row);
        }
        accumulators.add(&self.reader);
        Ok(())
    }

    #[inline(never)]
    fn merge_partial(&mut self, accumulators: &mut Accumulators, row: Row<'_>) -> Result<()> {
        self.partial.decode(&mut Decoder(row.value)).map(|()| accumulators.merge(&self.partial))
    }
}

/// In the order of their cells, in which those are quickest to find.
fn in_order<T>(members: impl Iterator<Item = (Member, T)>) -> SmallVec<[(Member, T); 2]> {
    let mut members: SmallVec<_> = members.collect();
    members.sort_unstable_by_key(|(member, _): &(Member, T)| u128::from_be_bytes(member.0));
    members
}

pub(super) fn sub_of(overflow: i64, set: usize, member: Member) -> SmallVec<[u8; 32]> {
    let mut sub = join(overflow, &(set as u16).to_be_bytes());
    sub.extend_from_slice(&member.0);
    sub
}

/// The set and the member in a `sub`, after its overflow area.
pub(super) fn address_of(sub: &[u8]) -> Result<(usize, Member)> {
    let mut sub = Decoder(sub);
    Ok((u16::from_be_bytes(sub.array()?).into(), Member(sub.array()?)))
}

pub(super) fn mask_of(stored: Option<&[u8]>) -> Result<u64> {
    stored.map_or(Ok(0), |stored| Decoder(stored).u64())
}

/// Sees to it that each member of a merged part counts once, be it in the part, in overflow areas or in both.
fn reconcile(part: &mut Totals, table: Table, window: &Window<'_>, state: &mut KeyState<'_>) -> Result<()> {
    match part.moved() {
        Moved::Nowhere => {}
        Moved::To(overflow) => {
            for (index, set) in part.accumulators.sets().enumerate() {
                for (member, mask) in in_order(set.members.iter_mut().map(|(&member, mask)| (member, mask))) {
                    *mask &= !mask_of(state.get(table, &sub_of(overflow, index, member))?)?;
                }
            }
        }
        Moved::Scattered => {
            let mut sets: Vec<_> = part.accumulators.sets().collect();
            sets.iter_mut().for_each(|set| set.moved.fill(0));
            let mut cells = Merged::open(table, window.overflows.clone(), state)?;
            let mut previous = SmallVec::new();
            let mut counted = 0;
            while let Some((sub, value)) = cells.next(state)? {
                let (set, member) = address_of(&sub)?;
                let mask = Decoder(&value).u64()?;
                let set = sets.get_mut(set).ok_or_else(damaged)?;
                if let Some(inline) = set.members.get_mut(&member) {
                    *inline &= !mask;
                }
                counted = if sub == previous { counted } else { 0 };
                set.count_moved(mask & !counted);
                previous = sub;
                counted |= mask;
            }
        }
    }
    Ok(())
}

impl Contents for Builtin {
    type Part = Totals;

    fn part(&self) -> Totals {
        Totals::new(&self.aggregates)
    }

    fn values(&self) -> Values {
        self.values
    }

    fn decode_summary(&self, summary: &mut Totals, pane: &[u8]) -> Result<()> {
        summary.decode(&mut Decoder(pane)).map(|()| summary.drop_sets())
    }

    fn add_to_summary(
        &mut self,
        summary: &mut Totals,
        row: Row<'_>,
        _: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        self.accumulate(&mut summary.accumulators, row)?;
        summary.drop_sets();
        Ok(())
    }

    fn complete(&mut self, summary: &mut Totals, window: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        self.sliding_distinct.as_mut().map_or(Ok(()), |counts| counts.count(summary, window, state))
    }

    fn before_amending(
        &mut self,
        pane: (i64, &mut Totals),
        row: Row<'_>,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        if self.sliding_distinct.is_none() {
            return Ok(());
        }
        let mut added = self.aggregates.accumulators();
        self.accumulate(&mut added, row)?;
        self.sliding_distinct.as_mut().map_or(Ok(()), |counts| counts.amend(pane, &mut added, state))
    }

    fn before_deleting(&mut self, until: i64, state: &mut KeyState<'_>) -> Result<()> {
        self.sliding_distinct.as_mut().map_or(Ok(()), |counts| counts.release(until, state))
    }

    fn reader(&mut self) -> Option<&mut ArgumentReader> {
        Some(&mut self.reader)
    }

    #[inline(always)]
    fn read(&mut self, row: Row<'_>) -> Result<(), String> {
        if row.header.kind == RowKind::Partial { Ok(()) } else { self.reader.read(row) }
    }

    #[inline(always)]
    fn add(
        &mut self,
        part: &mut Totals,
        row: Row<'_>,
        overflow: i64,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        self.accumulate(&mut part.accumulators, row)?;
        if let Some((table, cells)) = self.members.as_ref().filter(|_| part.due().is_none())
            && (part.moved() != Moved::Nowhere
                || part.accumulators.sets().any(|set| set.members.len() > MOST_INLINE))
        {
            if self.values == Values::Holding {
                part.overflow.get_or_insert_default().due = Some((overflow, cells.clone()));
            } else {
                part.move_out(*table, overflow, cells, state)?;
            }
        }
        Ok(())
    }

    fn has_columns(&self) -> bool {
        self.reader.has_columns()
    }

    #[inline]
    fn typed_rows(&self, batch: &Batch, rows: Range<usize>) -> usize {
        self.reader.typed_rows(batch, rows)
    }

    #[inline]
    fn add_columns<T>(
        &self,
        rows: (&Batch, usize),
        places: &[u32],
        owners: &mut [T],
        part_of: impl Fn(&mut T) -> &mut Totals,
    ) {
        self.reader.add_columns(rows, places, owners, |owner| &mut part_of(owner).accumulators);
    }

    fn merge(&mut self, part: &mut Totals, later: &Totals) -> Result<(), Reject> {
        part.accumulators.merge(&later.accumulators);
        part.set_moved(match (part.moved(), later.moved()) {
            (only, Moved::Nowhere) | (Moved::Nowhere, only) => only,
            _ => Moved::Scattered,
        });
        Ok(())
    }

    fn fire(
        &mut self,
        part: &mut Totals,
        window: &Window<'_>,
        results: &mut Results,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        if let Some((table, _)) = self.members {
            reconcile(part, table, window, &mut KeyState::new(cx.state, window.key))?;
        }
        if let Some((_, cells)) = part.due().cloned() {
            let masks = part.accumulators.sets().flat_map(|set| set.members.values());
            cells.add(masks.filter(|&&mask| mask != 0).count() as u64);
        }
        self.aggregates.write_fields(&part.accumulators, results.fields()).map_err(Reject::Bad)?;
        Ok(results.emit(window, cx)?)
    }

    fn discard(&mut self, overflows: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        self.members.as_ref().map_or(Ok(()), |&(table, _)| state.delete_range(table, overflows))
    }
}
