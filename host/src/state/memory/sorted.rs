//! The cells that one key has in an ordered table: sorted runs of 16-byte entries.
//!
//! A B-tree of subs takes three times the memory, and far more for a key with one cell.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::log::{Log, PLACE_BITS, Place};

/// A longer run makes an insertion move more, and a shorter one makes a search visit more runs.
const LONGEST_RUN: usize = 128;
/// Lists, panes and maps by time or id are mostly used near their end, so these entries are tried first.
const TAIL: usize = 8;
/// This much of a sub is in its entry, which is all of an integer map key.
const PREFIX_BYTES: usize = 9;

/// From the top: the start of the sub, padded with zeros; its length, or one more than the prefix's if
/// the rest is only in the log; and its place.
#[derive(Clone, Copy)]
struct Entry(u128);

impl Entry {
    #[inline]
    fn rank_of(sub: &[u8]) -> u128 {
        let known = &sub[..sub.len().min(PREFIX_BYTES)];
        let prefix = known.iter().fold(0, |prefix, &byte| prefix << 8 | u128::from(byte));
        prefix << (8 * (PREFIX_BYTES - known.len() + 1)) | sub.len().min(PREFIX_BYTES + 1) as u128
    }

    #[inline]
    fn place(self, log: &Log) -> Place {
        log.place_from_low_bits(self.0 as u64)
    }

    #[inline]
    fn compare(self, rank: u128, sub: &[u8], log: &Log) -> Ordering {
        match (self.0 >> PLACE_BITS).cmp(&rank) {
            Ordering::Equal if sub.len() > PREFIX_BYTES => log.record(self.place(log)).sub().cmp(sub),
            order => order,
        }
    }
}

/// No run is empty.
#[derive(Default)]
pub struct Sorted(SmallVec<[Vec<Entry>; 1]>);

impl Sorted {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The run that `sub` belongs in, and where in it the entry is or would go.
    #[inline]
    fn search(&self, sub: &[u8], log: &Log) -> (usize, Result<usize, usize>) {
        let rank = Entry::rank_of(sub);
        let compare = |entry: &Entry| entry.compare(rank, sub, log);
        let Some((last, earlier)) = self.0.split_last() else { return (0, Err(0)) };
        let tail = last.len().saturating_sub(TAIL);
        if compare(&last[tail]).is_le() {
            let at = last[tail..].binary_search_by(compare);
            return (earlier.len(), at.map(|at| tail + at).map_err(|at| tail + at));
        }
        let run = self.0[1..].partition_point(|run| compare(&run[0]).is_le());
        (run, self.0[run].binary_search_by(compare))
    }

    #[inline]
    pub fn get(&self, sub: &[u8], log: &Log) -> Option<Place> {
        let (run, at) = self.search(sub, log);
        Some(self.0.get(run)?[at.ok()?].place(log))
    }

    pub fn set(&mut self, sub: &[u8], place: Place, log: &Log) {
        let entry = Entry(Entry::rank_of(sub) << PLACE_BITS | u128::from(place.low_bits()));
        let (mut run, mut at) = match self.search(sub, log) {
            (run, Ok(at)) => return self.0[run][at] = entry,
            (run, Err(at)) => (run, at),
        };
        if self.0.is_empty() {
            self.0.push(Vec::new());
        } else if self.0[run].len() == LONGEST_RUN {
            let is_at_end = (run + 1, at) == (self.0.len(), LONGEST_RUN);
            let middle = if is_at_end { LONGEST_RUN } else { LONGEST_RUN / 2 };
            let upper = self.0[run].split_off(middle);
            self.0[run].shrink_to_fit();
            self.0.insert(run + 1, upper);
            if at >= middle {
                (run, at) = (run + 1, at - middle);
            }
        }
        let entries = &mut self.0[run];
        if entries.len() == entries.capacity() {
            entries.reserve_exact((2 + entries.len() / 4).min(LONGEST_RUN - entries.len()));
        }
        entries.insert(at, entry);
    }

    pub fn remove(&mut self, sub: &[u8], log: &Log) -> Option<Place> {
        let (run, at) = self.search(sub, log);
        let entries = self.0.get_mut(run)?;
        let place = entries.remove(at.ok()?).place(log);
        if entries.is_empty() {
            self.0.remove(run);
        } else if entries.capacity() > 8 + 4 * entries.len() {
            entries.shrink_to(2 * entries.len());
        }
        Some(place)
    }

    /// The places of the cells from `sub` on, in order.
    pub fn from<'a>(&'a self, sub: &[u8], log: &'a Log) -> impl Iterator<Item = Place> + use<'a> {
        let (run, Ok(at) | Err(at)) = self.search(sub, log);
        self.0[run..].iter().flatten().skip(at).map(|entry| entry.place(log))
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
        let (mut sorted, mut tree, mut log) = (Sorted::default(), BTreeMap::new(), Log::default());
        let mut dice = fastrand::Rng::with_seed(1);
        for round in 0..30_000 {
            let sub: Vec<u8> = (0..dice.usize(..13)).map(|_| dice.u8(..2)).collect();
            assert_eq!(sorted.get(&sub, &log), tree.get(&sub).copied());
            assert!(
                sorted
                    .from(&sub, &log)
                    .take(3)
                    .eq(tree.range(sub.clone()..).take(3).map(|(_, &place)| place))
            );
            if dice.usize(..20_000) < round {
                assert_eq!(sorted.remove(&sub, &log), tree.remove(&sub));
                continue;
            }
            let cell = Table::ordered("t").cell(Key::NONE, &sub);
            let entry = state::Entry { cell, stored: Some(Stored::plain(&[])) };
            let place = log.append(&Draft { entry, group: 0, shadows: false, spare: 0 }).unwrap();
            sorted.set(&sub, place, &log);
            tree.insert(sub, place);
        }
        assert!(sorted.0.len() > 4);
        assert!(sorted.from(&[], &log).eq(tree.into_values()));
    }
}
