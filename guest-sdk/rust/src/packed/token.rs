//! Splits a packed value into its parts, and makes its JSON from them.

use super::JSON_TEXT;
use super::marker::*;

/// The deepest that a packed value may be.
const MOST_DEPTH: u32 = 128;

/// A whole value, or the start of an array or a map.
pub(super) enum Token<'a> {
    Null,
    Bool(bool),
    Natural(u64),
    Negative(i64),
    Float(f64),
    Text(&'a [u8]),
    Json(&'a [u8]),
    Array(u32),
    Map(u32),
}

/// A big-endian number of `1 << power` bytes.
fn number(rest: &mut &[u8], power: u8) -> Option<u64> {
    Some(rest.split_off(..1 << power)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn json_text<'a>(length: u64, rest: &mut &'a [u8]) -> Option<Token<'a>> {
    rest.split_off_first().filter(|&&kind| kind == JSON_TEXT)?;
    rest.split_off(..length as usize).map(Token::Json)
}

/// Takes the first token off `rest`.
pub(super) fn next<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let marker = *rest.split_off_first()?;
    Some(match marker {
        ..SHORT_MAP => Token::Natural(marker.into()),
        SHORT_MAP..SHORT_ARRAY => Token::Map((marker - SHORT_MAP).into()),
        SHORT_ARRAY..SHORT_TEXT => Token::Array((marker - SHORT_ARRAY).into()),
        SHORT_TEXT..NULL => Token::Text(rest.split_off(..usize::from(marker - SHORT_TEXT))?),
        NULL => Token::Null,
        FALSE | TRUE => Token::Bool(marker == TRUE),
        EXT_8..=EXT_32 => json_text(number(rest, marker - EXT_8)?, rest)?,
        F64 => Token::Float(f64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?)),
        U8..=U64 => Token::Natural(number(rest, marker - U8)?),
        I8..=I64 => {
            let unused = 64 - (8 << (marker - I8));
            let integer = (number(rest, marker - I8)? << unused).cast_signed() >> unused;
            integer.try_into().map_or(Token::Negative(integer), Token::Natural)
        }
        FIXED_EXT_1..=FIXED_EXT_16 => json_text(1 << (marker - FIXED_EXT_1), rest)?,
        TEXT_8..=TEXT_32 => {
            let length = number(rest, marker - TEXT_8)?;
            Token::Text(rest.split_off(..length as usize)?)
        }
        ARRAY_16 | ARRAY_32 => Token::Array(number(rest, marker - ARRAY_16 + 1)? as u32),
        MAP_16 | MAP_32 => Token::Map(number(rest, marker - MAP_16 + 1)? as u32),
        LOWEST_SMALL_NEGATIVE.. => Token::Negative(marker.cast_signed().into()),
        _ => return None,
    })
}

/// The JSON of a packed value, as the host writes it. `None` if it is not one.
pub(crate) fn to_json(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    write_json(&mut packed, 0, &mut json)?;
    packed.is_empty().then_some(json)
}

fn write_json(rest: &mut &[u8], depth: u32, out: &mut Vec<u8>) -> Option<()> {
    let (count, [open, close]) = match next(rest)? {
        Token::Null => return serde_json::to_writer(out, &()).ok(),
        Token::Bool(value) => return serde_json::to_writer(out, &value).ok(),
        Token::Natural(number) => return serde_json::to_writer(out, &number).ok(),
        Token::Negative(number) => return serde_json::to_writer(out, &number).ok(),
        Token::Float(number) => return serde_json::to_writer(out, &number).ok(),
        Token::Text(text) => return serde_json::to_writer(out, str::from_utf8(text).ok()?).ok(),
        Token::Json(json) => return std::io::Write::write_all(out, json).ok(),
        _ if depth == MOST_DEPTH => return None,
        Token::Array(count) => (count, *b"[]"),
        Token::Map(count) => (count, *b"{}"),
    };
    out.push(open);
    for index in 0..count {
        out.extend((index > 0).then_some(b','));
        if open == b'{' {
            write_json(rest, depth + 1, out)?;
            out.push(b':');
        }
        write_json(rest, depth + 1, out)?;
    }
    out.push(close);
    Some(())
}
