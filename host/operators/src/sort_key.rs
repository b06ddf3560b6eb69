//! Bytes that sort as values do, for `rank` and for the aggregates that rank.
//!
//! No key is the start of another, so more bytes may follow one, and inverting its bits reverses the order.
//! Stored state depends on the form.

use wasmill_core::json::{Fixed, Json, elements, members};

use crate::expr::Number;
use crate::expr::time::{instant, spelt_nanos};

/// Numbers come after this text and before all greater. So `"-Infinity"`, `"Infinity"` and `"NaN"` lie among them as
/// Java has those floats.
pub const BELOW_NUMBERS: &[u8] = b"-Infinity";

/// So many of a number's leading digits are written as one integer.
const LEADING_DIGITS: u32 = 19;

/// The first byte of a value.
#[repr(u8)]
enum Tag {
    End,
    NullFirst,
    False,
    True,
    LowText,
    Negative,
    Zero,
    Positive,
    Text,
    Nested,
    NullLast,
}

/// Reverses the order of keys.
#[inline]
pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Reverses the order of the keys of single values, which stay between those of the nulls.
#[inline]
pub fn reverse(key: &mut [u8]) {
    key[0] = Tag::NullFirst as u8 + Tag::NullLast as u8 - key[0];
    invert(&mut key[1..]);
}

/// Appends any JSON value. It fails only on a number that is out of range.
pub fn put_json(json: &[u8], is_binary: bool, key: &mut Vec<u8>) -> Option<()> {
    match json {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => put_text(inner, is_binary, key),
        [b'-' | b'0'..=b'9', ..] => return put_digits(json, key),
        _ => match Json::parse(json) {
            Json::Text(text) => put_text(text.as_bytes(), is_binary, key),
            Json::Bool(value) => put_boolean(value, key),
            Json::Nested(_) => return put_nested(json, is_binary, key),
            _ => put_null(true, key),
        },
    }
    Some(())
}

/// Lists and objects sort by their values, one after the other.
fn put_nested(json: &[u8], is_binary: bool, key: &mut Vec<u8>) -> Option<()> {
    key.push(Tag::Nested as u8);
    let mut outcome = Some(());
    let mut put = |value| outcome = outcome.and(put_json(value, is_binary, key));
    if json.starts_with(b"[") { elements(json, put) } else { members(json, |_, value| put(value)) }.ok()?;
    key.push(Tag::End as u8);
    outcome
}

#[inline]
pub fn put_null(is_first: bool, key: &mut Vec<u8>) {
    key.push(if is_first { Tag::NullFirst } else { Tag::NullLast } as u8);
}

pub fn put_boolean(value: bool, key: &mut Vec<u8>) {
    key.push(if value { Tag::True } else { Tag::False } as u8);
}

/// Unless text `is_binary`, times and durations sort by their values.
#[inline]
pub fn put_text(text: &[u8], is_binary: bool, key: &mut Vec<u8>) {
    match (!is_binary).then(|| instant(text).or_else(|| spelt_nanos(text))).flatten() {
        Some(nanos) => put_time(nanos, key),
        None => {
            key.push(if text <= BELOW_NUMBERS { Tag::LowText } else { Tag::Text } as u8);
            put_bytes(text, key);
            key.push(0);
        }
    }
}

/// Among other text, times and durations lie together where the years from 2000 start.
#[inline]
pub fn put_time(nanos: i128, key: &mut Vec<u8>) {
    key.push(Tag::Text as u8);
    put_bytes(b"2", key);
    key.push(1);
    key.extend((nanos ^ i128::MIN).to_be_bytes());
}

/// Appends UTF-8 with no tag. It has no byte 255, so adding one leaves zero free for the end.
#[inline]
pub fn put_bytes(text: &[u8], key: &mut Vec<u8>) {
    key.extend(text.iter().map(|byte| byte.saturating_add(1)));
    key.push(Tag::End as u8);
}

pub fn put_number(number: &Number, key: &mut Vec<u8>) {
    match number.fixed() {
        Some(fixed) => put_fixed(fixed, key),
        // The exponent of a `Number` is within the range.
        None => _ = put_digits(number.to_string().as_bytes(), key),
    }
}

#[inline]
pub fn put_fixed(Fixed { units, scale }: Fixed, key: &mut Vec<u8>) {
    let Some(log) = units.unsigned_abs().checked_ilog10() else { return key.push(Tag::Zero as u8) };
    let leading = units.unsigned_abs() * 10_u64.pow(LEADING_DIGITS - 1 - log);
    put_decimal(units < 0, log as i16 + 1 - i16::from(scale), leading, &[], key);
}

fn put_digits(json: &[u8], key: &mut Vec<u8>) -> Option<()> {
    let unsigned = json.strip_prefix(b"-").unwrap_or(json);
    let mut parts = unsigned.split(|byte| byte.eq_ignore_ascii_case(&b'e'));
    let mantissa = parts.next()?;
    let exponent: i32 = parts.next().map_or(Some(0), |text| str::from_utf8(text).ok()?.parse().ok())?;
    let whole = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let digits: smallvec::SmallVec<[u8; 40]> = mantissa.iter().copied().filter(u8::is_ascii_digit).collect();
    let is_significant = |&digit: &u8| digit != b'0';
    let Some(first) = digits.iter().position(is_significant) else {
        key.push(Tag::Zero as u8);
        return Some(());
    };
    let digits = &digits[first..=digits.iter().rposition(is_significant)?];
    let (leading, rest) = digits.split_at(digits.len().min(LEADING_DIGITS as usize));
    let padding = 10_u64.pow(LEADING_DIGITS - leading.len() as u32);
    let leading = leading.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')) * padding;
    let exponent = (whole as i64 - first as i64 + i64::from(exponent)).try_into().ok()?;
    put_decimal(json.starts_with(b"-"), exponent, leading, rest, key);
    Some(())
}

/// Appends `0.{leading}{rest}` times ten to the `exponent`. Its first digit is not zero, nor is the last of `rest`.
#[inline]
fn put_decimal(is_negative: bool, exponent: i16, leading: u64, rest: &[u8], key: &mut Vec<u8>) {
    key.push(if is_negative { Tag::Negative } else { Tag::Positive } as u8);
    let start = key.len();
    key.extend_from_slice(&(exponent ^ i16::MIN).to_be_bytes());
    key.extend_from_slice(&leading.to_be_bytes());
    key.extend_from_slice(rest);
    key.push(Tag::End as u8);
    if is_negative {
        invert(&mut key[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_ascend_and_a_number_has_one_key_however_it_comes() {
        let ascending = r#"null false true "" "-Infinity" -1e30 -2.5 0 1e-30 2.50 12345678901234567890123 "10" "9s" "10s"
            "2024-01-01T12:00:00+02:00" "2024-01-01T11:00:00Z" "Infinity" "NaN" [1] [1,2] [2]"#;
        let key_of = |json: &str| {
            let (mut key, mut same) = (Vec::new(), Vec::new());
            put_json(json.as_bytes(), false, &mut key).unwrap();
            if let Ok(number) = Number::of_json(json.as_bytes()) {
                put_number(&number, &mut same);
                assert_eq!(key, same, "{json}");
            }
            key
        };
        for [a, b] in Vec::from_iter(ascending.split_whitespace()).array_windows() {
            assert!(key_of(a) < key_of(b), "{a} {b}");
        }
    }
}
