//! Finds where JSON records start and end. Whether they are valid is left to the one scan that
//! also finds their fields.

use serde::{Deserialize, Serialize};
use wasmill_core::batch::Origin;
use wasmill_core::json::{Quirks, Scanner, null_non_finite};
use wasmill_core::limits::MAX_RECORD_BYTES;

use super::cursor::{Cursor, MARK};

/// Whether `sample` is an array of records or indented records, and not one record a line.
/// `None` while more text is needed to tell.
pub fn spans_lines(sample: &[u8], is_whole: bool) -> Option<bool> {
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

fn check(text: &[u8]) -> Result<(), wasmill_core::json::ScanError> {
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

/// Decodes JSON Lines, whose text has these `quirks`. With `is_dry` the input has nothing more for now.
pub fn decode_lines(cursor: &mut Cursor<'_>, quirks: Quirks, is_dry: bool, record: &mut Vec<u8>) {
    if quirks == Quirks::default() {
        cursor.emit_object_lines();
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
    if is_dry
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
    pub fn decode(&mut self, cursor: &mut Cursor<'_>, quirks: Quirks, record: &mut Vec<u8>) {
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
