//! Storage in a local folder.

use std::fs::TryLockError;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::{Content, DRAFT, Storage};
use crate::disk::{self, Found, Lock, Opening, create_private_folder, disk, sync_folder};

/// Holds the owner's process id, for the message that a second job gets.
const LOCK_FILE: &str = ".lock";

/// Objects as the files of one folder, which is made when it is first written or locked.
pub struct FolderStorage {
    folder: PathBuf,
    lock: Mutex<Option<Lock>>,
}

impl FolderStorage {
    /// Touches nothing yet.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), lock: Mutex::default() }
    }
}

fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Storage for FolderStorage {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        if !matches!(disk().find(&self.folder), Ok(Some(Found::Folder))) {
            create_private_folder(&self.folder)?;
        }
        let path = self.folder.join(name);
        let mut write = || -> Result<()> {
            let mut file = BufWriter::with_capacity(256 << 10, disk().write(&path, Opening::Replace)?);
            content(&mut file)?;
            file.flush()?;
            Ok(file.get_mut().sync()?)
        };
        // Half a file would keep a full disk full.
        write()
            .inspect_err(|_| drop(disk().remove_file(&path)))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        // The lock keeps other writers out, so nothing can come between this test and the rename.
        let path = self.folder.join(name);
        let cannot_write = || format!("cannot write {}", path.display());
        if disk().find(&path).with_context(cannot_write)?.is_some() {
            return Ok(false);
        }
        self.put(DRAFT, &mut |file| Ok(file.write_all(bytes)?))?;
        sync_folder(&self.folder)?;
        disk().rename(&self.folder.join(DRAFT), &path).with_context(cannot_write)?;
        sync_folder(&self.folder)?;
        Ok(true)
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        if_exists(disk().read(&self.folder.join(name)))
            .with_context(|| format!("cannot read {}", self.locate(name)))
    }

    fn list(&self) -> Result<Vec<String>> {
        let entries = if_exists(disk().list(&self.folder))
            .with_context(|| format!("cannot list the folder {}", self.locate("")))?;
        Ok(entries.into_iter().flatten().map(|(name, _)| name).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        if_exists(disk().remove_file(&self.folder.join(name)))
            .with_context(|| format!("cannot remove {}", self.locate(name)))?;
        Ok(())
    }

    fn remove_if_empty(&self) {
        let _ = disk().remove_folder(&self.folder);
    }

    fn sync(&self) -> Result<()> {
        sync_folder(&self.folder)
    }

    fn sync_object(&self, name: &str) -> Result<()> {
        match disk().write(&self.folder.join(name), Opening::Append).and_then(|mut file| file.sync()) {
            // No `put` has left a file that cannot be written.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            synced => synced.with_context(|| format!("cannot sync {}", self.locate(name))),
        }
    }

    fn lock(&self) -> Result<bool> {
        create_private_folder(&self.folder)?;
        let path = self.folder.join(LOCK_FILE);
        let cannot_lock = || format!("cannot lock {}", path.display());
        let lock = match disk::lock(&path).with_context(cannot_lock)? {
            Ok(lock) => lock,
            Err(TryLockError::WouldBlock) => bail!(
                "the checkpoint folder {} is in use by another job (process {}); stop that job, or give this one \
                 its own `checkpoint.dir`",
                self.locate(""),
                disk().read(&path).and_then(io::read_to_string).unwrap_or_default().trim()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
        };
        // The id only improves a message, and a full disk must not keep a finished job from saying so.
        let id = format!("{:10}\n", std::process::id());
        let _ = disk().write(&path, Opening::Replace).and_then(|mut file| file.write_all(id.as_bytes()));
        *self.lock.lock() = Some(lock);
        Ok(true)
    }

    fn make_private(&self, is_ours: &dyn Fn(&str) -> bool) -> Result<()> {
        let is_ours = |name: &&String| is_ours(name) || [LOCK_FILE, DRAFT].contains(&name.as_str());
        for name in self.list()?.iter().filter(is_ours) {
            if_exists(disk().make_private(&self.folder.join(name)))
                .with_context(|| format!("cannot change the mode of {}", self.locate(name)))?;
        }
        Ok(())
    }

    fn within(&self, name: &str) -> Option<Arc<dyn Storage>> {
        Some(Arc::new(Self::new(self.folder.join(name))))
    }

    fn locate(&self, name: &str) -> String {
        let path = if name.is_empty() { self.folder.clone() } else { self.folder.join(name) };
        path.display().to_string()
    }
}
