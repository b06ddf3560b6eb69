//! Snapshots of keyed state, and their restore from a checkpoint.

use std::cell::LazyCell;
use std::io::{Read, Write};
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{Entry, Table};
use crate::key::KeyGroups;
use crate::storage::{Content, Storage};

/// The kind of files that a snapshot is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The memory backend's log, oldest file first.
    Log,
    /// The files of a RocksDB database.
    RocksDb,
}

/// Every file that one instance's state needs at one moment.
///
/// Checkpoints are incremental because a file whose name is already stored is not written again.
/// A backend never learns which checkpoints completed, so each file must be able to write itself.
pub struct Snapshot {
    /// The kind of the files.
    pub format: Format,
    files: LazyCell<Result<Vec<SnapshotFile>>, ListFiles>,
}

type ListFiles = Box<dyn FnOnce() -> Result<Vec<SnapshotFile>> + Send>;

impl Snapshot {
    /// A snapshot whose files `list` gives, when they are first wanted.
    pub fn new(format: Format, list: impl FnOnce() -> Result<Vec<SnapshotFile>> + Send + 'static) -> Self {
        Self { format, files: LazyCell::new(Box::new(list)) }
    }

    /// The files. This may wait for the disk, so it is not for a task's thread.
    pub fn files(&self) -> Result<&[SnapshotFile]> {
        self.files.as_deref().map_err(|error| anyhow!("{error:#}"))
    }

    /// Stores the files, as the snapshot of an instance that owns `groups`.
    pub fn store(&self, storage: &dyn Storage, groups: Range<u16>) -> Result<StoredSnapshot> {
        let store =
            |file: &SnapshotFile| StoredFile::store(storage, &file.name, &mut |out| (file.write)(out));
        let files = self.files()?.iter().map(store).collect::<Result<_>>()?;
        Ok(StoredSnapshot { format: self.format, groups, files })
    }
}

/// Writes a file's bytes, on any thread.
pub type WriteFile = Box<dyn Fn(&mut dyn Write) -> Result<()> + Send>;

/// A file that can be written later.
pub struct SnapshotFile {
    /// One path segment that starts with the prefix given to the backend, or the name of a file that
    /// it was restored from. One name means the same bytes for ever.
    pub name: String,
    /// Writes the bytes.
    pub write: WriteFile,
}

/// A file of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Its name in the checkpoint's storage.
    pub name: String,
    /// Its length.
    pub size: u64,
    /// XXH3-64 of its bytes.
    pub checksum: u64,
}

/// A [`Snapshot`] whose files are stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredSnapshot {
    /// The kind of the files.
    pub format: Format,
    /// The key groups that the instance owned.
    pub groups: Range<u16>,
    /// The files, in the snapshot's order.
    pub files: Vec<StoredFile>,
}

/// What one new instance starts from.
#[derive(Clone)]
pub struct Restore<'a> {
    /// Where the files are.
    pub storage: &'a dyn Storage,
    /// The snapshots that hold any of `groups`, in either format. Empty for a fresh start.
    pub snapshots: Vec<&'a StoredSnapshot>,
    /// How keys map to groups.
    pub key_groups: KeyGroups,
    /// The key groups to take.
    pub groups: Range<u16>,
    /// Tables to leave behind.
    pub dropped: &'a [Table],
}

/// Is given each entry of a snapshot.
pub type VisitEntry<'a> = &'a mut dyn FnMut(Entry<'_>) -> Result<()>;

/// Counts and hashes what passes through to a writer.
struct Measured<'a> {
    inner: &'a mut dyn Write,
    hasher: Xxh3,
    size: u64,
}

impl Write for Measured<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.inner.flush()
    }
}

/// The size and checksum of what `content` writes to `inner`.
fn measure(inner: &mut dyn Write, content: Content<'_>) -> Result<(u64, u64)> {
    let mut measured = Measured { inner, hasher: Xxh3::new(), size: 0 };
    content(&mut measured)?;
    Ok((measured.size, measured.hasher.digest()))
}

impl StoredFile {
    /// Stores what `content` writes under `name`.
    pub fn store(storage: &dyn Storage, name: &str, content: Content<'_>) -> Result<Self> {
        let mut size = 0;
        let mut checksum = 0;
        storage.put(name, &mut |out| {
            (size, checksum) = measure(out, content)?;
            Ok(())
        })?;
        Ok(Self { name: name.to_owned(), size, checksum })
    }

    /// Copies the file to `out`. If it is missing, cut short or altered, the error names it, and
    /// what was copied must not be used.
    pub fn copy_to(&self, storage: &dyn Storage, out: &mut dyn Write) -> Result<()> {
        let place = storage.locate(&self.name);
        let file =
            storage.open(&self.name)?.with_context(|| format!("the checkpoint file {place} is missing"))?;
        let mut file = std::io::BufReader::with_capacity(256 << 10, file.take(self.size + 1));
        let (size, checksum) = measure(out, &mut |out| {
            std::io::copy(&mut file, out).map(drop).with_context(|| format!("cannot copy {place}"))
        })?;
        if size < self.size {
            bail!(
                "the checkpoint file {place} is damaged: it is truncated to {size} of its {} bytes",
                self.size
            );
        }
        if (size, checksum) != (self.size, self.checksum) {
            bail!("the checkpoint file {place} is damaged: its checksum does not match");
        }
        Ok(())
    }

    /// The file's bytes, once they are known to be whole.
    pub fn read(&self, storage: &dyn Storage) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(storage, &mut bytes)?;
        Ok(bytes)
    }
}
