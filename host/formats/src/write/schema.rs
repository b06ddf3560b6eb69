//! The types of a Parquet sink's columns, and which values each holds without loss.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use wasmill_core::column::{Column, ColumnType};
use wasmill_core::json::{self, Json, elements};
use wasmill_core::key::are_same;
use wasmill_core::message::excerpt;

use super::number::{decimal, double, integer, nearest_decimal, nearest_double};
use super::packed::push_entry;
use super::times::{date, timestamp};

/// The type of a column, or of a part of one. Checkpoints store it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataType {
    /// Only nulls. Files of 0.1.0 have it.
    Null,
    /// Text, for a column that had no value when the schema was settled. It takes only text.
    Unknown,
    Boolean,
    Integer,
    /// With its precision and scale.
    Decimal(u8, u8),
    Double,
    /// It takes any value, as that was written.
    Text,
    Json,
    Date,
    /// With 3, 6 or 9 digits after the second.
    Timestamp(u8),
    List(Box<DataType>),
    Struct(Schema),
}

/// Which of a number's digits its type must keep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Digits {
    All,
    /// As many as it can.
    First,
}

/// The columns of every file of a sink, or the fields of a struct.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Schema(#[serde(with = "indexmap::map::serde_seq")] pub(crate) Fields<DataType>);

impl PartialEq for Schema {
    /// The order of the columns counts too.
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().eq(&other.0)
    }
}

/// Values by name, in the order in which they were added.
pub type Fields<T> = IndexMap<String, T, foldhash::fast::RandomState>;

/// The value of `name`, which `make` gives if the name is new. A known name is not copied.
pub fn entry<'a, T>(fields: &'a mut Fields<T>, name: &str, make: impl FnOnce() -> T) -> &'a mut T {
    let number = fields.get_index_of(name).unwrap_or_else(|| fields.insert_full(name.to_owned(), make()).0);
    &mut fields[number]
}

/// Why a value cannot be written.
pub struct Misfit {
    /// The path of its column.
    path: String,
    /// What is wrong with it there, such as `cannot hold 2.5`.
    problem: String,
}

impl Misfit {
    pub fn new(problem: String) -> Self {
        Self { path: String::new(), problem }
    }

    /// The same misfit, seen from the object that has it as the member `name`.
    pub fn within(mut self, name: &str) -> Self {
        self.path = if self.path.is_empty() { name.to_owned() } else { format!("{name}.{}", self.path) };
        self
    }

    /// The same misfit, with the reason for its problem.
    pub fn because(mut self, cause: &str) -> Self {
        self.problem = format!("{}: {cause}", self.problem);
        self
    }

    /// The cause of a bad record in a format whose schema has fields.
    pub fn of_field(&self) -> String {
        match &*self.path {
            "" => format!("the value {}", self.problem),
            path => format!("the field `{}` {}", excerpt(path.as_bytes()), self.problem),
        }
    }

    /// The cause of a bad record, where `columns` can still change the column's type.
    pub fn with_advice(self) -> String {
        format!("{self}; in `columns`, the type \"text\" takes any value")
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the column `{}` {}", excerpt(self.path.as_bytes()), self.problem)
    }
}

/// Calls `visit` on each member of an object until one is a misfit.
pub fn try_members<'a>(
    object: &'a [u8],
    mut visit: impl FnMut(&str, &'a [u8]) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    json::try_members(object, |name, value, _| {
        let name = String::from_utf8_lossy(name);
        visit(&name, value).map_err(|misfit| misfit.within(&name))
    })
}

/// Calls `visit` on each element of an array until one is a misfit.
pub fn try_elements<'a>(
    array: &'a [u8],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    let mut misfit = None;
    _ = elements(array, |value| misfit = misfit.take().or_else(|| visit(value).err()));
    misfit.map_or(Ok(()), Err)
}

impl DataType {
    /// The type that a declaration fixes, unless it leaves something to the values.
    pub fn declared(kind: ColumnType) -> Option<Self> {
        Some(match kind {
            ColumnType::Any | ColumnType::Decimal(None) | ColumnType::Time => return None,
            ColumnType::Text => Self::Text,
            ColumnType::Integer => Self::Integer,
            ColumnType::Number => Self::Double,
            ColumnType::Decimal(Some((precision, scale))) => Self::Decimal(precision, scale),
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Date => Self::Date,
            ColumnType::Json => Self::Json,
        })
    }

    /// The types of the plain values that it is made of, in order.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::List(element) => element.leaves(),
            Self::Struct(fields) => fields.0.values().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// Whether it holds a JSON number but for its last digits.
    pub fn approximates(&self, value: &[u8]) -> bool {
        match *self {
            Self::Decimal(precision, scale) => nearest_decimal(value, precision, scale).is_some(),
            Self::Double => nearest_double(value).is_some(),
            _ => false,
        }
    }

    /// Says why it cannot hold a JSON value exactly, if it cannot.
    pub fn check(&self, value: &[u8]) -> Result<(), Misfit> {
        match self {
            Self::Text | Self::Json => Ok(()),
            _ => self.pack(value, Digits::All, &mut Vec::new()).map(drop),
        }
    }

    /// Appends a JSON value in its [packed](super::packed) form and returns whether it is other than null, or says
    /// why it cannot hold the value.
    #[inline]
    pub fn pack(&self, value: &[u8], digits: Digits, out: &mut Vec<u8>) -> Result<bool, Misfit> {
        let is_exact = digits == Digits::All;
        let packed = match (self, value) {
            (_, [b'n', ..]) => return Ok(false),
            (Self::Text | Self::Unknown, [b'"', inner @ .., _]) => {
                match inner.contains(&b'\\').then(|| Json::parse(value)) {
                    Some(Json::Text(text)) => out.extend_from_slice(text.as_bytes()),
                    _ => out.extend_from_slice(inner),
                }
                return Ok(true);
            }
            (Self::Text | Self::Json, _) => Some(value).map(|text| out.extend_from_slice(text)),
            (Self::Boolean, [first @ (b't' | b'f'), ..]) => {
                Some(*first == b't').map(|flag| out.push(flag.into()))
            }
            (Self::Integer, _) => integer(value).map(|it| out.extend(it.to_le_bytes())),
            (&Self::Decimal(precision, scale), _) => {
                let read = if is_exact { decimal } else { nearest_decimal };
                read(value, precision, scale).map(|it| out.extend(it.to_le_bytes()))
            }
            (Self::Double, _) => {
                let nearest = || str::from_utf8(value).ok()?.parse().ok();
                if is_exact { double(value) } else { nearest() }.map(|it| out.extend(it.to_le_bytes()))
            }
            (Self::Date, _) => date(value).map(|it| out.extend(it.to_le_bytes())),
            (&Self::Timestamp(digits), _) => timestamp(value, digits).map(|it| out.extend(it.to_le_bytes())),
            (Self::List(element), [b'[', ..]) => {
                let pack = |value: &[u8]| push_entry(0, out, |out| element.pack(value, digits, out));
                return try_elements(value, pack).map(|()| true);
            }
            (Self::Struct(fields), [b'{', ..]) => return fields.pack(value, digits, out).map(|()| true),
            _ => None,
        };
        packed.map(|()| true).ok_or_else(|| self.misfit(value))
    }

    #[cold]
    fn misfit(&self, value: &[u8]) -> Misfit {
        Misfit::new(format!("is {self} and cannot hold {}", excerpt(value)))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "of nulls only",
            Self::Unknown => "text, since it had no value at first,",
            Self::Boolean => "a boolean",
            Self::Integer => "a 64-bit integer",
            Self::Decimal(precision, scale) => return write!(f, "a decimal({precision}, {scale})"),
            Self::Double => "a double",
            Self::Text => "text",
            Self::Json => "JSON",
            Self::Date => "a date",
            Self::Timestamp(3) => "a time in milliseconds",
            Self::Timestamp(6) => "a time in microseconds",
            Self::Timestamp(_) => "a time in nanoseconds",
            Self::List(_) => "a list",
            Self::Struct(_) => "a struct",
        })
    }
}

impl Schema {
    /// Checks the value of the field `name`. One that has no column may only be null.
    pub(crate) fn check(&self, name: &str, value: &[u8]) -> Result<(), Misfit> {
        match self.0.get(name) {
            Some(kind) => kind.check(value),
            None if value == b"null" => Ok(()),
            None => Err(Misfit::new("does not exist, since the first records had no such field".to_owned())),
        }
    }

    /// Appends the members of a JSON object in their [packed](super::packed) form, or says why it cannot hold them.
    pub(crate) fn pack(&self, object: &[u8], digits: Digits, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let mut next = 0;
        json::try_members(object, |name, value, is_plain_text| {
            // Members mostly come in the order of the columns.
            let expected = self.0.get_index(next).filter(|(expected, _)| are_same(expected.as_bytes(), name));
            let found = expected.map(|(_, kind)| (next, kind)).or_else(|| {
                self.0.get_full(&*String::from_utf8_lossy(name)).map(|(number, _, kind)| (number, kind))
            });
            match found {
                Some((number, kind)) => {
                    next = number + 1;
                    push_entry(number, out, |out| match (kind, value) {
                        (DataType::Text, [_, text @ .., _]) if is_plain_text => {
                            out.extend_from_slice(text);
                            Ok(true)
                        }
                        _ => kind.pack(value, digits, out),
                    })
                }
                None => self.check(&String::from_utf8_lossy(name), value),
            }
            .map_err(|misfit| misfit.within(&String::from_utf8_lossy(name)))
        })
    }

    /// The type of the column or nested field at `path`.
    pub(crate) fn type_at(&self, path: &str) -> Option<&DataType> {
        self.0.get(path).or_else(|| {
            let (name, rest) = path.split_once('.')?;
            if let DataType::Struct(fields) = self.0.get(name)? { fields.type_at(rest) } else { None }
        })
    }

    /// The same columns as `declared` would have them written, or how the two differ.
    pub(crate) fn under(&self, declared: &[Column]) -> Result<Self, String> {
        let mut schema = self.clone();
        if let Some(name) = self.0.keys().find(|name| declared.iter().all(|column| column.name != **name)) {
            return Err(format!("they have a column `{}`", excerpt(name.as_bytes())));
        }
        for Column { name, kind } in declared {
            let stored = self.0.get(name).ok_or_else(|| format!("they have no column `{name}`"))?;
            match (kind, stored) {
                (ColumnType::Any, _)
                | (ColumnType::Decimal(None), DataType::Decimal(..))
                | (ColumnType::Time, DataType::Timestamp(_)) => {}
                (ColumnType::Text, DataType::Unknown) => schema.0[name] = DataType::Text,
                _ if DataType::declared(*kind).as_ref() == Some(stored) => {}
                _ => return Err(format!("their column `{name}` is {stored} and cannot change")),
            }
        }
        Ok(schema)
    }
}
