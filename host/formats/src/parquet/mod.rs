//! Parquet. A sink writes one row group for each run of records, and [`read`] takes the files of any program.

mod arrays;
mod file;
mod footer;
pub(crate) mod read;
mod sample;
mod segments;
mod shared_schema;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, bail};
use wasmill_core::batch::Row;
use wasmill_core::column::{Column, ColumnType};

use self::file::File;
pub use self::footer::read_schema;
pub use self::segments::{encode_segment, join_segments};
pub use self::shared_schema::SharedSchema;
use crate::format::{Content, FILES, Format};
use crate::read::cursor::Cursor;
use crate::read::{Decoder, Emit, Layout, Message};
use crate::write::cells::Cells;
use crate::write::packed::push_entry;
use crate::write::rows::RowStager;
use crate::write::schema::{DataType, Digits};
use crate::write::{Encoder, FileEncoder, Settings};

pub static PARQUET: Format = Format {
    names: &["parquet"],
    endings: &["parquet"],
    extension: "parquet",
    content: Content::Typed,
    read: Some((FILES, |_| Box::new(NoStream))),
    write: Some((FILES, |settings, schema| Box::new(Writer::new(settings, schema)))),
    limits: "Parquet is a format of whole files, so only a `file` source reads it and a `file` sink writes it",
};

/// A file is read from its end, by [`read::ParquetReader`].
struct NoStream;

impl Decoder for NoStream {
    fn decode_stream(&mut self, _: &mut Layout, _: &mut Cursor<'_>) -> Result<()> {
        bail!(PARQUET.limits)
    }

    fn decode_message(&mut self, _: Message<'_>, _: Emit<'_>) -> Result<(), String> {
        Err(PARQUET.limits.to_owned())
    }
}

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
        Ok(Box::new(File::new(schema, cells)?))
    }
}
