//! A split made of files. They are merged by time if the source has one, and otherwise read one after another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use wasmill_core::batch::{Batch, Header, Origin, Row};
use wasmill_core::error::Mark;
use wasmill_core::message::excerpt;
use wasmill_core::plan::MAIN;
use wasmill_core::source::{Extent, Places, Remaining, Split, SplitContext, Undecoded};
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};
use wasmill_core::warn;
use wasmill_core::watermark::RecordTimes;
use wasmill_formats::Content;
use wasmill_formats::read::Step;

use super::catalog::{Catalog, Group};
use super::entry::{Entry, FileStatus, Waiting};
use super::files::Files;
use super::reader::{Reader, Request};

/// One call reads from so many files at most.
const MOST_READS: usize = 64;
/// A merge reads so many rows of a file to learn when it starts.
const FIRST_ROWS: usize = 4;
/// After that it shares so many rows out among the files that are open, within these bounds for each.
const MERGED_ROWS: usize = 16 << 10;
const ROWS_PER_FILE: (usize, usize) = (256, 1024);

pub struct Sequence {
    catalog: Arc<Catalog>,
    group: Arc<Mutex<Group>>,
    places: Arc<Places>,
    times: Option<RecordTimes>,
    /// The entries that may have records, each with the time of its next one. That is `NO_TIME` until the record
    /// has been read, and where there is no merge.
    queue: BinaryHeap<Reverse<(Timestamp, usize)>>,
    extent: Extent,
    /// Whether the read at hand may leave its text undecoded, and that text.
    defers: bool,
    undecoded: Option<Undecoded>,
    /// Whether its files are read again for a rebuild, each up to its `end`.
    pub is_replay: bool,
}

impl Sequence {
    pub fn new(catalog: Arc<Catalog>, split: &str, cx: &SplitContext) -> Self {
        Self {
            group: catalog.group(split),
            places: catalog.places.get_or_init(|| cx.places.clone()).clone(),
            catalog,
            times: cx.times.clone(),
            queue: BinaryHeap::new(),
            extent: Extent::default(),
            defers: false,
            undecoded: None,
            is_replay: false,
        }
    }

    /// A second reader of a split, from where it is, that leaves no trace.
    pub fn preview(catalog: &Catalog, split: &str, cx: &SplitContext) -> Self {
        let entries = catalog.group(split).lock().entries.iter().map(Entry::fork).collect();
        let cx = SplitContext { places: Arc::default(), ..cx.clone() };
        Self::new(Arc::new(Catalog::new(catalog.files.clone(), entries)), split, &cx)
    }

    fn enqueue(&mut self, entries: &[Entry], index: usize) {
        let entry = &entries[index];
        if !entry.is_finished() {
            self.queue.push(Reverse((entry.waiting.first().map_or(NO_TIME, |row| row.header.time), index)));
        }
    }

    /// Adds the next records to `batch`. Returns false if a file is not the one that was expected.
    fn advance(&mut self, entries: &mut [Entry], batch: &mut Batch, max_rows: usize) -> Result<bool> {
        let mut reads = 0;
        while reads < MOST_READS
            && !batch.is_full(max_rows)
            && let Some(Reverse((_, index))) = self.queue.pop()
        {
            let next = self.queue.peek().map(|next| next.0);
            let done = entries[index].handed_on();
            let step = if entries[index].waiting.first().is_some() {
                self.hand_on(&mut entries[index], batch, max_rows, |time| {
                    next.is_none_or(|next| (time, index) < next)
                });
                Some(Step::More)
            } else if self.times.is_some() && next.is_some() {
                reads += 1;
                self.read_ahead(entries, index, batch)?
            } else {
                reads = MOST_READS;
                // Rows that were scanned and rows that were not go in separate batches.
                if batch.is_empty() {
                    let offset = entries[index].progress().offset();
                    let step = self.read_file(entries, index, (batch, max_rows), self.defers)?;
                    if entries[index].progress().offset() != offset {
                        entries[index].latest = END_OF_TIME;
                    }
                    step
                } else {
                    Some(Step::More)
                }
            };
            self.extent.done = (self.extent.done + entries[index].handed_on()).saturating_sub(done);
            let Some(step) = step else { return Ok(false) };
            if step == Step::More || entries[index].waiting.first().is_some() {
                self.enqueue(entries, index);
            }
        }
        Ok(true)
    }

    /// Moves an entry's waiting records to `batch`, for as long as `is_next` holds for their times.
    #[inline]
    fn hand_on(
        &mut self,
        entry: &mut Entry,
        batch: &mut Batch,
        max_rows: usize,
        is_next: impl Fn(Timestamp) -> bool,
    ) {
        let place = self.place(entry);
        // A checkpoint keeps only the text of records that wait.
        if let Some(times) = self.times.as_mut().filter(|_| !entry.waiting.batch.is_scanned()) {
            times.scanner.scan_batch(&mut entry.waiting.batch, MAIN);
        }
        let push = if self.times.is_some() { Batch::push_scanned } else { Batch::push_row };
        while let Some(row) =
            entry.waiting.first().filter(|row| is_next(row.header.time) && !batch.is_full(max_rows))
        {
            let header = Header { origin: Origin { place, ..row.header.origin }, ..*row.header };
            push(batch, Row { header: &header, ..row });
            entry.waiting.next += 1;
        }
        if entry.is_finished() {
            entry.waiting = Waiting::default();
        }
    }

    /// Reads records of a file that are to wait for their turn. Its bad records go to `batch` at once.
    fn read_ahead(&mut self, entries: &mut [Entry], index: usize, batch: &mut Batch) -> Result<Option<Step>> {
        let is_first = entries[index].progress().offset() == 0;
        let share = MERGED_ROWS / self.catalog.files.open.count().max(1);
        let rows = if is_first { FIRST_ROWS } else { share.clamp(ROWS_PER_FILE.0, ROWS_PER_FILE.1) };
        let mut ahead = std::mem::take(&mut entries[index].waiting).batch;
        ahead.clear();
        let step = self.read_file(entries, index, (&mut ahead, rows), false)?;
        let entry = &mut entries[index];
        if let Some(times) = &mut self.times {
            times.read(&mut ahead, &mut entry.local_times, jiff::Timestamp::now().as_millisecond());
        }
        entry.latest = ahead.headers().iter().map(|header| header.time).fold(entry.latest, Timestamp::max);
        batch.bad.append(&mut ahead.bad);
        entry.waiting = Waiting { batch: ahead, next: 0 };
        // A compressed file is opened again by unpacking all that was read of it.
        let can_seek = entry.progress().is_plain() || self.catalog.files.is_parquet(entry.first_name());
        let is_cheap = can_seek && !entry.is_gone();
        let waits_long = is_first && self.queue.len() > MOST_READS && !entry.is_gone();
        if waits_long || (is_cheap && self.catalog.files.open.are_many()) {
            entry.close();
        }
        Ok(step)
    }

    fn place(&self, entry: &mut Entry) -> u32 {
        *entry.place.get_or_insert_with(|| self.places.add(&entry.name))
    }

    /// Reads from one file, unless it is not the one that was expected.
    fn read_file(
        &mut self,
        entries: &mut [Entry],
        index: usize,
        (batch, max_rows): (&mut Batch, usize),
        defers: bool,
    ) -> Result<Option<Step>> {
        let files = &*self.catalog.files;
        let is_last = index + 1 == entries.len();
        let entry = &mut entries[index];
        if entry.open.is_none() && !open(files, entry)? {
            return Ok(None);
        }
        let place = self.place(entry);
        let format = files.format_of(entry.first_name())?;
        // JSON shows by itself whether it is complete.
        let is_superseded = entry.rotated_from.is_some() || (!is_last && format.content != Content::Json);
        let Some(open) = entry.open.as_deref_mut() else { return Ok(None) };
        // A followed file that runs dry in this read has given all that it holds now.
        let stamp = if files.follow { open.stamp()? } else { entry.stamp };
        let constants = if format.is_parquet() { Vec::new() } else { files.constants(&entry.name, format) };
        let is_complete = files.follow && is_superseded && stamp.has_settled();
        let request =
            Request { name: &entry.name, place, max_rows, defers, is_complete, constants: &constants };
        let name = || excerpt(entry.name.as_bytes());
        if let Some(end) = &mut entry.end {
            let reached =
                end.read(open, batch, &request).with_context(|| format!("cannot read {}", name()))?;
            return Ok(Some(reached.apply_to(entry)));
        }
        let step;
        (step, self.undecoded) =
            open.read(batch, &request).with_context(|| format!("cannot read {}", name()))?;
        let is_unfinished = matches!(open.reader, Reader::Unfinished(_));
        if is_unfinished
            && stamp.len > 0
            && stamp.has_settled()
            && !std::mem::replace(&mut entry.was_warned_of, true)
        {
            warn!(
                "{} has no footer, so it is cut short or is still being written; it is read once it has one",
                name()
            );
        }
        if step != Step::More {
            if open.handle.is_rewritten() {
                entry.close();
                entry.status = FileStatus::Rewritten;
                return Ok(None);
            }
            entry.drained = step == Step::End || !open.is_in_record();
            entry.stamp = stamp;
            if step == Step::End || is_unfinished || entry.is_quiet(is_last, &files.open) {
                entry.close();
            }
        }
        Ok(Some(step))
    }
}

/// Opens an entry's file, and returns whether it is the one that was expected.
fn open(files: &Files, entry: &mut Entry) -> Result<bool> {
    let open = files.resume(entry, &entry.name)?;
    let now = open.as_ref().map_or_else(|| files.stamp(&entry.name), |open| Ok(Some(open.opened)))?;
    let Some(now) = now.filter(|now| now.id == entry.stamp.id) else {
        return Ok(false);
    };
    entry.status = if open.is_some() { FileStatus::Known } else { FileStatus::Rewritten };
    if open.is_some() {
        entry.stamp = now;
    }
    entry.open = open;
    Ok(entry.open.is_some())
}

impl Split for Sequence {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let follows = self.catalog.files.follow && !self.is_replay;
        let wait = if follows { self.catalog.poll()? } else { Duration::ZERO };
        let shared = self.group.clone();
        let mut group = shared.lock();
        if std::mem::take(&mut group.was_scanned) {
            self.queue.clear();
            (0..group.entries.len()).for_each(|index| self.enqueue(&group.entries, index));
            let sum = |size: fn(&Entry) -> u64| group.entries.iter().map(size).sum();
            self.extent =
                Extent { done: sum(Entry::handed_on), total: sum(|entry| entry.stamp.len), ..self.extent };
        }
        if self.queue.is_empty() {
            return Ok(match follows {
                false => Remaining::End,
                true if self.catalog.files.any_order && group.entries.is_empty() => Remaining::Gone,
                true => Remaining::Later(Some(wait)),
            });
        }
        let is_as_expected = self.advance(&mut group.entries, batch, max_rows)?;
        drop(group);
        if !is_as_expected && self.is_replay {
            return Err(anyhow!("a file was moved or changed while it was being read again")).retryable();
        } else if !is_as_expected {
            self.catalog.rescan()?;
        }
        Ok(Remaining::More)
    }

    fn read_undecoded(
        &mut self,
        batch: &mut Batch,
        max_rows: usize,
    ) -> Result<(Remaining, Option<Undecoded>)> {
        self.defers = true;
        let remaining = self.read(batch, max_rows);
        self.defers = false;
        Ok((remaining?, self.undecoded.take()))
    }

    fn extent(&self) -> Option<Extent> {
        Some(Extent { grows: self.catalog.files.follow && !self.is_replay, ..self.extent })
    }

    fn position(&self) -> Result<Vec<u8>> {
        self.catalog.position(&self.group.lock().entries)
    }
}
