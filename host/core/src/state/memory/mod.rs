//! The memory backend: an index over a log of records.
//!
//! A record written since the last snapshot is changed in place. A snapshot freezes the log without
//! copying it, and from then on a change appends a new record. So the pause does not grow with the
//! state, and a checkpoint writes only what changed. Once half the log is garbage, the live records
//! of its oldest segment are moved to its end. Cleaning from the start means that a tombstone is
//! dropped only after all that it hides.

mod files;
mod index;
mod log;
mod record;
mod sorted;
mod timers;

use anyhow::Result;

use self::files::Files;
pub(super) use self::files::read_entries;
use self::index::Index;
use self::log::{Log, Place};
use self::record::{Draft, Record};
use self::timers::Timers;
use super::keyed::MOST_PEEKED;
use super::{Cell, Entry, Snapshot, State, Stored, Table, Timer, Times, Visit, VisitValue};
use crate::key::KeyGroups;
use crate::time::{TimeDomain, Timestamp};

/// Garbage that is left alone however small the state is.
const TOLERATED_GARBAGE: usize = 32 << 10;
/// The bytes that one round of upkeep looks through even if nothing was written.
const LEAST_UPKEEP: usize = 4 << 10;
/// Passing over a segment in which nothing has expired counts as looking through this many bytes.
const SKIPPING_COST: usize = 64;

/// A log of this size stays in the processor's cache by itself.
const CACHED_BYTES: usize = 128 << 10;
/// So many of a key's records are fetched for a scan.
const PREFETCHED_IN_A_SCAN: usize = 10;
/// How many records' places in the index are fetched at once when a segment is cleaned or swept.
const MOVED_TOGETHER: usize = 256;

/// State in memory.
pub struct MemoryState {
    key_groups: KeyGroups,
    log: Log,
    index: Index,
    files: Files,
    /// By domain. They are records of the log too, but are not in the index.
    timers: [Timers; 2],
    /// The segment with which the search for expired values goes on.
    next_swept: u64,
    /// By how many bytes that search is ahead of its budget.
    swept_ahead: usize,
    appended_at_upkeep: usize,
}

impl Default for MemoryState {
    fn default() -> Self {
        Self::new(KeyGroups::DEFAULT, String::new())
    }
}

impl MemoryState {
    /// Empty state, the names of whose files will start with `file_prefix`.
    pub fn new(key_groups: KeyGroups, file_prefix: String) -> Self {
        Self {
            key_groups,
            log: Log::default(),
            index: Index::default(),
            files: Files::new(file_prefix),
            timers: Default::default(),
            next_swept: 0,
            swept_ahead: 0,
            appended_at_upkeep: 0,
        }
    }

    /// Every cell and timer, in no order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let timers = self.timers.iter().flat_map(|timers| timers.due(Timestamp::MAX, &self.log));
        self.index.places(&self.log).chain(timers).map(|place| self.log.record(place).entry())
    }

    /// Moves the oldest segment's live records to the end and drops it. Returns the work done.
    fn clean_oldest(&mut self) -> Result<usize> {
        let oldest = self.log.numbers().start;
        let mut work = 0;
        if self.log.has_live(oldest) {
            let bytes = self.log.freeze(oldest);
            work = bytes.len();
            let records = Record::all(&bytes).map(|(offset, record)| (Place::new(oldest, offset), record));
            let live: Vec<_> = records.filter(|&(place, _)| self.log.is_live(place)).collect();
            for together in live.chunks(MOVED_TOGETHER) {
                self.index.warm(&self.log, together.iter().map(|(_, record)| record.cell()), 0);
                together.iter().try_for_each(|&(place, record)| self.move_to_end(place, record))?;
            }
        }
        self.log.remove_oldest();
        self.files.forget_before(oldest + 1);
        Ok(work)
    }

    fn move_to_end(&mut self, old: Place, record: Record<'_>) -> Result<()> {
        let cell = record.cell();
        let Some((domain, timer)) = Timer::from_cell(cell) else {
            // Its segment is frozen, so this makes a new record.
            return self.put(cell, record.stored());
        };
        let entry = record.entry();
        let group = record.group();
        let shadows = self.log.retire(old);
        let new = self.log.append(&Draft { entry, group, shadows, spare: 0 })?;
        self.timers[domain as usize].relocate(&timer, new, &self.log);
        Ok(())
    }

    /// Takes expired values out of the index, a segment at a time, and on average looks through `budget` bytes.
    /// They need no tombstone, since they are as expired in a checkpoint as here.
    fn sweep_expired(&mut self, now: Times, budget: usize) {
        let numbers = self.log.numbers();
        for _ in numbers.clone() {
            if self.swept_ahead >= budget {
                break;
            }
            let number = if numbers.contains(&self.next_swept) { self.next_swept } else { numbers.start };
            self.next_swept = number + 1;
            if !self.log.may_have_expired(number, now) {
                self.swept_ahead += SKIPPING_COST;
                continue;
            }
            self.swept_ahead += self.log.segment(number).len();
            for places in self.log.take_expired(number, now).chunks(MOVED_TOGETHER) {
                let cells: Vec<_> = places.iter().map(|&place| self.log.record(place).cell()).collect();
                self.index.warm(&self.log, cells.iter().copied(), 0);
                cells.into_iter().for_each(|cell| _ = self.index.remove(&self.log, cell));
                places.iter().for_each(|&place| self.log.release(place));
            }
        }
        self.swept_ahead = self.swept_ahead.saturating_sub(budget);
    }

    fn append_tombstone(&mut self, cell: Cell<'_>) -> Result<()> {
        let entry = Entry { cell, stored: None };
        let group = self.key_groups.of(cell.key);
        self.log.append(&Draft { entry, group, shadows: true, spare: 0 }).map(drop)
    }

    /// Finishes the removal of the timer whose record is at `place`.
    #[inline]
    fn forget_timer(&mut self, domain: TimeDomain, timer: &Timer, place: Place) -> Result<()> {
        match self.log.retire(place) {
            true => self.append_tombstone(Table::timers(domain).cell(timer.key(), &timer.sub())),
            false => Ok(()),
        }
    }
}

impl State for MemoryState {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        Ok(self.index.find(&self.log, cell).map(|place| self.log.record(place).stored()))
    }

    fn get_each(&mut self, cells: &[Cell<'_>], visit: VisitValue<'_>) -> Result<()> {
        self.prefetch(&mut cells.iter().copied())?;
        let places: Vec<_> = cells.iter().map(|&cell| self.index.find(&self.log, cell)).collect();
        self.log.prefetch(places.iter().flatten().copied());
        places.iter().all(|place| visit(place.map(|place| self.log.record(place).stored()).as_ref()));
        Ok(())
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.index.update(&mut self.log, cell, |log: &mut Log, old: Option<Place>| {
            if let Some(old) = old.filter(|&old| log.overwrite(old, stored)) {
                return Ok(old);
            }
            // A value that grew is likely to grow again.
            let grew = old.is_some_and(|old| log.record(old).stored().value.len() < stored.value.len());
            let spare = if grew { u8::try_from(2 + stored.value.len() / 8).unwrap_or(u8::MAX) } else { 0 };
            let shadows = old.is_some_and(|old| log.retire(old));
            let group = self.key_groups.of(cell.key);
            log.append(&Draft { entry: Entry { cell, stored: Some(stored) }, group, shadows, spare })
        })
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        match self.index.remove(&self.log, cell) {
            Some(old) if self.log.retire(old) => self.append_tombstone(cell),
            _ => Ok(()),
        }
    }

    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        let mut records = self.index.range(&self.log, from).map(|place| self.log.record(place));
        let _ = records.try_for_each(|record| visit(record.sub(), record.stored()));
        Ok(())
    }

    fn prefetch(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        if self.log.total > CACHED_BYTES {
            self.index.warm(&self.log, cells, 0);
        }
        Ok(())
    }

    fn prefetch_scans(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        if self.log.total > CACHED_BYTES {
            self.index.warm(&self.log, cells, PREFETCHED_IN_A_SCAN);
        }
        Ok(())
    }

    fn peek_timers(&mut self, domain: TimeDomain, until: Timestamp, timers: &mut Vec<Timer>) {
        if self.log.total > CACHED_BYTES {
            let places: Vec<_> =
                self.timers[domain as usize].due(until, &self.log).take(MOST_PEEKED).collect();
            self.log.prefetch(places.iter().copied());
            timers.extend(places.iter().map(|&place| self.log.record(place).timer()));
        }
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()> {
        let key = timer.key();
        self.timers[domain as usize].insert((&timer, key), &mut self.log, |log| {
            let sub = timer.sub();
            let entry =
                Entry { cell: Table::timers(domain).cell(key, &sub), stored: Some(Stored::plain(&[])) };
            log.append(&Draft { entry, group: self.key_groups.of(key), shadows: false, spare: 0 })
        })
    }

    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()> {
        let place = self.timers[domain as usize].remove(timer, &self.log);
        place.map_or(Ok(()), |place| self.forget_timer(domain, timer, place))
    }

    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.timers[domain as usize].first_time()
    }

    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>> {
        let Some(place) = self.timers[domain as usize].pop(&self.log) else { return Ok(None) };
        let timer = self.log.record(place).timer();
        self.forget_timer(domain, &timer, place)?;
        Ok(Some(timer))
    }

    fn maintain(&mut self, now: Times) -> Result<()> {
        // Looking through a few times what was written keeps up with any rate of writing.
        let written = self.log.appended - self.appended_at_upkeep;
        self.sweep_expired(now, LEAST_UPKEEP + 2 * written);
        let mut budget = LEAST_UPKEEP + 4 * written;
        let oldest = self.log.numbers().start;
        while budget > 0 && self.log.total > 2 * self.log.live + TOLERATED_GARBAGE {
            budget = budget.saturating_sub(self.clean_oldest()?);
        }
        if self.log.numbers().start != oldest {
            self.index.shrink();
        }
        self.appended_at_upkeep = self.log.appended;
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        Ok(self.files.snapshot(&mut self.log))
    }
}
