//! Remembers what cells held, so that a failed call's writes can be taken back.

use anyhow::Result;

use crate::key::Key;
use crate::limits::BATCH_BYTES;
use crate::state::{Cell, Entry, Stamp, State, Stored, Table};

/// A state whose writes can be undone.
pub struct Undoable {
    pub state: Box<dyn State>,
    /// Whether writes are remembered. Those of a call that has succeeded need not be.
    pub remembers: bool,
    changes: Vec<Change>,
    /// The key, sub and old value of each change.
    bytes: Vec<u8>,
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
        Self { state, remembers: false, changes: Vec::new(), bytes: Vec::new() }
    }

    /// Sets a cell, or with `None` removes it.
    #[inline]
    pub fn write(&mut self, cell: Cell<'_>, stored: Option<Stored<'_>>) -> Result<()> {
        if self.remembers {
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
        while let Some(change) = self.changes.pop() {
            let (key, rest) = self.bytes[change.start..].split_at(change.key_len);
            let (sub, value) = rest.split_at(change.sub_len);
            let cell = change.table.cell(Key { bytes: key, hash: change.key_hash }, sub);
            self.state.load(Entry { cell, stored: change.stamp.map(|stamp| Stored { value, stamp }) })?;
            self.bytes.truncate(change.start);
        }
        self.keep();
        Ok(())
    }

    /// Lets the remembered writes stand, and remembers no more.
    pub fn keep(&mut self) {
        self.remembers = false;
        self.changes.clear();
        self.changes.shrink_to(BATCH_BYTES / size_of::<Change>());
        self.bytes.clear();
        self.bytes.shrink_to(BATCH_BYTES);
    }
}
