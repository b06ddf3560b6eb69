//! Encodes a row as a Kafka message, in the form in which it is staged.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use serde::Deserialize;
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::{self, Json, missing_field, write_canonical, write_key, write_name};
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::message::grouped;
use wasmill_core::plan::{Deletes, GraphContext, Retractions, Shape, TimeUse};
use wasmill_core::retraction;
use wasmill_core::timestamp::TimeFormat;
use wasmill_formats::Content;
use wasmill_formats::schema::DeclaredSchema;
use wasmill_formats::write::Encoder;
use wasmill_kafka::produce::Outgoing;

use super::admin::TopicRules;

/// The most that Kafka's framing adds to a record that is alone in its batch, and to each header.
const RECORD_OVERHEAD: usize = 100;
const HEADER_OVERHEAD: usize = 10;

type Bytes<'a> = Cow<'a, [u8]>;
type Header<'a> = (Cow<'a, str>, Option<Bytes<'a>>);

fn size_of(message: &Outgoing<'_>) -> usize {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers = message.headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.len() + length(*value));
    RECORD_OVERHEAD + length(message.key) + length(message.value) + headers.sum::<usize>()
}

/// The keys that say what a message has besides its value.
#[derive(Setting)]
pub(super) struct MessageSettings {
    /// The field path of a message's key, or a list of them.
    key: Vec<String>,
    /// The path of an object whose members become headers.
    headers: Option<String>,
    /// The time that a message gets.
    #[setting(default = "send")]
    timestamp: MessageTime,
    /// The path of a time that the message gets in place of that, unless it is null.
    timestamp_field: Option<String>,
    /// Sends a retraction as a key with no value.
    tombstones: bool,
}

#[derive(PartialEq, Setting)]
enum MessageTime {
    Send,
    Event,
}

/// Fields are named by their numbers in the sink's input.
pub(super) struct MessageBuilder {
    key: Vec<(String, usize)>,
    /// That of keys in a binary format.
    key_schema: Option<Arc<DeclaredSchema>>,
    headers: Option<usize>,
    /// The field `_tombstone`, if tombstones are written.
    tombstone: Option<usize>,
    uses_event_time: bool,
    time: Option<usize>,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl MessageBuilder {
    /// `content` is that of the values' format.
    pub fn new(
        settings: MessageSettings,
        content: Content,
        key_schema: Option<Arc<DeclaredSchema>>,
        table: &Table<'_>,
        shape: &mut Shape,
    ) -> Self {
        let input = &mut shape.inputs[0];
        let key: Vec<_> = settings.key.iter().map(|path| (path.clone(), input.field(path))).collect();
        let headers = settings.headers.map(|path| input.field(&path));
        let time = settings.timestamp_field.map(|path| input.field(&path));
        let tombstone = settings.tombstones.then(|| input.probe(retraction::TOMBSTONE));
        if tombstone.is_some() && key.is_empty() {
            table.problem("tombstones", "needs `key`, since a tombstone is only a key");
        }
        if tombstone.is_some() && content == Content::Changes {
            table.problem("tombstones", "a change event has a form of its own for a delete; leave it out");
        }
        if key_schema.is_some() && key.is_empty() {
            table.problem("key_format", "needs `key`");
        }
        input.takes_envelopes = key.is_empty() || headers.is_none();
        input.deletes = match (tombstone, key.is_empty()) {
            (Some(_), _) => Deletes::ByKey,
            (None, true) => Deletes::ByEnvelope,
            (None, false) => Deletes::No,
        };
        if content != Content::Bytes {
            input.require_json();
        }
        if tombstone.is_some() {
            shape.retractions = Retractions::Passes;
        }
        let uses_event_time = settings.timestamp == MessageTime::Event;
        shape.time = if uses_event_time { TimeUse::Needs } else { shape.time };
        let graph_context = shape.graph_context.clone();
        Self { key, key_schema, headers, tombstone, uses_event_time, time, graph_context }
    }

    pub fn has_key(&self) -> bool {
        !self.key.is_empty() || self.graph_context.get().is_some_and(|it| it.has_envelopes)
    }

    pub fn writes_changelog(&self) -> bool {
        self.graph_context.get().is_some_and(|it| it.has_retractions)
    }

    pub fn encode(
        &self,
        row: Row<'_>,
        values: &mut dyn Encoder,
        rules: TopicRules,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let envelope = Some(row.key.bytes).filter(|bytes| !bytes.is_empty()).map(Outgoing::decode);
        let envelope = envelope.transpose().map_err(|error| error.to_string())?;
        let copied = envelope.as_ref().filter(|_| self.key.is_empty());
        let (key, value) = match copied {
            Some(Outgoing { key, value: None, .. }) => (key.map(Cow::from), None),
            Some(Outgoing { key, .. }) => (key.map(Cow::from), self.value(row, values)?),
            None => (self.key(row)?, self.value(row, values)?),
        };
        if key.is_none() && (rules.is_compacted || (value.is_none() && copied.is_none())) {
            return Err(
                "the `key` is null, and a tombstone or a record of a compacted topic needs one".to_owned()
            );
        }
        let time = self.time.and_then(|field| row.field(field)).filter(|time| *time != b"null");
        let time = time.map(|time| TimeFormat::default().parse(time)).transpose()?;
        let timestamp = time.or(self.uses_event_time.then_some(row.header.time));
        if timestamp.is_some_and(|time| time <= 0) {
            let key = if time.is_some() { "timestamp_field" } else { "timestamp = \"event\"" };
            return Err(format!("Kafka takes only times after 1970 began; leave out `{key}`"));
        }
        let timestamp = timestamp.map(|time| rules.acceptable(time));
        let own_headers = self.headers(row)?;
        let mut headers = match &envelope {
            Some(envelope) if self.headers.is_none() => envelope.headers.clone(),
            _ => own_headers.iter().map(|(name, value)| (&**name, value.as_deref())).collect(),
        };
        // This tells a reader that the tombstone withdraws a row of a changelog, and must not be skipped.
        if self.tombstone.is_some_and(|field| row.field(field).is_none()) && value.is_none() {
            headers.push((retraction::FIELD, Some(b"true")));
        }
        let message = Outgoing { timestamp, key: key.as_deref(), value: value.as_deref(), headers };
        if size_of(&message) > rules.max_bytes {
            return Err(format!(
                "the message is too large: it takes {} bytes, and the limit is {}; raise the topic's \
                 `max.message.bytes`, and `message.max.bytes` in `properties` if that is set",
                grouped(size_of(&message) as u64),
                grouped(rules.max_bytes as u64)
            ));
        }
        message.encode(out)
    }

    fn key<'a>(&self, row: Row<'a>) -> Result<Option<Bytes<'a>>, String> {
        match &self.key[..] {
            [] => Ok(None),
            _ if let Some(schema) = &self.key_schema => self.binary_key(row, schema),
            [(path, field)] => row
                .field(*field)
                .map(bytes_of)
                .ok_or_else(|| format!("no key: {}", missing_field(path, row.value))),
            several => {
                let mut key = Vec::new();
                write_key(
                    several.iter().map(|(path, field)| (path.as_str(), row.field(*field))),
                    row.value,
                    &mut key,
                )?;
                Ok(Some(key.into()))
            }
        }
    }

    /// The datum of the key's one value, or of an object with the last name of each of its paths.
    fn binary_key<'a>(&self, row: Row<'_>, schema: &DeclaredSchema) -> Result<Option<Bytes<'a>>, String> {
        let value = |(path, field): &(String, usize)| {
            row.field(*field).ok_or_else(|| format!("no key: {}", missing_field(path, row.value)))
        };
        let datum = match value(&self.key[0])? {
            b"null" if self.key.len() == 1 => return Ok(None),
            only if self.key.len() == 1 && (only.starts_with(b"{") || !schema.has_fields()) => {
                schema.encode_json(only)
            }
            _ => {
                let mut object = vec![b'{'];
                for part in &self.key {
                    write_name(part.0.rsplit('.').next().unwrap_or_default(), &mut object);
                    object.extend_from_slice(value(part)?);
                }
                object.push(b'}');
                schema.encode_json(&object)
            }
        };
        datum.map(|datum| Some(datum.into())).map_err(|cause| format!("in its key: {cause}"))
    }

    fn value<'a>(&self, row: Row<'a>, values: &mut dyn Encoder) -> Result<Option<Bytes<'a>>, String> {
        let is_tombstone = |field| row.header.kind == RowKind::Retract || row.field(field) == Some(b"true");
        if self.tombstone.is_some_and(is_tombstone) { Ok(None) } else { values.encode_message(row).map(Some) }
    }

    fn headers<'a>(&self, row: Row<'a>) -> Result<Vec<Header<'a>>, String> {
        let mut headers = Vec::new();
        match self.headers.and_then(|field| row.field(field)) {
            None | Some(b"null") => {}
            Some(object @ [b'{', ..]) => {
                json::members(object, |name, value| headers.push((name, bytes_of(value))))
                    .map_err(|error| error.to_string())?
            }
            Some(_) => return Err("the field that `headers` names is not an object".to_owned()),
        }
        Ok(headers)
    }
}

/// A string's own bytes, as Java's `StringSerializer` gives them; the bytes of `{"base64": …}`, as the
/// source writes them; none for null; and else the JSON text.
fn bytes_of(text: &[u8]) -> Option<Bytes<'_>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Binary<'a> {
        base64: &'a str,
    }
    Some(match Json::parse(text) {
        Json::Null => return None,
        Json::Text(Cow::Borrowed(text)) => text.as_bytes().into(),
        Json::Text(Cow::Owned(text)) => text.into_bytes().into(),
        Json::Nested(text) => {
            let binary = serde_json::from_slice::<Binary<'_>>(text).ok().filter(|_| text.starts_with(b"{"));
            let bytes = binary.and_then(|binary| base64::prelude::BASE64_STANDARD.decode(binary.base64).ok());
            bytes.map_or(text.into(), Cow::from)
        }
        Json::Bool(_) | Json::Int(_) | Json::Float(_) => {
            let mut canonical = Vec::new();
            write_canonical(text, &mut canonical);
            canonical.into()
        }
    })
}
