//! What a format implements in order to be read, and the reader of messages.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::columns::Type;
use super::cursor::Cursor;
use super::{Layout, Settings};
use crate::WriterSchema;

/// Takes a record, or says why the message that it came from is bad.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), String>;

/// Decodes one file, stream or partition. `record` is a buffer to build records in.
pub trait Decoder: Send {
    /// The layout of a file or stream, or `None` while too little of it has come to tell. It is asked for once.
    fn detect(&self, _settings: &Settings, _sample: &Sample<'_>) -> Result<Option<Layout>> {
        bail!("its format is read only from messages")
    }

    /// Decodes the whole records at the cursor. Whatever a reader that resumes there needs to know goes in `layout`.
    fn decode_stream(
        &mut self,
        _settings: &Settings,
        _layout: &mut Layout,
        _cursor: &mut Cursor<'_>,
        _record: &mut Vec<u8>,
    ) -> Result<()> {
        Ok(())
    }

    /// Hands the record of a message to `emit`, or says why the message is bad.
    fn decode_message(
        &mut self,
        settings: &Settings,
        message: Message<'_>,
        record: &mut Vec<u8>,
        emit: Emit<'_>,
    ) -> Result<(), String>;

    /// The columns that are known before any input, each with its type if that is given.
    fn columns(&self, _settings: &Settings) -> Result<Vec<(String, Option<Type>)>> {
        Ok(Vec::new())
    }
}

/// The start of a file or stream.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub newline: u8,
    /// Whether waiting would not make it longer.
    pub is_whole: bool,
    /// Whether it is all of the input.
    pub is_all: bool,
    /// What messages call the input.
    pub name: &'a str,
}

impl Sample<'_> {
    /// Whether `newline` can be relied on.
    pub fn shows_line_ends(&self) -> bool {
        self.is_whole || self.text.contains(&b'\n')
    }
}

/// The value of one message.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// Its bytes, without any id of a schema before them.
    pub bytes: &'a [u8],
    /// The schema that it names, if its format has [`Content::Typed`](crate::Content::Typed).
    pub schema: Option<&'a WriterSchema>,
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
        Self { decoder: (settings.format_or_json().decoder)(&settings), settings, record: Vec::new() }
    }

    /// Hands the record of `message` to `emit`, or says why the message is bad.
    #[inline]
    pub fn read(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        let Self { settings, decoder, record } = self;
        let Some(encoding) = settings.encoding else {
            return decoder.decode_message(settings, message, record, emit);
        };
        let text = encoding.decode_without_bom_handling_and_without_replacement(message.bytes);
        let text =
            text.ok_or_else(|| format!("the value is not {} text; check `encoding`", encoding.name()))?;
        decoder.decode_message(settings, Message { bytes: text.as_bytes(), ..message }, record, emit)
    }
}
