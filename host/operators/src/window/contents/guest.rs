//! Guest code in a window: an incremental aggregate, or a function over all the records.

use std::ops::Range;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::{members, write_label};
use wasmill_core::key::Key;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::operator::{Context, Fold, Pages, Reject, WindowFunction};
use wasmill_core::state::Table;

use super::Contents;
use super::overflow::Merged;
use crate::aggregate::codec::{Decoder, put_bytes};
use crate::key_state::{KeyState, join};
use crate::window::cache::Storable;
use crate::window::cells::{ALL, ARRIVALS, RECORDS};
use crate::window::results::{Results, Window};

/// The most records in a page of a window function.
const PAGE_RECORDS: usize = 1024;

/// A guest's accumulator, once it has had a record.
impl Storable for Option<Vec<u8>> {
    fn clear(&mut self) {
        *self = None;
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.is_some().into());
        self.iter().for_each(|accumulator| put_bytes(accumulator, out));
    }

    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        *self = if stored.array()? == [0] { None } else { Some(stored.bytes()?.to_vec()) };
        Ok(())
    }
}

/// Windows of a guest's incremental aggregate.
pub struct Folding {
    pub guest: Box<dyn Fold>,
    /// The names that the guest's result may not use, each with what it is.
    pub own_fields: Vec<(String, &'static str)>,
}

impl Contents for Folding {
    type Part = Option<Vec<u8>>;

    const MAY_REFUSE: bool = true;

    fn part(&self) -> Self::Part {
        None
    }

    /// Records go in one at a time, since one that is refused must not have opened or extended a window.
    fn add(
        &mut self,
        part: &mut Self::Part,
        row: Row<'_>,
        _: i64,
        _: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        *part = Some(self.guest.add(part.as_deref(), &[row.value])?);
        Ok(())
    }

    fn merge(&mut self, part: &mut Self::Part, later: &Self::Part) -> Result<(), Reject> {
        match (&part, later) {
            (Some(first), Some(second)) => *part = Some(self.guest.merge(first, second)?),
            (None, _) => part.clone_from(later),
            (_, None) => {}
        }
        Ok(())
    }

    fn fire(
        &mut self,
        part: &mut Self::Part,
        window: &Window<'_>,
        results: &mut Results,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        let Some(accumulator) = part else { return Ok(()) };
        let object = self.guest.result(accumulator)?;
        let row = results.fields();
        let mut clash = None;
        members(&object, |name, value| match self.own_fields.iter().find(|(own, _)| *own == name) {
            Some(own) => clash = Some(own),
            None => {
                write_label(&name, row);
                // In valid JSON a line break is only layout.
                row.extend(value.iter().filter(|byte| !b"\r\n".contains(byte)));
                row.push(b',');
            }
        })
        .map_err(|error| Reject::Bad(format!("the guest's result is not a JSON object: {error}")))?;
        match clash {
            Some((name, what)) => {
                Err(Reject::Bad(format!("the guest's result has `{name}`, which is {what}")))
            }
            None => Ok(results.emit(window, cx)?),
        }
    }
}

/// The part of a window whose records are all in overflow areas.
impl Storable for () {
    fn clear(&mut self) {}

    fn encode(&self, _: &mut Vec<u8>) {}

    fn decode(&mut self, _: &mut Decoder<'_>) -> Result<()> {
        Ok(())
    }
}

/// Windows that keep their records for a guest's function.
pub struct Recording {
    guest: Box<dyn WindowFunction>,
    records: Table,
    arrivals: Table,
}

impl Recording {
    pub fn new(guest: Box<dyn WindowFunction>) -> Self {
        Self { guest, records: RECORDS.table(), arrivals: ARRIVALS.table() }
    }
}

/// Starts a pass over a window's records, in order of arrival.
fn pages(table: Table, window: &Window<'_>) -> Pages {
    let key = window.key.bytes.to_vec();
    let overflows = window.overflows.clone();
    let mut cursor = None;
    Box::new(move |state| {
        let state = &mut KeyState { state, key: Key::new(&key) };
        let cursor = match &mut cursor {
            Some(cursor) => cursor,
            None => cursor.insert(Merged::open(table, overflows.clone(), state)?),
        };
        let mut page = Vec::new();
        let mut bytes = 0;
        while page.len() < PAGE_RECORDS
            && bytes < BATCH_BYTES
            && let Some((_, record)) = cursor.next(state)?
        {
            bytes += record.len();
            page.push(record.into_vec());
        }
        Ok(page)
    })
}

impl Contents for Recording {
    type Part = ();

    fn part(&self) {}

    fn has_summaries(&self) -> bool {
        false
    }

    fn add(
        &mut self,
        (): &mut (),
        row: Row<'_>,
        overflow: i64,
        state: &mut KeyState<'_>,
    ) -> Result<(), Reject> {
        let arrival = state.get(self.arrivals, &[])?.map_or(Ok([0; 8]), |stored| Decoder(stored).array())?;
        state.put(self.arrivals, &[], &(u64::from_be_bytes(arrival) + 1).to_be_bytes())?;
        Ok(state.put(self.records, &join(overflow, &arrival), row.value)?)
    }

    fn merge(&mut self, (): &mut (), (): &()) -> Result<(), Reject> {
        Ok(())
    }

    fn fire(
        &mut self,
        (): &mut (),
        window: &Window<'_>,
        _: &mut Results,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        let bounds = window.bounds.map(|bounds| (bounds.start, bounds.end));
        self.guest.fire(window.key, bounds, &|| pages(self.records, window), cx)
    }

    fn discard(&mut self, overflows: Range<i64>, state: &mut KeyState<'_>) -> Result<()> {
        state.delete_range(self.records, overflows)?;
        if state.first(self.records, ALL)?.is_none() {
            state.delete(self.arrivals, &[])?;
        }
        Ok(())
    }
}
