//! What the decoders and the encoders of Avro and Protobuf share: a message is one datum.

use std::borrow::Cow;
use std::sync::Arc;

use wasmill_core::batch::Row;

use super::DeclaredSchema;
use crate::JsonLines;
use crate::read::{Emit, Message};
use crate::write::Settings;
use crate::write::times::TimeParser;

/// See [`Decoder::decode_message`](crate::read::Decoder::decode_message).
pub fn decode_message(message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
    let Message { settings, bytes, schema: named, record } = message;
    record.clear();
    settings.schema.as_ref().ok_or("the source has no `schema`")?.decode(named, bytes, record)?;
    emit(record)
}

/// Encodes the records of one writer.
pub struct Datums {
    pub schema: Arc<DeclaredSchema>,
    json: JsonLines,
    times: TimeParser,
    datum: Vec<u8>,
}

impl Datums {
    pub fn new(settings: &Settings) -> Self {
        Self {
            schema: settings.schema.clone().expect("a sink with a mistake in its schema is not opened"),
            json: JsonLines::of(settings.upstream()),
            times: TimeParser::new(settings.upstream()),
            datum: Vec::new(),
        }
    }

    /// The datum of `row`.
    pub fn encode(&mut self, row: Row<'_>) -> Result<&[u8], String> {
        self.json.check(row.value)?;
        self.datum.clear();
        self.schema.encode(row.value, &mut self.times, &mut self.datum).map(|()| &self.datum[..])
    }

    /// See [`Encoder::encode_message`](crate::write::Encoder::encode_message).
    pub fn encode_message<'a>(&mut self, row: Row<'_>) -> Result<Cow<'a, [u8]>, String> {
        Ok(self.encode(row)?.to_vec().into())
    }
}
