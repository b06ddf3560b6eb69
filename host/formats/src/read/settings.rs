//! The manifest keys that describe a source's format, and the column types that its readers share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use encoding_rs::Encoding;
use wasmill_core::column::{ColumnType, ColumnTypes};
use wasmill_core::manifest::{FromManifest, Item, Positive, Setting, Table};
use wasmill_core::plan::{Marks, Retractions, Shape, Wanted};

use super::columns::{self, Columns, TypeInference};
use super::{Bytes, RecordReader};
use crate::format::Chosen;
use crate::pattern::Pattern;
use crate::schema::{DeclaredSchema, Language, SchemaKeys};
use crate::{Content, Format, Framing, MESSAGES, csv, debezium, json, lines, protobuf};

/// The sample of a source's files: each gives half of what is left of this, and at least one read.
const SAMPLE_BYTES: u64 = 32 << 20;
/// Sampling stops at this much text, or at this many files.
const MOST_SAMPLED: (u64, usize) = (64 << 20, 2000);

/// The format of a source whose files or streams have this framing.
#[derive(Setting)]
pub struct StreamFormat<const FRAMING: Framing> {
    /// Default: by the ending of a file's name, and else `jsonl`.
    format: Option<Chosen<FRAMING, 0>>,
    /// CSV: the line of the header. Left out, it is detected.
    header_line: Option<Positive<usize>>,
    #[setting(flatten)]
    settings: Settings,
}

impl<const FRAMING: Framing> StreamFormat<FRAMING> {
    /// Has columns typed as those of messages are, for inputs that are too short to be a fair sample.
    pub fn without_sample(mut self) -> Self {
        self.settings.columns.has_no_sample = true;
        self
    }

    /// Reports the keys that do not go together, and fills in `shape`. `implied` is the format when none is given.
    pub fn define(mut self, implied: Option<Content>, table: &Table<'_>, shape: &mut Shape) -> Arc<Settings> {
        self.settings.csv.header_line = self.header_line.map(|Positive(line)| line as u64);
        self.settings.choose(self.format.map(|Chosen(format)| format), implied, &["header_line"], table);
        match &self.settings.schema {
            Some(schema) if schema.language == Language::Protobuf => schema.require("", false, table),
            Some(_) if table.has("schema") => {
                table.problem("schema", "an Avro file has its own; leave it out")
            }
            _ => {}
        }
        self.settings.fill_shape(table, shape);
        Arc::new(self.settings)
    }
}

/// The format of a source of messages.
#[derive(Setting)]
pub struct MessageFormat {
    /// The form of values. Default `json`.
    format: Option<Chosen<MESSAGES, 0>>,
    #[setting(flatten)]
    settings: Settings,
}

impl MessageFormat {
    /// Reports the keys that do not go together.
    pub fn check(self, table: &Table<'_>) -> Option<Arc<Settings>> {
        let Self { format, mut settings } = self;
        settings.columns.has_no_sample = true;
        settings.choose(format.map(|Chosen(format)| format), Some(Content::Json), &[], table);
        match settings.format_or_json().content {
            Content::Cells if !table.has("header") => {
                table.problem("format", "a message has no header, so name its cells with `header = [\"…\"]`");
            }
            _ => settings.schema.iter().for_each(|schema| schema.require("", true, table)),
        }
        Some(Arc::new(settings))
    }
}

/// How a source's input is read. All readers of the source share it.
#[derive(Debug, Default, Setting)]
pub struct Settings {
    /// The format that `format` or `pattern` gives.
    #[setting(skip)]
    pub format: Option<&'static Format>,
    /// For text logs: a regular expression with named groups, or `combined`, `syslog` or `logfmt`.
    #[setting(via = Pattern)]
    pub(crate) pattern: Option<Arc<Pattern>>,
    /// A WHATWG name such as `windows-1252`. Default UTF-8.
    #[setting(via = Label)]
    pub(super) encoding: Option<&'static Encoding>,
    #[setting(flatten)]
    pub(crate) csv: csv::Settings,
    #[setting(flatten)]
    pub(crate) columns: Columns,
    #[setting(flatten)]
    schema_keys: SchemaKeys,
    /// The schema of a binary format.
    #[setting(skip)]
    pub schema: Option<DeclaredSchema>,
    /// For Protobuf: how its values are read.
    #[setting(table)]
    protobuf: protobuf::Options,
    /// For `debezium-json`: how its events are read.
    #[setting(table)]
    pub(crate) debezium: debezium::Settings,
    /// Whether files were sampled, in this run or in the one that was restored.
    #[setting(skip)]
    is_sampled: AtomicBool,
}

impl Settings {
    /// Sets the format, and reports the keys that do not apply to it. Only a table has `more_csv_keys`.
    fn choose(
        &mut self,
        format: Option<&'static Format>,
        implied: Option<Content>,
        more_csv_keys: &[&str],
        table: &Table<'_>,
    ) {
        self.format = format;
        let has_pattern = table.has("pattern");
        if has_pattern
            && self.format.replace(&lines::LINES).is_some_and(|given| given.content != Content::Text)
        {
            table.problem("format", "a `pattern` reads lines of text; leave `format` out");
        }
        if self.format.map(|format| format.content).or(implied).is_some_and(|it| it != Content::Cells) {
            for key in csv::KEYS.iter().chain(more_csv_keys).filter(|key| table.has(key)) {
                table.problem(key, "it applies only to `format = \"csv\"`");
            }
            for key in columns::KEYS.iter().filter(|key| table.has(key) && !has_pattern) {
                table.problem(key, "it applies only to `format = \"csv\"` or to a `pattern`");
            }
        }
        self.pattern.iter().for_each(|pattern| pattern.check(&self.columns, table));
        let content = self.format_or_json().content;
        for (key, name) in [("protobuf", "protobuf"), ("debezium", "debezium-json")] {
            if table.has(key) && self.format_or_json().names != [name] {
                table.problem(key, format!("it applies only to `format = \"{name}\"`"));
            }
        }
        let is_parquet = self.format.map(|format| format.content).or(implied) == Some(Content::Typed);
        if (is_parquet || content.language().is_some()) && table.has("encoding") {
            table.problem("encoding", "it applies only to text");
        }
        let schema = std::mem::take(&mut self.schema_keys).load(content.language(), "", table);
        self.schema = schema.map(|schema| schema.with_options(std::mem::take(&mut self.protobuf)));
    }

    /// Says in `shape` what kind of records the format gives.
    pub fn fill_shape(&self, table: &Table<'_>, shape: &mut Shape) {
        let content = self.format_or_json().content;
        shape.emits = content.emits();
        self.debezium.graph_context.get_or_init(|| shape.graph_context.clone());
        match (content, &shape.marks) {
            (Content::Bytes, Marks::Retractions) => {
                table.problem("changelog", "a raw value has no field to mark it; choose another `format`");
            }
            (Content::Bytes, _) => shape.marks = Marks::Data,
            (Content::Changes, Marks::Undeclared) => {
                (shape.marks, shape.retractions) = (Marks::Retractions, Retractions::Emits);
            }
            _ => {}
        }
    }

    /// The format of an input that has no name to imply one.
    #[inline]
    pub fn format_or_json(&self) -> &'static Format {
        self.format.unwrap_or(&json::JSON)
    }

    /// Says what the pipeline does with the fields. It is called once, before any read.
    pub fn want(&self, wanted: Wanted) {
        self.columns.want(wanted);
    }

    /// What the pipeline does with the fields.
    pub fn wanted(&self) -> &Wanted {
        self.columns.wanted()
    }

    /// A checksum of the fields that are read, which is 0 if they all are.
    pub(crate) fn projection(&self) -> u32 {
        let checksum = |paths: Vec<&str>| crc32fast::hash(paths.join("\n").as_bytes()).max(1);
        self.wanted().only.as_ref().map_or(0, |only| checksum(only.keys().map(String::as_str).collect()))
    }

    /// Whether an input in `format` has columns, whose types a sample settles.
    pub fn has_columns(&self, format: &Format) -> bool {
        format.content == Content::Cells || self.pattern.is_some()
    }

    /// Settles the columns' types from the start of each input, unless that was done or they were
    /// restored. An input that cannot be read is passed over, and left for its reader to report.
    pub fn settle<'a>(self: &Arc<Self>, inputs: impl Iterator<Item = (&'a str, &'static Format, Bytes)>) {
        if self.is_sampled.load(Relaxed) || self.format.is_some_and(|format| !self.has_columns(format)) {
            return;
        }
        let mut inference = TypeInference::default();
        let mut sampled = 0;
        for (name, format, bytes) in inputs.take(MOST_SAMPLED.1) {
            if self.has_columns(format) {
                let mut reader = RecordReader::new(bytes, format, self.clone());
                reader.set_name(name, 0);
                sampled += reader.sample(&mut inference, (SAMPLE_BYTES.saturating_sub(sampled) / 2).max(1));
            }
            if sampled >= MOST_SAMPLED.0 {
                break;
            }
        }
        self.columns.settle(&inference);
        self.is_sampled.store(true, Relaxed);
    }

    /// The settled types, for a checkpoint. It is empty if there are none.
    pub fn stored(&self) -> Vec<u8> {
        self.columns.stored()
    }

    /// Takes over what [`Settings::stored`] gave.
    pub fn restore(&self, stored: &[u8]) -> Result<()> {
        if !stored.is_empty() {
            self.columns.restore(stored)?;
            self.is_sampled.store(true, Relaxed);
        }
        Ok(())
    }

    /// `NAME: TYPE` for each column that is known so far.
    pub fn describe(&self) -> Result<Vec<String>> {
        let types = self.columns.types(self.format_or_json().decoder(self).columns(self)?);
        let line = |(name, kind): (String, Option<columns::Type>)| {
            format!("{name}: {}", kind.map_or("settled by its first values", columns::Type::name))
        };
        Ok(types.into_iter().map(line).collect())
    }
}

impl ColumnTypes for Settings {
    fn plain_type(&self, name: &str) -> Option<ColumnType> {
        match self.columns.types(Vec::new()).swap_remove(name)?? {
            columns::Type::Integer => Some(ColumnType::Integer),
            columns::Type::Number => Some(ColumnType::Decimal(None)),
            columns::Type::Boolean => Some(ColumnType::Boolean),
            _ => None,
        }
    }
}

/// The value of `encoding`.
struct Label(&'static Encoding);

impl FromManifest for Label {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let label = String::from_manifest(item, folder)?;
        let examples = "windows-1252, latin1, shift_jis, gbk or utf-16le";
        encoding_named(&label)
            .map(Self)
            .ok_or_else(|| format!("unknown encoding {label:?}; name one such as {examples}"))
    }
}

impl From<Label> for &'static Encoding {
    fn from(Label(encoding): Label) -> Self {
        encoding
    }
}

/// Takes the names of the WHATWG standard, and other tools' spellings of them such as `latin-1`.
fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let label = label.to_ascii_lowercase();
    let alias = match label.as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "utf-16-le" | "utf16le" | "utf16" => "utf-16le",
        "utf-16-be" | "utf16be" => "utf-16be",
        other => other,
    };
    let spellings =
        [alias, &label.replace(['-', '_'], ""), &label.replace('_', "-"), &label.replace('-', "_")];
    spellings.iter().find_map(|spelling| Encoding::for_label_no_replacement(spelling.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_are_known_by_their_usual_names() {
        for label in ["latin-1", "Latin1", "cp1252", "ISO-8859-1", "windows_1252"] {
            assert_eq!(encoding_named(label), Some(encoding_rs::WINDOWS_1252), "{label}");
        }
        assert_eq!(encoding_named("Shift-JIS"), Some(encoding_rs::SHIFT_JIS));
        assert_eq!(encoding_named("klingon"), None);
    }
}
