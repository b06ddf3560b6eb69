//! A database as checkpoint files: its SST files and its manifest.
//!
//! A file's name is the instance's prefix, a mark with the version of the format, and RocksDB's own
//! name for it. The manifest changes under one name, so each copy's prefix also has a number.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rocksdb::DB;
use rocksdb::checkpoint::Checkpoint;

use super::codec;
use super::database::{Database, UNREADABLE, failure};
use super::workspace::Workspace;
use crate::error::Mark;
use crate::state::{Entry, Restore, SnapshotFile, Stored, StoredSnapshot, Table, VisitEntry};
use crate::storage::Storage;
use crate::time::TimeDomain;

const MARK: &str = "rocks1-";
const MANIFEST: &str = "MANIFEST-";
const SST: &str = ".sst";

/// RocksDB's name for the file that is stored as `name`.
fn local_name(name: &str) -> Option<&str> {
    let (_, local) = name.rsplit_once(MARK)?;
    let number = local.strip_prefix(MANIFEST).or(local.strip_suffix(SST))?;
    number.parse::<u64>().is_ok().then_some(local)
}

/// Links to the files of one moment, which keep them whatever compaction does since.
struct Frozen {
    folder: PathBuf,
    /// The stored and the local name of each file.
    names: Vec<(String, String)>,
    /// The last write that it holds, and its SST files.
    version: (u64, Vec<String>),
    _workspace: Arc<Workspace>,
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // If this fails, it goes with the workspace.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Names a database's files, and freezes them for snapshots.
pub struct Files {
    prefix: String,
    /// By local name, the stored names of the SST files that came from a checkpoint.
    restored: HashMap<String, String>,
    taken: u64,
    last: Option<Arc<Frozen>>,
    workspace: Arc<Workspace>,
}

impl Files {
    /// For a database in `workspace` that started from the files of `restored`.
    pub fn new(prefix: String, restored: Option<&StoredSnapshot>, workspace: Workspace) -> Self {
        let restored = restored.into_iter().flat_map(|snapshot| &snapshot.files);
        let restored =
            restored.filter_map(|file| Some((local_name(&file.name)?.to_owned(), file.name.clone())));
        Self { prefix, restored: restored.collect(), taken: 0, last: None, workspace: Arc::new(workspace) }
    }

    /// Freezes what has been written to `db`.
    pub fn snapshot(&mut self, db: &DB) -> Result<Vec<SnapshotFile>> {
        // There is no write-ahead log, so only what is flushed is in the files.
        let live = db.flush().and_then(|()| db.live_files()).map_err(|error| failure(db.path(), error))?;
        let live = live.into_iter().map(|file| file.name).collect();
        let version: (u64, Vec<String>) = (db.latest_sequence_number(), live);
        if version.1.is_empty() {
            self.last = None;
        } else if self.last.as_ref().is_none_or(|last| last.version != version) {
            self.last = Some(Arc::new(self.freeze(db, version)?));
        }
        let files = self.last.iter().flat_map(|frozen| {
            frozen.names.iter().enumerate().map(|(index, (name, _))| {
                let frozen = frozen.clone();
                let write = move |out: &mut dyn std::io::Write| {
                    let path = frozen.folder.join(&frozen.names[index].1);
                    let file =
                        File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
                    std::io::copy(&mut BufReader::with_capacity(256 << 10, file), out)?;
                    Ok(())
                };
                SnapshotFile { name: name.clone(), write: Box::new(write) }
            })
        });
        Ok(files.collect())
    }

    fn freeze(&mut self, db: &DB, version: (u64, Vec<String>)) -> Result<Frozen> {
        self.taken += 1;
        let prefix = &self.prefix;
        let taken = self.taken;
        let folder = self.workspace.join(&format!("snapshot-{taken}"));
        let linked = Checkpoint::new(db).and_then(|checkpoint| checkpoint.create_checkpoint(&folder));
        linked.map_err(|error| failure(db.path(), error))?;
        let mut frozen = Frozen { folder, names: Vec::new(), version, _workspace: self.workspace.clone() };
        for entry in fs::read_dir(&frozen.folder)? {
            let local = entry?.file_name().to_string_lossy().into_owned();
            if local.starts_with(MANIFEST) {
                frozen.names.push((format!("{prefix}{taken}-{MARK}{local}"), local));
            } else if local.ends_with(SST) {
                let restored = self.restored.get(&local).cloned();
                frozen.names.push((restored.unwrap_or_else(|| format!("{prefix}{MARK}{local}")), local));
            }
        }
        frozen.names.sort();
        Ok(frozen)
    }
}

/// Makes `folder` a database with the contents of `snapshot`, every file of which is checked.
pub fn download(snapshot: &StoredSnapshot, storage: &dyn Storage, folder: &Path) -> Result<()> {
    let cannot_write = || format!("cannot write to {}; see `state.dir`", folder.display());
    fs::create_dir(folder).with_context(cannot_write).retryable()?;
    let mut manifest = None;
    for file in &snapshot.files {
        let local = local_name(&file.name).with_context(|| {
            format!("{} is not a state file that this version can read", storage.locate(&file.name))
        })?;
        let mut copy = File::create_new(folder.join(local)).with_context(cannot_write).retryable()?;
        file.copy_to(storage, &mut copy)?;
        manifest = manifest.or(local.starts_with(MANIFEST).then_some(local));
    }
    // Without this, RocksDB would start empty.
    let manifest = manifest.with_context(|| {
        format!("a checkpoint in {} is damaged: it lists no RocksDB manifest", storage.locate(""))
    })?;
    fs::write(folder.join("CURRENT"), format!("{manifest}\n")).with_context(cannot_write).retryable()
}

/// Visits the cells and timers of `db` that are in the key groups of `restore`.
pub fn walk_entries(db: &Database, restore: &Restore<'_>, visit: VisitEntry<'_>) -> Result<()> {
    let mut offer = |entry: Entry<'_>| {
        if restore.groups.contains(&restore.key_groups.of(entry.cell.key)) {
            visit(entry)?;
        }
        Ok(ControlFlow::Continue(()))
    };
    let [start, end] = [restore.groups.start, restore.groups.end].map(u16::to_be_bytes);
    let _ = db.walk(&start[..]..&end, |address, value| {
        let (cell, stored) = codec::cell_at(address).zip(codec::read_value(value)).context(UNREADABLE)?;
        offer(Entry { cell, stored: Some(stored) })
    })?;
    for domain in [TimeDomain::Event, TimeDomain::Processing] {
        let prefix = codec::timer_prefix(domain);
        let _ = db.walk(&prefix[..]..&codec::after_prefix(&prefix), |address, _| {
            let timer = codec::timer_at(domain, address).context(UNREADABLE)?;
            let sub = timer.sub();
            let cell = Table::timers(domain).cell(timer.key(), &sub);
            offer(Entry { cell, stored: Some(Stored::plain(&[])) })
        })?;
    }
    Ok(())
}
