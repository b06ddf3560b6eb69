//! The [quick](crate::quick) reader of packed values.

use serde::de::value::{BorrowedBytesDeserializer, BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::marker::*;
use super::token::{self, Token, to_json};
use crate::error::Result;
use crate::plain;
use crate::quick::{GivenUp, MOST_DEPTH, Read, methods, visit_integer, with_serde_json};

/// Reads a packed value. `what` names it in an error.
#[inline]
pub(crate) fn parse<T: DeserializeOwned>(packed: &[u8], what: &str) -> Result<T> {
    let mut reader = Reader { rest: packed, depth: 0 };
    match T::deserialize(&mut reader) {
        Ok(value) if reader.rest.is_empty() => Ok(value),
        _ => parse_json(packed, what),
    }
}

#[inline(never)]
fn parse_json<T: DeserializeOwned>(packed: &[u8], what: &str) -> Result<T> {
    let parse = |json: &[u8]| crate::parse::parse(json, || what.to_owned());
    match token::next(&mut { packed }) {
        Some(Token::Json(json)) => parse(json),
        _ => parse(&to_json(packed).ok_or_else(|| format!("{what} is not JSON"))?),
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    depth: u8,
}

impl<'a> Reader<'a> {
    /// Works on a copy, so that the reader itself can stay in registers.
    #[inline(always)]
    fn token(&mut self) -> Read<Token<'a>> {
        let mut rest = self.rest;
        let token = token::next(&mut rest);
        self.rest = rest;
        token.ok_or(GivenUp)
    }

    #[inline(always)]
    fn visit_integer<V: Visitor<'a>>(&mut self, visitor: V) -> Read<V::Value> {
        let (natural, rest) = match *self.rest {
            [small @ ..SHORT_MAP, ref rest @ ..] => (small.into(), rest),
            [U16, a, b, ref rest @ ..] => (u16::from_be_bytes([a, b]).into(), rest),
            [U32, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]).into(), rest),
            [U64, ref rest @ ..] if let Some((&bytes, rest)) = rest.split_first_chunk() => {
                (u64::from_be_bytes(bytes), rest)
            }
            _ => match self.token()? {
                Token::Natural(natural) => (natural, self.rest),
                Token::Negative(negative) => return visitor.visit_i64(negative),
                _ => return Err(GivenUp),
            },
        };
        self.rest = rest;
        visitor.visit_u64(natural)
    }

    #[inline(always)]
    fn text_bytes(&mut self) -> Read<&'a [u8]> {
        if let [marker @ SHORT_TEXT..NULL, ref rest @ ..] = *self.rest {
            self.rest = rest;
            return self.rest.split_off(..usize::from(marker - SHORT_TEXT)).ok_or(GivenUp);
        }
        if let Token::Text(text) = self.token()? { Ok(text) } else { Err(GivenUp) }
    }

    #[inline]
    fn text(&mut self) -> Read<&'a str> {
        str::from_utf8(self.text_bytes()?).map_err(|_| GivenUp)
    }

    /// Reads all of an array or a map, by its `short` marker.
    #[inline(always)]
    fn within<T>(
        &mut self,
        short: u8,
        are_fields: bool,
        read: impl FnOnce(&mut Items<'_, 'a>) -> Read<T>,
    ) -> Read<T> {
        let count = match *self.rest {
            [marker, ref rest @ ..] if marker & 0xf0 == short => {
                self.rest = rest;
                (marker - short).into()
            }
            _ => match (self.token()?, short) {
                (Token::Array(count), SHORT_ARRAY) | (Token::Map(count), SHORT_MAP) => count,
                _ => return Err(GivenUp),
            },
        };
        self.items(count, are_fields, read)
    }

    #[inline(always)]
    fn items<T>(
        &mut self,
        left: u32,
        are_fields: bool,
        read: impl FnOnce(&mut Items<'_, 'a>) -> Read<T>,
    ) -> Read<T> {
        if self.depth == MOST_DEPTH {
            return Err(GivenUp);
        }
        self.depth += 1;
        let mut items = Items { reader: self, left, are_fields };
        let value = read(&mut items).and_then(|value| if items.left == 0 { Ok(value) } else { Err(GivenUp) });
        self.depth -= 1;
        value
    }
}

/// The elements of an array, or the members of a map.
struct Items<'r, 'a> {
    reader: &'r mut Reader<'a>,
    left: u32,
    /// Whether names are those of a struct's fields, which are matched without being made text.
    are_fields: bool,
}

impl Items<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }
}

impl<'a> SeqAccess<'a> for Items<'_, 'a> {
    type Error = GivenUp;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.has_next().then(|| seed.deserialize(&mut *self.reader)).transpose()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left as usize)
    }
}

impl<'a> MapAccess<'a> for Items<'_, 'a> {
    type Error = GivenUp;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if !self.has_next() {
            Ok(None)
        } else if self.are_fields {
            seed.deserialize(BorrowedBytesDeserializer::new(self.reader.text_bytes()?)).map(Some)
        } else {
            seed.deserialize(Name(self.reader.text()?)).map(Some)
        }
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<S::Value> {
        seed.deserialize(&mut *self.reader)
    }
}

/// The name of a map's member, which may stand for an integer.
struct Name<'a>(&'a str);

impl<'a> Deserializer<'a> for Name<'a> {
    type Error = GivenUp;

    methods! {
        deserialize_any() => |name, visitor| visitor.visit_borrowed_str(name.0);
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            => |name, visitor| visit_integer(plain::parse(name.0.as_bytes()).ok_or(GivenUp)?, visitor);
        deserialize_newtype_struct(&'static str) => |name, visitor| visitor.visit_newtype_struct(name);
        deserialize_enum(&'static str, &'static [&'static str])
            => |name, visitor| visitor.visit_enum(BorrowedStrDeserializer::new(name.0));
        deserialize_bool() deserialize_f32() deserialize_f64() deserialize_option() deserialize_bytes()
        deserialize_byte_buf() => |_name, _visitor| Err(GivenUp);
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> char str string unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = GivenUp;

    methods! {
        deserialize_any() deserialize_ignored_any() => |reader, visitor| match reader.token()? {
            Token::Null => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Natural(number) => visitor.visit_u64(number),
            Token::Negative(number) => visitor.visit_i64(number),
            Token::Float(number) => visitor.visit_f64(number),
            Token::Text(text) => visitor.visit_borrowed_str(str::from_utf8(text).map_err(|_| GivenUp)?),
            Token::Json(json @ [b'-' | b'0'..=b'9', ..]) => with_serde_json(json, |json| json.deserialize_any(visitor)),
            Token::Json(_) => Err(GivenUp),
            Token::Array(count) => reader.items(count, false, |items| visitor.visit_seq(items)),
            Token::Map(count) => reader.items(count, false, |items| visitor.visit_map(items)),
        };
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            => |reader, visitor| reader.visit_integer(visitor);
        deserialize_f32() => |reader, visitor| match reader.token()? {
            Token::Json(json) => with_serde_json(json, |json| json.deserialize_f32(visitor)),
            _ => Err(GivenUp),
        };
        deserialize_f64() => |reader, visitor| match reader.token()? {
            Token::Float(number) => visitor.visit_f64(number),
            Token::Natural(number) => visitor.visit_u64(number),
            Token::Json(json) => with_serde_json(json, |json| json.deserialize_f64(visitor)),
            _ => Err(GivenUp),
        };
        deserialize_bool() => |reader, visitor| match reader.rest.split_off_first() {
            Some(&marker @ (FALSE | TRUE)) => visitor.visit_bool(marker == TRUE),
            _ => Err(GivenUp),
        };
        deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
            => |reader, visitor| visitor.visit_borrowed_str(reader.text()?);
        deserialize_option() => |reader, visitor| match *reader.rest {
            [NULL, ref rest @ ..] => {
                reader.rest = rest;
                visitor.visit_none()
            }
            [EXT_8..=EXT_32 | FIXED_EXT_1..=FIXED_EXT_16, ..] => match reader.token()? {
                Token::Json(json @ [b'-' | b'0'..=b'9', ..]) => {
                    with_serde_json(json, |json| json.deserialize_option(visitor))
                }
                _ => Err(GivenUp),
            },
            _ => visitor.visit_some(reader),
        };
        deserialize_unit() deserialize_unit_struct(&'static str) => |reader, visitor| match reader.rest.split_off_first() {
            Some(&NULL) => visitor.visit_unit(),
            _ => Err(GivenUp),
        };
        deserialize_newtype_struct(&'static str) => |reader, visitor| visitor.visit_newtype_struct(reader);
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
            => |reader, visitor| reader.within(SHORT_ARRAY, false, |items| visitor.visit_seq(items));
        deserialize_map() => |reader, visitor| reader.within(SHORT_MAP, false, |items| visitor.visit_map(items));
        deserialize_struct(&'static str, &'static [&'static str])
            => |reader, visitor| reader.within(SHORT_MAP, true, |items| visitor.visit_map(items));
        deserialize_enum(&'static str, &'static [&'static str]) => |reader, visitor| match reader.rest.first() {
            Some(SHORT_TEXT..NULL) => visitor.visit_enum(BorrowedStrDeserializer::new(reader.text()?)),
            _ => reader.within(SHORT_MAP, false, |items| visitor.visit_enum(MapAccessDeserializer::new(items))),
        };
        deserialize_bytes() deserialize_byte_buf() => |_reader, _visitor| Err(GivenUp);
    }
}
