//! Holds records until their turn, and emits each with the fields of its frame.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{Batch, Row};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::operator::{Context, Output, Reject, RowOperator};
use wasmill_core::state::{Expiry, State, Stored, Table, Timer, Times, WarmUp};
use wasmill_core::time::{TimeDomain, Timestamp, usable};

use super::frame::Frame;
use super::outputs::Contribution;
use super::{Over, Preceding};
use crate::aggregate::ArgumentReader;
use crate::aggregate::codec::{Decoder, put_bytes};
use crate::buffer::{Buffer, Place};
use crate::key_state::record::NewFields;
use crate::key_state::{Deadline, KeyState};

/// The records that wait for the watermark. A value is the record's contribution, after its length, and the record.
pub const WAITING: &str = "waiting";
/// The namespace of a timer whose peers are in the frame already, and wait only for room in the output.
const RESUMED: &[u8] = b"resumed";

pub struct OverOperator {
    over: Arc<Over>,
    waiting: Table,
    frame: Frame,
    contribution: Contribution,
    /// The text of the added fields.
    fields: Vec<u8>,
    record: Vec<u8>,
    value: Vec<u8>,
}

impl OverOperator {
    pub fn new(over: Arc<Over>, warm_up: &WarmUp) -> Self {
        Self {
            waiting: Table::ordered(WAITING),
            frame: Frame::new(over.clone(), warm_up),
            contribution: Contribution::new(&over.outputs),
            fields: Vec::new(),
            record: Vec::new(),
            value: Vec::new(),
            over,
        }
    }

    /// As in Flink, a bounded frame still takes a record behind the watermark if it is the latest of its key.
    fn is_late(&mut self, time: Timestamp, now: Times, state: &mut KeyState<'_>) -> Result<bool> {
        if time > now.event || self.over.preceding == Preceding::Unbounded {
            return Ok(time <= now.event);
        }
        self.frame.load(state)?;
        Ok(time <= self.frame.time())
    }

    fn store_frame(&mut self, now: Times, state: &mut KeyState<'_>) -> Result<()> {
        let end = match self.over.preceding {
            // Flink keeps a frame for as long, which decides what a record behind the watermark finds.
            Preceding::Range(range) => {
                Some(Expiry { domain: self.over.clock, time: self.frame.time() + range.0 + range.0 / 2 + 1 })
            }
            _ => self.over.ttl.end(now),
        };
        self.frame.head.deadline.extend(end, state)?;
        self.frame.store(state)
    }

    /// Copies the first waiting record from `from` on that has its time to `self.value`, and returns its place and
    /// whether another follows.
    fn next_waiting(&mut self, from: Place, state: &mut KeyState<'_>) -> Result<Option<(Place, bool)>> {
        let mut found = None;
        Buffer::new(self.waiting).scan(state, from, from.time(), |place, value| match &mut found {
            None => {
                value.clone_into(&mut self.value);
                found = Some((place, false));
                true
            }
            Some((_, has_more)) => {
                *has_more = true;
                false
            }
        })?;
        Ok(found)
    }

    /// Gives each record of the timer's time a frame of its own.
    fn emit_each(&mut self, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let state = &mut KeyState::new(cx.state, timer.key());
        while let Some((place, has_more)) = self.next_waiting(Place::first_at(timer.time), state)? {
            state.delete(self.waiting, place.bytes())?;
            let mut value = Decoder(&self.value);
            self.frame.add(value.bytes()?, timer.time, state)?;
            self.frame.advance(timer.time, state)?;
            let outcome = self.frame.write_fields(&mut self.fields);
            emit(value.0, &self.fields, &outcome, cx.out);
            if !has_more {
                break;
            } else if cx.out.is_full() {
                state.state.set_timer(TimeDomain::Event, timer.clone())?;
                break;
            }
        }
        self.store_frame(cx.now, state)
    }

    /// Gives all records of the timer's time the same frame.
    fn emit_peers(&mut self, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let state = &mut KeyState::new(cx.state, timer.key());
        if &timer.namespace[..] == RESUMED {
            self.frame.trim(state)?;
        } else {
            let mut from = Some(Place::first_at(timer.time));
            while let Some(place) = from
                && let Some((place, has_more)) = self.next_waiting(place, state)?
            {
                self.frame.add(Decoder(&self.value).bytes()?, timer.time, state)?;
                from = has_more.then(|| place.next());
            }
            self.frame.advance(timer.time, state)?;
            self.store_frame(cx.now, state)?;
        }
        let outcome = self.frame.write_fields(&mut self.fields);
        let resumed = Timer::new(timer.time, timer.key(), RESUMED);
        let mut read = Ok(());
        Buffer::new(self.waiting).drain(&resumed, timer.time..=timer.time, cx, |value, out| {
            let mut value = Decoder(value);
            match value.bytes() {
                Ok(_) => emit(value.0, &self.fields, &outcome, out),
                Err(error) => read = Err(error),
            }
        })?;
        read
    }
}

/// Emits `record` with `fields`, or as a bad record if the `outcome` of writing those says so.
#[inline]
fn emit(record: &[u8], fields: &[u8], outcome: &Result<(), String>, out: &mut Output) {
    match outcome {
        Err(cause) => out.bad(record, cause.clone()),
        Ok(()) if record.len() + fields.len() >= MAX_RECORD_BYTES => {
            out.bad(record, format!("the result is over the limit of {} MiB", MAX_RECORD_BYTES >> 20));
        }
        Ok(()) => out.emit_with(out.cause, |bytes| NewFields::write(record, &[fields], bytes)),
    }
}

impl RowOperator for OverOperator {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let state = &mut KeyState::new(cx.state, row.key);
        let waits = self.over.clock == TimeDomain::Event;
        if waits && self.is_late(usable(row.header.time).map_err(Reject::Bad)?, cx.now, state)? {
            cx.out.late(row);
            return Ok(());
        }
        let record = self.over.outputs.new_fields.make_room(row, &mut self.record)?;
        self.contribution.read(row, &self.over.outputs).map_err(Reject::Bad)?;
        if waits {
            self.value.clear();
            put_bytes(&self.contribution.bytes, &mut self.value);
            self.value.extend_from_slice(record);
            Buffer::new(self.waiting).add(state, row.header.time, Stored::plain(&self.value))?;
            return Ok(state
                .state
                .set_timer(TimeDomain::Event, Timer::new(row.header.time, row.key, &[]))?);
        }
        self.frame.load(state)?;
        let time = cx.now.processing.max(self.frame.time());
        self.frame.add(&self.contribution.bytes, time, state)?;
        self.frame.advance(time, state)?;
        let outcome = self.frame.write_fields(&mut self.fields);
        emit(record, &self.fields, &outcome, cx.out);
        Ok(self.store_frame(cx.now, state)?)
    }

    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let state = &mut KeyState::new(cx.state, timer.key());
        self.frame.load(state)?;
        if !Deadline::owns(timer) {
            return if self.over.has_peers { self.emit_peers(timer, cx) } else { self.emit_each(timer, cx) };
        }
        let expires = self.over.ttl.length.is_some() || matches!(self.over.preceding, Preceding::Range(_));
        if expires && self.frame.head.deadline.has_passed(domain, timer, cx.now, state)? {
            self.frame.delete(state)?;
        }
        Ok(())
    }

    fn calls_guest(&self) -> bool {
        self.over.outputs.call_user()
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        self.contribution.readers.iter_mut().for_each(|reader| reader.expect(batch, rows.clone()));
        let table = if self.over.clock == TimeDomain::Event { self.waiting } else { self.frame.heads };
        cx.state.prefetch(&mut rows.map(|index| table.cell(batch.key(index), &[])))
    }

    fn expect_timers(&mut self, until: Times, state: &mut dyn State) -> Result<()> {
        let mut timers = Vec::new();
        state.peek_timers(TimeDomain::Event, until.event, &mut timers);
        state.prefetch(&mut timers.iter().map(|timer| self.frame.heads.cell(timer.key(), &[])))?;
        state.prefetch_scans(&mut timers.iter().map(|timer| self.waiting.cell(timer.key(), &[])))
    }

    fn flush(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        self.contribution.readers.iter_mut().for_each(ArgumentReader::forget);
        Ok(())
    }
}
