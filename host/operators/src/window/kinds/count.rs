//! Count windows, which lie on a grid over the numbers of a key's records.

use std::ops::Range;

use anyhow::Result;
use wasmill_core::batch::{Batch, Row};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{Context, Reject, RowOperator};
use wasmill_core::state::{State, Timer};
use wasmill_core::time::{END_OF_TIME, TimeDomain};

use super::Core;
use super::panes::Panes;
use crate::aggregate::codec::{Decoder, put_i64};
use crate::key_state::KeyState;
use crate::window::cache::{Cache, Storable, Values};
use crate::window::cells::{ALL, COUNTS};
use crate::window::contents::Contents;
use crate::window::grid::Grid;
use crate::window::results::Window;

/// A key's cell.
#[derive(Clone)]
pub struct Counted<P> {
    /// The records so far. Where windows do not overlap, those since the last result.
    pub records: i64,
    /// The pane that is being filled.
    pub part: P,
}

impl<P: Storable> Storable for Counted<P> {
    fn clear(&mut self) {
        self.records = 0;
        self.part.clear();
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_i64(self.records, out);
        self.part.encode(out);
    }

    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.records = stored.i64()?;
        self.part.decode(stored)
    }
}

pub struct CountWindows<C: Contents> {
    core: Core<C>,
    grid: Grid,
    cache: Cache<Counted<C::Part>>,
    panes: Panes<C>,
}

impl<C: Contents> CountWindows<C> {
    pub fn new(core: Core<C>, size: i64, slide: i64, metrics: &NodeMetrics) -> Self {
        let grid = Grid::counting(size, slide);
        let cache =
            Cache::new(COUNTS, Counted { records: 0, part: core.contents.part() }, Values::Any, metrics);
        Self { panes: Panes::new(&core.contents, grid.overlap()), core, grid, cache }
    }
}

/// The timer that drops a key's remainder at the end of input.
fn last_timer(row: Row<'_>) -> Timer {
    Timer::new(END_OF_TIME, row.key, &[])
}

impl<C: Contents> RowOperator for CountWindows<C> {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let core = &mut self.core;
        let key = row.key;
        core.contents.read(row).map_err(Reject::Bad)?;
        let slot = self.cache.open(key, None, &mut **cx.state)?;
        let pane = self.grid.pane(slot.value.records);
        if !pane.windows.is_empty() {
            core.add(&mut slot.value.part, row, pane.bounds.start, cx)?;
        }
        slot.value.records += 1;
        if slot.save() {
            cx.state.set_timer(TimeDomain::Event, last_timer(row))?;
        }
        let number = *pane.windows.start();
        let Counted { records, part } = &mut slot.value;
        let (start, end) = (self.grid.start(number), self.grid.end(number));
        let window = Window { key, bounds: None, overflows: start..end };
        if self.grid.overlap() == 1 {
            if *records == end {
                core.fire(Ok(part), &window, false, cx)?;
                core.discard(&window, cx)?;
                slot.delete();
                cx.state.delete_timer(TimeDomain::Event, &last_timer(row))?;
            }
        } else if *records == pane.bounds.end {
            let state = &mut KeyState::new(cx.state, key);
            self.panes.put(pane.bounds.start, part, state)?;
            part.clear();
            if *records == end {
                let merged = self.panes.merge_next(&mut core.contents, start..end, state);
                core.fire(merged, &window, false, cx)?;
                let spent = start..self.grid.start(number + 1);
                self.panes.delete(&mut core.contents, spent.clone(), &mut KeyState::new(cx.state, key))?;
                core.discard(&Window { overflows: spent, ..window }, cx)?;
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let key = timer.key();
        self.cache.open(key, None, &mut **cx.state)?.delete();
        if self.grid.overlap() > 1 {
            let state = &mut KeyState::new(cx.state, key);
            self.panes.forget_pivot(state)?;
            self.panes.delete(&mut self.core.contents, ALL, state)?;
        }
        self.core.discard(&Window { key, bounds: None, overflows: ALL }, cx)
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        self.core.expect(batch, rows.clone());
        self.cache.prefetch(rows.map(|index| (batch.key(index), None)), &mut **cx.state)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.core.end_call();
        self.cache.end_call(&mut **cx.state)
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.cache.flush(state)
    }
}
