//! JSON: lines of it, an array of records, or indented records one after another.
//!
//! The decoder only finds where records start and end. Whether they are valid is left to the one scan that also
//! finds their fields.

use std::borrow::Cow;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{Checked, Origin, Row, RowKind};
use wasmill_core::json::{Quirks, ScanError, Scanner, null_non_finite};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::plan::Upstream;
use wasmill_core::retraction;

use crate::format::{ANY_FRAMING, Content, Format};
use crate::json_lines::{object_lines, rows_of};
use crate::read::cursor::{Cursor, MARK};
use crate::read::{Decoder, Emit, Layout, Message, Sample};
use crate::write::Encoder;

pub static JSON: Format = Format {
    names: &["jsonl", "json"],
    endings: &["jsonl", "ndjson", "json"],
    extension: "jsonl",
    content: Content::Json,
    read: Some((ANY_FRAMING, |_| Box::<JsonDecoder>::default())),
    write: Some((ANY_FRAMING, |settings, _| Box::new(JsonLines::of(settings.upstream())))),
    limits: "",
};

#[derive(Default)]
struct JsonDecoder {
    /// What the buffered text may hold that is not JSON, so that no record of it has to be searched.
    quirks: Quirks,
}

impl Decoder for JsonDecoder {
    fn detect(&self, sample: &Sample<'_>) -> Result<Option<Layout>> {
        let layout = |spans| if spans { Layout::JsonValues(Values::default()) } else { Layout::JsonLines };
        Ok(spans_lines(sample.text, sample.is_whole).map(layout))
    }

    fn decode_stream(&mut self, layout: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        let record = &mut Vec::new();
        if cursor.has_grown {
            self.quirks = Quirks::of(cursor.text);
        }
        match layout {
            Layout::JsonValues(values) => values.decode(cursor, self.quirks, record),
            _ => decode_lines(cursor, self.quirks, record),
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        let Message { bytes: json, record, .. } = message;
        emit(if Quirks::of(json).non_finite { null_non_finite(json, record) } else { json })
    }
}

/// Whether `sample` is an array of records or indented records, and not one record a line.
/// `None` while more text is needed to tell.
fn spans_lines(sample: &[u8], is_whole: bool) -> Option<bool> {
    let undecided = is_whole.then_some(false);
    match sample.trim_ascii_start() {
        [b'[', rest @ ..] => match rest.iter().find(|byte| !matches!(byte, b' ' | b'\t')) {
            Some(next) => Some(matches!(next, b'{' | b']' | b'\r' | b'\n')),
            None => undecided,
        },
        [b'{', rest @ ..] => match rest.iter().position(|byte| matches!(byte, b'\r' | b'\n')) {
            Some(end) if !matches!(rest[..end].trim_ascii_end(), [] | [.., b'{' | b'[' | b',']) => {
                Some(false)
            }
            // A first line that is merely cut short is followed by the next record.
            Some(end) => match rest[end..].iter().find(|byte| !matches!(byte, b'\r' | b'\n')) {
                Some(next) => Some(*next != b'{'),
                None => undecided,
            },
            None if object_length(sample.trim_ascii_start(), b'\n').is_some() => Some(false),
            None => undecided,
        },
        [] => undecided,
        _ => Some(false),
    }
}

fn check(text: &[u8]) -> Result<(), ScanError> {
    Scanner::new::<&str>(&[]).scan(text).map(drop)
}

fn is_whole_object(text: &[u8]) -> bool {
    text.trim_ascii_end().ends_with(b"}") && text.len() <= MAX_RECORD_BYTES && check(text).is_ok()
}

/// The length of the object at the start of `text`, if it closes before its line ends.
fn object_length(text: &[u8], newline: u8) -> Option<usize> {
    let mut nesting = Nesting::default();
    let mut line = text.iter().take(MAX_RECORD_BYTES).take_while(|&&byte| byte != newline);
    let closes = |&byte: &u8| {
        match byte {
            _ if nesting.step(byte) => {}
            b'{' => nesting.depth += 1,
            b'}' => nesting.depth -= 1,
            _ => {}
        }
        nesting.depth == 0
    };
    text.starts_with(b"{").then(|| line.position(closes))?.map(|last| last + 1)
}

/// Takes the next object if another follows it on its line, and returns whether it did.
fn take_joined(cursor: &mut Cursor<'_>, quirks: Quirks, record: &mut Vec<u8>) -> bool {
    let text = cursor.text.trim_ascii_start();
    let text = text.strip_prefix(MARK).unwrap_or(text);
    let Some((raw, rest)) = object_length(text, cursor.newline).map(|length| text.split_at(length)) else {
        return false;
    };
    let is_joined = rest.iter().find(|byte| !matches!(byte, b' ' | b'\t')) == Some(&b'{');
    if is_joined {
        cursor.take(cursor.text.len() - rest.len());
        emit(cursor, raw, (raw, cursor.origin), quirks, record);
    }
    is_joined
}

/// Adds `json`, which was made of `raw`. `spare` is a buffer to work in.
#[inline]
fn emit(
    cursor: &mut Cursor<'_>,
    json: &[u8],
    (raw, origin): (&[u8], Origin),
    quirks: Quirks,
    spare: &mut Vec<u8>,
) {
    let json = if quirks.non_finite { null_non_finite(json, spare) } else { json };
    cursor.emit_json(json, raw, origin);
}

/// Adds lines for as long as each is an object with nothing around it. The text must have no quirks.
fn emit_object_lines(cursor: &mut Cursor<'_>) {
    if cursor.skipping || !cursor.is_utf8 {
        return;
    }
    let room = cursor.max_rows.saturating_sub(cursor.batch.len() + cursor.batch.bad.len());
    let (objects, length) = object_lines(cursor.text, cursor.newline, room);
    cursor.batch.push_parts(cursor.text, rows_of(&objects, cursor.origin));
    cursor.batch.note_checked(objects.len(), &Checked::Utf8);
    cursor.text = &cursor.text[length..];
    cursor.origin.position += objects.len() as u64;
}

/// Decodes JSON Lines, whose text has these `quirks`.
pub(crate) fn decode_lines(cursor: &mut Cursor<'_>, quirks: Quirks, record: &mut Vec<u8>) {
    if quirks == Quirks::default() {
        emit_object_lines(cursor);
    }
    loop {
        while quirks.joined
            && cursor.has_room()
            && cursor.finish_skipping()
            && take_joined(cursor, quirks, record)
        {}
        let Some(line) = cursor.next_line() else { break };
        let json = line.text.trim_ascii();
        if !json.starts_with(b"{")
            && let Err(error) = check(null_non_finite(json, record))
        {
            let cause = format!("{error}; if the input is not JSON, set `format` to \"csv\" or \"lines\"");
            cursor.refuse(line.text, line.origin, cause);
        } else {
            emit(cursor, json, (line.text, line.origin), quirks, record);
        }
    }
    // Nothing can be added to a closed object, so it need not wait for a newline that may never come.
    if cursor.is_dry
        && cursor.has_room()
        && !cursor.skipping
        && is_whole_object(null_non_finite(cursor.text, record))
    {
        let raw = cursor.take(cursor.text.len());
        emit(cursor, raw.trim_ascii(), (raw, cursor.origin), quirks, record);
    }
}

/// Reads records that span lines or share one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Values {
    in_array: bool,
    /// Where the cursor is in a record that was refused for its size.
    skipping: Option<Nesting>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Nesting {
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Goes through `text` until the record ends, and returns its length if it does.
    fn find_end(&mut self, text: &[u8]) -> Option<usize> {
        for (at, &byte) in text.iter().enumerate() {
            if self.step(byte) {
                continue;
            }
            match (byte, self.depth) {
                (b'{' | b'[', _) => self.depth += 1,
                (b',' | b']' | b'\n', 0) => return Some(at),
                (b'}' | b']', 0 | 1) => return Some(at + 1),
                (b'}' | b']', _) => self.depth -= 1,
                _ => {}
            }
        }
        None
    }

    /// Returns whether `byte` is part of a string. No string goes past the end of a line, which
    /// keeps one missing quote from turning the rest of the input inside out.
    #[inline]
    fn step(&mut self, byte: u8) -> bool {
        let was_in_string = self.in_string;
        if byte == b'\n' || (byte == b'"' && !self.escaped) {
            self.in_string = byte == b'"' && !was_in_string;
        }
        self.escaped = was_in_string && byte == b'\\' && !self.escaped;
        was_in_string || self.in_string
    }
}

impl Values {
    /// Decodes the whole records at the cursor.
    fn decode(&mut self, cursor: &mut Cursor<'_>, quirks: Quirks, record: &mut Vec<u8>) {
        let mut spare = Vec::new();
        while cursor.has_room() && self.find_start(cursor) {
            let origin = cursor.origin;
            let mut nesting = Nesting::default();
            let end = nesting.find_end(cursor.text).map(|end| end.max(1));
            if end.unwrap_or(cursor.text.len()) > MAX_RECORD_BYTES {
                cursor.refuse_oversized(cursor.text, origin);
                self.skipping = Some(Nesting::default());
                continue;
            }
            if end.is_none() && !cursor.ended {
                return;
            }
            // A record that is cut short is refused for that, and its array need not be as well.
            self.in_array &= end.is_some() || nesting.depth == 0;
            let raw = cursor.take(end.unwrap_or(cursor.text.len()));
            compact(raw, record);
            emit(cursor, record, (raw, origin), quirks, &mut spare);
        }
        if cursor.ended && cursor.text.is_empty() && self.in_array && cursor.has_room() {
            self.in_array = false;
            cursor.refuse(
                b"",
                cursor.origin,
                "the JSON array has no closing `]`, so the input may be cut short",
            );
        }
    }

    /// Takes what lies between records, and returns whether one starts after it.
    fn find_start(&mut self, cursor: &mut Cursor<'_>) -> bool {
        if let Some(nesting) = &mut self.skipping {
            let end = nesting.find_end(cursor.text);
            cursor.take(end.unwrap_or(cursor.text.len()));
            self.skipping.take_if(|_| end.is_some());
        }
        let mut rest = cursor.text;
        loop {
            rest = match rest {
                [b' ' | b'\t' | b'\r' | b'\n' | b',', rest @ ..] => rest,
                [bracket @ (b'[' | b']'), rest @ ..] if self.in_array == (*bracket == b']') => {
                    self.in_array = !self.in_array;
                    rest
                }
                _ if rest.starts_with(MARK) => &rest[MARK.len()..],
                _ => break,
            }
        }
        cursor.take(cursor.text.len() - rest.len());
        !rest.is_empty()
    }
}

/// Copies `raw` without its indentation. Space between two words stays, so that `1 2` stays wrong.
fn compact(raw: &[u8], out: &mut Vec<u8>) {
    let is_word = |byte: &u8| !b"{}[],:".contains(byte);
    let mut nesting = Nesting::default();
    let mut after_space = false;
    out.clear();
    for &byte in raw {
        if !nesting.step(byte) && matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
            after_space = true;
            continue;
        }
        if std::mem::take(&mut after_space) && is_word(&byte) && out.last().is_some_and(is_word) {
            out.push(b' ');
        }
        out.push(byte);
    }
}

/// Writes records as lines of JSON. A guest may emit any bytes, so by default each is checked.
pub struct JsonLines(Option<Scanner>);

impl Default for JsonLines {
    fn default() -> Self {
        Self(Some(Scanner::new::<&str>(&[])))
    }
}

impl JsonLines {
    /// It checks only records that `upstream` does not vouch for.
    pub(crate) fn of(upstream: &Upstream) -> Self {
        if upstream.are_json { Self(None) } else { Self::default() }
    }

    /// Says why `record` is not JSON, if it is not.
    #[inline]
    pub(crate) fn check(&mut self, record: &[u8]) -> Result<(), String> {
        self.0.as_mut().map_or(Ok(()), |it| it.scan(record).map(drop).map_err(|error| error.to_string()))
    }

    /// Appends `row` and a newline, or says why it is not JSON. A retraction gains `"_retract":true`.
    #[inline]
    pub fn write(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        self.check(row.value)?;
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

impl Encoder for JsonLines {
    /// The record's text is kept, line breaks and all. The sink's input has checked that it is JSON.
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        if row.header.kind != RowKind::Retract {
            return Ok(row.value.into());
        }
        let mut marked = Vec::new();
        retraction::write_marked(row.value, &mut marked)?;
        Ok(marked.into())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        self.write(row, staged)
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::batch::{Batch, Header};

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
