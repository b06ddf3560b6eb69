//! An open file with the reader of its format.

use anyhow::Result;
use wasmill_core::batch::Batch;
use wasmill_core::source::Undecoded;
use wasmill_formats::read::{Constant, ParquetReader, Progress, RecordReader, Step};

use super::metadata::add_constants;
use super::open::Handle;
use super::stamp::Stamp;

pub enum Reader {
    Text(Box<RecordReader>),
    Parquet(Box<ParquetReader>),
    /// A Parquet file with no footer, and how much was read under its name before.
    Unfinished(Progress),
}

pub struct OpenFile {
    pub handle: Handle,
    /// The file as it was when it was opened.
    pub opened: Stamp,
    pub reader: Reader,
}

/// What one read is to do.
pub struct Request<'a> {
    pub name: &'a str,
    pub place: u32,
    pub max_rows: usize,
    /// Whether it may leave its records undecoded.
    pub defers: bool,
    /// Whether a last line counts as whole, though it has no end.
    pub is_complete: bool,
    /// The fields to add to the records of a text file.
    pub constants: &'a [Constant],
}

impl OpenFile {
    pub fn progress(&self) -> &Progress {
        match &self.reader {
            Reader::Text(reader) => reader.progress(),
            Reader::Parquet(reader) => reader.progress(),
            Reader::Unfinished(progress) => progress,
        }
    }

    /// A stamp of the file, all of whose content a read has taken if it then runs dry.
    pub fn stamp(&self) -> Result<Stamp> {
        Ok(if let Reader::Text(_) = self.reader { self.handle.stamp()? } else { self.opened })
    }

    /// About how many of the file's bytes have been read.
    pub fn reached(&self) -> u64 {
        match &self.reader {
            Reader::Parquet(reader) => (reader.share_read() * self.opened.len as f64) as u64,
            _ => self.handle.reached(),
        }
    }

    pub fn is_plain_text(&self) -> bool {
        matches!(&self.reader, Reader::Text(reader) if !reader.is_compressed())
    }

    /// Whether it has more, which is not yet a whole record.
    pub fn is_in_record(&self) -> bool {
        match &self.reader {
            Reader::Text(reader) => reader.is_in_record(),
            Reader::Parquet(_) => false,
            Reader::Unfinished(_) => true,
        }
    }

    /// Adds records to the empty `batch`, or returns what they can be decoded from.
    pub fn read(&mut self, batch: &mut Batch, request: &Request<'_>) -> Result<(Step, Option<Undecoded>)> {
        let &Request { name, place, max_rows, defers, is_complete, constants } = request;
        let reader = match &mut self.reader {
            Reader::Text(reader) => reader,
            Reader::Parquet(reader) => {
                let (step, mut undecoded) = reader.read(batch, max_rows, place)?;
                undecoded.take_if(|_| !defers).into_iter().for_each(|rows| rows.decode(batch, None));
                return Ok((step, undecoded));
            }
            Reader::Unfinished(_) => return Ok((Step::Dry, None)),
        };
        reader.set_name(name, place);
        let (mut step, undecoded) = match defers && constants.is_empty() {
            true => reader.read_undecoded(batch, max_rows)?,
            false => (reader.read(batch, max_rows, false)?, None),
        };
        self.handle.check()?;
        if step == Step::Dry && reader.is_in_record() && is_complete && !self.handle.is_rewritten() {
            step = reader.read(batch, max_rows, true)?;
            self.handle.check()?;
        }
        add_constants(constants, batch);
        Ok((step, undecoded))
    }
}
