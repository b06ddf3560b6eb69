//! Lines of text, each the record `{"line": "…"}`, and raw lines, which are records as they stand.

use std::borrow::Cow;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::{Json, Scanner, write_string};

use crate::format::{ANY_FRAMING, Content, DecodingFormat, EncodingFormat, Format};
use crate::pattern::Entries;
use crate::read::cursor::{Cursor, utf8};
use crate::read::{Decoder, Emit, Layout, Message, Sample, Settings};
use crate::write::Encoder;

pub static LINES: Format = Format {
    names: &["lines", "text"],
    read: Some(&TEXT),
    write: Some(&EncodingFormat {
        content: Content::Text,
        extension: "txt",
        framings: ANY_FRAMING,
        encoder: |_, _| Box::new(LineField(Scanner::new(&["line"]))),
    }),
    limits: "",
};

/// Reads lines of text, and cuts them into fields if the source has a `pattern`.
pub static TEXT: DecodingFormat = DecodingFormat {
    content: Content::Text,
    framings: ANY_FRAMING,
    endings: &["txt", "log"],
    decoder: |settings| match &settings.pattern {
        Some(pattern) => Box::new(Entries::new(pattern.clone(), &settings.columns)),
        None => Box::new(Lines),
    },
};

pub static RAW: Format = Format {
    names: &["raw"],
    read: Some(&BYTES),
    write: Some(&EncodingFormat {
        content: Content::Bytes,
        extension: "raw",
        framings: ANY_FRAMING,
        encoder: |_, _| Box::new(Raw),
    }),
    limits: "",
};

pub static BYTES: DecodingFormat = DecodingFormat {
    content: Content::Bytes,
    framings: ANY_FRAMING,
    endings: &[],
    decoder: |_| Box::new(Raw),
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
    fn detect(&self, _: &Settings, sample: &Sample<'_>) -> Result<Option<Layout>> {
        Ok(sample.shows_line_ends().then_some(Layout::Lines))
    }

    fn decode_stream(
        &mut self,
        _: &Settings,
        _: &mut Layout,
        cursor: &mut Cursor<'_>,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        while let Some(line) = cursor.next_line() {
            match utf8(line.text) {
                Ok(text) => cursor.emit(wrap(text, record), line.text, line.origin),
                Err(cause) => cursor.refuse(line.text, line.origin, cause),
            }
        }
        Ok(())
    }

    fn decode_message(
        &mut self,
        _: &Settings,
        message: Message<'_>,
        record: &mut Vec<u8>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let not_text = |_| "the value is not UTF-8 text; `format = \"raw\"` passes any bytes";
        emit(wrap(str::from_utf8(message.bytes).map_err(not_text)?, record))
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
    fn detect(&self, _: &Settings, sample: &Sample<'_>) -> Result<Option<Layout>> {
        Ok(sample.shows_line_ends().then_some(Layout::Raw))
    }

    fn decode_stream(
        &mut self,
        _: &Settings,
        _: &mut Layout,
        cursor: &mut Cursor<'_>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        while let Some(line) = cursor.next_line() {
            cursor.emit(line.text, line.text, line.origin);
        }
        Ok(())
    }

    fn decode_message(
        &mut self,
        _: &Settings,
        message: Message<'_>,
        _: &mut Vec<u8>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        emit(message.bytes)
    }
}

impl Encoder for Raw {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        Ok(row.value.into())
    }
}
