//! The cached cells of a narrow range of key hashes.

use anyhow::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::codec;
use super::evicted::Evicted;
use super::value::Value;
use crate::key::{Key, rank};
use crate::prefetch::{Probe, prefetch};
use crate::state::runs::{Runs, Spot};
use crate::state::{Cell, Stored, Table, Times};

const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
/// The memory of a collection, with the spare room of a short run.
const COLLECTION_WEIGHT: usize = 2 * size_of::<Collection>() + 2 * size_of::<(Sub, Slot)>();

type Sub = SmallVec<[u8; 16]>;

/// How a slot stands to the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It has not been read.
    Unknown,
    /// The database says the same, or will after its next commit.
    Clean,
    /// It has a value that the database lacks.
    Dirty,
}

/// What is known of one cell.
pub struct Slot {
    /// As the database has it, or empty if there is no such cell.
    pub value: Value,
    pub status: Status,
    /// Whether the database may have a version of the cell, so that deleting it takes a tombstone.
    pub on_disk: bool,
}

impl Slot {
    fn new(known_absent: bool) -> Self {
        let status = if known_absent { Status::Clean } else { Status::Unknown };
        Self { value: Value::EMPTY, status, on_disk: !known_absent }
    }

    #[inline]
    pub fn stored(&self) -> Option<Stored<'_>> {
        codec::read_value(&self.value)
    }

    /// The memory that its value takes outside it.
    #[inline]
    pub fn heap(&self) -> usize {
        self.value.heap()
    }

    /// Takes a value that the database lacks. Returns whether it had none such before.
    #[inline]
    fn set(&mut self, stored: Stored<'_>, size: &mut usize) -> bool {
        *size -= self.heap();
        codec::write_value(stored, &mut self.value);
        *size += self.heap();
        std::mem::replace(&mut self.status, Status::Dirty) != Status::Dirty
    }

    /// Takes what the database has, and returns the memory that this adds.
    pub fn fill(&mut self, value: Option<Value>) -> usize {
        let value = value.unwrap_or(Value::EMPTY);
        *self = Self { on_disk: !value.is_empty(), value, status: Status::Clean };
        self.heap()
    }
}

/// The memory that a slot takes without its value, in a run or table that is far from full.
#[inline]
fn slot_weight(cell: Cell<'_>) -> usize {
    if cell.table.is_ordered() {
        3 * size_of::<(Sub, Slot)>() / 2 + cell.sub.len()
    } else {
        2 * size_of::<Point>() + cell.key.bytes.len() + cell.sub.len()
    }
}

#[inline]
fn hash(cell: Cell<'_>) -> u64 {
    let hash = (cell.key.hash ^ u64::from(cell.table.0)).wrapping_mul(MIXER);
    if cell.sub.is_empty() || cell.table.is_ordered() { hash } else { xxh3_64_with_seed(cell.sub, hash) }
}

/// A cell of a point table.
struct Point {
    key_hash: u64,
    table: Table,
    key_length: u32,
    /// The key, and then the sub.
    name: SmallVec<[u8; 32]>,
    slot: Slot,
    used: bool,
}

impl Point {
    #[inline]
    fn cell(&self) -> Cell<'_> {
        let (bytes, sub) = self.name.split_at(self.key_length as usize);
        self.table.cell(Key { bytes, hash: self.key_hash }, sub)
    }
}

/// How much of a collection is cached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// A cell that has no slot does not exist.
    Whole,
    /// The database may have more.
    Partial,
    /// The database has too many more to read them all.
    Large,
}

/// The cached cells that one key has in an ordered table.
pub struct Collection {
    key_hash: u64,
    table: Table,
    key: SmallVec<[u8; 16]>,
    slots: Runs<(Sub, Slot)>,
    /// No more of them than this are dirty.
    most_dirty: usize,
    pub extent: Extent,
    used: bool,
}

impl Collection {
    #[inline]
    fn start(&self) -> Cell<'_> {
        self.table.cell(Key { bytes: &self.key, hash: self.key_hash }, &[])
    }

    #[inline]
    fn search(&self, sub: &[u8]) -> Result<Spot, Spot> {
        let wanted = rank(sub);
        self.slots.search(|(known, _)| rank(known).cmp(&wanted).then_with(|| known[..].cmp(sub)))
    }

    /// The subs and slots from `sub` on, in order.
    pub fn from<'a>(&'a self, sub: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a Slot)> + use<'a> {
        let (Ok(spot) | Err(spot)) = self.search(sub);
        self.slots.from(spot).map(|(sub, slot)| (&sub[..], slot))
    }

    /// Prefetches what [`Collection::prefetch`] reads.
    #[inline]
    pub fn prepare_prefetch(&self) {
        self.slots.prefetch_last_run();
    }

    /// Prefetches the slots that a search tries first.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.slots.tail());
    }

    /// As [`Shard::slot`].
    pub fn slot(&mut self, cell: Cell<'_>, create: bool, size: &mut usize) -> Option<&mut Slot> {
        let whole = self.extent == Extent::Whole;
        match self.search(cell.sub) {
            Ok(spot) => Some(&mut self.slots[spot].1),
            Err(_) if whole && !create => None,
            Err(spot) => {
                *size += slot_weight(cell);
                Some(&mut self.slots.insert(spot, (Sub::from_slice(cell.sub), Slot::new(whole))).1)
            }
        }
    }
}

/// Stages a cell's value in the database, or its deletion.
pub type Stage<'a> = &'a mut dyn FnMut(Cell<'_>, Option<Value>) -> Result<()>;

/// Each method adds to or takes from `size` the memory that it uses or frees.
pub struct Shard {
    points: HashTable<Point>,
    collections: HashTable<Collection>,
    probe: Probe,
    /// Whether every cell of its range is cached, so that the database need never be read.
    complete: bool,
    /// Whether it was ever given a value that expires. Until then a snapshot need not look for those.
    may_expire: bool,
    pub has_dirty: bool,
}

impl Shard {
    pub fn new(complete: bool) -> Self {
        let (points, collections, probe) = Default::default();
        Self { points, collections, probe, complete, may_expire: false, has_dirty: false }
    }

    #[inline]
    pub fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>, size: &mut usize) {
        self.has_dirty = true;
        self.may_expire |= stored.stamp.expiry.is_some();
        if cell.table.is_ordered() {
            if let Some(collection) = self.collection(cell, true, size)
                && collection.slot(cell, true, size).is_some_and(|slot| slot.set(stored, size))
            {
                collection.most_dirty += 1;
            }
        } else if let Some(slot) = self.slot(cell, true, size) {
            slot.set(stored, size);
        }
    }

    /// The slot of a cell. For a cell that is known not to exist, one is made only to `create` it.
    #[inline]
    pub fn slot(&mut self, cell: Cell<'_>, create: bool, size: &mut usize) -> Option<&mut Slot> {
        if cell.table.is_ordered() {
            return self.collection(cell, create, size)?.slot(cell, create, size);
        }
        let entry = self.points.entry(hash(cell), |point| point.cell().is(cell), |point| hash(point.cell()));
        let point = match entry {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if self.complete && !create => return None,
            Entry::Vacant(entry) => {
                let mut name = SmallVec::with_capacity(cell.key.bytes.len() + cell.sub.len());
                name.extend_from_slice(cell.key.bytes);
                name.extend_from_slice(cell.sub);
                *size += slot_weight(cell);
                let key_length = cell.key.bytes.len() as u32;
                let slot = Slot::new(self.complete);
                let key_hash = cell.key.hash;
                let table = cell.table;
                entry.insert(Point { key_hash, table, key_length, name, slot, used: true }).into_mut()
            }
        };
        point.used = true;
        Some(&mut point.slot)
    }

    /// The collection that `cell` belongs to, made on the terms of [`Shard::slot`].
    pub fn collection(&mut self, cell: Cell<'_>, create: bool, size: &mut usize) -> Option<&mut Collection> {
        let start = Cell { sub: &[], ..cell };
        let entry = self.collections.entry(hash(cell), |it| it.start().is(start), |it| hash(it.start()));
        if self.complete && !create && matches!(entry, Entry::Vacant(_)) {
            return None;
        }
        let entry = entry.or_insert_with(|| {
            *size += COLLECTION_WEIGHT + cell.key.bytes.len();
            Collection {
                key_hash: cell.key.hash,
                table: cell.table,
                key: SmallVec::from_slice(cell.key.bytes),
                slots: Runs::default(),
                most_dirty: 0,
                extent: if self.complete { Extent::Whole } else { Extent::Partial },
                used: true,
            }
        });
        let collection = entry.into_mut();
        collection.used = true;
        Some(collection)
    }

    /// Prefetches where a search for a cell of a point table starts.
    #[inline]
    pub fn expect(&self, cell: Cell<'_>) {
        self.probe.expect(&self.points, hash(cell));
    }

    /// Prefetches the cached collections that `cell` may belong to, which are seldom more than one.
    #[inline]
    pub fn likely(&self, cell: Cell<'_>) -> impl Iterator<Item = &Collection> + use<'_> {
        self.collections.iter_hash(hash(cell)).inspect(|&collection| prefetch(collection))
    }

    /// Notes that a cell does not exist. Returns whether the database may have it.
    pub fn delete(&mut self, cell: Cell<'_>, size: &mut usize) -> bool {
        let removed = if cell.table.is_ordered() {
            match self.collection(cell, false, size) {
                Some(collection) if collection.extent == Extent::Whole => {
                    let removed =
                        collection.search(cell.sub).ok().map(|spot| collection.slots.remove(spot).1);
                    if collection.slots.is_empty() && self.complete {
                        self.remove_empty_collection(cell, size);
                    }
                    removed
                }
                _ => return self.mark_absent(cell, size),
            }
        } else if self.complete {
            let entry = self.points.find_entry(hash(cell), |point| point.cell().is(cell));
            entry.ok().map(|entry| entry.remove().0.slot)
        } else {
            return self.mark_absent(cell, size);
        };
        removed.is_some_and(|slot| {
            *size -= slot_weight(cell) + slot.heap();
            slot.on_disk
        })
    }

    fn remove_empty_collection(&mut self, cell: Cell<'_>, size: &mut usize) {
        let start = Cell { sub: &[], ..cell };
        if let Ok(entry) = self.collections.find_entry(hash(cell), |it| it.start().is(start)) {
            entry.remove();
            *size -= COLLECTION_WEIGHT + cell.key.bytes.len();
        }
    }

    fn mark_absent(&mut self, cell: Cell<'_>, size: &mut usize) -> bool {
        let Some(slot) = self.slot(cell, false, size) else { return false };
        *size -= slot.heap();
        std::mem::replace(slot, Slot::new(true)).on_disk
    }

    /// Stages the dirty cells that `sweep` wants, and drops those that it evicts or that have expired.
    /// The caller commits before it reads the database again.
    pub fn sweep(
        &mut self,
        sweep: Sweep,
        now: Times,
        stage: Stage<'_>,
        size: &mut usize,
        evicted: &mut Evicted,
    ) -> Result<()> {
        let may_expire = self.may_expire || sweep == Sweep::Evict;
        let mut sweeper =
            Sweeper { sweep, now, may_expire, stage, size, evicted, lost_cells: false, outcome: Ok(()) };
        // Staging a value counts a reference to it, which would wait for each cache miss in turn.
        self.points
            .iter()
            .filter(|point| point.slot.status == Status::Dirty)
            .for_each(|point| point.slot.value.prefetch());
        self.points.retain(|point| {
            let evict = sweep.evicts(&mut point.used);
            let (bytes, sub) = point.name.split_at(point.key_length as usize);
            sweeper.keeps(point.table.cell(Key { bytes, hash: point.key_hash }, sub), &mut point.slot, evict)
        });
        self.collections.retain(|Collection { key_hash, table, key, slots, most_dirty, used, .. }| {
            let evict = sweep.evicts(used);
            let key = Key { bytes: key, hash: *key_hash };
            let to_write = if sweep == Sweep::WriteBack { std::mem::take(most_dirty) } else { 0 };
            if evict || self.may_expire {
                slots.retain(|(sub, slot)| sweeper.keeps(table.cell(key, sub), slot, evict));
            } else {
                // Most writes are near the end, so this seldom goes far.
                let dirty = slots.iter_mut().rev().filter(|(_, slot)| slot.status == Status::Dirty);
                dirty.take(to_write).for_each(|(sub, slot)| sweeper.write(table.cell(key, sub), slot, false));
            }
            if evict {
                *sweeper.size -= COLLECTION_WEIGHT + key.bytes.len();
            }
            !evict
        });
        sweeper.evicted.settle();
        self.complete &= !sweeper.lost_cells;
        self.has_dirty &= sweep == Sweep::Evict;
        if self.points.capacity() > 3 * self.points.len() {
            self.points.shrink_to_fit(|point| hash(point.cell()));
        }
        if self.collections.capacity() > 3 * self.collections.len() {
            self.collections.shrink_to_fit(|collection| hash(collection.start()));
        }
        sweeper.outcome
    }
}

/// Why a shard is swept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    /// To write every dirty cell.
    WriteBack,
    /// To write and drop what has not been used since the last such sweep.
    Evict,
}

impl Sweep {
    fn evicts(self, used: &mut bool) -> bool {
        self == Self::Evict && !std::mem::take(used)
    }
}

struct Sweeper<'a, 'b> {
    sweep: Sweep,
    now: Times,
    /// Whether it looks for expired values, which takes a read of each.
    may_expire: bool,
    stage: Stage<'a>,
    size: &'b mut usize,
    evicted: &'b mut Evicted,
    lost_cells: bool,
    outcome: Result<()>,
}

impl Sweeper<'_, '_> {
    fn write(&mut self, cell: Cell<'_>, slot: &mut Slot, expired: bool) {
        // An expired value need not be written, but must still hide the one before it.
        if (slot.on_disk || !expired) && self.outcome.is_ok() {
            self.outcome = (self.stage)(cell, (!expired).then(|| slot.value.clone()));
        }
        slot.status = Status::Clean;
        slot.on_disk = true;
    }

    fn keeps(&mut self, cell: Cell<'_>, slot: &mut Slot, evict: bool) -> bool {
        let expired =
            self.may_expire && slot.stored().is_some_and(|stored| self.now.has_expired(stored.stamp));
        if slot.status == Status::Dirty && (evict || expired || self.sweep == Sweep::WriteBack) {
            self.write(cell, slot, expired);
        }
        if evict || expired {
            if !expired && !slot.value.is_empty() {
                self.lost_cells = true;
                self.evicted.add(cell);
            }
            *self.size -= slot_weight(cell) + slot.heap();
        }
        !(evict || expired)
    }
}
