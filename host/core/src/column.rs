//! The columns of a table, as the manifest's `columns` declares them.

use std::path::Path;

use serde_json::json;

use crate::manifest::schema::{any_of, any_table, matching, words};
use crate::manifest::{FromManifest, Item, Json, Setting, Table, Value, choose};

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
}

impl FromManifest for ColumnType {
    fn schema() -> Json {
        let decimal = matching(r"decimal\( *[0-9]+ *, *[0-9]+ *\)", &["decimal(12, 2)"]);
        any_of([words(&TYPES.map(|(name, _)| name)), decimal])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let text = String::from_manifest(item, folder)?;
        let Some(digits) = text.strip_prefix("decimal(") else { return choose(item, TYPES) };
        let digits = digits.strip_suffix(')').and_then(|digits| digits.split_once(','));
        digits
            .and_then(|(precision, scale)| precision.trim().parse().ok().zip(scale.trim().parse().ok()))
            .filter(|(precision, scale)| (1..=MAX_PRECISION).contains(precision) && scale <= precision)
            .map(|digits| Self::Decimal(Some(digits)))
            .ok_or_else(|| format!("write it like \"decimal(12, 2)\": up to {MAX_PRECISION} digits in all, and how many of them follow the point"))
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
        covers(&self.name, path)
    }
}

/// Whether the field at `outer` is the one at `path`, or has that one inside it.
pub fn covers(outer: &str, path: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The value of `columns`: a list of names, or a table of names and their types.
pub struct DeclaredColumns(Vec<Column>);

impl Setting for DeclaredColumns {
    fn schema() -> Json {
        let names = json!({ "type": "array", "items": { "type": "string" }, "minItems": 1 });
        any_of([names, any_table(<ColumnType as Setting>::schema())])
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        if let Value::List(_) = table.item(key)?.value {
            let names: Vec<String> = table.optional(key)?;
            if let Some((_, name)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
                table.problem(key, format!("`{name}` is listed twice"));
            }
            return Some(Self(
                names.into_iter().map(|name| Column { name, kind: ColumnType::Any }).collect(),
            ));
        }
        let columns = table.table(key)?;
        let column = |name: &str| Some(Column { name: name.to_owned(), kind: columns.optional(name)? });
        Some(Self(columns.keys().filter_map(column).collect()))
    }
}

impl From<DeclaredColumns> for Vec<Column> {
    fn from(DeclaredColumns(columns): DeclaredColumns) -> Self {
        columns
    }
}

/// What knows the types of a source's columns, once they are settled.
pub trait ColumnTypes: std::fmt::Debug + Send + Sync {
    /// The type of the column `name`, if that is settled and is a number or a boolean.
    fn plain_type(&self, name: &str) -> Option<ColumnType>;
}
