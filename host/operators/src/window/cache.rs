//! A write-back cache of decoded cells. Within a call, a cell is read once and written once, however many rows it
//! takes, and cells that rows keep coming back to stay for later calls.

use anyhow::Result;
use hashbrown::HashTable;
use smallvec::SmallVec;
use wasmill_core::key::Key;
use wasmill_core::metrics::{NodeMetrics, Tally};
use wasmill_core::prefetch::{Probe, prefetch};
use wasmill_core::state::{Cell, State, Stored, Table};

use super::cells::Named;
use crate::aggregate::codec::Decoder;
use crate::key_state::{KeyState, sortable};

/// A call that adds more cells than this to those that may stay writes them back in between.
const MOST_ADDED: usize = 16_384;
/// So many cells stay in the processor's cache with no prefetching.
const NEAR: usize = 4096;
/// No more cells than this stay between calls, unless they are small.
const FEW: usize = 2048;
/// If keeping many has not paid, only a few are kept for this many calls.
const REST: u32 = 8192;
/// The places of so many cells are prefetched before they are written.
const WRITTEN_TOGETHER: usize = 512;
/// Nor do cells stay if they hold more than this for other cells.
const MOST_HELD: usize = 128 << 10;

/// A value with a stored form, which keeps its memory from one use to the next.
pub trait Storable: Clone + Send + 'static {
    /// Makes it what a missing cell stands for.
    fn clear(&mut self);

    /// Appends its stored form.
    fn encode(&self, out: &mut Vec<u8>);

    /// Makes it what was stored.
    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()>;

    /// Prefetches what it points to.
    #[inline]
    fn prefetch(&self) {}

    /// Prefetches what that points to in turn.
    #[inline]
    fn prefetch_further(&self) {}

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

/// One cell, decoded. That of a window with two counts or sums fills two lines of the processor's cache.
#[repr(C, align(64))]
pub struct Slot<V> {
    key: SmallVec<[u8; 24]>,
    /// It is 0 in a table that has one cell for each key.
    number: i64,
    is_numbered: bool,
    exists: bool,
    is_stored: bool,
    is_changed: bool,
    pub value: V,
}

impl<V: Storable> Slot<V> {
    /// Whether there is such a cell. If not, its value is clear.
    #[inline]
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// The bytes of its key, and its value.
    #[inline]
    pub fn key_and_value(&mut self) -> (&[u8], &mut V) {
        (&self.key, &mut self.value)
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

/// What is known of a cache's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    /// They take about so many bytes outside their slots, and nothing else reads their cells.
    Small(usize),
    /// [`Storable::held`] may be more than zero.
    Holding,
    Any,
}

/// The cells of one table that are in use.
pub struct Cache<V> {
    pub table: Table,
    values: Values,
    blank: V,
    /// The places of the slots in use.
    index: HashTable<u32>,
    probe: Probe,
    /// The first `used` have been in use since the last flush, and the `free` among them no longer are.
    slots: Vec<Slot<V>>,
    used: usize,
    free: Vec<u32>,
    /// The place of the slot that was opened last.
    last: u32,
    encoded: Vec<u8>,
    /// How often a cell was found here since the last flush, and before the present call.
    hits: (usize, usize),
    /// How many cells the present call has read.
    misses: usize,
    /// Whether the last call read many cells, so that fetching the next one's together is worth it.
    is_missing_often: bool,
    /// The most small cells that stay.
    many: usize,
    /// For how many more calls it keeps only a few cells.
    resting: u32,
    reads: Tally,
    writes: Tally,
}

/// Mixes the key's hash again, since all keys of an instance share its highest bits.
#[inline]
pub fn hash_of(key_hash: u64, number: i64) -> u64 {
    let product = u128::from(key_hash ^ number as u64) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl<V> Slot<V> {
    #[inline(always)]
    fn is(&self, key: Key<'_>, number: i64) -> bool {
        self.number == number && key.has_bytes(&self.key)
    }

    #[inline]
    fn hash(&self) -> u64 {
        hash_of(Key::new(&self.key).hash, self.number)
    }

    /// Its key and its `sub`.
    #[inline]
    fn address(&self) -> (Key<'_>, Option<[u8; 8]>) {
        (Key::new(&self.key), self.is_numbered.then(|| sortable(self.number)))
    }
}

impl<V: Storable> Cache<V> {
    pub fn new(named: Named, blank: V, values: Values, metrics: &NodeMetrics) -> Self {
        Self {
            table: named.table(),
            values,
            blank,
            index: HashTable::new(),
            probe: Probe::default(),
            slots: Vec::new(),
            used: 0,
            free: Vec::new(),
            last: 0,
            encoded: Vec::new(),
            hits: (0, 0),
            misses: 0,
            is_missing_often: false,
            many: FEW,
            resting: 0,
            reads: Tally::new(metrics, "state_reads"),
            writes: Tally::new(metrics, "state_writes"),
        }
    }

    /// Whether most cells that are in use are here.
    fn keeps_many(&self) -> bool {
        matches!(self.values, Values::Small(_)) && self.resting == 0
    }

    fn most_kept(&self) -> usize {
        if self.keeps_many() { self.many } else { FEW }
    }

    /// The key's cell of this number, or its only one.
    #[inline(always)]
    pub fn open(&mut self, key: Key<'_>, number: Option<i64>, state: &mut dyn State) -> Result<&mut Slot<V>> {
        self.last = match self.cached(key, number) {
            Some(place) => place,
            None => self.make_room(state).and_then(|()| self.load(key, number, state))?,
        };
        Ok(&mut self.slots[self.last as usize])
    }

    /// The place of that cell among [`Cache::slots`]. It stays there until the cache flushes, which this never does.
    #[inline(always)]
    pub fn find(&mut self, key: Key<'_>, number: Option<i64>, state: &mut dyn State) -> Result<u32> {
        self.cached(key, number).map_or_else(|| self.load(key, number, state), Ok)
    }

    #[inline(always)]
    pub fn slots(&mut self) -> &mut [Slot<V>] {
        &mut self.slots
    }

    /// Flushes if it has grown too far within one call.
    #[inline]
    pub fn make_room(&mut self, state: &mut dyn State) -> Result<()> {
        if self.index.len() >= self.most_kept() + MOST_ADDED { self.flush(state) } else { Ok(()) }
    }

    #[inline(always)]
    fn cached(&mut self, key: Key<'_>, number: Option<i64>) -> Option<u32> {
        let number = number.unwrap_or(0);
        let hash = hash_of(key.hash, number);
        // The first candidate is nearly always the one, and a search with so short a test is inlined.
        let mut place = *self.index.find(hash, |_| true)?;
        if !self.slots[place as usize].is(key, number) {
            place = self.search(hash, key, number)?;
        }
        self.hits.0 += 1;
        Some(place)
    }

    #[inline(never)]
    fn search(&self, hash: u64, key: Key<'_>, number: i64) -> Option<u32> {
        self.index.find(hash, |&place| self.slots[place as usize].is(key, number)).copied()
    }

    #[inline(never)]
    fn load(&mut self, key: Key<'_>, number: Option<i64>, state: &mut dyn State) -> Result<u32> {
        let sub = number.map(sortable);
        let stored = state.get(cell_of(self.table, key, &sub))?;
        self.reads.pending += 1;
        self.misses += 1;
        let place = self.free.pop().map_or(self.used, |free| free as usize);
        self.used = self.used.max(place + 1);
        if place == self.slots.len() {
            let (key, number, is_numbered, exists, is_stored, is_changed) = Default::default();
            let value = self.blank.clone();
            self.slots.push(Slot { key, number, is_numbered, exists, is_stored, is_changed, value });
        }
        let slot = &mut self.slots[place];
        slot.is_changed = false;
        match stored {
            Some(stored) => slot.value.decode(&mut Decoder(stored.value))?,
            None => slot.value.clear(),
        }
        slot.exists = stored.is_some();
        slot.is_stored = stored.is_some();
        slot.number = number.unwrap_or(0);
        slot.is_numbered = number.is_some();
        slot.key = SmallVec::from_slice(key.bytes);
        let hash = hash_of(key.hash, slot.number);
        self.index.insert_unique(hash, place as u32, |&place| self.slots[place as usize].hash());
        Ok(place as u32)
    }

    /// Deletes the cell that was opened last.
    pub fn delete_last(&mut self, state: &mut dyn State) -> Result<()> {
        self.delete(self.last, state)
    }

    /// Deletes the cell at `place`, and lets another have its slot.
    pub fn delete(&mut self, place: u32, state: &mut dyn State) -> Result<()> {
        let slot = &mut self.slots[place as usize];
        if let Ok(entry) = self.index.find_entry(slot.hash(), |&other| other == place) {
            entry.remove();
            self.free.push(place);
        }
        slot.delete();
        self.write_back(place as usize, state)
    }

    /// Announces that these cells are about to be opened.
    pub fn prefetch<'a>(
        &self,
        cells: impl Iterator<Item = (Key<'a>, Option<i64>)>,
        state: &mut dyn State,
    ) -> Result<()> {
        if self.index.len() <= NEAR && !self.is_missing_often {
            return Ok(());
        }
        let hash = |&(key, number): &(Key<'_>, Option<i64>)| hash_of(key.hash, number.unwrap_or(0));
        let mut all = Vec::with_capacity(cells.size_hint().1.unwrap_or(0));
        all.extend(cells.inspect(|cell| self.probe.expect(&self.index, hash(cell))));
        let mut found = Vec::with_capacity(all.len());
        let mut missing = Vec::new();
        for cell in &all {
            match self.index.find(hash(cell), |_| true) {
                Some(&place) => prefetch(*found.push_mut(&self.slots[place as usize])),
                None => missing.push((cell.0, cell.1.map(sortable))),
            }
        }
        found.iter().filter(|slot| slot.key.spilled()).for_each(|slot| prefetch(&slot.key[..]));
        if self.values != Values::Small(0) {
            found.iter().for_each(|slot| slot.value.prefetch());
            found.iter().for_each(|slot| slot.value.prefetch_further());
        }
        // New cells take the slots that were freed last.
        self.free.iter().rev().take(missing.len()).for_each(|&place| prefetch(&self.slots[place as usize]));
        state.prefetch(&mut missing.iter().map(|(key, sub)| cell_of(self.table, *key, sub)))
    }

    /// Returns how often the call that ends has found a cell here, and how often it has not.
    pub fn count_call(&mut self) -> (usize, usize) {
        let hits = self.hits.0 - std::mem::replace(&mut self.hits.1, self.hits.0);
        let misses = std::mem::take(&mut self.misses);
        self.reads.publish();
        self.is_missing_often = 4 * misses > hits;
        (hits, misses)
    }

    /// Flushes, unless the next call is likely to use the same cells.
    pub fn end_call(&mut self, state: &mut dyn State) -> Result<()> {
        let (hits, misses) = self.count_call();
        if let Values::Small(outside) = self.values {
            self.many = FEW.max(state.cache_bytes() / (size_of::<Slot<V>>() + outside));
        }
        let is_full = self.index.len() > self.most_kept();
        if self.keeps_many() {
            if is_full && self.hits.0 < 2 * self.many {
                self.resting = REST;
                self.flush(state)?;
                self.slots = Vec::new();
                self.index = HashTable::new();
            }
            return if is_full { self.flush(state) } else { Ok(()) };
        }
        self.resting = self.resting.saturating_sub(1);
        let mut held = || self.slots[..self.used].iter_mut().map(|slot| slot.value.held()).sum::<usize>();
        if is_full || 2 * hits < misses || (self.values == Values::Holding && held() > MOST_HELD) {
            self.flush(state)?;
        }
        Ok(())
    }

    #[inline]
    fn write_back(&mut self, place: usize, state: &mut dyn State) -> Result<()> {
        let slot = &mut self.slots[place];
        if !std::mem::take(&mut slot.is_changed) {
            return Ok(());
        }
        let key = Key::new(&slot.key);
        let sub = slot.is_numbered.then(|| sortable(slot.number));
        let cell = cell_of(self.table, key, &sub);
        let was_stored = std::mem::replace(&mut slot.is_stored, slot.exists);
        self.writes.pending += u64::from(slot.exists || was_stored);
        if slot.exists {
            slot.value.spill(&mut KeyState { state, key })?;
            state.put(cell, Stored::plain(slot.value.encoded(&mut self.encoded)))
        } else if was_stored {
            state.delete(cell)
        } else {
            Ok(())
        }
    }

    /// Writes every change to the state.
    pub fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        if self.keeps_many() { self.write_all_back(state) } else { self.flush(state) }
    }

    /// The same, but every cell keeps its place.
    pub fn write_all_back(&mut self, state: &mut dyn State) -> Result<()> {
        for start in (0..self.used).step_by(WRITTEN_TOGETHER) {
            let places = start..self.used.min(start + WRITTEN_TOGETHER);
            if self.used > FEW {
                let changed = self.slots[places.clone()].iter().filter(|slot| slot.is_changed);
                let cells: Vec<_> = changed.map(Slot::address).collect();
                state.prefetch(&mut cells.iter().map(|(key, sub)| cell_of(self.table, *key, sub)))?;
            }
            places.into_iter().try_for_each(|place| self.write_back(place, state))?;
        }
        self.writes.publish();
        Ok(())
    }

    /// Writes every change to the state, and forgets all cells.
    pub fn flush(&mut self, state: &mut dyn State) -> Result<()> {
        if self.used == 0 {
            return Ok(());
        }
        self.write_all_back(state)?;
        self.index.clear();
        self.used = 0;
        self.free.clear();
        self.hits = (0, 0);
        self.reads.publish();
        Ok(())
    }
}

#[inline]
fn cell_of<'a>(table: Table, key: Key<'a>, sub: &'a Option<[u8; 8]>) -> Cell<'a> {
    table.cell(key, sub.as_ref().map_or(&[], |sub| sub))
}
