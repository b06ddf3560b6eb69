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

/// Subs often start with a number of this many bytes, such as a time. While all of a key's have the same, the entries
/// leave it out, and have that much more of the rest.
const STEM_BYTES: usize = 8;
/// A list is looked at for such a stem when it reaches this length, and not later, so that none changes to and fro.
const STEMMED_FROM: usize = 16;
/// Is set in the length of each entry that leaves the stem out.
const STEMLESS: u128 = 0x80;
/// Is set too if the stem is [`ZERO`], which then need not be read from the log.
const AFTER_ZERO: u128 = 0x40;
/// The commonest stem: the number 0, in bytes that sort as signed numbers do.
const ZERO: [u8; STEM_BYTES] = i64::MIN.to_be_bytes();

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
    fn new(rank: u128, place: Place) -> Self {
        Self(rank << PLACE_BITS | u128::from(place.low_bits()))
    }

    #[inline]
    fn place(self, log: &Log) -> Place {
        log.place_from_low_bits(self.0 as u64)
    }

    #[inline]
    fn sub(self, log: &Log) -> &[u8] {
        log.record(self.place(log)).sub()
    }

    /// `is_cut` says that `rank` lacks the end of `sub`.
    #[inline(always)]
    fn compare(self, (rank, is_cut): (u128, bool), sub: &[u8], log: &Log) -> Ordering {
        match (self.0 >> PLACE_BITS).cmp(&rank) {
            Ordering::Equal if is_cut => self.compare_in_log(sub, log),
            order => order,
        }
    }

    #[inline(never)]
    fn compare_in_log(self, sub: &[u8], log: &Log) -> Ordering {
        self.sub(log).cmp(sub)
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

    /// The rank that `sub` has here, and whether that lacks its end. An error says how the stem stands to a `sub` that
    /// has another.
    #[inline(always)]
    fn rank(&self, sub: &[u8], log: &Log) -> Result<(u128, bool), Ordering> {
        let Some(last) = self.0.last_run().last().filter(|last| last.0 >> PLACE_BITS & STEMLESS != 0) else {
            return Ok((Entry::rank_of(sub), sub.len() > PREFIX_BYTES));
        };
        let flags = last.0 >> PLACE_BITS & (STEMLESS | AFTER_ZERO);
        let stem = if flags & AFTER_ZERO != 0 { Some(&ZERO) } else { last.sub(log).first_chunk() };
        match sub.split_first_chunk() {
            Some((own, rest)) if Some(own) == stem => {
                Ok((Entry::rank_of(rest) | flags, rest.len() > PREFIX_BYTES))
            }
            _ => Err(last.compare_in_log(sub, log)),
        }
    }

    #[inline]
    fn search(&self, sub: &[u8], log: &Log) -> Result<Spot, Spot> {
        match self.rank(sub, log) {
            Ok(rank) => self.0.search(|entry| entry.compare(rank, sub, log)),
            Err(order) => self.0.search(|_| order),
        }
    }

    /// Makes the entries again, with their stem or without.
    #[cold]
    fn rank_again(&mut self, is_stemless: bool, log: &Log) {
        let (skipped, flag) = match is_stemless {
            true if self.0.first_run()[0].sub(log).starts_with(&ZERO) => (STEM_BYTES, STEMLESS | AFTER_ZERO),
            true => (STEM_BYTES, STEMLESS),
            false => (0, 0),
        };
        for entry in self.0.iter_mut() {
            *entry = Entry::new(Entry::rank_of(&entry.sub(log)[skipped..]) | flag, entry.place(log));
        }
    }

    /// Whether it has just become long enough to leave a stem out, and has one.
    #[inline]
    fn has_new_stem(&self) -> bool {
        let stem = |entry: &Entry| {
            let rank = entry.0 >> PLACE_BITS;
            (STEM_BYTES..=PREFIX_BYTES + 1).contains(&usize::from(rank as u8)).then_some(rank >> 16)
        };
        let run = self.0.first_run();
        let starts_at_zero = || stem(&run[0]) == Some(u64::from_be_bytes(ZERO).into());
        (run.len() == STEMMED_FROM || run.len() == 2 && starts_at_zero())
            && std::ptr::eq(run, self.0.last_run())
            && stem(&run[0]).is_some_and(|first| Some(first) == stem(&run[run.len() - 1]))
    }

    #[inline]
    pub fn get(&self, sub: &[u8], log: &Log) -> Option<Place> {
        Some(self.0[self.search(sub, log).ok()?].place(log))
    }

    /// Points `sub` to the place that `write` gives for its present one.
    #[inline]
    pub fn update(&mut self, sub: &[u8], log: &mut Log, write: impl Write) -> Result<()> {
        let rank = self.rank(sub, log).unwrap_or_else(|_| {
            self.rank_again(false, log);
            (Entry::rank_of(sub), sub.len() > PREFIX_BYTES)
        });
        let found = self.0.search(|entry| entry.compare(rank, sub, log));
        let old = found.ok().map(|spot| self.0[spot].place(log));
        let entry = Entry::new(rank.0, write(log, old)?);
        match found {
            Ok(spot) => self.0[spot] = entry,
            Err(spot) => {
                self.0.insert(spot, entry);
                if self.has_new_stem() {
                    self.rank_again(true, log);
                }
            }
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
        agrees_with_a_tree(0);
    }

    #[test]
    fn it_agrees_with_a_tree_while_subs_share_a_stem_and_after() {
        agrees_with_a_tree(8000);
    }

    /// In the first so many rounds, each sub that is written has one stem.
    fn agrees_with_a_tree(stemmed: usize) {
        let mut sorted = Sorted::default();
        let mut tree = BTreeMap::new();
        let mut log = Log::default();
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..30_000 {
            let mut sub: Vec<u8> = (0..rng.usize(..13)).map(|_| rng.u8(..2)).collect();
            let has_stem = round < stemmed && !round.is_multiple_of(5);
            sub.splice(..0, [0, 1].repeat(if has_stem { STEM_BYTES / 2 } else { 0 }));
            if round == stemmed / 2 {
                assert_eq!(sorted.rank(&[], &log).is_err(), stemmed > 0);
            }
            assert_eq!(sorted.get(&sub, &log), tree.get(&sub).copied());
            assert!(
                sorted
                    .from(&sub, &log)
                    .take(3)
                    .eq(tree.range(sub.clone()..).take(3).map(|(_, &place)| place))
            );
            if rng.usize(..20_000) < round || (round < stemmed && !has_stem) {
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
