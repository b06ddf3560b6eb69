//! CSV that is safe to open in a spreadsheet.

use anyhow::Result;

use super::schema::Cells;
use super::{Encoder, lines};
use crate::json::Json;

pub struct File {
    cells: Cells,
    /// The bytes being made. At first, the header.
    out: Vec<u8>,
}

impl File {
    pub fn new(cells: Cells) -> Self {
        let mut out = Vec::new();
        for (number, column) in cells.columns.iter().enumerate() {
            out.extend((number > 0).then_some(b','));
            write_text(&column.name, &mut out);
        }
        out.push(b'\n');
        Self { cells, out }
    }
}

impl Encoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut out = std::mem::take(&mut self.out);
        for record in lines(staged) {
            let start = out.len();
            self.cells.split(record, |number, _, value| {
                out.extend((number > 0).then_some(b','));
                match value {
                    Some(text @ [b'"' | b'{' | b'[', ..]) => match Json::parse(text) {
                        Json::Text(text) => write_text(&text, &mut out),
                        _ => write_text(&String::from_utf8_lossy(text), &mut out),
                    },
                    _ => out.extend_from_slice(value.unwrap_or_default()),
                }
            });
            // Readers pass over a blank line.
            out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
        }
        *staged = out;
        Ok(())
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // Spreadsheets in many countries split at semicolons or tabs too.
    let needs_quotes =
        text.is_empty() || text.contains([',', ';', '\t', '"', '\r', '\n']) || text.trim() != text;
    out.extend(needs_quotes.then_some(b'"'));
    out.extend(is_formula.then_some(b'\''));
    for (index, piece) in text.split('"').enumerate() {
        out.extend_from_slice(if index > 0 { b"\"\"" } else { b"" });
        out.extend_from_slice(piece.as_bytes());
    }
    out.extend(needs_quotes.then_some(b'"'));
}
