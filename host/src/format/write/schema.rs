//! The columns of CSV and Parquet output: those declared, or else the fields seen so far.

use std::collections::HashMap;

use super::{Format, Settings};
use crate::format::column::{Column, ColumnType};
use crate::format::{TimeFormat, retraction};
use crate::json::{Json, Scanner, members};
use crate::log::{self, excerpt};

/// Records whose fields' names are data would otherwise add columns without end.
const MAX_COLUMNS: usize = 2000;
/// A float holds every integer up to this.
const EXACT_IN_FLOAT: u64 = 1 << 53;

/// The columns that one writer's records need.
pub struct Schema {
    sink: String,
    /// Whether a column holds one type only.
    is_typed: bool,
    /// The columns as the manifest gives them, if it does.
    declared: Option<Cells>,
    columns: Vec<Column>,
    numbers: HashMap<String, usize>,
    /// For each column, whether it has held an integer that a float would round.
    has_wide: Vec<bool>,
    /// What the record in hand makes of the columns: the number of each, its type, and `has_wide`.
    changes: Vec<(usize, ColumnType, bool)>,
    version: u64,
    fixed_version: Option<u64>,
    has_warned: bool,
    time: TimeFormat,
}

impl Schema {
    pub fn new(settings: &Settings) -> Self {
        let columns = settings.columns.clone();
        // A path such as `user.id` uses the field `user`.
        let heads =
            columns.iter().flat_map(|column| [Some(column.name.as_str()), column.name.split('.').next()]);
        Self {
            sink: settings.sink.clone(),
            is_typed: settings.format == Format::Parquet,
            declared: (!columns.is_empty()).then(|| Cells::new(columns.clone(), true)),
            numbers: heads.flatten().map(|name| (name.to_owned(), 0)).collect(),
            has_wide: vec![false; columns.len()],
            columns,
            changes: Vec::new(),
            version: 0,
            fixed_version: None,
            has_warned: false,
            time: TimeFormat::default(),
        }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The columns for a new file.
    pub fn fix(&mut self) -> Cells {
        if self.fixed_version.replace(self.version).is_some_and(|earlier| earlier != self.version) {
            self.warn("later records needed other columns than the first, so its files differ; `columns` fixes them");
        }
        Cells::new(self.columns.clone(), self.declared.is_some())
    }

    fn warn(&mut self, message: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            log::warn(format_args!("sink `{}`: {message}", self.sink));
        }
    }

    /// Makes room for a record of valid JSON, or says why there is none and changes nothing.
    pub fn admit(&mut self, record: &[u8]) -> Result<(), String> {
        if !record.starts_with(b"{") || record[1..].trim_ascii_start().starts_with(b"}") {
            return Err("a row of a table must be a JSON object with at least one field".to_owned());
        }
        self.changes.clear();
        let known = self.columns.len();
        let outcome = match self.declared.take() {
            Some(mut cells) => {
                let outcome = self.admit_declared(&mut cells, record);
                self.declared = Some(cells);
                outcome
            }
            None => self.admit_inferred(record),
        };
        if outcome.is_err() {
            self.columns.drain(known..).for_each(|column| _ = self.numbers.remove(&column.name));
            self.has_wide.truncate(known);
            return outcome;
        }
        self.version += u64::from(self.columns.len() > known);
        for &(number, kind, has_wide) in &self.changes {
            self.version += u64::from(self.columns[number].kind != kind);
            (self.columns[number].kind, self.has_wide[number]) = (kind, has_wide);
        }
        Ok(())
    }

    fn admit_declared(&mut self, cells: &mut Cells, record: &[u8]) -> Result<(), String> {
        let mut outcome = Ok(());
        cells.split(record, |number, declared, value| {
            outcome =
                std::mem::replace(&mut outcome, Ok(())).and_then(|()| self.fit(number, declared.kind, value));
        });
        if retraction::is_marked(record) && !self.numbers.contains_key(retraction::FIELD) {
            return Err(format!("it is a retraction, which needs `{}` in `columns`", retraction::FIELD));
        }
        if !self.has_warned {
            let mut left_out = None;
            _ = members(record, |name, _| {
                left_out = left_out.take().or(Some(name).filter(|name| !self.numbers.contains_key(&**name)))
            });
            if let Some(name) = left_out {
                self.warn(&format!(
                    "fields that `columns` lacks, such as `{}`, are not written",
                    excerpt(name.as_bytes())
                ));
            }
        }
        outcome
    }

    fn admit_inferred(&mut self, record: &[u8]) -> Result<(), String> {
        let mut outcome = Ok(());
        _ = members(record, |name, value| {
            outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| {
                let number = self.numbers.get(&*name).copied().map_or_else(|| self.add(&name), Ok)?;
                self.fit(number, ColumnType::Any, Some(value))
            });
        });
        outcome
    }

    fn add(&mut self, name: &str) -> Result<usize, String> {
        if self.columns.len() == MAX_COLUMNS {
            return Err(format!(
                "it would take the table past {MAX_COLUMNS} columns; choose some with `columns`"
            ));
        }
        self.numbers.insert(name.to_owned(), self.columns.len());
        self.columns.push(Column { name: name.to_owned(), kind: ColumnType::Any });
        self.has_wide.push(false);
        Ok(self.columns.len() - 1)
    }

    /// Notes what column `number` must be to hold `text`. Only one that is not `declared` can change.
    fn fit(&mut self, number: usize, declared: ColumnType, text: Option<&[u8]>) -> Result<(), String> {
        use ColumnType::*;
        let Some(text) = text.filter(|text| *text != b"null" && (self.is_typed || declared != Any)) else {
            return Ok(());
        };
        let column = &self.columns[number];
        let (own, is_wide) = match text[0] {
            b'"' => (Text, false),
            b't' | b'f' => (Boolean, false),
            b'{' | b'[' => (Json, false),
            _ if text.iter().any(|byte| b".eE".contains(byte)) => (Number, false),
            _ => {
                integer(text).map_or((Number, true), |whole| (Integer, whole.unsigned_abs() > EXACT_IN_FLOAT))
            }
        };
        let has_wide = is_wide || self.has_wide[number];
        let kind = match (declared, column.kind, own) {
            (Text | Json, ..) => Some(declared),
            (Time, ..) => Some(
                self.time
                    .parse(text)
                    .map(|_| Time)
                    .map_err(|cause| format!("column `{}`: {cause}", column.name))?,
            ),
            (Integer, ..) => integer(text).map(|_| Integer),
            (_, Any | Integer | Number, Number) | (_, Number, Integer) => (!has_wide).then_some(Number),
            (_, Any, _) => Some(own),
            (_, kind, _) => (kind == own).then_some(kind),
        };
        let Some(kind) = kind else {
            let name = excerpt(column.name.as_bytes());
            return Err(format!(
                "{} does not fit the column `{name}`, whose type is \"{}\"; in `columns`, the type \"text\" takes any value",
                excerpt(text),
                if column.kind == Any { own } else { column.kind }.name()
            ));
        };
        self.changes.push((number, kind, has_wide));
        Ok(())
    }
}

/// The value of a JSON number, if it is exactly a 64-bit integer.
pub fn integer(text: &[u8]) -> Option<i64> {
    match Json::parse(text) {
        Json::Int(whole) => Some(whole),
        Json::Float(float) if float.fract() == 0.0 && float.abs() < EXACT_IN_FLOAT as f64 => {
            Some(float as i64)
        }
        _ => None,
    }
}

/// Finds the values of a file's columns in a record.
pub struct Cells {
    pub columns: Vec<Column>,
    scanner: Scanner,
    /// Whether a name with dots is a path. That of an inferred column is only a name.
    has_paths: bool,
}

impl Cells {
    fn new(columns: Vec<Column>, has_paths: bool) -> Self {
        let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
        Self { scanner: Scanner::new(&names), columns, has_paths }
    }

    /// Calls `visit` with the number of each column, the column, and its JSON text in `record`.
    pub fn split<'a>(&mut self, record: &'a [u8], mut visit: impl FnMut(usize, &Column, Option<&'a [u8]>)) {
        for (number, (column, span)) in
            self.columns.iter().zip(self.scanner.scan(record).unwrap_or_default()).enumerate()
        {
            let mut value = span.of(record);
            if !self.has_paths && column.name.contains('.') {
                value = None;
                _ = members(record, |name, text| {
                    value = if name == column.name { Some(text) } else { value }
                });
            }
            visit(number, column, value.filter(|text| *text != b"null"));
        }
    }
}
