//! What the keys of a mini-batch showed before it, from which their changes are worked out when it ends.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use hashbrown::HashTable;
use smallvec::{SmallVec, smallvec};
use wasmill_core::batch::{Origin, RowKind};
use wasmill_core::key::Key;
use wasmill_core::operator::Context;
use wasmill_core::state::Table;

use super::Rank;
use super::changes::Records;
use crate::key_state::KeyState;
use crate::window::hash_of;

/// The most ranks for which changes are held, since the work for a key grows with them.
pub const MOST_RANKS: usize = 64;
/// The state of so many keys is prefetched at once.
const TOGETHER: usize = 64;

struct Entry {
    key: SmallVec<[u8; 24]>,
    hash: u64,
    /// That of the first record which changed it.
    origin: Origin,
    /// Its numbers in [`Held::before`].
    records: Range<usize>,
}

impl Entry {
    fn key(&self) -> Key<'_> {
        Key { bytes: &self.key, hash: self.hash }
    }
}

/// Leading records are listed the worst first.
#[derive(Default)]
pub struct Held {
    entries: VecDeque<Entry>,
    /// The places of the entries, until the first leaves.
    index: HashTable<usize>,
    before: Records,
    after: Records,
}

impl Held {
    pub fn len(&self) -> usize {
        self.entries.back().map_or(0, |last| self.entries.len().max(last.records.end))
    }

    /// Is called before a key's leading records change. The first time, `list` adds them.
    #[inline]
    pub fn note(
        &mut self,
        key: Key<'_>,
        origin: Origin,
        list: impl FnOnce(&mut Records) -> Result<()>,
    ) -> Result<()> {
        let hash = hash_of(key.hash, 0);
        if self.index.find(hash, |&place| key.has_bytes(&self.entries[place].key)).is_none() {
            let start = self.before.len();
            list(&mut self.before)?;
            self.index.insert_unique(hash, self.entries.len(), |&place| hash_of(self.entries[place].hash, 0));
            let records = start..self.before.len();
            self.entries.push_back(Entry {
                key: SmallVec::from_slice(key.bytes),
                hash: key.hash,
                origin,
                records,
            });
        }
        Ok(())
    }

    /// Emits the changes of whole keys until the output is full. `list` adds a key's leading records from `table`.
    pub fn release(
        &mut self,
        (rank, table): (&Rank, Table),
        cx: &mut Context<'_>,
        mut list: impl FnMut(&mut KeyState<'_>, &mut Records) -> Result<()>,
    ) -> Result<()> {
        self.index.clear();
        for done in 0.. {
            if done % TOGETHER == 0 {
                let next = || self.entries.iter().take(TOGETHER);
                cx.state.prefetch_scans(&mut next().map(|entry| table.cell(entry.key(), &[])))?;
            }
            let Some(entry) = self.entries.pop_front() else { break };
            self.after.clear();
            list(&mut KeyState::new(cx.state, entry.key()), &mut self.after)?;
            cx.out.cause.origin = entry.origin;
            self.emit(rank, entry.records, cx);
            if cx.out.is_full() {
                break;
            }
        }
        if self.entries.is_empty() {
            self.before.clear();
        }
        Ok(())
    }

    /// All retractions come first, so that no rank and no record is ever there twice.
    fn emit(&self, rank: &Rank, records: Range<usize>, cx: &mut Context<'_>) {
        let (skipped, counts) = (rank.offset as usize, [records.len(), self.after.len()]);
        let old = |place: usize| self.before.get(records.end - 1 - place);
        let new = |place: usize| self.after.get(counts[1] - 1 - place);
        let mut stays: [SmallVec<[bool; MOST_RANKS]>; 2] = counts.map(|count| smallvec![false; count]);
        // Records that stay keep their order.
        let mut next = skipped;
        for place in skipped..counts[1] {
            let mut candidates =
                if rank.label.is_some() { place..counts[0].min(place + 1) } else { next..counts[0] };
            if let Some(found) = candidates.find(|&other| old(other) == new(place)) {
                (stays[0][found], stays[1][place], next) = (true, true, found + 1);
            }
        }
        for place in (skipped..counts[0]).filter(|&place| !stays[0][place]) {
            rank.emit(RowKind::Retract, old(place), place as u64 + 1, cx.out);
        }
        for place in (skipped..counts[1]).filter(|&place| !stays[1][place]) {
            rank.emit(RowKind::Insert, new(place), place as u64 + 1, cx.out);
        }
    }
}
