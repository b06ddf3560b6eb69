//! What an operator is given: records in several forms, and keys.

use std::fmt;

use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::bytes::contains;
use crate::error::Result;
use crate::fields::fields_of;
use crate::parse::parse;
use crate::plain;
use crate::row::Row;

/// A form in which an operator takes its records: any type that serde can read from JSON, or
/// [`Raw`], [`Ignored`] or [`Side`]. Implement it to read another encoding.
pub trait Input<'a>: Sized {
    /// Reads a record. `right` says that it came from the `right` input of an operator with two.
    fn decode(record: &'a [u8], right: bool) -> Result<Self>;

    /// The JSON fields that it reads, if it needs no others. The host then sends only those. A nested one
    /// is asked for as `a.b`, and arrives under that name.
    fn fields() -> Option<Vec<&'static str>> {
        None
    }

    /// Reads the selected fields straight from their columns. With `None`, `decode` gets their JSON.
    #[doc(hidden)]
    #[inline]
    fn from_row(_: Row<'a>, _right: bool) -> Option<Self> {
        None
    }
}

impl<'a, T: Deserialize<'a>> Input<'a> for T {
    #[inline]
    fn decode(record: &'a [u8], _: bool) -> Result<Self> {
        Raw(record).parse()
    }

    fn fields() -> Option<Vec<&'static str>> {
        fields_of::<T>().map(Vec::from)
    }

    #[inline(always)]
    fn from_row(row: Row<'a>, _: bool) -> Option<Self> {
        row.read()
    }
}

/// A whole record, as the bytes that it arrived in. They need not be JSON.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    /// Reads it as JSON.
    #[inline]
    pub fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        parse(self.0, || "the record".to_owned())
    }
}

impl<'a> Input<'a> for Raw<'a> {
    #[inline]
    fn decode(record: &'a [u8], _: bool) -> Result<Self> {
        Ok(Self(record))
    }
}

/// A record of which only the key and the time matter. It is neither copied nor parsed.
#[derive(Clone, Copy, Debug)]
pub struct Ignored;

impl Input<'_> for Ignored {
    #[inline]
    fn decode(_: &[u8], _: bool) -> Result<Self> {
        Ok(Self)
    }

    fn fields() -> Option<Vec<&'static str>> {
        Some(Vec::new())
    }

    #[inline]
    fn from_row(_: Row<'_>, _: bool) -> Option<Self> {
        Some(Self)
    }
}

/// A record of an operator with two inputs.
#[derive(Clone, Copy, Debug)]
pub enum Side<L, R> {
    /// From the manifest's `left`.
    Left(L),
    /// From the manifest's `right`.
    Right(R),
}

impl<'a, L: Input<'a>, R: Input<'a>> Input<'a> for Side<L, R> {
    #[inline]
    fn decode(record: &'a [u8], right: bool) -> Result<Self> {
        if right {
            R::decode(record, right).map(Self::Right)
        } else {
            L::decode(record, right).map(Self::Left)
        }
    }

    fn fields() -> Option<Vec<&'static str>> {
        let mut fields = [L::fields()?, R::fields()?].concat();
        fields.sort_unstable();
        fields.dedup();
        Some(fields)
    }

    #[inline]
    fn from_row(row: Row<'a>, right: bool) -> Option<Self> {
        if right { R::from_row(row, right).map(Self::Right) } else { L::from_row(row, right).map(Self::Left) }
    }
}

/// A record's key. It serializes as the key field's value, as an array if there are several fields,
/// and as `null` if the operator has no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<'a>(pub(crate) &'a str);

impl<'a> Key<'a> {
    /// Its canonical JSON text, such as `"N14228"` with the quotes. Empty if there is no key.
    pub fn as_json(self) -> &'a str {
        self.0
    }

    /// Reads it as a type of your own: `String`, a number, or a tuple for several fields.
    pub fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        parse(if self.0.is_empty() { b"null" } else { self.0.as_bytes() }, || "the key".to_owned())
    }
}

impl Serialize for Key<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_bytes() {
            [b'"', text @ .., b'"'] if !contains(text, b'\\') => {
                serializer.serialize_str(&self.0[1..=text.len()])
            }
            json if let Some(integer) = plain::parse(json) => serializer.serialize_i64(integer),
            _ => self.parse::<&RawValue>().map_err(S::Error::custom)?.serialize(serializer),
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_json())
    }
}
