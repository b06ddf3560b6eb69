//! The [quick](crate::quick) reader of the JSON that the host and the SDKs write: no space, and seldom an escape.

use std::marker::PhantomData;

use serde::de::value::{BorrowedBytesDeserializer, BorrowedStrDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::quick::{GivenUp, MOST_DEPTH, Read, methods, visit_integer, with_serde_json};

#[inline]
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    read(json, PhantomData).ok()
}

#[inline]
pub(crate) fn read<'a, S: DeserializeSeed<'a>>(json: &'a [u8], seed: S) -> Read<S::Value> {
    let ending = match json.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => json.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    };
    let mut reader = Reader { rest: json, ending, depth: 0 };
    seed.deserialize(&mut reader)
        .and_then(|value| if reader.rest.is_empty() { Ok(value) } else { Err(GivenUp) })
}

struct Reader<'a> {
    rest: &'a [u8],
    /// The text's last eight bytes, the very last in the highest.
    ending: u64,
    depth: u8,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, text: &[u8; N]) -> Read<()> {
        self.rest = self.rest.split_first_chunk().filter(|(found, _)| *found == text).ok_or(GivenUp)?.1;
        Ok(())
    }

    /// The bytes of a string, which ends before any byte that is not `plain`.
    #[inline(always)]
    fn quoted(&mut self, plain: impl Fn(u8) -> bool) -> Read<&'a [u8]> {
        self.take(b"\"")?;
        let end = self.rest.iter().position(|&byte| byte == b'"' || byte == b'\\' || !plain(byte));
        let text = self.rest.split_off(..end.ok_or(GivenUp)?).ok_or(GivenUp)?;
        self.take(b"\"").map(|()| text)
    }

    #[inline]
    fn text(&mut self) -> Read<&'a str> {
        std::str::from_utf8(self.quoted(|byte| byte >= b' ')?).map_err(|_| GivenUp)
    }

    /// Reads an integer of up to 18 digits, and leaves any other number alone.
    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        let is_negative = self.rest.first() == Some(&b'-');
        let digits = &self.rest[usize::from(is_negative)..];
        let (mut magnitude, mut count) = leading_digits(match digits.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => self.ending.unbounded_shr(64 - 8 * digits.len() as u32),
        });
        while let Some(&digit @ b'0'..=b'9') = digits.get(count) {
            magnitude = magnitude.wrapping_mul(10).wrapping_add((digit - b'0').into());
            count += 1;
        }
        if !(1..=18).contains(&count)
            || (digits[0] == b'0' && (count > 1 || is_negative))
            || matches!(digits.get(count), Some(b'.' | b'e' | b'E'))
        {
            return None;
        }
        self.rest = &digits[count..];
        Some(if is_negative { -magnitude } else { magnitude })
    }

    /// Has serde_json read a number.
    fn other_number<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<serde_json::de::SliceRead<'a>>) -> serde_json::Result<T>,
    ) -> Read<T> {
        let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let number = self.rest.split_off(..self.rest.iter().take_while(is_part).count()).ok_or(GivenUp)?;
        with_serde_json(number, read)
    }

    #[inline(always)]
    fn within<T>(&mut self, [open, close]: [u8; 2], read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        self.take(&[open])?;
        self.depth += 1;
        let value = if self.depth > MOST_DEPTH { Err(GivenUp) } else { read(self) };
        self.depth -= 1;
        value.and_then(|value| self.take(&[close]).map(|()| value))
    }
}

/// The number that the bytes of `word` start with, from the lowest on, and how many digits it has.
#[inline(always)]
fn leading_digits(word: u64) -> (i64, usize) {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let digits = word ^ (ONES * b'0' as u64);
    let count = ((digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES << 7)).trailing_zeros() / 8;
    let digits = digits.unbounded_shl(64 - 8 * count);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (i64::from(fours as u32 * 10_000 + (fours >> 32) as u32), count as usize)
}

/// The elements of an array, or the members of an object.
struct Items<'r, 'a> {
    reader: &'r mut Reader<'a>,
    is_first: bool,
    /// Whether names are those of a struct's fields, which are matched without being made text.
    are_fields: bool,
}

impl<'r, 'a> Items<'r, 'a> {
    #[inline(always)]
    fn new(reader: &'r mut Reader<'a>, are_fields: bool) -> Self {
        Self { reader, is_first: true, are_fields }
    }

    #[inline(always)]
    fn has_next(&mut self) -> bool {
        if std::mem::take(&mut self.is_first) {
            !matches!(self.reader.rest.first(), Some(b']' | b'}'))
        } else {
            self.reader.take(b",").is_ok()
        }
    }
}

impl<'a> SeqAccess<'a> for Items<'_, 'a> {
    type Error = GivenUp;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.has_next().then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'a> MapAccess<'a> for Items<'_, 'a> {
    type Error = GivenUp;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if !self.has_next() {
            Ok(None)
        } else if self.are_fields {
            let name = self.reader.quoted(|byte| (b' '..=b'~').contains(&byte))?;
            seed.deserialize(BorrowedBytesDeserializer::new(name)).map(Some)
        } else {
            seed.deserialize(BorrowedStrDeserializer::new(self.reader.text()?)).map(Some)
        }
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<S::Value> {
        self.reader.take(b":")?;
        seed.deserialize(&mut *self.reader)
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = GivenUp;

    methods! {
        deserialize_any() deserialize_ignored_any() => |reader, visitor| match reader.rest.first() {
            Some(b'"') => reader.deserialize_str(visitor),
            Some(b'{') => reader.deserialize_map(visitor),
            Some(b'[') => reader.deserialize_seq(visitor),
            Some(b't' | b'f') => reader.deserialize_bool(visitor),
            Some(b'n') => reader.deserialize_unit(visitor),
            _ => match reader.integer() {
                Some(integer) => visit_integer(integer, visitor),
                None => reader.other_number(|json| json.deserialize_any(visitor)),
            },
        };
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            => |reader, visitor| visit_integer(reader.integer().ok_or(GivenUp)?, visitor);
        deserialize_f32() => |reader, visitor| reader.other_number(|json| json.deserialize_f32(visitor));
        deserialize_f64() => |reader, visitor| reader.other_number(|json| json.deserialize_f64(visitor));
        deserialize_bool() => |reader, visitor| match reader.take(b"true") {
            Ok(()) => visitor.visit_bool(true),
            Err(_) => reader.take(b"false").and_then(|()| visitor.visit_bool(false)),
        };
        deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
            => |reader, visitor| visitor.visit_borrowed_str(reader.text()?);
        deserialize_option() => |reader, visitor| match reader.take(b"null") {
            Ok(()) => visitor.visit_none(),
            Err(_) => visitor.visit_some(reader),
        };
        deserialize_unit() deserialize_unit_struct(&'static str)
            => |reader, visitor| reader.take(b"null").and_then(|()| visitor.visit_unit());
        deserialize_newtype_struct(&'static str) => |reader, visitor| visitor.visit_newtype_struct(reader);
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
            => |reader, visitor| reader.within(*b"[]", |inner| visitor.visit_seq(Items::new(inner, false)));
        deserialize_map()
            => |reader, visitor| reader.within(*b"{}", |inner| visitor.visit_map(Items::new(inner, false)));
        deserialize_struct(&'static str, &'static [&'static str])
            => |reader, visitor| reader.within(*b"{}", |inner| visitor.visit_map(Items::new(inner, true)));
        deserialize_enum(&'static str, &'static [&'static str])
            => |reader, visitor| visitor.visit_enum(BorrowedStrDeserializer::new(reader.text()?));
        deserialize_bytes() deserialize_byte_buf() => |_reader, _visitor| Err(GivenUp);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt;

    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    enum Kind {
        Bid,
    }

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Sample {
        n: i8,
        total: u64,
        price: Option<f64>,
        kind: Kind,
        pair: (bool, String),
        more: BTreeMap<String, Vec<i64>>,
    }

    const SAMPLE: &str = r#"{"n":-10,"total":100000000000000007,"price":1.5e1,"kind":"Bid","pair":[true,"é"],"more":{"a":[0,1],"":[]},"other":[null,{}]}"#;

    /// Returns whether the quick reader took it.
    fn agrees<T: DeserializeOwned + PartialEq + fmt::Debug>(json: &[u8]) -> bool {
        let Some(quick) = parse::<T>(json) else { return false };
        assert_eq!(Some(quick), serde_json::from_slice(json).ok(), "{}", String::from_utf8_lossy(json));
        true
    }

    #[test]
    fn integers_of_every_length_are_read_wherever_they_stand() {
        for digits in ["987654321012345678", "999999999999999999", "100000000000000000"] {
            for number in (1..=18).flat_map(|length| ["", "-"].map(|sign| [sign, &digits[..length]].concat()))
            {
                for json in ["#", "[#]", "[#,0,#]", "[0,0,0,0,#]"].map(|place| place.replace('#', &number)) {
                    assert!(
                        agrees::<Value>(json.as_bytes())
                            && (json != number || agrees::<i64>(json.as_bytes()))
                    );
                }
            }
        }
    }

    #[test]
    fn whatever_it_takes_serde_json_reads_alike() {
        assert!(agrees::<Sample>(SAMPLE.as_bytes()) && agrees::<Value>(SAMPLE.as_bytes()));
        for at in 0..SAMPLE.len() {
            for &byte in b"{}[]\",:\\09-+.e n\x00\xff" {
                for (removed, added) in [(0, &[byte][..]), (1, &[byte]), (1, &[])] {
                    let json = [&SAMPLE.as_bytes()[..at], added, &SAMPLE.as_bytes()[at + removed..]].concat();
                    agrees::<Sample>(&json);
                    agrees::<Value>(&json);
                }
            }
        }
        assert!(!agrees::<Value>(["[".repeat(200), "]".repeat(200)].concat().as_bytes()));
    }
}
