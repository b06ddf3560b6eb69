//! Encodes staged rows as the row groups of one file.

use std::borrow::Cow;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result, anyhow};
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::SchemaDescriptor;
use wasmill_core::prefetch::prefetch_walk;

use super::{arrays, footer};
use crate::write::FileEncoder;
use crate::write::cells::Cells;
use crate::write::packed::{push_entry, take_entry};
use crate::write::schema::{Digits, Misfit, Schema};

/// How many records become Arrow arrays at once, which bounds the memory that sparse columns take.
const BATCH_ROWS: usize = 1024;
/// A column whose dictionary outgrows this in a row group has too few repeats to be worth looking each value up.
const DICTIONARY_BYTES: usize = 32 << 10;
/// From this size on, staged rows are worth a thread.
const LARGE_GROUP_BYTES: usize = 4 << 20;

struct RowGroups {
    schema: Arc<Schema>,
    /// Finds the columns, if the manifest lists them.
    cells: Option<Cells>,
    writer: ArrowWriter<Vec<u8>>,
}

fn batch(schema: &Schema, rows: &[Option<&[u8]>]) -> Result<RecordBatch> {
    Ok(arrays::structs(schema, rows, None)?.into())
}

/// Makes a file with this `schema` of arrays that have the types in `arrow`.
pub fn writer(arrow: SchemaRef, schema: SchemaDescriptor) -> Result<ArrowWriter<Vec<u8>>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_parquet_schema(schema)
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(Vec::new(), arrow, options)?)
}

impl RowGroups {
    /// Packs a line of JSON that was admitted.
    fn pack(&mut self, line: &[u8]) -> Result<Vec<u8>, Misfit> {
        let mut packed = Vec::with_capacity(line.len());
        let Some(cells) = &mut self.cells else {
            return self.schema.pack(line, Digits::First, &mut packed).map(|()| packed);
        };
        for (number, ((name, value), kind)) in cells.split(line).zip(self.schema.0.values()).enumerate() {
            let pack = |out: &mut _| value.map_or(Ok(false), |value| kind.pack(value, Digits::First, out));
            push_entry(number, &mut packed, pack).map_err(|misfit| misfit.within(name))?;
        }
        Ok(packed)
    }

    /// Takes the row that `staged` starts with, in its packed form.
    fn take_row<'a>(&mut self, staged: &mut &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if !staged.starts_with(b"{") {
            return Ok(take_entry(staged).and_then(|(_, row)| row).unwrap_or_default().into());
        }
        let line;
        (line, *staged) = staged.split_at(memchr::memchr(b'\n', staged).map_or(staged.len(), |end| end + 1));
        self.pack(line).map(Cow::Owned).map_err(|misfit| anyhow!("{misfit}"))
    }

    /// Writes `staged` as one row group, and empties it.
    fn write(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut rest = &staged[..];
        while !rest.is_empty() {
            let mut rows = Vec::with_capacity(BATCH_ROWS);
            while !rest.is_empty() && rows.len() < BATCH_ROWS {
                let before = rest;
                rows.push(self.take_row(&mut rest)?);
                prefetch_walk(before, before.len() - rest.len());
            }
            self.writer.write(&batch(&self.schema, &Vec::from_iter(rows.iter().map(|row| Some(&**row))))?)?;
        }
        staged.clear();
        Ok(self.writer.flush()?)
    }

    /// The file's bytes since this was last called.
    fn take_bytes(&mut self) -> Result<Vec<u8>> {
        self.writer.sync()?;
        Ok(std::mem::take(self.writer.inner_mut()))
    }
}

/// The encoder, and the memory of the rows that it has written.
type Encoded = (RowGroups, Vec<u8>);

/// A large row group is encoded while the next is staged, so its bytes come with the next call.
pub(super) struct File {
    /// It is lent to the thread while there is one.
    groups: Option<RowGroups>,
    thread: Option<JoinHandle<Result<Encoded>>>,
}

impl File {
    /// `cells` finds the columns, if the manifest lists them.
    pub fn new(schema: Arc<Schema>, cells: Option<Cells>) -> Result<Self> {
        let arrow = batch(&schema, &[])?.schema();
        let writer = writer(arrow.clone(), footer::describe(&schema, &arrow)?)?;
        Ok(Self { groups: Some(RowGroups { schema, cells, writer }), thread: None })
    }

    /// Waits for the last row group.
    fn wait(&mut self) -> Result<(RowGroups, Vec<u8>)> {
        match self.thread.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            None => Ok((self.groups.take().context("an earlier row group has failed")?, Vec::new())),
        }
    }
}

impl FileEncoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let (mut groups, spare) = self.wait()?;
        if staged.len() < LARGE_GROUP_BYTES {
            groups.write(staged)?;
            staged.append(&mut groups.take_bytes()?);
            self.groups = Some(groups);
            return Ok(());
        }
        let mut rows = std::mem::replace(staged, spare);
        staged.append(&mut groups.take_bytes()?);
        let write = move || groups.write(&mut rows).map(|()| (groups, rows));
        self.thread =
            Some(Builder::new().name("parquet".into()).spawn(write).context("cannot start a thread")?);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.wait()?.0.writer.into_inner()?)
    }
}
