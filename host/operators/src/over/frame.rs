//! The records that a key's aggregates cover, as a queue made of two stacks.
//!
//! An entry stands for one record, or for the peers of one time. New entries join the back, whose total is in the
//! key's head. An entry at the front holds the total from itself to the end of the front, so the frame's total is one
//! merge. When the front runs out, the back becomes the front in one pass. So each entry is written twice, however
//! long the frame is, and no accumulator has to take a record back. An unbounded frame has only its head.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::state::{Table, WarmUp};
use wasmill_core::time::{NO_TIME, Timestamp, rfc3339};

use super::head::{Entry, Head, UNKNOWN};
use super::outputs::Source;
use super::{Over, Preceding};
use crate::aggregate::codec::{Decoder, damaged, put_bytes, put_u64};
use crate::aggregate::{Accumulators, Coverage};
use crate::key_state::KeyState;

pub const HEADS: &str = "frames";
/// A cell's `sub` is the number of its entry.
pub const ENTRIES: &str = "entries";
/// How many records in the frame have a distinct value. A cell's `sub` is the number of its set, and the value.
pub const SEEN: &str = "seen";

/// A head or an entry, for people to read.
pub fn describe(mut stored: Decoder<'_>) -> Result<Value> {
    Ok(json!({ "time": rfc3339(stored.i64()?), "records": stored.u64()? }))
}

/// The frame that was loaded last.
pub struct Frame {
    over: Arc<Over>,
    pub heads: Table,
    entries: Table,
    seen: Table,
    pub head: Head,
    coverage: Coverage,
    /// The entry that is being made.
    open: Entry,
    /// The entry that was read last.
    entry: Entry,
    /// After [`Frame::trim`], the total of the frame, unless the head has it.
    total: Accumulators,
    value: Vec<u8>,
}

impl Frame {
    pub fn new(over: Arc<Over>, warm_up: &WarmUp) -> Self {
        let outputs = &over.outputs;
        Self {
            heads: Table::point(HEADS),
            entries: Table::point(ENTRIES),
            seen: Table::ordered(SEEN),
            head: Head::new(outputs),
            coverage: Coverage::new(
                warm_up,
                over.clock,
                outputs.list.iter().map(|added| added.name.as_str()),
            ),
            open: Entry::new(outputs),
            entry: Entry::new(outputs),
            total: outputs.plain.accumulators(),
            value: Vec::new(),
            over,
        }
    }

    /// The time of its latest record.
    pub fn time(&self) -> Timestamp {
        self.head.back.time
    }

    pub fn load(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        match state.get(self.heads, &[])? {
            Some(stored) => self.head.decode(&mut Decoder(stored))?,
            None => self.head.clear(),
        }
        Ok(())
    }

    pub fn store(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        self.head.encode(&mut self.value);
        state.put(self.heads, &[], &self.value)
    }

    /// Deletes all its cells.
    pub fn delete(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        (self.head.first..self.head.next)
            .try_for_each(|number| state.delete(self.entries, &number.to_be_bytes()))?;
        state.clear(self.seen)?;
        state.delete(self.heads, &[])
    }

    /// Adds a record's [contribution](super::outputs::Contribution) to the entry that is being made.
    pub fn add(&mut self, contribution: &[u8], time: Timestamp, state: &mut KeyState<'_>) -> Result<()> {
        let mut contribution = Decoder(contribution);
        self.entry.total.decode(&mut contribution)?;
        self.open.total.merge(&self.entry.total);
        self.open.records += 1;
        for (set, distinct) in (0_u16..).zip(&mut self.head.distinct) {
            let member = contribution.bytes()?;
            if member == UNKNOWN {
                self.head.whole_from[usize::from(set)] = self.head.next + 1;
            } else if !member.is_empty() {
                let mut sub = smallvec::SmallVec::<[u8; 24]>::from_slice(&set.to_be_bytes());
                sub.extend_from_slice(member);
                *distinct += u64::from(count(state, self.seen, &sub, 1, &mut self.value)? == 1);
                put_bytes(&sub, &mut self.open.members);
            }
        }
        for (lag, values) in self.over.outputs.lags.iter().zip(&mut self.head.lagged) {
            if self.head.taken > lag.by {
                let mut rest = Decoder(values);
                rest.bytes()?;
                values.drain(..values.len() - rest.0.len());
            }
            // Records that are missing may lie between such a one and those that it would be given to.
            let value = contribution.bytes()?;
            put_bytes(if self.coverage.covers(lag.place, time) { value } else { b"null" }, values);
        }
        self.head.taken += 1;
        Ok(())
    }

    /// Ends the entry that is being made, whose records have this `time`, and moves the frame on to it.
    pub fn advance(&mut self, time: Timestamp, state: &mut KeyState<'_>) -> Result<()> {
        (self.head.back.time, self.open.time) = (time, time);
        self.head.back.records += self.open.records;
        self.head.back.total.merge(&self.open.total);
        if self.over.preceding != Preceding::Unbounded {
            self.open.encode(&mut self.value);
            state.put(self.entries, &self.head.next.to_be_bytes(), &self.value)?;
            self.head.next += 1;
        }
        self.open.clear();
        self.trim(state)
    }

    /// Drops the entries that the frame has left behind, and works out its total.
    pub fn trim(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        while self.head.first < self.head.next {
            self.read(self.head.first, state)?;
            let is_left_behind = match self.over.preceding {
                Preceding::Rows(rows) => self.head.back.records - 1 > rows,
                Preceding::Range(range) => self.entry.time < self.head.back.time - range.0,
                Preceding::Unbounded => false,
            };
            if !is_left_behind {
                std::mem::swap(&mut self.total, &mut self.entry.total);
                self.total.merge(&self.head.back.total);
                break;
            }
            self.drop_first(state)?;
        }
        Ok(())
    }

    fn read(&mut self, number: u64, state: &mut KeyState<'_>) -> Result<()> {
        self.entry.decode(&mut Decoder(state.get(self.entries, &number.to_be_bytes())?.ok_or_else(damaged)?))
    }

    /// Drops the first entry, which has just been read.
    fn drop_first(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        self.head.back.records -= self.entry.records;
        let mut members = Decoder(&self.entry.members);
        while !members.0.is_empty() {
            let sub = members.bytes()?;
            let set = usize::from(u16::from_be_bytes(Decoder(sub).array()?));
            let is_gone = count(state, self.seen, sub, -1, &mut self.value)? == 0;
            *self.head.distinct.get_mut(set).ok_or_else(damaged)? -= u64::from(is_gone);
        }
        state.delete(self.entries, &self.head.first.to_be_bytes())?;
        self.head.first += 1;
        if self.head.first > self.head.split { self.flip(state) } else { Ok(()) }
    }

    /// Makes the back the front.
    fn flip(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        self.total.clear();
        for number in (self.head.first..self.head.next).rev() {
            self.read(number, state)?;
            self.entry.total.merge(&self.total);
            self.entry.encode(&mut self.value);
            state.put(self.entries, &number.to_be_bytes(), &self.value)?;
            std::mem::swap(&mut self.total, &mut self.entry.total);
        }
        self.head.split = self.head.next;
        self.head.back.total.clear();
        Ok(())
    }

    /// After [`Frame::trim`], the time of the earliest record that the frame would hold if none were missing.
    fn start(&self) -> Timestamp {
        match self.over.preceding {
            Preceding::Range(range) => self.time() - range.0,
            Preceding::Rows(rows) if self.head.back.records > rows => self.entry.time,
            Preceding::Rows(_) | Preceding::Unbounded => NO_TIME,
        }
    }

    /// Makes `out` the added fields, as the members of an object. An error says why one has no value.
    pub fn write_fields(&self, out: &mut Vec<u8>) -> Result<(), String> {
        let outputs = &self.over.outputs;
        let total = if self.head.first < self.head.split { &self.total } else { &self.head.back.total };
        out.clear();
        let start = self.start();
        for (place, added) in outputs.list.iter().enumerate() {
            out.extend((!out.is_empty()).then_some(b','));
            out.extend_from_slice(&added.label);
            match added.source {
                Source::Plain(_) | Source::Set(_) if !self.coverage.covers(place, start) => {
                    out.extend_from_slice(b"null");
                }
                Source::Plain(index) => outputs.plain.write_value(index, total, out)?,
                Source::Set(index) if self.head.first >= self.head.whole_from[index] => {
                    out.extend_from_slice(itoa::Buffer::new().format(self.head.distinct[index]).as_bytes())
                }
                Source::Lag(index) if self.head.back.records > outputs.lags[index].by => {
                    out.extend_from_slice(
                        Decoder(&self.head.lagged[index]).bytes().map_err(|error| error.to_string())?,
                    );
                }
                Source::Set(_) | Source::Lag(_) => out.extend_from_slice(b"null"),
            }
        }
        Ok(())
    }
}

/// Changes the count in a cell, which exists only while that is above zero, and returns it.
fn count(state: &mut KeyState<'_>, table: Table, sub: &[u8], by: i64, value: &mut Vec<u8>) -> Result<u64> {
    let old = state.get(table, sub)?.map_or(Ok(0), |count| Decoder(count).u64())?;
    let new = old.checked_add_signed(by).ok_or_else(damaged)?;
    value.clear();
    put_u64(new, value);
    if new == 0 { state.delete(table, sub) } else { state.put(table, sub, value) }.map(|()| new)
}
