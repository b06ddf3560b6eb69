//! Fetches the column chunks of a row group as they are decoded, in few requests and bounded memory.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

/// A file that stays as it is.
pub trait RandomAccess: Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> u64;

    /// How much is worth asking for at once.
    fn request_size(&self) -> u64;

    /// All the bytes in a range that lies within it.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

/// One chunk, or several small ones that lie close together.
struct Span {
    range: Range<u64>,
    /// The part that was last fetched, and where it starts.
    window: Mutex<(u64, Bytes)>,
}

struct Shared {
    file: Arc<dyn RandomAccess>,
    spans: Vec<Span>,
    failure: Mutex<Option<anyhow::Error>>,
}

/// Some ranges of a file.
#[derive(Clone)]
pub struct Chunks(Arc<Shared>);

impl Chunks {
    /// All `ranges` must lie within `file`.
    pub fn new(file: Arc<dyn RandomAccess>, mut ranges: Vec<Range<u64>>) -> Self {
        let most = file.request_size();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, span| {
            let is_close = next.start <= span.end + most / 16 && next.end - span.start <= most;
            span.end = span.end.max(if is_close { next.end } else { 0 });
            is_close
        });
        let spans = ranges.into_iter().map(|range| Span { range, window: Mutex::default() }).collect();
        Self(Arc::new(Shared { file, spans, failure: Mutex::default() }))
    }

    /// Why the file could not be reached, if it could not. The library's errors do not tell that from damage.
    pub fn check(&self) -> Result<()> {
        self.0.failure.lock().take().map_or(Ok(()), Err)
    }

    /// The bytes from `start` on, of which there are at least `least`.
    fn from(&self, start: u64, least: usize) -> io::Result<Bytes> {
        let Shared { file, spans, failure } = &*self.0;
        let end = start.saturating_add(least as u64);
        let span = spans[..spans.partition_point(|span| span.range.start <= start)].last();
        let span = span.filter(|span| end <= span.range.end).ok_or(io::ErrorKind::UnexpectedEof)?;
        let (first, bytes) = &mut *span.window.lock();
        if start < *first || end > *first + bytes.len() as u64 {
            let is_small = span.range.end - span.range.start <= file.request_size();
            let from = if is_small { span.range.start } else { start };
            let fetched = file.read(from..span.range.end.min(from + file.request_size()).max(end));
            *bytes = fetched.map_err(|error| *failure.lock() = Some(error)).or(Err(io::ErrorKind::Other))?;
            *first = from;
        }
        Ok(bytes.slice((start - *first) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file.size()
    }
}

impl ChunkReader for Chunks {
    type T = ChunkBytes;

    fn get_read(&self, offset: u64) -> Result<ChunkBytes, ParquetError> {
        Ok(ChunkBytes { chunks: self.clone(), offset })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(if length == 0 { Bytes::new() } else { self.from(start, length)?.slice(..length) })
    }
}

/// Reads on from an offset. The library reads the headers of pages so.
pub struct ChunkBytes {
    chunks: Chunks,
    offset: u64,
}

impl Read for ChunkBytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = (&self.chunks.from(self.offset, 1)?[..]).read(out)?;
        self.offset += count as u64;
        Ok(count)
    }
}
