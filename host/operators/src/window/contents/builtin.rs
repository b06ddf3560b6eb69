//! The built-in aggregates in a window. A distinct set that outgrows its part moves to an overflow area.
//!
//! Over a changelog, each part has its [`Views`] there from its first record on.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::metrics::Counter;
use wasmill_core::operator::{Context, Instance, Reject};
use wasmill_core::state::Table;

use super::Contents;
use super::overflow::Merged;
use super::sliding_distinct::SlidingDistinct;
use super::totals::{Moved, Totals};
use crate::aggregate::codec::{Decoder, damaged};
use crate::aggregate::members::{address_of, in_order, mask_of, sub_of};
use crate::aggregate::{Accumulators, Aggregates, ArgumentReader, Views};
use crate::key_state::KeyState;
use crate::window::cache::{Storable, Values};
use crate::window::cells::MEMBERS;
use crate::window::migration::WindowCoverage;
use crate::window::results::{Results, Window};
use crate::window::settings::{Kind, Settings};

/// The members that a part holds before they move out.
const MOST_INLINE: usize = 32;
/// About what a part of a changelog takes more.
const LEDGER_BYTES: usize = 256;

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
    /// Present if the input is a changelog, unless the state is plain.
    views: Option<Views>,
    values: Values,
    coverage: WindowCoverage,
}

impl Builtin {
    pub fn new(aggregates: &Aggregates, settings: &Settings, instance: &Instance) -> Self {
        let Instance { metrics, warm_up, .. } = instance;
        // The members of a part that is read once, and never merged, need not move out before it is stored.
        let is_read_once = matches!(settings, Settings { kind: Kind::Grid(_), early: None, .. })
            && settings.timing.lateness == 0
            && !settings.uses_panes();
        let values = match settings.optimize {
            true if aggregates.are_small() => {
                let ledger = if aggregates.take_retractions() { LEDGER_BYTES } else { 0 };
                Values::Small(aggregates.accumulators().heap_bytes() + ledger)
            }
            true if is_read_once && aggregates.have_sets() && !aggregates.take_retractions() => {
                Values::Holding
            }
            _ => Values::Any,
        };
        Self {
            aggregates: aggregates.clone(),
            reader: aggregates.reader(),
            partial: aggregates.accumulators(),
            members: aggregates.have_sets().then(|| (MEMBERS.table(), metrics.counter("set_cells"))),
            sliding_distinct: aggregates.have_sets().then(|| SlidingDistinct::new(aggregates)),
            views: aggregates.take_retractions().then(|| Views::new(aggregates, false)),
            values,
            coverage: WindowCoverage::new(warm_up, settings, aggregates.names()),
        }
    }

    #[inline(always)]
    fn accumulate(&mut self, accumulators: &mut Accumulators, row: Row<'_>) -> Result<()> {
        match row.header.kind {
            RowKind::Partial => return self.merge_partial(accumulators, row),
            RowKind::Retract => accumulators.retract(&self.reader),
            _ => accumulators.add(&self.reader),
        }
        Ok(())
    }

    /// Adds or retracts a record of a changelog.
    #[inline(never)]
    fn apply(
        &mut self,
        part: &mut Totals,
        row: Row<'_>,
        overflow: i64,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let Some(views) = &mut self.views else { return Ok(()) };
        let (accumulators, ledger) = part.with_ledger(overflow);
        let change = if row.header.kind == RowKind::Retract { Views::retract } else { Views::add };
        change(views, (accumulators, ledger), &self.reader, state)?;
        views.refresh((accumulators, ledger), state)?;
        let area = ledger.area;
        if self.members.is_some() {
            part.set_moved(Moved::To(area));
        }
        Ok(())
    }

    #[inline(never)]
    fn merge_partial(&mut self, accumulators: &mut Accumulators, row: Row<'_>) -> Result<()> {
        self.partial.decode(&mut Decoder(row.value)).map(|()| accumulators.merge(&self.partial))
    }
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

    fn has_summaries(&self) -> bool {
        // The sliding distinct counts cannot give a member up while its pane stays.
        self.views.is_none() || self.members.is_none()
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
        if self.views.is_some() || row.header.kind == RowKind::Retract {
            return Err(Reject::Bad("a summary has no views, so it must be merged again".to_owned()));
        }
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
        if self.sliding_distinct.is_none() || row.header.kind == RowKind::Retract {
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

    fn holds(&mut self, part: &Totals, state: &mut KeyState<'_>) -> Result<bool> {
        let Some(views) = &mut self.views else { return Ok(part.accumulators.may_hold(&self.reader)) };
        let Some(ledger) = part.ledger() else { return Ok(false) };
        views.holds((&part.accumulators, ledger), &self.reader, state)
    }

    #[inline(always)]
    fn add(
        &mut self,
        part: &mut Totals,
        row: Row<'_>,
        overflow: i64,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        if self.views.is_some() {
            return Ok(self.apply(part, row, overflow, state)?);
        }
        self.accumulate(&mut part.accumulators, row)?;
        if let Some((table, cells)) = self.members.as_ref().filter(|_| part.due().is_none())
            && (part.moved() != Moved::Nowhere
                || part.accumulators.sets().any(|set| set.members.len() > MOST_INLINE))
        {
            if self.values == Values::Holding {
                part.move_out_later(overflow, cells);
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
        if let Some(ledger) = later.ledger() {
            part.with_ledger(ledger.area).1.merge(ledger);
        }
        Ok(())
    }

    fn gather(&mut self, part: &mut Totals, overflows: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        let Some(views) = &mut self.views else { return Ok(()) };
        views.gather(part.with_ledger(overflows.start), overflows, state)
    }

    fn fire(
        &mut self,
        part: &mut Totals,
        window: &Window<'_>,
        results: &mut Results,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        if self.views.is_some() && part.ledger().is_none_or(|ledger| ledger.rows == 0) {
            return Ok(results.retract(window, cx)?);
        }
        if let Some((table, _)) = self.members {
            reconcile(part, table, window, &mut KeyState::new(cx.state, window.key))?;
        }
        if let Some((_, cells)) = part.due().cloned() {
            let masks = part.accumulators.sets().flat_map(|set| set.members.values());
            cells.add(masks.filter(|&&mask| mask != 0).count() as u64);
        }
        let is_covered = |figure| self.coverage.covers(figure, window.bounds);
        self.aggregates
            .write_covered(&part.accumulators, is_covered, results.fields())
            .map_err(Reject::Bad)?;
        Ok(results.emit(window, cx)?)
    }

    fn discard(&mut self, overflows: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        match (&self.views, &self.members) {
            (Some(views), _) => views.discard(overflows, state),
            (_, Some((table, _))) => state.delete_range(*table, overflows),
            _ => Ok(()),
        }
    }
}
