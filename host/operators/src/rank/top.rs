//! Keeps a [`Ranking`] for each key. Over an append-only input, a record that does not lead is dropped after one
//! lookup and one comparison. Over a changelog it is kept, since it may come to lead.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::operator::{Context, Reject, RowOperator};
use wasmill_core::state::{Stamp, Timer};
use wasmill_core::time::TimeDomain;

use super::changes::Changes;
use super::held::Held;
use super::order::End;
use super::ranking::{Ranking, Tier};
use super::{Emit, Rank};
use crate::aggregate::codec::{Decoder, damaged};
use crate::key_state::record::{Timed, identity};
use crate::key_state::{Arrivals, Deadline, KeyState};
use crate::mini_batch::Holding;

pub struct Top {
    rank: Arc<Rank>,
    ranking: Ranking,
    /// Over a changelog, where each record is.
    arrivals: Option<Arrivals>,
    keeps_trailing: bool,
    /// The changes of the row, unless those of a whole mini-batch are `held`.
    changes: Changes,
    held: Option<Held>,
    /// That of the row.
    place: Vec<u8>,
    /// The place of the record that crosses from one table to the other.
    crossing: Vec<u8>,
    record: Vec<u8>,
    compact: Vec<u8>,
}

impl Top {
    pub fn new(rank: Arc<Rank>, has_retractions: bool, held: Option<Held>) -> Self {
        // Where all records wait to be emitted once, none needs to be known as leading.
        let holds_all = rank.emit != Emit::Changes && (has_retractions || rank.end == u64::MAX);
        let (changes, place, crossing, record, compact) = Default::default();
        Self {
            ranking: Ranking::new(if holds_all { 0 } else { rank.end }),
            arrivals: has_retractions.then(Arrivals::default),
            keeps_trailing: has_retractions || holds_all,
            rank,
            changes,
            held,
            place,
            crossing,
            record,
            compact,
        }
    }

    /// Makes a place of the sort key.
    #[inline]
    fn complete_place(&mut self, arrival: u64) {
        let arrival = if self.rank.ties == End::First { arrival } else { !arrival };
        self.place.extend_from_slice(&arrival.to_be_bytes());
    }

    /// Adds to the moved records the leading ones that are behind the row, up to `most` in all, and notes the worst.
    fn note_behind(&mut self, most: usize, state: &mut KeyState<'_>) -> Result<()> {
        let moved = &mut self.changes.moved;
        if moved.len() >= most {
            return Ok(());
        }
        self.ranking.scan(Tier::Leading, state, |place, record| {
            if moved.len() == 0 {
                place.clone_into(&mut self.crossing);
            }
            let is_behind = place > &self.place[..];
            if is_behind {
                moved.push(record);
            }
            is_behind && moved.len() < most
        })
    }

    fn emits_for_each_row(&self) -> bool {
        self.rank.emit == Emit::Changes && self.held.is_none()
    }

    /// Whether it makes a change that a record moves from one leading rank to the next.
    fn shows_moves(&self) -> bool {
        self.emits_for_each_row() && (self.rank.label.is_some() || self.rank.offset > 0)
    }

    /// Is called before `row` changes the leading records.
    fn hold(&mut self, row: Row<'_>, state: &mut KeyState<'_>) -> Result<()> {
        let Some(held) = &mut self.held else { return Ok(()) };
        held.note(row.key, row.header.origin, |records| self.ranking.list_leading(state, records))
    }

    fn insert_leading(&mut self, new: Timed<'_>, state: &mut KeyState<'_>) -> Result<()> {
        let is_full = self.ranking.count >= self.ranking.capacity;
        let worst = self.ranking.leading() + 1;
        self.changes.moved.clear();
        self.note_behind(if self.shows_moves() { usize::MAX } else { is_full.into() }, state)?;
        self.changes.moved.push(new);
        self.ranking.put(Tier::Leading, &self.place, new, state)?;
        if is_full {
            self.ranking.delete(Tier::Leading, &self.crossing, state)?;
        }
        if is_full && self.keeps_trailing {
            self.ranking.put(Tier::Trailing, &self.crossing, self.changes.moved.get(0), state)?;
        }
        self.ranking.count += u64::from(!is_full || self.keeps_trailing);
        if self.emits_for_each_row() {
            self.changes.plan(RowKind::Insert, worst, &self.rank);
        }
        self.ranking.find_bar(state)
    }

    fn retract_leading(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        let has_successor = self.ranking.count > self.ranking.capacity;
        let worst = self.ranking.leading() + u64::from(has_successor);
        self.changes.moved.clear();
        if has_successor {
            self.ranking.scan(Tier::Trailing, state, |place, record| {
                place.clone_into(&mut self.crossing);
                self.changes.moved.push(record);
                false
            })?;
            anyhow::ensure!(self.changes.moved.len() == 1, damaged());
        }
        self.note_behind(if self.shows_moves() { usize::MAX } else { 0 }, state)?;
        self.changes.moved.push(self.ranking.get(Tier::Leading, &self.place, state)?);
        self.ranking.delete(Tier::Leading, &self.place, state)?;
        if has_successor {
            self.ranking.delete(Tier::Trailing, &self.crossing, state)?;
            self.ranking.put(Tier::Leading, &self.crossing, self.changes.moved.get(0), state)?;
        }
        self.ranking.count -= 1;
        if self.emits_for_each_row() {
            self.changes.plan(RowKind::Retract, worst, &self.rank);
        }
        self.ranking.find_bar(state)
    }

    /// Adds the row to the loaded ranking, and returns whether that has changed.
    #[inline]
    fn insert(&mut self, row: Row<'_>, state: &mut KeyState<'_>) -> Result<bool, Reject> {
        let arrival = self.ranking.arrivals;
        self.complete_place(arrival);
        let tier = self.ranking.tier_of(&self.place);
        if tier == Tier::Trailing && !self.keeps_trailing {
            return Ok(false);
        }
        let mut buffer = std::mem::take(&mut self.record);
        let new = Timed { record: self.rank.new_fields.make_room(row, &mut buffer)?, ..Timed::of(row) };
        if self.ranking.count == 0 {
            self.rank.schedule(row.key, new.time, state.state)?;
        }
        if let Some(arrivals) = self.arrivals {
            let identity = identity(row.value, &mut self.compact);
            arrivals.add(state, &self.ranking.scope, identity, arrival, Stamp::default())?;
        }
        self.ranking.arrivals += 1;
        if tier == Tier::Leading {
            self.hold(row, state)?;
            self.insert_leading(new, state)?;
        } else {
            self.ranking.put(Tier::Trailing, &self.place, new, state)?;
            self.ranking.count += 1;
        }
        self.record = buffer;
        Ok(true)
    }

    /// Takes the row's record out of the loaded ranking, and returns whether it was there.
    fn retract(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<bool> {
        let Some(arrivals) = self.arrivals else { return Ok(false) };
        let state = &mut KeyState::new(cx.state, row.key);
        let identity = identity(row.value, &mut self.compact);
        let Some(arrival) = arrivals.take(state, &self.ranking.scope, identity, cx.now)? else {
            return Ok(false);
        };
        self.complete_place(arrival);
        if self.ranking.tier_of(&self.place) == Tier::Leading {
            self.hold(row, state)?;
            self.retract_leading(state)?;
        } else {
            self.ranking.delete(Tier::Trailing, &self.place, state)?;
            self.ranking.count -= 1;
        }
        Ok(true)
    }

    /// Moves the leading records to the other table, from which they can be read in order.
    fn reverse_leading(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        for _ in 0..self.ranking.leading() {
            self.changes.moved.clear();
            self.ranking.scan(Tier::Leading, state, |place, record| {
                place.clone_into(&mut self.crossing);
                self.changes.moved.push(record);
                false
            })?;
            anyhow::ensure!(self.changes.moved.len() == 1, damaged());
            self.ranking.delete(Tier::Leading, &self.crossing, state)?;
            self.ranking.put(Tier::Trailing, &self.crossing, self.changes.moved.get(0), state)?;
        }
        Ok(())
    }

    /// Emits the loaded ranking. If the output fills up, the timer is set again, with the last rank as its namespace.
    fn emit_once(&mut self, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let state = &mut KeyState::new(cx.state, timer.key());
        let mut at = match &timer.namespace[..] {
            [] => self.reverse_leading(state).map(|()| 0)?,
            last => u64::from_be_bytes(Decoder(last).array()?),
        };
        let mut outcome = Ok(());
        self.ranking.delete_while(self.ranking.table(Tier::Trailing), state, |value| {
            let goes_on = at < self.rank.end && !cx.out.is_full();
            at += u64::from(goes_on);
            match Timed::decode(value) {
                Ok(record) if goes_on && at > self.rank.offset => {
                    self.rank.emit(RowKind::Insert, record, at, cx.out)
                }
                Ok(_) => {}
                Err(error) => outcome = Err(error),
            }
            goes_on
        })?;
        outcome?;
        if at < self.rank.end.min(self.ranking.count) {
            return state
                .state
                .set_timer(TimeDomain::Event, Timer::new(timer.time, state.key, &at.to_be_bytes()));
        }
        self.clear(state)
    }

    fn clear(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        let tiers = [Tier::Leading, Tier::Trailing].map(|tier| self.ranking.table(tier));
        for table in tiers.into_iter().chain(self.arrivals.map(|arrivals| arrivals.0)) {
            self.ranking.delete_while(table, state, |_| true)?;
        }
        self.ranking.count = 0;
        self.ranking.store(state)
    }
}

impl Holding for Top {
    fn held(&self) -> usize {
        self.held.as_ref().map_or(0, Held::len)
    }

    fn release(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(held) = &mut self.held else { return Ok(()) };
        let table = self.ranking.table(Tier::Leading);
        held.release((&self.rank, table), cx, |state, records| self.ranking.list_leading(state, records))
    }
}

impl RowOperator for Top {
    #[inline]
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        if !self.is_mid_row() {
            let Some(scope) = self.rank.admit(row, cx)? else { return Ok(()) };
            self.rank.order.sort_key(row, &mut self.place).map_err(Reject::Bad)?;
            self.ranking.load(scope, &mut KeyState::new(cx.state, row.key))?;
            let has_changed = match row.header.kind {
                RowKind::Retract => self.retract(row, cx)?,
                _ => self.insert(row, &mut KeyState::new(cx.state, row.key))?,
            };
            if !has_changed {
                return Ok(());
            }
            let state = &mut KeyState::new(cx.state, row.key);
            self.ranking.deadline.extend(self.rank.ttl.end(cx.now), state)?;
            self.ranking.store(state)?;
        }
        self.changes.emit(&self.rank, cx.out);
        Ok(())
    }

    #[inline]
    fn is_mid_row(&self) -> bool {
        !self.changes.is_empty()
    }

    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let state = &mut KeyState::new(cx.state, timer.key());
        self.ranking.load(self.rank.scope(timer.time), state)?;
        if !Deadline::owns(timer) {
            self.emit_once(timer, cx)
        } else if self.rank.ttl.length.is_some()
            && self.ranking.deadline.has_passed(domain, timer, cx.now, state)?
        {
            self.clear(state)
        } else {
            Ok(())
        }
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        self.rank.prefetch(self.ranking.heads, batch, rows.clone(), cx)?;
        let Some(Arrivals(index)) = self.arrivals else { return Ok(()) };
        cx.state.prefetch(&mut rows.map(|row| index.cell(batch.key(row), &[])))
    }
}
