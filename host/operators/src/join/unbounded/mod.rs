//! Flink's regular join: keeps both sides, and emits the changes that each row makes to the join of them.
//!
//! Equal records of a side share a cell, which is found by their hash. So a row reads that cell and the other side's
//! cells of its key, and never goes through its own side. A row whose results fill the output is stored with a timer
//! that goes on with it. Its own cell changes only when it is done.
//!
//! Where no record is ever looked for again and few are equal, a side keeps [`packs`] of them instead.

mod cells;
mod packs;

use std::ops::Range;

use anyhow::{Context as _, Error, Result};
use wasmill_core::batch::{Batch, Header, Origin, Row, RowKind};
use wasmill_core::key::Key;
use wasmill_core::operator::{AT_ONCE, Context, Output, Reject, RowOperator};
use wasmill_core::state::{Cell, State, Stored, Table, Timer, Times};
use wasmill_core::time::{NO_TIME, TimeDomain};
use xxhash_rust::xxh3::xxh3_128;

use self::cells::{Counts, Probe};
pub use self::cells::{describe_probe, describe_record};
use self::packs::{Pack, Packs};
use super::condition::Condition;
use super::result::write_pair;
use super::sides::Sides;
use crate::aggregate::codec::{Decoder, put_bytes};
use crate::key_state::Ttl;
use crate::key_state::record::{Identity, identity};

/// The table of the row that is paused.
pub const PAUSED: &str = "paused";

pub struct UnboundedJoin {
    sides: Sides,
    condition: Condition,
    ttl: Ttl,
    has_retractions: bool,
    /// By side, whether it keeps packs.
    is_packed: [bool; 2],
    packs: Packs,
    /// The clocks at the last call.
    now: Times,
    paused: Table,
    /// Where the row that last filled the output was read.
    origin: Origin,
    /// The cells whose `matches` a scan has changed, with the new numbers.
    changed: Vec<(Identity, u64)>,
    value: Vec<u8>,
}

/// As in Flink, a result has no event time.
#[inline]
fn emit(kind: RowKind, side: usize, record: &[u8], other: Option<&[u8]>, out: &mut Output) {
    out.emit_with(Header { kind, time: NO_TIME, ..out.cause }, |out| {
        write_pair(side, record, other, b"", out)
    });
}

/// Adds the cell of `pack` to `table`. `value` is a buffer.
fn store(
    pack: &Pack,
    table: Table,
    (ttl, now): (Ttl, Times),
    value: &mut Vec<u8>,
    state: &mut dyn State,
) -> Result<()> {
    let sub = xxh3_128(&pack.records).to_be_bytes();
    let cell = table.cell(pack.key(), &sub);
    Counts { copies: counts_in(cell, now, state)?.copies + 1, matches: 0 }.write(&pack.records, value);
    state.put(cell, Stored { value, stamp: ttl.stamp(now) })
}

/// Those of a cell, which are zero if it is missing or has expired.
#[inline]
fn counts_in(cell: Cell<'_>, now: Times, state: &mut dyn State) -> Result<Counts> {
    let stored = state.get(cell)?.filter(|stored| !now.has_expired(stored.stamp));
    stored.map_or(Ok(Counts::default()), |stored| Ok(Counts::read(stored.value)?.0))
}

impl UnboundedJoin {
    pub fn new(
        sides: Sides,
        condition: Condition,
        ttl: Ttl,
        has_retractions: bool,
        packed: [bool; 2],
    ) -> Self {
        Self {
            sides,
            condition,
            ttl,
            has_retractions,
            is_packed: packed.map(|is_packed| is_packed && !has_retractions),
            packs: Packs::default(),
            now: Times { event: NO_TIME, processing: NO_TIME },
            paused: Table::point(PAUSED),
            origin: Origin::NONE,
            changed: Vec::new(),
            value: Vec::new(),
        }
    }

    /// The `sub` of a record's cell. White space matters only to finding it again for a retraction.
    #[inline]
    fn identify(&mut self, record: &[u8]) -> Identity {
        if self.has_retractions { identity(record, &mut self.value) } else { xxh3_128(record).to_be_bytes() }
    }

    /// Whether `matches` is a full count. Otherwise a record that has a match loses it only with the other side's
    /// last record of its key, or never.
    #[inline]
    fn counts_matches(&self) -> bool {
        self.has_retractions && self.condition.is_given()
    }

    /// Writes `self.value` to `cell`.
    #[inline]
    fn put(&self, cell: Cell<'_>, cx: &mut Context<'_>) -> Result<()> {
        cx.state.put(cell, Stored { value: &self.value, stamp: self.ttl.stamp(cx.now) })
    }

    /// Whether adding or retracting the only copy of the record in `own` can change the other side's `matches`.
    fn changes_matches(&self, side: usize, own: Cell<'_>, cx: &mut Context<'_>) -> Result<bool> {
        if !self.sides.kind.tracks(1 - side) {
            return Ok(false);
        } else if self.condition.is_given() {
            return Ok(true);
        }
        // Any other record of its side has the same matches, so the first will do.
        let mut is_alone = true;
        cx.state.scan_while::<Error>(Cell { sub: &[], ..own }, |sub, stored| {
            is_alone = sub == own.sub || cx.now.has_expired(stored.stamp);
            Ok(is_alone)
        })?;
        Ok(is_alone)
    }

    /// Takes `probe` through the other side's cells, and returns false if the output fills up first.
    #[inline]
    fn scan(&mut self, probe: &mut Probe<'_>, key: Key<'_>, cx: &mut Context<'_>) -> Result<bool> {
        let (kind, counts_matches) = (self.sides.kind, self.counts_matches());
        let Probe { side, record, changes_matches, next, .. } = *probe;
        let is_insert = probe.kind != RowKind::Retract;
        let counts_own = is_insert && kind.tracks(side);
        if !(kind.gives_pairs() || counts_own || changes_matches) {
            return Ok(true);
        }
        let one_more = |matches: u64| if counts_matches { matches + 1 } else { 1 };
        let mut is_done = true;
        cx.state.scan_while::<Error>(self.sides.tables[1 - side].cell(key, &next), |sub, stored| {
            let (Counts { copies, matches: before }, records) = Counts::read(stored.value)?;
            let after = match (changes_matches, is_insert) {
                (false, _) => before,
                (true, true) => one_more(before),
                (true, false) => before.saturating_sub(1),
            };
            if !(kind.gives_pairs() || counts_own || before != after) || cx.now.has_expired(stored.stamp) {
                return Ok(true);
            }
            let [was_alone, is_alone] =
                [before, after].map(|matches| kind.gives_alone(1 - side, matches > 0));
            let copies = if kind.gives_pairs() || was_alone != is_alone { copies } else { 0 };
            let copies_done = if sub == next { probe.copies_done } else { 0 };
            let (mut records, mut end, mut has_match) = (Decoder(records), 0, false);
            while !records.0.is_empty() {
                let other = records.bytes()?;
                let start = copies_done.max(end);
                end += copies;
                let is_match = (start < end || copies == 0)
                    && match is_insert {
                        true => self.condition.holds(side, record, other, cx.out),
                        false => self.condition.held(side, record, other),
                    };
                has_match |= is_match;
                for copy in (start..end).take_while(|_| is_match) {
                    if cx.out.is_full() {
                        (probe.next, probe.copies_done, is_done) = (sub.try_into()?, copy, false);
                        return Ok(false);
                    }
                    if was_alone && !is_alone {
                        emit(RowKind::Retract, 1 - side, other, None, cx.out);
                    }
                    if kind.gives_pairs() {
                        emit(probe.kind, side, record, Some(other), cx.out);
                    }
                    if is_alone && !was_alone {
                        emit(RowKind::Insert, 1 - side, other, None, cx.out);
                    }
                }
            }
            if !has_match {
                return Ok(true);
            }
            if before != after {
                self.changed.push((sub.try_into()?, after));
            }
            if counts_own {
                probe.counts.matches = one_more(probe.counts.matches);
            }
            Ok(kind.needs_all_matches(side) || counts_matches)
        })?;
        self.store_changed(1 - side, key, cx).map(|()| is_done)
    }

    /// Writes the `changed` numbers to the cells of `side`, which a scan cannot do as it goes.
    fn store_changed(&mut self, side: usize, key: Key<'_>, cx: &mut Context<'_>) -> Result<()> {
        while let Some((sub, matches)) = self.changed.pop() {
            let cell = self.sides.tables[side].cell(key, &sub);
            if let Some(stored) = cx.state.get(cell)? {
                let (counts, records) = Counts::read(stored.value)?;
                Counts { matches, ..counts }.write(records, &mut self.value);
                self.put(cell, cx)?;
            }
        }
        Ok(())
    }

    /// Emits the results of `probe` and applies it to its `own` cell, unless the output fills up first.
    #[inline]
    fn advance(&mut self, mut probe: Probe<'_>, own: Cell<'_>, cx: &mut Context<'_>) -> Result<()> {
        if !self.scan(&mut probe, own.key, cx)? {
            self.origin = cx.out.cause.origin;
            probe.write(&mut self.value);
            cx.state.put(self.paused.cell(own.key, &[]), Stored::plain(&self.value))?;
            return cx.state.set_timer(TimeDomain::Event, Timer::new(AT_ONCE, own.key, &[]));
        }
        let Probe { side, kind, record, mut counts, .. } = probe;
        if self.sides.kind.gives_alone(side, counts.matches > 0) {
            emit(kind, side, record, None, cx.out);
        }
        counts.copies = if kind == RowKind::Retract { counts.copies - 1 } else { counts.copies + 1 };
        let is_settled =
            counts.matches > 0 && !self.has_retractions && !self.sides.kind.needs_all_matches(side);
        if self.is_packed[side] {
            self.packs.add(side, own.key, record);
            if self.packs.is_full() { self.store_packs(&mut **cx.state) } else { Ok(()) }
        } else if counts.copies == 0 {
            cx.state.delete(own)
        } else if is_settled {
            Ok(())
        } else {
            counts.write(&[], &mut self.value);
            put_bytes(record, &mut self.value);
            self.put(own, cx)
        }
    }

    fn store_packs(&mut self, state: &mut dyn State) -> Result<()> {
        let tables = self.sides.tables;
        state.prefetch(&mut self.packs.all().map(|pack| tables[pack.side].cell(pack.key(), &[])))?;
        for pack in self.packs.all() {
            store(pack, tables[pack.side], (self.ttl, self.now), &mut self.value, state)?;
        }
        self.packs.clear();
        Ok(())
    }
}

impl RowOperator for UnboundedJoin {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let (side, kind, record) = (usize::from(row.header.port), row.header.kind, row.value);
        if self.sides.check(row)? {
            // It can never match, so it is kept only to tell whether a retraction is of a record that was given.
            if !self.sides.kind.gives_alone(side, false) {
                return Ok(());
            } else if !self.has_retractions {
                emit(kind, side, record, None, cx.out);
                return Ok(());
            }
        }
        self.now = cx.now;
        if let Some(pack) = self.packs.find(1 - side, row.key).filter(|pack| !pack.records.is_empty()) {
            store(pack, self.sides.tables[1 - side], (self.ttl, cx.now), &mut self.value, &mut **cx.state)?;
            pack.records.clear();
        }
        let is_packed = self.is_packed[side];
        let sub = if is_packed { Identity::default() } else { self.identify(record) };
        let own = self.sides.tables[side].cell(row.key, &sub);
        let stored = if is_packed { Counts::default() } else { counts_in(own, cx.now, &mut **cx.state)? };
        let (counts, is_only_copy) = match (kind, stored) {
            (RowKind::Retract, Counts { copies: 0, .. }) => return Ok(()),
            (RowKind::Retract, counts) => (counts, counts.copies == 1),
            (_, Counts { copies, .. }) => (Counts { copies, matches: 0 }, copies == 0),
        };
        let changes_matches = is_only_copy && self.changes_matches(side, own, cx)?;
        let probe =
            Probe { side, kind, record, changes_matches, counts, next: Identity::default(), copies_done: 0 };
        Ok(self.advance(probe, own, cx)?)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let paused = self.paused.cell(timer.key(), &[]);
        let value = cx.state.get(paused)?.context("a join's paused row is missing")?.value.to_vec();
        cx.state.delete(paused)?;
        let probe = Probe::read(&value)?;
        let sub = self.identify(probe.record);
        let own = self.sides.tables[probe.side].cell(paused.key, &sub);
        cx.out.cause.origin = self.origin;
        self.now = cx.now;
        self.advance(probe, own, cx)
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        let is_read = |cell: &Cell<'_>| !self.is_packed[usize::from(cell.table != self.sides.tables[0])];
        cx.state.prefetch(&mut self.sides.cells(batch, rows.clone(), 0).filter(is_read))?;
        cx.state.prefetch_scans(&mut self.sides.cells(batch, rows, 1))
    }

    /// The records of a pack expire together, so with a `ttl` they are those of one call.
    fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.ttl.length.is_some() { self.store_packs(&mut **cx.state) } else { Ok(()) }
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.store_packs(state)
    }
}
