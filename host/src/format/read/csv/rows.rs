//! Turns the rows under a header into JSON objects.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::cell::write_value;
use super::split::{Cell, Found, MAX_CELLS, Splitter};
use super::{Dialect, letters};
use crate::format::column::ColumnType;
use crate::format::read::Settings;
use crate::format::read::cursor::{Cursor, MARK, oversized, utf8};
use crate::json;
use crate::limits::MAX_RECORD_BYTES;
use crate::log::{alternatives, excerpt};

const STRAY_QUOTE: &str = "a quoted cell does not end where it should; if quotes are plain text in this input, set \
                           `quoted = false`";

struct Field {
    name: String,
    /// The name as JSON, and a colon.
    label: Vec<u8>,
    kind: ColumnType,
    /// A column with no name is left out where it is empty.
    is_unnamed: bool,
}

/// Decodes one input's table.
pub struct Rows {
    settings: Arc<Settings>,
    wanted: Arc<[String]>,
    /// Empty until the header is known.
    fields: Vec<Field>,
    cells: Vec<Cell>,
}

impl Rows {
    /// `wanted` are the spellings that the pipeline uses for columns.
    pub fn new(settings: Arc<Settings>, wanted: Arc<[String]>) -> Self {
        Self { settings, wanted, fields: Vec::new(), cells: Vec::new() }
    }

    /// Decodes the whole rows at the cursor.
    pub fn decode(
        &mut self,
        dialect: &mut Dialect,
        cursor: &mut Cursor<'_>,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        let quoted = self.settings.csv.quoted.unwrap_or(true);
        let splitter = Splitter { delimiter: dialect.delimiter, newline: cursor.newline, quoted };
        while cursor.has_room() && cursor.finish_skipping() && !cursor.text.is_empty() {
            let origin = cursor.origin;
            let text = cursor.text.strip_prefix(MARK).unwrap_or(cursor.text);
            let is_named = self.settings.csv.header.is_some();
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
                    Found::Part if text.len() <= MAX_RECORD_BYTES => break,
                    // Only the first line is given up, since the rows after a stray quote are sound.
                    Found::Part | Found::StrayQuote => match memchr::memchr(cursor.newline, bounded) {
                        None if text.len() > MAX_RECORD_BYTES => {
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
            if !has_header {
                let row = row.map_err(|cause| anyhow!("the header on line {}: {cause}", origin.position))?;
                ensure!(self.cells.len() <= MAX_CELLS, "the header has more than {MAX_CELLS} columns");
                dialect.header = Some(self.cells.iter().map(|cell| cell.text(row).into_owned()).collect());
                continue;
            }
            if self.fields.is_empty() {
                self.name_fields(dialect)?;
            }
            let raw = text[..length].strip_suffix(&[cursor.newline]).unwrap_or(&text[..length]);
            let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
            match row {
                Ok(row) if self.repeats_header(row, dialect) => {}
                row => match row.and_then(|row| self.write_record(row, dialect, record)) {
                    Ok(()) => cursor.emit(record, raw, origin),
                    Err(cause) => cursor.refuse(raw, origin, cause),
                },
            }
        }

        if let Some(line) = self.settings.csv.header_line.filter(|_| cursor.ended && cursor.text.is_empty()) {
            ensure!(cursor.origin.position >= line, "it ends before `header_line`, which is {line}");
        }
        Ok(())
    }

    /// Exports that were joined end to end have the header again at each seam.
    fn repeats_header(&self, row: &str, dialect: &Dialect) -> bool {
        dialect.header.as_ref().is_some_and(|header| {
            header.len() > 1
                && header.len() == self.cells.len()
                && header
                    .iter()
                    .zip(&self.cells)
                    .all(|(name, cell)| name.as_bytes() == cell.bytes(row.as_bytes()))
        })
    }

    fn name_fields(&mut self, dialect: &Dialect) -> Result<()> {
        let csv = &self.settings.csv;
        let header = csv.header.as_ref().or(dialect.header.as_ref()).map_or(&[][..], Vec::as_slice);
        let mut names: Vec<_> = header.iter().map(|name| name.trim().to_owned()).collect();
        let wanted: Vec<_> =
            self.wanted.iter().chain(csv.columns.iter().map(|column| &column.name)).collect();
        let is_spelling =
            |name: &str, other: &str| !letters(name).is_empty() && letters(name) == letters(other);
        for &spelling in &wanted {
            if !names.contains(spelling)
                && let Some(name) =
                    names.iter_mut().find(|name| !wanted.contains(&&**name) && is_spelling(name, spelling))
            {
                name.clone_from(spelling);
            }
        }
        let mut taken = HashSet::new();
        for (index, name) in names.iter().enumerate() {
            let base = if name.is_empty() { format!("column_{}", index + 1) } else { name.clone() };
            let mut unique = base;
            while !taken.insert(unique.clone()) {
                unique = format!("{unique}_{}", index + 1);
            }
            let declared = csv.columns.iter().find(|column| column.name == unique);
            let declared = declared.or_else(|| {
                csv.columns
                    .iter()
                    .find(|column| !names.contains(&column.name) && is_spelling(&column.name, &unique))
            });
            let label = json::label(&unique);
            let kind = declared.map_or(ColumnType::Any, |column| column.kind);
            self.fields.push(Field { name: unique, label, kind, is_unnamed: name.is_empty() });
        }
        for column in &csv.columns {
            if !self
                .fields
                .iter()
                .any(|field| field.name == column.name || is_spelling(&field.name, &column.name))
            {
                let hint = excerpt(alternatives(&column.name, &names).as_bytes());
                bail!("`columns` names `{}`, which is not in the header{hint}", column.name);
            }
        }
        Ok(())
    }

    fn write_record(&self, row: &str, dialect: &Dialect, out: &mut Vec<u8>) -> Result<(), String> {
        let shared = self.fields.len().min(self.cells.len());
        // A delimiter at the end of a line, on either side, adds no column.
        if self.fields[shared..].iter().any(|field| !field.is_unnamed)
            || self.cells[shared..].iter().any(|cell| !cell.is_empty())
            || self.cells.len() > MAX_CELLS
        {
            return Err(format!(
                "the number of cells is {}, but the header has {}; if the table is misread, set `delimiter` (now {:?}) or \
                 `header_line`",
                self.cells.len(),
                self.fields.len(),
                char::from(dialect.delimiter)
            ));
        }
        out.clear();
        for (field, cell) in self.fields.iter().zip(&self.cells) {
            if !(field.is_unnamed && cell.is_empty()) {
                out.push(if out.is_empty() { b'{' } else { b',' });
                out.extend_from_slice(&field.label);
                write_value(
                    &cell.text(row),
                    field.kind,
                    dialect.marks,
                    self.settings.csv.null.as_deref(),
                    out,
                )
                .map_err(|cause| format!("column `{}`: {cause}", excerpt(field.name.as_bytes())))?;
            }
        }
        out.push(b'}');
        Ok(())
    }
}
