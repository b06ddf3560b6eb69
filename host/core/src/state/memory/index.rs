//! Finds the newest record of each cell in the log.

use anyhow::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::log::{Log, Place, Write};
use super::sorted::Sorted;
use crate::prefetch::{Probe, prefetch};
use crate::state::{Cell, Table};

/// Each shard grows by itself, so that no one record waits for millions to be moved.
const SHARDS: usize = 64;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A cell of a point table. Its address is only in the log.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Point {
    place: Place,
    tag: u32,
}

/// The cells that one key has in an ordered table. It fills two lines of the processor's cache.
#[repr(C, align(64))]
struct Ordered {
    tag: u32,
    table: Table,
    key: SmallVec<[u8; 16]>,
    cells: Sorted,
}

const _: () = assert!(size_of::<Ordered>() == 128);

impl Ordered {
    #[inline(always)]
    fn holds(&self, cell: Cell<'_>) -> bool {
        self.table == cell.table && cell.key.has_bytes(&self.key)
    }
}

#[derive(Default)]
struct Shard {
    points: HashTable<Point>,
    ordered: HashTable<Ordered>,
    probe: Probe,
}

pub struct Index(Box<[Shard; SHARDS]>);

/// The shard of a cell, and the bits of its hash that the shard keeps, so that it can grow without
/// reading the log.
#[inline]
fn locate(cell: Cell<'_>) -> (usize, u32) {
    let mut hash = cell.key.hash ^ u64::from(cell.table.0).wrapping_mul(MIXER);
    if !cell.sub.is_empty() && !cell.table.is_ordered() {
        hash = xxh3_64_with_seed(cell.sub, hash);
    }
    ((hash >> 32) as usize % SHARDS, hash as u32)
}

#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(MIXER)
}

#[inline(always)]
fn is_point<'a>(log: &'a Log, cell: Cell<'a>, tag: u32) -> impl Fn(&Point) -> bool + 'a {
    #[inline(always)]
    move |point| point.tag == tag && log.record(point.place).is_of(cell)
}

impl Default for Index {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Shard::default())))
    }
}

impl Index {
    #[inline]
    pub fn find(&self, log: &Log, cell: Cell<'_>) -> Option<Place> {
        let (shard, tag) = locate(cell);
        let shard = &self.0[shard];
        if cell.table.is_ordered() {
            shard.ordered.find(spread(tag), |ordered| ordered.holds(cell))?.cells.get(cell.sub, log)
        } else {
            shard.points.find(spread(tag), is_point(log, cell, tag)).map(|point| point.place)
        }
    }

    /// Brings what finding `cells` will read into the processor's cache, and in an ordered table also the first
    /// `scanned` records of each key.
    pub fn warm<'a>(&self, log: &Log, cells: impl Iterator<Item = Cell<'a>>, scanned: usize) {
        let mut points = Vec::with_capacity(cells.size_hint().0);
        let mut lists = Vec::with_capacity(cells.size_hint().0);
        for cell in cells {
            let (shard, tag) = locate(cell);
            let shard = &self.0[shard];
            if cell.table.is_ordered() {
                // Its control bytes are few beside its buckets, so they are likely to be at hand.
                lists.extend(shard.ordered.iter_hash(spread(tag)).inspect(|&list| prefetch(list)));
            } else {
                shard.probe.expect(&shard.points, spread(tag));
                points.push((&shard.points, tag));
            }
        }
        let found = points.iter().filter_map(|&(table, tag)| table.find(spread(tag), |it| it.tag == tag));
        log.prefetch(found.map(|point| point.place));
        lists.iter().for_each(|list| list.cells.prepare_prefetch());
        lists.iter().for_each(|list| list.cells.prefetch());
        if scanned > 0 {
            lists.iter().for_each(|list| log.prefetch(list.cells.first_places(scanned, log)));
        }
    }

    /// Points `cell` to the place that `write` gives for its present one.
    #[inline]
    pub fn update(&mut self, log: &mut Log, cell: Cell<'_>, write: impl Write) -> Result<()> {
        let (shard, tag) = locate(cell);
        let shard = &mut self.0[shard];
        if cell.table.is_ordered() {
            let entry = shard.ordered.entry(
                spread(tag),
                |ordered| ordered.holds(cell),
                |ordered| spread(ordered.tag),
            );
            let empty = || Ordered {
                tag,
                table: cell.table,
                key: SmallVec::from_slice(cell.key.bytes),
                cells: Sorted::default(),
            };
            return entry.or_insert_with(empty).get_mut().cells.update(cell.sub, log, write);
        }
        let entry = shard.points.entry(spread(tag), is_point(log, cell, tag), |point| spread(point.tag));
        let old = if let Entry::Occupied(point) = &entry { Some(point.get().place) } else { None };
        entry.insert(Point { place: write(log, old)?, tag });
        Ok(())
    }

    pub fn remove(&mut self, log: &Log, cell: Cell<'_>) -> Option<Place> {
        let (shard, tag) = locate(cell);
        let shard = &mut self.0[shard];
        if !cell.table.is_ordered() {
            return Some(
                shard.points.find_entry(spread(tag), is_point(log, cell, tag)).ok()?.remove().0.place,
            );
        }
        let mut entry = shard.ordered.find_entry(spread(tag), |ordered| ordered.holds(cell)).ok()?;
        let place = entry.get_mut().cells.remove(cell.sub, log);
        if entry.get().cells.is_empty() {
            entry.remove();
        }
        place
    }

    /// The places of one key's cells in an ordered table, from `from` on.
    pub fn range<'a>(&'a self, log: &'a Log, from: Cell<'_>) -> impl Iterator<Item = Place> + use<'a> {
        let (shard, tag) = locate(from);
        let ordered = self.0[shard].ordered.find(spread(tag), |ordered| ordered.holds(from));
        ordered.map(|ordered| ordered.cells.from(from.sub, log)).into_iter().flatten()
    }

    /// The place of every cell, in no order.
    pub fn places<'a>(&'a self, log: &'a Log) -> impl Iterator<Item = Place> {
        self.0.iter().flat_map(move |shard| {
            let ordered = shard.ordered.iter().flat_map(move |ordered| ordered.cells.places(log));
            shard.points.iter().map(|point| point.place).chain(ordered)
        })
    }

    /// Gives back the memory of shards that are mostly empty.
    pub fn shrink(&mut self) {
        for Shard { points, ordered, .. } in self.0.iter_mut() {
            if points.capacity() > 1024 + 8 * points.len() {
                points.shrink_to(2 * points.len(), |point| spread(point.tag));
            }
            if ordered.capacity() > 1024 + 8 * ordered.len() {
                ordered.shrink_to(2 * ordered.len(), |ordered| spread(ordered.tag));
            }
        }
    }
}
