//! Remembers what cells held, so that a failed call's writes can be taken back.
//!
//! A small write can replace much, and clearing a map any amount. So past a bound, writes wait in an overlay.

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::key::Key;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::state::{Cell, Entry, Stamp, State, Stored, Table, Visit, VisitValue};

use crate::overlay::Overlay;

/// The bytes of old cells that a call remembers before its writes start to wait.
const MOST_REMEMBERED: usize = 8 << 20;
/// Clearing a collection of this many cells waits too.
const MOST_CLEARED: usize = 4096;

/// A state whose writes can be undone.
pub struct Undoable {
    pub state: Box<dyn State>,
    /// Whether writes are remembered. Those of a call that has succeeded need not be.
    pub remembers: bool,
    changes: Vec<Change>,
    /// The key, sub and old value of each change.
    bytes: Vec<u8>,
    /// The writes that came after those changes.
    overlay: Overlay,
}

struct Change {
    table: Table,
    key_hash: u64,
    start: usize,
    key_len: usize,
    sub_len: usize,
    /// The old value's stamp, if there was a value.
    stamp: Option<Stamp>,
}

impl Undoable {
    pub fn new(state: Box<dyn State>) -> Self {
        Self { state, remembers: false, changes: Vec::new(), bytes: Vec::new(), overlay: Overlay::default() }
    }

    /// The value of a cell.
    #[inline(always)]
    pub fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        if !self.overlay.is_empty()
            && let Some(waiting) = self.overlay.get(cell)
        {
            return Ok(waiting);
        }
        self.state.get(cell)
    }

    /// As [`State::get_each`], for at least one cell.
    #[inline]
    pub fn get_each(&mut self, cells: &[Cell<'_>], visit: VisitValue<'_>) -> Result<()> {
        if self.overlay.is_empty() {
            return self.state.get_each(cells, visit);
        }
        // One value is enough for a call that has written so much.
        visit(self.get(cells[0])?.as_ref());
        Ok(())
    }

    /// As [`State::scan`].
    pub fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.overlay.scan(&mut *self.state, from, visit)
    }

    fn must_wait(&self) -> bool {
        !self.overlay.is_empty() || self.bytes.len() >= MOST_REMEMBERED
    }

    /// Removes every cell of the collection that starts with `first`.
    pub fn clear(&mut self, first: Cell<'_>) -> Result<()> {
        if !self.remembers {
            return self.state.delete_while(first, |_, _| true);
        }
        if !self.must_wait() {
            let mut subs = SmallVec::<[_; 8]>::new();
            let mut bytes = 0;
            let mut is_small = true;
            self.state.scan_while(first, |sub, stored| {
                subs.push(SmallVec::<[u8; 24]>::from_slice(sub));
                bytes += sub.len() + stored.value.len();
                is_small = subs.len() < MOST_CLEARED && bytes < BATCH_BYTES;
                anyhow::Ok(is_small)
            })?;
            if is_small {
                return subs.iter().try_for_each(|sub| self.write(Cell { sub, ..first }, None));
            }
        }
        self.overlay.clear(first);
        Ok(())
    }

    /// Sets a cell, or with `None` removes it.
    #[inline(always)]
    pub fn write(&mut self, cell: Cell<'_>, stored: Option<Stored<'_>>) -> Result<()> {
        if self.remembers {
            if self.must_wait() {
                self.overlay.write(cell, stored);
                return Ok(());
            }
            self.remember(cell)?;
        }
        match stored {
            Some(stored) => self.state.put(cell, stored),
            None => self.state.delete(cell),
        }
    }

    fn remember(&mut self, cell: Cell<'_>) -> Result<()> {
        let old = self.state.get(cell)?;
        self.changes.push(Change {
            table: cell.table,
            key_hash: cell.key.hash,
            start: self.bytes.len(),
            key_len: cell.key.bytes.len(),
            sub_len: cell.sub.len(),
            stamp: old.map(|old| old.stamp),
        });
        for part in [cell.key.bytes, cell.sub, old.map_or(&[], |old| old.value)] {
            self.bytes.extend_from_slice(part);
        }
        Ok(())
    }

    /// Takes back the remembered writes.
    pub fn undo(&mut self) -> Result<()> {
        self.overlay = Overlay::default();
        while let Some(change) = self.changes.pop() {
            let (key, rest) = self.bytes[change.start..].split_at(change.key_len);
            let (sub, value) = rest.split_at(change.sub_len);
            let cell = change.table.cell(Key { bytes: key, hash: change.key_hash }, sub);
            self.state.load(Entry { cell, stored: change.stamp.map(|stamp| Stored { value, stamp }) })?;
            self.bytes.truncate(change.start);
        }
        self.keep()
    }

    /// Lets the remembered writes stand, and remembers no more.
    pub fn keep(&mut self) -> Result<()> {
        self.remembers = false;
        self.changes.clear();
        self.changes.shrink_to(BATCH_BYTES / size_of::<Change>());
        self.bytes.clear();
        self.bytes.shrink_to(BATCH_BYTES);
        if self.overlay.is_empty() {
            return Ok(());
        }
        std::mem::take(&mut self.overlay).apply_to(&mut *self.state)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::ops::ControlFlow;

    use wasmill_core::state::memory::MemoryState;

    use super::*;

    /// Each sub, and the length of its value.
    type Model = BTreeMap<u8, usize>;

    fn contents(store: &mut Undoable, from: Cell<'_>, most: usize) -> Vec<(u8, usize)> {
        let mut found = Vec::new();
        let mut visit = |sub: &[u8], stored: Stored<'_>| {
            found.push((sub[0], stored.value.len()));
            if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        store.scan(from, &mut visit).unwrap();
        found
    }

    #[test]
    fn a_call_that_replaces_much_state_reads_its_own_writes_and_remembers_a_bounded_amount() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes = vec![0; 1 << 20];
        let mut store = Undoable::new(Box::<MemoryState>::default());
        let first = Table::ordered("m").cell(Key::NONE, &[]);
        let mut kept = Model::new();
        for call in 0..40 {
            let mut model = kept.clone();
            store.remembers = true;
            for _ in 0..100 {
                let sub = [rng.u8(..30)];
                let length = rng.usize(..1 << [8, 19][call / 4 % 2]);
                let cell = Cell { sub: &sub, ..first };
                match rng.u8(..80) {
                    0 => store.clear(first).map(|()| model.clear()).unwrap(),
                    1..20 => store.write(cell, None).map(|()| _ = model.remove(&sub[0])).unwrap(),
                    _ => {
                        store.write(cell, Some(Stored::plain(&bytes[..length]))).unwrap();
                        model.insert(sub[0], length);
                    }
                }
                let sub = [rng.u8(..30)];
                let most = rng.usize(1..30);
                let cell = Cell { sub: &sub, ..first };
                assert_eq!(store.get(cell).unwrap().map(|it| it.value.len()), model.get(&sub[0]).copied());
                let expected = model.range(sub[0]..).take(most).map(|(&sub, &length)| (sub, length));
                assert_eq!(contents(&mut store, cell, most), expected.collect::<Vec<_>>());
                assert!(store.bytes.len() < MOST_REMEMBERED + bytes.len());
            }
            if rng.bool() {
                store.undo().unwrap();
            } else {
                store.keep().unwrap();
                kept = model;
            }
            assert_eq!(contents(&mut store, first, usize::MAX), Vec::from_iter(kept.clone()));
        }
    }
}
