//! Tables in delimited text, where a row is a record whose fields the header names.

mod cell;
mod detect;
mod number;
mod rows;
mod split;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use detect::{Sample, detect};
pub use rows::Rows;

use crate::format::column::Column;
use crate::manifest::{Positive, Table, Value};

/// The keys of a source that concern CSV alone.
pub const KEYS: [&str; 7] = ["delimiter", "quoted", "decimal", "header", "header_line", "null", "columns"];

/// What the manifest says of a table. What it leaves out is detected.
#[derive(Debug, Default)]
pub struct Settings {
    delimiter: Option<u8>,
    quoted: Option<bool>,
    decimal: Option<u8>,
    /// The columns' names, in place of any in the input.
    header: Option<Vec<String>>,
    header_line: Option<u64>,
    null: Option<Vec<String>>,
    columns: Vec<Column>,
    /// A source may have thousands of files that are all alike.
    warned_of_header: OnceLock<()>,
    warned_of_commas: OnceLock<()>,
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
        let no_nulls =
            matches!(table.item("null").map(|item| &item.value), Some(Value::List(list)) if list.is_empty());
        Self {
            delimiter,
            quoted: table.optional("quoted"),
            decimal: table.choice("decimal", &[(".", b'.'), (",", b',')]),
            header,
            header_line: table.optional("header_line").map(|Positive::<usize>(line)| line as u64),
            null: if no_nulls { Some(Vec::new()) } else { table.optional("null") },
            columns: Column::declared(table),
            ..Self::default()
        }
    }
}

/// How one input writes its table. Checkpoints store it, so that it is detected only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    delimiter: u8,
    marks: number::Marks,
    /// The line of the header, or 0 if there is none. What comes before it is passed over.
    header_line: u64,
    /// The header's cells, once they were read.
    header: Option<Vec<String>>,
}

/// A name without its case, spaces and punctuation.
fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
