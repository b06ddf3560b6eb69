//! The tables of a window operator, in which a key's cells are told apart by a number.

use std::ops::{ControlFlow, Range};

use anyhow::{Error, Result};
use smallvec::SmallVec;
use wasmill_core::key::Key;
use wasmill_core::state::{State, Table, TableInfo};

use crate::aggregate::codec::damaged;

/// A table's name, and whether it can be scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named(pub &'static str, bool);

/// By window number, a whole tumbling or sliding window.
pub const WINDOWS: Named = Named("windows", false);
/// By start, a pane.
pub const PANES: Named = Named("panes", true);
/// By start, a pane merged with those after it up to the pivot.
pub const SUFFIXES: Named = Named("pane_suffixes", true);
/// A key's pivot, and the merged panes after it.
pub const PIVOTS: Named = Named("pane_pivots", false);
/// By start and level, a block of panes, merged.
pub const BLOCKS: Named = Named("pane_blocks", true);
/// A key's distinct counts over a range of its panes. Checkpoints store the name, so it cannot change.
pub const SLIDING_DISTINCT: Named = Named("census", false);
/// As in [`MEMBERS`] with overflow area 0, in how many of those panes a member is.
pub const SLIDING_DISTINCT_MEMBERS: Named = Named("census_members", false);
/// A key's latest session.
pub const SESSIONS: Named = Named("sessions", false);
/// By end, its other sessions.
pub const EARLIER_SESSIONS: Named = Named("earlier_sessions", true);
/// A key's number of records, and the pane that they are filling.
pub const COUNTS: Named = Named("counts", false);
/// By overflow area, set and member, the mask of a member of a large distinct set.
pub const MEMBERS: Named = Named("members", true);
/// By overflow area and arrival, a record that a window function will read.
pub const RECORDS: Named = Named("records", true);
/// The number that a key's next such record gets.
pub const ARRIVALS: Named = Named("arrivals", false);
/// By start and end, the result that a changelog last gave for a window.
pub const RESULTS: Named = Named("results", true);

/// The numbers of all cells.
pub const ALL: Range<i64> = i64::MIN..i64::MAX;

impl Named {
    pub fn table(self) -> Table {
        if self.1 { Table::ordered(self.0) } else { Table::point(self.0) }
    }

    pub fn info(self) -> TableInfo {
        TableInfo::new(self.0, "windows", Some(self.table()))
    }
}

/// Bytes that sort as the numbers do.
#[inline]
pub fn sortable(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

/// A `sub` made of a number and more bytes.
pub fn join(number: i64, rest: &[u8]) -> SmallVec<[u8; 32]> {
    let mut sub = SmallVec::from_slice(&sortable(number));
    sub.extend_from_slice(rest);
    sub
}

/// Undoes [`join`].
#[inline]
pub fn split(sub: &[u8]) -> Result<(i64, &[u8])> {
    let (number, rest) = sub.split_first_chunk().ok_or_else(damaged)?;
    Ok((i64::from_be_bytes(*number) ^ i64::MIN, rest))
}

/// Visits the number, the rest of the `sub` and the value of a key's cells, from the `sub` `from` to
/// before the number `until`, for as long as `visit` returns true.
pub fn scan<E: From<Error>>(
    state: &mut dyn State,
    (table, key): (Table, Key<'_>),
    (from, until): (&[u8], i64),
    mut visit: impl FnMut(i64, &[u8], &[u8]) -> Result<bool, E>,
) -> Result<(), E> {
    let mut outcome = Ok(true);
    state.scan(table.cell(key, from), &mut |sub, stored| {
        outcome = match split(sub) {
            Ok((number, rest)) if number < until => visit(number, rest, stored.value),
            beyond => beyond.map(|_| false).map_err(E::from),
        };
        if matches!(outcome, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome.map(drop)
}

/// The lowest of `numbers` that the key has a cell for.
pub fn first(state: &mut dyn State, table: Table, key: Key<'_>, numbers: Range<i64>) -> Result<Option<i64>> {
    let mut first = None;
    scan::<Error>(state, (table, key), (&sortable(numbers.start), numbers.end), |number, _, _| {
        first = Some(number);
        Ok(false)
    })?;
    Ok(first)
}

/// Deletes a key's cells that have one of `numbers`.
pub fn delete_range(state: &mut dyn State, table: Table, key: Key<'_>, numbers: Range<i64>) -> Result<()> {
    const PAGE: usize = 256;
    let mut from = join(numbers.start, &[]);
    loop {
        let mut page = SmallVec::<[_; 2]>::new();
        scan::<Error>(state, (table, key), (&from, numbers.end), |number, rest, _| {
            page.push(join(number, rest));
            Ok(page.len() < PAGE)
        })?;
        page.iter().try_for_each(|sub| state.delete(table.cell(key, sub)))?;
        if page.len() < PAGE {
            return Ok(());
        }
        from = page.swap_remove(PAGE - 1);
    }
}
