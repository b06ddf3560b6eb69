//! Reads again what a job has read of its files, for a rebuild.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use wasmill_core::batch::Batch;
use wasmill_core::checkpoint::SplitState;
use wasmill_core::message::excerpt;
use wasmill_core::source::{Lost, Rewound, SourceFactory, Split, SplitContext};
use wasmill_formats::read::{Progress, Step};

use super::catalog::Catalog;
use super::entry::{Entry, FileStatus};
use super::files::Files;
use super::reader::{OpenFile, Request};
use super::sequence::Sequence;

/// Where a job has stopped in a file.
#[derive(Clone)]
pub struct End {
    progress: Progress,
    /// The line and the text of the first record before that which it has not handed on.
    first_waiting: Option<(u64, Vec<u8>)>,
    /// Whether a read has gone past it. From before that read on, records are taken one at a time.
    is_near: bool,
}

/// What a read towards an [`End`] has come to.
pub enum Reached {
    Before,
    /// It went too far, so its records are dropped and the file is opened again here.
    Past(Progress),
    End(Progress),
}

impl End {
    fn of(entry: &Entry) -> Self {
        let first_waiting = entry.waiting.first().map(|row| (row.header.origin.position, row.value.to_vec()));
        Self { progress: entry.progress().clone(), first_waiting, is_near: false }
    }

    /// Reads records that the job has handed on.
    pub fn read(&mut self, file: &mut OpenFile, batch: &mut Batch, request: &Request<'_>) -> Result<Reached> {
        let (before, bad) = (file.progress().clone(), batch.bad.len());
        let max_rows = if self.is_near { 1 } else { request.max_rows };
        let (step, _) =
            file.read(batch, &Request { max_rows, defers: false, is_complete: true, ..*request })?;
        let (reached, end) = (file.progress().rank(), self.progress.rank());
        if let Some(index) = self.find_waiting(batch) {
            batch.truncate(index);
        } else if reached < end {
            ensure!(step == Step::More, "it is shorter than what the job has read of it");
            return Ok(Reached::Before);
        } else if reached > end {
            // The line's end may have been written after the job took its record.
            let is_taken = |line: u64| self.is_near && line <= self.progress.whole_lines();
            batch.truncate(batch.headers().iter().take_while(|it| is_taken(it.origin.position)).count());
            batch.bad.truncate(bad);
            if !std::mem::replace(&mut self.is_near, true) {
                return Ok(Reached::Past(before));
            }
        }
        Ok(Reached::End(self.progress.clone()))
    }

    /// The text tells the records of a line apart. It may be another by now, if other fields are read.
    fn find_waiting(&self, batch: &Batch) -> Option<usize> {
        let (line, text) = self.first_waiting.as_ref()?;
        let first_beyond = line + u64::from(self.progress.packs_lines());
        let exact = batch.rows().position(|row| row.header.origin.position == *line && row.value == text);
        exact.or_else(|| batch.headers().iter().position(|header| header.origin.position >= first_beyond))
    }
}

impl Reached {
    pub fn apply_to(self, entry: &mut Entry) -> Step {
        let (progress, step) = match self {
            Self::Before => return Step::More,
            Self::Past(progress) => (progress, Step::More),
            Self::End(progress) => (progress, Step::End),
        };
        entry.close();
        (entry.progress, entry.drained) = (progress, step == Step::End);
        step
    }
}

/// The source of a rebuild.
struct Replay {
    files: Arc<Files>,
    /// The job's splits.
    until: Vec<SplitState>,
    catalog: Mutex<Arc<Catalog>>,
}

/// The files in `splits`, under the names that they have now.
fn entries(files: &Arc<Files>, source: &str, splits: &[SplitState]) -> Result<Vec<Entry>> {
    Ok(Catalog::resume(files.clone(), source, splits)?.0.into_entries())
}

pub fn rewind(files: &Arc<Files>, source: &str, stored: &[SplitState]) -> Result<Rewound> {
    for entry in entries(files, source, stored)? {
        let is_changed = || anyhow::Ok(!entry.drained && files.resume(&entry, &entry.name)?.is_none());
        if entry.is_gone() || (entry.progress().offset() > 0 && is_changed()?) {
            files.note_lost(&entry);
        }
    }
    let lost = files.lost.lock().clone().map(|(until, name)| Lost {
        what: format!("what it has read of {}", excerpt(name.as_bytes())),
        until,
        split: None,
    });
    let catalog = Mutex::new(Arc::new(Catalog::new(files.clone(), Vec::new())));
    let factory = Arc::new(Replay { files: files.clone(), until: stored.to_vec(), catalog });
    Ok(Rewound { factory, lost: Vec::from_iter(lost) })
}

impl SourceFactory for Replay {
    fn splits(&self) -> Result<Vec<String>> {
        Ok(self.catalog.lock().splits())
    }

    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        let begun = entries(&self.files, name, &stored)?.into_iter();
        let mut begun: HashMap<_, _> = begun.map(|entry| (entry.name.clone(), entry)).collect();
        let is_there = |entry: &Entry| entry.status == FileStatus::Known && entry.progress().offset() > 0;
        let start = |read: Entry| {
            let own = begun.remove(&read.name).filter(is_there);
            let mut entry = own.unwrap_or_else(|| Entry::new(read.name.clone(), read.stamp));
            entry.drained = entry.progress().rank() >= read.progress().rank();
            Entry {
                end: Some(Box::new(End::of(&read))),
                rotated_from: read.rotated_from,
                split: read.split,
                ..entry
            }
        };
        let entries = entries(&self.files, name, &self.until)?.into_iter().filter(is_there).map(start);
        *self.catalog.lock() = Arc::new(Catalog::new(self.files.clone(), entries.collect()));
        let mut stored: HashMap<_, _> = stored.into_iter().map(|split| (split.name.clone(), split)).collect();
        let state = |name: String| stored.remove(&name).unwrap_or_else(|| SplitState::new(name));
        Ok(self.splits()?.into_iter().map(state).collect())
    }

    fn open(&self, split: &str, _: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let mut sequence = Sequence::new(self.catalog.lock().clone(), split, cx);
        sequence.is_replay = true;
        Ok(Box::new(sequence))
    }

    fn is_finite(&self) -> bool {
        !self.files.follow
    }

    fn preview(&self, split: &str, cx: &SplitContext) -> Result<Box<dyn Split>> {
        Ok(Box::new(Sequence::preview(&self.catalog.lock(), split, cx)))
    }
}
