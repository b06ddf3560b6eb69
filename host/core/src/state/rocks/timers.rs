//! One domain's timers: the first ones in memory, and any number on disk.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::codec;
use super::database::{Database, UNREADABLE};
use super::value::Value;
use crate::state::Timer;
use crate::time::{TimeDomain, Timestamp};

/// The most timers that one read from disk brings.
const PAGE: usize = 4096;

/// Whether the database has a cached timer. One that it never had needs no tombstone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnDisk {
    Yes,
    No,
    Perhaps,
}

/// The memory that a cached timer takes, in a tree whose nodes are half full.
fn weight(timer: &Timer) -> usize {
    let spilled = |spilled: bool, length: usize| if spilled { length + 16 } else { 0 };
    2 * size_of::<Timer>()
        + spilled(timer.key.spilled(), timer.key.len())
        + spilled(timer.namespace.spilled(), timer.namespace.len())
}

/// Between calls, the first timer of all is the first that is cached.
pub struct Timers {
    domain: TimeDomain,
    cached: BTreeMap<Timer, OnDisk>,
    first: Option<Timestamp>,
    /// Every timer before this one is cached, and with `None` every timer is. Reads from disk start
    /// here, and so never pass the tombstones of timers that have fired.
    horizon: Option<Timer>,
    /// No timer on disk is later.
    latest_on_disk: Timestamp,
    has_unwritten: bool,
    size: usize,
    budget: usize,
}

impl Timers {
    /// Takes over the timers that `db` has, with a `budget` of bytes for those in memory.
    pub fn open(domain: TimeDomain, db: &mut Database, budget: usize) -> Result<Self> {
        let prefix = codec::timer_prefix(domain);
        let last = db.last(&prefix[..]..&codec::after_prefix(&prefix))?;
        let last = last.map(|address| codec::timer_at(domain, &address).context(UNREADABLE)).transpose()?;
        let least = Timer { time: Timestamp::MIN, key: Default::default(), namespace: Default::default() };
        let mut timers = Self {
            domain,
            cached: BTreeMap::new(),
            first: None,
            horizon: last.is_some().then_some(least),
            latest_on_disk: last.map_or(Timestamp::MIN, |last| last.time),
            has_unwritten: false,
            size: 0,
            budget,
        };
        timers.find_first(db)?;
        Ok(timers)
    }

    #[inline]
    pub fn first(&self) -> Option<Timestamp> {
        self.first
    }

    /// Whether a timer may exist though it is not cached.
    fn may_be_only_on_disk(&self, timer: &Timer) -> bool {
        self.horizon.as_ref().is_some_and(|horizon| timer.time <= self.latest_on_disk && timer >= horizon)
    }

    pub fn set(&mut self, db: &mut Database, timer: Timer) -> Result<()> {
        let on_disk = if self.may_be_only_on_disk(&timer) { OnDisk::Perhaps } else { OnDisk::No };
        let Entry::Vacant(entry) = self.cached.entry(timer) else { return Ok(()) };
        let time = entry.key().time;
        self.size += weight(entry.key());
        entry.insert(on_disk);
        self.first = Some(self.first.map_or(time, |first| first.min(time)));
        self.has_unwritten = true;
        if self.size > self.budget { self.spill(db) } else { Ok(()) }
    }

    pub fn delete(&mut self, db: &mut Database, timer: &Timer) -> Result<()> {
        match self.cached.remove_entry(timer) {
            Some((timer, on_disk)) => self.forget(db, &timer, on_disk),
            None if self.may_be_only_on_disk(timer) => {
                db.stage(&codec::timer_address(self.domain, timer), None)
            }
            None => Ok(()),
        }
    }

    pub fn pop(&mut self, db: &mut Database) -> Result<Option<Timer>> {
        let Some((timer, on_disk)) = self.cached.pop_first() else { return Ok(None) };
        self.forget(db, &timer, on_disk)?;
        Ok(Some(timer))
    }

    /// Finishes the removal of a timer that was cached.
    fn forget(&mut self, db: &mut Database, timer: &Timer, on_disk: OnDisk) -> Result<()> {
        self.size -= weight(timer);
        if on_disk != OnDisk::No {
            db.stage(&codec::timer_address(self.domain, timer), None)?;
        }
        if self.first == Some(timer.time) { self.find_first(db) } else { Ok(()) }
    }

    /// Stages the timers that the database may lack.
    pub fn write_back(&mut self, db: &mut Database) -> Result<()> {
        if !std::mem::take(&mut self.has_unwritten) {
            return Ok(());
        }
        for (timer, on_disk) in self.cached.iter_mut().filter(|(_, on_disk)| **on_disk != OnDisk::Yes) {
            db.stage(&codec::timer_address(self.domain, timer), Some(Value::EMPTY))?;
            *on_disk = OnDisk::Yes;
            self.latest_on_disk = self.latest_on_disk.max(timer.time);
        }
        Ok(())
    }

    /// Leaves the latest timers to the disk, until half the budget is free.
    fn spill(&mut self, db: &mut Database) -> Result<()> {
        while self.size > self.budget / 2
            && self.cached.len() > 1
            && let Some((timer, on_disk)) = self.cached.pop_last()
        {
            self.size -= weight(&timer);
            if on_disk != OnDisk::Yes {
                db.stage(&codec::timer_address(self.domain, &timer), Some(Value::EMPTY))?;
                self.latest_on_disk = self.latest_on_disk.max(timer.time);
            }
            if self.horizon.as_ref().is_none_or(|horizon| timer < *horizon) {
                self.horizon = Some(timer);
            }
        }
        Ok(())
    }

    fn find_first(&mut self, db: &mut Database) -> Result<()> {
        let first = self.cached.keys().next();
        if let Some(horizon) = self.horizon.take_if(|horizon| first.is_none_or(|first| first >= horizon)) {
            self.read_page(db, &horizon)?;
        }
        self.first = self.cached.keys().next().map(|first| first.time);
        Ok(())
    }

    /// Caches a page of the timers on disk, and puts the horizon at the one that follows.
    fn read_page(&mut self, db: &mut Database, from: &Timer) -> Result<()> {
        db.commit()?;
        let start = codec::timer_address(self.domain, from);
        let end = codec::after_prefix(&codec::timer_prefix(self.domain));
        let mut count = 0;
        let full = self.size + self.budget / 4;
        let _ = db.walk(&start[..]..&end, |address, _| {
            let timer = codec::timer_at(self.domain, address).context(UNREADABLE)?;
            if count == PAGE || self.size > full {
                self.horizon = Some(timer);
                return Ok(ControlFlow::Break(()));
            }
            count += 1;
            let weight = weight(&timer);
            if self.cached.insert(timer, OnDisk::Yes).is_none() {
                self.size += weight;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(())
    }
}
