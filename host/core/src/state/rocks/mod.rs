//! The RocksDB backend: one database for each instance, behind caches of its cells and timers.

mod backlog;
mod cells;
mod codec;
mod database;
mod evicted;
mod files;
mod options;
mod reclaim;
mod shard;
mod timers;
mod value;
mod workspace;
mod writes;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};

use self::cells::Cells;
use self::database::Database;
use self::files::Files;
use self::options::InstanceBudget;
use self::reclaim::Reclaimer;
use self::timers::Timers;
pub use self::workspace::Workspace;
use super::{
    Cell, Format, Restore, Snapshot, State, Stored, StoredSnapshot, Timer, Times, Visit, VisitEntry,
};
use crate::key::KeyGroups;
use crate::storage::Storage;
use crate::time::{NO_TIME, TimeDomain, Timestamp};

const BEFORE_ALL: Times = Times { event: NO_TIME, processing: NO_TIME };

/// What the RocksDB instances of one job share.
#[derive(Clone)]
pub struct Rocks {
    memory: usize,
    pub(super) parent: PathBuf,
    blocks: rocksdb::Cache,
}

impl Rocks {
    /// Instances will use `memory` bytes together, and make their folders in `parent`.
    pub fn new(memory: usize, parent: PathBuf) -> Self {
        Self { memory, parent, blocks: InstanceBudget::block_cache(memory) }
    }

    fn instance_budget(&self, instances: usize) -> InstanceBudget {
        InstanceBudget::new(self.memory, instances, self.blocks.clone())
    }

    /// Opens one of the job's `instances`: empty, or as exactly the database of a snapshot.
    pub(super) fn open(
        &self,
        file_prefix: String,
        key_groups: KeyGroups,
        from: Option<(&StoredSnapshot, &dyn Storage)>,
        instances: usize,
    ) -> Result<Box<dyn State>> {
        InstanceBudget::check_open_files(instances)?;
        let workspace = Workspace::create(&self.parent)?;
        let folder = workspace.join("db");
        if let Some((snapshot, storage)) = from.filter(|(snapshot, _)| !snapshot.files.is_empty()) {
            files::download(snapshot, storage, &folder)?;
        }
        let instance_budget = self.instance_budget(instances);
        let now = Arc::new(RwLock::new(BEFORE_ALL));
        let mut db = Database::open(&folder, &instance_budget.options(now.clone())?, instance_budget.cells)?;
        let cells = Cells::open(&db, key_groups, instance_budget.cells, BEFORE_ALL)?;
        let timers = [
            Timers::open(TimeDomain::Event, &mut db, instance_budget.timers)?,
            Timers::open(TimeDomain::Processing, &mut db, instance_budget.timers)?,
        ];
        let files =
            Arc::new(Mutex::new(Files::new(file_prefix, from.map(|(snapshot, _)| snapshot), workspace)));
        Ok(Box::new(RocksState {
            db,
            cells,
            timers,
            now,
            reclaimer: Reclaimer::default(),
            files,
            cache_bytes: instance_budget.windows,
        }))
    }

    /// Replays the key groups of `restore` from a copy of a snapshot in the RocksDB format.
    pub(super) fn read_entries(
        &self,
        snapshot: &StoredSnapshot,
        restore: &Restore<'_>,
        visit: VisitEntry<'_>,
    ) -> Result<()> {
        if snapshot.files.is_empty() {
            return Ok(());
        }
        let workspace = Workspace::create(&self.parent)?;
        let folder = workspace.join("db");
        files::download(snapshot, restore.storage, &folder)?;
        // One pass needs few files at a time.
        let options = self.instance_budget(usize::MAX).options(Arc::new(RwLock::new(BEFORE_ALL)))?;
        let db = Database::open_to_read(&folder, &options)?;
        files::walk_entries(&db, restore, visit)
    }
}

struct RocksState {
    db: Database,
    cells: Cells,
    timers: [Timers; 2],
    /// Compactions drop what has expired by this time.
    now: Arc<RwLock<Times>>,
    reclaimer: Reclaimer,
    cache_bytes: usize,
    /// It holds the folder, so it is dropped after the database.
    files: Arc<Mutex<Files>>,
}

impl Drop for RocksState {
    fn drop(&mut self) {
        // A checkpoint may still be waiting for its files, and is told of any failure.
        let _ = self.db.backlog.finish();
        self.reclaimer.stop(&self.db);
    }
}

impl State for RocksState {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        self.cells.get(&mut self.db, cell)
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.cells.put(&mut self.db, cell, stored)
    }

    fn put_back(&mut self, values: &[(Cell<'_>, Stored<'_>)]) -> Result<()> {
        self.cells.put_over_budget(values);
        Ok(())
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        self.cells.delete(&mut self.db, cell)
    }

    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.cells.scan(&mut self.db, from, visit)
    }

    fn prefetch(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.cells.prefetch(&mut self.db, cells)
    }

    fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()> {
        self.timers[domain as usize].set(&mut self.db, timer)
    }

    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()> {
        self.timers[domain as usize].delete(&mut self.db, timer)
    }

    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.timers[domain as usize].first()
    }

    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>> {
        self.timers[domain as usize].pop(&mut self.db)
    }

    fn maintain(&mut self, now: Times) -> Result<()> {
        self.cells.now = now;
        // A snapshot that is not yet frozen must keep what has expired since it was taken.
        if self.db.backlog.is_idle()? {
            *self.now.write() = now;
        }
        self.reclaimer.maintain(&self.db, now)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let (sender, frozen) = mpsc::channel();
        let files = self.files.clone();
        let now = self.now.clone();
        let taken_at = self.cells.now;
        let freeze = move |db: &rocksdb::DB| {
            *now.write() = taken_at;
            // A checkpoint that was given up no longer wants its files.
            files.lock().snapshot(db).map(|files| drop(sender.send(files)))
        };
        let stage = |db: &mut Database| {
            self.timers.iter_mut().try_for_each(|timers| timers.write_back(db))?;
            self.cells.write_back(db)
        };
        self.db.snapshot(stage, Box::new(freeze))?;
        let backlog = self.db.backlog.clone();
        Ok(Snapshot::new(Format::RocksDb, move || {
            frozen.recv().or_else(|_| backlog.finish().and(None.context("a snapshot of RocksDB was lost")))
        }))
    }
}
