//! Code that the S3 and HDFS stores share.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;

use super::{Content, Storage};
use crate::error::ErrorClass;
use crate::{retry, warn};

/// Objects travel in parts of this size, which bounds the memory and the time that a request takes.
pub(super) const PART_BYTES: usize = 8 << 20;

/// After an object's name, that of the note which a store may keep while it renames the object.
pub const RENAME_NOTE: &str = ".upload";

/// How long an outage is waited out. A restart would cost what a socket or a pipe has given since.
const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats a request through an outage. Until the store `has_answered` the address may be wrong, and nothing is repeated.
pub fn through_outage<T>(has_answered: bool, request: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let mut has_warned = false;
    retry::repeat(Duration::MAX, request, |outcome| {
        let Err(error) = outcome else { return false };
        let may_pass = has_answered && ErrorClass::of(error) == ErrorClass::Retryable;
        if may_pass && !std::mem::replace(&mut has_warned, true) {
            warn!("{error:#}; trying again for up to {} s", PATIENCE.as_secs());
        }
        may_pass && start.elapsed() <= PATIENCE
    })
}

/// A store that can also hold a sink's files. Its names may have several segments, and the errors
/// that are worth another try are marked as retryable.
pub trait Remote: Storage {
    /// The length of an object, if it exists.
    fn length(&self, name: &str) -> Result<Option<u64>>;

    /// The name of every object, those in subfolders included.
    fn list_all(&self) -> Result<Vec<String>>;

    /// Gives an object a name that is not in use, under which it appears whole, and for all to read. After an
    /// error it may have either name, or both. Another try never makes it appear a second time.
    fn rename(&self, from: &str, to: &str) -> Result<()>;
}

/// Hands what `content` writes to `send`, in pieces that are no larger than a part.
pub(super) fn upload(content: Content<'_>, send: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(256 << 10, Upload(send));
    let written = content(&mut out).and_then(|()| Ok(out.flush()?));
    // After a failure, dropping the buffer would send it again.
    drop(out.into_parts());
    written
}

struct Upload<F>(F);

impl<F: FnMut(Bytes) -> Result<()>> Write for Upload<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PART_BYTES)];
        self.0(Bytes::copy_from_slice(piece)).map(|()| piece.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An object on its way in, part by part.
pub(super) struct Download<F> {
    fetch: F,
    part: Cursor<Vec<u8>>,
    rest: Range<u64>,
}

impl<F: FnMut(Range<u64>) -> Result<Vec<u8>>> Download<F> {
    pub fn new(length: u64, fetch: F) -> Self {
        Self { fetch, part: Cursor::default(), rest: 0..length }
    }
}

impl<F: FnMut(Range<u64>) -> Result<Vec<u8>>> Read for Download<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 && !self.rest.is_empty() {
            let end = self.rest.end.min(self.rest.start + PART_BYTES as u64);
            self.part = Cursor::new((self.fetch)(self.rest.start..end).map_err(io::Error::other)?);
            self.rest.start = end;
        }
        self.part.read(buffer)
    }
}
