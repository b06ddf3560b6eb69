//! Private folders for working files, which no job leaves behind for long.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "wasmill-state-";

/// A folder that is locked while it is in use, and removed when it is dropped.
///
/// The lock ends with the process, so a folder that can be locked was left by a killed job.
pub struct Workspace {
    folder: TempDir,
    _lock: File,
}

impl Workspace {
    /// Makes one in `parent`, and removes those that killed jobs left there.
    pub fn create(parent: &Path) -> Result<Self> {
        Self::try_create(parent).with_context(|| {
            format!("cannot make a folder for working state in {}; see `state.dir`", parent.display())
        })
    }

    fn try_create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        for entry in fs::read_dir(parent)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                // What cannot be removed does no harm to this job.
                let _ = remove_if_abandoned(&entry.path());
            }
        }
        loop {
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
            // Until it is locked, another job may take it for abandoned.
            match File::open(folder.path()).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if folder.path().exists() => return Ok(Self { folder, _lock: lock }),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    /// The path of something in the folder.
    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() {
        let lock = File::open(folder)?;
        lock.try_lock()?;
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_workspaces_are_removed() {
        let parent = TempDir::new().unwrap();
        let live = Workspace::create(parent.path()).unwrap();
        let [abandoned, other] = ["wasmill-state-dead/db", "other/db"].map(|name| parent.path().join(name));
        for folder in [&abandoned, &other, &live.join("db")] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink("other", parent.path().join("wasmill-state-link")).unwrap();

        drop(Workspace::create(parent.path()).unwrap());

        assert!(!abandoned.exists() && other.exists() && live.join("db").exists());
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 3);
        assert_eq!(fs::metadata(live.join("")).unwrap().mode() & 0o777, 0o700);
    }
}
