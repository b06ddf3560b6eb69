//! One partition's files, in its subfolder of `checkpoint.dir` and in this host's mirror.
//!
//! Nothing keeps an earlier owner from writing or removing files here. So each owner writes under
//! names of its own, and removes only what one of its commits has made useless to every later owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::checkpoint::{FILE_PREFIX, Saved, is_state_file};
use wasmill_core::state::StoredFile;
use wasmill_core::storage::{Content, Storage};

use super::folder::leave_sign;
use super::pointer::Snapshot;
use crate::unique_name;

/// An empty file, which shows that the group has had a pointer for the partition.
const STARTED: &str = "started";

/// How many bytes a restore reused from the mirror, and how many it fetched.
#[derive(Clone, Copy, Default)]
pub(super) struct RestoredBytes {
    pub reused: u64,
    pub fetched: u64,
}

pub(super) struct SnapshotStore {
    remote: Arc<dyn Storage>,
    local: Arc<dyn Storage>,
    /// The prefix of this owner's file names.
    pub prefix: String,
    pub was_started: bool,
    /// By the name that the state gives it, each file that is stored.
    files: BTreeMap<String, StoredFile>,
    /// Every file that may exist, and is known to be no later owner's.
    present: BTreeSet<String>,
    /// The bytes that were stored since [`SnapshotStore::tidy`].
    pub new_bytes: u64,
}

impl SnapshotStore {
    /// Call it before the earlier owners are fenced out, so that all it finds is theirs.
    pub fn open(remote: Arc<dyn Storage>, local: Arc<dyn Storage>) -> Result<Self> {
        let names = remote.list()?;
        let was_started = names.iter().any(|name| name == STARTED);
        let present = names.into_iter().chain(local.list()?).filter(|name| is_state_file(name)).collect();
        let prefix = format!("{FILE_PREFIX}{}-", unique_name());
        Ok(Self { remote, local, prefix, was_started, files: BTreeMap::new(), present, new_bytes: 0 })
    }

    pub fn place(&self) -> String {
        self.remote.locate("")
    }

    pub fn note_start(&self) -> Result<()> {
        leave_sign(&*self.remote, STARTED)
    }

    /// Fetches the files of a snapshot that are missing or damaged in the mirror.
    pub fn restore(&mut self, file: &StoredFile) -> Result<(Snapshot, Saved, RestoredBytes)> {
        let snapshot = Snapshot::read(file, &*self.remote)?;
        let mut restored_bytes = RestoredBytes::default();
        for file in snapshot.checkpoint.files() {
            if file.copy_to(&*self.local, &mut std::io::sink()).is_ok() {
                restored_bytes.reused += file.size;
            } else {
                self.local.put(&file.name, &mut |out| file.copy_to(&*self.remote, out))?;
                restored_bytes.fetched += file.size;
            }
            self.present.insert(file.name.clone());
            self.files.insert(file.name.clone(), file.clone());
        }
        self.present.insert(file.name.clone());
        let checkpoint = snapshot.checkpoint.clone();
        let saved = Saved { storage: self.local.clone(), name: file.name.clone(), checkpoint };
        Ok((snapshot, saved, restored_bytes))
    }

    /// Stores a file, unless one of that name is stored already.
    pub fn put(&mut self, name: &str, content: Content<'_>) -> Result<StoredFile> {
        if let Some(file) = self.files.get(name) {
            return Ok(file.clone());
        }
        // A file that the state took over from a savepoint has its first writer's prefix.
        let own_name = format!("{}{}", self.prefix, name.splitn(3, '-').last().unwrap_or(name));
        self.present.insert(own_name.clone());
        let file = StoredFile::store(&*self.local, &own_name, content)?;
        self.remote.put(&own_name, &mut |out| file.copy_to(&*self.local, out))?;
        self.new_bytes += file.size;
        self.files.insert(name.to_owned(), file.clone());
        Ok(file)
    }

    /// Stores a snapshot whose files are stored, and makes all of them durable.
    pub fn seal(&mut self, snapshot: &Snapshot) -> Result<StoredFile> {
        let name = format!("{}{}.json", self.prefix, snapshot.checkpoint.barrier);
        self.present.insert(name.clone());
        let file =
            StoredFile::store(&*self.remote, &name, &mut |out| Ok(serde_json::to_writer(out, snapshot)?))?;
        self.remote.sync().map(|()| file)
    }

    /// Removes what a snapshot that has just been committed does not need.
    pub fn tidy(&mut self, snapshot: &Snapshot, sealed: &StoredFile) -> Result<()> {
        let needed: BTreeSet<_> =
            snapshot.checkpoint.files().chain([sealed]).map(|file| file.name.clone()).collect();
        self.files.retain(|_, file| needed.contains(&file.name));
        self.new_bytes = 0;
        for name in &self.present - &needed {
            self.local.delete(&name)?;
            self.remote.delete(&name)?;
            self.present.remove(&name);
        }
        Ok(())
    }
}
