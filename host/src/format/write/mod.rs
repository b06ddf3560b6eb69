//! Turns records into the bytes of output files, and knows nothing of where those go.
//!
//! A writer first stages each record as a line of JSON, which is when a misfit is refused. A file's
//! [`Encoder`] later turns the staged lines into its own format, a run at a time.

mod csv;
mod jsonl;
mod parquet;
mod schema;

use anyhow::Result;

pub use jsonl::JsonLines;

use self::schema::Schema;
use super::column::Column;
use super::retraction;
use crate::batch::Row;
use crate::manifest::Table;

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
}

impl Settings {
    /// Reads `format` and `columns`.
    pub fn from_manifest(table: &Table<'_>) -> Self {
        let format = table.choice("format", &NAMES);
        let columns = Column::declared(table);
        if !columns.is_empty() && (format == Some(Format::JsonLines) || !table.has("format")) {
            table.problem("columns", "it applies only to `format = \"csv\"` and `format = \"parquet\"`");
        }
        Self { sink: table.name().to_owned(), format: format.unwrap_or(Format::JsonLines), columns }
    }

    /// The field paths that `columns` names, but for the mark that a retraction gains.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str()).filter(|name| *name != retraction::FIELD)
    }

    /// The ending of the files' names.
    pub fn extension(&self) -> &'static str {
        NAMES.iter().find(|(_, format)| *format == self.format).map_or("", |(name, _)| name)
    }

    /// Whether a file is complete wherever a run of records ends.
    pub fn is_text(&self) -> bool {
        self.format != Format::Parquet
    }
}

/// One writer's view of the format.
pub struct Stager {
    format: Format,
    json: JsonLines,
    /// `None` for JSON Lines.
    schema: Option<Schema>,
}

impl Stager {
    /// It has seen no record yet.
    pub fn new(settings: &Settings) -> Self {
        let schema = (settings.format != Format::JsonLines).then(|| Schema::new(settings));
        Self { format: settings.format, json: JsonLines::default(), schema }
    }

    /// Appends `row` to `staged` as one line, or says why the format cannot hold it.
    #[inline]
    pub fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let start = staged.len();
        self.json.write(row, staged)?;
        let Some(schema) = &mut self.schema else { return Ok(()) };
        schema.admit(&staged[start..]).inspect_err(|_| staged.truncate(start))
    }

    /// Rises when the columns change. What was staged since needs an encoder made since.
    pub fn version(&self) -> u64 {
        self.schema.as_ref().map_or(0, Schema::version)
    }

    /// Starts a file that can hold all that was staged so far.
    pub fn encoder(&mut self) -> Result<Box<dyn Encoder>> {
        Ok(match self.schema.as_mut().map(Schema::fix) {
            None => Box::new(jsonl::File),
            Some(cells) if self.format == Format::Csv => Box::new(csv::File::new(cells)),
            Some(cells) => Box::new(parquet::File::new(cells)?),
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
