//! Records that wait in keyed state, one cell each, in order of time and then of arrival.

use std::ops::{ControlFlow, RangeInclusive};

use anyhow::Result;
use serde_json::{Value, json};
use smallvec::SmallVec;
use wasmill_core::key::Key;
use wasmill_core::state::{State, Stored, Table, TableInfo};
use wasmill_core::time::{Timestamp, rfc3339};

/// How many cells are visited before they are deleted.
const PAGE: usize = 64;
const SIGN: u64 = 1 << 63;

/// The `sub` of a record's cell: its time, and how many of its key's records had that time before
/// it. Both are big-endian, the time with its sign bit flipped, so that bytes sort as places do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place([u8; 12]);

impl Place {
    fn new(time: Timestamp, number: u32) -> Self {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&(time.cast_unsigned() ^ SIGN).to_be_bytes());
        bytes[8..].copy_from_slice(&number.to_be_bytes());
        Self(bytes)
    }

    /// The first place that a record of this time can have.
    pub fn first_at(time: Timestamp) -> Self {
        Self::new(time, 0)
    }

    /// The place with these bytes, if they are one.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The next place that a record can have.
    pub fn next(self) -> Self {
        Self::new(self.time(), u32::from_be_bytes(std::array::from_fn(|i| self.0[8 + i])).saturating_add(1))
    }

    /// The record's time.
    pub fn time(self) -> Timestamp {
        (u64::from_be_bytes(std::array::from_fn(|i| self.0[i])) ^ SIGN).cast_signed()
    }
}

/// The declaration of a buffer, for an operator's schema.
pub fn declare(name: &str) -> TableInfo {
    TableInfo::new(name, "records", Some(Table::ordered(name)))
}

/// A buffered record, for people to read.
pub fn describe(sub: &[u8], record: &[u8]) -> Value {
    let time = Place::from_bytes(sub).map(|place| rfc3339(place.time()));
    let record = serde_json::from_slice(record).unwrap_or_else(|_| json!(String::from_utf8_lossy(record)));
    json!({ "time": time, "record": record })
}

/// One key's records in one ordered table.
#[derive(Clone, Copy)]
pub struct Buffer<'k>(pub Table, pub Key<'k>);

impl Buffer<'_> {
    /// Adds a record after any others of its time, and returns its place.
    pub fn add(self, state: &mut dyn State, time: Timestamp, value: &[u8]) -> Result<Place> {
        // Records of one time leave together, so their numbers have no gaps and the first free one
        // can be found by doubling and halving.
        let mut is_taken = |number| self.get(state, Place::new(time, number)).map(|value| value.is_some());
        let mut low = 0;
        let mut free = 0;
        while is_taken(free)? {
            anyhow::ensure!(free < u32::MAX, "one key has too many records of one time");
            low = free + 1;
            free = 2 * free + 1;
        }
        while low < free {
            let middle = low.midpoint(free);
            if is_taken(middle)? { low = middle + 1 } else { free = middle }
        }
        let place = Place::new(time, free);
        self.put(state, place, value).map(|()| place)
    }

    /// The record at `place`.
    pub fn get(self, state: &mut dyn State, place: Place) -> Result<Option<&[u8]>> {
        Ok(state.get(self.0.cell(self.1, place.bytes()))?.map(|stored| stored.value))
    }

    /// Replaces the record at `place`.
    pub fn put(self, state: &mut dyn State, place: Place, value: &[u8]) -> Result<()> {
        state.put(self.0.cell(self.1, place.bytes()), Stored::plain(value))
    }

    /// Visits the records from the place `from` to the time `last`.
    pub fn scan(
        self,
        state: &mut dyn State,
        from: Place,
        last: Timestamp,
        mut visit: impl FnMut(Place, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        state.scan(self.0.cell(self.1, from.bytes()), &mut |sub, stored| match Place::from_bytes(sub) {
            Some(place) if place.time() <= last => visit(place, stored.value),
            _ => ControlFlow::Break(()),
        })
    }

    /// The earliest of `times` that a record has.
    pub fn first(self, state: &mut dyn State, times: RangeInclusive<Timestamp>) -> Result<Option<Timestamp>> {
        let mut first = None;
        self.scan(state, Place::first_at(*times.start()), *times.end(), |place, _| {
            first = Some(place.time());
            ControlFlow::Break(())
        })?;
        Ok(first)
    }

    /// Visits and removes the records of these times. If `visit` breaks, the later ones stay.
    pub fn drain(
        self,
        state: &mut dyn State,
        times: RangeInclusive<Timestamp>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut from = Place::first_at(*times.start());
        let mut flow = ControlFlow::Continue(());
        loop {
            let mut page = SmallVec::<[Place; PAGE]>::new();
            self.scan(state, from, *times.end(), |place, value| {
                page.push(place);
                flow = visit(value);
                if page.len() < PAGE { flow } else { ControlFlow::Break(()) }
            })?;
            page.iter().try_for_each(|place| state.delete(self.0.cell(self.1, place.bytes())))?;
            match page.get(PAGE - 1) {
                Some(last) if flow.is_continue() => from = last.next(),
                _ => return Ok(flow),
            }
        }
    }
}
