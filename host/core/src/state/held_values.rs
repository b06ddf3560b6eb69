//! A write-back cache of small values, in front of either backend.
//!
//! A key and its value share one line of the processor's cache, where a backend follows an index to a record. Values
//! reach the backend only at a snapshot, however often they have changed.

use anyhow::Result;
use hashbrown::HashTable;

use super::{Cell, Snapshot, Stamp, State, Stored, Table, Timer, Times, Visit, VisitValue};
use crate::key::Key;
use crate::prefetch::prefetch_start;
use crate::time::{TimeDomain, Timestamp};

const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
/// The room for a key and its value.
const BYTES: usize = 54;
/// The most lines, which bounds a snapshot's pause. A table of 2^17 buckets takes this many.
const MOST_LINES: usize = 114_688;
/// So many lines' cells are prefetched together when they are written back.
const WRITTEN_TOGETHER: usize = 256;
/// The most reads that are remembered for the writes after them.
const MOST_EXPECTED: usize = 4096;
/// A rest lasts for this many times as many writes as it has lines.
const REST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// The backend has the same value.
    Clean,
    Dirty,
    /// The line has no value, and the backend is to be asked.
    Empty,
}

#[repr(C, align(64))]
struct Line {
    table: Table,
    version: u16,
    is_packed: bool,
    status: Status,
    key_len: u8,
    value_len: u8,
    /// The key, and then the value.
    bytes: [u8; BYTES],
}

const _: () = assert!(size_of::<Line>() == 64);

/// State that holds back the values of cells that have no `sub` and do not expire.
///
/// It takes new keys until it is full. If most writes then pass it by, it gives up its lines and rests for a while.
pub struct HeldValues {
    backend: Box<dyn State>,
    lines: HashTable<Line>,
    most: usize,
    /// The recent writes to its lines, less those that it had no room for.
    merit: i64,
    /// How many more writes pass it by before it takes new keys again.
    resting: usize,
    /// The likely buckets of the cells that were last read together. They tend to be written in the same order.
    expected: Vec<Option<usize>>,
    next_expected: usize,
}

impl Line {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.bytes[..usize::from(self.key_len)]
    }

    fn cell(&self) -> Cell<'_> {
        self.table.cell(Key::new(self.key()), &[])
    }

    #[inline(always)]
    fn is_of(&self, cell: Cell<'_>) -> bool {
        self.table == cell.table && cell.key.has_bytes(self.key())
    }

    #[inline(always)]
    fn stored(&self) -> Stored<'_> {
        let value = &self.bytes[usize::from(self.key_len)..][..usize::from(self.value_len)];
        Stored { value, stamp: Stamp { version: self.version, expiry: None, is_packed: self.is_packed } }
    }

    #[inline(always)]
    fn set(&mut self, Stored { value, stamp }: Stored<'_>) {
        (self.version, self.is_packed, self.status) = (stamp.version, stamp.is_packed, Status::Dirty);
        self.value_len = value.len() as u8;
        self.bytes[usize::from(self.key_len)..][..value.len()].copy_from_slice(value);
    }
}

#[inline(always)]
fn hash(cell: Cell<'_>) -> u64 {
    (cell.key.hash ^ u64::from(cell.table.0)).wrapping_mul(MIXER)
}

#[inline(always)]
fn may_be_held(cell: Cell<'_>) -> bool {
    cell.sub.is_empty() && !cell.table.is_ordered()
}

/// The bucket of the line of `cell`, which may be the `likely` one.
#[inline(always)]
fn bucket_of(lines: &HashTable<Line>, cell: Cell<'_>, likely: Option<usize>) -> Option<usize> {
    if !may_be_held(cell) {
        return None;
    }
    let is_right = |&bucket: &usize| lines.get_bucket(bucket).is_some_and(|line| line.is_of(cell));
    likely.filter(is_right).or_else(|| lines.find_bucket_index(hash(cell), |line| line.is_of(cell)))
}

/// That line, if it has the value.
#[inline(always)]
fn held<'a>(lines: &'a HashTable<Line>, cell: Cell<'_>, likely: Option<usize>) -> Option<&'a Line> {
    lines.get_bucket(bucket_of(lines, cell, likely)?).filter(|line| line.status != Status::Empty)
}

impl HeldValues {
    /// Puts it in front of `backend`.
    pub fn before(backend: Box<dyn State>) -> Box<dyn State> {
        // A table that grows is there twice, and far from full.
        let most = MOST_LINES.min(backend.cache_bytes() / (4 * size_of::<Line>()));
        Box::new(Self::new(backend, most))
    }

    fn new(backend: Box<dyn State>, most: usize) -> Self {
        Self {
            backend,
            lines: HashTable::new(),
            most,
            merit: 0,
            resting: 0,
            expected: Vec::new(),
            next_expected: 0,
        }
    }

    #[inline(always)]
    fn line(&mut self, cell: Cell<'_>) -> Option<&mut Line> {
        let likely = self.expected.get(self.next_expected).copied().flatten();
        self.next_expected += usize::from(may_be_held(cell));
        self.lines.get_bucket_mut(bucket_of(&self.lines, cell, likely)?)
    }

    fn write_back(&mut self) -> Result<()> {
        let dirty: Vec<_> = self.lines.iter().filter(|line| line.status == Status::Dirty).collect();
        for lines in dirty.chunks(WRITTEN_TOGETHER) {
            self.backend.put_back(&Vec::from_iter(lines.iter().map(|line| (line.cell(), line.stored()))))?;
        }
        self.lines.retain(|line| std::mem::replace(&mut line.status, Status::Clean) != Status::Empty);
        Ok(())
    }

    #[inline(never)]
    fn put_new(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        if self.resting > 0 || self.lines.len() == self.most {
            self.merit = self.merit.min(self.most as i64) - 1;
            self.resting = self.resting.saturating_sub(1);
            return self.backend.put(cell, stored);
        }
        self.merit = self.merit.max(0);
        let Cell { table, key: Key { bytes: key, .. }, .. } = cell;
        let (key_len, bytes) = (key.len() as u8, [0; BYTES]);
        let mut line =
            Line { table, version: 0, is_packed: false, status: Status::Empty, key_len, value_len: 0, bytes };
        line.bytes[..key.len()].copy_from_slice(key);
        line.set(stored);
        self.lines.insert_unique(hash(cell), line, |line| hash(line.cell()));
        Ok(())
    }
}

impl State for HeldValues {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        held(&self.lines, cell, None).map_or_else(|| self.backend.get(cell), |line| Ok(Some(line.stored())))
    }

    fn get_each(&mut self, cells: &[Cell<'_>], visit: VisitValue<'_>) -> Result<()> {
        if self.lines.is_empty() || !cells.iter().any(|&cell| may_be_held(cell)) {
            return self.backend.get_each(cells, visit);
        }
        // The first line with a cell's tag is nearly always its own, and finding that reads no line.
        let likely = |&cell: &Cell<'_>| {
            self.lines.find_bucket_index(hash(cell), |line| {
                prefetch_start(line);
                true
            })
        };
        // The reads of one call add up, until it starts to write.
        if self.next_expected > 0 || self.expected.len() > MOST_EXPECTED {
            self.expected.clear();
            self.next_expected = 0;
        }
        let before = self.expected.len();
        self.expected.extend(cells.iter().map(likely));
        let buckets = &self.expected[before..];
        if buckets.contains(&None) {
            let others = cells.iter().zip(buckets).filter(|(_, bucket)| bucket.is_none());
            self.backend.prefetch(&mut others.map(|(&cell, _)| cell))?;
        }
        for (&cell, &bucket) in cells.iter().zip(buckets) {
            let goes_on = match held(&self.lines, cell, bucket) {
                Some(line) => visit(Some(&line.stored())),
                None => visit(self.backend.get(cell)?.as_ref()),
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        let fits = stored.stamp.expiry.is_none() && cell.key.bytes.len() + stored.value.len() <= BYTES;
        match self.line(cell) {
            Some(line) if fits => {
                line.set(stored);
                self.merit += 1;
                return Ok(());
            }
            Some(line) => line.status = Status::Empty,
            None if fits && may_be_held(cell) => return self.put_new(cell, stored),
            None => {}
        }
        self.backend.put(cell, stored)
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        self.line(cell).into_iter().for_each(|line| line.status = Status::Empty);
        self.backend.delete(cell)
    }

    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.backend.scan(from, visit)
    }

    fn prefetch(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.backend.prefetch(cells)
    }

    fn prefetch_scans(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.backend.prefetch_scans(cells)
    }

    fn peek_timers(&mut self, domain: TimeDomain, until: Timestamp, timers: &mut Vec<Timer>) {
        self.backend.peek_timers(domain, until, timers);
    }

    fn cache_bytes(&self) -> usize {
        self.backend.cache_bytes()
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()> {
        self.backend.set_timer(domain, timer)
    }

    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()> {
        self.backend.delete_timer(domain, timer)
    }

    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.backend.next_timer(domain)
    }

    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>> {
        self.backend.pop_timer(domain)
    }

    fn maintain(&mut self, now: Times) -> Result<()> {
        if self.merit < -(self.most as i64) {
            self.merit = 0;
            if !self.lines.is_empty() {
                self.write_back()?;
                self.lines = HashTable::new();
                self.resting = REST * self.most;
            }
        }
        self.backend.maintain(now)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        self.write_back()?;
        self.backend.snapshot()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::state::Expiry;
    use crate::state::memory::MemoryState;

    #[test]
    fn a_value_is_the_last_one_written_wherever_it_waits() {
        let mut rng = fastrand::Rng::with_seed(1);
        let tables = [Table::point("a"), Table::point("b"), Table::ordered("c")];
        for most in [0, 5, 1000] {
            let mut state = HeldValues::new(Box::<MemoryState>::default(), most);
            let mut model = BTreeMap::new();
            for step in 0..20_000_u32 {
                let name = (
                    rng.choice(tables).unwrap(),
                    rng.u8(..8).to_string().repeat([1, 1, 30, 60][rng.usize(..4)]),
                    vec![1; rng.usize(..9) / 8],
                );
                let cell = name.0.cell(Key::new(name.1.as_bytes()), &name.2);
                match rng.u8(..100) {
                    0 => {
                        let mut stored = MemoryState::default();
                        let snapshot = state.snapshot().unwrap();
                        snapshot.read_entries(&mut |entry| <dyn State>::load(&mut stored, entry)).unwrap();
                        let found = stored.entries().map(|entry| {
                            let (Cell { table, key, sub }, Stored { value, stamp }) =
                                (entry.cell, entry.stored.unwrap());
                            (
                                (table, String::from_utf8(key.bytes.to_vec()).unwrap(), sub.to_vec()),
                                (value.to_vec(), stamp),
                            )
                        });
                        assert_eq!(found.collect::<BTreeMap<_, _>>(), model);
                    }
                    1..15 => state.delete(cell).map(|()| drop(model.remove(&name))).unwrap(),
                    15..60 => {
                        let expiry =
                            (rng.u8(..10) == 0).then_some(Expiry { domain: TimeDomain::Event, time: 9 });
                        let (value, stamp) = (
                            vec![step as u8; rng.usize(..60)],
                            Stamp { version: rng.u16(..), expiry, is_packed: rng.bool() },
                        );
                        state.put(cell, Stored { value: &value, stamp }).unwrap();
                        model.insert(name.clone(), (value, stamp));
                    }
                    60..70 => state.maintain(Times { event: 0, processing: 0 }).unwrap(),
                    _ => {
                        let mut found = Vec::new();
                        let mut visit = |stored: Option<&Stored<'_>>| {
                            found.push(stored.map(|it| (it.value.to_vec(), it.stamp)));
                            found.len() < 2
                        };
                        state.get_each(&[cell; 3], &mut visit).unwrap();
                        assert_eq!(found, [(); 2].map(|()| model.get(&name).cloned()));
                    }
                }
                assert_eq!(
                    state.get(cell).unwrap().map(|it| (it.value.to_vec(), it.stamp)).as_ref(),
                    model.get(&name)
                );
                assert!(state.lines.len() <= most);
            }
        }
    }
}
