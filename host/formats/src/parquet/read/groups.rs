//! Decodes the row groups of a file into arrays. Later groups are decoded on other threads, and handed over in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::CompressionCodec;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use wasmill_core::limits::{BATCH_BYTES, MAX_RECORD_BYTES};

use super::chunks::{Chunks, RandomAccess};
use super::guarded;
use crate::read::oversized;

/// The most rows that are decoded at once.
const BATCH_ROWS: usize = 4096;
/// About so much memory holds a decoded value, apart from its text.
const VALUE_BYTES: u64 = 16;
/// A thread waits once it has decoded about so much that was not taken.
const AHEAD_BYTES: usize = 16 << 20;
/// The most groups of one file that threads work on.
const MOST_AHEAD: usize = 4;

/// How many more threads may decode, in all files. With one core there are none.
static FREE_THREADS: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    AtomicUsize::new(if cores > 1 { cores.min(2 * MOST_AHEAD) } else { 0 })
});

/// The right to one of [`FREE_THREADS`], and to the memory that it fills.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        FREE_THREADS.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1)).ok().map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        FREE_THREADS.fetch_add(1, Relaxed);
    }
}

/// The next rows of a file.
pub enum Decoded {
    Rows(RecordBatch),
    /// The rest of a row group.
    Damaged {
        rows: u64,
        cause: String,
    },
}

/// What is read of a file.
struct Scan {
    file: Arc<dyn RandomAccess>,
    metadata: ArrowReaderMetadata,
    leaves: Vec<usize>,
}

impl Scan {
    fn group(&self, number: usize) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(number)
    }

    fn chunks(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.leaves.iter().filter_map(move |&leaf| self.group(group).columns().get(leaf))
    }

    /// The mean size of a decoded row of a group, by its footer.
    fn row_bytes(&self, group: usize) -> usize {
        let bytes = |chunk: &ColumnChunkMetaData| {
            (chunk.num_values() as u64)
                .saturating_mul(VALUE_BYTES)
                .saturating_add(chunk.uncompressed_size() as u64)
        };
        let all = self.chunks(group).map(bytes).fold(0, u64::saturating_add);
        (all / self.group(group).num_rows().max(1) as u64).max(1) as usize
    }

    fn batch_rows(&self, group: usize) -> usize {
        (BATCH_BYTES / self.row_bytes(group)).clamp(1, BATCH_ROWS)
    }

    fn open(&self, group: usize, skipped: u64) -> Result<(ParquetRecordBatchReader, Chunks)> {
        // No value is shorter than two bytes of JSON.
        ensure!(self.row_bytes(group) <= MAX_RECORD_BYTES * VALUE_BYTES as usize / 2, oversized());
        let range = |chunk: &ColumnChunkMetaData| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let start = u64::try_from(start).ok()?;
            let end = start.checked_add(chunk.compressed_size().try_into().ok()?)?;
            (end <= self.file.size()).then_some(start..end)
        };
        let ranges = self.chunks(group).map(range).collect::<Option<_>>();
        let chunks = Chunks::new(self.file.clone(), ranges.context("a column lies outside the file")?);
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), self.metadata.clone())
                .with_projection(ProjectionMask::leaves(
                    self.metadata.parquet_schema(),
                    self.leaves.iter().copied(),
                ))
                .with_row_groups(vec![group])
                .with_batch_size(self.batch_rows(group));
        let builder = if skipped > 0 { builder.with_offset(skipped as usize) } else { builder };
        Ok((builder.build()?, chunks))
    }
}

/// The rows of one group from some row on. It touches the file only when it is asked for them.
struct Group {
    scan: Arc<Scan>,
    number: usize,
    rows: Range<u64>,
    open: Option<(ParquetRecordBatchReader, Chunks)>,
}

impl Group {
    fn decode(&mut self) -> Result<RecordBatch> {
        let (reader, _) = match &mut self.open {
            Some(open) => open,
            none => none.insert(self.scan.open(self.number, self.rows.start)?),
        };
        let rows = reader.next().context("a column has too few values")??;
        ensure!(rows.num_rows() as u64 <= self.rows.end - self.rows.start, "a column has too many values");
        Ok(rows)
    }
}

impl Iterator for Group {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rows.is_empty() {
            return None;
        }
        Some(match guarded(|| self.decode()) {
            Ok(rows) => {
                self.rows.start += rows.num_rows() as u64;
                Ok(Decoded::Rows(rows))
            }
            Err(cause) => {
                let Range { start, end } = std::mem::take(&mut self.rows);
                let reached = self.open.take().map_or(Ok(()), |(_, chunks)| chunks.check());
                reached.map(|()| Decoded::Damaged { rows: end - start, cause })
            }
        })
    }
}

enum Started {
    Here(Box<Group>),
    /// Its thread ends when this is dropped.
    Elsewhere {
        decoded: Receiver<Result<Decoded>>,
        _permit: Permit,
    },
}

pub struct RowGroups {
    scan: Arc<Scan>,
    started: VecDeque<Started>,
    waiting: VecDeque<Group>,
}

impl RowGroups {
    /// Reads these `leaves` of the rows after the first `skipped`.
    pub fn new(
        file: Arc<dyn RandomAccess>,
        metadata: ArrowReaderMetadata,
        leaves: Vec<usize>,
        mut skipped: u64,
    ) -> Result<Self> {
        let scan = Arc::new(Scan { file, metadata, leaves });
        let mut waiting = VecDeque::new();
        for number in 0..scan.metadata.metadata().num_row_groups() {
            for chunk in scan.chunks(number) {
                let codec = chunk.compression_codec();
                ensure!(codec != CompressionCodec::LZO, "it is compressed with LZO, which is not supported");
                ensure!(chunk.file_path().is_none_or(str::is_empty), "it only describes other files");
            }
            let count = scan.group(number).num_rows() as u64;
            let rows = skipped.min(count)..count;
            skipped -= rows.start;
            waiting.extend((!rows.is_empty()).then(|| Group {
                scan: scan.clone(),
                number,
                rows,
                open: None,
            }));
        }
        Ok(Self { scan, started: VecDeque::new(), waiting })
    }

    /// The next rows. Threads are started only for a caller that `is_hurried`.
    pub fn next(&mut self, is_hurried: bool) -> Result<Option<Decoded>> {
        loop {
            if self.started.is_empty() {
                self.started.extend(self.waiting.pop_front().map(|group| Started::Here(group.into())));
            }
            if is_hurried {
                self.start_threads()?;
            }
            let decoded = match self.started.front_mut() {
                Some(Started::Here(group)) => group.next(),
                Some(Started::Elsewhere { decoded, .. }) => decoded.recv().ok(),
                None => return Ok(None),
            };
            match decoded {
                Some(decoded) => return decoded.map(Some),
                None => self.started.pop_front(),
            };
        }
    }

    fn start_threads(&mut self) -> Result<()> {
        while self.started.len() < MOST_AHEAD
            && !self.waiting.is_empty()
            && let Some(permit) = Permit::take()
            && let Some(mut group) = self.waiting.pop_front()
        {
            let batch_bytes = self.scan.batch_rows(group.number) * self.scan.row_bytes(group.number);
            let (sender, decoded) = sync_channel(AHEAD_BYTES / batch_bytes);
            let thread = std::thread::Builder::new().name("row-group".into());
            thread
                .spawn(move || group.try_for_each(|rows| sender.send(rows).ok()))
                .context("cannot start a thread")?;
            self.started.push_back(Started::Elsewhere { decoded, _permit: permit });
        }
        Ok(())
    }
}
