//! Parquet, with one row group for each run of records.

mod arrays;
mod footer;

use std::sync::Arc;

use anyhow::Result;
use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

pub use self::footer::read_schema;

use super::cells::Cells;
use super::schema::Schema;
use super::{Encoder, lines};

/// How many records become Arrow arrays at once, which bounds the memory that sparse columns take.
const BATCH_ROWS: usize = 1024;

pub struct File {
    schema: Arc<Schema>,
    cells: Cells,
    writer: ArrowWriter<Vec<u8>>,
}

impl File {
    /// With `has_paths`, a column's name is a field path.
    pub fn new(schema: &Arc<Schema>, has_paths: bool) -> Result<Self> {
        let mut cells = Cells::new(schema.iter().map(|(name, _)| name.clone()).collect(), has_paths);
        let arrow = batch(schema, &mut cells, &[])?.schema();
        let options = ArrowWriterOptions::new()
            .with_properties(WriterProperties::builder().set_compression(Compression::SNAPPY).build())
            .with_parquet_schema(footer::describe(schema, &arrow)?)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), arrow, options)?;
        Ok(Self { schema: schema.clone(), cells, writer })
    }
}

fn batch(schema: &Schema, cells: &mut Cells, records: &[&[u8]]) -> Result<RecordBatch> {
    let mut columns: Vec<_> = schema.iter().map(|_| Vec::with_capacity(records.len())).collect();
    for record in records {
        columns.iter_mut().zip(cells.split(record)).for_each(|(column, (_, value))| column.push(value));
    }
    Ok(arrays::structs(schema, &columns, None)?.into())
}

impl Encoder for File {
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
