//! The JSON text of numbers, times and bytes.

use std::io::Write;

use arrow_array::types::{ArrowPrimitiveType, Float16Type};
use base64::Engine;
use bigdecimal::num_bigint::BigInt;
use serde::Serialize;
use wasmill_core::batch::Field;
use wasmill_core::json::{Fixed, is_json, write_short_string, write_string};
use wasmill_core::stored_type::StoredType;
use wasmill_core::time::RECORD_TIMES;

/// The field of a value that was appended, as if it started its record, or else what is wrong with the value.
pub type Written = Result<Field, &'static str>;

const DAY_SECONDS: i64 = 86_400;
const SECOND_NANOS: u32 = 1_000_000_000;
/// The Julian day of 1970-01-01.
const JULIAN_EPOCH: i64 = 2_440_588;
/// With a greater scale, zeros at the end are room that the writer left, and are dropped.
const MOST_PADDED_SCALE: u8 = 9;
/// No decimal of 255 digits needs more.
const MOST_DECIMAL_BYTES: usize = 128;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Appends the first `len` bytes of `text` with a copy of fixed length, which needs no call.
#[inline(always)]
pub fn append_first<const N: usize>(text: &[u8; N], len: usize, out: &mut Vec<u8>) {
    let end = out.len() + len;
    out.extend_from_slice(text);
    out.truncate(end);
}

/// The field of what was appended from `start` on.
#[inline(always)]
pub fn untyped(start: usize, out: &[u8]) -> Field {
    Field::new(0, (out.len() - start) as u32)
}

/// The digits of a number below 10^8, the first in the lowest byte. It splits halves, then pairs, then digits.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    let halves = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (halves - 100 * hundreds) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

#[inline(always)]
pub fn decimal(units: i64, scale: u8, out: &mut Vec<u8>) -> Field {
    if units.unsigned_abs() >= 100_000_000 || scale >= 8 {
        return long_decimal(itoa::Buffer::new().format(units), scale, out);
    }
    let start = out.len();
    let digits = eight_digits(units.unsigned_abs() as u32);
    let whole = 8 - usize::from(scale);
    let zeros = (digits.trailing_zeros() as usize / 8).min(whole - 1);
    append_first(b"-", (units < 0).into(), out);
    append_first(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), whole - zeros, out);
    if scale > 0 {
        let fraction = ((digits | ZEROS) >> (8 * whole)) << 8 | u64::from(b'.');
        append_first(&fraction.to_le_bytes(), usize::from(scale) + 1, out);
    }
    Field::of_number(0, (out.len() - start) as u32, Some(Fixed { units, scale }))
}

/// `units` is the text of a whole number.
fn long_decimal(units: &str, scale: u8, out: &mut Vec<u8>) -> Field {
    let start = out.len();
    let (sign, digits) = units.split_at(units.starts_with('-').into());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    let kept = if scale > MOST_PADDED_SCALE { fraction.trim_end_matches('0') } else { fraction };
    out.extend_from_slice(sign.as_bytes());
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
    if !kept.is_empty() {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(kept.as_bytes());
    }
    Field::of_json(&out[start..])
}

/// A float has its shortest form, and is null unless it is finite.
pub fn number(value: impl Serialize, out: &mut Vec<u8>) -> Field {
    let start = out.len();
    // Writing a number to a vector cannot fail.
    let _ = serde_json::to_writer(&mut *out, &value);
    Field::of_json(&out[start..])
}

#[inline]
pub fn text(bytes: &[u8], out: &mut Vec<u8>) -> Written {
    let start = out.len();
    if !write_short_string(bytes, out) {
        write_string(simdutf8::basic::from_utf8(bytes).or(Err("has text that is not UTF-8"))?, out);
    }
    let len = out.len() - start;
    Ok(if len == bytes.len() + 2 { Field::plain_text(0, len as u32) } else { untyped(start, out) })
}

/// The seconds and the nanoseconds in a count of units that have so many `digits` after the second.
#[inline(always)]
pub fn seconds(count: i64, digits: u8) -> (i64, u32) {
    let split = |unit: u32| {
        (count.div_euclid(unit.into()), count.rem_euclid(unit.into()) as u32 * (SECOND_NANOS / unit))
    };
    match digits {
        3 => split(1_000),
        6 => split(1_000_000),
        _ => split(SECOND_NANOS),
    }
}

/// Appends a time of day, with no fraction or with 3, 6 or 9 digits of one.
#[inline(always)]
fn clock(seconds: u32, nanos: u32, out: &mut Vec<u8>) {
    let digits = eight_digits(seconds / 3600 * 1_000_000 + seconds / 60 % 60 * 1000 + seconds % 60);
    out.extend_from_slice(&(digits + u64::from_le_bytes(*b"00:00:00")).to_le_bytes());
    let len = match nanos {
        0 => 0,
        _ if nanos.is_multiple_of(1_000_000) => 4,
        _ if nanos.is_multiple_of(1_000) => 7,
        _ => 10,
    };
    let last = u128::from(b'0' + (nanos % 10) as u8) << 72;
    let fraction = u128::from(b'.') | u128::from(eight_digits(nanos / 10) | ZEROS) << 8 | last;
    append_first(&fraction.to_le_bytes(), len, out);
}

pub fn time((seconds, nanos): (i64, u32), out: &mut Vec<u8>) -> Written {
    if !(0..=DAY_SECONDS).contains(&seconds) {
        return Err("has a time of day that is outside the day");
    }
    let start = out.len();
    out.push(b'"');
    clock(seconds as u32, nanos, out);
    out.push(b'"');
    Ok(Field::plain_text(0, (out.len() - start) as u32))
}

/// Remembers the text of the last day that was written.
pub struct Calendar {
    day: i64,
    text: [u8; 12],
}

impl Default for Calendar {
    fn default() -> Self {
        Self { day: 0, text: *b"\"1970-01-01T" }
    }
}

impl Calendar {
    #[inline(always)]
    fn text_of(&mut self, day: i64) -> Result<&[u8; 12], &'static str> {
        if day != self.day {
            self.turn_to(day)?;
        }
        Ok(&self.text)
    }

    fn turn_to(&mut self, day: i64) -> Result<(), &'static str> {
        let is_known = RECORD_TIMES.contains(&day.saturating_mul(DAY_SECONDS * 1000));
        let since = is_known.then(|| jiff::SignedDuration::from_secs(day * DAY_SECONDS));
        let date = since.and_then(|since| jiff::civil::date(1970, 1, 1).checked_add(since).ok());
        let date = date.ok_or("has a date outside the years 0001 to 9999")?;
        let digits =
            eight_digits(date.year() as u32 * 10_000 + date.month() as u32 * 100 + date.day() as u32);
        let [a, b, c, d, e, f, g, h] = (digits | ZEROS).to_le_bytes();
        *self = Self { day, text: [b'"', a, b, c, d, b'-', e, f, b'-', g, h, b'T'] };
        Ok(())
    }

    pub fn date(&mut self, day: i64, out: &mut Vec<u8>) -> Written {
        append_first(self.text_of(day)?, 11, out);
        out.push(b'"');
        Ok(Field::plain_text(0, 12))
    }

    #[inline(always)]
    pub fn timestamp(&mut self, (seconds, nanos): (i64, u32), is_utc: bool, out: &mut Vec<u8>) -> Written {
        let start = out.len();
        out.extend_from_slice(self.text_of(seconds.div_euclid(DAY_SECONDS))?);
        clock(seconds.rem_euclid(DAY_SECONDS) as u32, nanos, out);
        append_first(if is_utc { b"Z\"" } else { b"\" " }, 1 + usize::from(is_utc), out);
        let end = (out.len() - start) as u32;
        Ok(match seconds >= 0 && nanos.is_multiple_of(1_000_000) {
            true => Field::time_text(0, end, seconds * 1000 + i64::from(nanos / 1_000_000)),
            false => Field::plain_text(0, end),
        })
    }
}

/// Appends a value of a type that is stored as `bytes`.
pub fn binary(bytes: &[u8], kind: &StoredType, calendar: &mut Calendar, out: &mut Vec<u8>) -> Written {
    let start = out.len();
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]));
    match (kind, bytes.len()) {
        (&StoredType::Decimal(_, scale), ..=16) => {
            let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
            let units = bytes.iter().fold(sign, |units, &byte| units << 8 | i128::from(byte));
            return Ok(match units.try_into() {
                Ok(units) => decimal(units, scale, out),
                Err(_) => long_decimal(itoa::Buffer::new().format(units), scale, out),
            });
        }
        (&StoredType::Decimal(_, scale), ..=MOST_DECIMAL_BYTES) => {
            return Ok(long_decimal(&BigInt::from_signed_bytes_be(bytes).to_string(), scale, out));
        }
        (StoredType::Float, 2) => {
            let half = <Float16Type as ArrowPrimitiveType>::Native::from_le_bytes([bytes[0], bytes[1]]);
            return Ok(number(half.to_f32(), out));
        }
        // An INT96: the nanoseconds in the day, and the Julian day.
        (StoredType::Instant(_), 12) => {
            let (seconds, nanos) = seconds(i64::from(word(0)) | i64::from(word(4)) << 32, 9);
            let day = i64::from(word(8)) - JULIAN_EPOCH;
            return calendar.timestamp((day * DAY_SECONDS + seconds, nanos), true, out);
        }
        (StoredType::Json, _) if is_json(bytes) => {
            // A line break in JSON lies between values, and a record has one line.
            out.extend(bytes.trim_ascii().iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
            return Ok(Field::of_json(&out[start..]));
        }
        (StoredType::Json, _) => return Err("has text that is not JSON"),
        (StoredType::Uuid, 16) => {
            let uuid = uuid::Uuid::from_bytes(std::array::from_fn(|at| bytes[at]));
            write_string(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()), out);
        }
        (StoredType::Interval, 12) => {
            let [months, days, millis] = [0, 4, 8].map(word);
            // Writing to a vector cannot fail.
            let _ = write!(out, r#"{{"months":{months},"days":{days},"millis":{millis}}}"#);
        }
        (StoredType::Bytes, _) => write_string(&base64::prelude::BASE64_STANDARD.encode(bytes), out),
        _ => return Err("has a value that does not fit its type"),
    }
    Ok(untyped(start, out))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_agree_with_the_libraries() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut calendar = Calendar::default();
        for _ in 0..20_000 {
            let (units, scale) = (rng.i64(..) >> rng.u8(..64), rng.u8(..20));
            let mut text = Vec::new();
            let field = decimal(units, scale, &mut text);
            assert!(is_json(&text) && field == Field::of_json(&text), "{units} at scale {scale}");
            assert_eq!(
                String::from_utf8(text).unwrap().parse(),
                Ok(bigdecimal::BigDecimal::new(units.into(), scale.into()))
            );

            let nanos = rng.i64(..) / 1000_i64.pow(rng.u32(..4)) * rng.choice([1, 0, -1]).unwrap();
            let digits = rng.choice([6, 9]).unwrap();
            let count = if digits == 6 { nanos / 1000 } else { nanos };
            let mut text = Vec::new();
            calendar.timestamp(seconds(count, digits), true, &mut text).unwrap();
            let time: jiff::Timestamp = serde_json::from_slice::<String>(&text).unwrap().parse().unwrap();
            assert_eq!(time.as_nanosecond(), i128::from(count) * 10_i128.pow(9 - u32::from(digits)));
        }
    }
}
