//! A schema's records, unions and strings, as steps that write JSON with no tree of the datum in between.
//!
//! The library reads every other value, and every number.

use anyhow::{Context, Result, bail, ensure};
use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::types::Value;
use wasmill_core::json::{label, write_string};
use wasmill_core::limits::MAX_RECORD_BYTES;

use super::decode::Whole;
use crate::read::oversized;

/// Appends the JSON of a value that has this schema.
type WriteValue<'a> = &'a dyn Fn(&Value, &Schema, &mut Vec<u8>) -> Result<()>;

enum Step {
    Text,
    /// Each field after its name, which has a comma before it unless it is the first.
    Record(Vec<(Vec<u8>, Step)>),
    /// It has one record at most, so that none needs a label.
    Union(Vec<Step>),
    Value(&'static Schema, Box<GenericDatumReader<'static>>),
}

/// Reads the datums of one schema.
pub(super) struct Steps {
    root: Step,
    longs: GenericDatumReader<'static>,
}

impl Step {
    fn new(schema: &'static Schema, names: &ResolvedSchema<'static>) -> Result<Self> {
        let may_be_record = |schema: &&Schema| matches!(schema, Schema::Record(_) | Schema::Ref { .. });
        Ok(match schema {
            Schema::String => Self::Text,
            Schema::Record(record) => {
                let mut fields = Vec::new();
                for field in &record.fields {
                    let comma = if fields.is_empty() { &b""[..] } else { b"," };
                    fields.push(([comma, &label(&field.name)].concat(), Self::new(&field.schema, names)?));
                }
                Self::Record(fields)
            }
            Schema::Union(union) if union.variants().iter().filter(may_be_record).count() <= 1 => {
                Self::Union(union.variants().iter().map(|it| Self::new(it, names)).collect::<Result<_>>()?)
            }
            Schema::Union(_) | Schema::Array(_) | Schema::Map(_) | Schema::Ref { .. } => {
                let reader = GenericDatumReader::builder(schema).resolved_writer_schemata(names.clone());
                Self::Value(schema, Box::new(reader.build()?))
            }
            _ => Self::Value(schema, Box::new(GenericDatumReader::builder(schema).build()?)),
        })
    }
}

impl Steps {
    pub fn new(root: &'static Schema, names: &ResolvedSchema<'static>) -> Result<Self> {
        static LONG: Schema = Schema::Long;
        Ok(Self { root: Step::new(root, names)?, longs: GenericDatumReader::builder(&LONG).build()? })
    }

    /// Takes a datum from `input`, and appends its JSON.
    pub fn read(&self, input: &mut Whole<'_>, out: &mut Vec<u8>, write: WriteValue<'_>) -> Result<()> {
        self.take(&self.root, input, out, write)
    }

    /// Takes a length, or the number of a union's branch.
    fn count(&self, input: &mut Whole<'_>) -> Result<usize> {
        let Value::Long(count @ 0..) = self.longs.read_value(input)? else { bail!("a count is negative") };
        Ok(count.try_into()?)
    }

    fn take(
        &self,
        step: &Step,
        input: &mut Whole<'_>,
        out: &mut Vec<u8>,
        write: WriteValue<'_>,
    ) -> Result<()> {
        match step {
            Step::Text => {
                let length = self.count(input)?;
                let text = input.0.split_off(..length).context("it is cut short")?;
                write_string(str::from_utf8(text).context("a string is not UTF-8")?, out);
            }
            Step::Record(fields) => {
                out.push(b'{');
                for (label, field) in fields {
                    out.extend_from_slice(label);
                    self.take(field, input, out, write)?;
                    ensure!(out.len() <= MAX_RECORD_BYTES, oversized());
                }
                out.push(b'}');
            }
            Step::Union(branches) => {
                let branch = branches.get(self.count(input)?).context("a union has no such branch")?;
                self.take(branch, input, out, write)?;
            }
            Step::Value(schema, reader) => write(&reader.read_value(input)?, schema, out)?,
        }
        Ok(())
    }
}
