//! Writes CSV, which by default is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use wasmill_core::batch::Row;
use wasmill_core::column::ColumnType;
use wasmill_core::json::{Json, members};
use wasmill_core::message::excerpt;
use wasmill_core::warn;

use crate::write::cells::{Cells, check_width};
use crate::write::number::Number;
use crate::write::rows::RowStager;
use crate::write::schema::{DataType, Fields, Misfit, entry};
use crate::write::{Encoder, FileEncoder, Settings, lines};

pub struct Writer {
    sink: String,
    rows: RowStager,
    /// Those declared, or else the fields seen so far.
    columns: Fields<ColumnType>,
    delimiter: u8,
    escapes_formulas: bool,
    /// How many columns the first file has.
    first_width: Option<usize>,
    has_warned: bool,
}

impl Writer {
    pub fn new(settings: &Settings, delimiter: u8) -> Self {
        Self {
            sink: settings.sink.clone(),
            rows: RowStager::new(settings, [].iter()),
            columns: settings.columns.iter().map(|column| (column.name.clone(), column.kind)).collect(),
            delimiter,
            escapes_formulas: settings.escapes_formulas,
            first_width: None,
            has_warned: false,
        }
    }
}

impl Encoder for Writer {
    /// A message is one row, with no header and no line end.
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        let mut record = Vec::new();
        self.stage(row, &mut record)?;
        let cells = self.rows.declared.as_mut().ok_or("a message of CSV needs `columns`")?;
        let mut message = Vec::with_capacity(record.len());
        write_row(cells, &record, self.delimiter, self.escapes_formulas, &mut message);
        Ok(message.into())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let columns = &mut self.columns;
        // A cell keeps a time as it was written.
        self.rows.stage(row, staged, false, |record, declared| {
            if let Some(cells) = declared {
                let check = |name: &str, value: &[u8]| check(columns[name], value);
                return cells.try_each(record, check).map_err(Misfit::with_advice);
            }
            let known = columns.len();
            _ = members(record, |name, _| _ = entry(columns, &name, || ColumnType::Any));
            check_width(columns.len()).inspect_err(|_| columns.truncate(known))
        })
    }

    fn version(&self) -> usize {
        self.columns.len()
    }

    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        let Self { delimiter, escapes_formulas, ref sink, .. } = *self;
        let width = self.columns.len();
        if *self.first_width.get_or_insert(width) != width && !std::mem::replace(&mut self.has_warned, true) {
            warn!(
                "sink `{sink}`: later records needed other columns than the first, so its files differ; `columns` fixes them"
            );
        }
        let mut out = Vec::new();
        for (number, name) in self.columns.keys().enumerate() {
            out.extend((number > 0).then_some(delimiter));
            write_text(name, escapes_formulas, &mut out);
        }
        out.push(b'\n');
        let cells = Cells::new(self.columns.keys().cloned().collect(), self.rows.declared.is_some());
        Ok(Box::new(File { cells, delimiter, escapes_formulas, out }))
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

struct File {
    cells: Cells,
    delimiter: u8,
    escapes_formulas: bool,
    /// The bytes being made. At first, the header.
    out: Vec<u8>,
}

impl FileEncoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        for record in lines(staged) {
            write_row(&mut self.cells, record, self.delimiter, self.escapes_formulas, &mut self.out);
            self.out.push(b'\n');
        }
        *staged = std::mem::take(&mut self.out);
        Ok(())
    }
}

fn write_row(cells: &mut Cells, record: &[u8], delimiter: u8, escapes_formulas: bool, out: &mut Vec<u8>) {
    let start = out.len();
    for (number, (_, value)) in cells.split(record).enumerate() {
        out.extend((number > 0).then_some(delimiter));
        match value {
            Some(text @ [b'"' | b'{' | b'[', ..]) => match Json::parse(text) {
                Json::Text(text) => write_text(&text, escapes_formulas, out),
                _ => write_text(&String::from_utf8_lossy(text), false, out),
            },
            _ => out.extend_from_slice(value.unwrap_or_default()),
        }
    }
    // Readers pass over a blank line.
    if out.len() == start {
        out.extend_from_slice(b"\"\"");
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
    let is_special = |byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n');
    let needs_quotes = text.is_empty() || text.bytes().any(is_special) || text.trim() != text;
    out.extend(needs_quotes.then_some(b'"'));
    out.extend((escapes_formulas && is_formula(text)).then_some(b'\''));
    if !needs_quotes {
        return out.extend_from_slice(text.as_bytes());
    }
    for (index, piece) in text.split('"').enumerate() {
        out.extend_from_slice(if index > 0 { b"\"\"" } else { b"" });
        out.extend_from_slice(piece.as_bytes());
    }
    out.push(b'"');
}
