//! Columns, in the layout that `columns` in the WIT describes.

use std::ops::Range;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Visitor};

use crate::plain;
use crate::quick::{GivenUp, Read, methods, visit_integer, with_serde_json};

/// What all the values of a column are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer,
    Float,
    Text,
    Json,
    #[default]
    Binary,
}

/// The marks in a column's `gaps`.
pub(crate) mod gap {
    pub const NULL: u8 = 1;
    pub const MISSING: u8 = 2;
}

/// A value for each of some rows.
#[derive(Default)]
pub(crate) struct Column {
    pub kind: Kind,
    pub gaps: Vec<u8>,
    pub data: Vec<u8>,
    pub text: String,
    pub ends: Vec<u8>,
}

/// A row's value in a column that is not binary.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Null,
    Integer(i64),
    /// With its JSON, which is empty unless it is a record's field.
    Float(f64, &'a str),
    Text(&'a str),
    Json(&'a str),
}

impl Column {
    /// The number of rows, unless it holds numbers.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len() / 4
    }

    /// Where a row is, with so many bytes `between` each two.
    #[inline(always)]
    fn bounds(&self, row: usize, between: usize) -> Range<usize> {
        let end = |row: usize| u32::from_le_bytes(self.ends.as_chunks().0[row]) as usize;
        row.checked_sub(1).map_or(0, |before| end(before) + between)..end(row)
    }

    /// Where a row of a binary column is in `data`, unless it is missing.
    #[inline(always)]
    pub fn place(&self, row: usize) -> Option<Range<usize>> {
        (self.gaps.get(row) != Some(&gap::MISSING)).then(|| self.bounds(row, 0))
    }

    /// A row of a binary column, unless it is missing.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> Option<&[u8]> {
        self.place(row).map(|place| &self.data[place])
    }

    /// A row's part of `text`.
    #[inline(always)]
    pub fn text(&self, row: usize) -> &str {
        &self.text[self.bounds(row, 1)]
    }

    /// A row of any other column, unless it is missing.
    #[inline(always)]
    pub fn item(&self, row: usize) -> Option<Item<'_>> {
        if let Some(&mark @ 1..) = self.gaps.get(row) {
            return (mark == gap::NULL).then_some(Item::Null);
        }
        let number = || self.data.as_chunks().0[row];
        if self.kind == Kind::Integer {
            return Some(Item::Integer(i64::from_le_bytes(number())));
        }
        let text = if self.ends.is_empty() { "" } else { self.text(row) };
        Some(match self.kind {
            Kind::Text => Item::Text(text),
            Kind::Float => Item::Float(f64::from_le_bytes(number()), text),
            _ => Item::Json(text),
        })
    }

    /// Adds a row to a column that has `text`, or with `None` one that is missing.
    pub fn push_text(&mut self, text: Option<&str>) {
        if !self.ends.is_empty() {
            self.text.push(if self.kind == Kind::Text { '\0' } else { ',' });
        }
        self.text.push_str(text.unwrap_or_default());
        self.ends.extend((self.text.len() as u32).to_le_bytes());
        self.gaps.push(if text.is_some() { 0 } else { gap::MISSING });
    }
}

impl<'a> Item<'a> {
    /// Reads it [quickly](crate::quick).
    #[inline(always)]
    pub fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Read<S::Value> {
        match self {
            Self::Json(json) => read_json(json, seed),
            _ => seed.deserialize(self),
        }
    }

    /// Appends its JSON.
    pub fn write_json(self, out: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Integer(number) => _ = serde_json::to_writer(out, &number),
            Self::Float(number, "") => _ = serde_json::to_writer(out, &number),
            Self::Text(text) => _ = serde_json::to_writer(out, text),
            Self::Float(_, json) | Self::Json(json) => out.extend_from_slice(json.as_bytes()),
        }
    }
}

#[inline(never)]
fn read_json<'a, S: DeserializeSeed<'a>>(json: &'a str, seed: S) -> Read<S::Value> {
    plain::read(json.as_bytes(), seed)
}

impl<'a> Deserializer<'a> for Item<'a> {
    type Error = GivenUp;

    methods! {
        deserialize_any() deserialize_ignored_any() => |item, visitor| match item {
            Item::Null => visitor.visit_unit(),
            Item::Integer(number) => visit_integer(number, visitor),
            Item::Text(text) => visitor.visit_borrowed_str(text),
            Item::Float(number, "") => visitor.visit_f64(number),
            Item::Float(_, json) | Item::Json(json) => with_serde_json(json.as_bytes(), |json| json.deserialize_any(visitor)),
        };
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() => |item, visitor| match item {
            Item::Integer(number) => visit_integer(number, visitor),
            _ => Err(GivenUp),
        };
        deserialize_f32() => |item, visitor| match item {
            Item::Integer(number) => visit_integer(number, visitor),
            Item::Float(number, "") => visitor.visit_f64(number),
            Item::Float(_, json) => with_serde_json(json.as_bytes(), |json| json.deserialize_f32(visitor)),
            _ => Err(GivenUp),
        };
        deserialize_f64() => |item, visitor| match item {
            Item::Integer(number) => visit_integer(number, visitor),
            Item::Float(number, _) => visitor.visit_f64(number),
            _ => Err(GivenUp),
        };
        deserialize_char() deserialize_str() deserialize_string() deserialize_identifier() => |item, visitor| match item {
            Item::Text(text) => visitor.visit_borrowed_str(text),
            _ => Err(GivenUp),
        };
        deserialize_enum(&'static str, &'static [&'static str]) => |item, visitor| match item {
            Item::Text(text) => visitor.visit_enum(BorrowedStrDeserializer::new(text)),
            _ => Err(GivenUp),
        };
        deserialize_option() => |item, visitor| match item {
            Item::Null => visitor.visit_none(),
            _ => visitor.visit_some(item),
        };
        deserialize_newtype_struct(&'static str) => |item, visitor| visitor.visit_newtype_struct(item);
        deserialize_bool() deserialize_unit() deserialize_unit_struct(&'static str) deserialize_bytes()
        deserialize_byte_buf() deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_map() deserialize_struct(&'static str, &'static [&'static str]) => |_item, _visitor| Err(GivenUp);
    }
}
