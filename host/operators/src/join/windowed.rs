//! Pairs each left record of a window with each right one, when the watermark closes the window.
//!
//! A record is stored once, however many windows hold it. It sets a timer for the first of them that
//! is open, and a window that leaves records behind sets the timer of the next.

use std::fmt;
use std::ops::Range;

use anyhow::{Context as _, Result};
use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::key::Key;
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::operator::{Context, Reject, RowOperator};
use wasmill_core::state::{Stored, Timer};
use wasmill_core::time::{Millis, NO_TIME, TimeDomain, Timestamp};

use super::Sides;
use super::result::write_pair;
use crate::buffer::{Buffer, Place};
use crate::key_state::{KeyState, sortable, split};
use crate::window::{Bounds, Grid, Sliding, Tumbling};

/// The windows of a join.
#[derive(Clone)]
pub enum Windows {
    Grid(Grid),
    /// Sessions with this gap, which the records of both sides keep open.
    Session(Millis),
}

#[derive(Setting)]
pub enum WindowType {
    /// Windows that follow one another.
    Tumbling(Tumbling),
    /// Windows that may overlap.
    Sliding(Sliding),
    /// Windows that end after a gap with no record.
    Session(Session),
}

#[derive(Setting)]
pub struct Session {
    /// How long a session stays open after a record of either side.
    #[setting(required, via = Positive<Millis>)]
    gap: Option<Millis>,
}

impl WindowType {
    pub fn check(self, window: &Table<'_>) -> Option<Windows> {
        match self {
            Self::Tumbling(windows) => Grid::new(windows, window).map(Windows::Grid),
            Self::Sliding(windows) => Grid::new(windows, window).map(Windows::Grid),
            Self::Session(session) => session.gap.map(Windows::Session),
        }
    }
}

impl Windows {
    pub fn grid(&self) -> Option<&Grid> {
        if let Self::Grid(grid) = self { Some(grid) } else { None }
    }

    /// A few words for the printed graph.
    pub fn summary(&self) -> String {
        match self {
            Self::Grid(grid) => grid.summary(),
            Self::Session(gap) => format!("session {gap}"),
        }
    }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grid(grid) => grid.fmt(f),
            Self::Session(gap) => write!(f, "{{ type = \"session\", gap = \"{gap}\" }}"),
        }
    }
}

/// The pair of records at which a window goes on, once its results have filled the output.
type Cursor = [Place; 2];

/// A timer's namespace is its window's number, or 0 for a session, in bytes that sort as numbers do.
/// While a window is being given out, a [`Cursor`] follows.
fn timer(time: Timestamp, key: Key<'_>, number: i64) -> Timer {
    Timer::new(time, key, &sortable(number))
}

fn read_timer(timer: &Timer) -> Option<(i64, Option<Cursor>)> {
    let (number, rest) = split(&timer.namespace).ok()?;
    let (outer, inner) = rest.split_at(rest.len() / 2);
    let cursor = Place::from_bytes(outer).zip(Place::from_bytes(inner)).map(Cursor::from);
    Some((number, cursor))
}

pub struct WindowJoin {
    sides: Sides,
    windows: Windows,
    record: Vec<u8>,
    bounds_text: Vec<u8>,
}

impl WindowJoin {
    pub fn new(sides: Sides, windows: Windows) -> Self {
        Self { sides, windows, record: Vec::new(), bounds_text: Vec::new() }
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
        let state = &mut KeyState::new(cx.state, key);
        let start = Place::first_at(window.start);
        let last = window.end - 1;
        let (side, has_matches) = match self.firsts(state, window.start..window.end)? {
            [Some(_), Some(_)] => (0, true),
            [Some(_), None] if self.sides.is_outer[0] => (0, false),
            [None, Some(_)] if self.sides.is_outer[1] => (1, false),
            _ => return Ok(None),
        };
        self.write_bounds(window);
        cx.out.cause.origin = window.origin(self.windows.grid());
        let [mut outer, mut inner] = cursor.unwrap_or([start; 2]);
        loop {
            let mut found = None;
            Buffer::new(self.sides.tables[side]).scan(state, outer, last, |place, record| {
                record.clone_into(&mut self.record);
                found = Some(place);
                false
            })?;
            let Some(place) = found else { return Ok(None) };
            let mut resume = None;
            let mut pair = |at: Place, other: Option<&[u8]>| {
                if cx.out.is_full() {
                    resume = Some([place, at]);
                    return false;
                }
                cx.out.emit_with(cx.out.cause, |out| {
                    write_pair(side, &self.record, other, &self.bounds_text, out)
                });
                true
            };
            if has_matches {
                Buffer::new(self.sides.tables[1])
                    .scan(state, inner, last, |at, other| pair(at, Some(other)))?;
            } else {
                pair(start, None);
            }
            if resume.is_some() {
                return Ok(resume);
            }
            outer = place.next();
            inner = start;
        }
    }

    /// A record with a null key is a session of its own, so that such records keep none open.
    fn emit_alone(&mut self, row: Row<'_>, session: Bounds, cx: &mut Context<'_>) {
        let side = usize::from(row.header.port);
        if session.end - 1 <= cx.now.event {
            cx.out.late(row);
        } else if self.sides.is_outer[side] {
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
        let is_null = self.sides.check(row)?;
        if is_null && let Windows::Session(Millis(gap)) = self.windows {
            self.emit_alone(row, Bounds { start: row.header.time, end: row.header.time + gap }, cx);
        } else if self.admit(row, cx)? {
            let buffer = Buffer::new(self.sides.tables[usize::from(row.header.port)]);
            buffer.add(&mut KeyState::new(cx.state, row.key), row.header.time, Stored::plain(row.value))?;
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
            cursor.iter().for_each(|place| again.namespace.extend_from_slice(place.bytes()));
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
