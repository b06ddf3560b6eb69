//! Opens a file where its reading stopped, provided that it is still the same file.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wasmill_formats::read::{Bytes, Progress, RecordReader};

/// A file that has been left alone for this long is taken to be complete, if it has a successor.
const SETTLED: Duration = Duration::from_secs(5);
/// With more than this many of a source's files open, those that can be are closed between reads.
const MANY_OPEN: usize = 512;
/// How much of what was last read must still be there for the next read to count.
const SEAM_BYTES: u64 = 1 << 10;

/// What the file system says of a file. While it stays the same, so does the content.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// The inode, and the time of birth, since inodes are used again. A rename keeps both.
    pub id: (u64, u64),
    pub len: u64,
    pub modified_ns: u64,
    /// When the inode last changed, which unlike `modified_ns` no program can set.
    pub changed_ns: Option<i64>,
    /// It may be another after a reboot, so it only tells apart files that are seen together.
    #[serde(skip)]
    pub device: u64,
}

fn nanos(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            id: (file.ino(), nanos(file.created())),
            len: file.len(),
            modified_ns: nanos(file.modified()),
            changed_ns: Some(file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec())),
            device: file.dev(),
        }
    }

    /// What a file has in common with its links.
    pub fn inode(&self) -> (u64, (u64, u64)) {
        (self.device, self.id)
    }

    /// Whether nothing has been written to the file since it had the stamp `earlier`.
    pub fn has_text_of(&self, earlier: &Self) -> bool {
        (self.id, self.len, self.modified_ns) == (earlier.id, earlier.len, earlier.modified_ns)
            && (earlier.changed_ns.is_none() || self.changed_ns == earlier.changed_ns)
    }

    /// Whether nobody seems to be writing it.
    pub fn has_settled(&self) -> bool {
        self.age() >= SETTLED
    }

    /// The time since the file was last written.
    pub fn age(&self) -> Duration {
        (UNIX_EPOCH + Duration::from_nanos(self.modified_ns)).elapsed().unwrap_or_default()
    }
}

/// Counts the files that a source has open.
#[derive(Clone, Default)]
pub struct OpenFiles(Arc<()>);

impl OpenFiles {
    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub fn are_many(&self) -> bool {
        self.count() > MANY_OPEN
    }
}

/// An open file, which outlives its name.
#[derive(Clone)]
pub struct Handle {
    file: Arc<(File, OpenFiles)>,
    follow: bool,
    rewritten: Arc<AtomicBool>,
    reached: Arc<AtomicU64>,
}

impl Handle {
    pub fn new(file: File, follow: bool, open_files: &OpenFiles) -> Self {
        Self {
            file: Arc::new((file, open_files.clone())),
            follow,
            rewritten: Arc::default(),
            reached: Arc::default(),
        }
    }

    /// Where in the file the last read ended.
    pub fn reached(&self) -> u64 {
        self.reached.load(Relaxed)
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        self.file.0.metadata().map(|file| Stamp::of(&file))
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

    /// Brings a new reader of it to `progress`, unless the text before that is not the one that was read.
    /// `earlier` is the stamp of the file that it was read from. If that has changed, all the text is compared.
    pub fn resume(
        &self,
        mut reader: RecordReader,
        progress: &Progress,
        earlier: Stamp,
    ) -> Result<Option<RecordReader>> {
        if progress.offset() == 0 {
            return Ok(Some(reader));
        }
        if !progress.starts(reader.head()?) {
            return Ok(None);
        }
        if progress.is_plain() && !reader.is_compressed() && self.stamp()?.has_text_of(&earlier) {
            return Ok(Some(reader.jump(self.bytes(progress.offset())?, progress)));
        }
        reader.replay(progress)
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
        match self.handle.file.0.read_exact_at(&mut seam, start) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Vec::new()),
            other => other.map(|()| seam),
        }
    }
}

impl Read for FileBytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.handle.file.0.read_at(out, self.offset)?;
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
