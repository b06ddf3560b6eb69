//! Finds the values of a table's columns in a record.

use wasmill_core::json::{Scanner, members};

use super::schema::Misfit;

/// Records whose fields' names are data would otherwise add columns without end.
const MAX_COLUMNS: usize = 2000;

/// Refuses the record that has brought a table to `count` columns, if that is too many.
pub fn check_width(count: usize) -> Result<(), String> {
    if count <= MAX_COLUMNS {
        return Ok(());
    }
    Err(format!("it would take the table past {MAX_COLUMNS} columns; choose some with `columns`"))
}

pub struct Cells {
    pub names: Vec<String>,
    scanner: Scanner,
    /// Whether a name with dots is a path. That of an inferred column is only a name.
    has_paths: bool,
}

impl Cells {
    pub fn new(names: Vec<String>, has_paths: bool) -> Self {
        Self { scanner: Scanner::new(&names), names, has_paths }
    }

    /// Each column's name, and its JSON text in `record`, unless that is missing or null.
    pub fn split<'a>(&mut self, record: &'a [u8]) -> impl Iterator<Item = (&str, Option<&'a [u8]>)> {
        let has_paths = self.has_paths;
        self.names.iter().zip(self.scanner.scan(record).unwrap_or_default()).map(move |(column, span)| {
            let mut value = span.of(record);
            if !has_paths && column.contains('.') {
                value = None;
                _ = members(record, |name, text| value = if name == *column { Some(text) } else { value });
            }
            (column.as_str(), value.filter(|text| *text != b"null"))
        })
    }

    /// Calls `visit` on each column that has a value, until one is a misfit.
    pub fn try_each(
        &mut self,
        record: &[u8],
        mut visit: impl FnMut(&str, &[u8]) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        let mut values = self.split(record).filter_map(|(name, value)| Some((name, value?)));
        values.try_for_each(|(name, value)| visit(name, value).map_err(|misfit| misfit.within(name)))
    }
}
