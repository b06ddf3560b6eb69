//! Makes a message of a row, in the form in which it is staged.

use std::borrow::Cow;

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::admin::TopicRules;
use crate::batch::{Row, RowKind};
use crate::connectors::kafka::produce::Outgoing;
use crate::format::retraction;
use crate::json::{self, Json, missing_field, write_canonical, write_key};
use crate::log::grouped;
use crate::manifest::Table;
use crate::plan::{Retractions, Shape, TimeUse};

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

/// Fields are named by their numbers in the sink's input.
pub(super) struct Encoder {
    key: Vec<(String, usize)>,
    headers: Option<usize>,
    /// The field `_tombstone`, if tombstones are written.
    tombstone: Option<usize>,
    uses_event_time: bool,
}

impl Encoder {
    pub fn from_manifest(table: &Table<'_>, shape: &mut Shape) -> Self {
        let input = &mut shape.inputs[0];
        let paths = table.optional::<Vec<String>>("key").unwrap_or_default();
        let key: Vec<_> = paths.iter().map(|path| (path.clone(), input.field(path))).collect();
        let headers = table.optional::<String>("headers").map(|path| input.field(&path));
        let tombstone = (table.optional("tombstones") == Some(true)).then(|| input.probe("_tombstone"));
        if tombstone.is_some() && key.is_empty() {
            table.problem("tombstones", "needs `key`, since a tombstone is only a key");
        }
        if table.choice("format", &[("json", false), ("raw", true)]) == Some(true) {
            shape.retractions = if tombstone.is_some() { Retractions::Passes } else { Retractions::Refuses };
        } else {
            input.require_json();
        }
        let uses_event_time = table.choice("timestamp", &[("send", false), ("event", true)]) == Some(true);
        shape.time = if uses_event_time { TimeUse::Needs } else { shape.time };
        Self { key, headers, tombstone, uses_event_time }
    }

    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn encode(&self, row: Row<'_>, rules: TopicRules, out: &mut Vec<u8>) -> Result<(), String> {
        let (key, value, headers) = (self.key(row)?, self.value(row)?, self.headers(row)?);
        if key.is_none() && (rules.is_compacted || value.is_none()) {
            return Err(
                "the `key` is null, and a tombstone or a record of a compacted topic needs one".to_owned()
            );
        }
        let timestamp = self.uses_event_time.then_some(row.header.time);
        if timestamp.is_some_and(|time| time <= 0) {
            return Err(
                "Kafka takes only times after 1970 began; leave out `timestamp = \"event\"`".to_owned()
            );
        }
        let headers = headers.iter().map(|(name, value)| (&**name, value.as_deref())).collect();
        let message = Outgoing { timestamp, key: key.as_deref(), value: value.as_deref(), headers };
        if size_of(&message) > rules.max_bytes {
            return Err(format!(
                "the message is too large: it takes {} bytes, and the limit is {}; raise the topic's \
                 `max.message.bytes`, and `message.max.bytes` in `properties` if that is set",
                grouped(size_of(&message) as u64),
                grouped(rules.max_bytes as u64)
            ));
        }
        // Slices are given as bytes, which postcard writes as it would their elements, but in one copy.
        let headers: Vec<_> = message.headers.iter().map(|(name, value)| (name, value.map(Blob))).collect();
        let fields = (timestamp, message.key.map(Blob), message.value.map(Blob), headers);
        postcard::to_io(&fields, out).map(drop).map_err(|error| error.to_string())
    }

    fn key<'a>(&self, row: Row<'a>) -> Result<Option<Bytes<'a>>, String> {
        match &self.key[..] {
            [] => Ok(None),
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

    fn value<'a>(&self, row: Row<'a>) -> Result<Option<Bytes<'a>>, String> {
        let is_retraction = row.header.kind == RowKind::Retract;
        if self.tombstone.is_some_and(|field| is_retraction || row.field(field) == Some(b"true")) {
            return Ok(None);
        }
        if !is_retraction {
            return Ok(Some(row.value.into()));
        }
        let mut marked = Vec::new();
        retraction::write_marked(row.value, &mut marked)?;
        Ok(Some(marked.into()))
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

struct Blob<'a>(&'a [u8]);

impl Serialize for Blob<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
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
