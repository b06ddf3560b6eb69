//! The cells that one key has in an ordered table, as 16-byte entries.

use std::cmp::Ordering;

use anyhow::Result;

use super::log::{Log, PLACE_BITS, Place, Write};
use crate::prefetch::prefetch;
use crate::state::runs::{NEAR_END, Runs, Spot};

/// This much of a sub is in its entry, which is all of an integer map key.
const PREFIX_BYTES: usize = 9;
/// So many entries lie beside their key. Most keys of a join, a sort or a sliding window have no more.
const INLINE: usize = 5;

/// From the top: the start of the sub, padded with zeros; its length, or one more than the prefix's if
/// the rest is only in the log; and its place.
#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
struct Entry(u128);

impl Entry {
    #[inline]
    fn rank_of(sub: &[u8]) -> u128 {
        let prefix = match sub.split_first_chunk() {
            Some((&word, rest)) => {
                u128::from(u64::from_be_bytes(word)) << 8 | rest.first().map_or(0, |&last| last.into())
            }
            None => {
                sub.iter().fold(0, |prefix, &byte| prefix << 8 | u128::from(byte))
                    << (8 * (PREFIX_BYTES - sub.len()))
            }
        };
        prefix << 8 | sub.len().min(PREFIX_BYTES + 1) as u128
    }

    #[inline]
    fn place(self, log: &Log) -> Place {
        log.place_from_low_bits(self.0 as u64)
    }

    #[inline(always)]
    fn compare(self, rank: u128, sub: &[u8], log: &Log) -> Ordering {
        match (self.0 >> PLACE_BITS).cmp(&rank) {
            Ordering::Equal if sub.len() > PREFIX_BYTES => self.compare_in_log(sub, log),
            order => order,
        }
    }

    #[inline(never)]
    fn compare_in_log(self, sub: &[u8], log: &Log) -> Ordering {
        log.record(self.place(log)).sub().cmp(sub)
    }
}

#[derive(Default)]
pub struct Sorted(Runs<Entry, INLINE>);

impl Sorted {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prefetches what [`Sorted::prefetch`] reads.
    #[inline]
    pub fn prepare_prefetch(&self) {
        self.0.prefetch_last_run();
    }

    /// Prefetches the last run, or as much of its end as most searches need.
    #[inline]
    pub fn prefetch(&self) {
        let run = self.0.last_run();
        if run.len() > INLINE {
            prefetch(&run[run.len().saturating_sub(NEAR_END)..]);
        }
    }

    /// The places of up to `most` of the first cells.
    #[inline]
    pub fn first_places<'a>(&'a self, most: usize, log: &'a Log) -> impl Iterator<Item = Place> {
        self.0.first_run().iter().take(most).map(|entry| entry.place(log))
    }

    /// The places of all cells, in order.
    #[inline]
    pub fn places<'a>(&'a self, log: &'a Log) -> impl Iterator<Item = Place> {
        self.0.iter().map(|entry| entry.place(log))
    }

    #[inline]
    fn search(&self, sub: &[u8], log: &Log) -> Result<Spot, Spot> {
        let rank = Entry::rank_of(sub);
        self.0.search(|entry| entry.compare(rank, sub, log))
    }

    #[inline]
    pub fn get(&self, sub: &[u8], log: &Log) -> Option<Place> {
        Some(self.0[self.search(sub, log).ok()?].place(log))
    }

    /// Points `sub` to the place that `write` gives for its present one.
    #[inline]
    pub fn update(&mut self, sub: &[u8], log: &mut Log, write: impl Write) -> Result<()> {
        let found = self.search(sub, log);
        let old = found.ok().map(|spot| self.0[spot].place(log));
        let entry = Entry(Entry::rank_of(sub) << PLACE_BITS | u128::from(write(log, old)?.low_bits()));
        match found {
            Ok(spot) => self.0[spot] = entry,
            Err(spot) => _ = self.0.insert(spot, entry),
        }
        Ok(())
    }

    pub fn remove(&mut self, sub: &[u8], log: &Log) -> Option<Place> {
        Some(self.0.remove(self.search(sub, log).ok()?).place(log))
    }

    /// The places of the cells from `sub` on, in order.
    #[inline]
    pub fn from<'a>(&'a self, sub: &[u8], log: &'a Log) -> impl Iterator<Item = Place> + use<'a> {
        let (Ok(spot) | Err(spot)) = self.search(sub, log);
        self.0.from(spot).map(|entry| entry.place(log))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::record::Draft;
    use super::*;
    use crate::key::Key;
    use crate::state::{self, Stored, Table};

    #[test]
    fn it_agrees_with_a_tree_across_runs_and_beyond_the_prefix() {
        let mut sorted = Sorted::default();
        let mut tree = BTreeMap::new();
        let mut log = Log::default();
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..30_000 {
            let sub: Vec<u8> = (0..rng.usize(..13)).map(|_| rng.u8(..2)).collect();
            assert_eq!(sorted.get(&sub, &log), tree.get(&sub).copied());
            assert!(
                sorted
                    .from(&sub, &log)
                    .take(3)
                    .eq(tree.range(sub.clone()..).take(3).map(|(_, &place)| place))
            );
            if rng.usize(..20_000) < round {
                assert_eq!(sorted.remove(&sub, &log), tree.remove(&sub));
                continue;
            }
            let cell = Table::ordered("t").cell(Key::NONE, &sub);
            let entry = state::Entry { cell, stored: Some(Stored::plain(&[])) };
            let place = log.append(&Draft { entry, group: 0, shadows: false, spare: 0 }).unwrap();
            sorted.update(&sub, &mut log, |_: &mut Log, _| Ok(place)).unwrap();
            tree.insert(sub, place);
        }
        assert!(tree.len() > 4 * 128, "it takes several runs");
        assert!(sorted.from(&[], &log).eq(tree.into_values()));
    }
}
