//! Opens a file where its reading stopped, provided that it is still the same file.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::format::read::{Bytes, Progress, Reader};

/// Up to this offset, all that was read of a file is checked again when the file has changed.
/// Past it, a plain file that has merely grown is known by its inode and its start.
const CHECKED_BYTES: u64 = 64 << 20;
/// How much of what was last read must still be there for the next read to count.
const SEAM_BYTES: u64 = 1 << 10;

/// What the file system says of a file. While it stays the same, so does the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The inode, and the time of birth, since inodes are used again. A rename keeps both.
    pub id: (u64, u64),
    pub len: u64,
    pub modified_ns: u64,
}

fn nanos(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { id: (file.ino(), nanos(file.created())), len: file.len(), modified_ns: nanos(file.modified()) }
    }

    /// The time since the file was last written.
    pub fn age(&self) -> Duration {
        (UNIX_EPOCH + Duration::from_nanos(self.modified_ns)).elapsed().unwrap_or_default()
    }
}

/// An open file, which outlives its name.
#[derive(Clone)]
pub struct Handle {
    file: Arc<File>,
    follow: bool,
    rewritten: Arc<AtomicBool>,
    reached: Arc<AtomicU64>,
}

impl Handle {
    pub fn new(file: File, follow: bool) -> Self {
        Self { file: Arc::new(file), follow, rewritten: Arc::default(), reached: Arc::default() }
    }

    /// Where in the file the last read ended.
    pub fn reached(&self) -> u64 {
        self.reached.load(Relaxed)
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        self.file.metadata().map(|file| Stamp::of(&file))
    }

    /// Whether it was found truncated or written over. Its bytes have then run dry for good.
    pub fn is_rewritten(&self) -> bool {
        self.rewritten.load(Relaxed)
    }

    /// Its bytes from `offset` on.
    pub fn bytes(&self, offset: u64) -> io::Result<Bytes> {
        let mut bytes = FileBytes { handle: self.clone(), offset, seam: Vec::new() };
        bytes.seam = bytes.read_seam()?;
        Ok(Box::new(bytes))
    }

    /// A reader at `progress`, unless the text before that is not the one that was read. `earlier`
    /// is the stamp of the file that it was read from.
    pub fn resume(
        &self,
        progress: &Progress,
        earlier: Stamp,
        reader: impl Fn(Bytes) -> Result<Reader>,
    ) -> Result<Option<Reader>> {
        let (now, offset) = (self.stamp()?, progress.offset());
        if offset == 0 {
            return reader(self.bytes(0)?).map(Some);
        }
        if !reader(self.bytes(0)?)?.starts_like(progress)? {
            return Ok(None);
        }
        let has_grown = now.id == earlier.id && now.len > earlier.len.max(offset) && offset > CHECKED_BYTES;
        if progress.is_plain() && (now == earlier || has_grown) {
            return Ok(Some(reader(Box::new(io::empty()))?.jump(self.bytes(offset)?, progress)));
        }
        reader(self.bytes(0)?)?.replay(progress)
    }
}

struct FileBytes {
    handle: Handle,
    offset: u64,
    /// The bytes just before `offset`.
    seam: Vec<u8>,
}

impl FileBytes {
    fn read_seam(&self) -> io::Result<Vec<u8>> {
        let mut seam = vec![0; self.offset.min(SEAM_BYTES) as usize];
        let start = self.offset - seam.len() as u64;
        match self.handle.file.read_exact_at(&mut seam, start) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Vec::new()),
            other => other.map(|()| seam),
        }
    }
}

impl Read for FileBytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.handle.file.read_at(out, self.offset)?;
        // A file that is truncated may have grown past the offset again by now.
        if self.handle.is_rewritten() || self.read_seam()? != self.seam {
            self.handle.rewritten.store(true, Relaxed);
            return Err(ErrorKind::WouldBlock.into());
        }
        if count == 0 && self.handle.follow {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.offset += count as u64;
        self.handle.reached.store(self.offset, Relaxed);
        self.seam.extend_from_slice(&out[count.saturating_sub(SEAM_BYTES as usize)..count]);
        self.seam.drain(..self.seam.len().saturating_sub(SEAM_BYTES as usize));
        Ok(count)
    }
}
