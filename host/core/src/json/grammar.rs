//! JSON's grammar: where a value ends, or why it is none.
//!
//! Numbers of any size are accepted, since they pass through as text.

use std::borrow::Cow;

use super::number::Fixed;
use super::simd::{LANES, Lanes, baseline};
use super::value::unescape;
use crate::batch::Field;
use crate::limits::MAX_DEPTH;

/// Why a record is not JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not valid JSON: {problem} at byte {}", offset + 1)]
pub struct ScanError {
    problem: &'static str,
    offset: usize,
}

/// The offset after what was scanned.
pub(super) type Scanned = Result<usize, ScanError>;

#[cold]
pub(super) fn fail<T>(problem: &'static str, offset: usize) -> Result<T, ScanError> {
    Err(ScanError { problem, offset })
}

/// Calls `visit` with the name and the JSON text of each member, if `record` is an object.
pub fn members<'a>(record: &'a [u8], mut visit: impl FnMut(Cow<'a, str>, &'a [u8])) -> Result<(), ScanError> {
    spelt_members(record, |name, _, value, _| visit(unescape(name), value))
}

/// Like [`members`] of an object that is known to be valid, with each name as bytes, and whether its value is text
/// with no escapes. It ends at the first error.
#[inline]
pub fn try_members<'a, E>(
    record: &'a [u8],
    mut visit: impl FnMut(&[u8], &'a [u8], bool) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    _ = spelt_members(
        record,
        #[inline(always)]
        |name, is_escaped, value, is_plain| {
            if outcome.is_ok() {
                let unescaped = is_escaped.then(|| unescape(name));
                outcome = visit(unescaped.as_deref().map_or(name, str::as_bytes), value, is_plain);
            }
        },
    );
    outcome
}

#[inline(always)]
fn spelt_members<'a>(
    record: &'a [u8],
    mut visit: impl FnMut(&'a [u8], bool, &'a [u8], bool),
) -> Result<(), ScanError> {
    let start = skip_space(record, 0);
    if record.get(start) != Some(&b'{') {
        return fail("expected an object", start);
    }
    object(record, start, 1, |name, is_escaped, at| {
        let (end, is_other) = match record.get(at) {
            Some(b'"') => string(record, at)?,
            _ => (value(record, at, 1)?, true),
        };
        visit(name, is_escaped, &record[at..end], !is_other);
        Ok(end)
    })
    .map(drop)
}

/// Calls `visit` with the JSON text of each element of the array at the start of `text`.
pub fn elements<'a>(text: &'a [u8], mut visit: impl FnMut(&'a [u8])) -> Result<(), ScanError> {
    array(text, 0, 1, |start, end| visit(&text[start..end])).map(drop)
}

/// The length of the value that `text` starts with, and of the space around it. It may be of any depth.
pub fn value_length(text: &[u8]) -> Option<usize> {
    let end = value(text, skip_space(text, 0), 0).ok().or_else(|| {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<serde::de::IgnoredAny>();
        values.next()?.ok().map(|_| values.byte_offset())
    });
    Some(skip_space(text, end?))
}

/// Whether `text` is one JSON value, of any depth.
pub fn is_json(text: &[u8]) -> bool {
    value_length(text) == Some(text.len()) && str::from_utf8(text).is_ok()
}

/// Scans the object at `at`. `member` gets each name without its quotes, whether that has escapes,
/// and the offset of the value, which it scans.
#[inline(always)]
pub(super) fn object<'a>(
    text: &'a [u8],
    at: usize,
    depth: usize,
    mut member: impl FnMut(&'a [u8], bool, usize) -> Scanned,
) -> Scanned {
    if depth > MAX_DEPTH {
        return fail("nested more than 100 deep", at);
    }
    let mut at = skip_space(text, at + 1);
    if text.get(at) == Some(&b'}') {
        return Ok(at + 1);
    }
    loop {
        at = expect(text, at, b'"', "expected a name in quotes")?;
        let (end, escaped) = string(text, at)?;
        let name = &text[at + 1..end - 1];
        at = expect(text, end, b':', "expected `:`")?;
        at = member(name, escaped, skip_space(text, at + 1))?;
        if text.get(at) != Some(&b',') {
            at = skip_space(text, at);
            match text.get(at) {
                Some(b'}') => return Ok(at + 1),
                Some(b',') => {}
                _ => return fail("expected `,` or `}`", at),
            }
        }
        at += 1;
    }
}

fn array(text: &[u8], at: usize, depth: usize, mut element: impl FnMut(usize, usize)) -> Scanned {
    if depth > MAX_DEPTH {
        return fail("nested more than 100 deep", at);
    }
    let mut at = skip_space(text, at + 1);
    if text.get(at) == Some(&b']') {
        return Ok(at + 1);
    }
    loop {
        let end = value(text, at, depth)?;
        element(at, end);
        at = skip_space(text, end);
        match text.get(at) {
            Some(b']') => return Ok(at + 1),
            Some(b',') => at = skip_space(text, at + 1),
            _ => return fail("expected `,` or `]`", at),
        }
    }
}

#[inline(always)]
pub(super) fn value(text: &[u8], at: usize, depth: usize) -> Scanned {
    match text.get(at) {
        Some(b'"') => string(text, at).map(|(end, _)| end),
        Some(b'0'..=b'9' | b'-') => number(text, at),
        _ => other_value(text, at, depth),
    }
}

/// Scans the value at `at`, and gives it a type if it has one.
#[inline(always)]
pub(super) fn typed_value(text: &[u8], at: usize, depth: usize) -> Result<Field, ScanError> {
    if text.get(at) == Some(&b'"') {
        let (end, is_escaped) = string(text, at)?;
        return Ok(if is_escaped { Field::new } else { Field::plain_text }(at as u32, end as u32));
    }
    value(text, at, depth).map(|end| Field::of_number(at as u32, end as u32, Fixed::parse(&text[at..end])))
}

fn other_value(text: &[u8], at: usize, depth: usize) -> Scanned {
    match &text[at..] {
        [b'{', ..] => object(text, at, depth + 1, |_, _, start| value(text, start, depth + 1)),
        [b'[', ..] => array(text, at, depth + 1, |_, _| {}),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        _ => fail("expected a value", at),
    }
}

#[inline(always)]
fn expect(text: &[u8], at: usize, byte: u8, problem: &'static str) -> Scanned {
    if text.get(at) == Some(&byte) {
        return Ok(at);
    }
    let at = skip_space(text, at);
    if text.get(at) == Some(&byte) { Ok(at) } else { fail(problem, at) }
}

#[inline(always)]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = text.get(at)
        && byte <= b' '
        && matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
    {
        at += 1;
    }
    at
}

/// A one in each byte.
pub(super) const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// Skips bytes eight at a time. `stops` sets the high bit of the first byte of a word at which to
/// stop, and must stop at a zero byte, which pads the end of the text.
#[inline(always)]
fn skip_words(text: &[u8], mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
    loop {
        let rest = &text[at..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let found = stops(word) & HIGH_BITS;
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
}

#[inline(always)]
fn digits(text: &[u8], at: usize) -> Scanned {
    let end = skip_words(text, at, |word| {
        let offsets = word ^ (ONES * u64::from(b'0'));
        offsets.wrapping_add(ONES * (0x80 - 10)) | offsets
    });
    if end == at { fail("expected a digit", at) } else { Ok(end) }
}

#[inline(always)]
fn number(text: &[u8], at: usize) -> Scanned {
    let first = at + usize::from(text[at] == b'-');
    let mut at = digits(text, first)?;
    if text[first] == b'0' && at > first + 1 {
        return fail("a number with a leading zero", first);
    }
    if text.get(at) == Some(&b'.') {
        at = digits(text, at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = digits(text, at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// The first quote, backslash, control or non-ASCII byte from `at` on.
#[inline(always)]
fn skip_plain_text(text: &[u8], mut at: usize) -> usize {
    while let Some(block) = text[at..].first_chunk() {
        let stops = baseline().text_stops(block);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += LANES;
    }
    skip_words(text, at, |word| {
        let equal = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        equal(b'"') | equal(b'\\') | word.wrapping_sub(ONES * 0x20) | word
    })
}

/// Scans the string at `at`, and says whether it has escapes.
#[inline(always)]
pub(super) fn string(text: &[u8], at: usize) -> Result<(usize, bool), ScanError> {
    let end = skip_plain_text(text, at + 1);
    if text.get(end) == Some(&b'"') { Ok((end + 1, false)) } else { unusual_string(text, end) }
}

fn unusual_string(text: &[u8], mut at: usize) -> Result<(usize, bool), ScanError> {
    let mut escaped = false;
    loop {
        match text.get(at) {
            Some(b'"') => return Ok((at + 1, escaped)),
            Some(b'\\') => {
                escaped = true;
                at = escape(text, at)?;
            }
            Some(0xC2..=0xDF) if matches!(text.get(at + 1), Some(0x80..=0xBF)) => at += 2,
            Some(0x80..) => {
                let run = text[at..].iter().take_while(|byte| !byte.is_ascii()).count();
                if let Err(error) = std::str::from_utf8(&text[at..at + run]) {
                    return fail("invalid UTF-8", at + error.valid_up_to());
                }
                at += run;
            }
            Some(_) => return fail("a control character in a string", at),
            None => return fail("a string that does not end", at),
        }
        at = skip_plain_text(text, at);
    }
}

fn escape(text: &[u8], at: usize) -> Scanned {
    let unit = |at: usize| match text.get(at..at + 6)? {
        [b'\\', b'u', hex @ ..] => {
            hex.iter().try_fold(0, |unit, &c| Some(unit << 4 | char::from(c).to_digit(16)?))
        }
        _ => None,
    };
    match (text.get(at + 1), unit(at)) {
        (Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'), _) => Ok(at + 2),
        (_, Some(0xD800..=0xDBFF)) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => Ok(at + 12),
        (_, Some(0xD800..=0xDFFF)) => fail("half of a surrogate pair", at),
        (_, Some(_)) => Ok(at + 6),
        _ => fail("an unknown escape", at),
    }
}
