//! Tables in delimited text, where a row is a record whose fields the header names.

mod detect;
mod header;
mod rows;
mod split;
mod write;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};


use wasmill_core::manifest::{Positive, Table, Value};

use self::rows::Rows;
use self::split::Quotes;
use self::write::Writer;
use crate::format::{ANY_FRAMING, Content, DecodingFormat, EncodingFormat, Format};
use crate::read::columns::Marks;

pub static CSV: Format = Format { names: &["csv"], read: Some(&READ), write: Some(&WRITE), limits: "" };
pub static TSV: Format = Format { names: &["tsv"], read: Some(&READ_TABS), write: Some(&WRITE_TABS), limits: "" };

pub static READ: DecodingFormat = DecodingFormat {
    content: Content::Cells,
    framings: ANY_FRAMING,
    endings: &["csv", "psv"],
    decoder: |_| Box::new(Rows::new(b',')),
};
pub static READ_TABS: DecodingFormat = DecodingFormat { endings: &["tsv", "tab"], decoder: |_| Box::new(Rows::new(b'\t')), ..READ };

static WRITE: EncodingFormat = EncodingFormat {
    content: Content::Cells,
    extension: "csv",
    framings: ANY_FRAMING,
    encoder: |settings, _| Box::new(Writer::new(settings, b',')),
};
static WRITE_TABS: EncodingFormat = EncodingFormat { extension: "tsv", encoder: |settings, _| Box::new(Writer::new(settings, b'\t')), ..WRITE };

/// The keys of a source that concern CSV alone.
pub const KEYS: [&str; 4] = ["delimiter", "quoted", "header", "header_line"];

/// What the manifest says of a table. What it leaves out is detected.
#[derive(Debug, Default)]
pub struct Settings {
    delimiter: Option<u8>,
    quoted: Option<bool>,
    /// The columns' names, in place of any in the input.
    header: Option<Vec<String>>,
    header_line: Option<u64>,
    /// A source may have thousands of files that are all alike.
    told_of_title: OnceLock<()>,
    warned_of_header: OnceLock<()>,
}

impl Settings {
    pub fn from_manifest(table: &Table<'_>) -> Self {
        let delimiter = table.optional::<String>("delimiter").and_then(|text| match text.as_bytes() {
            b"\\t" | b"tab" => Some(b'\t'),
            [byte] if !b"\"\r\n".contains(byte) => Some(*byte),
            _ => {
                table.problem("delimiter", "expected one ASCII character, such as \";\" or \"\\t\"");
                None
            }
        });
        let header = match table.item("header").map(|item| &item.value) {
            None | Some(Value::List(_)) => table.optional("header"),
            Some(_) => {
                table.problem(
                    "header",
                    "expected the names for a table that has none, such as [\"id\", \"price\"]",
                );
                None
            }
        };
        Self {
            delimiter,
            quoted: table.optional("quoted"),
            header,
            header_line: table.optional("header_line").map(|Positive::<usize>(line)| line as u64),
            ..Self::default()
        }
    }

    /// What quotes mean in a table with this delimiter. `are_text` is what its first rows show.
    fn quotes(&self, delimiter: u8, are_text: bool) -> Quotes {
        match self.quoted {
            Some(true) => Quotes::Enclose,
            Some(false) => Quotes::Text,
            None if are_text => Quotes::Text,
            None if delimiter == b'\t' => Quotes::Either,
            None => Quotes::Enclose,
        }
    }
}

/// How one input writes its table. Checkpoints store it, so that it is detected only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    delimiter: u8,
    marks: Marks,
    /// The line of the first header, or 0 if there is none. What comes before it is passed over.
    header_line: u64,
    /// The cells of the last header that was read.
    header: Option<Vec<String>>,
}
