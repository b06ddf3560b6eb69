//! The manifest keys that describe a source's format, and the column types that its readers share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use encoding_rs::Encoding;
use wasmill_core::column::{ColumnType, ColumnTypes};
use wasmill_core::manifest::Table;
use wasmill_core::plan::Wanted;

use super::columns::{self, Columns, TypeInference};
use super::pattern::Pattern;
use super::{Bytes, RecordReader, csv};

/// The sample of a source's files: each gives half of what is left of this, and at least one read.
const SAMPLE_BYTES: u64 = 32 << 20;
/// Sampling stops at this much text, or at this many files.
const MOST_SAMPLED: (u64, usize) = (64 << 20, 2000);

/// How records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON Lines, an array of records, or indented records one after another.
    Json,
    /// A table whose delimiter is detected.
    Csv,
    /// A table whose delimiter is expected to be a tab.
    Tsv,
    /// Plain text.
    Lines,
}

const NAMES: [(&str, Format); 5] = [
    ("jsonl", Format::Json),
    ("json", Format::Json),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("lines", Format::Lines),
];

impl Format {
    /// The format that a file's name implies. Endings such as `.gz`, `.1` and `-20240101` are looked past.
    pub fn of_file(name: &str) -> Option<Self> {
        let name = name.rsplit('/').next()?.to_ascii_lowercase();
        let (_, endings) = name.split_once('.')?;
        endings.rsplit(['.', '-', '_']).find_map(|ending| match ending {
            "jsonl" | "ndjson" | "json" => Some(Self::Json),
            "csv" | "psv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "txt" | "log" => Some(Self::Lines),
            _ => None,
        })
    }
}

/// How a source's input is read. All readers of the source share it.
#[derive(Debug, Default)]
pub struct Settings {
    /// The format that `format` or `pattern` gives.
    pub format: Option<Format>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) csv: csv::Settings,
    pub(super) pattern: Option<Pattern>,
    pub(super) columns: Columns,
    /// Whether files were sampled, in this run or in the one that was restored.
    is_sampled: AtomicBool,
}

impl ColumnTypes for Settings {
    fn plain_type(&self, name: &str) -> Option<ColumnType> {
        match self.columns.types().into_iter().find(|(known, _)| known == name)?.1? {
            columns::Type::Integer => Some(ColumnType::Integer),
            columns::Type::Number => Some(ColumnType::Decimal(None)),
            columns::Type::Boolean => Some(ColumnType::Boolean),
            _ => None,
        }
    }
}

impl Settings {
    /// Reads `format`, `encoding`, `pattern` and the keys for CSV. `implied` is the format when none is given.
    pub fn from_manifest(table: &Table<'_>, implied: Option<Format>) -> Self {
        let mut format = table.choice("format", &NAMES);
        let has_pattern = table.has("pattern");
        if has_pattern && format.replace(Format::Lines).is_some_and(|given| given != Format::Lines) {
            table.problem("format", "a `pattern` reads lines of text; leave `format` out");
        }
        let encoding = table.optional::<String>("encoding").and_then(|label| {
            let known = encoding_named(&label);
            if known.is_none() {
                let examples = "windows-1252, latin1, shift_jis, gbk or utf-16le";
                table.problem("encoding", format!("unknown encoding {label:?}; name one such as {examples}"));
            }
            known
        });
        if matches!(format.or(implied), Some(Format::Json | Format::Lines)) {
            for key in csv::KEYS.iter().filter(|key| table.has(key)) {
                table.problem(key, "it applies only to `format = \"csv\"`");
            }
            for key in columns::KEYS.iter().filter(|key| table.has(key) && !has_pattern) {
                table.problem(key, "it applies only to `format = \"csv\"` or to a `pattern`");
            }
        }
        let csv = csv::Settings::from_manifest(table);
        let columns = Columns::from_manifest(table);
        let pattern = Pattern::from_manifest(table, &columns);
        Self { format, encoding, csv, pattern, columns, is_sampled: AtomicBool::new(false) }
    }

    /// Says what the pipeline does with the fields. It is called once, before any read.
    pub fn want(&self, wanted: Wanted) {
        self.columns.want(wanted);
    }

    /// Whether an input in `format` has columns, whose types a sample settles.
    pub fn has_columns(&self, format: Format) -> bool {
        matches!(format, Format::Csv | Format::Tsv) || self.pattern.is_some()
    }

    /// Settles the columns' types from the start of each input, unless that was done or they were
    /// restored. An input that cannot be read is passed over, and left for its reader to report.
    pub fn settle(
        self: &Arc<Self>,
        inputs: impl Iterator<Item = Result<(String, Format, Bytes)>>,
    ) -> Result<()> {
        if self.is_sampled.load(Relaxed) || self.format.is_some_and(|format| !self.has_columns(format)) {
            return Ok(());
        }
        let mut inference = TypeInference::default();
        let mut sampled = 0;
        for input in inputs.take(MOST_SAMPLED.1) {
            let (name, format, bytes) = input?;
            if self.has_columns(format) {
                let mut reader = RecordReader::new(bytes, format, self.clone());
                reader.set_name(&name, 0);
                sampled += reader.sample(&mut inference, (SAMPLE_BYTES.saturating_sub(sampled) / 2).max(1));
            }
            if sampled >= MOST_SAMPLED.0 {
                break;
            }
        }
        self.columns.settle(&inference);
        self.is_sampled.store(true, Relaxed);
        Ok(())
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
    pub fn describe(&self) -> Vec<String> {
        let of_pattern = self.pattern.iter().flat_map(|pattern| pattern.types(&self.columns));
        let mut types = self.columns.types();
        let unseen: Vec<_> =
            of_pattern.filter(|(name, _)| types.iter().all(|(seen, _)| seen != name)).collect();
        types.extend(unseen);
        let line = |(name, kind): (String, Option<columns::Type>)| {
            format!("{name}: {}", kind.map_or("settled by its first values", columns::Type::name))
        };
        types.into_iter().map(line).collect()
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
    fn the_last_known_ending_gives_the_format() {
        assert_eq!(Format::of_file("in/A.CSV.gz"), Some(Format::Csv));
        assert_eq!(Format::of_file("app.log.2.zst"), Some(Format::Lines));
        assert_eq!(Format::of_file("app.log.jsonl-20240101"), Some(Format::Json));
        assert_eq!(Format::of_file("x.csv/log"), None);
    }

    #[test]
    fn encodings_are_known_by_their_usual_names() {
        for label in ["latin-1", "Latin1", "cp1252", "ISO-8859-1", "windows_1252"] {
            assert_eq!(encoding_named(label), Some(encoding_rs::WINDOWS_1252), "{label}");
        }
        assert_eq!(encoding_named("Shift-JIS"), Some(encoding_rs::SHIFT_JIS));
        assert_eq!(encoding_named("klingon"), None);
    }
}
