//! A split made of files, which are read one after another and, if followed, again and again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Files;
use super::entry::{Entry, Standing};
use super::tracking::Tracker;
use crate::batch::Batch;
use crate::format::read::{Format, Step};
use crate::log::excerpt;
use crate::source::{Extent, Remaining, Split, SplitContext};

/// The form of a position.
const VERSION: u8 = 1;
/// How often followed files are looked at, unless there are too many for that.
const POLL: Duration = Duration::from_millis(100);
/// A file that has a successor is taken to be complete when it has been left alone for this long.
const SETTLED: Duration = Duration::from_secs(5);

pub struct Sequence {
    tracker: Tracker,
    /// The entry whose turn it is.
    turn: usize,
    /// Whether that entry's last line is taken as it is.
    settled: bool,
    next_scan: Instant,
}

impl Sequence {
    pub fn new(files: Arc<Files>, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Self> {
        let entries = match position {
            None => Vec::new(),
            Some(position) => position
                .strip_prefix(&[VERSION])
                .and_then(|stored| postcard::from_bytes::<Vec<_>>(stored).ok())
                .map(|stored| stored.into_iter().map(Entry::restored).collect())
                .with_context(|| {
                    format!("the stored position of {split} is not that of a file in this release")
                })?,
        };
        let mut tracker = Tracker { files, split: split.to_owned(), cx: cx.clone(), entries };
        tracker.scan(true)?;
        Ok(Self { tracker, turn: 0, settled: false, next_scan: Instant::now() })
    }

    fn scan(&mut self) -> Result<()> {
        let start = Instant::now();
        self.tracker.scan(false)?;
        (self.turn, self.settled) = (0, false);
        self.next_scan = start + POLL.max(start.elapsed() * 20);
        Ok(())
    }

    /// Opens the file whose turn it is, and returns whether it is the one that was expected.
    fn open(&mut self) -> Result<bool> {
        let entry = &self.tracker.entries[self.turn];
        if entry.open.is_some() {
            return Ok(true);
        }
        let open = self.tracker.resume(entry, &entry.name)?;
        let Some(now) = self.tracker.stamp(&entry.name)?.filter(|now| now.id == entry.stamp.id) else {
            return Ok(false);
        };
        let entry = &mut self.tracker.entries[self.turn];
        match open {
            Some(_) => (entry.open, entry.stamp, entry.standing) = (open, now, Standing::Known),
            None => entry.standing = Standing::Rewritten,
        }
        Ok(entry.open.is_some())
    }

    /// Whether the unfinished last line of the file whose turn it is will stay as it is.
    fn has_settled(&self) -> Result<bool> {
        let (entry, later) = (&self.tracker.entries[self.turn], &self.tracker.entries[self.turn + 1..]);
        let is_superseded = entry.rotated_from.is_some()
            // JSON shows by itself whether it is complete.
            || (!later.is_empty() && self.tracker.files.format_of(entry.first_name())? != Format::Json);
        Ok(is_superseded && entry.stamp.age() >= SETTLED)
    }

    /// Reads from the file whose turn it is, and ends its turn when it has nothing more.
    fn read_file(&mut self, batch: &mut Batch, max_rows: usize) -> Result<()> {
        let is_last = self.turn + 1 == self.tracker.entries.len();
        let entry = &mut self.tracker.entries[self.turn];
        let Some((handle, reader)) = entry.open.as_deref_mut() else { return Ok(()) };
        let place = *entry.place.get_or_insert_with(|| self.tracker.cx.places.add(&entry.name));
        reader.set_name(&entry.name, place);
        // A followed file that runs dry in this read has given all that it holds now.
        let stamp = if self.tracker.files.follow { handle.stamp()? } else { entry.stamp };
        let step = reader
            .read(batch, max_rows, self.settled)
            .with_context(|| format!("cannot read {}", excerpt(entry.name.as_bytes())))?;
        if step == Step::More {
            return Ok(());
        }
        if handle.is_rewritten() {
            entry.close();
            entry.standing = Standing::Rewritten;
            return self.scan();
        }
        (entry.stamp, entry.drained) = (stamp, step == Step::End || !reader.is_in_record());
        if step == Step::End || is_quiet(entry, is_last) {
            entry.close();
        }
        self.settled = !entry.drained && !self.settled && self.has_settled()?;
        self.turn += usize::from(!self.settled);
        Ok(())
    }
}

/// Whether a followed file is open for no reason. The last one is likely to grow however long it
/// has rested, and while it is open it can be read to its end wherever it is moved.
fn is_quiet(entry: &Entry, is_last: bool) -> bool {
    let Some((_, reader)) = entry.open.as_deref() else { return false };
    let may_grow = is_last && entry.standing != Standing::Gone && !reader.is_compressed();
    entry.drained && !may_grow && entry.stamp.age() >= SETTLED
}

impl Split for Sequence {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let entries = &self.tracker.entries;
        self.turn += entries[self.turn..].iter().take_while(|entry| entry.drained).count();
        if self.turn < entries.len() {
            if self.open()? {
                self.read_file(batch, max_rows)?
            } else {
                self.scan()?
            }
            return Ok(Remaining::More);
        }
        if !self.tracker.files.follow {
            return Ok(Remaining::End);
        }
        let wait = self.next_scan.saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            return Ok(Remaining::Later(Some(wait)));
        }
        for (from_end, entry) in self.tracker.entries.iter_mut().rev().enumerate() {
            if is_quiet(entry, from_end == 0) {
                entry.close();
            }
        }
        self.scan()?;
        self.read(batch, max_rows)
    }

    fn extent(&self) -> Option<Extent> {
        let sum = |size: fn(&Entry) -> u64| self.tracker.entries.iter().map(size).sum();
        (!self.tracker.files.follow)
            .then(|| Extent { done: sum(Entry::done), total: sum(|entry| entry.stamp.len) })
    }

    fn position(&self) -> Result<Vec<u8>> {
        let started = self.tracker.entries.iter().filter(|entry| entry.standing != Standing::Listed);
        let started: Vec<_> = started.map(Entry::stored).collect();
        Ok(postcard::to_extend(&started, vec![VERSION])?)
    }
}
