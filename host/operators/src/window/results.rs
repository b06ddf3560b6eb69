//! The rows that windows emit, and the retractions of a changelog.

use std::ops::Range;

use anyhow::{Error, Result};
use wasmill_core::batch::{Header, RowKind};
use wasmill_core::json::{self, key_parts};
use wasmill_core::key::Key;
use wasmill_core::operator::Context;
use wasmill_core::plan::MAIN;
use wasmill_core::state::Table;
use wasmill_core::time::{Millis, TimeDomain};
use wasmill_core::watermark::TimeRange;

use super::cells::RESULTS;
use super::grid::{Bounds, Grid};
use super::settings::{Kind, Settings};
use crate::key_state::{KeyState, join, sortable, split};

/// One window of one key.
pub struct Window<'a> {
    pub key: Key<'a>,
    /// A count window has none.
    pub bounds: Option<Bounds>,
    /// The numbers of the overflow areas that hold what did not go into its parts.
    pub overflows: Range<i64>,
}

/// Writes the fields of a key into a result.
pub struct KeyFields {
    /// `"name":` for each.
    labels: Vec<Vec<u8>>,
}

impl KeyFields {
    pub fn new(paths: &[String]) -> Self {
        Self { labels: paths.iter().map(|path| json::label(path)).collect() }
    }

    /// Starts an object with those of `key`, each followed by a comma.
    #[inline]
    fn begin(&self, key: &[u8], out: &mut Vec<u8>) {
        out.push(b'{');
        let mut labels = self.labels.iter();
        key_parts(key, labels.len(), |part| {
            out.extend_from_slice(labels.next().map_or(&[], |label| label));
            out.extend_from_slice(part);
            out.push(b',');
        });
    }

    /// Appends an object of those of `key` and of the members in `fields`.
    #[inline]
    pub fn write_with(&self, key: &[u8], fields: &[u8], out: &mut Vec<u8>) {
        self.begin(key, out);
        out.extend_from_slice(fields);
        close(out);
    }
}

/// Ends an object whose last member may be followed by a comma.
#[inline]
fn close(object: &mut Vec<u8>) {
    object.pop_if(|last| *last == b',');
    object.push(b'}');
}

/// Writes results.
pub struct Results {
    key_fields: KeyFields,
    marks_early: bool,
    /// Where a changelog keeps its latest results.
    changelog: Option<Table>,
    /// The output that has the changelog. If that is not the main one, both have each result.
    changelog_port: u16,
    /// Whether a window's result replaces those of all windows that start within it.
    windows_merge: bool,
    is_stamped: bool,
    grid: Option<Grid>,
    /// For sessions, the gap across which a record joins one.
    gap: Option<Millis>,
    /// Many keys fire the same window in a row, so the text of the last bounds is kept.
    bounds: (Option<Bounds>, Vec<u8>),
    /// The present result, without its closing brace.
    row: Vec<u8>,
}

impl Results {
    pub fn new(settings: &Settings, changelog_port: Option<u16>) -> Self {
        Self {
            key_fields: KeyFields::new(&settings.key),
            marks_early: settings.early.is_some(),
            changelog: changelog_port.map(|_| RESULTS.table()),
            changelog_port: changelog_port.unwrap_or(MAIN),
            windows_merge: matches!(settings.kind, Kind::Session(_)),
            is_stamped: settings.timing.domain == TimeDomain::Event,
            grid: settings.kind.grid().cloned(),
            gap: if let Kind::Session(gap) = &settings.kind {
                Some(gap.fixed.unwrap_or_default())
            } else {
                None
            },
            bounds: (None, Vec::new()),
            row: Vec::new(),
        }
    }

    /// The header of what a window with these bounds emits because of `cause`.
    pub fn header(&self, bounds: Option<Bounds>, cause: Header) -> Header {
        let Some(bounds) = bounds else { return cause };
        let time = if self.is_stamped { bounds.end - 1 } else { cause.time };
        Header { time, origin: bounds.origin(self.grid.as_ref()), kind: RowKind::Insert, ..cause }
    }

    /// The times at which a record would have changed the window with these bounds.
    #[inline]
    pub fn span(&self, Bounds { start, end }: Bounds) -> TimeRange {
        self.gap.map_or(TimeRange { start, end }, |gap| TimeRange { start: start - gap.0, end: end + 1 })
    }

    /// Starts a result with the key and the bounds, each followed by a comma.
    pub fn begin(&mut self, window: &Window<'_>, is_early: bool) {
        self.row.clear();
        self.key_fields.begin(window.key.bytes, &mut self.row);
        let (written, text) = &mut self.bounds;
        if let Some(bounds) = window.bounds.filter(|&bounds| Some(bounds) != *written) {
            *written = window.bounds;
            text.clear();
            bounds.write(text);
            text.push(b',');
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
        close(&mut self.row);
        if self.changelog.is_some() {
            self.retract(window, cx)?;
        }
        cx.out.batch.push(cx.out.cause, &self.row);
        if self.changelog_port != MAIN {
            cx.out.emit(self.changelog_port, &self.row);
        }
        let Some((table, bounds)) = self.changelog.zip(window.bounds) else { return Ok(()) };
        KeyState::new(cx.state, window.key).put(table, &sub_of(bounds), &self.row)
    }

    /// Retracts what a changelog has given for the window.
    pub fn retract(&self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        for (earlier, row) in self.take_earlier(window, cx)? {
            let header = self.header(Some(earlier), cx.out.cause);
            cx.out.batch.push(Header { kind: RowKind::Retract, port: self.changelog_port, ..header }, &row);
        }
        Ok(())
    }

    /// Makes a bad record of the result, as far as it has got. In a changelog no earlier one stands in for it.
    pub fn refuse(&mut self, window: &Window<'_>, cause: String, cx: &mut Context<'_>) -> Result<()> {
        self.retract(window, cx)?;
        close(&mut self.row);
        cx.out.bad(&self.row, cause);
        Ok(())
    }

    /// Lets the results of a window stand for good.
    pub fn forget(&self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        self.take_earlier(window, cx).map(drop)
    }

    /// Removes and returns the results that one of `window` replaces in a changelog.
    #[inline]
    fn take_earlier(&self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<Vec<(Bounds, Vec<u8>)>> {
        let mut earlier = Vec::new();
        let Some((table, bounds)) = self.changelog.zip(window.bounds) else { return Ok(earlier) };
        let state = &mut KeyState::new(cx.state, window.key);
        let until = if self.windows_merge { bounds.end } else { bounds.start + 1 };
        state.scan::<Error>(table, bounds.start..until, |start, rest, row| {
            let found = Bounds { start, end: split(rest)?.0 };
            if self.windows_merge || found == bounds {
                earlier.push((found, row.to_vec()));
            }
            Ok(true)
        })?;
        earlier.iter().try_for_each(|&(found, _)| state.delete(table, &sub_of(found)))?;
        Ok(earlier)
    }
}

fn sub_of(bounds: Bounds) -> impl std::ops::Deref<Target = [u8]> {
    join(bounds.start, &sortable(bounds.end))
}
