//! Decodes a Kafka message into a record: the value by its format, and the metadata as fields.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use anyhow::Result;
use base64::Engine;
use rdkafka::Message;
use wasmill_core::batch::RowKind;
use wasmill_core::json::{self, Quirks, Scanner, null_non_finite, write_label, write_string};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::Table;
use wasmill_core::plan::{GraphContext, Marks, Shape};
use wasmill_core::time::{RECORD_TIMES, rfc3339};
use wasmill_kafka::produce::Outgoing;

use super::headers::{headers, last_header};
use super::registry::{Lookup, Registry, SchemaId};
use super::tombstones::Tombstones;

/// The headers that may name the schema of a key and of a value, in place of a prefix.
const KEY_SCHEMA: &str = "__key_schema_id";
const VALUE_SCHEMA: &str = "__value_schema_id";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Text,
    Avro,
    Raw,
}

const FORMATS: [(&str, Format); 4] =
    [("json", Format::Json), ("text", Format::Text), ("avro", Format::Avro), ("raw", Format::Raw)];

#[derive(Clone, Copy)]
enum Detail {
    Key,
    Headers,
    Timestamp,
    Topic,
    Partition,
    Offset,
}

const DETAILS: [(&str, Detail); 6] = [
    ("key", Detail::Key),
    ("headers", Detail::Headers),
    ("timestamp", Detail::Timestamp),
    ("topic", Detail::Topic),
    ("partition", Detail::Partition),
    ("offset", Detail::Offset),
];

/// What became of a message.
pub(super) enum Decoded<'a> {
    /// The envelope is empty unless a sink takes it.
    Record {
        kind: RowKind,
        envelope: &'a [u8],
        value: &'a [u8],
    },
    /// It has no value, and is left out.
    Tombstone,
    Bad(String),
    /// Its schema is on its way, and the waker is woken when it has come.
    Pending,
}

/// Why there is no record yet, or at all.
enum DecodeError {
    Bad(String),
    Pending,
    Fatal(anyhow::Error),
}

/// What one split's decoding works in.
pub(super) struct Scratch {
    record: Vec<u8>,
    envelope: Vec<u8>,
    scanner: Scanner,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { record: Vec::new(), envelope: Vec::new(), scanner: Scanner::new::<&str>(&[]) }
    }
}

pub(super) struct Decoder {
    format: Format,
    key_format: Format,
    /// The name of each field that is added, and what it holds.
    details: Vec<(String, Detail)>,
    tombstones: Tombstones,
    graph_context: Arc<OnceLock<GraphContext>>,
    registry: Option<Registry>,
}

impl Decoder {
    pub fn from_manifest(table: &Table<'_>, shape: &mut Shape) -> Option<Self> {
        let format = table.choice("format", &FORMATS).unwrap_or(Format::Json);
        let key_format = table.choice("key_format", &FORMATS[..3]).unwrap_or(Format::Text);
        let mut details: Vec<(String, Detail)> = Vec::new();
        if let Some(metadata) = table.table("metadata") {
            for (key, detail) in DETAILS {
                let Some(field) = metadata.optional::<String>(key) else { continue };
                if details.iter().any(|(taken, _)| *taken == field) {
                    metadata.problem(key, "another key of `metadata` names the same field");
                }
                details.push((field, detail));
            }
        }
        if format == Format::Raw && !details.is_empty() {
            table.problem("metadata", "a raw value has no fields to add to; choose another `format`");
        }
        match (format, &shape.marks) {
            (Format::Raw, Marks::Retractions) => {
                table.problem("changelog", "a raw value has no field to mark it; choose another `format`");
            }
            (Format::Raw, _) => shape.marks = Marks::Data,
            _ => {}
        }
        let has_key_field = details.iter().any(|(_, detail)| matches!(detail, Detail::Key));
        let tombstones = Tombstones::from_manifest(table, shape, has_key_field);
        shape.keeps_envelopes = true;
        shape.validates_json = format == Format::Json;
        let registry = if [format, key_format].contains(&Format::Avro) {
            Some(Registry::from_manifest(table)?)
        } else {
            if table.has("schema_registry") {
                table.problem("schema_registry", "it is only used with `format = \"avro\"`");
            }
            None
        };
        Some(Self {
            format,
            key_format,
            details,
            tombstones,
            graph_context: shape.graph_context.clone(),
            registry,
        })
    }

    pub fn decode<'a>(
        &self,
        message: &'a impl Message,
        scratch: &'a mut Scratch,
        waker: &Waker,
    ) -> Result<Decoded<'a>> {
        let kind = if message.payload().is_some() {
            Some(RowKind::Insert)
        } else {
            self.tombstones.kind_of(message)?
        };
        let Some(kind) = kind else { return Ok(Decoded::Tombstone) };
        scratch.envelope.clear();
        if self.graph_context.get().is_some_and(|it| it.has_envelopes)
            && let Err(cause) = self.write_envelope(message, &mut scratch.envelope)
        {
            return Ok(Decoded::Bad(cause));
        }
        let record = match (message.payload(), self.format) {
            (Some(value), Format::Raw) => value,
            (Some(value), Format::Json) if self.details.is_empty() => as_json(value, &mut scratch.record),
            _ => match self.build(message, scratch, waker) {
                Ok(()) => &scratch.record,
                Err(DecodeError::Bad(cause)) => return Ok(Decoded::Bad(cause)),
                Err(DecodeError::Pending) => return Ok(Decoded::Pending),
                Err(DecodeError::Fatal(error)) => return Err(error),
            },
        };
        if record.len() > MAX_RECORD_BYTES {
            return Ok(Decoded::Bad(format!(
                "the record is over the limit of {} MiB",
                MAX_RECORD_BYTES >> 20
            )));
        }
        Ok(Decoded::Record { kind, envelope: &scratch.envelope, value: record })
    }

    /// An envelope is the message with an empty value, or with none if it is a tombstone.
    fn write_envelope(&self, message: &impl Message, out: &mut Vec<u8>) -> Result<(), String> {
        let mut headers = headers(message).collect::<Result<Vec<_>, _>>()?;
        // The record is JSON, which that schema does not describe.
        headers.retain(|(name, _)| self.format != Format::Avro || *name != VALUE_SCHEMA);
        let value = message.payload().map(|_| &[][..]);
        Outgoing { timestamp: None, key: message.key(), value, headers }.encode(out)
    }

    fn build(&self, message: &impl Message, scratch: &mut Scratch, waker: &Waker) -> Result<(), DecodeError> {
        let Scratch { record: out, scanner, .. } = scratch;
        out.clear();
        match (message.payload(), self.format) {
            (None, _) => out.extend(b"{\"_tombstone\":true}"),
            (Some(value), Format::Text) => {
                let text = str::from_utf8(value).map_err(|_| {
                    DecodeError::Bad(
                        "the value is not UTF-8 text; `format = \"raw\"` passes any bytes".to_owned(),
                    )
                })?;
                out.extend(b"{\"line\":");
                write_string(text, out);
                out.push(b'}');
            }
            (Some(value), Format::Avro) => {
                self.write_avro(value, last_header(message, VALUE_SCHEMA), out, waker)?
            }
            (Some(value), Format::Json | Format::Raw) => {
                out.extend(as_json(value.trim_ascii(), &mut Vec::new()))
            }
        }
        if self.details.is_empty() {
            return Ok(());
        }
        scanner.scan(out).map_err(|error| DecodeError::Bad(error.to_string()))?;
        self.reopen(out)?;
        if let (Some(key), Format::Json) = (message.key(), self.key_format) {
            scanner.scan(key).map_err(|error| DecodeError::Bad(format!("in its key: {error}")))?;
        }
        for (field, detail) in &self.details {
            write_name(field, out);
            self.write_detail(*detail, message, out, waker)?;
        }
        out.push(b'}');
        Ok(())
    }

    /// Leaves `record` as an object with no closing brace, and none of the fields that are to be added.
    fn reopen(&self, record: &mut Vec<u8>) -> Result<(), DecodeError> {
        let is_added = |name: &str| self.details.iter().any(|(field, _)| field == name);
        let mut clashes = false;
        json::members(record, |name, _| clashes |= is_added(&name)).map_err(|_| {
            DecodeError::Bad("the value is not an object, so `metadata` cannot be added to it".to_owned())
        })?;
        if clashes {
            // It was scanned just now.
            let _ = json::members(&std::mem::replace(record, b"{".to_vec()), |name, value| {
                if !is_added(&name) {
                    write_name(&name, record);
                    record.extend(value);
                }
            });
        } else {
            record.truncate(record[..record.len() - 1].trim_ascii_end().len());
        }
        Ok(())
    }

    fn write_detail(
        &self,
        detail: Detail,
        message: &impl Message,
        out: &mut Vec<u8>,
        waker: &Waker,
    ) -> Result<(), DecodeError> {
        match detail {
            Detail::Key => match (message.key(), self.key_format) {
                (Some(key), Format::Avro) => self
                    .write_avro(key, last_header(message, KEY_SCHEMA), out, waker)
                    .map_err(|error| match error {
                        DecodeError::Bad(cause) => DecodeError::Bad(format!("in its key: {cause}")),
                        other => other,
                    })?,
                (Some(key), Format::Json) => out.extend(key.trim_ascii()),
                (key, _) => write_bytes(key, out),
            },
            Detail::Headers => write_headers(message, out)?,
            Detail::Timestamp => {
                let time = message.timestamp().to_millis().filter(|time| RECORD_TIMES.contains(time));
                write_bytes(time.map(rfc3339).as_deref().map(str::as_bytes), out);
            }
            Detail::Topic => write_string(message.topic(), out),
            Detail::Partition => out.extend(itoa::Buffer::new().format(message.partition()).bytes()),
            Detail::Offset => out.extend(itoa::Buffer::new().format(message.offset()).bytes()),
        }
        Ok(())
    }

    /// The schema's id is in `header`, or else before the datum.
    fn write_avro(
        &self,
        bytes: &[u8],
        header: Option<&[u8]>,
        out: &mut Vec<u8>,
        waker: &Waker,
    ) -> Result<(), DecodeError> {
        let framed = match header {
            Some(header) => SchemaId::split(header).map(|(id, _)| (id, bytes)),
            None => SchemaId::split(bytes),
        };
        let (Some((id, datum)), Some(registry)) = (framed, &self.registry) else {
            return Err(DecodeError::Bad(
                "not Avro in the schema registry's wire format; check `format`".to_owned(),
            ));
        };
        match registry.look_up(id, waker).map_err(DecodeError::Fatal)? {
            Lookup::Found(schema) => schema
                .write_json(datum, out)
                .map_err(|error| DecodeError::Bad(format!("the Avro does not fit schema {id}: {error:#}"))),
            Lookup::Unusable(cause) => Err(DecodeError::Bad(cause)),
            Lookup::Pending => Err(DecodeError::Pending),
        }
    }
}

/// `value` with null for any `NaN` or `Infinity`.
fn as_json<'a>(value: &'a [u8], spare: &'a mut Vec<u8>) -> &'a [u8] {
    if Quirks::of(value).non_finite { null_non_finite(value, spare) } else { value }
}

/// Starts a member of the object that is open at the end of `out`.
pub(super) fn write_name(name: &str, out: &mut Vec<u8>) {
    out.extend((out.last() != Some(&b'{')).then_some(b','));
    write_label(name, out);
}

/// Text as a string, other bytes as `{"base64": …}`, and none as null.
fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
        None => out.extend(b"null"),
        Some(Ok(text)) => write_string(text, out),
        Some(Err(bytes)) => {
            out.extend(
                format!("{{\"base64\":\"{}\"}}", base64::prelude::BASE64_STANDARD.encode(bytes)).bytes(),
            );
        }
    }
}

/// Of several headers with one name, the last counts.
fn write_headers(message: &impl Message, out: &mut Vec<u8>) -> Result<(), DecodeError> {
    let headers = headers(message).collect::<Result<BTreeMap<_, _>, _>>().map_err(DecodeError::Bad)?;
    out.push(b'{');
    for (name, value) in headers {
        write_name(name, out);
        write_bytes(value, out);
    }
    out.push(b'}');
    Ok(())
}
