//! Opens a file where its reading stopped, provided that it is still the same file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::error::Mark;
use wasmill_formats::read::{Bytes, Progress, RandomAccess, RecordReader};

use super::remote::{Download, PART_BYTES, changed};
use super::stamp::Stamp;

/// With more than this many of a source's files open, those that can be are closed between reads.
const MANY_OPEN: usize = 512;
/// How much of what was last read must still be there for the next read to count.
const SEAM_BYTES: u64 = 1 << 10;
/// The open files of a source share this much memory for the parts that they fetch.
const FETCHED_BYTES: u64 = 64 << 20;
/// How much of a local Parquet file is read at once.
const LOCAL_PART_BYTES: u64 = 64 << 10;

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

pub enum Content {
    Local(File),
    Remote(Download),
}

struct Shared {
    content: Content,
    open_files: OpenFiles,
    /// Whether its end is only the end for now.
    may_grow: bool,
    rewritten: AtomicBool,
    reached: AtomicU64,
    failure: Mutex<Option<anyhow::Error>>,
}

/// An open file. A local one outlives its name.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    pub fn new(content: Content, follow: bool, open_files: &OpenFiles) -> Self {
        let may_grow = follow && !matches!(&content, Content::Remote(file) if !file.can_grow());
        let (rewritten, reached, failure) = Default::default();
        Self(Arc::new(Shared {
            content,
            open_files: open_files.clone(),
            may_grow,
            rewritten,
            reached,
            failure,
        }))
    }

    pub fn may_grow(&self) -> bool {
        self.0.may_grow
    }

    /// Where in the file the last read ended.
    pub fn reached(&self) -> u64 {
        self.0.reached.load(Relaxed)
    }

    /// That of a remote file is as old as the last part that was fetched.
    pub fn stamp(&self) -> io::Result<Stamp> {
        match &self.0.content {
            Content::Local(file) => file.metadata().map(|file| Stamp::of(&file)),
            Content::Remote(file) => Ok(file.stamp()),
        }
    }

    /// Whether it has been written to since it had the stamp `earlier`.
    pub fn has_changed(&self, earlier: Stamp) -> Result<bool> {
        if let Content::Remote(file) = &self.0.content {
            file.refresh()?;
        }
        Ok(!self.stamp()?.has_text_of(&Stamp { changed_ns: None, ..earlier }))
    }

    /// Whether it was found truncated or written over. Its bytes have then run dry for good.
    pub fn is_rewritten(&self) -> bool {
        self.0.rewritten.load(Relaxed)
    }

    /// Fails if its bytes have run dry because its store has failed. A decompressor would take that for damage.
    pub fn check(&self) -> Result<()> {
        self.0.failure.lock().take().map_or(Ok(()), Err)
    }

    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        let Shared { content, open_files, failure, .. } = &*self.0;
        match content {
            Content::Local(file) => file.read_at(out, offset),
            Content::Remote(_) if failure.lock().is_some() => Err(ErrorKind::WouldBlock.into()),
            Content::Remote(file) => {
                let read = file.read_at(out, offset, SEAM_BYTES, FETCHED_BYTES / open_files.count() as u64);
                read.map_err(|error| *failure.lock() = Some(error)).or(Err(ErrorKind::WouldBlock.into()))
            }
        }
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
        let mut filled = 0;
        while filled < seam.len() {
            match self.handle.read_at(&mut seam[filled..], start + filled as u64)? {
                0 => return Ok(Vec::new()),
                count => filled += count,
            }
        }
        Ok(seam)
    }
}

impl Read for FileBytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.handle.read_at(out, self.offset)?;
        // A file that is truncated may have grown past the offset again by now.
        if self.handle.is_rewritten() || self.read_seam()? != self.seam {
            self.handle.0.rewritten.store(true, Relaxed);
            return Err(ErrorKind::WouldBlock.into());
        }
        if count == 0 && self.handle.may_grow() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.offset += count as u64;
        self.handle.0.reached.store(self.offset, Relaxed);
        self.seam.extend_from_slice(&out[count.saturating_sub(SEAM_BYTES as usize)..count]);
        self.seam.drain(..self.seam.len().saturating_sub(SEAM_BYTES as usize));
        Ok(count)
    }
}

/// A file that must keep the content that it had with `stamp`.
pub struct Unchanged {
    pub handle: Handle,
    pub stamp: Stamp,
}

impl RandomAccess for Unchanged {
    fn size(&self) -> u64 {
        self.stamp.len
    }

    fn request_size(&self) -> u64 {
        if let Content::Local(_) = self.handle.0.content { LOCAL_PART_BYTES } else { PART_BYTES.1 }
    }

    fn read(&self, range: Range<u64>) -> Result<bytes::Bytes> {
        let read = match &self.handle.0.content {
            _ if range.is_empty() => Ok(bytes::Bytes::new()),
            Content::Local(file) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into()).retryable()
            }
            Content::Remote(file) => Ok(file.fetch(range)?),
        };
        if self.handle.has_changed(self.stamp)? { Err(changed()) } else { read }
    }
}
