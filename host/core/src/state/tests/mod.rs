//! One suite for both backends.

mod files;
mod model;
mod pinned;
mod space;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use tempfile::TempDir;

use super::rocks::Rocks;
use super::{Backend, Cell, Restore, Snapshot, Stamp, State, Stored, StoredFile, StoredSnapshot, Table};
use crate::key::{Key, KeyGroups};
use crate::storage::MemoryStorage;

const GROUPS: KeyGroups = KeyGroups::DEFAULT;
const ALL: Range<u16> = 0..GROUPS.0;

/// Opens instances, and stores their snapshots as checkpoints do.
struct Fixture {
    storage: MemoryStorage,
    stored: HashMap<String, StoredFile>,
    /// The bytes of all files that were ever stored.
    uploaded: u64,
    opened: usize,
    working: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let working = TempDir::new().unwrap();
        Self { storage: MemoryStorage::default(), stored: HashMap::new(), uploaded: 0, opened: 0, working }
    }

    fn rocks(&self, memory: usize) -> Backend {
        Backend::RocksDb(Rocks::new(memory, self.working.path().to_owned()))
    }

    /// Memory, RocksDB with a cache that holds little, and RocksDB with one that holds all.
    fn backends(&self) -> [Backend; 3] {
        [Backend::Memory, self.rocks(100_000), self.rocks(200_000_000)]
    }

    fn try_open(
        &mut self,
        backend: &Backend,
        from: &[StoredSnapshot],
        groups: Range<u16>,
        dropped: &[Table],
    ) -> Result<Box<dyn State>> {
        self.opened += 1;
        let overlaps = |old: &&StoredSnapshot| old.groups.start < groups.end && groups.start < old.groups.end;
        let snapshots = from.iter().filter(overlaps).collect();
        let restore = Restore { storage: &self.storage, snapshots, key_groups: GROUPS, groups, dropped };
        backend.open(format!("state-{}-", self.opened), &restore, 1)
    }

    /// Opens an instance that owns every key.
    fn open(&mut self, backend: &Backend, from: &[StoredSnapshot]) -> Box<dyn State> {
        self.try_open(backend, from, ALL, &[]).unwrap()
    }

    /// Stores the files that are new, and checks that the others still have the same bytes.
    fn store(&mut self, snapshot: &Snapshot, groups: Range<u16>) -> StoredSnapshot {
        let stored = snapshot.store(&self.storage, groups).unwrap();
        for new in &stored.files {
            match self.stored.insert(new.name.clone(), new.clone()) {
                Some(old) => assert_eq!(old, *new),
                None => self.uploaded += new.size,
            }
        }
        stored
    }

    /// A checkpoint of an instance that owns every key.
    fn checkpoint(&mut self, state: &mut dyn State) -> [StoredSnapshot; 1] {
        [self.store(&state.snapshot().unwrap(), ALL)]
    }
}

fn size_of(snapshots: &[StoredSnapshot]) -> u64 {
    snapshots.iter().flat_map(|snapshot| &snapshot.files).map(|file| file.size).sum()
}

/// Bytes that do not compress.
fn noise(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

fn cell_of(key: &[u8]) -> Cell<'_> {
    Table::point("filled").cell(Key::new(key), &[])
}

/// Gives each of `keys` a value of 200 bytes.
fn fill(state: &mut dyn State, keys: Range<u32>, stamp: Stamp) {
    let mut rng = fastrand::Rng::with_seed(keys.start.into());
    for key in keys {
        let value = noise(&mut rng, 200);
        state.put(cell_of(key.to_string().as_bytes()), Stored { value: &value, stamp }).unwrap();
    }
}
