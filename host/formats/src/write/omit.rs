//! Leaves out the fields that only say where a record goes.

use std::borrow::Cow;

use anyhow::Result;
use memchr::memmem::Finder;
use wasmill_core::batch::Row;
use wasmill_core::json::{label, members, write_name};
use wasmill_core::plan::Input;

use super::{Encoder, FileEncoder};

/// A field that is left out.
#[derive(Clone)]
pub struct Omitted {
    name: String,
    /// A comma, the name in quotes, and a colon.
    lead: Vec<u8>,
    /// Finds the name in quotes.
    quoted: Finder<'static>,
    /// Its number for `Row::field`.
    number: usize,
}

impl Omitted {
    /// Asks `input` where the fields of these `names` are.
    pub fn all(names: Vec<String>, input: &mut Input) -> Vec<Self> {
        let omitted = |name: String| {
            let label = label(&name);
            let quoted = Finder::new(&label[..label.len() - 1]).into_owned();
            Self { lead: [b",", &label[..]].concat(), quoted, number: input.probe(&name), name }
        };
        names.into_iter().map(omitted).collect()
    }
}

/// Gives another encoder each record without some of its fields.
pub struct Omitting {
    fields: Vec<Omitted>,
    inner: Box<dyn Encoder>,
    rest: Vec<u8>,
}

impl Omitting {
    pub fn new(fields: Vec<Omitted>, inner: Box<dyn Encoder>) -> Self {
        Self { fields, inner, rest: Vec::new() }
    }

    /// The record up to these fields, if they are its last, in their order, and it cannot have one of them twice.
    fn start_of<'a>(&self, row: Row<'a>) -> Option<&'a [u8]> {
        let start = self.fields.iter().try_rfold(row.value.strip_suffix(b"}")?, |start, omitted| {
            let field = row.fields.get(omitted.number).filter(|field| field.end as usize == start.len())?;
            start[..field.start as usize].strip_suffix(&omitted.lead[..])
        })?;
        let is_repeated = self.fields.iter().any(|omitted| omitted.quoted.find(start).is_some());
        (!is_repeated && memchr::memchr(b'\\', start).is_none()).then_some(start)
    }

    fn cut(&mut self, row: Row<'_>) -> Result<(), String> {
        self.rest.clear();
        if let Some(start) = self.start_of(row) {
            self.rest.extend_from_slice(start);
            self.rest.push(b'}');
            return Ok(());
        }
        self.rest.push(b'{');
        let keep = |name: Cow<'_, str>, value: &[u8]| {
            if !self.fields.iter().any(|omitted| omitted.name == name) {
                write_name(&name, &mut self.rest);
                self.rest.extend_from_slice(value);
            }
        };
        members(row.value.trim_ascii(), keep).map_err(|_| "`omit` needs a record that is a JSON object")?;
        self.rest.push(b'}');
        Ok(())
    }
}

impl Encoder for Omitting {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        self.cut(row)?;
        Ok(self.inner.encode_message(Row { value: &self.rest, fields: &[], ..row })?.into_owned().into())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        self.cut(row)?;
        self.inner.stage(Row { value: &self.rest, fields: &[], ..row }, staged)
    }

    fn version(&self) -> usize {
        self.inner.version()
    }

    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        self.inner.start_file()
    }
}
