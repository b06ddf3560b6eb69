//! Parquet, with one row group for each run of records.

mod arrays;
mod footer;
mod sample;
mod shared_schema;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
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
use crate::write::rows::RowStager;
use crate::write::schema::{DataType, Schema};
use crate::write::{Encoder, FileEncoder, Settings, lines};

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

struct Writer {
    rows: RowStager,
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
            schema,
        }
    }
}

impl Encoder for Writer {
    fn encode_message<'a>(&mut self, _: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        Err(PARQUET.limits.to_owned())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        self.rows.stage(row, staged, true, |record, declared| self.schema.admit(record, declared))
    }

    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        let schema = self.schema.settle(false).clone();
        let mut cells = Cells::new(schema.0.keys().cloned().collect(), self.rows.declared.is_some());
        let arrow = batch(&schema, &mut cells, &[])?.schema();
        let options = ArrowWriterOptions::new()
            .with_properties(WriterProperties::builder().set_compression(Compression::SNAPPY).build())
            .with_parquet_schema(footer::describe(&schema, &arrow)?)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), arrow, options)?;
        Ok(Box::new(File { schema, cells, writer }))
    }
}

struct File {
    schema: Arc<Schema>,
    cells: Cells,
    writer: ArrowWriter<Vec<u8>>,
}

fn batch(schema: &Schema, cells: &mut Cells, records: &[&[u8]]) -> Result<RecordBatch> {
    let mut columns: Vec<_> = schema.0.iter().map(|_| Vec::with_capacity(records.len())).collect();
    for record in records {
        columns.iter_mut().zip(cells.split(record)).for_each(|(column, (_, value))| column.push(value));
    }
    Ok(arrays::structs(schema, &columns, None)?.into())
}

impl FileEncoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        for records in Vec::from_iter(lines(staged)).chunks(BATCH_ROWS) {
            self.writer.write(&batch(&self.schema, &mut self.cells, records)?)?;
        }
        self.writer.flush()?;
        self.writer.sync()?;
        *staged = std::mem::take(self.writer.inner_mut());
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}
