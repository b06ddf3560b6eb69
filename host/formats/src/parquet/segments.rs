//! A Parquet file that stays open across checkpoints.
//!
//! Parquet cannot be cut back to a checkpoint, and a row group for each checkpoint would make a poor file. So an open
//! file is a series of segments, each a whole Parquet file after its length. Closing it joins them into one.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::file::writer;
use crate::write::FileEncoder;

const SEGMENT_MARK: &[u8; 4] = b"SEG1";
/// A row group of this size before compression is kept as it is. Smaller ones are encoded again, together.
const LARGE_GROUP_BYTES: i64 = 1 << 20;
const JOINED_GROUP_BYTES: i64 = 8 << 20;

/// Replaces staged records with a segment that holds them. `file` must be new.
pub fn encode_segment(mut file: Box<dyn FileEncoder>, staged: &mut Vec<u8>) -> Result<()> {
    file.encode(staged)?;
    staged.append(&mut file.finish()?);
    staged.splice(..0, [&SEGMENT_MARK[..], &(staged.len() as u64).to_le_bytes()].concat());
    Ok(())
}

/// Writes the first `rows` rows of `input` as one file. `input` has segments, or has been joined before.
pub fn join_segments(input: &mut dyn Read, mut rows: u64, out: impl Write + Send) -> Result<()> {
    let mut segment = Segment::take(input)?;
    let schema = segment.metadata.parquet_schema().root_schema_ptr();
    let mut joined =
        Joined { file: SerializedFileWriter::new(out, schema, Default::default())?, small: None };
    loop {
        for number in 0..segment.metadata.metadata().num_row_groups() {
            let taken = rows.min(segment.group(number).num_rows() as u64);
            joined.add(&segment, number, taken)?;
            rows -= taken;
        }
        if rows == 0 {
            joined.flush()?;
            return Ok(joined.file.close().map(drop)?);
        }
        segment = Segment::take(input)?;
    }
}

struct Segment {
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
}

impl Segment {
    fn new(bytes: Vec<u8>) -> Result<Self> {
        let bytes = Bytes::from(bytes);
        Ok(Self { metadata: ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())?, bytes })
    }

    fn take(input: &mut dyn Read) -> Result<Self> {
        const SHORT: &str = "it is shorter than it was";
        let mut header = [0; 12];
        input.read_exact(&mut header).context(SHORT)?;
        let mut bytes = Vec::new();
        if let Some(length) = header.strip_prefix(SEGMENT_MARK) {
            let length = u64::from_le_bytes(length.try_into()?);
            ensure!(input.take(length).read_to_end(&mut bytes)? as u64 == length, SHORT);
        } else {
            header.chain(input).read_to_end(&mut bytes)?;
        }
        Self::new(bytes)
    }

    fn group(&self, number: usize) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(number)
    }
}

struct Joined<W: Write + Send> {
    file: SerializedFileWriter<W>,
    /// The small groups since the last large one, and their size.
    small: Option<(ArrowWriter<Vec<u8>>, i64)>,
}

impl<W: Write + Send> Joined<W> {
    /// Adds the first `rows` rows of a group.
    fn add(&mut self, segment: &Segment, number: usize, rows: u64) -> Result<()> {
        let (Segment { bytes, metadata }, group) = (segment, segment.group(number));
        if rows == group.num_rows() as u64 && group.total_byte_size() >= LARGE_GROUP_BYTES {
            self.flush()?;
            return self.copy(segment, group);
        }
        let (small, size) = match &mut self.small {
            Some(small) => small,
            none => none.insert((writer(metadata.schema().clone(), metadata.parquet_schema().clone())?, 0)),
        };
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), metadata.clone());
        for batch in reader.with_row_groups(vec![number]).with_limit(rows as usize).build()? {
            small.write(&batch?)?;
        }
        *size += group.total_byte_size();
        if *size >= JOINED_GROUP_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let Some((small, _)) = self.small.take() else { return Ok(()) };
        let segment = Segment::new(small.into_inner()?)?;
        segment.metadata.metadata().row_groups().iter().try_for_each(|group| self.copy(&segment, group))
    }

    fn copy(&mut self, segment: &Segment, group: &RowGroupMetaData) -> Result<()> {
        let mut copy = self.file.next_row_group()?;
        for column in group.columns() {
            let chunk = ColumnCloseResult {
                bytes_written: column.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: column.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            copy.append_column(&segment.bytes, chunk)?;
        }
        Ok(copy.close().map(drop)?)
    }
}
