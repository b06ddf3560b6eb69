//! Turns records into the bytes of output files, and knows nothing of where those go.
//!
//! A writer first stages each record as a line of JSON, which is when a misfit is refused. A file's
//! [`Encoder`] later turns the staged lines into its own format, a run at a time.

mod cells;
mod csv;
mod declared;
mod jsonl;
mod number;
mod parquet;
mod sample;
mod schema;
mod table;
mod times;

use std::sync::Arc;

use anyhow::Result;

pub use self::parquet::read_schema;
pub use jsonl::JsonLines;
pub use schema::Schema;
pub use table::SharedSchema;

use wasmill_core::batch::Row;
use wasmill_core::column::{Column, ColumnType};
use wasmill_core::manifest::Table;
use wasmill_core::plan::Upstream;
use wasmill_core::retraction;

use self::declared::Declared;
use self::schema::DataType;
use self::times::Times;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    JsonLines,
    Csv,
    Parquet,
}

const NAMES: [(&str, Format); 3] =
    [("jsonl", Format::JsonLines), ("csv", Format::Csv), ("parquet", Format::Parquet)];

/// What the manifest says of a sink's files.
#[derive(Clone, Debug)]
pub struct Settings {
    sink: String,
    format: Format,
    columns: Vec<Column>,
    escapes_formulas: bool,
}

impl Settings {
    /// Reads `format`, `columns` and `escape_formulas`.
    pub fn from_manifest(table: &Table<'_>) -> Self {
        let chosen = table.choice("format", &NAMES);
        let format = chosen.unwrap_or(Format::JsonLines);
        let is_known = chosen.is_some() || !table.has("format");
        let columns = Column::declared(table);
        if is_known && !columns.is_empty() && format == Format::JsonLines {
            table.problem("columns", "it applies only to `format = \"csv\"` and `format = \"parquet\"`");
        }
        let escapes_formulas = table.optional("escape_formulas");
        if is_known && escapes_formulas.is_some() && format != Format::Csv {
            table.problem("escape_formulas", "it applies only to `format = \"csv\"`");
        }
        Self {
            sink: table.name().to_owned(),
            format,
            columns,
            escapes_formulas: escapes_formulas.unwrap_or(true),
        }
    }

    /// The field paths that `columns` names, but for the mark that a retraction gains.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str()).filter(|name| *name != retraction::FIELD)
    }

    /// The ending of the files' names.
    pub fn extension(&self) -> &'static str {
        NAMES.iter().find(|(_, format)| *format == self.format).map_or("", |(name, _)| name)
    }

    /// Whether a file is complete wherever a run of records ends. Other files have a schema.
    pub fn is_text(&self) -> bool {
        self.format != Format::Parquet
    }

    /// The schema with which to go on after files that have `earlier`, or how `columns` differs from it.
    pub fn continued(&self, earlier: Schema) -> Result<Schema, String> {
        if self.columns.is_empty() { Ok(earlier) } else { earlier.under(&self.columns) }
    }

    /// Whether `columns` leaves the type of the field at `path` open.
    fn infers(&self, path: &str) -> bool {
        self.columns.iter().filter(|column| column.covers(path)).all(|column| column.kind == ColumnType::Any)
    }

    /// The paths that hold times or dates: those declared so, and in Parquet the `time` fields upstream.
    fn time_columns(&self, upstream: &Upstream, schema: Option<&SharedSchema>) -> Vec<Column> {
        let is_timestamp = |field: &&Column| {
            field.kind == ColumnType::Time
                && schema.is_some_and(|schema| match schema.get() {
                    Some(schema) => matches!(schema.type_at(&field.name), Some(DataType::Timestamp(_))),
                    None => true,
                })
                && self.infers(&field.name)
        };
        let declared =
            self.columns.iter().filter(|column| matches!(column.kind, ColumnType::Time | ColumnType::Date));
        declared.chain(upstream.fields.iter().filter(is_timestamp)).cloned().collect()
    }
}

/// The columns of a format that has them.
enum Columns {
    None,
    Csv(csv::Header),
    Parquet(Arc<SharedSchema>),
}

/// One writer's view of the format.
pub struct Stager {
    json: JsonLines,
    columns: Columns,
    declared: Option<Declared>,
    times: Times,
}

impl Stager {
    /// It has seen no record yet. Parquet needs a `schema`, and no other format has one.
    pub fn new(settings: &Settings, upstream: &Upstream, schema: Option<Arc<SharedSchema>>) -> Self {
        let times = Times::new(settings.time_columns(upstream, schema.as_deref()), upstream);
        let columns = match schema {
            Some(schema) => Columns::Parquet(schema),
            None if settings.format == Format::Csv => Columns::Csv(csv::Header::new(settings)),
            None => Columns::None,
        };
        Self { json: JsonLines::default(), columns, declared: Declared::new(settings), times }
    }

    /// Appends `row` to `staged` as one line, or says why the format cannot hold it.
    #[inline]
    pub fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let start = staged.len();
        self.json.write(row, staged)?;
        if let Columns::None = self.columns {
            return Ok(());
        }
        self.admit(row, staged, start).inspect_err(|_| staged.truncate(start))
    }

    /// Makes room in the columns for the line that `staged` has from `start` on.
    fn admit(&mut self, row: Row<'_>, staged: &mut Vec<u8>, start: usize) -> Result<(), String> {
        let record = &staged[start..];
        if !record.starts_with(b"{") || record[1..].trim_ascii_start().starts_with(b"}") {
            return Err("a row of a table must be a JSON object with at least one field".to_owned());
        }
        self.declared.iter_mut().try_for_each(|declared| declared.check(record))?;
        let rewritten = self.times.rewrite(record, row.header.time)?;
        let cells = self.declared.as_mut().map(|declared| &mut declared.cells);
        match (&mut self.columns, rewritten) {
            (Columns::None, _) => Ok(()),
            // CSV keeps a time as it was written.
            (Columns::Csv(header), _) => header.admit(rewritten.unwrap_or(record), cells),
            (Columns::Parquet(schema), None) => schema.admit(record, cells),
            (Columns::Parquet(schema), Some(record)) => {
                staged.truncate(start);
                staged.extend_from_slice(record);
                schema.admit(record, cells)
            }
        }
    }

    /// Rises when the columns change. What was staged since needs an encoder made since.
    pub fn version(&self) -> usize {
        if let Columns::Csv(header) = &self.columns { header.width() } else { 0 }
    }

    /// Starts a file that can hold all that was staged so far.
    pub fn encoder(&mut self) -> Result<Box<dyn Encoder>> {
        Ok(match &mut self.columns {
            Columns::None => Box::new(jsonl::File),
            Columns::Csv(header) => Box::new(header.start_file()),
            Columns::Parquet(schema) => {
                Box::new(parquet::File::new(schema.settle(false), self.declared.is_some())?)
            }
        })
    }
}

/// Makes the bytes of one file.
pub trait Encoder: Send {
    /// Replaces staged lines with the file's next bytes.
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()>;

    /// The file's last bytes.
    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

fn lines(staged: &[u8]) -> impl Iterator<Item = &[u8]> {
    staged.split_inclusive(|&byte| byte == b'\n')
}
