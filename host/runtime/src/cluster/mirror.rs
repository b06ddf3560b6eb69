//! The copy that a host keeps on its own disk of its partitions' snapshots. It outlasts the process, so
//! that a partition which comes back need not be fetched again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use wasmill_core::disk::private_folder;
use wasmill_core::storage::FolderStorage;

/// How long a copy is kept for a partition that has gone to another host.
const KEPT_FOR: Duration = Duration::from_secs(3600);

pub(super) struct Mirror(PathBuf);

impl Mirror {
    pub fn open(parent: &Path, group: &str) -> Result<Self> {
        let folder = parent.join(format!("wasmill-mirror-{}-{group}", rustix::process::geteuid().as_raw()));
        private_folder(&folder).context("cannot keep a copy of the state; see `state.dir`")?;
        Ok(Self(folder))
    }

    /// The copy of one subfolder of `checkpoint.dir`.
    pub fn of(&self, folder: &str) -> FolderStorage {
        FolderStorage::new(self.0.join(folder))
    }

    /// Removes the copies of other runs, and those that have long been unused and are not `owned`.
    pub fn sweep(&self, run: &str, owned: &[String]) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age = || entry.metadata().and_then(|found| found.modified()).ok()?.elapsed().ok();
            if owned.contains(&name) {
                // Its age then counts from when it left, however long ago its last commit was.
                let _ =
                    fs::File::open(entry.path()).and_then(|folder| folder.set_modified(SystemTime::now()));
            } else if !name.starts_with(run) || age() > Some(KEPT_FOR) {
                // What cannot be removed does no harm to this job.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Removes it all, once the job has finished.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
