//! Records move in flat batches: one byte buffer and fixed-size headers, with no allocation per row.

use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::limits::BATCH_BYTES;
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

/// Where a field's JSON text lies in its record. An empty span is a missing field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset of the first byte.
    pub start: u32,
    /// The offset past the last byte.
    pub end: u32,
}

impl Span {
    /// The field's text, unless it is missing.
    #[inline]
    pub fn of(self, record: &[u8]) -> Option<&[u8]> {
        (self.start != self.end).then(|| &record[self.start as usize..self.end as usize])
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

#[derive(Clone, Copy, Debug)]
struct Slot {
    header: Header,
    key_hash: u64,
    start: usize,
    key_len: u32,
    value_len: u32,
    first_span: u32,
    span_count: u32,
}

/// Rows in order, and the watermark that follows them.
#[derive(Clone, Debug)]
pub struct Batch {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    spans: Vec<Span>,
    is_scanned: bool,
    /// Records that were meant for the receiver but have no usable form, time or key.
    pub bad: Vec<BadRecord>,
    /// The watermark after the last row.
    pub watermark: Timestamp,
}

/// One row of a [`Batch`].
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its time, watermark, origin and port.
    pub header: &'a Header,
    /// Its key, on the input of a keyed operator.
    pub key: Key<'a>,
    /// The record.
    pub value: &'a [u8],
    /// Where the fields that the receiving input declared lie in `value`.
    pub spans: &'a [Span],
}

impl<'a> Row<'a> {
    /// The JSON text of the input's field number `index`, unless the record lacks it.
    #[inline]
    pub fn field(&self, index: usize) -> Option<&'a [u8]> {
        self.spans[index].of(self.value)
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self::at(NO_TIME)
    }
}

impl Batch {
    /// A batch that has only a watermark so far.
    pub fn at(watermark: Timestamp) -> Self {
        let (bytes, slots, spans, bad) = Default::default();
        Self { bytes, slots, spans, is_scanned: false, bad, watermark }
    }

    /// A copy of the rows from number `from` on, and of the watermark.
    pub fn rest(&self, from: usize) -> Self {
        let mut rest = Self::at(self.watermark);
        self.rows().skip(from).for_each(|row| rest.push_row(row));
        rest
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether it has no rows. It may still carry a watermark or bad records.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The size of the rows' keys and values.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it has reached `max_rows`, bad records included, or the size limit.
    #[inline]
    pub fn is_full(&self, max_rows: usize) -> bool {
        let bad_bytes: usize = self.bad.iter().map(|bad| bad.raw.len()).sum();
        self.slots.len() + self.bad.len() >= max_rows || self.bytes.len() + bad_bytes >= BATCH_BYTES
    }

    /// Row number `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        self.view(&self.slots[index])
    }

    /// The rows in order.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.slots.iter().map(|slot| self.view(slot))
    }

    #[inline(always)]
    fn view<'a>(&'a self, slot: &'a Slot) -> Row<'a> {
        let (key, rest) = self.bytes[slot.start..].split_at(slot.key_len as usize);
        Row {
            header: &slot.header,
            key: Key { bytes: key, hash: slot.key_hash },
            value: &rest[..slot.value_len as usize],
            spans: &self.spans[slot.first_span as usize..][..slot.span_count as usize],
        }
    }

    /// The value of row number `index` and all the bytes after it, for reading in blocks.
    #[inline]
    pub fn bytes_from(&self, index: usize) -> &[u8] {
        let slot = &self.slots[index];
        &self.bytes[slot.start + slot.key_len as usize..]
    }

    /// The rows' headers.
    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        self.slots.iter().map(|slot| &slot.header)
    }

    /// The rows' headers, to change.
    pub fn headers_mut(&mut self) -> impl Iterator<Item = &mut Header> {
        self.slots.iter_mut().map(|slot| &mut slot.header)
    }

    /// The header of row number `index`, to change.
    #[inline]
    pub(crate) fn header_mut(&mut self, index: usize) -> &mut Header {
        &mut self.slots[index].header
    }

    /// Adds a row that has no key and no fields.
    #[inline]
    pub fn push(&mut self, header: Header, value: &[u8]) {
        self.push_with(header, Key::NONE, [], |bytes| bytes.extend_from_slice(value));
    }

    /// Adds a copy of `row`.
    #[inline]
    pub fn push_row(&mut self, row: Row<'_>) {
        self.push_with(*row.header, row.key, row.spans.iter().copied(), |bytes| {
            bytes.extend_from_slice(row.value)
        });
    }

    /// Adds a copy of a row of a batch that was scanned, with what was found in it.
    #[inline]
    pub fn push_scanned(&mut self, row: Row<'_>) {
        self.is_scanned = true;
        self.push_row(row);
    }

    /// Adds a row whose value is what `write` appends to the buffer.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        header: Header,
        key: Key<'_>,
        spans: impl IntoIterator<Item = Span>,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.bytes.len();
        let first_span = self.spans.len();
        if !key.bytes.is_empty() {
            self.bytes.extend_from_slice(key.bytes);
        }
        write(&mut self.bytes);
        self.spans.extend(spans);
        self.slots.push(Slot {
            header,
            key_hash: key.hash,
            start,
            key_len: key.bytes.len() as u32,
            value_len: (self.bytes.len() - start - key.bytes.len()) as u32,
            first_span: first_span as u32,
            span_count: (self.spans.len() - first_span) as u32,
        });
    }

    /// Pulls a batch that another thread wrote into this core's cache. One pass overlaps the waits,
    /// which the rows would otherwise sit out one at a time.
    pub fn warm(&self) {
        const LINE: usize = 64;
        let bytes = self.bytes.iter().step_by(LINE).fold(0, |sum, &byte| sum ^ u32::from(byte));
        let spans = self.spans.iter().step_by(LINE / size_of::<Span>()).fold(0, |sum, span| sum ^ span.start);
        std::hint::black_box(self.slots.iter().fold(bytes ^ spans, |sum, slot| sum ^ slot.key_len));
    }

    /// Finds the fields of its rows, unless that has been done. `scan` gets the bytes from a record on and its
    /// length, appends its spans, and says whether it is valid.
    #[inline]
    pub fn scan_with(&mut self, mut scan: impl FnMut(&[u8], usize, &mut Vec<Span>) -> bool) {
        if std::mem::replace(&mut self.is_scanned, true) {
            return;
        }
        for slot in &mut self.slots {
            let first = self.spans.len();
            if scan(
                &self.bytes[slot.start + slot.key_len as usize..],
                slot.value_len as usize,
                &mut self.spans,
            ) {
                // This tells a valid record from an invalid one where no field is wanted.
                self.spans.push(Span::default());
            }
            slot.first_span = first as u32;
            slot.span_count = (self.spans.len() - first) as u32;
        }
    }

    /// What [`Batch::scan_with`] found in one of its rows, if it was called and the row is valid.
    #[inline]
    pub fn scanned<'a>(&self, row: Row<'a>) -> Option<&'a [Span]> {
        row.spans.split_last().filter(|_| self.is_scanned).map(|(_, spans)| spans)
    }

    /// Drops the rows from number `len` on.
    pub fn truncate(&mut self, len: usize) {
        if let Some(first_dropped) = self.slots.get(len) {
            self.bytes.truncate(first_dropped.start);
            self.spans.truncate(first_dropped.first_span as usize);
            self.slots.truncate(len);
        }
    }

    /// Drops the rows and bad records. It keeps the watermark, and its memory unless that is large.
    pub fn clear(&mut self) {
        self.truncate(0);
        self.is_scanned = false;
        self.bad.clear();
        self.bytes.shrink_to(2 * BATCH_BYTES);
    }
}
