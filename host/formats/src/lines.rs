//! Lines of text, each the record `{"line": "…"}`, and raw lines, which are records as they stand.

use std::borrow::Cow;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::{Json, Scanner, write_string};

use crate::format::{ANY_FRAMING, Content, Format};
use crate::pattern::Entries;
use crate::read::cursor::{Cursor, utf8};
use crate::read::{Decoder, Emit, Layout, Message, Sample};
use crate::write::Encoder;

/// Lines of text. A source's `pattern` cuts them into fields.
pub static LINES: Format = Format {
    names: &["lines", "text"],
    endings: &["txt", "log"],
    extension: "txt",
    content: Content::Text,
    read: Some((ANY_FRAMING, |settings| match &settings.pattern {
        Some(pattern) => Box::new(Entries::new(pattern.clone(), &settings.columns)),
        None => Box::new(Lines),
    })),
    write: Some((ANY_FRAMING, |_, _| Box::new(LineField(Scanner::new(&["line"]))))),
    limits: "",
};

pub static RAW: Format = Format {
    names: &["raw"],
    endings: &[],
    extension: "raw",
    content: Content::Bytes,
    read: Some((ANY_FRAMING, |_| Box::new(Raw))),
    write: Some((ANY_FRAMING, |_, _| Box::new(Raw))),
    limits: "",
};

struct Lines;

fn wrap<'a>(line: &str, record: &'a mut Vec<u8>) -> &'a [u8] {
    record.clear();
    record.extend_from_slice(b"{\"line\":");
    write_string(line, record);
    record.push(b'}');
    record
}

impl Decoder for Lines {
    fn decode_stream(&mut self, _: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        let record = &mut Vec::new();
        while let Some(line) = cursor.next_line() {
            match utf8(line.text) {
                Ok(text) => cursor.emit(wrap(text, record), line.text, line.origin),
                Err(cause) => cursor.refuse(line.text, line.origin, cause),
            }
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        let not_text = |_| "the value is not UTF-8 text; `format = \"raw\"` passes any bytes";
        emit(wrap(str::from_utf8(message.bytes).map_err(not_text)?, message.record))
    }
}

/// Writes the text in each record's field `line`.
struct LineField(Scanner);

impl Encoder for LineField {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        match self.0.scan(row.value).map_err(|error| error.to_string())?[0].of(row.value).map(Json::parse) {
            Some(Json::Text(line)) => Ok(line.into_owned().into_bytes().into()),
            _ => Err("the record has no text in a field `line`; set that with a `map`".to_owned()),
        }
    }
}

struct Raw;

impl Decoder for Raw {
    fn detect(&self, sample: &Sample<'_>) -> Result<Option<Layout>> {
        Ok(Lines.detect(sample)?.map(|_| Layout::Raw))
    }

    fn decode_stream(&mut self, _: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        while let Some(line) = cursor.next_line() {
            cursor.emit(line.text, line.text, line.origin);
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        emit(message.bytes)
    }
}

impl Encoder for Raw {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        Ok(row.value.into())
    }
}
