//! The fields that `metadata` adds to a record: a message's key, headers and so on.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::Engine;
use rdkafka::Message;
use rdkafka::message::Headers;
use wasmill_core::json::{self, Scanner, write_name, write_string};
use wasmill_core::manifest::{Json, Key, Setting, Table, schema};
use wasmill_core::time::{RECORD_TIMES, rfc3339};

#[derive(Clone, Copy, PartialEq)]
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

/// The name of each field that is added, and what it holds.
#[derive(Default)]
pub(super) struct Metadata(Vec<(String, Detail)>);

impl Setting for Metadata {
    fn schema() -> Json {
        let key =
            |(name, _)| Key::of::<String>(name, &format!("The field that gets the message's {name}."), false);
        schema::table(DETAILS.map(key).into())
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        let table = table.table(key)?;
        let mut metadata = Self::default();
        for (key, detail) in DETAILS {
            let Some(field) = table.optional::<String>(key) else { continue };
            if metadata.adds(&field) {
                table.problem(key, "another key of `metadata` names the same field");
            }
            metadata.0.push((field, detail));
        }
        Some(metadata)
    }
}

impl Metadata {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_key(&self) -> bool {
        self.0.iter().any(|(_, detail)| *detail == Detail::Key)
    }

    pub fn is_timestamp(&self, name: &str) -> bool {
        self.0.iter().any(|(field, detail)| field == name && *detail == Detail::Timestamp)
    }

    fn adds(&self, name: &str) -> bool {
        self.0.iter().any(|(field, _)| field == name)
    }

    /// Puts `value` in `out`, with the fields of `message` in place of any that have their names. `key` is the JSON
    /// of its key, unless that is read as text.
    pub fn add_to(
        &self,
        value: &[u8],
        message: &impl Message,
        key: Option<&[u8]>,
        scanner: &mut Scanner,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let value = value.trim_ascii();
        scanner.scan(value).map_err(|error| error.to_string())?;
        let mut clashes = false;
        json::members(value, |name, _| clashes |= self.adds(&name))
            .map_err(|_| "the value is not an object, so `metadata` cannot be added to it")?;
        out.clear();
        if clashes {
            out.push(b'{');
            // It was scanned just now.
            let _ = json::members(value, |name, value| {
                if !self.adds(&name) {
                    write_name(&name, out);
                    out.extend(value);
                }
            });
        } else {
            out.extend(value[..value.len() - 1].trim_ascii_end());
        }
        for (field, detail) in &self.0 {
            write_name(field, out);
            match (detail, key) {
                (Detail::Key, Some(key)) => out.extend(key),
                (Detail::Key, None) => write_bytes(message.key(), out),
                (Detail::Headers, _) => write_headers(message, out)?,
                (Detail::Timestamp, _) => {
                    let time = message.timestamp().to_millis().filter(|time| RECORD_TIMES.contains(time));
                    write_bytes(time.map(rfc3339).as_deref().map(str::as_bytes), out);
                }
                (Detail::Topic, _) => write_string(message.topic(), out),
                (Detail::Partition, _) => out.extend(itoa::Buffer::new().format(message.partition()).bytes()),
                (Detail::Offset, _) => out.extend(itoa::Buffer::new().format(message.offset()).bytes()),
            }
        }
        out.push(b'}');
        Ok(())
    }
}

/// Text as a string, other bytes as `{"base64": …}`, and none as null.
fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(bytes) = bytes else { return out.extend(b"null") };
    match str::from_utf8(bytes) {
        Ok(text) => write_string(text, out),
        Err(_) => out
            .extend(format!("{{\"base64\":\"{}\"}}", base64::prelude::BASE64_STANDARD.encode(bytes)).bytes()),
    }
}

/// Of several headers with one name, the last counts.
fn write_headers(message: &impl Message, out: &mut Vec<u8>) -> Result<(), String> {
    out.push(b'{');
    for (name, value) in headers(message).collect::<Result<BTreeMap<_, _>, _>>()? {
        write_name(name, out);
        write_bytes(value, out);
    }
    out.push(b'}');
    Ok(())
}

/// A name and its value.
pub(super) type Header<'a> = (&'a str, Option<&'a [u8]>);

/// Each header in order, or why it cannot be read.
pub(super) fn headers(message: &impl Message) -> impl DoubleEndedIterator<Item = Result<Header<'_>, String>> {
    message.headers().into_iter().flat_map(|all| {
        (0..all.count()).map(move |index| {
            // The client panics at a name that is not UTF-8, and has no other way to the headers.
            let header = catch_unwind(AssertUnwindSafe(|| all.get(index)));
            header
                .map(|header| (header.key, header.value))
                .map_err(|_| "a header's name is not UTF-8".to_owned())
        })
    })
}

/// The value of the last header with this name, unless that is null.
pub(super) fn last_header<'a>(message: &'a impl Message, name: &str) -> Option<&'a [u8]> {
    headers(message).flatten().rfind(|(known, _)| *known == name)?.1
}
