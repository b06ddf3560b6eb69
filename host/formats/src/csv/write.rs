//! CSV, which by default is safe to open in a spreadsheet.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use wasmill_core::column::ColumnType;
use wasmill_core::json::{Json, members};
use wasmill_core::message::excerpt;
use wasmill_core::warn;

use super::cells::{Cells, check_width};
use super::number::Number;
use super::schema::{DataType, Fields, Misfit};
use super::{Encoder, Settings, lines};

/// The columns that one writer's records need: those declared, or else the fields seen so far.
pub struct Header {
    sink: String,
    columns: Fields<ColumnType>,
    has_paths: bool,
    escapes_formulas: bool,
    /// How many columns the first file has.
    first_width: Option<usize>,
    has_warned: bool,
}

impl Header {
    pub fn new(settings: &Settings) -> Self {
        let columns =
            Vec::from_iter(settings.columns.iter().map(|column| (column.name.clone(), column.kind)));
        Self {
            sink: settings.sink.clone(),
            has_paths: !columns.is_empty(),
            columns: columns.into(),
            escapes_formulas: settings.escapes_formulas,
            first_width: None,
            has_warned: false,
        }
    }

    /// How many columns there are. It only rises.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Makes room for a JSON object, or says why there is none and changes nothing.
    pub fn admit(&mut self, record: &[u8], declared: Option<&mut Cells>) -> Result<(), String> {
        if let Some(cells) = declared {
            let check = |name: &str, value: &[u8]| {
                self.columns.named(name).map_or(Ok(()), |&kind| check(kind, value))
            };
            return cells.try_each(record, check).map_err(Misfit::with_advice);
        }
        let known = self.width();
        _ = members(record, |name, _| _ = self.columns.entry(&name, || ColumnType::Any));
        check_width(self.width()).inspect_err(|_| self.columns.truncate(known))
    }

    /// Starts a file with the present columns.
    pub fn start_file(&mut self) -> File {
        let width = self.width();
        if *self.first_width.get_or_insert(width) != width && !std::mem::replace(&mut self.has_warned, true) {
            warn!(
                "sink `{}`: later records needed other columns than the first, so its files differ; `columns` fixes them",
                self.sink
            );
        }
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        let mut out = Vec::new();
        for (number, name) in names.iter().enumerate() {
            out.extend((number > 0).then_some(b','));
            write_text(name, self.escapes_formulas, &mut out);
        }
        out.push(b'\n');
        File { cells: Cells::new(names, self.has_paths), escapes_formulas: self.escapes_formulas, out }
    }
}

/// Holds a value to its declared type. A cell keeps all the digits of any number.
fn check(kind: ColumnType, value: &[u8]) -> Result<(), Misfit> {
    match kind {
        ColumnType::Number | ColumnType::Decimal(None) => Number::parse(value)
            .map(drop)
            .ok_or_else(|| Misfit::new(format!("is a number and cannot hold {}", excerpt(value)))),
        kind => DataType::declared(kind).map_or(Ok(()), |kind| kind.check(value)),
    }
}

pub struct File {
    cells: Cells,
    escapes_formulas: bool,
    /// The bytes being made. At first, the header.
    out: Vec<u8>,
}

impl Encoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut out = std::mem::take(&mut self.out);
        for record in lines(staged) {
            let start = out.len();
            for (number, (_, value)) in self.cells.split(record).enumerate() {
                out.extend((number > 0).then_some(b','));
                match value {
                    Some(text @ [b'"' | b'{' | b'[', ..]) => match Json::parse(text) {
                        Json::Text(text) => write_text(&text, self.escapes_formulas, &mut out),
                        _ => write_text(&String::from_utf8_lossy(text), false, &mut out),
                    },
                    _ => out.extend_from_slice(value.unwrap_or_default()),
                }
            }
            // Readers pass over a blank line.
            out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
        }
        *staged = out;
        Ok(())
    }
}

/// Whether a spreadsheet may run `text`. A sign that only a number follows is harmless.
fn is_formula(text: &str) -> bool {
    static SIGNED_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+＋－][.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?$").expect("the pattern is valid")
    });
    text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && !SIGNED_NUMBER.is_match(text.trim()))
}

fn write_text(text: &str, escapes_formulas: bool, out: &mut Vec<u8>) {
    // Spreadsheets in many countries split at semicolons or tabs too.
    let needs_quotes =
        text.is_empty() || text.contains([',', ';', '\t', '"', '\r', '\n']) || text.trim() != text;
    out.extend(needs_quotes.then_some(b'"'));
    out.extend((escapes_formulas && is_formula(text)).then_some(b'\''));
    for (index, piece) in text.split('"').enumerate() {
        out.extend_from_slice(if index > 0 { b"\"\"" } else { b"" });
        out.extend_from_slice(piece.as_bytes());
    }
    out.extend(needs_quotes.then_some(b'"'));
}
