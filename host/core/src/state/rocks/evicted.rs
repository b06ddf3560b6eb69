//! A Bloom filter of the cells that have left the cache. Looking for a cell that does not exist is
//! the commonest read of growing state, and RocksDB takes microseconds to say so.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::prefetch::prefetch_start;
use crate::state::Cell;

/// With fewer bits than this for each cell, it says "perhaps" too often to be worth its memory.
const LEAST_BITS: usize = 4;

/// A cell that is neither cached nor in here does not exist.
pub struct Evicted {
    /// Empty until the first cell leaves.
    words: Vec<u64>,
    word_count: usize,
    /// How many more it takes. At 0 it has given up, and holds every cell.
    room: usize,
    /// The places of the cells that have been added, until their words have been prefetched together.
    pending: Vec<(usize, u64)>,
}

impl Evicted {
    /// One of up to `bytes`, for a cache that holds all cells so far. With 0 it holds every cell.
    pub fn new(bytes: usize) -> Self {
        let word_count = bytes / size_of::<u64>();
        Self { words: Vec::new(), word_count, room: word_count * 64 / LEAST_BITS, pending: Vec::new() }
    }

    /// A cell's word, and its four bits there.
    #[inline]
    fn place(&self, cell: Cell<'_>) -> (usize, u64) {
        let hash = xxh3_64_with_seed(cell.sub, cell.key.hash ^ u64::from(cell.table.0));
        let bits = [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        (((u128::from(hash) * self.word_count as u128) >> 64) as usize, bits)
    }

    /// Adds a cell. [`Evicted::settle`] must follow before any is looked for.
    pub fn add(&mut self, cell: Cell<'_>) {
        if self.room > 0 {
            self.pending.push(self.place(cell));
        }
    }

    pub fn settle(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        for places in pending.chunks(64) {
            places.iter().filter_map(|&(word, _)| self.words.get(word)).for_each(prefetch_start);
            places.iter().for_each(|&(word, bits)| self.set(word, bits));
        }
        pending.clear();
        self.pending = pending;
    }

    fn set(&mut self, word: usize, bits: u64) {
        if self.has(word, bits) {
            return;
        }
        self.words.resize(self.word_count, 0);
        self.words[word] |= bits;
        self.room -= 1;
        if self.room == 0 {
            self.words = Vec::new();
        }
    }

    /// Prefetches what [`Evicted::may_hold`] reads.
    #[inline]
    pub fn expect(&self, cell: Cell<'_>) {
        if !self.words.is_empty() {
            prefetch_start(&self.words[self.place(cell).0]);
        }
    }

    #[inline]
    pub fn may_hold(&self, cell: Cell<'_>) -> bool {
        let (word, bits) = self.place(cell);
        self.has(word, bits)
    }

    #[inline]
    fn has(&self, word: usize, bits: u64) -> bool {
        self.room == 0 || self.words.get(word).is_some_and(|word| word & bits == bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::Key;
    use crate::state::Table;

    #[test]
    fn it_holds_all_that_was_added_and_few_others_until_it_is_full() {
        let subs: Vec<_> = (0..40_000u32).map(u32::to_be_bytes).collect();
        let cells: Vec<_> = subs.iter().map(|sub| Table::ordered("t").cell(Key::new(b"1"), sub)).collect();
        let mut evicted = Evicted::new(4096);
        let held = |evicted: &Evicted, cells: &[Cell<'_>]| {
            cells.iter().filter(|&&cell| evicted.may_hold(cell)).count()
        };
        cells[..2000].iter().for_each(|&cell| evicted.add(cell));
        evicted.settle();
        assert_eq!(held(&evicted, &cells[..2000]), 2000);
        assert!(held(&evicted, &cells[30_000..]) < 200);
        cells[..30_000].iter().for_each(|&cell| evicted.add(cell));
        evicted.settle();
        assert_eq!(held(&evicted, &cells), cells.len());
    }
}
