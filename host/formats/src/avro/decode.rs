//! Parses a schema, and reads its datums as JSON.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, anyhow};
use apache_avro::Schema as Type;
use apache_avro::schema::{NamesRef, RecordSchema, ResolvedSchema};
use apache_avro::types::Value;
use wasmill_core::json::{write_name, write_string};
use wasmill_core::limits::{MAX_DEPTH, MAX_RECORD_BYTES};

use super::leniency::{allow_any_name, simplify};
use super::steps::Steps;
use crate::schema::Definition;
use crate::values::{NANOS_A_DAY, date_time, write_bytes, write_decimal};

/// A schema with the types that it refers to.
pub struct Schema {
    pub(super) root: &'static Type,
    names: NamesRef<'static>,
    steps: Steps,
}

impl Schema {
    /// Parses the last of `definitions`, which may refer to the types of the others.
    pub fn parse(definitions: &[Definition]) -> Result<Self> {
        // A damaged length must not be believed.
        apache_avro::util::max_allocation_bytes(4 * MAX_RECORD_BYTES);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        allow_any_name();
        let mut texts = Vec::new();
        for Definition { text, .. } in definitions {
            let mut schema = serde_json::from_str(text).context("it is not JSON")?;
            simplify(&mut schema);
            // Several subjects may hold one schema.
            texts.extend(Some(schema.to_string()).filter(|text| !texts.contains(text)));
        }
        let root = texts.pop().context("there is no schema")?;
        // A reader borrows its schemas, and each is kept for the life of the process anyway.
        let (root, others) = &*Box::leak(Box::new(Type::parse_str_with_list(&root, texts)?));
        let resolved = ResolvedSchema::new_with_schemata(others.iter().chain([root]).collect())?;
        Ok(Self { root, names: resolved.get_names().clone(), steps: Steps::new(root, &resolved)? })
    }

    /// Whether a datum is `bytes`, which Confluent's serializer writes with no length.
    pub fn is_bytes(&self) -> bool {
        matches!(self.root, Type::Bytes)
    }

    /// The names of a datum's fields, if it is a record.
    pub fn fields(&self) -> Option<Vec<&str>> {
        let Type::Record(record) = self.resolve(self.root) else { return None };
        Some(record.fields.iter().map(|field| field.name.as_str()).collect())
    }

    /// Takes a datum from `input`, and appends its JSON.
    pub fn decode(&self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut whole = Whole(input);
        self.steps.read(&mut whole, out, &|value, schema, out| self.write(value, schema, out))?;
        *input = whole.0;
        Ok(())
    }

    pub(super) fn resolve<'a>(&'a self, schema: &'a Type) -> &'a Type {
        match schema {
            Type::Ref { name } => self.names.get(name).copied().unwrap_or(schema),
            _ => schema,
        }
    }

    /// Only the schema knows a decimal's scale, so it is walked along with the value.
    fn write(&self, value: &Value, schema: &Type, out: &mut Vec<u8>) -> Result<()> {
        match (value, self.resolve(schema)) {
            (Value::Union(index, inner), Type::Union(union)) => {
                let is_record = |variant: &&Type| matches!(self.resolve(variant), Type::Record(_));
                match (&**inner, self.resolve(&union.variants()[*index as usize])) {
                    (Value::Record(fields), Type::Record(record))
                        if union.variants().iter().filter(is_record).count() > 1 =>
                    {
                        let label = type_label(record);
                        let name = Value::String(record.name.fullname(None));
                        let first = std::iter::once((&label, &name, &Type::String));
                        self.write_object(first.chain(members(fields, record)), out)?;
                    }
                    (inner, branch) => self.write(inner, branch, out)?,
                }
            }
            (Value::Record(fields), Type::Record(record)) => {
                self.write_object(members(fields, record), out)?
            }
            (Value::Map(entries), Type::Map(map)) => {
                let sorted: BTreeMap<_, _> = entries.iter().collect();
                self.write_object(sorted.into_iter().map(|(name, value)| (name, value, &*map.types)), out)?;
            }
            (Value::Array(items), Type::Array(array)) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    self.write(item, &array.items, out)?;
                }
                out.push(b']');
            }
            (Value::Decimal(digits), Type::Decimal(decimal)) => {
                write_decimal(&Vec::try_from(digits)?, decimal.scale.try_into()?, out)
                    .map_err(|it| anyhow!(it))?;
            }
            _ => write_scalar(value, out)?,
        }
        Ok(())
    }

    fn write_object<'a>(
        &self,
        members: impl Iterator<Item = (&'a String, &'a Value, &'a Type)>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.push(b'{');
        for (name, value, schema) in members {
            write_name(name, out);
            self.write(value, schema, out)?;
        }
        out.push(b'}');
        Ok(())
    }
}

fn members<'a>(
    fields: &'a [(String, Value)],
    record: &'a RecordSchema,
) -> impl Iterator<Item = (&'a String, &'a Value, &'a Type)> {
    fields.iter().zip(&record.fields).map(|((name, value), field)| (name, value, &field.schema))
}

/// The member that names a record in a union of several. It is none of the record's own.
pub(super) fn type_label(record: &RecordSchema) -> String {
    let mut label = "_type".to_owned();
    while record.lookup.contains_key(&label) {
        label.insert(0, '_');
    }
    label
}

/// The library reads a value that is cut short as null if the input merely ends, so this fails instead.
pub(super) struct Whole<'a>(pub &'a [u8]);

impl std::io::Read for Whole<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if buffer.len() > self.0.len() {
            return Err(std::io::Error::other("it is cut short"));
        }
        self.0.read(buffer)
    }
}

fn write_scalar(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    let local = |count: i64, nanos: i128| date_time(i128::from(count) * nanos).context("it is out of range");
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Int(number) => serde_json::to_writer(out, number)?,
        Value::Long(number) => serde_json::to_writer(out, number)?,
        Value::Float(number) => serde_json::to_writer(out, number)?,
        Value::Double(number) => serde_json::to_writer(out, number)?,
        Value::String(text) | Value::Enum(_, text) => write_string(text, out),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => write_bytes(bytes, out),
        Value::BigDecimal(number) => write!(out, "{number}")?,
        Value::Date(days) => write!(out, "\"{}\"", local((*days).into(), NANOS_A_DAY)?.date())?,
        Value::TimeMillis(count) => write!(out, "\"{}\"", local((*count).into(), 1_000_000)?.time())?,
        Value::TimeMicros(count) => write!(out, "\"{}\"", local(*count, 1_000)?.time())?,
        Value::TimestampMillis(count) => write!(out, "\"{}Z\"", local(*count, 1_000_000)?)?,
        Value::TimestampMicros(count) => write!(out, "\"{}Z\"", local(*count, 1_000)?)?,
        Value::TimestampNanos(count) => write!(out, "\"{}Z\"", local(*count, 1)?)?,
        Value::LocalTimestampMillis(count) => write!(out, "\"{}\"", local(*count, 1_000_000)?)?,
        Value::LocalTimestampMicros(count) => write!(out, "\"{}\"", local(*count, 1_000)?)?,
        Value::LocalTimestampNanos(count) => write!(out, "\"{}\"", local(*count, 1)?)?,
        Value::Duration(span) => {
            let months = u32::from(span.months());
            let days = u32::from(span.days());
            let millis = u32::from(span.millis());
            write!(out, r#"{{"months":{months},"days":{days},"millis":{millis}}}"#)?;
        }
        _ => serde_json::to_writer(out, &serde_json::Value::try_from(value.clone())?)?,
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_reach_from_before_1970_to_the_end_of_9999() {
        for (value, expected) in [
            (Value::Date(2_932_896), "9999-12-31"),
            (Value::TimestampMillis(253_402_300_799_999), "9999-12-31T23:59:59.999Z"),
            (Value::LocalTimestampMicros(-1), "1969-12-31T23:59:59.999999"),
        ] {
            let mut out = Vec::new();
            write_scalar(&value, &mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), format!("\"{expected}\""));
        }
        assert!(write_scalar(&Value::TimestampMillis(i64::MAX), &mut Vec::new()).is_err());
    }
}
