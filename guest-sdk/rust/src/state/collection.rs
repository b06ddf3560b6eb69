//! What a call knows of the maps or lists of one state: what it has read ahead, and its own writes on top.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::log::Log;
use super::{Cache, Handle};
use crate::bytes::{append, are_equal, bytes_at};
use crate::column::Column;
use crate::context::Context;
use crate::error::Result;
use crate::wire::{Commands, Failure, Page, code};

/// About the most that is kept of pages, and of entries that were read singly.
const MOST_KEPT_BYTES: usize = 1 << 20;
/// With more writes than this to lay over its pages, a map or list is read again.
const MOST_OVERLAID: usize = 32;
/// Pages grow from a small one, since many loops want only the first few items.
const FIRST_PAGE: u32 = 32;
const LARGEST_PAGE: u32 = 256;

pub(crate) struct Collection {
    pub handle: Handle,
    held: RefCell<Held>,
}

#[derive(Default)]
struct Held {
    writes: Log,
    /// How many bytes of `writes` the host has applied.
    applied: usize,
    /// The map key that is being looked up.
    key: Vec<u8>,
    ahead: Ahead,
    /// The entries that the host could not read ahead, as the commands that would make them so.
    reads: Log,
    /// By slot, the maps or lists that came whole.
    wholes: Vec<Option<Rows>>,
    whole_bytes: usize,
}

/// A map entry for each event from `first` on.
#[derive(Default)]
struct Ahead {
    first: u32,
    keys: Column,
    values: Column,
}

/// Some rows of a page, which shows the writes that lie before `as_of`.
#[derive(Clone)]
struct Rows {
    page: Rc<Page>,
    range: Range<usize>,
    as_of: usize,
}

impl Collection {
    pub fn new(handle: Handle) -> Rc<Self> {
        Rc::new(Self { handle, held: RefCell::default() })
    }

    /// Gives a command whose parts write themselves.
    #[inline(always)]
    pub fn write(
        &self,
        cx: &Context,
        code: u16,
        a: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
        b: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
    ) -> Result {
        let slot = self.handle.slot_to_write(cx);
        let writes = &mut self.held.borrow_mut().writes;
        let offset = writes.commands.0.len();
        writes
            .commands
            .push((code, self.handle.id, cx.index), a, b)
            .map_err(|it| self.handle.unwritable(it))?;
        writes.note(slot, offset);
        Ok(())
    }

    pub fn clear(&self, cx: &Context) {
        let slot = self.handle.slot_to_write(cx);
        let writes = &mut self.held.borrow_mut().writes;
        writes.commands.push_bytes((code::CLEAR, self.handle.id, cx.index), &[]);
        writes.note_clear(slot);
    }

    /// Visits the packed value under the map key that `encode` writes.
    #[inline(always)]
    pub fn with_entry<R>(
        &self,
        cx: &Context,
        encode: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
        visit: impl FnOnce(Option<&[u8]>) -> Result<R>,
    ) -> Result<R> {
        let slot = self.handle.slot(cx);
        let Held { writes, key, ahead, reads, .. } = &mut *self.held.borrow_mut();
        key.clear();
        encode(key).map_err(|error| self.handle.unwritable(error))?;
        let row = cx.index.wrapping_sub(ahead.first) as usize;
        visit(match writes.find(slot, key) {
            Some(value) => value,
            None if row < ahead.keys.len() && ahead.keys.bytes(row).is_some_and(|it| are_equal(it, key)) => {
                ahead.values.bytes(row)
            }
            None => self.read_entry(cx, key, ahead, reads),
        })
    }

    fn read_entry<'h>(
        &self,
        cx: &Context,
        key: &[u8],
        ahead: &'h mut Ahead,
        reads: &'h mut Log,
    ) -> Option<&'h [u8]> {
        let slot = self.handle.slot(cx);
        if reads.find(slot, key).is_some() {
            return reads.find(slot, key)?;
        }
        let (keys, values) = cx.call.host.read_entries(self.handle.id, cx.index, key);
        if values.len() > 1 {
            *ahead = Ahead { first: cx.index, keys, values };
            return ahead.values.bytes(0);
        }
        if reads.commands.0.len() > MOST_KEPT_BYTES {
            reads.reset();
        }
        let offset = reads.commands.0.len();
        let value = values.bytes(0);
        let code = if value.is_some() { code::MAP_SET } else { code::MAP_REMOVE };
        let copy = |bytes| {
            move |out: &mut Vec<u8>| {
                append(out, bytes);
                Ok::<_, std::convert::Infallible>(())
            }
        };
        let Ok(()) = reads.commands.push((code, 0, 0), copy(key), copy(value.unwrap_or_default()));
        reads.note(slot, offset);
        value.map(|_| reads.commands.at(offset).b)
    }

    /// A reader of the event's list, or of its map from the key `start` on.
    pub(super) fn scan<'s, 'c, 'a>(&'s self, cx: &'c Context<'a>, start: Vec<u8>) -> Scan<'s, 'c, 'a> {
        Scan { collection: self, cx, rows: None, next: Some(start), limit: 0, writes: Vec::new() }
    }
}

impl Held {
    /// Reads a page, and keeps the maps or lists that it holds whole.
    fn read_page(&mut self, handle: &Handle, cx: &Context, start: &[u8], limit: u32) -> Rows {
        let page = Rc::new(cx.call.host.read_page(handle.id, cx.index, start, limit));
        let rows = |range| Rows { page: page.clone(), range, as_of: self.applied };
        let group = |bytes: &[u8; 8]| [0, 4].map(|at| u32::from_le_bytes(bytes_at(bytes, at)) as usize);
        let groups = page.groups.as_chunks().0;
        if start.is_empty() && page.next.is_none() {
            if self.whole_bytes > MOST_KEPT_BYTES {
                self.wholes.clear();
                self.whole_bytes = 0;
            }
            self.whole_bytes += page.keys.data.len() + page.values.data.len();
            self.wholes.resize(cx.call.slots().max(1), None);
            let mut end = 0;
            for [slot, count] in groups.iter().map(group) {
                end += count;
                self.wholes[if handle.kind.is_keyed() { slot } else { 0 }] = Some(rows(end - count..end));
            }
        }
        rows(0..group(&groups[0])[1])
    }
}

/// Goes through a map or list, as the call's writes up to its first step have left it.
pub(super) struct Scan<'s, 'c, 'a> {
    collection: &'s Collection,
    cx: &'c Context<'a>,
    /// What is left of the current page, and the `start` of the next.
    rows: Option<Rows>,
    next: Option<Vec<u8>>,
    /// The size of the last page, or 0 before the first step.
    limit: u32,
    /// The offsets of the writes that the pages do not show, the next last.
    writes: Vec<usize>,
}

impl Scan<'_, '_, '_> {
    fn begin(&mut self, held: &mut Held) {
        let handle = &self.collection.handle;
        let slot = handle.slot(self.cx);
        let start = self.next.take().unwrap_or_default();
        self.limit = FIRST_PAGE;
        self.rows = held.wholes.get(slot as usize).cloned().flatten();
        let mut as_of = self.rows.as_ref().map_or(held.applied, |rows| rows.as_of);
        self.writes.extend(held.writes.since(slot, as_of).take(MOST_OVERLAID + 1));
        if self.writes.len() > MOST_OVERLAID {
            self.cx.call.host.apply(&held.writes.commands.0[held.applied..]);
            held.applied = held.writes.commands.0.len();
            held.wholes.get_mut(slot as usize).map(Option::take);
            self.rows = None;
            self.writes.clear();
            as_of = held.applied;
        }
        if handle.is_map() {
            let key = |&offset: &usize| held.writes.commands.at(offset).a;
            self.writes.retain(|offset| *key(offset) >= *start);
            // The sort is stable, so the latest write of each key is the one to stay.
            self.writes.sort_by(|a, b| key(b).cmp(key(a)));
            self.writes.dedup_by(|a, b| key(a) == key(b));
        }
        match &mut self.rows {
            _ if held.writes.is_cleared_since(slot, as_of) => self.rows = None,
            Some(_) if start.is_empty() => {}
            Some(Rows { page, range, .. }) => {
                range.start += range.clone().take_while(|&row| page.keys.bytes(row) < Some(&start)).count();
            }
            None => self.turn_page(held, &start),
        }
    }

    fn turn_page(&mut self, held: &mut Held, start: &[u8]) {
        let rows = held.read_page(&self.collection.handle, self.cx, start, self.limit);
        self.next = rows.page.next.clone();
        // Another reader may have had them applied since the last page.
        self.writes.retain(|&offset| offset >= rows.as_of);
        self.rows = Some(rows);
        self.limit = LARGEST_PAGE.min(self.limit * 4);
    }

    /// Takes the first step, and says how many elements of a list are at hand.
    pub fn at_hand(&mut self) -> usize {
        self.begin(&mut self.collection.held.borrow_mut());
        self.rows.as_ref().map_or(0, |rows| rows.range.len()) + self.writes.len()
    }

    /// Visits the next map key and packed value. A list's element has an empty key.
    #[inline]
    pub fn next<R>(&mut self, visit: impl FnOnce(&[u8], &[u8]) -> R) -> Option<R> {
        let held = &mut *self.collection.held.borrow_mut();
        if self.limit == 0 {
            self.begin(held);
        }
        let is_map = self.collection.handle.is_map();
        loop {
            while self.rows.as_ref().is_some_and(|rows| rows.range.is_empty())
                && let Some(start) = self.next.take()
            {
                self.turn_page(held, &start);
            }
            let write = self.writes.last().map(|&offset| held.writes.commands.at(offset));
            if let Some(Rows { page, range, .. }) = self.rows.as_mut().filter(|rows| !rows.range.is_empty()) {
                let row = range.start;
                let key = if is_map { page.keys.bytes(row)? } else { &[] };
                match write.as_ref().filter(|write| is_map && write.a <= key) {
                    Some(write) => range.start += usize::from(write.a == key),
                    None => {
                        range.start += 1;
                        return Some(visit(key, page.values.bytes(row)?));
                    }
                }
            }
            let write = write?;
            self.writes.pop();
            match write.code {
                code::LIST_APPEND => return Some(visit(&[], write.a)),
                code::MAP_SET => return Some(visit(write.a, write.b)),
                _ => {}
            }
        }
    }
}

impl Cache for Collection {
    fn write(&self, commands: &mut Commands) -> Result<(), Failure> {
        let held = self.held.borrow();
        commands.0.extend_from_slice(&held.writes.commands.0[held.applied..]);
        Ok(())
    }

    fn forget(&self) {
        let held = &mut *self.held.borrow_mut();
        held.writes.reset();
        held.applied = 0;
        held.ahead = Ahead::default();
        held.reads.reset();
        held.wholes.clear();
        held.whole_bytes = 0;
    }
}
