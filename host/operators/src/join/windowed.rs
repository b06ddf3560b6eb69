//! Pairs each left record of a window with each right one, when the watermark closes the window.
//!
//! A record is stored once, however many windows hold it. It sets a timer for the first of them that
//! is open, and a window that leaves records behind sets the timer of the next.

use std::ops::Range;

use anyhow::{Context as _, Result};
use wasmill_core::batch::{Batch, Header, Row, RowKind};
use wasmill_core::key::Key;
use wasmill_core::operator::{Context, Output, Reject, RowOperator};
use wasmill_core::state::{Stored, Timer};
use wasmill_core::time::{Millis, NO_TIME, TimeDomain, Timestamp};
use wasmill_core::watermark::TimeRange;

use super::condition::Condition;
use super::result::write_pair;
use super::sides::{LEFT, RIGHT, Sides};
use super::windows::Windows;
use crate::buffer::{Buffer, Place};
use crate::key_state::record::identity;
use crate::key_state::{KeyState, sortable, split};
use crate::window::Bounds;

/// Where a window goes on, once its results have filled the output.
struct Cursor {
    /// The left records are gone through first, and then the right ones for those that have no match.
    side: usize,
    /// The record of that side.
    outer: Place,
    /// The first record of the other side that it has still to meet.
    inner: Place,
}

/// A timer's namespace is its window's number, or 0 for a session, in bytes that sort as numbers do.
/// While a window is being given out, the places of a [`Cursor`] follow, and a byte if its side is the right.
fn timer(time: Timestamp, key: Key<'_>, number: i64) -> Timer {
    Timer::new(time, key, &sortable(number))
}

fn read_timer(timer: &Timer) -> Option<(i64, Option<Cursor>)> {
    let (number, rest) = split(&timer.namespace).ok()?;
    let side = rest.len() % 2;
    let (outer, inner) = rest[..rest.len() - side].split_at(rest.len() / 2);
    let places = Place::from_bytes(outer).zip(Place::from_bytes(inner));
    Some((number, places.map(|(outer, inner)| Cursor { side, outer, inner })))
}

pub struct WindowJoin {
    sides: Sides,
    condition: Condition,
    windows: Windows,
    record: Vec<u8>,
    bounds_text: Vec<u8>,
    /// By side, where its last record was put.
    last_places: [Place; 2],
}

impl WindowJoin {
    pub fn new(sides: Sides, condition: Condition, windows: Windows) -> Self {
        Self {
            sides,
            condition,
            windows,
            record: Vec::new(),
            bounds_text: Vec::new(),
            last_places: [Place::first_at(0); 2],
        }
    }

    /// By side, the time of the first record in `times`.
    fn firsts(&self, state: &mut KeyState<'_>, times: Range<Timestamp>) -> Result<[Option<Timestamp>; 2]> {
        let [left, right] = self.sides.tables;
        Ok([state.first(left, times.clone())?, state.first(right, times)?])
    }

    fn has_records(&self, state: &mut KeyState<'_>, times: Range<Timestamp>) -> Result<bool> {
        Ok(!times.is_empty() && self.firsts(state, times)? != [None; 2])
    }

    /// Whether an open window holds the row. If so, that window is sure to have a timer.
    fn admit(&self, row: Row<'_>, cx: &mut Context<'_>) -> Result<bool> {
        let time = row.header.time;
        let watermark = cx.now.event;
        let timer = match &self.windows {
            Windows::Grid(grid) => {
                let windows = grid.pane(time).windows;
                let deciding = if cx.out.stops_at_late { windows.start() } else { windows.end() };
                if windows.is_empty() || grid.end(*deciding) - 1 <= watermark {
                    return Ok(false);
                }
                let first_open = grid.first_ending_after(time.max(watermark + 1));
                timer(grid.end(first_open) - 1, row.key, first_open)
            }
            // It can still join a session that a later record keeps open.
            Windows::Session(Millis(gap)) if time + gap - 1 <= watermark => {
                return self.has_records(&mut KeyState::new(cx.state, row.key), time - gap..time + gap + 1);
            }
            Windows::Session(Millis(gap)) => timer(time + gap - 1, row.key, 0),
        };
        cx.state.set_timer(TimeDomain::Event, timer).map(|()| true)
    }

    /// The window that a timer closes at `end`, and the earliest time that a later window shares with it.
    fn closed_by(
        &self,
        end: Timestamp,
        number: i64,
        state: &mut KeyState<'_>,
    ) -> Result<Option<(Bounds, Timestamp)>> {
        Ok(match &self.windows {
            Windows::Grid(grid) => Some((grid.bounds_until(number, end), grid.start(number + 1).min(end))),
            Windows::Session(Millis(gap)) if self.has_records(state, end - gap + 1..end + 1)? => None,
            // Earlier sessions have closed, so the key's first record starts this one.
            Windows::Session(_) => {
                let start = self.firsts(state, NO_TIME..end)?.into_iter().flatten().min();
                start.map(|start| (Bounds { start, end }, end))
            }
        })
    }

    /// Emits a window's results from `cursor` on. Returns where to go on, if the output fills up.
    fn emit(
        &mut self,
        key: Key<'_>,
        window: Bounds,
        cursor: Option<Cursor>,
        cx: &mut Context<'_>,
    ) -> Result<Option<Cursor>> {
        let kind = self.sides.kind;
        let firsts = self.firsts(&mut KeyState::new(cx.state, key), window.start..window.end)?;
        let [has_left, has_right] = firsts.map(|first| first.is_some());
        let may_give = [
            has_left && (has_right || kind.gives_alone(LEFT, false)),
            has_right && kind.gives_alone(RIGHT, false) && (!has_left || self.condition.is_given()),
        ];
        if may_give == [false; 2] || cx.out.withholds(TimeRange { start: window.start, end: window.end }) {
            return Ok(None);
        }
        self.write_bounds(window);
        cx.out.cause.origin = window.origin(self.windows.grid());
        let start = Place::first_at(window.start);
        let Cursor { side: first_side, mut outer, mut inner } =
            cursor.unwrap_or(Cursor { side: LEFT, outer: start, inner: start });
        for side in (first_side..=RIGHT).filter(|&side| may_give[side]) {
            while let Some(place) = self.load(side, &mut KeyState::new(cx.state, key), outer, window)? {
                if cx.out.is_full() {
                    return Ok(Some(Cursor { side, outer: place, inner }));
                }
                let others = (has_left && has_right).then_some((inner, window.end - 1));
                if let Some(inner) = self.emit_record((side, key), others, cx)? {
                    return Ok(Some(Cursor { side, outer: place, inner }));
                }
                (outer, inner) = (place.next(), start);
            }
            outer = start;
        }
        Ok(None)
    }

    /// Copies the window's first record of `side` from the place `from` on to `self.record`, and returns its place.
    fn load(
        &mut self,
        side: usize,
        state: &mut KeyState<'_>,
        from: Place,
        window: Bounds,
    ) -> Result<Option<Place>> {
        let mut found = None;
        Buffer::new(self.sides.tables[side]).scan(state, from, window.end - 1, |place, record| {
            record.clone_into(&mut self.record);
            found = Some(place);
            false
        })?;
        Ok(found)
    }

    /// Emits the results of `self.record`, given the first place and the last time of the `others` that it may match.
    /// If the output fills up, it returns the place of its next match. A pair is emitted for its left record.
    fn emit_record(
        &mut self,
        (side, key): (usize, Key<'_>),
        others: Option<(Place, Timestamp)>,
        cx: &mut Context<'_>,
    ) -> Result<Option<Place>> {
        let gives_pairs = side == LEFT && self.sides.kind.gives_pairs();
        let emit = |other: Option<&[u8]>, out: &mut Output| {
            out.emit_with(out.cause, |out| write_pair(side, &self.record, other, &self.bounds_text, out));
        };
        let (mut has_matched, mut next) = (false, None);
        if let Some((from, last)) = others {
            let state = &mut KeyState::new(cx.state, key);
            Buffer::new(self.sides.tables[1 - side]).scan(state, from, last, |place, other| {
                let holds = match side {
                    LEFT => self.condition.holds(side, &self.record, other, cx.out),
                    _ => self.condition.held(side, &self.record, other),
                };
                has_matched |= holds;
                if holds && gives_pairs {
                    if cx.out.is_full() {
                        next = Some(place);
                        return false;
                    }
                    emit(Some(other), cx.out);
                }
                gives_pairs || !holds
            })?;
        }
        if self.sides.kind.gives_alone(side, has_matched) {
            emit(None, cx.out);
        }
        Ok(next)
    }

    /// A record with a null key is a session of its own, so that such records keep none open.
    fn emit_alone(&mut self, row: Row<'_>, session: Bounds, cx: &mut Context<'_>) {
        let side = usize::from(row.header.port);
        if session.end - 1 <= cx.now.event {
            cx.out.late(row);
        } else if self.sides.kind.gives_alone(side, false) {
            self.write_bounds(session);
            let header = Header { time: session.end - 1, ..cx.out.cause };
            cx.out.emit_with(header, |out| write_pair(side, row.value, None, &self.bounds_text, out));
        }
    }

    fn write_bounds(&mut self, window: Bounds) {
        self.bounds_text.clear();
        self.bounds_text.push(b',');
        window.write(&mut self.bounds_text);
    }
}

impl RowOperator for WindowJoin {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let is_null = self.sides.check_timed(row)?;
        if is_null && let Windows::Session(Millis(gap)) = self.windows {
            self.emit_alone(row, Bounds { start: row.header.time, end: row.header.time + gap }, cx);
        } else if self.admit(row, cx)? {
            let buffer = Buffer::new(self.sides.tables[usize::from(row.header.port)]);
            let state = &mut KeyState::new(cx.state, row.key);
            if row.header.kind == RowKind::Retract {
                let retracted = identity(row.value, &mut self.record);
                buffer.remove(state, row.header.time, |record| {
                    identity(record, &mut self.record) == retracted
                })?;
            } else {
                // The results of one window come together, and all have one time.
                let last = &mut self.last_places[usize::from(row.header.port)];
                let near = Some(*last).filter(|last| last.time() == row.header.time);
                *last = buffer.add_near(
                    state,
                    near.unwrap_or(Place::first_at(row.header.time)),
                    Stored::plain(row.value),
                )?;
            }
        } else if row.header.time <= cx.now.event {
            cx.out.late(row);
        }
        Ok(())
    }

    fn on_timer(&mut self, domain: TimeDomain, fired: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let key = fired.key();
        let (number, cursor) = read_timer(fired).context("a join's timer is damaged")?;
        let closed = self.closed_by(fired.time + 1, number, &mut KeyState::new(cx.state, key))?;
        let Some((window, shared_from)) = closed else {
            return Ok(());
        };
        if let Some(cursor) = self.emit(key, window, cursor, cx)? {
            let mut again = timer(fired.time, key, number);
            again.namespace.extend_from_slice(cursor.outer.bytes());
            again.namespace.extend_from_slice(cursor.inner.bytes());
            again.namespace.extend((cursor.side == RIGHT).then_some(1));
            return cx.state.set_timer(domain, again);
        }
        let state = &mut KeyState::new(cx.state, key);
        for table in self.sides.tables {
            state.delete_range(table, window.start..shared_from)?;
        }
        match &self.windows {
            Windows::Grid(grid) if self.has_records(state, shared_from..fired.time + 1)? => {
                cx.state.set_timer(domain, timer(grid.end(number + 1) - 1, key, number + 1))
            }
            _ => Ok(()),
        }
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        cx.state.prefetch(&mut self.sides.cells(batch, rows, 0))
    }
}
