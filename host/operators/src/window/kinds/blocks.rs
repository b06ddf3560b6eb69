//! Puts any window together in a time that grows with the logarithm of its panes.
//!
//! A block is a range whose length is a power of two and whose start is a multiple of that. One with many
//! panes is stored when it is first merged, and dropped when one of its panes changes.

use std::ops::Range;

use anyhow::{Error, Result};
use wasmill_core::operator::Reject;
use wasmill_core::state::Table;

use crate::aggregate::codec::Decoder;
use crate::key_state::{KeyState, join};
use crate::window::cache::Storable;
use crate::window::cells::{BLOCKS, PANES};
use crate::window::contents::Contents;

/// Up to this many panes are merged one by one.
const FEW_PANES: usize = 8;

/// A block's start, and the logarithm of its length.
#[derive(Clone, Copy)]
struct Block(i64, u8);

impl Block {
    fn around(time: i64, level: u8) -> Self {
        Self(time >> level << level, level)
    }

    fn range(self) -> Range<i64> {
        self.0..self.0 + (1 << self.1)
    }
}

/// The level of blocks that are longer than `window`.
fn level_above(window: &Range<i64>) -> u8 {
    (window.end - window.start).ilog2() as u8 + 1
}

pub struct Blocks<C: Contents> {
    panes: Table,
    blocks: Table,
    scratch: C::Part,
}

impl<C: Contents> Blocks<C> {
    pub fn new(contents: &C) -> Self {
        Self { panes: PANES.table(), blocks: BLOCKS.table(), scratch: contents.part() }
    }

    /// Merges the summaries of the window's panes into `part`.
    pub fn merge(
        &mut self,
        contents: &mut C,
        part: &mut C::Part,
        window: &Range<i64>,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        let first = Block::around(window.start, level_above(window));
        [first, Block(first.range().end, first.1)]
            .into_iter()
            .try_for_each(|block| self.merge_block(contents, part, window, block, state))
    }

    /// Merges the panes that are in both the block and the window.
    fn merge_block(
        &mut self,
        contents: &mut C,
        part: &mut C::Part,
        window: &Range<i64>,
        block @ Block(start, level): Block,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        let range = start.max(window.start)..block.range().end.min(window.end);
        if range.is_empty() {
            return Ok(());
        }
        let sub = join(start, &[level]);
        let is_whole = range == block.range();
        if is_whole && let Some(stored) = state.get(self.blocks, &sub)? {
            self.scratch.decode(&mut Decoder(stored))?;
            return contents.merge(part, &self.scratch);
        }

        let mut panes = 0;
        state.scan::<Error>(self.panes, range.clone(), |_, _, _| {
            panes += 1;
            Ok(panes <= FEW_PANES)
        })?;
        if panes <= FEW_PANES {
            return state.scan(self.panes, range, |_, _, value| {
                contents.decode_summary(&mut self.scratch, value)?;
                contents.merge(part, &self.scratch).map(|()| true)
            });
        }
        let mut whole = is_whole.then(|| contents.part());
        for half in [start, start + (1 << (level - 1))] {
            let part = whole.as_mut().unwrap_or(part);
            self.merge_block(contents, part, window, Block(half, level - 1), state)?;
        }
        let Some(whole) = whole else { return Ok(()) };
        state.put(self.blocks, &sub, whole.encoded(&mut Vec::new()))?;
        contents.merge(part, &whole)
    }

    /// Drops the blocks that hold `pane`, one of whose windows is `window`.
    pub fn invalidate(&self, pane: i64, window: &Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        // A calendar's other windows may be a little longer.
        let top = level_above(window);
        if state.first(self.blocks, Block::around(pane, top).0..pane + 1)?.is_none() {
            return Ok(());
        }
        (1..=top).try_for_each(|level| {
            let sub = join(Block::around(pane, level).0, &[level]);
            if state.get(self.blocks, &sub)?.is_some() { state.delete(self.blocks, &sub) } else { Ok(()) }
        })
    }

    /// Deletes the blocks that start in `range`.
    pub fn delete(&self, range: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        state.delete_range(self.blocks, range)
    }
}
