//! Asks a type's `Deserialize` which fields it reads, so that the host can leave out the others.

use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// The fields of a plain struct, aliases included. `None` for a type that may look at any field.
pub(crate) fn fields_of<'de, T: Deserialize<'de>>() -> Option<&'static [&'static str]> {
    match T::deserialize(Probe) {
        Err(Finding::Fields(fields)) => Some(fields),
        _ => None,
    }
}

struct Probe;

#[derive(Debug)]
enum Finding {
    Fields(&'static [&'static str]),
    RefusesOtherFields,
    Nothing,
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Finding;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Finding> {
        Err(Finding::Nothing)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Finding> {
        // A struct with `deny_unknown_fields` must see the other fields in order to refuse them.
        match visitor.visit_map(MapDeserializer::new(std::iter::once(("\0", ())))) {
            Err(Finding::RefusesOtherFields) => Err(Finding::Nothing),
            _ => Err(Finding::Fields(fields)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl de::Error for Finding {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Nothing
    }

    fn unknown_field(_: &str, _: &'static [&'static str]) -> Self {
        Self::RefusesOtherFields
    }
}

impl std::error::Error for Finding {}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "the types are probed, never read")]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Plain<'a> {
        #[serde(rename = "tail")]
        tailnum: &'a str,
        #[serde(alias = "to")]
        dest: Option<String>,
        #[serde(skip)]
        scratch: u8,
    }

    #[derive(serde::Deserialize)]
    struct Flattened {
        id: u64,
        #[serde(flatten)]
        rest: serde_json::Value,
    }

    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        id: u64,
    }

    #[derive(serde::Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Click { id: u64 },
    }

    #[test]
    fn a_plain_struct_names_its_fields_as_they_are_in_json() {
        assert_eq!(fields_of::<Plain>(), Some(&["tail", "dest", "to"][..]));
    }

    #[test]
    fn a_type_that_may_look_at_any_field_names_none() {
        assert_eq!(fields_of::<Flattened>(), None);
        assert_eq!(fields_of::<Strict>(), None);
        assert_eq!(fields_of::<Tagged>(), None);
        assert_eq!(fields_of::<serde_json::Value>(), None);
    }
}
