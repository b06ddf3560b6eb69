//! The commands that a call has given one map or list state, which its later reads must see.

use crate::bytes::{are_equal, bytes_at};
use crate::wire::{Command, Commands, code};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    /// Where its command starts.
    offset: u32,
    slot: u32,
    /// The slot's entry before it.
    earlier: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    latest: u32,
    /// Where the slot's last `clear` ends, or 0 if there is none.
    cleared_at: u32,
}

/// Its buffers are kept from call to call.
#[derive(Default)]
pub(super) struct Log {
    pub commands: Commands,
    /// One for each command but `clear`.
    entries: Vec<Entry>,
    slots: Vec<Slot>,
    /// An open-addressed table of the latest entry for each slot and map key, among the first `indexed`.
    table: Vec<u32>,
    indexed: usize,
}

#[inline(always)]
fn hash(slot: u32, key: &[u8]) -> usize {
    let mix = |hash: u64, word: u64| (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let last = match key.len().checked_sub(8) {
        Some(start) => u64::from_be_bytes(bytes_at(key, start)),
        None => key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = key.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    (mix(words.fold(mix(slot.into(), last), mix), 0) >> 32) as usize
}

impl Log {
    /// Notes that the command from `offset` to the end of `commands` was given for `slot`.
    #[inline(always)]
    pub fn note(&mut self, slot: u32, offset: usize) {
        let entry = self.entries.len() as u32;
        let earlier = std::mem::replace(&mut self.slot(slot).latest, entry);
        self.entries.push(Entry { offset: offset as u32, slot, earlier });
    }

    /// Notes that the last command cleared `slot`.
    pub fn note_clear(&mut self, slot: u32) {
        *self.slot(slot) = Slot { latest: NONE, cleared_at: self.commands.0.len() as u32 };
    }

    #[inline(always)]
    fn slot(&mut self, slot: u32) -> &mut Slot {
        if self.slots.len() <= slot as usize {
            self.slots.resize((slot as usize + 1).next_power_of_two(), Slot { latest: NONE, cleared_at: 0 });
        }
        &mut self.slots[slot as usize]
    }

    /// Whether a slot was cleared by a command from `offset` on.
    pub fn is_cleared_since(&self, slot: u32, offset: usize) -> bool {
        self.slots.get(slot as usize).is_some_and(|slot| slot.cleared_at as usize > offset)
    }

    /// The offsets of a slot's commands from `offset` on and after its last `clear`, the latest first.
    pub fn since(&self, slot: u32, offset: usize) -> impl Iterator<Item = usize> {
        let latest = self.slots.get(slot as usize).and_then(|slot| self.entries.get(slot.latest as usize));
        let entries = std::iter::successors(latest, |entry| self.entries.get(entry.earlier as usize));
        entries.map(|entry| entry.offset as usize).take_while(move |&start| start >= offset)
    }

    /// What the commands have left under a map's key, if they decide that.
    #[inline(always)]
    pub fn find(&mut self, slot: u32, key: &[u8]) -> Option<Option<&[u8]>> {
        let &Slot { latest, cleared_at } = self.slots.get(slot as usize)?;
        match if latest == NONE { None } else { self.latest(slot, key) } {
            Some(offset) if offset >= cleared_at => {
                let Command { code, b, .. } = self.commands.at(offset as usize);
                Some((code == code::MAP_SET).then_some(b))
            }
            _ => (cleared_at > 0).then_some(None),
        }
    }

    /// The offset of the latest command for a map's key. Entries join the table only once a slot has many.
    fn latest(&mut self, slot: u32, key: &[u8]) -> Option<u32> {
        const SMALLEST_TABLE: usize = 64;
        const MOST_WALKED: usize = 4;
        let mut next = self.slots[slot as usize].latest;
        for _ in 0..MOST_WALKED {
            let entry = self.entries.get(next as usize)?;
            if are_equal(self.commands.at(entry.offset as usize).a, key) {
                return Some(entry.offset);
            }
            next = entry.earlier;
        }
        if self.table.len() < 2 * self.entries.len() {
            self.table.clear();
            self.table.resize((4 * self.entries.len()).next_power_of_two().max(SMALLEST_TABLE), NONE);
            self.indexed = 0;
        }
        for index in self.indexed..self.entries.len() {
            let Entry { offset, slot, .. } = self.entries[index];
            let place = self.place(slot, self.commands.at(offset as usize).a);
            self.table[place] = index as u32;
        }
        self.indexed = self.entries.len();
        self.entries.get(self.table[self.place(slot, key)] as usize).map(|entry| entry.offset)
    }

    /// Where a map's key is in the table, or would go.
    #[inline(always)]
    fn place(&self, slot: u32, key: &[u8]) -> usize {
        let mask = self.table.len() - 1;
        let mut place = hash(slot, key) & mask;
        while let Some(entry) = self.entries.get(self.table[place] as usize)
            && !(entry.slot == slot && are_equal(self.commands.at(entry.offset as usize).a, key))
        {
            place = (place + 1) & mask;
        }
        place
    }

    /// Empties it for the next call.
    pub fn reset(&mut self) {
        if self.indexed > 0 {
            self.table.truncate((4 * self.indexed).next_power_of_two());
            self.table.fill(NONE);
            self.indexed = 0;
        }
        self.commands.reset();
        self.entries.clear();
        self.slots.clear();
    }
}
