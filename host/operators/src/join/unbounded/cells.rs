//! What an unbounded join stores.

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::batch::RowKind;

use crate::aggregate::codec::{Decoder, put_u64};
use crate::buffer::{read_change, readable};
use crate::key_state::record::Identity;

/// What stands before the records in a cell, each of which follows its length. The `sub` is the [`Identity`] of the
/// record, or of all those of a [pack](super::packs).
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// How often its side has them.
    pub copies: u64,
    /// How many of the other side's cells it matches, if the join tracks that. Where the number itself is not
    /// needed, it stops at 1.
    pub matches: u64,
}

impl Counts {
    /// Makes `value` that of the cell of `records`.
    #[inline]
    pub fn write(self, records: &[u8], value: &mut Vec<u8>) {
        value.clear();
        put_u64(self.copies, value);
        put_u64(self.matches, value);
        value.extend_from_slice(records);
    }

    /// Undoes [`Counts::write`].
    #[inline]
    pub fn read(value: &[u8]) -> Result<(Self, &[u8])> {
        let mut rest = Decoder(value);
        Ok((Self { copies: rest.u64()?, matches: rest.u64()? }, rest.0))
    }
}

/// A row on its way through the other side's cells. It is stored only while the output is full.
pub struct Probe<'a> {
    pub side: usize,
    pub kind: RowKind,
    pub record: &'a [u8],
    /// Whether the row can change the `matches` of those cells.
    pub changes_matches: bool,
    /// Those of the row's own cell. `copies` does not have the row yet, and an insert has the `matches` so far.
    pub counts: Counts,
    /// The cell to go on with.
    pub next: Identity,
    /// How many copies of that cell's records are done.
    pub copies_done: u64,
}

impl<'a> Probe<'a> {
    pub fn write(&self, value: &mut Vec<u8>) {
        value.clear();
        value.extend([self.side as u8, u8::from(self.changes_matches)]);
        value.extend(self.next);
        for number in [self.copies_done, self.counts.copies, self.counts.matches] {
            put_u64(number, value);
        }
        value.push(u8::from(self.kind == RowKind::Retract));
        value.extend_from_slice(self.record);
    }

    pub fn read(value: &'a [u8]) -> Result<Self> {
        let mut rest = Decoder(value);
        let [side, changes_matches] = rest.array()?.map(|byte| byte == 1);
        let (next, copies_done) = (rest.array()?, rest.u64()?);
        let (counts, change) = Counts::read(rest.0)?;
        let (kind, record) = read_change(change);
        Ok(Self { side: side.into(), kind, record, changes_matches, counts, next, copies_done })
    }
}

/// A cell of records, for people to read.
pub fn describe_record(value: &[u8]) -> Option<Value> {
    let (counts, records) = Counts::read(value).ok()?;
    let (mut rest, mut records) = (Decoder(records), Vec::new());
    while !rest.0.is_empty() {
        records.push(readable(rest.bytes().ok()?));
    }
    let mut described = match &records[..] {
        [record] => json!({ "record": record, "copies": counts.copies }),
        _ => json!({ "records": records, "copies": counts.copies }),
    };
    if counts.matches > 0 {
        described["matched"] = true.into();
    }
    Some(described)
}

/// A stored [`Probe`], for people to read.
pub fn describe_probe(value: &[u8]) -> Option<Value> {
    let probe = Probe::read(value).ok()?;
    Some(json!({ "record": readable(probe.record), "retraction": probe.kind == RowKind::Retract }))
}
