//! The columns of a table, as the manifest's `columns` declares them.

use crate::manifest::{Table, Value};

/// The most digits that readers of Parquet take in a decimal.
pub const MAX_PRECISION: u8 = 38;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Whatever its values turn out to be.
    Any,
    /// Text, whatever it looks like.
    Text,
    /// A whole number of 64 bits.
    Integer,
    /// A floating-point number.
    Number,
    /// An exact number, with its precision and scale if they are given.
    Decimal(Option<(u8, u8)>),
    /// True or false.
    Boolean,
    /// A timestamp.
    Time,
    /// A day of the calendar.
    Date,
    /// Any value, as its JSON text.
    Json,
}

const TYPES: [(&str, ColumnType); 9] = [
    ("text", ColumnType::Text),
    ("integer", ColumnType::Integer),
    ("number", ColumnType::Number),
    ("decimal", ColumnType::Decimal(None)),
    ("boolean", ColumnType::Boolean),
    ("time", ColumnType::Time),
    ("date", ColumnType::Date),
    ("json", ColumnType::Json),
    ("any", ColumnType::Any),
];

impl ColumnType {
    /// Its name in a manifest.
    pub fn name(self) -> &'static str {
        TYPES.iter().find(|(_, kind)| *kind == self).map_or("decimal", |(name, _)| name)
    }

    /// Reads the type of the column `name`.
    fn read(columns: &Table<'_>, name: &str) -> Option<Self> {
        let digits = match &columns.item(name)?.value {
            Value::Text(text) => text.strip_prefix("decimal("),
            _ => None,
        };
        let Some(digits) = digits else { return columns.choice(name, &TYPES) };
        let digits = digits.strip_suffix(')').and_then(|digits| digits.split_once(','));
        let digits = digits
            .and_then(|(precision, scale)| precision.trim().parse().ok().zip(scale.trim().parse().ok()))
            .filter(|(precision, scale)| (1..=MAX_PRECISION).contains(precision) && scale <= precision);
        if digits.is_none() {
            columns.problem(
                name,
                format!("write it like \"decimal(12, 2)\": up to {MAX_PRECISION} digits in all, and how many of them follow the point"),
            );
        }
        Some(Self::Decimal(Some(digits?)))
    }
}

/// A named column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its field path.
    pub name: String,
    /// What it holds.
    pub kind: ColumnType,
}

impl Column {
    /// Whether it is the field at `path`, or has that field inside it.
    pub fn covers(&self, path: &str) -> bool {
        path.strip_prefix(&self.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Reads `columns`: a list of names, or a table of names and their types.
    pub fn declared(table: &Table<'_>) -> Vec<Self> {
        if matches!(table.item("columns").map(|item| &item.value), Some(Value::List(_))) {
            let names: Vec<String> = table.optional("columns").unwrap_or_default();
            if let Some((_, name)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
                table.problem("columns", format!("`{name}` is listed twice"));
            }
            return names.into_iter().map(|name| Self { name, kind: ColumnType::Any }).collect();
        }
        let Some(columns) = table.table("columns") else { return Vec::new() };
        let column =
            |name: &str| Some(Self { name: name.to_owned(), kind: ColumnType::read(&columns, name)? });
        columns.keys().filter_map(column).collect()
    }
}

/// What knows the types of a source's columns, once they are settled.
pub trait ColumnTypes: std::fmt::Debug + Send + Sync {
    /// The type of the column `name`, if that is settled and is a number or a boolean.
    fn plain_type(&self, name: &str) -> Option<ColumnType>;
}
