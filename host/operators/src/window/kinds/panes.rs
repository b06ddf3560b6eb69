//! Puts overlapping windows together from their panes.
//!
//! Where a window has many panes, merging them all for each result would cost what the panes saved. So
//! a key has a pivot within its window. Each pane before the pivot has a suffix, which is that pane
//! merged with the others up to the pivot, and those after it are merged into one running part as they
//! come. A result is then one suffix and the running part. When the window's start passes the pivot,
//! a new one is chosen, so each pane is merged a fixed number of times.
//!
//! A window that fires again is merged from `blocks`. So are all up to the next pivot, once a record has come
//! for a pane that has a suffix.

use std::ops::Range;

use anyhow::{Error, Result};
use wasmill_core::batch::Row;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::operator::Reject;
use wasmill_core::state::Table;

use super::blocks::Blocks;
use crate::aggregate::codec::{Decoder, put_i64};
use crate::key_state::{KeyState, sortable};
use crate::window::cache::Storable;
use crate::window::cells::{PANES, PIVOTS, SUFFIXES};
use crate::window::contents::Contents;

/// Up to this many windows for a record, a pivot costs more than it saves.
const LEAST_OVERLAP: i64 = 16;

/// A key's cell of [`PIVOTS`].
struct Pivot<P> {
    at: i64,
    /// The end of the last window that was put together. It is before `at` if the suffixes are out of date.
    until: i64,
    /// The panes from `at` to `until`.
    running: P,
}

pub struct Panes<C: Contents> {
    panes: Table,
    suffixes: Table,
    /// `None` where results are merged from the panes themselves.
    pivots: Option<Table>,
    pivot: Pivot<C::Part>,
    blocks: Blocks<C>,
    merged: C::Part,
    scratch: C::Part,
    encoded: Vec<u8>,
    /// The starts of the panes that [`Panes::merge`] last merged. They spare its caller more scans.
    starts: Vec<i64>,
}

impl<C: Contents> Panes<C> {
    /// `overlap` is the number of windows that a record is in.
    pub fn new(contents: &C, overlap: i64) -> Self {
        Self {
            panes: PANES.table(),
            suffixes: SUFFIXES.table(),
            pivots: (overlap > LEAST_OVERLAP && contents.has_summaries()).then(|| PIVOTS.table()),
            pivot: Pivot { at: 0, until: 0, running: contents.part() },
            blocks: Blocks::new(contents),
            merged: contents.part(),
            scratch: contents.part(),
            encoded: Vec::new(),
            starts: Vec::new(),
        }
    }

    /// Whether windows are merged from summaries.
    #[inline]
    pub fn are_many(&self) -> bool {
        self.pivots.is_some()
    }

    /// Stores a pane.
    pub fn put(&mut self, start: i64, part: &C::Part, state: &mut KeyState<'_>) -> Result<()> {
        state.put(self.panes, &sortable(start), part.encoded(&mut self.encoded))
    }

    /// The panes of any window, merged.
    pub fn merge(
        &mut self,
        contents: &mut C,

        window: Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<&mut C::Part, Reject> {
        self.merged.clear();
        self.starts.clear();
        if self.are_many() {
            self.blocks.merge(contents, &mut self.merged, &window, state)?;
            contents.complete(&mut self.merged, window, state)?;
            return Ok(&mut self.merged);
        }
        let merging = state.scan(self.panes, window, |start, _, value| {
            self.starts.push(start);
            self.scratch.decode(&mut Decoder(value))?;
            contents.merge(&mut self.merged, &self.scratch).map(|()| true)
        });
        merging.inspect_err(|_| self.starts.clear())?;
        Ok(&mut self.merged)
    }

    /// The same, for the window after the one that this was last called for.
    pub fn merge_next(
        &mut self,
        contents: &mut C,
        window: Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<&mut C::Part, Reject> {
        let Some(pivots) = self.pivots else { return self.merge(contents, window, state) };
        self.starts.clear();
        if !self.load_pivot(pivots, state)? || window.start > self.pivot.at || window.end < self.pivot.until {
            state.delete(pivots, &[])?;
            // In the middle, the pivot leaves room for records that come behind the watermark.
            self.pivot.at = window.start.midpoint(window.end);
            self.pivot.until = self.pivot.at;
            self.pivot.running.clear();
            self.merged.clear();
            self.write_suffixes(contents, window.start..self.pivot.at, state)?;
        } else if self.pivot.until < self.pivot.at {
            return self.merge(contents, window, state);
        }
        let Pivot { at, until, running } = &mut self.pivot;
        let mut merge = |part: &mut C::Part, summary: &[u8]| {
            contents.decode_summary(&mut self.scratch, summary)?;
            contents.merge(part, &self.scratch)
        };
        state.scan(self.panes, *until..window.end, |_, _, pane| merge(running, pane).map(|()| true))?;
        *until = window.end;
        self.merged.clear();
        state
            .scan(self.suffixes, window.start..*at, |_, _, it| merge(&mut self.merged, it).map(|()| false))?;
        contents.merge(&mut self.merged, running)?;
        self.store_pivot(pivots, state)?;
        contents.complete(&mut self.merged, window, state)?;
        Ok(&mut self.merged)
    }

    /// Writes the suffixes of the panes in `range`, given that of the next pane in `merged`.
    fn write_suffixes(
        &mut self,
        contents: &mut C,

        range: Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        let mut panes = Vec::new();
        let mut values = Vec::new();
        state.scan::<Error>(self.panes, range.clone(), |start, _, value| {
            panes.push((start, values.len()));
            values.extend_from_slice(value);
            Ok(values.len() < BATCH_BYTES || panes.len() == 1)
        })?;
        if values.len() >= BATCH_BYTES && panes.len() > 1 {
            drop((panes, values));
            let middle = range.start.midpoint(range.end);
            self.write_suffixes(contents, middle..range.end, state)?;
            return self.write_suffixes(contents, range.start..middle, state);
        }
        for (start, offset) in panes.into_iter().rev() {
            contents.decode_summary(&mut self.scratch, &values[offset..])?;
            contents.merge(&mut self.scratch, &self.merged)?;
            std::mem::swap(&mut self.scratch, &mut self.merged);
            state.put(self.suffixes, &sortable(start), self.merged.encoded(&mut self.encoded))?;
        }
        Ok(())
    }

    /// Keeps up with a row that was added to a pane which may have been merged already, and is in `window`.
    pub fn amend(
        &mut self,
        contents: &mut C,
        row: Row<'_>,
        (pane, window): (i64, &Range<i64>),
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let Some(pivots) = self.pivots else { return Ok(()) };
        self.blocks.invalidate(pane, window, state)?;
        if !self.load_pivot(pivots, state)? || pane >= self.pivot.until {
            return Ok(());
        }
        if pane < self.pivot.at || contents.add_to_summary(&mut self.pivot.running, row, state).is_err() {
            self.pivot.until = self.pivot.at - 1;
        }
        self.store_pivot(pivots, state)
    }

    fn load_pivot(&mut self, pivots: Table, state: &mut KeyState<'_>) -> Result<bool> {
        let Some(mut stored) = state.get(pivots, &[])?.map(Decoder) else { return Ok(false) };
        self.pivot.at = stored.i64()?;
        self.pivot.until = stored.i64()?;
        self.pivot.running.decode(&mut stored).map(|()| true)
    }

    fn store_pivot(&mut self, pivots: Table, state: &mut KeyState<'_>) -> Result<()> {
        self.encoded.clear();
        put_i64(self.pivot.at, &mut self.encoded);
        put_i64(self.pivot.until, &mut self.encoded);
        self.pivot.running.encode(&mut self.encoded);
        state.put(pivots, &[], &self.encoded)
    }

    /// Drops the key's pivot. Its suffixes are written anew with the next one, or go with their panes.
    pub fn forget_pivot(&self, state: &mut KeyState<'_>) -> Result<()> {
        self.pivots.map_or(Ok(()), |pivots| state.delete(pivots, &[]))
    }

    /// Follows [`Panes::merge_next`]: deletes the panes that start in `spent`, which starts where that
    /// window did, and returns whether the `next` window has any.
    pub fn move_on(
        &self,
        contents: &mut C,

        spent: Range<i64>,
        next: Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<bool> {
        if self.starts.last().is_some_and(|last| next.contains(last)) {
            let mut spent = self.starts.iter().take_while(|start| spent.contains(start));
            return spent.try_for_each(|&start| state.delete(self.panes, &sortable(start))).map(|()| true);
        }
        if !spent.is_empty() {
            self.delete(contents, spent, state)?;
        }
        Ok(state.first(self.panes, next)?.is_some())
    }

    /// Deletes the panes that start in `range`.
    pub fn delete(&self, contents: &mut C, range: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        if self.are_many() {
            contents.before_deleting(range.end, state)?;
            self.blocks.delete(range.clone(), state)?;
            state.delete_range(self.suffixes, range.clone())?;
        }
        state.delete_range(self.panes, range)
    }
}
