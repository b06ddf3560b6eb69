//! The keys of a batch's rows.

use std::ops::Range;

use crate::key::Key;
use crate::prefetch::prefetch;

/// The longest key that lies in its slot.
const INLINE: usize = 23;
/// The length of a key that lies elsewhere. Its slot has its offset and its true length.
const LONG: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: u64,
    bytes: [u8; INLINE],
    len: u8,
}

const NONE: Slot = Slot { hash: Key::NONE.hash, bytes: [0; INLINE], len: 0 };

/// A column of keys. Rows past its end have [`Key::NONE`].
#[derive(Clone, Debug, Default)]
pub struct Keys {
    slots: Vec<Slot>,
    long: Vec<u8>,
}

impl Keys {
    /// The key of row number `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Key<'_> {
        let slot = self.slots.get(row).unwrap_or(&NONE);
        Key {
            bytes: slot.bytes.get(..usize::from(slot.len)).unwrap_or_else(|| self.long(slot)),
            hash: slot.hash,
        }
    }

    /// The hash of that key.
    #[inline(always)]
    pub fn hash(&self, row: usize) -> u64 {
        self.slots.get(row).unwrap_or(&NONE).hash
    }

    #[inline]
    fn long(&self, slot: &Slot) -> &[u8] {
        let [start, len] =
            [0, 8].map(|at| usize::from_le_bytes(std::array::from_fn(|byte| slot.bytes[at + byte])));
        &self.long[start..][..len]
    }

    /// Gives a key to row number `row`, which comes after all that have one. `text` starts with the key's bytes, and
    /// any after them save a copy of unknown length.
    #[inline(always)]
    pub fn set(&mut self, row: usize, key: Key<'_>, text: &[u8]) {
        if self.slots.len() < row {
            self.slots.resize(row, NONE);
        }
        match text.first_chunk() {
            Some(&bytes) if key.bytes.len() <= INLINE => {
                self.slots.push(Slot { hash: key.hash, bytes, len: key.bytes.len() as u8 });
            }
            _ => {
                let slot = self.slot_for(key);
                self.slots.push(slot);
            }
        }
    }

    #[inline(never)]
    fn slot_for(&mut self, key: Key<'_>) -> Slot {
        let mut slot = Slot { hash: key.hash, len: key.bytes.len() as u8, ..NONE };
        if let Some(inline) = slot.bytes.get_mut(..key.bytes.len()) {
            inline.copy_from_slice(key.bytes);
        } else {
            slot.bytes[..8].copy_from_slice(&self.long.len().to_le_bytes());
            slot.bytes[8..16].copy_from_slice(&key.bytes.len().to_le_bytes());
            slot.len = LONG;
            self.long.extend_from_slice(key.bytes);
        }
        slot
    }

    /// Gives the rows from number `first` on the keys that `rows` have in `from`.
    pub(super) fn gather(&mut self, first: usize, from: &Self, rows: &[u32]) {
        if from.slots.is_empty() {
            return;
        }
        self.slots.resize(first, NONE);
        super::gather(
            &mut self.slots,
            &from.slots,
            &rows[..rows.partition_point(|&row| (row as usize) < from.slots.len())],
        );
        if from.long.is_empty() {
            return;
        }
        for index in first..self.slots.len() {
            if let slot @ Slot { len: LONG, hash, .. } = self.slots[index] {
                self.slots[index] = self.slot_for(Key { bytes: from.long(&slot), hash });
            }
        }
    }

    /// Prefetches the keys of these `rows`.
    pub(super) fn prefetch(&self, rows: Range<usize>) {
        prefetch(self.slots.get(rows).unwrap_or_default());
    }

    /// The size of the keys that do not fit their slots.
    pub(super) fn long_bytes(&self) -> usize {
        self.long.len()
    }

    /// Drops the keys of the rows from number `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.slots.truncate(len);
        if len == 0 {
            self.long.clear();
        }
    }
}
