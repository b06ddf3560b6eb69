//! Reads the messages of a replication stream, and in them those of version 1 of the `pgoutput` plugin.

use std::fmt;
use std::str::FromStr;

use anyhow::anyhow;
use bytes::Buf;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tokio_postgres::types::{Oid, PgLsn};
use wasmill_core::retry::Failure;
use wasmill_core::time::Timestamp;

/// The start of the year 2000, from which the server counts microseconds.
const SERVER_EPOCH: Timestamp = 946_684_800_000;

/// A place in the server's write-ahead log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PgLsn::from(self.0).fmt(f)
    }
}

impl FromStr for Lsn {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        text.parse::<PgLsn>().map(|lsn| Self(lsn.into())).map_err(|_| malformed())
    }
}

/// The failure of an answer that cannot be read.
pub fn malformed() -> Failure {
    Failure::Fatal(anyhow!("its answer has a form that PostgreSQL does not give"))
}

/// What a row has in one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// A TOAST value, which an update leaves out if it has not changed.
    Unchanged,
    Text(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Its text, if it has any.
    pub fn text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// The values of a row.
pub type Tuple<'a> = SmallVec<[Value<'a>; 16]>;

/// One message of the stream.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly all are rows, which need no allocation this way")]
pub enum Event<'a> {
    /// Every transaction that commits before this has been sent.
    Keepalive(Lsn),
    /// A transaction, with the place and the time of its commit.
    Begin(Lsn, Timestamp),
    /// Its end, and that of its commit.
    Commit(Lsn),
    /// The names and types of the columns in a table's following rows.
    Relation(Oid, Vec<(String, Oid)>),
    Insert(Oid, Tuple<'a>),
    /// The old row is there if the replica identity is `FULL`, and its key if that has changed.
    Update(Oid, Option<Tuple<'a>>, Tuple<'a>),
    Delete(Oid, Tuple<'a>),
    Truncate(Vec<Oid>),
    /// One that says nothing about rows.
    Other,
}

impl<'a> Event<'a> {
    /// Reads the content of a `CopyData`.
    pub fn parse(message: &'a [u8]) -> Result<Self, Failure> {
        Reader(message).event().ok_or_else(malformed)
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.0.try_get_u32().ok()
    }

    fn lsn(&mut self) -> Option<Lsn> {
        self.0.try_get_u64().ok().map(Lsn)
    }

    fn name(&mut self) -> Option<String> {
        let name = self.bytes(memchr::memchr(0, self.0)?)?;
        self.byte().map(|_| String::from_utf8_lossy(name).into_owned())
    }

    fn event(&mut self) -> Option<Event<'a>> {
        match self.byte()? {
            b'k' => return self.lsn().map(Event::Keepalive),
            // Two places and the server's clock.
            b'w' => self.bytes(24)?,
            _ => return None,
        };
        Some(match self.byte()? {
            b'B' => Event::Begin(self.lsn()?, self.0.try_get_i64().ok()?.div_euclid(1000) + SERVER_EPOCH),
            // Flags, and the start of the commit.
            b'C' => Event::Commit(self.bytes(9).and_then(|_| self.lsn())?),
            b'R' => Event::Relation(self.word()?, self.columns()?),
            b'I' => Event::Insert(self.word()?, self.tuple()?),
            b'U' => {
                let table = self.word()?;
                let old = if self.0.starts_with(b"N") { None } else { Some(self.tuple()?) };
                Event::Update(table, old, self.tuple()?)
            }
            b'D' => Event::Delete(self.word()?, self.tuple()?),
            b'T' => {
                let (count, _options) = (self.word()?, self.byte()?);
                Event::Truncate((0..count).map(|_| self.word()).collect::<Option<_>>()?)
            }
            b'O' | b'Y' | b'M' => Event::Other,
            _ => return None,
        })
    }

    fn columns(&mut self) -> Option<Vec<(String, Oid)>> {
        let (_schema, _table, _identity) = (self.name()?, self.name()?, self.byte()?);
        let column = |reader: &mut Self| {
            let (_flags, name, kind, _modifier) =
                (reader.byte()?, reader.name()?, reader.word()?, reader.word()?);
            Some((name, kind))
        };
        (0..self.0.try_get_u16().ok()?).map(|_| column(self)).collect()
    }

    fn tuple(&mut self) -> Option<Tuple<'a>> {
        self.byte().filter(|kind| b"NKO".contains(kind))?;
        let value = |reader: &mut Self| match reader.byte()? {
            b'n' => Some(Value::Null),
            b'u' => Some(Value::Unchanged),
            b't' => reader.word().and_then(|length| reader.bytes(length as usize)).map(Value::Text),
            _ => None,
        };
        (0..self.0.try_get_u16().ok()?).map(|_| value(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn an_update_is_read_whole_or_refused() {
        let message = [&b"w"[..], &[0; 24], b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x0242u"].concat();
        let (old, new) =
            (smallvec![Value::Text(b"1"), Value::Null], smallvec![Value::Text(b"42"), Value::Unchanged]);
        assert_eq!(Event::parse(&message).unwrap(), Event::Update(7, Some(old), new));
        assert!((0..message.len()).all(|end| Event::parse(&message[..end]).is_err()));
    }
}
