//! What is stored of a [frame](super::frame): its head, and its entries.

use anyhow::Result;
use wasmill_core::time::{NO_TIME, Timestamp};

use super::outputs::Outputs;
use crate::aggregate::Accumulators;
use crate::aggregate::codec::{Decoder, put_bytes, put_i64, put_u64};
use crate::key_state::Deadline;

/// Stands for the member of a record that was read before its set was added. No member has these bytes.
pub const UNKNOWN: &[u8] = &[0xff];

/// Some records that are in the frame.
pub struct Entry {
    /// That of the latest.
    pub time: Timestamp,
    pub records: u64,
    /// The `sub` in [`SEEN`](super::frame::SEEN) of each of their distinct values, after its length.
    pub members: Vec<u8>,
    pub total: Accumulators,
}

impl Entry {
    pub fn new(outputs: &Outputs) -> Self {
        Self { time: NO_TIME, records: 0, members: Vec::new(), total: outputs.plain.accumulators() }
    }

    pub fn clear(&mut self) {
        (self.time, self.records) = (NO_TIME, 0);
        self.members.clear();
        self.total.clear();
    }

    /// Makes `out` its stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        put_i64(self.time, out);
        put_u64(self.records, out);
        put_bytes(&self.members, out);
        self.total.encode(out);
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        (self.time, self.records) = (stored.i64()?, stored.u64()?);
        stored.bytes()?.clone_into(&mut self.members);
        self.total.decode(stored)
    }
}

/// The one cell that every key has.
pub struct Head {
    /// The time and the count of all the frame's records, with the total of the back.
    pub back: Entry,
    /// The front has the entries from `first` to before `split`, and the back those from there to before `next`.
    pub first: u64,
    pub split: u64,
    pub next: u64,
    /// How many records the frame has ever taken.
    pub taken: u64,
    pub deadline: Deadline,
    /// For each set, its count.
    pub distinct: Vec<u64>,
    /// For each lag, the values from the one that it gives to the latest, each after its length.
    pub lagged: Vec<Vec<u8>>,
    /// For each set, the entry after the last whose values it lacks. They are stored while the frame has such a one.
    pub whole_from: Vec<u64>,
}

impl Head {
    pub fn new(outputs: &Outputs) -> Self {
        Self {
            back: Entry::new(outputs),
            first: 0,
            split: 0,
            next: 0,
            taken: 0,
            deadline: Deadline::NEVER,
            distinct: vec![0; outputs.sets.len()],
            lagged: vec![Vec::new(); outputs.lags.len()],
            whole_from: vec![0; outputs.sets.len()],
        }
    }

    pub fn clear(&mut self) {
        self.back.clear();
        (self.first, self.split, self.next, self.taken, self.deadline) = (0, 0, 0, 0, Deadline::NEVER);
        self.distinct.fill(0);
        self.lagged.iter_mut().for_each(Vec::clear);
        self.whole_from.fill(0);
    }

    /// Makes `out` its stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.back.encode(out);
        put_i64(self.deadline.0, out);
        let counters = [self.first, self.split, self.next, self.taken];
        counters.iter().chain(&self.distinct).for_each(|&counter| put_u64(counter, out));
        self.lagged.iter().for_each(|values| put_bytes(values, out));
        if self.whole_from.iter().any(|&entry| entry > self.first) {
            self.whole_from.iter().for_each(|&entry| put_u64(entry, out));
        }
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.back.decode(stored)?;
        self.deadline = Deadline(stored.i64()?);
        let counters = [&mut self.first, &mut self.split, &mut self.next, &mut self.taken];
        for counter in counters.into_iter().chain(&mut self.distinct) {
            *counter = stored.u64()?;
        }
        for values in &mut self.lagged {
            stored.bytes()?.clone_into(values);
        }
        for entry in &mut self.whole_from {
            *entry = if stored.0.is_empty() { 0 } else { stored.u64()? };
        }
        Ok(())
    }
}
