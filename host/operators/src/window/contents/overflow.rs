//! Reads several overflow areas as one, a page of each at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use anyhow::{Error, Result};
use smallvec::SmallVec;
use wasmill_core::state::Table;

use crate::key_state::{KeyState, join, split};

const PAGE_CELLS: usize = 128;
const PAGE_BYTES: usize = 64 << 10;
/// With more overflow areas than this, their pages are smaller, down to one cell.
const MOST_FULL_PAGES: usize = 64;

/// A cell of an overflow area: its `sub` without the area's number, and its value.
pub type Item = (SmallVec<[u8; 24]>, SmallVec<[u8; 16]>);

/// One overflow area, and the cells that have been read ahead.
struct OverflowCursor {
    number: i64,
    page: VecDeque<Item>,
    is_exhausted: bool,
}

/// The cells of some of a key's overflow areas, in the order of their subs.
pub struct Merged {
    table: Table,
    cursors: Vec<OverflowCursor>,
    /// The next cell of each cursor that has one.
    heads: BinaryHeap<Reverse<(Item, usize)>>,
}

impl Merged {
    pub fn open(table: Table, mut overflows: Range<i64>, state: &mut KeyState<'_>) -> Result<Self> {
        let mut merged = Self { table, cursors: Vec::new(), heads: BinaryHeap::new() };
        while let Some(number) = state.first(table, overflows.clone())? {
            merged.cursors.push(OverflowCursor { number, page: VecDeque::new(), is_exhausted: false });
            overflows.start = number + 1;
        }
        (0..merged.cursors.len()).try_for_each(|cursor| merged.advance(cursor, &[], state))?;
        Ok(merged)
    }

    /// The next cell. Cells of different overflow areas may have the same sub.
    pub fn next(&mut self, state: &mut KeyState<'_>) -> Result<Option<Item>> {
        let Some(Reverse((item, cursor))) = self.heads.pop() else { return Ok(None) };
        self.advance(cursor, &item.0, state)?;
        Ok(Some(item))
    }

    /// Makes a cursor's first cell beyond `after` its head.
    fn advance(&mut self, index: usize, after: &[u8], state: &mut KeyState<'_>) -> Result<()> {
        let share = self.cursors.len().div_ceil(MOST_FULL_PAGES);
        let has_room = |cells: usize, bytes: usize| cells * share < PAGE_CELLS && bytes * share < PAGE_BYTES;
        let OverflowCursor { number, page, is_exhausted } = &mut self.cursors[index];
        if page.is_empty() && !*is_exhausted {
            let mut from = join(*number, after);
            let mut bytes = 0;
            from.push(0);
            state.state.scan_while::<Error>(self.table.cell(state.key, &from), |sub, stored| {
                let (area, rest) = split(sub)?;
                if area == *number {
                    page.push_back((SmallVec::from_slice(rest), SmallVec::from_slice(stored.value)));
                    bytes += stored.value.len();
                }
                Ok(area == *number && has_room(page.len(), bytes))
            })?;
            *is_exhausted = has_room(page.len(), bytes);
        }
        self.heads.extend(page.pop_front().map(|item| Reverse((item, index))));
        Ok(())
    }
}
