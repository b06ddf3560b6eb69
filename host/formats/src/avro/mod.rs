//! Avro datums, read as JSON.

mod leniency;
mod steps;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use apache_avro::Schema;
use apache_avro::schema::{NamesRef, RecordSchema, ResolvedSchema};
use apache_avro::types::Value;
use base64::Engine;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use wasmill_core::json::{write_name, write_string};
use wasmill_core::limits::{MAX_DEPTH, MAX_RECORD_BYTES};
use wasmill_core::message::excerpt;

use self::leniency::{allow_any_name, simplify};
use self::steps::Steps;
use crate::format::{Content, Format, MESSAGES};
use crate::read::cursor::Cursor;
use crate::read::{Decoder, Emit, Layout, Message};

pub static AVRO: Format = Format {
    names: &["avro"],
    endings: &[],
    extension: "avro",
    content: Content::Typed,
    read: Some((MESSAGES, |_| Box::new(Datums))),
    write: None,
    limits: "Avro needs a schema registry, and only a `kafka` source reads it; no sink writes it",
};

const NANOS_A_DAY: i128 = 86_400 * 1_000_000_000;

struct Datums;

impl Decoder for Datums {
    fn decode_stream(&mut self, _: &mut Layout, _: &mut Cursor<'_>) -> Result<()> {
        bail!(AVRO.limits)
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        let Message { bytes, schema, record, .. } = message;
        record.clear();
        schema.ok_or("the message names no schema")?.write_json(bytes, record)?;
        emit(record)
    }
}

/// The schema that messages were written with, as a schema registry has it.
pub struct WriterSchema {
    /// Its id in the registry, for messages.
    id: String,
    names: NamesRef<'static>,
    steps: Steps,
    /// Whether a datum is `bytes`, which Confluent's serializer writes with no length.
    is_bytes: bool,
}

impl WriterSchema {
    /// `kind` is the registry's `schemaType`. Each of `references` comes after those that it refers to.
    pub fn parse(id: String, kind: &str, text: &str, references: &[String]) -> Result<Self> {
        ensure!(kind == "AVRO", "it is {}, not Avro", excerpt(kind.as_bytes()));
        // A damaged length must not be believed.
        apache_avro::util::max_allocation_bytes(4 * MAX_RECORD_BYTES);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        allow_any_name();
        let simplified = |text: &str| {
            let mut schema = serde_json::from_str(text).context("it is not JSON")?;
            simplify(&mut schema);
            anyhow::Ok(schema)
        };
        let json = simplified(text)?;
        let references =
            references.iter().map(|text| Ok(simplified(text)?.to_string())).collect::<Result<Vec<_>>>()?;
        // A reader borrows its schemas, and each is kept for the life of the process anyway.
        let (root, others) =
            &*Box::leak(Box::new(Schema::parse_str_with_list(&json.to_string(), references)?));
        let resolved = ResolvedSchema::new_with_schemata(others.iter().chain([root]).collect())?;
        let names = resolved.get_names().clone();
        Ok(Self {
            id,
            names,
            is_bytes: json == "bytes" || json["type"] == "bytes",
            steps: Steps::new(root, &resolved)?,
        })
    }

    /// Appends the JSON of `datum`, or says why that does not fit.
    pub fn write_json(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        self.read(datum, out).map_err(|error| format!("the Avro does not fit schema {}: {error:#}", self.id))
    }

    fn read(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut prefixed = Vec::new();
        if self.is_bytes {
            // Avro's zigzag form of a length is the varint of its double.
            postcard::to_io(&(2 * datum.len()), &mut prefixed)?;
            prefixed.extend_from_slice(datum);
        }
        let mut input = Whole(if self.is_bytes { &prefixed } else { datum });
        self.steps.read(&mut input, out, &|value, schema, out| self.write(value, schema, out))?;
        ensure!(input.0.is_empty(), "{} bytes are left over", input.0.len());
        Ok(())
    }

    fn resolve<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.names.get(name).copied().unwrap_or(schema),
            _ => schema,
        }
    }

    /// Only the schema knows a decimal's scale, so it is walked along with the value.
    fn write(&self, value: &Value, schema: &Schema, out: &mut Vec<u8>) -> Result<()> {
        match (value, self.resolve(schema)) {
            (Value::Union(index, inner), Schema::Union(union)) => {
                let is_record = |variant: &&Schema| matches!(self.resolve(variant), Schema::Record(_));
                match (&**inner, self.resolve(&union.variants()[*index as usize])) {
                    (Value::Record(fields), Schema::Record(record))
                        if union.variants().iter().filter(is_record).count() > 1 =>
                    {
                        let label = type_label(record);
                        let name = Value::String(record.name.fullname(None));
                        let first = std::iter::once((&label, &name, &Schema::String));
                        self.write_object(first.chain(members(fields, record)), out)?;
                    }
                    (inner, branch) => self.write(inner, branch, out)?,
                }
            }
            (Value::Record(fields), Schema::Record(record)) => {
                self.write_object(members(fields, record), out)?
            }
            (Value::Map(entries), Schema::Map(map)) => {
                let sorted: BTreeMap<_, _> = entries.iter().collect();
                self.write_object(sorted.into_iter().map(|(name, value)| (name, value, &*map.types)), out)?;
            }
            (Value::Array(items), Schema::Array(array)) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    self.write(item, &array.items, out)?;
                }
                out.push(b']');
            }
            (Value::Decimal(digits), Schema::Decimal(decimal)) => {
                let scaled = apache_avro::BigDecimal::new(digits.clone().into(), decimal.scale.try_into()?);
                ensure!(decimal.scale <= MAX_RECORD_BYTES, "its scale is too large");
                out.extend(scaled.to_plain_string().bytes());
            }
            _ => write_scalar(value, out)?,
        }
        Ok(())
    }

    fn write_object<'a>(
        &self,
        members: impl Iterator<Item = (&'a String, &'a Value, &'a Schema)>,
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
) -> impl Iterator<Item = (&'a String, &'a Value, &'a Schema)> {
    fields.iter().zip(&record.fields).map(|((name, value), field)| (name, value, &field.schema))
}

/// The member that names a record in a union of several. It is none of the record's own.
fn type_label(record: &RecordSchema) -> String {
    let mut label = "_type".to_owned();
    while record.lookup.contains_key(&label) {
        label.insert(0, '_');
    }
    label
}

/// The library reads a value that is cut short as null if the input merely ends, so this fails instead.
struct Whole<'a>(&'a [u8]);

impl std::io::Read for Whole<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if buffer.len() > self.0.len() {
            return Err(std::io::Error::other("it is cut short"));
        }
        self.0.read(buffer)
    }
}

fn write_scalar(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    // An instant cannot be the last day of 9999, which is the usual "valid until further notice".
    let local = |count: i64, nanos: i128| {
        let since = SignedDuration::try_from_nanos_i128(i128::from(count) * nanos);
        anyhow::Ok(
            DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since.context("it is out of range")?)?,
        )
    };
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Int(number) => serde_json::to_writer(out, number)?,
        Value::Long(number) => serde_json::to_writer(out, number)?,
        Value::Float(number) => serde_json::to_writer(out, number)?,
        Value::Double(number) => serde_json::to_writer(out, number)?,
        Value::String(text) | Value::Enum(_, text) => write_string(text, out),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => {
            write_string(&base64::prelude::BASE64_STANDARD.encode(bytes), out)
        }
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
