//! What a state backend does for one instance of an operator.

use std::ops::ControlFlow;

use anyhow::{Error, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Cell, Entry, Snapshot, Stamp, Stored, Timer};
use crate::time::{TimeDomain, Timestamp};

/// What both clocks read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    /// The watermark.
    pub event: Timestamp,
    /// The wall clock.
    pub processing: Timestamp,
}

impl Times {
    /// What the clock of `domain` reads.
    #[inline]
    pub fn of(self, domain: TimeDomain) -> Timestamp {
        match domain {
            TimeDomain::Event => self.event,
            TimeDomain::Processing => self.processing,
        }
    }

    /// The later reading of each clock.
    pub fn max(self, other: Self) -> Self {
        Self { event: self.event.max(other.event), processing: self.processing.max(other.processing) }
    }

    /// Whether a value with this stamp is gone by now.
    #[inline]
    pub fn has_expired(self, stamp: Stamp) -> bool {
        stamp.expiry.is_some_and(|expiry| expiry.time <= self.of(expiry.domain))
    }
}

/// The most that [`State::cache_bytes`] gives, which bounds a checkpoint's pause.
pub(super) const CACHE_BYTES: usize = 40 << 20;
/// The most timers that [`State::peek_timers`] gives. The cells of more would push the first out of the cache again.
pub(super) const MOST_PEEKED: usize = 1280;

/// Is given the `sub` and value of each cell of a scan.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], Stored<'_>) -> ControlFlow<()>;

/// Is given a value, or that there is none, and returns whether it wants the next.
pub type VisitValue<'a> = &'a mut dyn FnMut(Option<&Stored<'_>>) -> bool;

/// The cells and timers of a range of key groups. One thread owns it.
///
/// Reads may return expired values, which the caller tests with [`Times::has_expired`] against the
/// time of its own record. A backend only promises to free their space in the end.
pub trait State: Send {
    /// The value of a cell.
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>>;

    /// Visits the value of each of `cells`, for as long as `visit` says. They are fetched together.
    fn get_each(&mut self, cells: &[Cell<'_>], visit: VisitValue<'_>) -> Result<()> {
        self.prefetch(&mut cells.iter().copied())?;
        for &cell in cells {
            if !visit(self.get(cell)?.as_ref()) {
                break;
            }
        }
        Ok(())
    }

    /// Sets the value of a cell.
    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()>;

    /// Sets the values that a cache in front of it has held. That may be for a snapshot, so this must not wait for a disk.
    fn put_back(&mut self, values: &[(Cell<'_>, Stored<'_>)]) -> Result<()> {
        self.prefetch(&mut values.iter().map(|&(cell, _)| cell))?;
        values.iter().try_for_each(|&(cell, stored)| self.put(cell, stored))
    }

    /// Removes a cell, if it exists.
    fn delete(&mut self, cell: Cell<'_>) -> Result<()>;

    /// Visits the `sub` and value of one key's cells in an ordered table, in order, from the first
    /// `sub` that is not below that of `from`.
    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()>;

    /// A hint that these cells are about to be read, so that they can be fetched together. In an
    /// ordered table each stands for the last few of its key, whatever its `sub`.
    fn prefetch(&mut self, _cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        Ok(())
    }

    /// Like [`State::prefetch`], for scans that will read the first few cells of these keys in ordered tables.
    fn prefetch_scans(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.prefetch(cells)
    }

    /// Adds to `timers` some of the first that are due by `until`, so that their cells can be prefetched.
    fn peek_timers(&mut self, _domain: TimeDomain, _until: Timestamp, _timers: &mut Vec<Timer>) {}

    /// The bytes that an operator may spend on a cache in front of it.
    fn cache_bytes(&self) -> usize {
        CACHE_BYTES
    }

    /// Adds a timer, unless it exists.
    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()>;

    /// Removes a timer, if it exists.
    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()>;

    /// The time of the first timer. This is asked for every row, so it must cost next to nothing.
    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp>;

    /// Removes and returns the first timer.
    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>>;

    /// Does a bounded amount of upkeep between batches. No later read is at an earlier time than
    /// `now`, so whatever has expired by then may go.
    fn maintain(&mut self, now: Times) -> Result<()>;

    /// Freezes the present contents. The pause must be short: the files are written later, on
    /// another thread, or never.
    fn snapshot(&mut self) -> Result<Snapshot>;
}

impl dyn State + '_ {
    /// Applies an entry of a snapshot.
    pub fn load(&mut self, entry: Entry<'_>) -> Result<()> {
        match (Timer::from_cell(entry.cell), entry.stored) {
            (Some((domain, timer)), Some(_)) => self.set_timer(domain, timer),
            (Some((domain, timer)), None) => self.delete_timer(domain, &timer),
            (None, Some(stored)) => self.put(entry.cell, stored),
            (None, None) => self.delete(entry.cell),
        }
    }

    /// Like [`State::scan`], for as long as `visit` returns true.
    #[inline]
    pub fn scan_while<E: From<Error>>(
        &mut self,
        from: Cell<'_>,
        mut visit: impl FnMut(&[u8], Stored<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(true);
        self.scan(from, &mut |sub, stored| {
            outcome = visit(sub, stored);
            if matches!(outcome, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome.map(drop)
    }

    /// Removes a key's cells from `from` on, a page at a time, up to the first for which `takes` returns false.
    pub fn delete_while(
        &mut self,
        from: Cell<'_>,
        mut takes: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        const PAGE: usize = 256;
        let mut start = SmallVec::<[u8; 32]>::from_slice(from.sub);
        loop {
            let mut page = SmallVec::<[_; 8]>::new();
            self.scan_while::<Error>(Cell { sub: &start, ..from }, |sub, stored| {
                Ok(takes(sub, stored.value) && {
                    page.push(SmallVec::from_slice(sub));
                    page.len() < PAGE
                })
            })?;
            page.iter().try_for_each(|sub: &SmallVec<_>| self.delete(Cell { sub, ..from }))?;
            if page.len() < PAGE {
                return Ok(());
            }
            start = page.swap_remove(PAGE - 1);
        }
    }

    /// Removes and returns the first timer, if it is due at `now`.
    #[inline]
    pub(crate) fn pop_due_timer(&mut self, domain: TimeDomain, now: Timestamp) -> Result<Option<Timer>> {
        if self.next_timer(domain).is_some_and(|time| time <= now) {
            self.pop_timer(domain)
        } else {
            Ok(None)
        }
    }
}

/// Visits the cells that `scan_older` gives, overlaid with the sorted `newer` ones. `None` hides an older cell.
pub fn merge_scan<'a>(
    newer: impl Iterator<Item = (&'a [u8], Option<Stored<'a>>)>,
    scan_older: impl FnOnce(Visit<'_>) -> Result<()>,
    visit: Visit<'_>,
) -> Result<()> {
    let mut newer = newer.peekable();
    let mut flow = ControlFlow::Continue(());
    let mut offer = |sub: &[u8], stored: Option<Stored<'_>>| {
        stored.map_or(ControlFlow::Continue(()), |stored| visit(sub, stored))
    };
    scan_older(&mut |sub, older| {
        while let Some((newer_sub, stored)) = newer.next_if(|(newer_sub, _)| *newer_sub <= sub) {
            flow = offer(newer_sub, stored);
            if flow.is_break() || newer_sub == sub {
                return flow;
            }
        }
        flow = offer(sub, Some(older));
        flow
    })?;
    if flow.is_continue() {
        let _ = newer.try_for_each(|(sub, stored)| offer(sub, stored));
    }
    Ok(())
}
