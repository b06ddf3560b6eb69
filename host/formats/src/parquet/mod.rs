//! Parquet, with one row group for each run of records.

mod arrays;
mod footer;
mod sample;
mod shared_schema;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use wasmill_core::batch::Row;
use wasmill_core::column::{Column, ColumnType};

pub use self::footer::read_schema;
pub use self::shared_schema::SharedSchema;
use crate::format::{Content, FILES, Format};
use crate::write::cells::Cells;
use crate::write::packed::{push_entry, take_entry};
use crate::write::rows::RowStager;
use crate::write::schema::{DataType, Digits, Misfit, Schema};
use crate::write::{Encoder, FileEncoder, Settings};

pub static PARQUET: Format = Format {
    names: &["parquet"],
    endings: &[],
    extension: "parquet",
    content: Content::Typed,
    read: None,
    write: Some((FILES, |settings, schema| Box::new(Writer::new(settings, schema)))),
    limits: "Parquet is a format of whole files, and only a `file` sink writes it; no source reads it",
};

/// How many records become Arrow arrays at once, which bounds the memory that sparse columns take.
const BATCH_ROWS: usize = 1024;
/// A column whose dictionary outgrows this in a row group has too few repeats to be worth looking each value up.
const DICTIONARY_BYTES: usize = 32 << 10;

/// It stages a row that fits the schema as it is in its [packed](crate::write::packed) form, and any other as a line
/// of JSON.
struct Writer {
    rows: RowStager,
    /// Whether rows may be packed at once. It is known once the schema is.
    packs: Option<bool>,
    schema: Arc<SharedSchema>,
}

impl Writer {
    fn new(settings: &Settings, schema: Option<Arc<SharedSchema>>) -> Self {
        let schema = schema.unwrap_or_else(|| Arc::new(SharedSchema::new(settings, None)));
        // A field that a `time` upstream has read is a timestamp, unless its column has another type already.
        let is_timestamp = |Column { name, kind }: &&Column| {
            *kind == ColumnType::Time
                && settings.infers(name)
                && schema
                    .get()
                    .is_none_or(|schema| matches!(schema.type_at(name), Some(DataType::Timestamp(_))))
        };
        Self {
            rows: RowStager::new(settings, settings.upstream().fields.iter().filter(is_timestamp)),
            packs: None,
            schema,
        }
    }
}

impl Encoder for Writer {
    fn encode_message<'a>(&mut self, _: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        Err(PARQUET.limits.to_owned())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        if let Some(schema) = self.schema.get()
            && *self.packs.get_or_insert_with(|| self.rows.is_idle_under(schema))
            && self.rows.is_object(row)
        {
            let start = staged.len();
            match push_entry(0, staged, |out| schema.pack(row.value, Digits::All, out).map(|()| true)) {
                Ok(()) => return Ok(()),
                Err(_) => staged.truncate(start),
            }
        }
        self.rows.stage(row, staged, true, |record, declared| self.schema.admit(record, declared))
    }

    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        let schema = self.schema.settle(false).clone();
        let cells =
            self.rows.declared.is_some().then(|| Cells::new(schema.0.keys().cloned().collect(), true));
        let arrow = batch(&schema, &[])?.schema();
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(footer::describe(&schema, &arrow)?)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), arrow, options)?;
        Ok(Box::new(File { schema, cells, writer }))
    }
}

struct File {
    schema: Arc<Schema>,
    /// Finds the columns, if the manifest lists them.
    cells: Option<Cells>,
    writer: ArrowWriter<Vec<u8>>,
}

fn batch(schema: &Schema, rows: &[Option<&[u8]>]) -> Result<RecordBatch> {
    Ok(arrays::structs(schema, rows, None)?.into())
}

impl File {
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
}

impl FileEncoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut rest = &staged[..];
        while !rest.is_empty() {
            let mut rows = Vec::with_capacity(BATCH_ROWS);
            while !rest.is_empty() && rows.len() < BATCH_ROWS {
                rows.push(self.take_row(&mut rest)?);
            }
            self.writer.write(&batch(&self.schema, &Vec::from_iter(rows.iter().map(|row| Some(&**row))))?)?;
        }
        self.writer.flush()?;
        self.writer.sync()?;
        // `staged` keeps its memory for the next rows.
        staged.clear();
        staged.append(&mut std::mem::take(self.writer.inner_mut()));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}
