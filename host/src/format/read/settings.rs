//! The keys that say how a source's input is written.

use encoding_rs::Encoding;

use super::csv;
use crate::manifest::Table;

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

/// What the manifest says of a source's input.
#[derive(Debug, Default)]
pub struct Settings {
    /// The value of `format`.
    pub format: Option<Format>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) csv: csv::Settings,
}

impl Settings {
    /// Reads `format`, `encoding` and the keys for CSV. `implied` is the format when none is given.
    pub fn from_manifest(table: &Table<'_>, implied: Option<Format>) -> Self {
        let format = table.choice("format", &NAMES);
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
        }
        Self { format, encoding, csv: csv::Settings::from_manifest(table) }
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
