//! The selected fields of a record, which arrive as a row of the call's columns.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::column::{Column, Item};
use crate::error::Result;
use crate::parse::parse;
use crate::quick::{GivenUp, Read};

/// A row of the columns of these names.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) names: &'a [&'static str],
    pub(crate) columns: &'a [Column],
    pub(crate) index: usize,
}

impl<'a> Row<'a> {
    /// Reads it as a struct, [quickly](crate::quick).
    #[inline(always)]
    pub(crate) fn read<T: Deserialize<'a>>(self) -> Option<T> {
        T::deserialize(self).ok()
    }

    /// Replaces `out` with the JSON object of its fields.
    pub(crate) fn write_json(self, out: &mut Vec<u8>) {
        out.clear();
        out.push(b'{');
        for (name, column) in self.names.iter().zip(self.columns) {
            let Some(item) = column.item(self.index) else { continue };
            out.extend((out.len() > 1).then_some(b','));
            Item::Text(name).write_json(out);
            out.push(b':');
            item.write_json(out);
        }
        out.push(b'}');
    }
}

/// Reads one item by itself. `what` names it in an error.
#[inline(always)]
pub(crate) fn parse_item<'a, T: Deserialize<'a>>(item: Item<'a>, what: impl FnOnce() -> String) -> Result<T> {
    item.read(PhantomData).or_else(|GivenUp| parse_in_full(item, what))
}

#[cold]
fn parse_in_full<'a, T: Deserialize<'a>>(item: Item<'a>, what: impl FnOnce() -> String) -> Result<T> {
    let value: serde_json::Value = match item {
        Item::Float(number, "") => number.into(),
        Item::Float(_, json) | Item::Json(json) => return parse(json.as_bytes(), what),
        Item::Null => ().into(),
        Item::Integer(number) => number.into(),
        Item::Text(text) => text.into(),
    };
    T::deserialize(value).map_err(|error| format!("{}: {error}", what()).into())
}

impl<'a> Deserializer<'a> for Row<'a> {
    type Error = GivenUp;

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Read<V::Value> {
        Err(GivenUp)
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        visitor.visit_map(Fields {
            left: self.names.iter().zip(self.columns),
            row: self.index,
            item: Item::Null,
        })
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct Fields<'a, I> {
    left: I,
    row: usize,
    /// The value of the field whose name was given last.
    item: Item<'a>,
}

impl<'a, I: Iterator<Item = (&'a &'static str, &'a Column)>> MapAccess<'a> for Fields<'a, I> {
    type Error = GivenUp;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        for (name, column) in self.left.by_ref() {
            if let Some(item) = column.item(self.row) {
                self.item = item;
                return seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<S::Value> {
        self.item.read(seed)
    }
}
