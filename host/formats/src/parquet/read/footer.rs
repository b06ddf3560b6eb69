//! Reads and checks the footer of any program's file.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy::SkipAll, RowGroupMetaData,
};
use wasmill_core::limits::MAX_DEPTH;
use wasmill_core::stored_type::StoredColumns;

use super::chunks::RandomAccess;
use super::nesting::schema_depth;
use super::{guarded, schema};

const MAGIC: &[u8] = b"PAR1";
/// A file ends in the length of its footer, and the magic.
const TRAILER_BYTES: u64 = 8;
/// So much of a file's end is fetched in the hope that it holds the footer. Checkpoints have a checksum of it.
const TAIL_BYTES: u64 = 64 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;

pub struct Footer {
    /// It has the library give each value as it is stored.
    pub metadata: ArrowReaderMetadata,
    pub columns: StoredColumns,
    pub rows: u64,
    /// Tells the file from others.
    pub checksum: u32,
}

impl Footer {
    /// The footer of `file`, unless that only starts as a Parquet file does.
    pub fn read(file: &dyn RandomAccess) -> Result<Option<Self>> {
        let size = file.size();
        let tail = file.read(size.saturating_sub(TAIL_BYTES)..size)?;
        let Some((rest, length)) = tail.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk) else {
            let head = file.read(0..size.min(MAGIC.len() as u64))?;
            ensure!(&head[..] != b"PARE", "it is encrypted, which is not supported");
            ensure!(MAGIC.starts_with(&head), "it is not a Parquet file");
            return Ok(None);
        };
        let length = u64::from(u32::from_le_bytes(*length));
        ensure!(length + TRAILER_BYTES <= size, "its footer is damaged: it is longer than the file");
        ensure!(length <= MAX_FOOTER_BYTES, "its footer is over the limit of {} MiB", MAX_FOOTER_BYTES >> 20);
        let footer = match rest.len().checked_sub(length as usize) {
            Some(start) => tail.slice(start..rest.len()),
            None => file.read(size - TRAILER_BYTES - length..size - TRAILER_BYTES)?,
        };
        match schema_depth(&footer) {
            Some(..=MAX_DEPTH) => {}
            Some(_) => bail!("its schema is nested more than {MAX_DEPTH} levels deep"),
            None => bail!("its footer is damaged: it has no schema"),
        }
        let (metadata, columns) =
            guarded(|| decode(&footer)).map_err(|cause| anyhow!("its footer is damaged: {cause}"))?;
        let add = |rows: u64, group: &RowGroupMetaData| rows.checked_add(group.num_rows().try_into().ok()?);
        let rows = metadata.metadata().row_groups().iter().try_fold(0, add);
        let rows =
            rows.filter(|&rows| i64::try_from(rows) == Ok(metadata.metadata().file_metadata().num_rows()));
        let Some(rows) = rows else { bail!("its footer is damaged: its counts of rows disagree") };
        Ok(Some(Self { metadata, columns, rows, checksum: crc32fast::hash(&tail) ^ size as u32 }))
    }
}

fn decode(footer: &[u8]) -> Result<(ArrowReaderMetadata, StoredColumns)> {
    let (plain, arrow, columns) = schema::interpret(&*ParquetMetaDataReader::decode_schema(footer)?)?;
    let options = ParquetMetaDataOptions::new()
        .with_schema(Arc::new(plain))
        .with_column_stats_policy(SkipAll)
        .with_encoding_stats_policy(SkipAll)
        .with_size_stats_policy(SkipAll);
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    let options = ArrowReaderOptions::new().with_schema(Arc::new(arrow));
    Ok((ArrowReaderMetadata::try_new(Arc::new(metadata), options)?, columns))
}
