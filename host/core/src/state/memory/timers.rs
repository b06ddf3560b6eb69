//! The order of one domain's timers, each of which is a record in the log.
//!
//! Waiting for memory is most of what a timer costs. So timers lie in short runs that cover a range each, a new
//! one goes to the end of its run, and a run is sorted only when it becomes the first.

use std::cmp::Ordering;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::log::{Log, PLACE_BITS, Place};
use crate::key::Key;
use crate::key::rank;
use crate::state::Timer;
use crate::state::runs::{Runs, Spot};
use crate::time::Timestamp;

/// A run is split in two when it gets this long.
const LONGEST_RUN: usize = 64;

/// Enough of a timer to order it among nearly all others without reading the log.
#[derive(Clone, Copy)]
struct Entry {
    time: Timestamp,
    key_start: u128,
    /// Its place, under its tag.
    bits: u64,
}

impl Entry {
    #[inline]
    fn place(&self, log: &Log) -> Place {
        log.place_from_low_bits(self.bits)
    }

    #[inline]
    fn compare(&self, other: &Self, log: &Log) -> Ordering {
        let name = |entry: &Self| log.record(entry.place(log)).key_and_sub();
        let order = (self.time, self.key_start).cmp(&(other.time, other.key_start));
        order.then_with(|| name(self).cmp(&name(other)))
    }
}

/// A short hash of a timer, whose key is `key`.
#[inline]
fn tag_of(timer: &Timer, key: Key<'_>) -> u16 {
    xxh3_64_with_seed(&timer.namespace, key.hash ^ timer.time as u64) as u16
}

#[derive(Default)]
struct Run {
    entries: Vec<Entry>,
    /// Those of the entries. They are all that has to be read to tell that a timer is new.
    tags: SmallVec<[u16; LONGEST_RUN]>,
}

impl Run {
    #[inline]
    fn find(&self, timer: &Timer, tag: u16, log: &Log) -> Option<usize> {
        if !self.tags.contains(&tag) {
            return None;
        }
        let mut both = self.tags.iter().zip(&self.entries);
        both.position(|(&own, entry)| own == tag && log.record(entry.place(log)).timer() == *timer)
    }

    fn copy_tags(&mut self) {
        self.tags.clear();
        self.tags.extend(self.entries.iter().map(|entry| (entry.bits >> PLACE_BITS) as u16));
    }

    fn sort(&mut self, log: &Log) {
        self.entries.sort_unstable_by(|a, b| b.compare(a, log));
        self.copy_tags();
    }

    /// Takes out the later half.
    fn split(&mut self, log: &Log) -> Later {
        let (_, &mut middle, _) =
            self.entries.select_nth_unstable_by(LONGEST_RUN / 2, |a, b| a.compare(b, log));
        let mut upper = Self { entries: Vec::with_capacity(LONGEST_RUN), tags: SmallVec::new() };
        upper.entries.extend(self.entries.drain(LONGEST_RUN / 2..));
        upper.copy_tags();
        self.copy_tags();
        let start = log.record(middle.place(log)).timer();
        Later { time: middle.time, key_start: middle.key_start, run: Box::new((start, upper)) }
    }
}

/// A run in no order, with a timer that is after those of the run before and not after its own.
struct Later {
    /// These two are of that timer.
    time: Timestamp,
    key_start: u128,
    run: Box<(Timer, Run)>,
}

#[derive(Default)]
pub struct Timers {
    /// It is sorted with the first timer last, and is empty only if there is no timer.
    first: Run,
    later: Runs<Later>,
}

impl Timers {
    #[inline]
    pub fn first_time(&self) -> Option<Timestamp> {
        self.first.entries.last().map(|entry| entry.time)
    }

    /// The places of those that are due at `time`, roughly in order.
    pub fn due<'a>(&'a self, time: Timestamp, log: &'a Log) -> impl Iterator<Item = Place> {
        let later = self.later.iter().take_while(move |later| later.time <= time);
        let entries = self.first.entries.iter().chain(later.flat_map(|later| &later.run.1.entries));
        entries.filter(move |entry| entry.time <= time).map(|entry| entry.place(log))
    }

    #[inline]
    fn search(&self, timer: &Timer, key_start: u128) -> Result<Spot, Spot> {
        self.later.search(|later| {
            (later.time, later.key_start).cmp(&(timer.time, key_start)).then_with(|| later.run.0.cmp(timer))
        })
    }

    /// The run that `timer` belongs in, and where that is unless it is the first.
    #[inline]
    fn run_of(&mut self, timer: &Timer, key_start: u128) -> (Option<Spot>, &mut Run) {
        match self.search(timer, key_start).map_or_else(Spot::before, Some) {
            Some(spot) => (Some(spot), &mut self.later[spot].run.1),
            None => (None, &mut self.first),
        }
    }

    /// Adds a timer, whose key is `key`, unless it exists. `write` puts it in the log.
    #[inline]
    pub fn insert<E>(
        &mut self,
        (timer, key): (&Timer, Key<'_>),
        log: &mut Log,
        write: impl FnOnce(&mut Log) -> Result<Place, E>,
    ) -> Result<(), E> {
        let key_start = rank(key.bytes);
        let tag = tag_of(timer, key);
        let (spot, run) = self.run_of(timer, key_start);
        if run.find(timer, tag, log).is_some() {
            return Ok(());
        }
        let bits = u64::from(tag) << PLACE_BITS | write(log)?.low_bits();
        let entry = Entry { time: timer.time, key_start, bits };
        let at = match spot {
            Some(_) => run.entries.len(),
            None => run.entries.partition_point(|other| other.compare(&entry, log).is_gt()),
        };
        run.entries.insert(at, entry);
        run.tags.insert(at, tag);
        if run.entries.len() == LONGEST_RUN {
            let upper = run.split(log);
            if spot.is_none() {
                run.sort(log);
            }
            let (Ok(next) | Err(next)) = self.search(&upper.run.0, upper.key_start);
            self.later.insert(next, upper);
        }
        Ok(())
    }

    /// Notes that a timer's record has a copy at `place`, which stands for it from now on.
    pub fn relocate(&mut self, timer: &Timer, place: Place, log: &Log) {
        let tag = tag_of(timer, timer.key());
        let (_, run) = self.run_of(timer, rank(&timer.key));
        if let Some(at) = run.find(timer, tag, log) {
            run.entries[at].bits = u64::from(tag) << PLACE_BITS | place.low_bits();
        }
    }

    pub fn remove(&mut self, timer: &Timer, log: &Log) -> Option<Place> {
        let (spot, run) = self.run_of(timer, rank(&timer.key));
        let at = run.find(timer, tag_of(timer, timer.key()), log)?;
        let Some(spot) = spot else { return Some(self.remove_from_first(at, log)) };
        run.tags.swap_remove(at);
        let place = run.entries.swap_remove(at).place(log);
        if run.entries.is_empty() {
            self.later.remove(spot);
        } else if run.entries.capacity() > 4 * run.entries.len() {
            run.entries.shrink_to(2 * run.entries.len());
        }
        Some(place)
    }

    #[inline]
    pub fn pop(&mut self, log: &Log) -> Option<Place> {
        Some(self.remove_from_first(self.first.entries.len().checked_sub(1)?, log))
    }

    #[inline]
    fn remove_from_first(&mut self, at: usize, log: &Log) -> Place {
        self.first.tags.remove(at);
        let place = self.first.entries.remove(at).place(log);
        if self.first.entries.is_empty() && !self.later.is_empty() {
            self.first = self.later.remove(Spot::FIRST).run.1;
            log.prefetch(self.first.entries.iter().map(|entry| entry.place(log)));
            self.first.sort(log);
        }
        place
    }
}
