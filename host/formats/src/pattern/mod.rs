//! Text logs, where a `pattern` cuts each line into the fields of a record.

mod layouts;
mod logfmt;
mod year;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use regex::{CaptureLocations, Regex};
use wasmill_core::manifest::{FromManifest, Item, Table};
use wasmill_core::message::alternatives;
use wasmill_core::re2::compile;

use self::layouts::{LAYOUTS, LogLayout};
use self::year::Calendar;
pub use self::year::{Dates, Newest};
use crate::read::columns::{Columns, Fault, Field, MAX_COLUMNS, Marks, RecordBuilder, Type, TypeInference};
use crate::read::cursor::{Cursor, utf8};
use crate::read::{Decoder, Emit, Layout, Message, Settings};

/// The value of `pattern`.
#[derive(Debug)]
pub enum Pattern {
    /// A record has the fields of `columns`, from the first of `forms` that matches.
    Groups {
        forms: Vec<Form>,
        /// Each field, and its type unless a sample settles that.
        columns: Vec<(String, Option<Type>)>,
        layout: Option<&'static LogLayout>,
    },
    Logfmt,
}

/// One regular expression.
#[derive(Debug)]
pub struct Form {
    regex: Regex,
    /// The group that each field comes from.
    groups: Vec<Option<usize>>,
}

impl Form {
    fn new(regex: Regex, group_names: &[&str]) -> Self {
        let number = |&name: &&str| regex.capture_names().position(|group| group == Some(name));
        Self { groups: group_names.iter().map(number).collect(), regex }
    }
}

impl FromManifest for Pattern {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let text = &String::from_manifest(item, folder)?;
        if text == "logfmt" {
            return Ok(Self::Logfmt);
        }
        if let Some(layout) = LAYOUTS.iter().find(|layout| layout.name == text) {
            let groups: Vec<_> = layout.fields.iter().map(|field| field.group).collect();
            let form =
                |form: &&str| Ok(Form::new(compile(form).map_err(|error| error.to_string())?, &groups));
            let forms = layout.forms.iter().map(form).collect::<Result<_, String>>()?;
            let columns =
                layout.fields.iter().map(|field| (field.name.to_owned(), Some(field.kind))).collect();
            return Ok(Self::Groups { forms, columns, layout: Some(layout) });
        }
        let regex = compile(text).map_err(|error| error.to_string())?;
        let names: Vec<_> = regex.capture_names().flatten().collect();
        if names.is_empty() {
            return Err("expected \"combined\", \"syslog\", \"logfmt\", or a regular expression with a named group for \
                        each field, such as '(?<level>\\w+): (?<message>.*)'"
                .to_owned());
        }
        let columns = names.iter().map(|&name| (name.to_owned(), None)).collect();
        Ok(Self::Groups { forms: vec![Form::new(regex.clone(), &names)], columns, layout: None })
    }
}

impl Pattern {
    /// Reports the declared columns that it has no field for.
    pub fn check(&self, columns: &Columns, table: &Table<'_>) {
        let Self::Groups { columns: fields, .. } = self else { return };
        let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
        for name in columns.declared.iter().map(|column| &column.name).filter(|name| !names.contains(name)) {
            table
                .problem("columns", format!("`pattern` has no field `{name}`{}", alternatives(name, &names)));
        }
    }

    /// The fields that every record has, each with its type if that needs no sample.
    fn types(&self, declared: &Columns) -> Vec<(String, Option<Type>)> {
        let Self::Groups { columns, .. } = self else { return Vec::new() };
        columns.iter().map(|(name, kind)| (name.clone(), declared.declared_type(name).or(*kind))).collect()
    }
}

/// Decodes the lines of one input, or the messages of one partition.
pub struct Entries {
    pattern: Arc<Pattern>,
    /// Those of a pattern with groups.
    fields: Vec<Field>,
    /// A place for the groups of each form.
    found: Vec<CaptureLocations>,
    /// Those of logfmt, by their keys.
    keyed: HashMap<String, Field>,
}

impl Decoder for Entries {
    fn decode_stream(&mut self, layout: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        let settings = cursor.settings;
        let record = &mut Vec::new();
        // A job may be resumed with a `pattern` that it did not have.
        let mut newest = if let Layout::Log(newest) = layout { *newest } else { None };
        let mut calendar = Calendar::new(settings.columns.horizon(), &mut newest);
        while let Some(line) = cursor.next_line() {
            let inference = cursor.inference.as_deref_mut();
            let written = self.write(line.text, &settings.columns, &mut calendar, inference, record);
            cursor.conclude(written, record, line.text, (line.start, line.origin));
        }
        *layout = Layout::Log(newest);
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        let Message { settings, bytes, record, .. } = message;
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        self.write(line, &settings.columns, &mut Calendar::new(Some(i64::MAX), &mut None), None, record)?;
        emit(record)
    }

    fn columns(&self, settings: &Settings) -> Result<Vec<(String, Option<Type>)>> {
        Ok(self.pattern.types(&settings.columns))
    }
}

impl Entries {
    pub fn new(pattern: Arc<Pattern>, columns: &Columns) -> Self {
        let fields = pattern.types(columns).into_iter().map(|(name, kind)| Field::new(name, kind)).collect();
        Self { pattern, fields, found: Vec::new(), keyed: HashMap::new() }
    }

    fn write(
        &mut self,
        line: &[u8],
        columns: &Columns,
        calendar: &mut Calendar<'_>,
        inference: Option<&mut TypeInference>,
        record: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let line = utf8(line).map_err(Fault::Bad)?;
        let marks = columns.marks().unwrap_or(Marks::PLAIN);
        let mut record = RecordBuilder::new(columns, marks, inference, record);
        let Pattern::Groups { forms, layout, .. } = &*self.pattern else {
            return self.write_pairs(line, record);
        };
        if self.found.is_empty() {
            self.found = forms.iter().map(|form| form.regex.capture_locations()).collect();
        }
        let mut tried = forms.iter().zip(&mut self.found);
        let matched =
            tried.find_map(|(form, found)| form.regex.captures_read(found, line).map(|_| (form, &*found)));
        let (form, found) = matched.ok_or_else(|| mismatch(layout.map(|layout| layout.name)))?;
        for (at, (field, group)) in self.fields.iter_mut().zip(&form.groups).enumerate() {
            let text = group.and_then(|group| found.get(group)).map(|(start, end)| &line[start..end]);
            let cell = match (text, layout) {
                (Some(text), Some(layout)) => {
                    layout.fields[at].cell(text, calendar, record.inference.as_deref_mut())?
                }
                _ => text.map(Cow::from),
            };
            field.write(cell.as_deref(), &mut record)?;
        }
        record.finish();
        Ok(())
    }

    fn write_pairs(&mut self, line: &str, mut record: RecordBuilder<'_>) -> Result<(), Fault> {
        let pairs = logfmt::pairs(line).ok_or_else(|| mismatch(Some("logfmt")))?;
        if self.keyed.len() > MAX_COLUMNS {
            self.keyed.clear();
        }
        for (key, value) in &pairs {
            let field = match self.keyed.get_mut(*key) {
                Some(field) => field,
                None => {
                    let given = record.columns.declared_type(key).or_else(|| logfmt::type_of(key));
                    self.keyed.entry((*key).to_owned()).or_insert(Field::new((*key).to_owned(), given))
                }
            };
            field.write(Some(value), &mut record)?;
        }
        record.finish();
        Ok(())
    }
}

#[cold]
fn mismatch(layout: Option<&str>) -> Fault {
    let name = layout.map(|name| format!(" {name:?}")).unwrap_or_default();
    Fault::Bad(format!("the line does not match the `pattern`{name}"))
}
