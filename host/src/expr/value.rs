//! What an expression computes with.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::number;
use crate::json::{self, Json};

/// A field that an expression names.
#[derive(Debug)]
pub struct Field {
    /// Its number for `Row::field`.
    pub index: usize,
    /// Its path, as the scan knows it.
    pub path: String,
    /// How an expression writes it.
    pub spelling: String,
}

/// Why an expression has no value. `||` and `&&` may discard one, so the usual kind is cheap.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The record lacks this field.
    Missing(Arc<Field>),
    /// Any other cause.
    Other(String),
}

impl Fault {
    /// `operation` does not apply to values of these kinds.
    #[cold]
    pub fn mismatch(operation: &str, values: &[&Value<'_>]) -> Self {
        let kinds: Vec<_> = values.iter().map(|value| value.kind()).collect();
        let hint = if kinds.contains(&"null") { " (rule that out first with `!= null`)" } else { "" };
        Self::Other(format!("`{operation}` does not apply to {}{hint}", kinds.join(" and ")))
    }

    /// An object other than the record lacks the member `name`.
    #[cold]
    pub fn no_member(name: &str) -> Self {
        Self::Other(format!("an object has no field `{name}` (test for it with `has`)"))
    }
}

/// A value, or why there is none.
pub type Outcome<'a> = Result<Value<'a>, Fault>;

/// A JSON value.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Wider than arithmetic's results may be, so that long identifiers compare exactly.
    Int(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// The JSON text of a list or an object.
    Nested(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    /// Reads valid JSON text with no space around it.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Self {
        match Json::parse(text) {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Int(number) => Self::Int(number.into()),
            Json::Float(number) if number.abs() < i64::MAX as f64 => Self::Float(number),
            Json::Float(number) => {
                String::from_utf8_lossy(text).parse().map_or(Self::Float(number), Self::Int)
            }
            Json::Text(text) => Self::Text(text),
            Json::Nested(text) => Self::Nested(text.into()),
        }
    }

    /// The same value, with no copy of its text.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Nested(text) => Value::Nested(Cow::Borrowed(text)),
            scalar => scalar.clone(),
        }
    }

    /// The same value, with its own copy of its text.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(flag),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Nested(text) => Value::Nested(text.into_owned().into()),
        }
    }

    /// What messages call it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Text(_) => "text",
            Self::Nested(text) if is_list(text) => "a list",
            Self::Nested(_) => "an object",
        }
    }

    /// Whether both are the same JSON value. Values of different kinds are unequal.
    #[inline]
    pub fn equals(&self, other: &Value<'_>) -> bool {
        match (self, other) {
            (Self::Null, Value::Null) => true,
            (Self::Bool(a), Value::Bool(b)) => a == b,
            (Self::Text(a), Value::Text(b)) => a == b,
            (Self::Nested(a), Value::Nested(b)) => nested_are_equal(a, b),
            _ => number::compare(self, other).is_some_and(|order| order.is_eq()),
        }
    }

    /// Appends it as JSON.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(flag) => out.extend_from_slice(if *flag { b"true" } else { b"false" }),
            Self::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
            Self::Float(number) => {
                number::finite(*number)?;
                // Writing a finite number to a vector cannot fail.
                let _ = serde_json::to_writer(out, number);
            }
            Self::Text(text) => json::write_string(text, out),
            Self::Nested(text) => out.extend_from_slice(text),
        }
        Ok(())
    }
}

/// Whether the text of a [`Value::Nested`] is a list and not an object.
pub fn is_list(text: &[u8]) -> bool {
    text.starts_with(b"[")
}

/// Visits the text of each element of a list.
pub fn each_element<'a>(list: &'a [u8], visit: impl FnMut(&'a [u8])) {
    // The text has been validated.
    let _ = json::elements(list, visit);
}

/// The text of each element of a list.
pub fn elements_of(list: &[u8]) -> Vec<&[u8]> {
    let mut elements = Vec::new();
    each_element(list, |element| elements.push(element));
    elements
}

/// The text of each member of an object, by name.
pub fn members_of(object: &[u8]) -> BTreeMap<Cow<'_, str>, &[u8]> {
    let mut members = BTreeMap::new();
    // The text has been validated.
    let _ = json::members(object, |name, text| {
        members.insert(name, text);
    });
    members
}

fn nested_are_equal(a: &[u8], b: &[u8]) -> bool {
    let same = |a: &[u8], b: &[u8]| Value::parse(a).equals(&Value::parse(b));
    match (is_list(a), is_list(b)) {
        (true, true) => {
            let (these, those) = (elements_of(a), elements_of(b));
            these.len() == those.len() && these.iter().zip(those).all(|(a, b)| same(a, b))
        }
        (false, false) => {
            let (these, those) = (members_of(a), members_of(b));
            these.keys().eq(those.keys()) && these.values().zip(those.values()).all(|(a, b)| same(a, b))
        }
        _ => false,
    }
}
