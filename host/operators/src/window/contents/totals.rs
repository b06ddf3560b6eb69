//! What a part keeps of built-in aggregates.

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::metrics::Counter;
use wasmill_core::state::Table;

use crate::aggregate::codec::{Decoder, damaged, put_i64};
use crate::aggregate::remap::Remap;
use crate::aggregate::{Accumulators, Aggregates, Ledger};
use crate::key_state::KeyState;
use crate::window::cache::Storable;
use crate::window::cells::MEMBERS;

/// In the stored form, starts a ledger. Any other byte there says where the members have moved.
const LEDGER: u8 = 3;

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
    /// Only parts with large sets, and those of a changelog, have it.
    overflow: Option<Box<Overflow>>,
}

#[derive(Clone, Debug, Default)]
struct Overflow {
    moved: Moved,
    /// The overflow area that the members are due to move to, and the count of those that have.
    due: Option<(i64, Arc<Counter>)>,
    ledger: Option<Ledger>,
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
    pub(super) fn set_moved(&mut self, moved: Moved) {
        if moved != self.moved() {
            self.overflow.get_or_insert_default().moved = moved;
        }
    }

    #[inline]
    pub(super) fn due(&self) -> Option<&(i64, Arc<Counter>)> {
        self.overflow.as_ref()?.due.as_ref()
    }

    /// Moves its members to its overflow area, which is number `overflow` if it has none yet.
    #[inline(never)]
    pub(super) fn move_out(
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
        self.accumulators.move_members(table, overflow, state).map(|made| cells.add(made))
    }

    /// Has its members moved to this overflow area when it is next stored.
    pub(super) fn move_out_later(&mut self, overflow: i64, cells: &Arc<Counter>) {
        self.overflow.get_or_insert_default().due = Some((overflow, cells.clone()));
    }

    /// Its ledger, if it has had records of a changelog.
    #[inline]
    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.overflow.as_ref()?.ledger.as_ref()
    }

    /// Its accumulators and its ledger, which has this overflow area if it is new.
    pub(super) fn with_ledger(&mut self, overflow: i64) -> (&mut Accumulators, &mut Ledger) {
        let ledger = &mut self.overflow.get_or_insert_default().ledger;
        (&mut self.accumulators, ledger.get_or_insert_with(|| Ledger::in_area(overflow)))
    }

    /// Makes it the part of other aggregates.
    pub fn remap(&mut self, remap: &Remap) {
        self.accumulators = remap.accumulators(&self.accumulators);
        self.overflow.iter_mut().flat_map(|it| &mut it.ledger).for_each(|ledger| remap.ledger(ledger));
    }

    /// Makes it a summary.
    pub(super) fn drop_sets(&mut self) {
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
        if let Some(ledger) = self.ledger() {
            out.push(LEDGER);
            ledger.encode(out);
        }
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
        if let [LEDGER, rest @ ..] = stored.0 {
            stored.0 = rest;
            self.with_ledger(0).1.decode(stored)?;
        }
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
