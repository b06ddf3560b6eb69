//! Buffers writes until a call succeeds. The call's own reads see them on top of the state.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::Result;
use wasmill_core::key::Key;
use wasmill_core::state::{Cell, Entry, Stamp, State, Stored, Table, Visit, merge_scan};

/// `None` removes the cell.
type Written = Option<(Stamp, Vec<u8>)>;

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
        let own = changes.cells.range::<[u8], _>((Bound::Included(from.sub), Bound::Unbounded));
        let scan_state = |visit: Visit<'_>| if changes.is_cleared { Ok(()) } else { state.scan(from, visit) };
        merge_scan(own.map(|(sub, written)| (&sub[..], stored(written))), scan_state, visit)
    }

    /// Carries the changes out.
    pub fn apply_to(self, state: &mut dyn State) -> Result<()> {
        for (table, keys) in self.0 {
            for (key, changes) in keys {
                let key = Key::new(&key);
                if changes.is_cleared {
                    state.delete_while(table.cell(key, &[]), |_, _| true)?;
                }
                for (sub, written) in &changes.cells {
                    state.load(Entry { cell: table.cell(key, sub), stored: stored(written) })?;
                }
            }
        }
        Ok(())
    }
}
