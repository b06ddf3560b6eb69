//! Protobuf. A Kafka message holds one of its messages, and in a file or a stream each follows its length.
//!
//! `compile` reads `.proto` text into the tables of `types`, by which `decode` and `encode` go straight between the
//! wire and JSON.

mod compile;
mod decode;
mod encode;
mod options;
mod types;
mod wire;

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use prost::encoding::{decode_varint, encode_varint};
use wasmill_core::batch::Row;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::message::grouped;

pub use self::compile::{compile_definitions, compile_file};
pub use self::decode::decode;
pub use self::encode::encode;
pub use self::options::Options;
pub use self::types::Types;
use crate::format::{ANY_FRAMING, Content, Format};
use crate::read::cursor::{Cursor, KEPT_BYTES};
use crate::read::{Decoder, Emit, Layout, Message, Sample, oversized};
use crate::schema::{Datums, Language, decode_message};
use crate::write::Encoder;

pub static PROTOBUF: Format = Format {
    names: &["protobuf"],
    endings: &[],
    extension: "pb",
    content: Content::Binary(Language::Protobuf),
    read: Some((ANY_FRAMING, |_| Box::new(Reader))),
    write: Some((ANY_FRAMING, |settings, _| Box::new(Writer(Datums::new(settings))))),
    limits: "",
};

/// The length of the longest varint.
const LONGEST_VARINT: usize = 10;

struct Reader;

impl Decoder for Reader {
    fn detect(&self, _: &Sample<'_>) -> Result<Option<Layout>> {
        Ok(Some(Layout::Protobuf { skipping: 0 }))
    }

    fn decode_stream(&mut self, layout: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        let schema = cursor.settings.schema.as_ref().context("it is Protobuf, which needs its `schema`")?;
        let Layout::Protobuf { skipping } = layout else { return Ok(()) };
        let record = &mut Vec::new();
        while cursor.has_room() {
            let skipped = cursor.text.len().min(usize::try_from(*skipping).unwrap_or(usize::MAX));
            *skipping -= skipped as u64;
            cursor.text = &cursor.text[skipped..];
            let (origin, mut rest) = (cursor.origin, cursor.text);
            let length = decode_varint(&mut rest).ok();
            ensure!(
                length.is_some() || cursor.text.len() < LONGEST_VARINT,
                "message {} does not start with its length, as each must in a file or a stream",
                origin.position
            );
            match length.map(|length| (length, rest.split_at_checked(length as usize))) {
                Some((length, _)) if length > MAX_RECORD_BYTES as u64 => {
                    let cause = format!(
                        "{}, or does not start with its length; {} bytes are passed over",
                        oversized(),
                        grouped(length)
                    );
                    cursor.refuse(&rest[..rest.len().min(KEPT_BYTES)], origin, cause);
                    (cursor.text, *skipping) = (rest, length);
                }
                Some((_, Some((datum, rest)))) => {
                    record.clear();
                    match schema.decode(None, datum, record) {
                        Ok(()) => cursor.emit(record, datum, origin),
                        Err(cause) => cursor.refuse(datum, origin, cause),
                    }
                    cursor.text = rest;
                }
                _ if cursor.ended && !cursor.text.is_empty() => {
                    let raw = std::mem::take(&mut cursor.text);
                    cursor.refuse(raw, origin, "the message is cut short, or does not start with its length");
                }
                _ => break,
            }
            cursor.origin.position += 1;
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        decode_message(message, emit)
    }
}

struct Writer(Datums);

impl Encoder for Writer {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        self.0.encode_message(row)
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let datum = self.0.encode(row)?;
        encode_varint(datum.len() as u64, staged);
        staged.extend_from_slice(datum);
        Ok(())
    }
}
