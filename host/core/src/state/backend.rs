//! The choice of backend, and restoring into it from any format.

use std::path::PathBuf;

use anyhow::Result;

use super::memory::{self, MemoryState};
use super::rocks::{Rocks, Workspace};
use super::{Entry, Format, Restore, Rewrite, Snapshot, State, VisitEntry};
use crate::key::KeyGroups;
use crate::manifest::{Bytes, Setting, Table};
use crate::storage::MemoryStorage;

const LEAST_MEMORY: usize = 1_000_000;
/// Enough to pass once through a database.
const READING_MEMORY: usize = 32_000_000;

/// Where a job's working state lives.
#[derive(Clone, Default)]
pub enum Backend {
    /// In the process's memory.
    #[default]
    Memory,
    /// On a local disk, with what is hot in memory.
    RocksDb(Rocks),
}

#[derive(PartialEq, Setting)]
enum Kind {
    Memory,
    Rocksdb,
}

/// The `[state]` table.
#[derive(Setting)]
pub struct StateSettings {
    /// Where working folders are made. Default `$TMPDIR`.
    dir: Option<PathBuf>,
    /// With `rocksdb` state can outgrow RAM.
    #[setting(default = "memory")]
    backend: Kind,
    /// RocksDB's budget for the whole job.
    ///
    /// The memory backend allows it, so that `--set` alone can switch to that.
    #[setting(default = "512MB", via = Bytes)]
    memory: usize,
}

/// Where a job keeps its working state and files.
#[derive(Clone, Default)]
pub struct WorkingState {
    /// That of its keyed state.
    pub backend: Backend,
    /// Where working folders are made.
    pub dir: PathBuf,
}

impl StateSettings {
    /// Reports what is wrong with them. It touches nothing on disk.
    pub fn check(self, table: &Table<'_>) -> Option<WorkingState> {
        if self.memory < LEAST_MEMORY {
            table.problem("memory", "must be at least 1MB; write it like \"512MB\"");
        }
        let dir = self.dir.unwrap_or_else(std::env::temp_dir);
        let on_disk = (self.backend == Kind::Rocksdb).then(|| Rocks::new(self.memory, dir.clone()));
        Some(WorkingState { backend: on_disk.map_or(Backend::Memory, Backend::RocksDb), dir })
    }
}

impl Backend {
    /// A folder for the checkpoints of a job that keeps none, if its state may outgrow memory.
    pub fn scratch(&self) -> Result<Option<Workspace>> {
        match self {
            Self::Memory => Ok(None),
            Self::RocksDb(rocks) => Workspace::create(&rocks.parent).map(Some),
        }
    }

    /// Opens one of the job's `instances` keyed instances. `file_prefix` is unique for ever.
    pub fn open(
        &self,
        file_prefix: String,
        restore: &Restore<'_>,
        instances: usize,
    ) -> Result<Box<dyn State>> {
        let mut state: Box<dyn State> = match (self, &restore.snapshots[..]) {
            (Self::Memory, _) => Box::new(MemoryState::new(restore.key_groups, file_prefix)),
            (Self::RocksDb(rocks), &[only])
                if only.format == Format::RocksDb
                    && only.groups == restore.groups
                    && restore.dropped.is_empty() =>
            {
                return rocks.open(file_prefix, restore.key_groups, Some((only, restore.storage)), instances);
            }
            (Self::RocksDb(rocks), _) => rocks.open(file_prefix, restore.key_groups, None, instances)?,
        };
        self.read_entries(restore, &mut |entry| state.load(entry))?;
        Ok(state)
    }

    /// Like [`Backend::open`], for state whose layout has changed.
    pub fn open_rewritten(
        &self,
        file_prefix: String,
        (restore, rewrite): (&Restore<'_>, &dyn Rewrite),
        instances: usize,
    ) -> Result<Box<dyn State>> {
        let mut state =
            self.open(file_prefix, &Restore { snapshots: Vec::new(), ..restore.clone() }, instances)?;
        self.read_entries(restore, &mut |entry| rewrite.entry(entry, &mut |entry| state.load(entry)))?;
        Ok(state)
    }

    /// Replays what `restore` wants of its snapshots, whatever their format.
    pub fn read_entries(&self, restore: &Restore<'_>, visit: VisitEntry<'_>) -> Result<()> {
        let visit = &mut |entry: Entry<'_>| {
            if restore.dropped.contains(&entry.cell.table) { Ok(()) } else { visit(entry) }
        };
        restore.snapshots.iter().try_for_each(|snapshot| match (snapshot.format, self) {
            (Format::Log, _) => memory::read_entries(snapshot, restore, visit),
            (Format::RocksDb, Self::RocksDb(rocks)) => rocks.read_entries(snapshot, restore, visit),
            (Format::RocksDb, Self::Memory) => {
                Rocks::new(READING_MEMORY, std::env::temp_dir()).read_entries(snapshot, restore, visit)
            }
        })
    }
}

impl Snapshot {
    /// Writes the files to memory, and replays all their entries. Its state has the default key groups.
    pub fn read_entries(&self, visit: VisitEntry<'_>) -> Result<()> {
        let storage = &MemoryStorage::default();
        let key_groups = KeyGroups::DEFAULT;
        let stored = self.store(storage, 0..key_groups.0)?;
        let groups = stored.groups.clone();
        let restore = Restore { storage, snapshots: vec![&stored], key_groups, groups, dropped: &[] };
        Backend::Memory.read_entries(&restore, visit)
    }
}
