//! The columns of a table, as the manifest's `columns` declares them.

use crate::manifest::{Table, Value};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Whatever its values turn out to be.
    Any,
    Text,
    Integer,
    Number,
    Boolean,
    Time,
    Json,
}

const TYPES: [(&str, ColumnType); 6] = [
    ("text", ColumnType::Text),
    ("integer", ColumnType::Integer),
    ("number", ColumnType::Number),
    ("boolean", ColumnType::Boolean),
    ("time", ColumnType::Time),
    ("json", ColumnType::Json),
];

impl ColumnType {
    /// Its name in a manifest.
    pub fn name(self) -> &'static str {
        TYPES.iter().find(|(_, kind)| *kind == self).map_or("any", |(name, _)| name)
    }
}

/// A named column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
}

impl Column {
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
        let column = |name: &str| Some(Self { name: name.to_owned(), kind: columns.choice(name, &TYPES)? });
        columns.keys().filter_map(column).collect()
    }
}
