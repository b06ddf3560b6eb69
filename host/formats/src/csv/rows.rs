//! Turns the rows under a header into JSON objects.

use anyhow::{Result, anyhow, ensure};
use wasmill_core::limits::MAX_RECORD_BYTES;

use super::split::{Cell, Found, Splitter};
use super::{Dialect, header};
use crate::read::Settings;
use crate::read::columns::{Fault, Field, MAX_COLUMNS, TypeInference};
use crate::read::cursor::{Cursor, oversized, unpadded, utf8};

const STRAY_QUOTE: &str = "a quoted cell does not end where it should; if quotes are plain text in this input, set \
                           `quoted = false`";

/// Decodes one input's table.
#[derive(Default)]
pub struct Rows {
    /// Empty until the first row under a header.
    fields: Vec<Field>,
    /// Which of the fields have no name in the header. Those are left out where they are empty.
    unnamed: Vec<bool>,
    cells: Vec<Cell>,
}

impl Rows {
    /// Decodes the whole rows at the cursor. With `has_bare_quotes`, no cell is taken as quoted.
    pub fn decode(
        &mut self,
        settings: &Settings,
        (dialect, has_bare_quotes): (&mut Dialect, bool),
        cursor: &mut Cursor<'_>,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        let quotes = settings.csv.quotes(dialect.delimiter, has_bare_quotes);
        let splitter = Splitter { delimiter: dialect.delimiter, newline: cursor.newline, quotes };
        while cursor.has_room() && cursor.finish_skipping() && !cursor.text.is_empty() {
            let origin = cursor.origin;
            let start = cursor.text;
            let text = unpadded(cursor.text);
            let is_named = settings.csv.header.is_some();
            if origin.position < dialect.header_line + u64::from(is_named) {
                let end = memchr::memchr(cursor.newline, cursor.text);
                cursor.take(end.map_or(0, |end| end + 1));
                cursor.skipping = end.is_none();
                continue;
            }
            let has_header = is_named || dialect.header.is_some();
            let bounded = &text[..text.len().min(MAX_RECORD_BYTES + 1)];
            let length =
                match splitter.split(bounded, cursor.ended && bounded.len() == text.len(), &mut self.cells) {
                    Found::Row(length) => length,
                    Found::Part if start.len() <= MAX_RECORD_BYTES => break,
                    // Only the first line is given up, since the rows after a stray quote are sound.
                    Found::Part | Found::StrayQuote => match memchr::memchr(cursor.newline, bounded) {
                        None if start.len() > MAX_RECORD_BYTES => {
                            ensure!(has_header, "the header on line {}: {}", origin.position, oversized());
                            cursor.refuse_oversized(text, origin);
                            cursor.skipping = true;
                            continue;
                        }
                        None if !cursor.ended => break,
                        end => {
                            ensure!(has_header, "line {}: {STRAY_QUOTE}", origin.position);
                            let end = end.map_or(text.len(), |end| end + 1);
                            cursor.take(cursor.text.len() - text.len() + end);
                            cursor.refuse(text[..end].trim_ascii_end(), origin, STRAY_QUOTE);
                            continue;
                        }
                    },
                };
            cursor.take(cursor.text.len() - text.len() + length);
            if self.cells.iter().all(|cell| cell.is_empty()) {
                continue;
            }
            let row = utf8(&text[..length]);
            if !has_header
                || row.as_ref().map_or(Ok(false), |row| self.is_header(row, dialect, origin.position))?
            {
                let row = row.map_err(|cause| anyhow!("the header on line {}: {cause}", origin.position))?;
                ensure!(self.cells.len() <= MAX_COLUMNS, "the header has more than {MAX_COLUMNS} columns");
                let names = Some(self.cells.iter().map(|cell| cell.text(row).into_owned()).collect());
                if dialect.header != names {
                    dialect.header = names;
                    self.fields.clear();
                }
                continue;
            }
            if self.fields.is_empty() {
                let names = settings.csv.header.as_deref().or(dialect.header.as_deref()).unwrap_or_default();
                self.fields = header::fields(names, &settings.columns)?;
                self.unnamed = names.iter().map(|name| name.trim().is_empty()).collect();
            }
            let raw = text[..length].strip_suffix(&[cursor.newline]).unwrap_or(&text[..length]);
            let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
            let inference = cursor.inference.as_deref_mut();
            let written =
                row.map_err(Fault::Bad).and_then(|row| self.write(row, settings, dialect, inference, record));
            cursor.conclude(written, record, raw, (start, origin));
        }

        if let Some(line) = settings.csv.header_line.filter(|_| cursor.ended && cursor.text.is_empty()) {
            ensure!(cursor.origin.position >= line, "it ends before `header_line`, which is {line}");
        }
        Ok(())
    }

    /// Exports that were joined end to end have a header at each seam.
    #[inline]
    fn is_header(&self, row: &str, dialect: &Dialect, line: u64) -> Result<bool> {
        let Some(names @ [first, second, ..]) = dialect.header.as_deref() else { return Ok(false) };
        let has = |name: &String| {
            let is_name = |cell: &Cell| cell.bytes(row.as_bytes()).eq_ignore_ascii_case(name.as_bytes());
            !name.is_empty() && self.cells.iter().any(is_name)
        };
        if !(has(first) || has(second)) {
            return Ok(false);
        }
        header::comes_again(names, &self.cells.iter().map(|cell| cell.text(row)).collect::<Vec<_>>(), line)
    }

    fn write(
        &mut self,
        row: &str,
        settings: &Settings,
        dialect: &Dialect,
        mut inference: Option<&mut TypeInference>,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let shared = self.fields.len().min(self.cells.len());
        // A delimiter at the end of a line, on either side, adds no column.
        if self.unnamed[shared..].contains(&false)
            || self.cells[shared..].iter().any(|cell| !cell.is_empty())
            || self.cells.len() > MAX_COLUMNS
        {
            return Err(Fault::Bad(format!(
                "the number of cells is {}, but the header has {}; if the table is misread, set `delimiter` (now {:?}), \
                 `quoted` or `header_line`",
                self.cells.len(),
                self.fields.len(),
                char::from(dialect.delimiter)
            )));
        }
        out.clear();
        for ((field, &is_unnamed), cell) in self.fields.iter_mut().zip(&self.unnamed).zip(&self.cells) {
            if !(is_unnamed && cell.is_empty()) {
                let reading = (&settings.columns, dialect.marks);
                field.write(Some(&cell.text(row)), reading, inference.as_deref_mut(), out)?;
            }
        }
        out.push(b'}');
        Ok(())
    }
}
