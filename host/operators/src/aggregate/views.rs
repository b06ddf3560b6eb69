//! Accumulators with the cells that they keep beside themselves, as Flink's have data views.
//!
//! Counts, sums, lists and percentiles take a value back by themselves. A distinct count has its [`members`] in
//! cells, and every other aggregate its [`candidates`]. The accumulators hold the results all the same, so they are
//! merged and written as any others are.

use std::ops::Range;

use anyhow::{Error, Result};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::state::Table;
use wasmill_core::time::Timestamp;

use super::accumulator::{Accumulator, Accumulators};
use super::area::{Area, move_cells};
use super::candidates::{self, Best, Candidates, Found};
use super::codec::{damaged, put_u64};
use super::distinct::Member;
use super::layout::Aggregates;
use super::ledger::Ledger;
use super::members::{self, Counts, TERMS};
use super::reader::{ArgumentReader, Value};
use super::spec::Function;
use super::sum::Sum;
use crate::key_state::KeyState;

/// Counts a retraction whose record the state lacks. The counter shows only once there is one.
#[cold]
pub fn count_unmatched(metrics: &NodeMetrics) {
    metrics.counter("unmatched").add(1);
}

/// Whether the row gives anything to the accumulator of a slot.
#[inline]
fn takes(accumulator: &Accumulator, slot: usize, row: &ArgumentReader) -> bool {
    row.has_value(slot) && !matches!(accumulator, Accumulator::Partial(_))
}

/// Adds records to accumulators and their cells, and takes them back.
pub struct Views {
    aggregates: Aggregates,
    members: Table,
    /// By slot. Only a changelog has any.
    candidates: Vec<Option<Candidates>>,
    /// What [`Views::holds`] found for each of those.
    found: Vec<Found>,
    /// Whether the accumulators are never merged, so that the terms of a distinct sum can be in cells too.
    stand_alone: bool,
    /// The watermark at which the cells that are written next are dropped.
    pub expiry: Option<Timestamp>,
    encoded: Vec<u8>,
}

impl Views {
    /// For accumulators that may be merged, or that `stand_alone`.
    pub fn new(aggregates: &Aggregates, stand_alone: bool) -> Self {
        let of = |(number, slot)| Candidates::of(number, slot).filter(|_| aggregates.take_retractions());
        Self {
            aggregates: aggregates.clone(),
            members: Table::ordered(members::TABLE),
            candidates: aggregates.0.slots.iter().enumerate().map(of).collect(),
            found: Vec::new(),
            stand_alone,
            expiry: None,
            encoded: Vec::new(),
        }
    }

    /// If the row's value for a slot is kept as a member, the `sub` of that in `area`, and its mask.
    fn member_of(
        &self,
        slot: usize,
        row: &ArgumentReader,
        area: i64,
    ) -> Option<(impl AsRef<[u8]> + use<>, u64)> {
        let slots = &self.aggregates.0.slots;
        match (slots[slot].function, &row.values[slot]) {
            (Function::CountDistinct, &Value::Member(member, mask)) => {
                Some((members::sub_of(area, self.aggregates.set_of(slot), member), mask))
            }
            (Function::SumDistinct, Value::Bytes(term)) if self.stand_alone => {
                Some((members::sub_of(area, TERMS | slot, Member::of(&row.bytes[term.clone()])), 1))
            }
            _ => None,
        }
    }

    /// Counts the row's value for a slot once more, or with a `sign` of -1 once less, if it is kept as a member.
    /// Returns whether it is.
    fn count_member(
        &mut self,
        (slot, row): (usize, &ArgumentReader),
        sign: i64,
        accumulator: &mut Accumulator,
        area: &mut Area<'_, '_>,
    ) -> Result<bool> {
        let Some((sub, mask)) = self.member_of(slot, row, area.number) else { return Ok(false) };
        let mask = mask & !accumulator.partial_bits();
        if mask == 0 {
            return Ok(true);
        }
        let stored = area.state.get(self.members, sub.as_ref())?;
        let before = members::mask_of(stored)?;
        self.encoded.clear();
        let after = if self.aggregates.take_retractions() {
            let mut counts = Counts::decode(stored)?;
            counts.add(&Counts::of_mask(mask), sign);
            counts.encode(&mut self.encoded);
            counts.mask_above(0)
        } else if mask & !before == 0 {
            return Ok(true);
        } else {
            put_u64(before | mask, &mut self.encoded);
            before | mask
        };
        match (accumulator, &row.values[slot]) {
            (Accumulator::Set(set), _) if sign > 0 => set.count_moved(before ^ after),
            (Accumulator::Set(set), _) => set.uncount_moved(before ^ after),
            (Accumulator::List(list), Value::Bytes(term)) if before != after => {
                let term = Sum::of_json(&row.bytes[term.clone()]).map_err(Error::msg)?;
                if sign > 0 { list.moved.merge(&term) } else { list.moved.subtract(&term) }
            }
            _ => {}
        }
        match after {
            0 => area.state.delete(self.members, sub.as_ref())?,
            _ => area.put(self.members, sub.as_ref(), &self.encoded)?,
        }
        Ok(true)
    }

    /// Adds the row that `row` has just read.
    pub fn add(
        &mut self,
        (accumulators, ledger): (&mut Accumulators, &mut Ledger),
        row: &ArgumentReader,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let area = &mut Area { state, number: ledger.area, expiry: self.expiry };
        ledger.rows += 1;
        ledger.arrivals += 1;
        let mut kept = 0;
        for (slot, accumulator) in accumulators.0.iter_mut().enumerate() {
            if let Some(candidates) = &mut self.candidates[slot] {
                kept += 1;
                ledger.best.resize(ledger.best.len().max(kept), Best::default());
                if takes(accumulator, slot, row) {
                    candidates.add(row, ledger.arrivals, &mut ledger.best[kept - 1], area)?;
                }
            }
            if !self.count_member((slot, row), 1, accumulator, area)? {
                accumulator.add(slot, row);
            }
        }
        Ok(())
    }

    /// Whether the row that `row` has just read may be among those that were added, as far as they are kept.
    pub fn holds(
        &mut self,
        (accumulators, ledger): (&Accumulators, &Ledger),
        row: &ArgumentReader,
        state: &mut KeyState<'_>,
    ) -> Result<bool> {
        if ledger.rows == 0 {
            return Ok(false);
        }
        let area = &mut Area { state, number: ledger.area, expiry: self.expiry };
        self.found.clear();
        for (slot, accumulator) in
            accumulators.0.iter().enumerate().filter(|&(slot, it)| takes(it, slot, row))
        {
            let is_held = match (self.member_of(slot, row, area.number), &mut self.candidates[slot]) {
                (Some((sub, mask)), _) => {
                    mask & !accumulator.partial_bits()
                        & !members::mask_of(area.state.get(self.members, sub.as_ref())?)?
                        == 0
                }
                (_, Some(candidates)) => candidates.find(row, area)?.map(|it| self.found.push(it)).is_some(),
                _ => accumulator.may_hold(slot, row),
            };
            if !is_held {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes back the row for which [`Views::holds`] has just returned true. [`Views::refresh`] must follow before the
    /// accumulators are read or stored.
    pub fn retract(
        &mut self,
        (accumulators, ledger): (&mut Accumulators, &mut Ledger),
        row: &ArgumentReader,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let area = &mut Area { state, number: ledger.area, expiry: self.expiry };
        ledger.rows -= 1;
        self.found.reverse();
        let mut best = ledger.best.iter_mut();
        for (slot, accumulator) in accumulators.0.iter_mut().enumerate() {
            if let Some(candidates) = &mut self.candidates[slot] {
                let best = best.next().ok_or_else(damaged)?;
                if let Some(found) = self.found.pop_if(|_| takes(accumulator, slot, row)) {
                    candidates.retract(row, found, best, area)?;
                }
            } else if !self.count_member((slot, row), -1, accumulator, area)? {
                accumulator.retract(slot, row);
            }
        }
        Ok(())
    }

    /// Makes those accumulators again whose result may have been retracted.
    pub fn refresh(
        &mut self,
        (accumulators, ledger): (&mut Accumulators, &mut Ledger),
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let area = &mut Area { state, number: ledger.area, expiry: self.expiry };
        let slots = self.candidates.iter_mut().zip(&mut accumulators.0);
        let slots = slots.filter_map(|(candidates, accumulator)| Some((candidates.as_mut()?, accumulator)));
        slots
            .zip(&mut ledger.best)
            .try_for_each(|((it, accumulator), best)| it.refresh(accumulator, best, area))
    }

    /// Follows a merge of accumulators that have their cells in `areas`: moves all those to the ledger's own.
    pub fn gather(
        &mut self,
        (accumulators, ledger): (&mut Accumulators, &mut Ledger),
        areas: Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let area = &mut Area { state, number: ledger.area, expiry: self.expiry };
        let mut sets: Vec<_> = accumulators.sets().collect();
        for others in [areas.start..area.number, area.number + 1..areas.end] {
            move_cells(self.members, others.clone(), area, |sub, (own, other), out| {
                let (mut own, other) = (Counts::decode(Some(own))?, Counts::decode(Some(other))?);
                let set = sets.get_mut(members::address_of(sub)?.0).ok_or_else(damaged)?;
                set.uncount_moved(own.mask_above(0) & other.mask_above(0));
                own.add(&other, 1);
                own.encode(out);
                Ok(())
            })?;
            move_cells(Table::ordered(candidates::TABLE), others, area, |_, (own, other), out| {
                candidates::merge_cells(own, other, out)
            })?;
        }
        ledger.best.iter_mut().for_each(|best| best.is_stale = true);
        self.refresh((accumulators, ledger), state)
    }

    /// Deletes the cells of these areas.
    pub fn discard(&self, areas: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        if self.aggregates.have_members() {
            state.delete_range(self.members, areas.clone())?;
        }
        if self.candidates.iter().any(Option::is_some) {
            state.delete_range(Table::ordered(candidates::TABLE), areas)?;
        }
        Ok(())
    }
}
