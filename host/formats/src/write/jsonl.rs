//! JSON Lines.

use anyhow::Result;
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::Scanner;
use wasmill_core::retraction;

use super::Encoder;

/// Writes records as lines of JSON. A guest may emit any bytes, so each is checked.
pub struct JsonLines(Scanner);

impl Default for JsonLines {
    fn default() -> Self {
        Self(Scanner::new::<&str>(&[]))
    }
}

impl JsonLines {
    /// Appends `row` and a newline, or says why it is not JSON. A retraction gains `"_retract":true`.
    #[inline]
    pub fn write(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        self.0.scan(row.value).map_err(|error| error.to_string())?;
        let start = out.len();
        let record = row.value.trim_ascii();
        if row.header.kind == RowKind::Retract {
            retraction::write_marked(record, out)?;
        } else {
            out.extend_from_slice(record);
        }
        // In valid JSON a line break can only be space between two tokens.
        if memchr::memchr2(b'\n', b'\r', record).is_some() {
            out[start..]
                .iter_mut()
                .filter(|byte| matches!(byte, b'\n' | b'\r'))
                .for_each(|byte| *byte = b' ');
        }
        out.push(b'\n');
        Ok(())
    }
}

/// Staged lines are already in this format.
pub struct File;

impl Encoder for File {
    fn encode(&mut self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::batch::{Batch, Header, Origin};

    use super::*;

    fn line(kind: RowKind, value: &[u8]) -> Result<String, String> {
        let mut batch = Batch::default();
        let mut out = Vec::new();
        batch.push(Header { kind, ..Header::new(Origin::NONE) }, value);
        let written = JsonLines::default().write(batch.row(0), &mut out);
        assert_eq!(written.is_err(), out.is_empty());
        written.map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn a_record_is_one_line_of_json_or_nothing() {
        assert_eq!(line(RowKind::Insert, b"{\r\n\"a\":\"\\n\"}\n").unwrap(), "{  \"a\":\"\\n\"}\n");
        for value in [&b"{\"a\":\"\n\"}"[..], b"{}\n{}", b"", b"\xff", b"plain text"] {
            assert!(line(RowKind::Insert, value).is_err());
        }
    }

    #[test]
    fn a_retraction_is_marked() {
        assert_eq!(line(RowKind::Retract, b"{\"a\":1}").unwrap(), "{\"_retract\":true,\"a\":1}\n");
        assert_eq!(line(RowKind::Retract, b"{ }").unwrap(), "{\"_retract\":true}\n");
    }
}
