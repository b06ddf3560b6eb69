//! Adds records to their groups, and gives one change for each group that a mini-batch has touched.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{Batch, Header, Origin, Row, RowKind};
use wasmill_core::key::Key;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{Context, Instance, Reject, RowOperator, Run};
use wasmill_core::plan::MAIN;
use wasmill_core::prefetch::prefetch;
use wasmill_core::state::{State, Table, Timer};
use wasmill_core::time::{Millis, NO_TIME, TimeDomain};

use super::Factory;
use super::cell::{GROUPS, Group};
use crate::aggregate::codec::Decoder;
use crate::aggregate::{Accumulators, Aggregates, ArgumentReader, Coverage, Views, count_unmatched, members};
use crate::key_state::KeyState;
use crate::mini_batch::Holding;
use crate::window::{Cache, KeyFields, Storable, Values};

/// A group is prefetched this many places before its change is emitted, and what it points to half as many.
const AHEAD: usize = 16;
/// The one overflow area of a group.
const AREA: Range<i64> = 0..1;

pub struct Groups {
    aggregates: Aggregates,
    coverage: Coverage,
    reader: ArgumentReader,
    views: Views,
    members: Table,
    /// Whether a record is added to cells too, and not only to the accumulators.
    uses_views: bool,
    /// What the last row held, if a combiner made it.
    partial: Accumulators,
    key_fields: KeyFields,
    ttl: Option<Millis>,
    mini_batch: bool,
    cache: Cache<Group>,
    /// The place in the cache of each group of the mini-batch, and the origin of its last record. The cache
    /// must not flush while there are any.
    pending: VecDeque<(u32, Origin)>,
    /// For each row of a run, the place of its group.
    places: Vec<u32>,
    fields: Vec<u8>,
    metrics: Arc<NodeMetrics>,
}

impl Groups {
    pub(super) fn new(factory: &Factory, Instance { metrics, warm_up, .. }: Instance) -> Self {
        let aggregates = factory.aggregates();
        let blank = Group::new(&aggregates);
        let values = match factory.optimize && aggregates.are_bounded() {
            true => Values::Small(blank.accumulators.heap_bytes() + 16 * aggregates.list().len()),
            false => Values::Any,
        };
        Self {
            coverage: Coverage::new(&warm_up, TimeDomain::Event, aggregates.names()),
            reader: aggregates.reader(),
            views: Views::new(&aggregates, true),
            members: Table::ordered(members::TABLE),
            uses_views: aggregates.take_retractions() || aggregates.have_members(),
            partial: aggregates.accumulators(),
            key_fields: KeyFields::new(&factory.key),
            ttl: factory.ttl,
            mini_batch: factory.optimize,
            cache: Cache::new(GROUPS, blank, values, &metrics),
            pending: VecDeque::new(),
            places: Vec::new(),
            fields: Vec::new(),
            aggregates,
            metrics,
        }
    }

    /// Makes the group at `place` part of the mini-batch.
    #[inline(always)]
    fn touch(&mut self, place: u32, origin: Origin) {
        let slot = &mut self.cache.slots()[place as usize];
        slot.save();
        if let Some(number) = slot.value.pending {
            self.pending[number as usize].1 = origin;
        } else {
            slot.value.pending = Some(self.pending.len() as u32);
            self.pending.push_back((place, origin));
        }
    }

    /// Applies the row that was just read to the group at `place`. Returns whether the group took it.
    #[inline(always)]
    fn apply(&mut self, row: Row<'_>, place: u32, state: &mut KeyState<'_>) -> Result<bool> {
        let Group { accumulators, ledger, .. } = &mut self.cache.slots()[place as usize].value;
        match row.header.kind {
            RowKind::Partial => {
                let mut stored = Decoder(row.value);
                // The task has counted the row as one record.
                self.metrics.records_in.add(stored.u64()? - 1);
                self.partial.decode(&mut stored)?;
                self.partial.move_members(self.members, AREA.start, state)?;
                accumulators.merge(&self.partial);
            }
            RowKind::Retract => {
                if !self.views.holds((accumulators, ledger), &self.reader, state)? {
                    return Ok(false);
                }
                self.views.retract((accumulators, ledger), &self.reader, state)?;
            }
            _ if self.uses_views => self.views.add((accumulators, ledger), &self.reader, state)?,
            _ => accumulators.add(&self.reader),
        }
        Ok(true)
    }

    /// Emits the change of the group at `place`, if it has one.
    fn emit_change(&mut self, place: u32, origin: Origin, cx: &mut Context<'_>) -> Result<()> {
        let slot = &mut self.cache.slots()[place as usize];
        if slot.value.pending.take().is_none() {
            return Ok(());
        }
        slot.save();
        let (key, group) = slot.key_and_value();
        let is_empty = self.aggregates.take_retractions() && group.ledger.rows == 0;
        if self.aggregates.take_retractions() && !is_empty {
            let state = &mut KeyState::new(cx.state, Key::new(key));
            self.views.refresh((&mut group.accumulators, &mut group.ledger), state)?;
        }
        self.fields.clear();
        let is_covered = |figure| self.coverage.covers(figure, NO_TIME);
        let outcome = match is_empty {
            true => Ok(()),
            false => self.aggregates.write_covered(&group.accumulators, is_covered, &mut self.fields),
        };
        let has_result = !is_empty && outcome.is_ok();
        if has_result && group.has_result && group.fields[..] == self.fields[..] {
            return Ok(());
        }
        cx.out.cause = Header { time: NO_TIME, origin, port: MAIN, kind: RowKind::Insert, ..cx.out.cause };
        let write = |fields: &[u8], out: &mut Vec<u8>| self.key_fields.write_with(key, fields, out);
        if std::mem::replace(&mut group.has_result, has_result) {
            let header = Header { kind: RowKind::Retract, ..cx.out.cause };
            cx.out.emit_with(header, |out| write(&group.fields, out));
        }
        group.fields.clear();
        group.fields.extend_from_slice(&self.fields);
        match outcome {
            Ok(()) if is_empty => {
                if group.timer != NO_TIME {
                    let timer = Timer::new(group.timer, Key::new(key), &[]);
                    cx.state.delete_timer(TimeDomain::Processing, &timer)?;
                }
                // Only retractions that differ from their records leave any cells behind.
                self.views.discard(AREA, &mut KeyState::new(cx.state, Key::new(key)))?;
                slot.delete();
            }
            Ok(()) => cx.out.emit_with(cx.out.cause, |out| write(&group.fields, out)),
            Err(cause) => {
                let mut result = Vec::new();
                write(&group.fields, &mut result);
                cx.out.bad(&result, cause);
            }
        }
        Ok(())
    }
}

impl Holding for Groups {
    fn held(&self) -> usize {
        self.pending.len()
    }

    fn release(&mut self, cx: &mut Context<'_>) -> Result<()> {
        while let Some((place, origin)) = self.pending.pop_front() {
            let slots = &*self.cache.slots();
            let slot_at = |ahead| self.pending.get(ahead).map(|&(place, _)| &slots[place as usize]);
            slot_at(AHEAD).into_iter().for_each(prefetch);
            slot_at(AHEAD / 2).into_iter().for_each(|slot| slot.value.prefetch());
            self.emit_change(place, origin, cx)?;
            if cx.out.is_full() {
                break;
            }
        }
        self.flush(cx)
    }
}

impl RowOperator for Groups {
    #[inline]
    fn takes_runs(&self) -> bool {
        self.mini_batch && self.ttl.is_none() && self.reader.has_columns()
    }

    fn on_run(&mut self, Run { batch, rows, .. }: Run<'_>, state: &mut dyn State) -> Result<usize> {
        self.places.clear();
        for index in rows.clone().take(self.reader.typed_rows(batch, rows.clone())) {
            let place = self.cache.find(batch.key(index), None, state)?;
            self.touch(place, batch.headers()[index].origin);
            self.places.push(place);
        }
        let groups = self.cache.slots();
        self.reader.add_columns((batch, rows.start), &self.places, groups, |it| &mut it.value.accumulators);
        Ok(self.places.len())
    }

    #[inline]
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        if row.header.kind != RowKind::Partial {
            self.reader.read(row).map_err(Reject::Bad)?;
        }
        let place = self.cache.find(row.key, None, &mut **cx.state)?;
        if !self.apply(row, place, &mut KeyState::new(cx.state, row.key))? {
            count_unmatched(&self.metrics);
            return Ok(());
        }
        self.touch(place, row.header.origin);
        if let Some(Millis(ttl)) = self.ttl {
            let group = &mut self.cache.slots()[place as usize].value;
            group.written = cx.now.processing;
            // The timer stays put while records come. When it comes up too soon, it is set again.
            if group.timer == NO_TIME || group.timer > group.written + ttl {
                if group.timer != NO_TIME {
                    cx.state.delete_timer(TimeDomain::Processing, &Timer::new(group.timer, row.key, &[]))?;
                }
                group.timer = group.written + ttl;
                cx.state.set_timer(TimeDomain::Processing, Timer::new(group.timer, row.key, &[]))?;
            }
        }
        if !self.mini_batch {
            self.pending.clear();
            self.emit_change(place, row.header.origin, cx)?;
            self.cache.flush(&mut **cx.state)?;
        }
        Ok(())
    }

    /// Forgets a group that has had no record for its `ttl`. Its last result stands, as in Flink.
    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let place = self.cache.find(timer.key(), None, &mut **cx.state)?;
        self.emit_change(place, Origin::NONE, cx)?;
        let slot = &mut self.cache.slots()[place as usize];
        if slot.value.timer != timer.time {
            return Ok(());
        }
        match self.ttl.map(|Millis(ttl)| slot.value.written + ttl) {
            Some(expiry) if expiry <= timer.time => {
                self.cache.delete(place, &mut **cx.state)?;
                self.views.discard(AREA, &mut KeyState::new(cx.state, timer.key()))
            }
            expiry => {
                slot.save();
                slot.value.timer = expiry.unwrap_or(NO_TIME);
                expiry
                    .map_or(Ok(()), |expiry| cx.state.set_timer(domain, Timer::new(expiry, timer.key(), &[])))
            }
        }
    }

    fn calls_guest(&self) -> bool {
        self.aggregates.call_user()
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        self.reader.expect(batch, rows.clone());
        if self.aggregates.have_members() {
            cx.state.prefetch(&mut rows.clone().map(|index| self.members.cell(batch.key(index), &[])))?;
        }
        self.cache.prefetch(rows.map(|index| (batch.key(index), None)), &mut **cx.state)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.reader.forget();
        if self.pending.is_empty() {
            return self.cache.end_call(&mut **cx.state);
        }
        self.cache.count_call();
        Ok(())
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        if self.pending.is_empty() { self.cache.settle(state) } else { self.cache.write_all_back(state) }
    }
}
