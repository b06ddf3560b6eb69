//! Records that are kept in the state, to be emitted or retracted later.

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::batch::{Header, Row, RowKind};
use wasmill_core::json::{members, write_name};
use wasmill_core::operator::{Output, Reject};
use wasmill_core::plan::Input;
use wasmill_core::time::{Timestamp, is_usable, rfc3339};
use xxhash_rust::xxh3::xxh3_128;

use crate::aggregate::codec::Decoder;

/// A hash of a record. It is long enough that records with the same one are taken to be equal. Stored state depends
/// on it, so it can never change.
pub type Identity = [u8; 16];

/// The hash of the record without the white space between its tokens, which a source loses when it takes the mark
/// out of a retraction.
pub fn identity(record: &[u8], compact: &mut Vec<u8>) -> Identity {
    // With no early exit, this takes many bytes at a time.
    if !record.iter().fold(false, |has_space, &byte| has_space | (byte <= b' ')) {
        return xxh3_128(record).to_be_bytes();
    }
    let (mut is_in_text, mut is_escaped) = (false, false);
    compact.clear();
    compact.extend(record.iter().filter(|&&byte| {
        is_in_text ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_in_text || byte > b' '
    }));
    xxh3_128(compact).to_be_bytes()
}

/// A record with its event time, which its retraction repeats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Timed<'a> {
    pub time: Timestamp,
    pub record: &'a [u8],
}

impl<'a> Timed<'a> {
    #[inline]
    pub fn of(row: Row<'a>) -> Self {
        Self { time: row.header.time, record: row.value }
    }

    /// Appends the stored form, which must be the last thing in its value.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.to_le_bytes());
        out.extend_from_slice(self.record);
    }

    #[inline]
    pub fn decode(stored: &'a [u8]) -> Result<Self> {
        let mut stored = Decoder(stored);
        Ok(Self { time: Timestamp::from_le_bytes(stored.array()?), record: stored.0 })
    }

    #[inline]
    pub fn emit(self, kind: RowKind, out: &mut Output) {
        out.batch.push(Header { kind, time: self.time, ..out.cause }, self.record);
    }

    /// For people to read.
    pub fn describe(self) -> Value {
        let text = |_| json!(String::from_utf8_lossy(self.record));
        let record = serde_json::from_slice(self.record).unwrap_or_else(text);
        json!({ "time": is_usable(self.time).then(|| rfc3339(self.time)), "record": record })
    }
}

/// The fields that an operator adds to a record as it leaves the state. The record is made ready for them when it
/// arrives, while its scan shows whether it has their names, so that they need only be appended.
#[derive(Clone, Default)]
pub struct NewFields {
    names: Vec<String>,
    probes: Vec<usize>,
}

impl NewFields {
    /// It must be the last to ask `input` for fields.
    pub fn new(names: Vec<String>, input: &mut Input) -> Self {
        let read = input.fields.len();
        let probes = names.iter().map(|name| input.probe(name)).collect();
        input.only_set = input.fields.len() - read;
        Self { names, probes }
    }

    /// The record of `row` without these fields.
    #[inline]
    pub fn make_room<'a>(&self, row: Row<'a>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Reject> {
        if self.names.is_empty() {
            return Ok(row.value);
        }
        let record = row.value.trim_ascii();
        if !record.starts_with(b"{") {
            return Err(Reject::Bad("the record is not a JSON object".to_owned()));
        } else if self.probes.iter().all(|&probe| row.fields[probe].is_missing()) {
            return Ok(record);
        }
        buffer.clear();
        self.copy_without(record, buffer).map_err(Reject::Bad)?;
        Ok(buffer)
    }

    /// Appends an object without these fields.
    pub fn copy_without(&self, record: &[u8], buffer: &mut Vec<u8>) -> Result<(), String> {
        buffer.push(b'{');
        let copied = members(record, |name, value| {
            if !self.names.iter().any(|new| *new == name) {
                write_name(&name, buffer);
                buffer.extend_from_slice(value);
            }
        });
        copied.map_err(|error| error.to_string())?;
        buffer.push(b'}');
        Ok(())
    }

    /// Appends a record that has room, with the members of an object whose text is in `parts`.
    #[inline]
    pub fn write(record: &[u8], parts: &[&[u8]], out: &mut Vec<u8>) {
        let open = record.strip_suffix(b"}").unwrap_or(record).trim_ascii_end();
        out.extend_from_slice(open);
        out.extend((open != b"{").then_some(b','));
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.push(b'}');
    }
}
