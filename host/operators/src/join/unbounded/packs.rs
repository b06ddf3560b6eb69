//! Gathers the records that a key gets on one side, so that they are stored as one cell.

use hashbrown::HashTable;
use smallvec::SmallVec;
use wasmill_core::key::Key;

use crate::aggregate::codec::put_bytes;
use crate::window::hash_of;

/// All are stored once they are this many, or this large together, so that they stay in the processor's cache.
const MOST_PACKS: usize = 1024;
const MOST_BYTES: usize = 256 << 10;
/// A pack keeps this much of its memory for the next.
const KEPT_BYTES: usize = 2 << 10;

#[derive(Default)]
pub struct Pack {
    pub side: usize,
    key: SmallVec<[u8; 24]>,
    hash: u64,
    /// As a cell has them.
    pub records: Vec<u8>,
}

impl Pack {
    #[inline]
    pub fn key(&self) -> Key<'_> {
        Key { bytes: &self.key, hash: self.hash }
    }
}

#[derive(Default)]
pub struct Packs {
    /// The first `index.len()` are in use.
    packs: Vec<Pack>,
    index: HashTable<usize>,
    bytes: usize,
}

impl Packs {
    #[inline]
    pub fn find(&mut self, side: usize, key: Key<'_>) -> Option<&mut Pack> {
        let is_it = |&place: &usize| self.packs[place].side == side && key.has_bytes(&self.packs[place].key);
        let place = *self.index.find(hash_of(key.hash, side as i64), is_it)?;
        Some(&mut self.packs[place])
    }

    #[inline]
    pub fn add(&mut self, side: usize, key: Key<'_>, record: &[u8]) {
        self.bytes += record.len();
        if let Some(pack) = self.find(side, key) {
            return put_bytes(record, &mut pack.records);
        }
        let place = self.index.len();
        self.packs.resize_with(self.packs.len().max(place + 1), Pack::default);
        let pack = &mut self.packs[place];
        (pack.side, pack.key, pack.hash) = (side, SmallVec::from_slice(key.bytes), key.hash);
        put_bytes(record, &mut pack.records);
        let hash = |&place: &usize| hash_of(self.packs[place].hash, self.packs[place].side as i64);
        self.index.insert_unique(hash(&place), place, hash);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.index.len() >= MOST_PACKS || self.bytes >= MOST_BYTES
    }

    /// Those that have records.
    pub fn all(&self) -> impl Iterator<Item = &Pack> {
        self.packs[..self.index.len()].iter().filter(|pack| !pack.records.is_empty())
    }

    pub fn clear(&mut self) {
        for pack in &mut self.packs[..self.index.len()] {
            pack.records.clear();
            pack.records.shrink_to(KEPT_BYTES);
        }
        self.index.clear();
        self.bytes = 0;
    }
}
