//! What a function takes and gives.

use std::fmt;

use itertools::Itertools;

use crate::values::{Kind, Values};

/// What a function gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// A value for each row.
    Scalar,
    /// Any number of rows for each row.
    Table,
    /// One value for many rows.
    Aggregate,
}

/// The type of an argument or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    /// True or false.
    Boolean,
    /// An integer of 64 bits.
    Integer,
    /// A float of 64 bits.
    Float,
    /// Text.
    Text,
    /// Any JSON value.
    Any,
}

/// A parameter, or a column of the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its type.
    pub value_type: ValueType,
    /// Whether it may be null. A function is not called for a row that has null for any other.
    pub is_nullable: bool,
}

/// A function's name and types. It shows as `scalar label(s text, n integer?) text`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Its name in an expression.
    pub name: String,
    /// What it gives.
    pub kind: FunctionKind,
    /// What it takes.
    pub parameters: Vec<Parameter>,
    /// A table function's columns. The other kinds have one.
    pub results: Vec<Parameter>,
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Parameter {
    /// A column for its arguments, with no rows yet.
    pub fn column(&self) -> Values {
        Values::new(match self.value_type {
            ValueType::Integer => Kind::Integer,
            ValueType::Float => Kind::Float,
            ValueType::Text => Kind::Text,
            ValueType::Boolean | ValueType::Any => Kind::Json,
        })
    }

    fn shown_type(&self) -> String {
        format!("{}{}", self.value_type, if self.is_nullable { "?" } else { "" })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed =
            |all: &[Parameter]| all.iter().map(|it| format!("{} {}", it.name, it.shown_type())).join(", ");
        write!(
            f,
            "{} {}({}) ",
            format!("{:?}", self.kind).to_lowercase(),
            self.name,
            listed(&self.parameters)
        )?;
        match (self.kind, &self.results[..]) {
            (FunctionKind::Scalar | FunctionKind::Aggregate, [only]) => f.write_str(&only.shown_type()),
            (_, columns) => write!(f, "({})", listed(columns)),
        }
    }
}
