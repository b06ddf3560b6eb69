//! The values that binary formats and change events encode, and JSON spells: numbers, bytes, dates and times.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use prost::encoding::{decode_varint, encode_varint};
use wasmill_core::json::{Json, members};

use crate::write::number::Number;

pub const NANOS_A_SECOND: i128 = 1_000_000_000;
pub const NANOS_A_DAY: i128 = 86_400 * NANOS_A_SECOND;
pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The most digits of a decimal, on either side of its point. Longer ones take quadratic time.
const MAX_DIGITS: usize = 20_000;

/// The nanoseconds in a unit that has this many `digits` after the second.
pub fn unit(digits: u8) -> i128 {
    10_i128.pow(9 - u32::from(digits))
}

/// The date and time that lie `nanos` after 1970 began, if that is within the calendar.
///
/// The library's instants cannot be the last day of 9999, which is the usual "valid until further notice".
pub fn date_time(nanos: i128) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok()
}

/// Appends the point and the digits of a second's fraction, with no zero at their end.
pub fn write_fraction(nanos: u32, out: &mut Vec<u8>) {
    if nanos > 0 {
        _ = write!(out, ".{nanos:09}");
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Appends `bytes` as a JSON string in Base64.
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    _ = write!(out, "\"{}\"", base64::display::Base64Display::new(bytes, &BASE64_STANDARD));
}

/// The text of a JSON value, if it is a string.
pub fn text(value: &[u8]) -> Option<Cow<'_, str>> {
    if let Json::Text(text) = Json::parse(value) { Some(text) } else { None }
}

/// What a field of text holds for a JSON value: a string's text, and any other value as it was written.
pub fn any_text(value: &[u8]) -> Cow<'_, str> {
    text(value).unwrap_or_else(|| String::from_utf8_lossy(value))
}

/// The bytes that a JSON value spells: in Base64, or as the `{"base64": …}` of a Kafka source.
pub fn bytes(mut value: &[u8]) -> Option<Vec<u8>> {
    if value.starts_with(b"{") {
        members(value, |name, inner| value = if name == "base64" { inner } else { b"null" }).ok()?;
    }
    let text = text(value)?;
    BASE64_STANDARD.decode(&*text).or_else(|_| BASE64_URL_SAFE.decode(&*text)).ok()
}

/// The nearest double to a JSON number, or the one that `"NaN"`, `"Infinity"` or `"-Infinity"` names.
pub fn double(value: &[u8]) -> Option<f64> {
    match value {
        b"\"NaN\"" => Some(f64::NAN),
        b"\"Infinity\"" => Some(f64::INFINITY),
        b"\"-Infinity\"" => Some(f64::NEG_INFINITY),
        _ => str::from_utf8(value).ok()?.parse().ok().filter(|double: &f64| double.is_finite()),
    }
}

/// The same for a float.
pub fn float(value: &[u8]) -> Option<f32> {
    double(value).filter(|double| !double.is_finite() || (*double as f32).is_finite()).map(|it| it as f32)
}

/// Appends the decimal whose digits are in big-endian two's complement, unless it has too many.
pub fn write_decimal(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<(), &'static str> {
    if unscaled.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
        return Err("it has too many digits");
    }
    let digits = BigInt::from_signed_bytes_be(unscaled);
    let decimal = BigDecimal::new(digits, scale).with_scale(scale.max(0));
    out.extend(decimal.to_plain_string().bytes());
    Ok(())
}

/// A JSON number times `10^scale` in big-endian two's complement, if that is whole and has at most `precision` digits.
pub fn unscaled(value: &[u8], precision: usize, scale: usize) -> Option<Vec<u8>> {
    let number = Number::parse(value).filter(|_| value.len() <= MAX_DIGITS && scale <= MAX_DIGITS)?;
    let digits = number.whole_digits() + scale as i64;
    if number.scale() > scale as i64 || digits > precision.min(MAX_DIGITS) as i64 {
        return None;
    }
    let decimal = BigDecimal::parse_bytes(value, 10)?.with_scale(scale as i64);
    Some(decimal.into_bigint_and_exponent().0.to_signed_bytes_be())
}

/// Appends a signed number as a varint in zigzag form, which is Avro's `long` and Protobuf's `sint64`.
#[inline]
pub fn put_signed(number: i64, out: &mut Vec<u8>) {
    encode_varint((number << 1 ^ number >> 63) as u64, out);
}

/// The signed number whose zigzag form is `bits`.
#[inline]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// Takes what [`put_signed`] wrote.
#[inline]
pub fn take_signed(input: &mut &[u8]) -> Option<i64> {
    decode_varint(input).ok().map(unzigzag)
}
