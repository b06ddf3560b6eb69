//! Reads files in S3 and HDFS a part at a time, and waits an outage out.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_core::error::ErrorClass;
use wasmill_core::storage::{FileStore, RemoteFile, through_outage};
use xxhash_rust::xxh3::xxh3_64;

use super::stamp::Stamp;

/// The least and the most that one request asks for. Parts grow as a file is read on, since a sample needs few.
pub const PART_BYTES: (u64, u64) = (256 << 10, 8 << 20);

/// A bucket, or the file system of a NameNode.
#[derive(Clone)]
pub struct Store {
    /// The start of its URLs.
    root: Arc<str>,
    files: Arc<dyn FileStore>,
    has_answered: Arc<AtomicBool>,
}

impl Store {
    pub fn new(root: String, files: Arc<dyn FileStore>) -> Self {
        Self { root: root.into(), files, has_answered: Arc::default() }
    }

    pub fn ask<T>(&self, request: impl Fn(&dyn FileStore) -> Result<T>) -> Result<T> {
        let answer = through_outage(self.has_answered.load(Relaxed), || request(&*self.files));
        answer.inspect(|_| self.has_answered.store(true, Relaxed))
    }

    pub fn url(&self, file: &RemoteFile) -> String {
        format!("{}{}", self.root, file.path)
    }

    pub fn path_of<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(&*self.root)
    }

    /// A file's URL stands for its inode. A tag stands for its times, which a server rounds in more than one way.
    pub fn stamp(&self, file: &RemoteFile) -> Stamp {
        Stamp {
            id: (xxh3_64(self.url(file).as_bytes()), 0),
            len: file.len,
            modified_ns: if file.tag.is_some() { 0 } else { file.modified_ns },
            changed_ns: file.tag.as_ref().map(|tag| xxh3_64(tag.trim_matches('"').as_bytes()) as i64),
            device: 0,
        }
    }

    pub fn open(&self, path: &str) -> Result<Option<Download>> {
        let file = self.ask(|store| store.find_file(path))?;
        Ok(file.map(|file| Download { store: self.clone(), file: Mutex::new(file), part: Mutex::default() }))
    }
}

/// The error of a file that has changed under its reader. The restart finds out what has become of it.
pub fn changed() -> anyhow::Error {
    ErrorClass::Retryable.mark(anyhow!("it was replaced or removed while it was being read"))
}

/// An open file of a store.
pub struct Download {
    store: Store,
    /// As it was last seen.
    file: Mutex<RemoteFile>,
    /// The part that was last fetched, and where it starts.
    part: Mutex<(u64, Bytes)>,
}

impl Download {
    pub fn can_grow(&self) -> bool {
        self.store.files.can_append()
    }

    pub fn stamp(&self) -> Stamp {
        self.store.stamp(&self.file.lock())
    }

    /// Looks at the file again, if it can change without a read noticing.
    pub fn refresh(&self) -> Result<()> {
        let path = self.file.lock().path.clone();
        if self.can_grow()
            && let Some(now) = self.store.ask(|store| store.find_file(&path))?
        {
            *self.file.lock() = now;
        }
        Ok(())
    }

    pub fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let file = self.file.lock().clone();
        self.store.ask(|store| store.read_range(&file, range.clone()))?.ok_or_else(changed)
    }

    /// Reads from `offset` on, as a local file would. A new part has up to `most` bytes, and `overlap` before them.
    pub fn read_at(&self, out: &mut [u8], offset: u64, overlap: u64, most: u64) -> Result<usize> {
        let (start, bytes) = &mut *self.part.lock();
        if !(*start..*start + bytes.len() as u64).contains(&offset) {
            self.refresh()?;
            let len = self.file.lock().len;
            if offset >= len {
                return Ok(0);
            }
            let size = (2 * bytes.len() as u64).min(most).clamp(PART_BYTES.0, PART_BYTES.1);
            let first = offset.saturating_sub(overlap);
            (*start, *bytes) = (first, self.fetch(first..len.min(offset + size))?);
        }
        Ok(std::io::Read::read(&mut bytes.get((offset - *start) as usize..).unwrap_or_default(), out)?)
    }
}
