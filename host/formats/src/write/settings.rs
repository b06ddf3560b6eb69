//! The keys of a sink that describe its format.

use std::sync::{Arc, OnceLock};

use wasmill_core::column::{Column, ColumnType, DeclaredColumns};
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Retractions, Shape, Upstream};
use wasmill_core::retraction;

use super::omit::{Omitted, Omitting};
use super::{Encoder, Schema};
use crate::format::Chosen;
use crate::schema::{DeclaredSchema, SchemaKeys};
use crate::{Content, FILES, Format, Framing, MESSAGES, SharedSchema, csv, debezium, json};

/// The format of a sink whose transport has this framing.
#[derive(Setting)]
pub struct FormatSettings<const FRAMING: Framing> {
    /// How records are written. `raw` writes the bytes that a guest emitted. Default JSON.
    format: Option<Chosen<0, FRAMING>>,
    /// For a table: field paths, or a table of paths and their types.
    #[setting(via = DeclaredColumns)]
    columns: Vec<Column>,
    /// Fields that are not written, such as those of a key or a subfolder.
    omit: Vec<String>,
    #[setting(flatten)]
    csv: csv::Style,
    #[setting(flatten)]
    schema: SchemaKeys,
}

impl<const FRAMING: Framing> FormatSettings<FRAMING> {
    /// Reports the keys that do not go together, and says in `shape` what the format needs of its input.
    pub fn define(self, table: &Table<'_>, shape: &mut Shape) -> Settings {
        let Self { format, columns, omit, mut csv, schema } = self;
        let is_known = format.is_some() || !table.has("format");
        let format = format.map_or(&json::JSON, |Chosen(format)| format);
        if format.content == Content::Changes {
            debezium::check_columns(&columns, table);
        } else if is_known
            && !columns.is_empty()
            && !matches!(format.content, Content::Cells | Content::Typed)
        {
            let others = if FRAMING == FILES { " and `format = \"parquet\"`" } else { "" };
            table.problem("columns", format!("it applies only to `format = \"csv\"`{others}"));
        }
        if is_known {
            csv.check(format.content == Content::Cells, FRAMING == MESSAGES, table);
        }
        if FRAMING == MESSAGES && format.content == Content::Cells && !table.has("columns") {
            table.problem(
                "format",
                "a message has no header, so give the order of its cells with `columns = [\"…\"]`",
            );
        }
        for column in columns.iter().filter(|column| column.name != retraction::FIELD) {
            shape.inputs[0].field(&column.name);
        }
        if matches!(format.content, Content::Text | Content::Bytes | Content::Binary(_)) {
            shape.retractions = Retractions::Refuses;
        }
        let omit = shape.inputs.first_mut().map(|input| Omitted::all(omit, input)).unwrap_or_default();
        let schema =
            is_known.then(|| schema.load(format.content.language(), "", table)).flatten().map(Arc::new);
        schema.iter().for_each(|schema| schema.require("", FRAMING == MESSAGES, table));
        Settings {
            format,
            sink: table.name().to_owned(),
            columns,
            omit,
            csv,
            schema,
            upstream: OnceLock::new(),
        }
    }
}

/// How a sink's records are written. All its writers share it.
pub struct Settings {
    /// The format that `format` gives.
    pub format: &'static Format,
    pub(crate) sink: String,
    pub(crate) columns: Vec<Column>,
    omit: Vec<Omitted>,
    pub(crate) csv: csv::Style,
    /// The schema of a binary format.
    pub schema: Option<Arc<DeclaredSchema>>,
    upstream: OnceLock<Upstream>,
}

impl Settings {
    /// Says what the plan knows of the records. It is called once, before any encoder is made.
    pub fn expect(&self, upstream: &Upstream) {
        self.upstream.get_or_init(|| upstream.clone());
    }

    /// What the plan knows of the records.
    pub fn upstream(&self) -> &Upstream {
        self.upstream.get_or_init(Upstream::default)
    }

    /// An encoder for one writer. The writers of a format that is not text share a `schema`.
    pub fn encoder(&self, schema: Option<Arc<SharedSchema>>) -> Box<dyn Encoder> {
        let encoder =
            self.format.write.expect("a sink can name only a format that is written").1(self, schema);
        if self.omit.is_empty() { encoder } else { Box::new(Omitting::new(self.omit.clone(), encoder)) }
    }

    /// Whether a file is complete wherever a run of records ends. Other files have a schema.
    pub fn is_text(&self) -> bool {
        self.format.content != Content::Typed
    }

    /// The schema with which to go on after files that have `earlier`, or how `columns` differs from it.
    pub fn continued(&self, earlier: Schema) -> Result<Schema, String> {
        if self.columns.is_empty() { Ok(earlier) } else { earlier.under(&self.columns) }
    }

    /// Whether `columns` leaves the type of the field at `path` open.
    pub(crate) fn infers(&self, path: &str) -> bool {
        self.columns.iter().filter(|column| column.covers(path)).all(|column| column.kind == ColumnType::Any)
    }
}
