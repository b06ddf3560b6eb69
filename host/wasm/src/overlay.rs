//! Buffers writes until a call succeeds. The call's own reads see them on top of the state.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::key::Key;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::state::{Cell, Entry, Stamp, State, Stored, Table};

/// The most cells that a [`Page`] names.
const PAGE_CELLS: usize = 4096;

pub type Visit<'a> = &'a mut dyn FnMut(&[u8], Stored<'_>) -> ControlFlow<()>;
/// `None` removes the cell.
type Written = Option<(Stamp, Vec<u8>)>;

/// The subs of some cells that are to be deleted.
pub struct Page {
    pub subs: SmallVec<[SmallVec<[u8; 24]>; 8]>,
    pub is_last: bool,
}

impl Page {
    /// The first cells of a collection from `from` on.
    pub fn read(state: &mut dyn State, from: Cell<'_>) -> Result<Self> {
        let mut page = Self { subs: SmallVec::new(), is_last: true };
        let mut bytes = 0;
        state.scan(from, &mut |sub, stored| {
            page.subs.push(SmallVec::from_slice(sub));
            bytes += sub.len() + stored.value.len();
            page.is_last = page.subs.len() < PAGE_CELLS && bytes < BATCH_BYTES;
            if page.is_last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(page)
    }
}

/// The changes to one key's cells in one table.
#[derive(Default)]
struct Changes {
    /// Whether all that the state has is gone.
    is_cleared: bool,
    cells: BTreeMap<Vec<u8>, Written>,
}

#[derive(Default)]
pub struct Overlay(BTreeMap<Table, BTreeMap<Vec<u8>, Changes>>);

fn stored(written: &Written) -> Option<Stored<'_>> {
    written.as_ref().map(|(stamp, value)| Stored { value, stamp: *stamp })
}

impl Overlay {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn changes(&self, cell: Cell<'_>) -> Option<&Changes> {
        self.0.get(&cell.table)?.get(cell.key.bytes)
    }

    fn changes_mut(&mut self, cell: Cell<'_>) -> &mut Changes {
        self.0.entry(cell.table).or_default().entry(cell.key.bytes.to_vec()).or_default()
    }

    /// Sets a cell, or with `None` removes it.
    pub fn write(&mut self, cell: Cell<'_>, stored: Option<Stored<'_>>) {
        let written = stored.map(|stored| (stored.stamp, stored.value.to_vec()));
        self.changes_mut(cell).cells.insert(cell.sub.to_vec(), written);
    }

    /// Removes all cells of the collection that `cell` is in.
    pub fn clear(&mut self, cell: Cell<'_>) {
        *self.changes_mut(cell) = Changes { is_cleared: true, cells: BTreeMap::new() };
    }

    /// The value of a cell, unless that is for the state to say.
    pub fn get(&self, cell: Cell<'_>) -> Option<Option<Stored<'_>>> {
        let changes = self.changes(cell)?;
        changes.cells.get(cell.sub).map(stored).or(changes.is_cleared.then_some(None))
    }

    /// As [`State::scan`].
    pub fn scan(&self, state: &mut dyn State, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        let Some(changes) = self.changes(from) else { return state.scan(from, visit) };
        let mut own =
            changes.cells.range::<[u8], _>((Bound::Included(from.sub), Bound::Unbounded)).peekable();
        let mut flow = ControlFlow::Continue(());
        let mut offer = |sub: &[u8], stored: Option<Stored<'_>>| {
            stored.map_or(ControlFlow::Continue(()), |stored| visit(sub, stored))
        };
        if !changes.is_cleared {
            state.scan(from, &mut |sub, old| {
                while let Some((own_sub, written)) = own.next_if(|(own_sub, _)| &own_sub[..] <= sub) {
                    flow = offer(own_sub, stored(written));
                    if flow.is_break() || own_sub == sub {
                        return flow;
                    }
                }
                flow = offer(sub, Some(old));
                flow
            })?;
        }
        if flow.is_continue() {
            let _ = own.try_for_each(|(sub, written)| offer(sub, stored(written)));
        }
        Ok(())
    }

    /// Carries the changes out.
    pub fn apply_to(self, state: &mut dyn State) -> Result<()> {
        for (table, keys) in self.0 {
            for (key, changes) in keys {
                let key = Key::new(&key);
                if changes.is_cleared {
                    delete_from(state, table.cell(key, &[]))?;
                }
                for (sub, written) in &changes.cells {
                    state.load(Entry { cell: table.cell(key, sub), stored: stored(written) })?;
                }
            }
        }
        Ok(())
    }
}

/// Deletes the cells of a collection from `from` on, a page at a time.
pub fn delete_from(state: &mut dyn State, from: Cell<'_>) -> Result<()> {
    let mut start = SmallVec::<[u8; 24]>::from_slice(from.sub);
    loop {
        let mut page = Page::read(state, Cell { sub: &start, ..from })?;
        page.subs.iter().try_for_each(|sub| state.delete(Cell { sub, ..from }))?;
        match page.subs.pop() {
            Some(last) if !page.is_last => start = last,
            _ => return Ok(()),
        }
    }
}
