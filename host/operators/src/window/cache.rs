//! Mini-batching: within a call, a cell is read once and written once, however many rows it takes.
//! A few cells that rows keep coming back to stay for the next call too.

use std::ops::Range;

use anyhow::Result;
use hashbrown::HashTable;
use wasmill_core::batch::Batch;
use wasmill_core::key::Key;
use wasmill_core::metrics::{NodeMetrics, Tally};
use wasmill_core::state::{State, Stored, Table};

use super::cells::Named;
use crate::aggregate::codec::Decoder;
use crate::key_state::{KeyState, sortable};

/// A call that touches more cells than this writes them back in between.
const MOST_SLOTS: usize = 16_384;
/// No more than this stay between calls, which keeps them in the processor's cache.
const MOST_KEPT: usize = 2048;
/// Nor do they stay if they hold more than this for other cells, which bounds the memory and a checkpoint's pause.
const MOST_HELD: usize = 128 << 10;

/// A value with a stored form, which keeps its memory from one use to the next.
pub trait Storable: Clone + Send + 'static {
    /// Makes it what a missing cell stands for.
    fn clear(&mut self);

    /// Appends its stored form.
    fn encode(&self, out: &mut Vec<u8>);

    /// Makes it what was stored.
    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()>;

    /// How many items it holds that belong in other cells.
    #[inline]
    fn held(&mut self) -> usize {
        0
    }

    /// Writes those items, since it is about to be stored.
    #[inline]
    fn spill(&mut self, _state: &mut KeyState<'_>) -> Result<()> {
        Ok(())
    }

    /// Its stored form, made in `buffer`.
    #[inline]
    fn encoded<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        self.encode(buffer);
        buffer
    }
}

/// One cell, decoded.
pub struct Slot<V> {
    pub value: V,
    exists: bool,
    is_stored: bool,
    is_changed: bool,
    key: Range<usize>,
    key_hash: u64,
    number: Option<i64>,
}

impl<V: Storable> Slot<V> {
    /// Whether there is such a cell. If not, its value is clear.
    #[inline]
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Has the value written back. Returns whether that makes a new cell.
    #[inline]
    pub fn save(&mut self) -> bool {
        self.is_changed = true;
        !std::mem::replace(&mut self.exists, true)
    }

    /// Has the cell deleted.
    pub fn delete(&mut self) {
        self.exists = false;
        self.is_changed = true;
        self.value.clear();
    }
}

/// The cells of one table that are in use.
pub struct Cache<V> {
    pub table: Table,
    blank: V,
    /// The places of the slots in use, which are the first ones.
    index: HashTable<u32>,
    slots: Vec<Slot<V>>,
    keys: Vec<u8>,
    encoded: Vec<u8>,
    /// How often the present call has found a cell here, and how often not.
    hits: usize,
    misses: usize,
    /// Whether the last call had to read many cells, so that fetching the next one's together is worth it.
    pub is_missing_often: bool,
    /// Whether [`Storable::held`] may be more than zero.
    pub may_hold: bool,
    reads: Tally,
    writes: Tally,
}

/// Mixes the key's hash again, since all keys of an instance share its highest bits.
#[inline]
pub fn hash_of(key_hash: u64, number: i64) -> u64 {
    let product = u128::from(key_hash ^ number as u64) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl<V: Storable> Cache<V> {
    pub fn new(named: Named, blank: V, metrics: &NodeMetrics) -> Self {
        let reads = Tally::new(metrics, "state_reads");
        let writes = Tally::new(metrics, "state_writes");
        let (index, slots, keys, encoded) = Default::default();
        Self {
            table: named.table(),
            blank,
            index,
            slots,
            keys,
            encoded,
            hits: 0,
            misses: 0,
            is_missing_often: false,
            may_hold: false,
            reads,
            writes,
        }
    }

    /// The key's cell of this number, or its only one.
    #[inline]
    pub fn open(&mut self, key: Key<'_>, number: Option<i64>, state: &mut dyn State) -> Result<&mut Slot<V>> {
        let is_it = |&place: &u32| {
            let slot = &self.slots[place as usize];
            (slot.key_hash, slot.number) == (key.hash, number) && key.has_bytes(&self.keys[slot.key.clone()])
        };
        match self.index.find(hash_of(key.hash, number.unwrap_or(0)), is_it) {
            Some(&place) => {
                self.hits += 1;
                Ok(&mut self.slots[place as usize])
            }
            None => self.load(key, number, state),
        }
    }

    fn load(&mut self, key: Key<'_>, number: Option<i64>, state: &mut dyn State) -> Result<&mut Slot<V>> {
        if self.index.len() == MOST_SLOTS {
            self.flush(state)?;
        }
        let place = self.index.len();
        if place == self.slots.len() {
            let (exists, is_stored, is_changed, key, key_hash, number) = Default::default();
            let value = self.blank.clone();
            self.slots.push(Slot { value, exists, is_stored, is_changed, key, key_hash, number });
        }
        let slot = &mut self.slots[place];
        let sub = number.map(sortable);
        let stored = state.get(self.table.cell(key, sub.as_ref().map_or(&[], |sub| sub)))?;
        self.reads.pending += 1;
        self.misses += 1;
        match stored {
            Some(stored) => slot.value.decode(&mut Decoder(stored.value))?,
            None => slot.value.clear(),
        }
        slot.exists = stored.is_some();
        slot.is_stored = stored.is_some();
        slot.is_changed = false;
        slot.key_hash = key.hash;
        slot.number = number;
        slot.key = self.keys.len()..self.keys.len() + key.bytes.len();
        self.keys.extend_from_slice(key.bytes);
        let hash = |&place: &u32| {
            let slot = &self.slots[place as usize];
            hash_of(slot.key_hash, slot.number.unwrap_or(0))
        };
        self.index.insert_unique(hash(&(place as u32)), place as u32, hash);
        Ok(&mut self.slots[place])
    }

    /// Announces that the only cell of each row's key is about to be opened.
    pub fn prefetch(&self, batch: &Batch, state: &mut dyn State) -> Result<()> {
        state.prefetch(&mut batch.rows().map(|row| self.table.cell(row.key, &[])))
    }

    /// Flushes, unless the next call is likely to use the same cells.
    pub fn end_call(&mut self, state: &mut dyn State) -> Result<()> {
        let hits = std::mem::take(&mut self.hits);
        let misses = std::mem::take(&mut self.misses);
        self.reads.publish();
        self.is_missing_often = 4 * misses > hits;
        let mut held =
            || self.slots[..self.index.len()].iter_mut().map(|slot| slot.value.held()).sum::<usize>();
        if 2 * hits < misses || self.index.len() > MOST_KEPT || (self.may_hold && held() > MOST_HELD) {
            self.flush(state)?;
        }
        Ok(())
    }

    /// Writes every change to the state, and forgets all cells.
    pub fn flush(&mut self, state: &mut dyn State) -> Result<()> {
        if self.index.is_empty() {
            return Ok(());
        }
        for slot in self.slots[..self.index.len()].iter_mut().filter(|slot| slot.is_changed) {
            let key = Key { bytes: &self.keys[slot.key.clone()], hash: slot.key_hash };
            let sub = slot.number.map(sortable);
            let cell = self.table.cell(key, sub.as_ref().map_or(&[], |sub| sub));
            if slot.exists {
                slot.value.spill(&mut KeyState { state, key })?;
                state.put(cell, Stored::plain(slot.value.encoded(&mut self.encoded)))?;
            } else if slot.is_stored {
                state.delete(cell)?;
            }
            self.writes.pending += u64::from(slot.exists || slot.is_stored);
        }
        self.index.clear();
        self.keys.clear();
        self.reads.publish();
        self.writes.publish();
        Ok(())
    }
}
