//! Text logs, where a `pattern` cuts each line into the fields of a record.

mod layouts;
mod logfmt;
mod year;

use std::borrow::Cow;
use std::collections::HashMap;

use regex::{CaptureLocations, Regex};

pub use year::{Dates, Newest};

use wasmill_core::manifest::Table;
use wasmill_core::message::alternatives;
use wasmill_core::re2::compile;

use self::layouts::{LAYOUTS, Layout};
use self::year::Calendar;
use super::columns::{Columns, Fault, Field, MAX_COLUMNS, Marks, Type, TypeInference};
use super::cursor::{Cursor, utf8};

/// The value of `pattern`.
#[derive(Debug)]
pub enum Pattern {
    /// A record has the fields of `columns`, from the first of `forms` that matches.
    Groups {
        forms: Vec<Form>,
        /// Each field, and its type unless a sample settles that.
        columns: Vec<(String, Option<Type>)>,
        layout: Option<&'static Layout>,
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

impl Pattern {
    pub fn from_manifest(table: &Table<'_>, columns: &Columns) -> Option<Self> {
        let text: String = table.optional("pattern")?;
        let pattern = Self::parse(&text).map_err(|cause| table.problem("pattern", cause)).ok()?;
        if let Self::Groups { columns: fields, .. } = &pattern {
            let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
            for name in
                columns.declared.iter().map(|column| &column.name).filter(|name| !names.contains(name))
            {
                table.problem(
                    "columns",
                    format!("`pattern` has no field `{name}`{}", alternatives(name, &names)),
                );
            }
        }
        Some(pattern)
    }

    fn parse(text: &str) -> Result<Self, String> {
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

    /// The fields that every record has, each with its type if that needs no sample.
    pub fn types(&self, declared: &Columns) -> Vec<(String, Option<Type>)> {
        let Self::Groups { columns, .. } = self else { return Vec::new() };
        columns.iter().map(|(name, kind)| (name.clone(), declared.declared_type(name).or(*kind))).collect()
    }
}

/// Decodes one input's lines.
#[derive(Default)]
pub struct Entries {
    /// Those of a pattern with groups, with a place for the groups of each form.
    fields: Vec<Field>,
    found: Vec<CaptureLocations>,
    /// Those of logfmt, by their keys.
    keyed: HashMap<String, Field>,
}

/// What a line's cells are written with.
struct Writing<'a> {
    reading: (&'a Columns, Marks),
    inference: Option<&'a mut TypeInference>,
    out: &'a mut Vec<u8>,
}

impl Writing<'_> {
    fn write(&mut self, field: &mut Field, cell: Option<&str>) -> Result<(), Fault> {
        field.write(cell, self.reading, self.inference.as_deref_mut(), self.out)
    }
}

impl Entries {
    /// Decodes the whole lines at the cursor.
    pub fn decode(
        &mut self,
        (pattern, columns): (&Pattern, &Columns),
        newest: &mut Newest,
        cursor: &mut Cursor<'_>,
        record: &mut Vec<u8>,
    ) {
        if let (Pattern::Groups { forms, .. }, true) = (pattern, self.fields.is_empty()) {
            self.fields =
                pattern.types(columns).into_iter().map(|(name, kind)| Field::new(name, kind)).collect();
            self.found = forms.iter().map(|form| form.regex.capture_locations()).collect();
        }
        let reading = (columns, columns.decimal.map_or(Marks::PLAIN, Marks::grouped));
        let mut calendar = Calendar::new(columns.horizon(), newest);
        while let Some(line) = cursor.next_line() {
            record.clear();
            let mut writing = Writing { reading, inference: cursor.inference.as_deref_mut(), out: record };
            let written = utf8(line.text).map_err(Fault::Bad).and_then(|text| match pattern {
                Pattern::Groups { forms, layout, .. } => {
                    self.write_groups(text, (forms, *layout), &mut calendar, &mut writing)
                }
                Pattern::Logfmt => self.write_pairs(text, &mut writing),
            });
            record.push(b'}');
            cursor.conclude(written, record, line.text, (line.start, line.origin));
        }
    }

    fn write_groups(
        &mut self,
        line: &str,
        (forms, layout): (&[Form], Option<&Layout>),
        calendar: &mut Calendar<'_>,
        writing: &mut Writing<'_>,
    ) -> Result<(), Fault> {
        let mut tried = forms.iter().zip(&mut self.found);
        let matched =
            tried.find_map(|(form, found)| form.regex.captures_read(found, line).map(|_| (form, &*found)));
        let (form, found) = matched.ok_or_else(|| mismatch(layout.map(|layout| layout.name)))?;
        for (at, (field, group)) in self.fields.iter_mut().zip(&form.groups).enumerate() {
            let text = group.and_then(|group| found.get(group)).map(|(start, end)| &line[start..end]);
            let cell = match (text, layout) {
                (Some(text), Some(layout)) => {
                    layout.fields[at].cell(text, calendar, writing.inference.as_deref_mut())?
                }
                _ => text.map(Cow::from),
            };
            writing.write(field, cell.as_deref())?;
        }
        Ok(())
    }

    fn write_pairs(&mut self, line: &str, writing: &mut Writing<'_>) -> Result<(), Fault> {
        let pairs = logfmt::pairs(line).ok_or_else(|| mismatch(Some("logfmt")))?;
        if self.keyed.len() > MAX_COLUMNS {
            self.keyed.clear();
        }
        for (key, value) in &pairs {
            let field = match self.keyed.get_mut(*key) {
                Some(field) => field,
                None => {
                    let given = writing.reading.0.declared_type(key).or_else(|| logfmt::type_of(key));
                    self.keyed.entry((*key).to_owned()).or_insert(Field::new((*key).to_owned(), given))
                }
            };
            writing.write(field, Some(value))?;
        }
        Ok(())
    }
}

#[cold]
fn mismatch(layout: Option<&str>) -> Fault {
    let name = layout.map(|name| format!(" {name:?}")).unwrap_or_default();
    Fault::Bad(format!("the line does not match the `pattern`{name}"))
}
