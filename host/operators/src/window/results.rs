//! The rows that windows emit, and the retractions of a changelog.

use std::ops::Range;

use anyhow::{Error, Result};
use wasmill_core::batch::{Header, RowKind};
use wasmill_core::json::{self, key_parts};
use wasmill_core::key::Key;
use wasmill_core::operator::Context;
use wasmill_core::state::{Stored, Table};
use wasmill_core::time::{TimeDomain, write_rfc3339};

use super::cells::{self, RESULTS, join, sortable, split};
use super::grid::{Bounds, Grid};
use super::settings::{Kind, Settings};

/// One window of one key.
pub struct Window<'a> {
    pub key: Key<'a>,
    /// A count window has none.
    pub bounds: Option<Bounds>,
    /// The numbers of the overflow areas that hold what did not go into its parts.
    pub overflows: Range<i64>,
}

/// Writes results.
pub struct Results {
    /// `"name":` for each field of the key.
    key_labels: Vec<Vec<u8>>,
    marks_early: bool,
    /// Where a changelog keeps its latest results.
    changelog: Option<Table>,
    /// Whether a window's result replaces those of all windows that start within it.
    windows_merge: bool,
    is_stamped: bool,
    grid: Option<Grid>,
    /// Many keys fire the same window in a row, so the text of the last bounds is kept.
    bounds: (Option<Bounds>, Vec<u8>),
    /// The present result, without its closing brace.
    row: Vec<u8>,
}

impl Results {
    pub fn new(settings: &Settings) -> Self {
        Self {
            key_labels: settings.key.iter().map(|name| json::label(name)).collect(),
            marks_early: settings.early.is_some(),
            changelog: settings.changelog.then(|| RESULTS.table()),
            windows_merge: matches!(settings.kind, Kind::Session(_)),
            is_stamped: settings.timing.domain == TimeDomain::Event,
            grid: settings.kind.grid().cloned(),
            bounds: (None, Vec::new()),
            row: Vec::new(),
        }
    }

    /// The header of what a window with these bounds emits because of `cause`.
    pub fn header(&self, bounds: Option<Bounds>, cause: Header) -> Header {
        let Some(bounds) = bounds else { return cause };
        let time = if self.is_stamped { bounds.end - 1 } else { cause.time };
        Header { time, origin: bounds.origin(self.grid.as_ref()), ..cause }
    }

    /// Starts a result with the key and the bounds, each followed by a comma.
    pub fn begin(&mut self, window: &Window<'_>, is_early: bool) {
        self.row.clear();
        self.row.push(b'{');
        let mut labels = self.key_labels.iter();
        key_parts(window.key.bytes, labels.len(), |part| {
            self.row.extend_from_slice(labels.next().map_or(&[], |label| label));
            self.row.extend_from_slice(part);
            self.row.push(b',');
        });
        let (written, text) = &mut self.bounds;
        if let Some(Bounds { start, end }) = window.bounds.filter(|&bounds| Some(bounds) != *written) {
            *written = window.bounds;
            text.clear();
            text.extend_from_slice(b"\"window_start\":\"");
            write_rfc3339(start, text);
            text.extend_from_slice(b"\",\"window_end\":\"");
            write_rfc3339(end, text);
            text.extend_from_slice(b"\",");
        }
        self.row.extend_from_slice(text);
        if self.marks_early {
            self.row.extend_from_slice(if is_early { b"\"early\":true," } else { b"\"early\":false," });
        }
    }

    /// The result so far, for its fields to be appended.
    pub fn fields(&mut self) -> &mut Vec<u8> {
        &mut self.row
    }

    /// Emits the result. In a changelog, what it replaces is retracted first.
    pub fn emit(&mut self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        self.row.pop_if(|last| *last == b',');
        self.row.push(b'}');
        let Some((table, bounds)) = self.changelog.zip(window.bounds) else {
            emit(cx.out.cause, &self.row, cx);
            return Ok(());
        };
        self.retract(window, cx)?;
        emit(cx.out.cause, &self.row, cx);
        cx.state.put(table.cell(window.key, &sub_of(bounds)), Stored::plain(&self.row))
    }

    fn retract(&self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        let Some((table, bounds)) = self.changelog.zip(window.bounds) else { return Ok(()) };
        for (earlier, row) in self.take_earlier(table, window.key, bounds, cx)? {
            let header = Header { kind: RowKind::Retract, ..self.header(Some(earlier), cx.out.cause) };
            emit(header, &row, cx);
        }
        Ok(())
    }

    /// Makes a bad record of the result, as far as it has got. In a changelog no earlier one stands in for it.
    pub fn refuse(&mut self, window: &Window<'_>, cause: String, cx: &mut Context<'_>) -> Result<()> {
        self.retract(window, cx)?;
        self.row.pop_if(|last| *last == b',');
        self.row.push(b'}');
        cx.out.bad(&self.row, cause);
        Ok(())
    }

    /// Lets the results of a window stand for good.
    pub fn forget(&self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        let Some((table, bounds)) = self.changelog.zip(window.bounds) else { return Ok(()) };
        self.take_earlier(table, window.key, bounds, cx).map(drop)
    }

    /// Removes and returns the results that one for `bounds` replaces.
    fn take_earlier(
        &self,
        table: Table,
        key: Key<'_>,
        bounds: Bounds,
        cx: &mut Context<'_>,
    ) -> Result<Vec<(Bounds, Vec<u8>)>> {
        let mut earlier = Vec::new();
        let until = if self.windows_merge { bounds.end } else { bounds.start + 1 };
        cells::scan::<Error>(
            &mut **cx.state,
            (table, key),
            (&sortable(bounds.start), until),
            |start, rest, row| {
                let found = Bounds { start, end: split(rest)?.0 };
                if self.windows_merge || found == bounds {
                    earlier.push((found, row.to_vec()));
                }
                Ok(true)
            },
        )?;
        earlier.iter().try_for_each(|&(found, _)| cx.state.delete(table.cell(key, &sub_of(found))))?;
        Ok(earlier)
    }
}

fn sub_of(bounds: Bounds) -> impl std::ops::Deref<Target = [u8]> {
    join(bounds.start, &sortable(bounds.end))
}

#[inline]
fn emit(header: Header, row: &[u8], cx: &mut Context<'_>) {
    cx.out.emit_with(header, |out| out.extend_from_slice(row));
}
