//! One row of a batch.

use serde::{Deserialize, Serialize};

use super::Field;
use crate::json::Fixed;
use crate::key::Key;
use crate::time::{NO_TIME, Timestamp};

/// What a row means. Checkpoints store the variant's number, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowKind {
    /// A record.
    Insert,
    /// Withdraws an earlier record of a changelog.
    Retract,
    /// What an operator's combiner made of several records. Only that operator reads it.
    Partial,
    /// No record: a guest raises its output's watermark to the row's time.
    Watermark,
}

/// Where a record was read, for messages about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A file or partition, as `source::Places` numbered it. 0 when there is none.
    pub place: u32,
    /// The line or offset there.
    pub position: u64,
}

impl Origin {
    /// The origin of what timers and windows emit.
    pub const NONE: Self = Self { place: 0, position: 0 };
}

/// All of a row but its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The event time, or [`NO_TIME`].
    pub time: Timestamp,
    /// The watermark that earlier records left. It never falls within a batch.
    pub watermark: Timestamp,
    /// Where the record, or the one that caused it, was read.
    pub origin: Origin,
    /// Orders the rows of branches that meet again: the place in its batch of the row at the head
    /// of the task that caused this one.
    pub order: u32,
    /// The output that the row leaves by, or the input that it arrives on.
    pub port: u16,
    /// What the row means.
    pub kind: RowKind,
}

impl Header {
    /// A record that has no time yet, on port 0.
    pub const fn new(origin: Origin) -> Self {
        Self { time: NO_TIME, watermark: NO_TIME, origin, order: 0, port: 0, kind: RowKind::Insert }
    }
}

/// A record that cannot be processed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// The input as it was read. It may be cut short if it was over the size limit.
    pub raw: Vec<u8>,
    /// Where it was read.
    pub origin: Origin,
    /// What is wrong, and the setting that would fix it where there is one.
    pub cause: String,
}

impl BadRecord {
    /// A row that is bad for this `cause`.
    pub fn of(row: Row<'_>, cause: String) -> Self {
        Self { raw: row.value.to_vec(), origin: row.header.origin, cause }
    }
}

/// One row of a [`Batch`](super::Batch).
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its time, watermark, origin and port.
    pub header: &'a Header,
    /// Its key, on the input of a keyed operator.
    pub key: Key<'a>,
    /// The record.
    pub value: &'a [u8],
    /// The fields that the receiving input declared.
    pub fields: &'a [Field],
}

impl<'a> Row<'a> {
    /// The JSON text of the input's field number `index`, unless the record lacks it.
    #[inline(always)]
    pub fn field(&self, index: usize) -> Option<&'a [u8]> {
        self.fields[index].of(self.value)
    }

    /// What [`Fixed::parse`] makes of that field. It reads the record only if the field has no type.
    #[inline(always)]
    pub fn number(&self, index: usize) -> Option<Fixed> {
        let field = self.fields[index];
        if field.is_typed() { field.number() } else { self.untyped_number(field) }
    }

    #[inline(never)]
    fn untyped_number(&self, field: Field) -> Option<Fixed> {
        Fixed::parse(field.of(self.value)?)
    }
}
