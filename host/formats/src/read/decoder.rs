//! What a format implements in order to be read, and the reader of messages.

use std::sync::Arc;

use anyhow::Result;

use super::columns::Type;
use super::cursor::Cursor;
use super::{Layout, Settings};
use crate::schema::WriterSchema;

/// Takes a record, or says why the message that it came from is bad.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), String>;

/// Decodes one file, stream or partition.
pub trait Decoder: Send {
    /// The layout of a file or stream, or `None` while too little of it has come to tell. By default it is lines.
    fn detect(&self, sample: &Sample<'_>) -> Result<Option<Layout>> {
        Ok((sample.is_whole || sample.text.contains(&b'\n')).then_some(Layout::Lines))
    }

    /// Decodes the whole records at the cursor. Whatever a reader that resumes there needs to know goes in `layout`.
    fn decode_stream(&mut self, layout: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()>;

    /// Hands the records of a message to `emit`, or says why the message is bad.
    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String>;

    /// The columns that are known before any input, each with its type if that is given.
    fn columns(&self, _settings: &Settings) -> Result<Vec<(String, Option<Type>)>> {
        Ok(Vec::new())
    }
}

/// The start of a file or stream.
pub struct Sample<'a> {
    pub settings: &'a Settings,
    pub text: &'a [u8],
    pub newline: u8,
    /// Whether waiting would not make it longer.
    pub is_whole: bool,
    /// Whether it is all of the input.
    pub is_all: bool,
    /// What messages call the input.
    pub name: &'a str,
}

/// The value of one message.
pub struct Message<'a> {
    pub settings: &'a Settings,
    pub bytes: &'a [u8],
    pub schema: Option<&'a WriterSchema>,
    /// A buffer to build its record in.
    pub record: &'a mut Vec<u8>,
}

/// Reads the messages of one partition. No message depends on another, so it has nothing to store.
pub struct MessageReader {
    settings: Arc<Settings>,
    decoder: Box<dyn Decoder>,
    record: Vec<u8>,
}

impl MessageReader {
    /// Reads messages in the format of `settings`.
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { decoder: settings.format_or_json().decoder(&settings), settings, record: Vec::new() }
    }

    /// Hands the records in a message's `bytes` to `emit`, or says why the message is bad. `schema` is the one that
    /// the message names in a registry.
    #[inline]
    pub fn read(
        &mut self,
        bytes: &[u8],
        schema: Option<&WriterSchema>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let Self { settings, decoder, record } = self;
        let text = settings.encoding.map(|it| it.decode_without_bom_handling_and_without_replacement(bytes));
        let text = text
            .map(|text| text.ok_or("the value has bytes that its `encoding` does not allow"))
            .transpose()?;
        let bytes = text.as_deref().map_or(bytes, str::as_bytes);
        decoder.decode_message(Message { settings, bytes, schema, record }, emit)
    }
}
