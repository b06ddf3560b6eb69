//! The status and read position of one file of a source.

use std::sync::Arc;
use std::time::Instant;

use wasmill_core::batch::{Batch, Row};
use wasmill_core::time::{NO_TIME, Timestamp};
use wasmill_core::timestamp::LocalTimes;
use wasmill_formats::read::Progress;

use super::open::OpenFiles;
use super::reader::OpenFile;
use super::rewind::End;
use super::stamp::Stamp;

/// Once a file has grown, opening it again reads all of it. So one of this size stays open while it may grow.
const LARGE: u64 = 64 << 20;

/// One file. A split's position is the list of those that it has started.
pub struct Entry {
    pub name: String,
    /// The name that it had, if it was rotated away from that.
    pub rotated_from: Option<String>,
    /// A file that was rotated away from its first name is unread if it was written after this time.
    pub watched_since_ns: u64,
    /// The split that reads it, once it has been given to one.
    pub split: Option<Arc<str>>,
    /// The file as it was when it was opened, or last ran dry.
    pub stamp: Stamp,
    /// Whether all that it held then was read.
    pub drained: bool,
    /// Out of date while it is open.
    pub progress: Progress,
    pub open: Option<Box<OpenFile>>,
    pub status: FileStatus,
    /// The number of its name in origins, once it has one.
    pub place: Option<u32>,
    /// The records that were read, and wait for earlier ones of other files.
    pub waiting: Waiting,
    pub local_times: LocalTimes,
    /// Whether the user was told that it has no footer.
    pub was_warned_of: bool,
    /// The latest event time among the records that were read, or the end of time if some were read without theirs.
    pub latest: Timestamp,
    /// In a rebuild, where the job has stopped reading it.
    pub end: Option<Box<End>>,
}

/// What is known of a file's whereabouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileStatus {
    /// It was listed, and nothing else.
    Listed,
    Known,
    /// All its text was read from another file.
    Copy,
    /// Its inode holds other text now.
    Rewritten,
    /// It has had no name within reach since then. It may still be open.
    Gone(Instant),
}

/// The rows of a batch from number `next` on.
#[derive(Clone, Default)]
pub struct Waiting {
    pub batch: Batch,
    pub next: usize,
}

impl Waiting {
    #[inline]
    pub fn first(&self) -> Option<Row<'_>> {
        (self.next < self.batch.len()).then(|| self.batch.row(self.next))
    }
}

impl Entry {
    pub fn new(name: String, stamp: Stamp) -> Self {
        Self {
            name,
            rotated_from: None,
            watched_since_ns: stamp.modified_ns,
            split: None,
            stamp,
            drained: false,
            progress: Progress::default(),
            open: None,
            status: FileStatus::Listed,
            place: None,
            waiting: Waiting::default(),
            local_times: LocalTimes::default(),
            was_warned_of: false,
            latest: NO_TIME,
            end: None,
        }
    }

    /// The same file at the same point, for another reader.
    pub fn fork(&self) -> Self {
        Self {
            name: self.name.clone(),
            rotated_from: self.rotated_from.clone(),
            split: self.split.clone(),
            progress: self.progress().clone(),
            open: None,
            place: None,
            waiting: self.waiting.clone(),
            end: self.end.clone(),
            ..*self
        }
    }

    pub fn progress(&self) -> &Progress {
        self.open.as_ref().map_or(&self.progress, |open| open.progress())
    }

    /// Whether all its records so far have been handed on.
    pub fn is_finished(&self) -> bool {
        self.drained && self.waiting.first().is_none()
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.status, FileStatus::Gone(_))
    }

    /// How many of the file's bytes have been read.
    pub fn done(&self) -> u64 {
        match &self.open {
            _ if self.drained => self.stamp.len,
            _ if self.progress().is_plain() => self.progress().offset().min(self.stamp.len),
            open => open.as_ref().map_or(0, |open| open.reached().min(self.stamp.len)),
        }
    }

    /// About how many of them are of records that have been handed on.
    pub fn handed_on(&self) -> u64 {
        let lines = self.progress().line() - 1;
        let waiting = (self.waiting.batch.len() - self.waiting.next) as u64;
        if waiting == 0 { self.done() } else { self.done() / lines.max(1) * lines.saturating_sub(waiting) }
    }

    /// Whether a followed file is open for no reason. The last one of a split is likely to grow however long it
    /// has rested, and while it is open it can be read to its end wherever it is moved.
    pub fn is_quiet(&self, is_last: bool, open_files: &OpenFiles) -> bool {
        let Some(open) = self.open.as_deref().filter(|_| self.drained) else { return false };
        let is_large = self.stamp.len > LARGE;
        let is_live = is_last || (is_large && self.rotated_from.is_none());
        let may_grow = is_live && !self.is_gone() && open.is_plain_text();
        (open_files.are_many() && !is_large) || (!may_grow && self.stamp.has_settled())
    }

    pub fn close(&mut self) {
        if let Some(open) = self.open.take() {
            self.progress = open.progress().clone();
        }
    }

    /// The name that gives its format and its place in the order.
    pub fn first_name(&self) -> &str {
        self.rotated_from.as_ref().unwrap_or(&self.name)
    }
}
