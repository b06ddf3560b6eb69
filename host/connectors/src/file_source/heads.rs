//! An index of files by the start of their text, which avoids comparing every pair.

use std::collections::{BTreeSet, HashMap};

use super::entry::Entry;

/// Of the files that all start alike, so many are offered for one that starts so too.
const MOST_ALIKE: usize = 64;

/// The numbers of entries, by the length and the checksum of the start of what was read of each.
#[derive(Default)]
pub struct Heads {
    lengths: BTreeSet<usize>,
    entries: HashMap<(usize, u32), BTreeSet<usize>>,
}

impl Heads {
    /// Holds those of `numbers` of which anything was read.
    pub fn of(entries: &[Entry], numbers: impl IntoIterator<Item = usize>) -> Self {
        let mut heads = Self::default();
        for number in numbers {
            let head @ (length @ 1.., _) = entries[number].progress().head() else { continue };
            heads.lengths.insert(length);
            heads.entries.entry(head).or_default().insert(number);
        }
        heads
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries of which `text` has the start, those with the longest start first.
    pub fn matching(&self, text: &[u8]) -> Vec<usize> {
        let mut found = Vec::new();
        let mut hasher = crc32fast::Hasher::new();
        let mut hashed = 0;
        for &length in self.lengths.range(..=text.len()) {
            hasher.update(&text[hashed..length]);
            hashed = length;
            found.push(self.entries.get(&(length, hasher.clone().finalize())));
        }
        found.into_iter().rev().flatten().flatten().copied().take(MOST_ALIKE).collect()
    }

    /// Stops offering an entry, whose head was `head`.
    pub fn remove(&mut self, number: usize, head: (usize, u32)) {
        self.entries.entry(head).or_default().remove(&number);
    }
}
