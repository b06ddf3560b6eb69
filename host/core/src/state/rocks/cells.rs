//! Cells, through a write-back cache in front of the database.
//!
//! A value reaches the database only when it is evicted or a snapshot is taken. While nothing has
//! been evicted, the cache also knows which cells do not exist, and the database is never read.

use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::codec::{self, Address};
use super::database::{Database, UNREADABLE};
use super::evicted::Evicted;
use super::shard::{Collection, Extent, Shard, Status, Sweep};
use super::value::Value;
use crate::key::KeyGroups;
use crate::state::{Cell, Stored, Times, Visit, merge_scan};

/// Shards follow the order of key groups, so that a sweep of them all writes in sorted order.
const SHARDS: usize = 256;
/// A collection of up to this size is read whole at its first scan.
const SMALL_COLLECTION_BYTES: usize = 16 << 10;
/// The values that a batched read holds at once.
const READ_TOGETHER: usize = 32;

#[inline]
fn shard_of(cell: Cell<'_>) -> usize {
    (cell.key.hash >> 56) as usize
}

pub struct Cells {
    key_groups: KeyGroups,
    shards: Vec<Shard>,
    /// The shard that is next to evict.
    hand: usize,
    size: usize,
    budget: usize,
    evicted: Evicted,
    /// The cells of a batched read.
    wanted: Vec<Address>,
    /// What has expired by this time is dropped.
    pub now: Times,
}

impl Cells {
    /// A cache of `budget` bytes that holds all the cells of `db`, if they fit with room to spare.
    pub fn open(db: &Database, key_groups: KeyGroups, budget: usize, now: Times) -> Result<Self> {
        let filter = budget / 16;
        let budget = budget - budget / 16;
        let empty = |complete| {
            let evicted = Evicted::new(if complete { filter } else { 0 });
            let shards = std::iter::repeat_with(|| Shard::new(complete)).take(SHARDS).collect();
            Self { key_groups, shards, hand: 0, size: 0, budget, evicted, wanted: Vec::new(), now }
        };
        let mut cells = empty(true);
        let walk = db.walk(&[][..]..&codec::TIMERS, |address, value| {
            cells.fill(address, Some(Value::of(value)))?;
            Ok(if cells.size > budget / 4 * 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(if walk.is_break() { empty(false) } else { cells })
    }

    /// Caches what the database has at `address`.
    fn fill(&mut self, address: &[u8], value: Option<Value>) -> Result<()> {
        let cell = codec::cell_at(address).context(UNREADABLE)?;
        if let Some(slot) = self.shards[shard_of(cell)].slot(cell, true, &mut self.size) {
            self.size += slot.fill(value);
        }
        Ok(())
    }

    #[inline]
    pub fn get(&mut self, db: &mut Database, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        self.make_room(db)?;
        let Some(slot) = self.shards[shard_of(cell)].slot(cell, false, &mut self.size) else {
            return Ok(None);
        };
        if slot.status == Status::Unknown {
            let read = || db.get(&codec::cell_address(self.key_groups, cell)?);
            let value = if self.evicted.may_hold(cell) { read()? } else { None };
            self.size += slot.fill(value);
        }
        Ok(slot.stored())
    }

    #[inline]
    pub fn put(&mut self, db: &mut Database, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.make_room(db)?;
        self.shards[shard_of(cell)].put(cell, stored, &mut self.size);
        Ok(())
    }

    /// Sets values, and leaves it to the next use to make room for them.
    pub fn put_over_budget(&mut self, values: &[(Cell<'_>, Stored<'_>)]) {
        values.iter().for_each(|&(cell, _)| self.shards[shard_of(cell)].expect(cell));
        values
            .iter()
            .for_each(|&(cell, stored)| self.shards[shard_of(cell)].put(cell, stored, &mut self.size));
    }

    pub fn delete(&mut self, db: &mut Database, cell: Cell<'_>) -> Result<()> {
        self.make_room(db)?;
        if self.shards[shard_of(cell)].delete(cell, &mut self.size) {
            db.stage(&codec::cell_address(self.key_groups, cell)?, None)?;
        }
        Ok(())
    }

    pub fn prefetch(&mut self, db: &mut Database, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.make_room(db)?;
        // Reading more would evict the first before they are used.
        let full = self.size + self.budget / 4;
        let mut wanted = std::mem::take(&mut self.wanted);
        let mut points = Vec::new();
        let mut collections = Vec::new();
        for cell in cells {
            let shard = &self.shards[shard_of(cell)];
            self.evicted.expect(cell);
            if cell.table.is_ordered() {
                collections.extend(shard.likely(cell));
            } else {
                shard.expect(cell);
                points.push(cell);
            }
        }
        collections.iter().for_each(|collection| collection.prepare_prefetch());
        collections.iter().for_each(|collection| collection.prefetch());
        let mut points = points.into_iter();
        while self.size < full
            && let Some(cell) = points.next()
        {
            let slot = self.shards[shard_of(cell)].slot(cell, false, &mut self.size);
            if slot.is_some_and(|slot| slot.status == Status::Unknown) && self.evicted.may_hold(cell) {
                wanted.push(codec::cell_address(self.key_groups, cell)?);
            }
        }
        wanted.sort_unstable();
        wanted.dedup();
        for addresses in wanted.chunks(READ_TOGETHER) {
            if self.size < full {
                for (address, value) in addresses.iter().zip(db.get_many(addresses)?) {
                    self.fill(address, value)?;
                }
            }
        }
        wanted.clear();
        self.wanted = wanted;
        Ok(())
    }

    pub fn scan(&mut self, db: &mut Database, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.make_room(db)?;
        let Some(collection) = self.shards[shard_of(from)].collection(from, false, &mut self.size) else {
            return Ok(());
        };
        if collection.extent == Extent::Partial {
            let prefix = codec::cell_address(self.key_groups, Cell { sub: &[], ..from })?;
            read_if_small(db, &prefix, from, collection, &mut self.size)?;
        }
        let cached = collection.from(from.sub).filter(|(_, slot)| slot.status != Status::Unknown);
        let mut cached = cached.map(|(sub, slot)| (sub, slot.stored()));
        if collection.extent == Extent::Whole {
            let _ = cached
                .try_for_each(|(sub, stored)| stored.map_or(ControlFlow::Continue(()), |it| visit(sub, it)));
            return Ok(());
        }
        let start = codec::cell_address(self.key_groups, from)?;
        let prefix = &start[..start.len() - from.sub.len()];
        let scan_disk = |visit: Visit<'_>| {
            let read = |address: &[u8], value: &[u8]| {
                Ok(visit(&address[prefix.len()..], codec::read_value(value).context(UNREADABLE)?))
            };
            db.walk(&start[..]..&codec::after_prefix(prefix), read).map(drop)
        };
        merge_scan(cached, scan_disk, visit)
    }

    /// Stages every dirty cell.
    pub fn write_back(&mut self, db: &mut Database) -> Result<()> {
        for shard in 0..SHARDS {
            if self.shards[shard].has_dirty {
                self.sweep(db, shard, Sweep::WriteBack)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn make_room(&mut self, db: &mut Database) -> Result<()> {
        if self.size > self.budget { self.evict(db) } else { Ok(()) }
    }

    #[cold]
    fn evict(&mut self, db: &mut Database) -> Result<()> {
        while self.size > self.budget {
            self.hand = (self.hand + 1) % SHARDS;
            self.sweep(db, self.hand, Sweep::Evict)?;
        }
        db.commit()
    }

    fn sweep(&mut self, db: &mut Database, shard: usize, sweep: Sweep) -> Result<()> {
        let key_groups = self.key_groups;
        let mut stage =
            |cell: Cell<'_>, value: Option<Value>| db.stage(&codec::cell_address(key_groups, cell)?, value);
        self.shards[shard].sweep(sweep, self.now, &mut stage, &mut self.size, &mut self.evicted)
    }
}

/// Caches the cells under `prefix`, which are those of `member`'s collection, unless there are many.
fn read_if_small(
    db: &Database,
    prefix: &[u8],
    member: Cell<'_>,
    collection: &mut Collection,
    size: &mut usize,
) -> Result<()> {
    let full = *size + SMALL_COLLECTION_BYTES;
    let walk = db.walk(prefix..&codec::after_prefix(prefix), |address, value| {
        if *size > full {
            return Ok(ControlFlow::Break(()));
        }
        let slot = collection.slot(Cell { sub: &address[prefix.len()..], ..member }, true, size);
        if let Some(slot) = slot.filter(|slot| slot.status == Status::Unknown) {
            *size += slot.fill(Some(Value::of(value)));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    collection.extent = if walk.is_break() { Extent::Large } else { Extent::Whole };
    Ok(())
}
