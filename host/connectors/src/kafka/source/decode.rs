//! Makes the records of a Kafka message: of its value by the source's format, and of its key and metadata.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use rdkafka::Message;
use wasmill_core::batch::{Batch, Header, Origin, RowKind};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Deletes, GraphContext, Shape};
use wasmill_core::retraction;
use wasmill_formats::Content;
use wasmill_formats::read::{self, MessageFormat, MessageReader, oversized};
use wasmill_formats::schema::{DeclaredSchema, Language, SchemaKeys, WriterSchema};
use wasmill_kafka::produce::Outgoing;

use super::metadata::{Metadata, headers, last_header};
use super::registry::{DecodeError, Schemas};
use crate::kafka::registry::RegistrySettings;

/// The headers that may name the schema of a key and of a value, in place of a prefix.
const KEY_SCHEMA: &str = "__key_schema_id";
const VALUE_SCHEMA: &str = "__value_schema_id";

/// The schema that a key or a value names, if it does, and its datum.
type Resolved<'a> = (Option<Arc<WriterSchema>>, Cow<'a, [u8]>);

#[derive(Clone, Copy, PartialEq, Setting)]
enum KeyFormat {
    Json,
    Text,
    Avro,
    Protobuf,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum OnTombstone {
    Skip,
    Keep,
}

/// How a source makes records of messages. All its partitions share it.
#[derive(Setting)]
pub(super) struct Decoding {
    #[setting(flatten, check = MessageFormat)]
    pub format: Arc<read::Settings>,
    /// The form of keys.
    #[setting(default = "text")]
    key_format: KeyFormat,
    /// For Avro or Protobuf keys with no registry: as `schema` is for values.
    key_schema: Option<String>,
    /// For Protobuf keys: as `message` is for values.
    key_message: Option<String>,
    /// The fields that get a message's key, headers and so on.
    pub metadata: Metadata,
    /// What becomes of a message with no value. Left out, it deletes its key where the sinks can.
    on_tombstone: Option<OnTombstone>,
    #[setting(flatten)]
    registry: RegistrySettings,
    #[setting(skip)]
    keys: Option<DeclaredSchema>,
    #[setting(skip)]
    schemas: Option<Schemas>,
    #[setting(skip)]
    source: String,
    #[setting(skip)]
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl Decoding {
    pub fn define(mut self, table: &Table<'_>, shape: &mut Shape) -> Option<Self> {
        let content = self.format.format_or_json().content;
        if content == Content::Bytes && !self.metadata.is_empty() {
            table.problem("metadata", "a raw value has no fields to add to; choose another `format`");
        }
        if self.on_tombstone == Some(OnTombstone::Keep) && !self.metadata.has_key() {
            table.problem(
                "on_tombstone",
                "a tombstone is only a key; give that a field with `metadata = { key = \"…\" }`",
            );
        }
        self.format.fill_shape(table, shape);
        shape.keeps_envelopes = true;
        let language = match self.key_format {
            KeyFormat::Avro => Some(Language::Avro),
            KeyFormat::Protobuf => Some(Language::Protobuf),
            KeyFormat::Json | KeyFormat::Text => None,
        };
        let given = SchemaKeys {
            schema: self.key_schema.take(),
            message: self.key_message.take(),
            ..SchemaKeys::default()
        };
        let keys = given.load(language, "key_", table);
        keys.iter().for_each(|keys| keys.require("key_", true, table));
        let registry = self.registry.define(content.language().or(language).is_some(), table);
        let declared = Vec::from_iter(self.format.schema.iter().chain(&keys));
        if registry.is_some() && !declared.is_empty() && !declared.iter().any(|it| it.needs_registry()) {
            table.problem(
                "schema_registry",
                "a message from a registry names its own schema; leave `schema` out",
            );
        }
        Some(Self {
            keys,
            schemas: registry.map(Schemas::new),
            source: table.name().to_owned(),
            graph_context: shape.graph_context.clone(),
            ..self
        })
    }

    /// The kind of row that a tombstone becomes, unless it is skipped. With no `on_tombstone`, it is skipped
    /// only where no delete is lost by that.
    fn kind_of_tombstone(&self, message: &impl Message) -> Result<Option<RowKind>, DecodeError> {
        if let Some(action) = self.on_tombstone {
            return Ok((action == OnTombstone::Keep).then_some(RowKind::Insert));
        }
        // The event before it has deleted the row.
        if self.format.format_or_json().content == Content::Changes {
            return Ok(None);
        }
        let GraphContext { all_delete, some_delete, .. } =
            self.graph_context.get().copied().unwrap_or_default();
        let why = match all_delete {
            Deletes::ByKey if !self.metadata.has_key() => "the sink needs its key in a field to delete by it",
            Deletes::ByKey | Deletes::ByEnvelope => return Ok(Some(RowKind::Retract)),
            Deletes::No if some_delete != Deletes::No => {
                "only some of the nodes that it reaches can delete a key"
            }
            Deletes::No if last_header(message, retraction::FIELD).is_some() => {
                "it retracts a row of a changelog, which the nodes that it reaches cannot do by a key alone"
            }
            Deletes::No => return Ok(None),
        };
        Err(DecodeError::Fatal(format!(
            "the message at {}/{}, offset {} is a tombstone, and {why}. In `sources.{}`, set `metadata = {{ key = \
             \"…\" }}` and `on_tombstone = \"keep\"` to pass tombstones on, or `on_tombstone = \"skip\"` to ignore them",
            message.topic(),
            message.partition(),
            message.offset(),
            self.source
        )))
    }

    /// The schemas of the registry, if that is where `declared` is.
    fn schemas_for(&self, declared: &DeclaredSchema) -> Option<&Schemas> {
        self.schemas.as_ref().filter(|_| declared.needs_registry())
    }

    /// Resolves the `bytes` of a key or a value, whose schema's id may be in `header`.
    fn resolve<'a>(
        &self,
        declared: Option<&DeclaredSchema>,
        bytes: &'a [u8],
        (message, header): (&impl Message, &str),
        waker: &Waker,
    ) -> Result<Resolved<'a>, DecodeError> {
        let Some((declared, schemas)) = declared.and_then(|it| Some((it, self.schemas_for(it)?))) else {
            return Ok((None, bytes.into()));
        };
        let (schema, datum) =
            schemas.resolve(declared.language, bytes, last_header(message, header), waker)?;
        Ok((Some(schema), datum))
    }

    /// The JSON of a message's key, unless that is read as text, or not at all.
    fn key<'a>(
        &self,
        message: &'a impl Message,
        scanner: &mut Scanner,
        waker: &Waker,
    ) -> Result<Option<Cow<'a, [u8]>>, DecodeError> {
        let Some(key) = (!self.metadata.is_empty()).then(|| message.key()).flatten() else { return Ok(None) };
        let json = match (self.key_format, &self.keys) {
            (KeyFormat::Json, _) => {
                scanner.scan(key).map(|_| key.trim_ascii().into()).map_err(|error| error.to_string().into())
            }
            (_, Some(keys)) if self.metadata.has_key() => {
                self.resolve(Some(keys), key, (message, KEY_SCHEMA), waker).and_then(|(schema, datum)| {
                    let mut json = Vec::new();
                    keys.decode(schema.as_deref(), &datum, &mut json)?;
                    Ok(json.into())
                })
            }
            _ => return Ok(None),
        };
        match json {
            Err(DecodeError::Bad(cause)) => Err(format!("in its key: {cause}").into()),
            other => other.map(Some),
        }
    }
}

/// Decodes the messages of one partition.
pub(super) struct Decoder {
    decoding: Arc<Decoding>,
    values: MessageReader,
    record: Vec<u8>,
    envelope: Vec<u8>,
    scanner: Scanner,
}

impl Decoder {
    pub fn new(decoding: Arc<Decoding>) -> Self {
        let values = MessageReader::new(decoding.format.clone());
        Self {
            decoding,
            values,
            record: Vec::new(),
            envelope: Vec::new(),
            scanner: Scanner::new::<&str>(&[]),
        }
    }

    /// Adds the records of `message` to `batch`. It returns `false` for a tombstone that is skipped.
    pub fn decode(
        &mut self,
        message: &impl Message,
        origin: Origin,
        batch: &mut Batch,
        waker: &Waker,
    ) -> Result<bool, DecodeError> {
        let Self { decoding, values, record, envelope, scanner } = self;
        let payload = message.payload();
        let kind =
            if payload.is_some() { Some(RowKind::Insert) } else { decoding.kind_of_tombstone(message)? };
        let Some(kind) = kind else { return Ok(false) };
        let declared = decoding.format.schema.as_ref();
        envelope.clear();
        if decoding.graph_context.get().is_some_and(|it| it.has_envelopes) {
            let mut headers = headers(message).collect::<Result<Vec<_>, _>>()?;
            // The record is JSON, which that schema does not describe.
            headers.retain(|(name, _)| declared.is_none() || *name != VALUE_SCHEMA);
            // An envelope is the message with an empty value, or with none if it is a tombstone.
            Outgoing { timestamp: None, key: message.key(), value: payload.map(|_| &[][..]), headers }
                .encode(envelope)?;
        }
        let resolved = payload.map(|value| decoding.resolve(declared, value, (message, VALUE_SCHEMA), waker));
        let resolved = resolved.transpose()?;
        let key = decoding.key(message, scanner, waker)?;
        let mut emit = |value: &[u8]| {
            let value = if decoding.metadata.is_empty() {
                value
            } else {
                decoding.metadata.add_to(value, message, key.as_deref(), scanner, record)?;
                &record[..]
            };
            if value.len() > MAX_RECORD_BYTES {
                return Err(oversized());
            }
            let key = Key { bytes: envelope, ..Key::NONE };
            batch.push_with(Header { kind, ..Header::new(origin) }, key, [], |bytes| {
                bytes.extend_from_slice(value)
            });
            Ok(())
        };
        match resolved {
            Some((schema, datum)) => values.read(&datum, schema.as_deref(), &mut emit)?,
            None => emit(b"{\"_tombstone\":true}")?,
        }
        Ok(true)
    }
}
