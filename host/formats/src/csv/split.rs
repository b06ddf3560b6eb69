//! Cuts a row into cells.
//!
//! `csv-core` and `simd-csv` read on past a quote that is out of place, and so take later rows into a cell in
//! silence. This reports it, and lets the caller go on with the next line.

use std::borrow::Cow;

use wasmill_core::json::{each_stop, plain_length};

use crate::read::columns::MAX_COLUMNS;

/// Where a cell's text lies in its row, without its quotes or the spaces around it.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    start: usize,
    end: usize,
    /// Whether it has quotes inside, each written twice.
    doubled: bool,
    /// Whether it has nothing that a JSON string must escape.
    is_plain: bool,
}

impl Cell {
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Its text in a `row` that is UTF-8.
    #[inline]
    pub fn text(self, row: &[u8]) -> Cow<'_, str> {
        let text = str::from_utf8(self.bytes(row)).unwrap_or_default();
        if self.doubled { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    /// Whether it may have a line's end inside.
    #[inline]
    pub fn may_span_lines(self) -> bool {
        !self.is_plain
    }

    /// All of `text` from the cell on, and the cell's length, if a JSON string can hold it as it stands.
    #[inline]
    pub fn plain(self, text: &[u8]) -> Option<(&[u8], usize)> {
        self.is_plain.then(|| (&text[self.start..], self.end - self.start))
    }

    /// Whether it starts with a quote that does not enclose it.
    pub fn has_bare_quote(self, row: &[u8]) -> bool {
        !self.doubled && self.bytes(row).starts_with(b"\"")
    }

    /// Whether it has the length and, but for its case, the first byte of `name`. It takes no branch.
    #[inline]
    pub fn resembles(self, row: &[u8], name: &str) -> bool {
        let initial = |text: &[u8]| text.first().map_or(0, |first| first | 0x20);
        (self.end - self.start == name.len()) & (initial(&row[self.start..]) == initial(name.as_bytes()))
    }

    #[inline]
    pub fn bytes(self, row: &[u8]) -> &[u8] {
        &row[self.start..self.end]
    }
}

/// What stands at the start of some text.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    /// A row of this length, its line's end included.
    Row(usize),
    /// A row that may go on.
    Part,
    /// A quoted cell that does not end as it should.
    StrayQuote,
}

/// What a quote at the start of a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quotes {
    /// It opens a quoted cell.
    Enclose,
    /// Nothing.
    Text,
    /// It is text unless the cell closes as it should, and takes in no other row. Spreadsheets quote
    /// the cells of tab-separated files, and most other programs do not.
    Either,
}

/// The bytes that give a table its shape.
#[derive(Clone, Copy, Debug)]
pub struct Splitter {
    pub delimiter: u8,
    pub newline: u8,
    pub quotes: Quotes,
}

impl Splitter {
    /// Puts the cells of the first row of `text` in `cells`. With `ended`, nothing follows `text`.
    pub fn split(self, text: &[u8], ended: bool, cells: &mut Vec<Cell>) -> Found {
        let is_stop = |byte: u8| byte == self.delimiter || byte == self.newline;
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r') && !is_stop(**byte);
        let skip_space = |at: usize| at + text[at..].iter().take_while(is_space).count();
        cells.clear();
        let mut at = 0;
        loop {
            // Most cells are plain text with no space around it, up to a delimiter or the line's end.
            let rest = at;
            let mut is_whole = false;
            each_stop(&text[rest..], self.delimiter, |offset| {
                let end = rest + offset;
                let is_bare = at == end || (text[at] != b' ' && text[end - 1] != b' ');
                let is_plain = is_bare && is_stop(text[end]) && cells.len() <= MAX_COLUMNS;
                if is_plain {
                    cells.push(Cell { start: at, end, doubled: false, is_plain });
                    at = end + 1;
                    is_whole = text[end] == self.newline;
                }
                is_plain && !is_whole
            });
            if is_whole {
                return Found::Row(at);
            }
            let start = skip_space(at);
            let mut quoted = None;
            if text.get(start) == Some(&b'"') && self.quotes != Quotes::Text {
                quoted = quoted_cell(text, start + 1);
                let inside = &text[start..quoted.map_or(text.len(), |cell| cell.end)];
                let closes =
                    |cell: Cell| text.get(skip_space(cell.end + 1)).is_none_or(|&byte| is_stop(byte));
                let has = |byte| memchr::memchr(byte, inside).is_some();
                if self.quotes == Quotes::Either
                    && (!quoted.map_or(!ended, closes) || (has(self.newline) && has(self.delimiter)))
                {
                    quoted = None;
                } else if quoted.is_none() {
                    return if ended { Found::StrayQuote } else { Found::Part };
                }
            }
            let cell = if let Some(cell) = quoted {
                at = skip_space(cell.end + 1);
                cell
            } else {
                let plain_end = start + plain_length(&text[start..], self.delimiter);
                at = plain_end + text[plain_end..].iter().take_while(|byte| !is_stop(**byte)).count();
                let end = at - text[start..at].iter().rev().take_while(is_space).count();
                Cell { start, end, doubled: false, is_plain: end <= plain_end }
            };
            // Cells past the limit are left out, and the row then fits no header.
            if cells.len() <= MAX_COLUMNS {
                cells.push(cell);
            }
            match text.get(at) {
                Some(&byte) if byte == self.delimiter => at += 1,
                Some(&byte) if byte == self.newline => return Found::Row(at + 1),
                Some(_) => return Found::StrayQuote,
                None if ended => return Found::Row(at),
                None => return Found::Part,
            }
        }
    }
}

fn quoted_cell(text: &[u8], start: usize) -> Option<Cell> {
    let plain_end = start + plain_length(&text[start..], b'"');
    let mut at = plain_end;
    let mut doubled = false;
    loop {
        let end = if text.get(at) == Some(&b'"') { at } else { at + memchr::memchr(b'"', &text[at..])? };
        if text.get(end + 1) != Some(&b'"') {
            return Some(Cell { start, end, doubled, is_plain: end == plain_end });
        }
        doubled = true;
        at = end + 2;
    }
}
