//! Carries changes from the thread that talks to the server to the source's task. The queue between them is short, so
//! a job that is slow holds the server back, however large a table or a transaction is.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use anyhow::{Error, Result, anyhow, bail};
use wasmill_core::batch::{BadRecord, Batch, Header, Origin};
use wasmill_core::retry::Failure;
use wasmill_core::source::{Remaining, Split, SplitContext};
use wasmill_core::time::{NO_TIME, RECORD_TIMES, Timestamp, write_rfc3339};

use super::change::Change;
use super::layout::{Layout, next_label};
use super::pgoutput::Value;
use super::slot::Position;
use super::spec::Spec;

const PAGE_BYTES: usize = 256 << 10;
const QUEUED_PAGES: usize = 2;

/// One step of the source.
struct Entry {
    /// Its part of the page's text, which is empty if it has no change.
    record: Range<usize>,
    header: Header,
    bad: Option<Box<BadRecord>>,
    /// Where the source is after it.
    position: Option<Position>,
}

#[derive(Default)]
struct Page {
    text: Vec<u8>,
    entries: Vec<Entry>,
    /// Whether the server had no more to send.
    is_last: bool,
}

/// The thread's end.
pub struct Outlet {
    /// Where the source is after what has been added. There is none during a snapshot.
    pub position: Option<Position>,
    /// The time of the last commit, or zero.
    pub committed: Timestamp,
    /// The position that the task will get to with the entries so far, and whether it has been told that they are all.
    told: (Option<Position>, bool),
    page: Page,
    members: Vec<u8>,
    /// The number of each table in an [`Origin`].
    places: Vec<u32>,
    /// Starts the member for the commit time.
    time_label: Option<Vec<u8>>,
    /// The time of a change that has no row. If the task would look for it in a column, it is one that moves no watermark.
    time_of_no_row: Timestamp,
    pages: SyncSender<Result<Page>>,
    waker: Waker,
    is_closed: Arc<AtomicBool>,
}

/// The two ends, for a source that starts at `position`.
pub fn open(spec: &Spec, position: Option<Position>, cx: &SplitContext) -> (Outlet, Inlet) {
    let (sender, pages) = sync_channel(QUEUED_PAGES);
    let is_closed = Arc::<AtomicBool>::default();
    let time_field = cx.times.as_ref().and_then(|times| times.spec.field.as_ref()).map(|(path, _)| path);
    let is_column = time_field.is_some_and(|path| Some(path) != spec.metadata.time.as_ref());
    let outlet = Outlet {
        position,
        committed: 0,
        told: (position, false),
        page: Page::default(),
        members: Vec::new(),
        places: spec.places.iter().map(|place| cx.places.add_partition(&place.describe())).collect(),
        time_label: spec.metadata.time.as_deref().map(next_label),
        time_of_no_row: if is_column { *RECORD_TIMES.start() } else { NO_TIME },
        pages: sender,
        waker: cx.waker.clone(),
        is_closed: is_closed.clone(),
    };
    let (text, entries) = Default::default();
    (outlet, Inlet { pages, text, entries, is_last: false, position, is_closed })
}

fn ended() -> Failure {
    Failure::Fatal(anyhow!("the task has ended"))
}

impl Outlet {
    /// Fails once the task has ended.
    pub fn check_open(&self) -> Result<(), Failure> {
        if self.is_closed.load(Relaxed) { Err(ended()) } else { Ok(()) }
    }

    /// Adds a change that has no row.
    pub fn add(&mut self, table: usize, change: &Change) -> Result<(), Failure> {
        self.members.clear();
        let record = self.write(change)?;
        self.push(record, self.header(table, change), None)
    }

    /// Adds a change with the row of `tuple`. A row that is a bad record still ends the one that it replaces.
    pub fn add_row(
        &mut self,
        layout: &mut Layout,
        change: &Change,
        tuple: &[Value<'_>],
    ) -> Result<(), Failure> {
        self.members.clear();
        let (header, start) = (self.header(layout.table, change), self.page.text.len());
        let mut outcome = layout.write(tuple, &mut self.members);
        if outcome.is_ok() {
            let record = self.write(change)?;
            outcome = layout.check(&self.page.text[record]);
        }
        let Err(cause) = outcome else { return self.push(start..self.page.text.len(), header, None) };
        self.page.text.truncate(start);
        let shown = self.members.get(1..self.members.len().min(1 << 10)).unwrap_or_default();
        let bad = Some(Box::new(BadRecord { raw: [b"{", shown].concat(), origin: header.origin, cause }));
        self.members = Vec::new();
        let Change::Update { old, .. } = *change else { return self.push(start..start, header, bad) };
        let record = self.write(&Change::Delete(old))?;
        self.push(record, Header { time: self.time_of_no_row, ..header }, bad)
    }

    fn header(&self, table: usize, change: &Change) -> Header {
        let origin = Origin { place: self.places[table], position: self.position.map_or(0, |it| it.lsn.0) };
        Header { time: if change.has_row() { NO_TIME } else { self.time_of_no_row }, ..Header::new(origin) }
    }

    fn write(&mut self, change: &Change) -> Result<Range<usize>> {
        if let Some(label) = &self.time_label {
            self.members.extend(label);
            self.members.push(b'"');
            write_rfc3339(self.committed, &mut self.members);
            self.members.push(b'"');
        }
        let start = self.page.text.len();
        change.write(&self.members, &mut self.page.text)?;
        Ok(start..self.page.text.len())
    }

    fn push(
        &mut self,
        record: Range<usize>,
        header: Header,
        bad: Option<Box<BadRecord>>,
    ) -> Result<(), Failure> {
        let is_bad = bad.is_some();
        self.page.entries.push(Entry { record, header, bad, position: self.position });
        self.told.0 = self.position;
        if is_bad || self.page.text.len() >= PAGE_BYTES { self.flush(false) } else { Ok(()) }
    }

    /// Hands on what has been added, and waits for room. `is_last` says that the server has no more for now.
    pub fn flush(&mut self, is_last: bool) -> Result<(), Failure> {
        if self.told.0 != self.position {
            let header = Header::new(Origin::NONE);
            self.page.entries.push(Entry { record: 0..0, header, bad: None, position: self.position });
        } else if self.page.entries.is_empty() && self.told.1 == is_last {
            return self.check_open();
        }
        self.told = (self.position, is_last);
        self.pages.send(Ok(Page { is_last, ..std::mem::take(&mut self.page) })).map_err(|_| ended())?;
        self.waker.wake_by_ref();
        Ok(())
    }

    /// Ends the job, after what has been added.
    pub fn fail(mut self, error: Error) {
        if self.flush(false).is_ok() && self.pages.send(Err(error)).is_ok() {
            self.waker.wake();
        }
    }
}

/// The task's end.
pub struct Inlet {
    pages: Receiver<Result<Page>>,
    text: Vec<u8>,
    entries: std::vec::IntoIter<Entry>,
    is_last: bool,
    position: Option<Position>,
    is_closed: Arc<AtomicBool>,
}

impl Split for Inlet {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        while !batch.is_full(max_rows) {
            if let Some(Entry { record, header, bad, position }) = self.entries.next() {
                if !record.is_empty() {
                    batch.push(header, &self.text[record]);
                }
                batch.bad.extend(bad.map(|bad| *bad));
                self.position = position;
                continue;
            }
            let page = match self.pages.try_recv() {
                Ok(page) => page?,
                Err(TryRecvError::Empty) if self.is_last => return Ok(Remaining::Later(None)),
                Err(TryRecvError::Empty) => return Ok(Remaining::Delayed(None)),
                Err(TryRecvError::Disconnected) => bail!("its thread has panicked"),
            };
            (self.text, self.entries, self.is_last) = (page.text, page.entries.into_iter(), page.is_last);
        }
        Ok(Remaining::More)
    }

    fn position(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.position)?)
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
    }
}
