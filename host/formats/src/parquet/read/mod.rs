//! Reads a Parquet file as JSON records, and can resume at any row.
//!
//! `footer` finds the row groups, and `schema` the columns that are read. `groups` has the library decode those, from
//! the parts of the file that `chunks` fetches. `records` writes the values as JSON, on whichever thread is free.

mod chunks;
mod footer;
mod groups;
mod nesting;
mod records;
mod scalars;
mod schema;
mod values;

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use wasmill_core::batch::{BadRecord, Batch, Origin};
use wasmill_core::source::Undecoded;
use wasmill_core::stored_type::StoredColumns;

pub use self::chunks::RandomAccess;
use self::footer::Footer;
use self::groups::{Decoded, RowGroups};
pub use self::records::Constant;
use self::records::Records;
use crate::read::{LEAST_UNDECODED, Progress, Settings, Step};

/// What came of opening a file.
pub enum Opened {
    /// It is ready to be read on.
    Ready(Box<ParquetReader>),
    /// It has no footer, as while it is being written.
    Unfinished,
    /// It is not the file that was begun.
    Other,
}

/// Reads the rows of one file.
pub struct ParquetReader {
    groups: RowGroups,
    records: Arc<Records>,
    /// Rows that were decoded, and how many of them have been taken.
    decoded: Option<(Arc<RecordBatch>, usize)>,
    progress: Progress,
    rows: u64,
}

impl ParquetReader {
    /// Opens `file` after the rows that were read of it `earlier`. Each record gets the `constants`.
    pub fn open(
        file: Arc<dyn RandomAccess>,
        settings: &Settings,
        constants: Vec<Constant>,
        earlier: &Progress,
    ) -> Result<Opened> {
        let Some(footer) = Footer::read(&*file)? else { return Ok(Opened::Unfinished) };
        let Some(progress) = earlier.in_table(footer.checksum, settings.projection()) else {
            return Ok(Opened::Other);
        };
        let (columns, leaves) = schema::project(&footer.columns, settings.wanted(), &constants)?;
        let rows = footer.rows;
        Ok(Opened::Ready(Box::new(Self {
            groups: RowGroups::new(file, footer.metadata, leaves, progress.offset())?,
            records: Arc::new(Records::new(columns, constants)),
            decoded: None,
            progress,
            rows,
        })))
    }

    /// The columns of `file`, if it has a footer that can be read.
    pub fn columns(file: &dyn RandomAccess) -> Option<StoredColumns> {
        Some(Footer::read(file).ok()??.columns)
    }

    /// How far it has come.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The share of the file's rows that have been read.
    pub fn share_read(&self) -> f64 {
        self.progress.offset() as f64 / self.rows.max(1) as f64
    }

    /// Takes up to `max_rows` rows, and leaves it to the caller to fill the empty `batch` with them. Their origins
    /// are `place` and their numbers in the file.
    pub fn read(
        &mut self,
        batch: &mut Batch,
        max_rows: usize,
        place: u32,
    ) -> Result<(Step, Option<Undecoded>)> {
        let origin = Origin { place, position: self.progress.line() };
        let (values, start) = match self.decoded.take() {
            Some(rest) => rest,
            None => match self.groups.next(max_rows >= LEAST_UNDECODED)? {
                Some(Decoded::Rows(values)) => (Arc::new(values), 0),
                Some(Decoded::Damaged { rows, cause }) => {
                    self.progress.pass_rows(rows);
                    let (first, last) = (origin.position, self.progress.offset());
                    let cause = format!("rows {first} to {last} cannot be read: {cause}");
                    batch.bad.push(BadRecord { raw: Vec::new(), origin, cause });
                    return Ok((Step::More, None));
                }
                None if self.progress.offset() < self.rows => bail!("a bug in wasmill stopped the decoding"),
                None => return Ok((Step::End, None)),
            },
        };
        let rows = records::fitting(&values, start..values.num_rows().min(start.saturating_add(max_rows)));
        self.progress.pass_rows(rows.len() as u64);
        self.decoded = (rows.end < values.num_rows()).then(|| (values.clone(), rows.end));
        let records = self.records.clone();
        let decode =
            move |_, batch: &mut Batch, _: Option<&mut _>| records.write(&values, rows, origin, batch);
        let step = if self.progress.offset() < self.rows { Step::More } else { Step::End };
        Ok((step, Some(Undecoded { text: Vec::new(), decode: Box::new(decode) })))
    }
}

/// Runs the library on a file's bytes. It panics on some that are damaged.
fn guarded<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    let outcome = outcome.map_err(|_| "its values contradict each other".to_owned())?;
    outcome.map_err(|error| {
        let text = error.to_string();
        wasmill_core::message::excerpt(text.rsplit("Parquet error: ").next().unwrap_or(&text).as_bytes())
    })
}
