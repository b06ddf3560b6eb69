//! A sink's folder on the local file system.

use std::fs::TryLockError;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use wasmill_core::disk::{self, Found, Lock, Opening, create_folder, disk};
use wasmill_core::error::Mark;
use wasmill_core::warn;

use super::folder::{Folder, Receipt};

/// The extended attribute of the folder that holds its [`Receipt`].
const RECEIPT: &str = "user.wasmill.committed";

pub struct LocalFolder {
    path: PathBuf,
    place: String,
    lock: Mutex<Option<Lock>>,
}

impl LocalFolder {
    /// The folder need not exist yet.
    pub fn new(path: &Path) -> Result<Self> {
        let path: PathBuf = std::path::absolute(path)?.components().collect();
        let existing = path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
        ensure!(existing.is_dir(), "{} is a file, but a file sink writes into a folder", existing.display());
        let path: PathBuf =
            existing.canonicalize()?.join(path.strip_prefix(existing)?).components().collect();
        let place = path.to_str().with_context(|| format!("the name of {path:?} is not UTF-8"))?.to_owned();
        Ok(Self { path, place, lock: Mutex::default() })
    }

    /// Makes the folder, and keeps other jobs out of it until the result is dropped.
    fn open_locked(&self) -> Result<Lock> {
        create_folder(&self.path)?;
        let cannot_lock = || format!("cannot lock the folder {}", self.place);
        match disk::lock(&self.path).with_context(cannot_lock)? {
            Ok(lock) => Ok(lock),
            Err(TryLockError::WouldBlock) => bail!(
                "the folder {} is in use by another job; stop that job, or give this sink another `path`",
                self.place
            ),
            // NFS locks only what is open for writing, which a folder never is.
            Err(TryLockError::Error(error)) => {
                warn!("{}, so no second job is kept out: {error}", cannot_lock());
                Ok(Box::new(()))
            }
        }
    }

    /// The sink's own subfolders down to `depth`, and the files in them.
    fn walk(&self, depth: usize) -> Result<(Vec<String>, Vec<String>)> {
        let mut visited = Vec::new();
        let mut files = Vec::new();
        let mut folders = vec![(String::new(), depth)];
        while let Some((subfolder, depth)) = folders.pop() {
            for (name, is_folder) in self.attempt("list", &subfolder, |path| disk().list(path))? {
                let path = format!("{subfolder}{name}");
                if !is_folder {
                    files.push(path);
                } else if depth > 0 && !name.starts_with('.') && receipt_of(&self.path.join(&path)).is_none()
                {
                    folders.push((path + "/", depth - 1));
                }
            }
            visited.push(subfolder);
        }
        Ok((visited, files))
    }

    fn attempt<T>(
        &self,
        verb: &str,
        name: &str,
        work: impl FnOnce(&Path) -> std::io::Result<T>,
    ) -> Result<T> {
        let path = self.path.join(name);
        work(&path).with_context(|| format!("cannot {verb} {}", path.display())).retryable()
    }
}

fn receipt_of(folder: &Path) -> Option<Receipt> {
    Receipt::decode(&disk().attribute(folder, RECEIPT)?)
}

impl Folder for LocalFolder {
    fn place(&self) -> &str {
        &self.place
    }

    fn lock(&self) -> Result<()> {
        let mut lock = self.lock.lock();
        // If the folder was removed under the job, the lock went with it.
        let is_lost = lock.is_some() && self.attempt("read", "", |path| disk().find(path))?.is_none();
        if is_lost {
            // The path has worked before, so what is in its way now may pass.
            create_folder(&self.path).retryable()?;
        }
        if is_lost || lock.is_none() {
            *lock = Some(self.open_locked()?);
        }
        Ok(())
    }

    fn take_over(&self) -> Result<()> {
        self.lock()
    }

    fn length(&self, name: &str) -> Result<Option<u64>> {
        let found = self.attempt("read", name, |path| disk().find(path))?;
        Ok(if let Some(Found::File(length)) = found { Some(length) } else { None })
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        self.attempt("read", name, |path| match disk().read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        })
    }

    fn append(&self, name: &str, bytes: &[u8], is_new: bool) -> Result<()> {
        self.attempt("write", name, |path| {
            disk().write(path, if is_new { Opening::New } else { Opening::Append })?.write_all(bytes)
        })
    }

    fn sync(&self, name: &str) -> Result<()> {
        self.attempt("sync", name, |path| disk().write(path, Opening::Append)?.sync())
    }

    fn sync_names(&self, subfolder: &str) -> Result<()> {
        self.attempt("sync the folder", subfolder, |path| match disk().sync_names(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        })
    }

    fn sync_all_names(&self, depth: usize) -> Result<()> {
        self.walk(depth)?.0.iter().try_for_each(|subfolder| self.sync_names(subfolder))
    }

    fn truncate(&self, name: &str, length: u64) -> Result<()> {
        self.attempt("truncate", name, |path| {
            let mut file = disk().write(path, Opening::Append)?;
            file.truncate(length).and_then(|()| file.sync())
        })
    }

    fn share(&self, name: &str) {
        // Some file systems have no modes.
        let _ = disk().share(&self.path.join(name));
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        if let Some((subfolder, _)) = to.rsplit_once('/')
            && self.attempt("read", subfolder, |path| disk().find(path))? != Some(Found::Folder)
        {
            create_folder(&self.path.join(subfolder)).retryable()?;
        }
        self.attempt("rename", from, |from| disk().rename(from, &self.path.join(to)))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.attempt("remove", name, |path| match disk().remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        })
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = format!(".{name}");
        self.remove(&draft)?;
        self.append(&draft, bytes, true)?;
        self.sync(&draft)?;
        self.share(&draft);
        self.rename(&draft, name)
    }

    fn prune(&self, subfolder: &str) {
        let subfolders = Path::new(subfolder).ancestors().filter(|folder| !folder.as_os_str().is_empty());
        // One that has something else in it stays, which is the point.
        let _ =
            subfolders.map(|folder| self.path.join(folder)).try_for_each(|path| disk().remove_folder(&path));
    }

    fn files(&self, depth: usize) -> Result<Vec<String>> {
        Ok(self.walk(depth)?.1)
    }

    fn receipt(&self) -> Result<Option<Receipt>> {
        Ok(receipt_of(&self.path))
    }

    fn set_receipt(&self, receipt: &Receipt) -> Result<()> {
        if disk().set_attribute(&self.path, RECEIPT, Some(receipt.encode().as_bytes())).is_err() {
            let _ = disk().set_attribute(&self.path, RECEIPT, None);
        }
        Ok(())
    }
}
