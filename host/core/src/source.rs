//! The traits that a source implements. A source only reads: its task handles time, watermarks and `rate`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;

use crate::batch::{Batch, Origin};
use crate::checkpoint::{SplitState, SplitStatus};
use crate::column::ColumnTypes;
use crate::error::ErrorClass;
use crate::json::Scanner;
use crate::message::excerpt;
use crate::metrics::NodeMetrics;
use crate::operator::OperatorFactory;
use crate::plan::{Shape, Wanted};
use crate::sink::JobControl;
use crate::storage::Storage;
use crate::stored_type::StoredColumns;
use crate::time::Timestamp;
use crate::watermark::RecordTimes;

/// A source of the manifest.
pub trait SourceFactory: Send + Sync {
    /// Says what the pipeline does with its fields. It is called once, before any other method.
    fn want(&self, _wanted: Wanted) {}

    /// Refuses a `checkpoint.dir`, or the lack of one, with which it cannot keep its promise. It touches nothing.
    fn check_storage(&self, _checkpoints: Option<&dyn Storage>) -> Result<()> {
        Ok(())
    }

    /// Called once by a job that runs it, before it is asked for its splits.
    fn attach(&self, _cx: SourceContext) {}

    /// What knows the types of its columns, once they are settled.
    fn column_types(&self) -> Option<Arc<dyn ColumnTypes>> {
        None
    }

    /// A line for each of its columns, with the type that a new job would give it.
    fn columns(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The columns whose types its input states, once [`SourceFactory::resume`] has found that input.
    fn stored_columns(&self) -> StoredColumns {
        Vec::new()
    }

    /// The names of its splits. A name finds the split's position again in a checkpoint, so it stays
    /// the same when the pipeline's folder is moved.
    fn splits(&self) -> Result<Vec<String>>;

    /// The splits that an attempt starts with, given those that its checkpoint holds of the source `name`.
    /// It is called before any split is opened, and refuses to leave a split that was being read.
    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        match_splits(name, self.splits()?, stored)
    }

    /// Where a split starts when the source has no state, if that must be settled before any
    /// checkpoint. A split that appears later has no position when it is opened.
    fn first_position(&self, _split: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// How often to ask for the splits again, if more may appear. Such a source never ends.
    fn rediscover_every(&self) -> Option<Duration> {
        None
    }

    /// Opens a split, at its start or at what [`Split::position`] gave.
    fn open(&self, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>>;

    /// Whether its input ends, and [`SourceFactory::preview`] can read it beforehand.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether its input ends.
    fn is_bounded(&self) -> bool {
        self.is_finite()
    }

    /// Says that the records whose `field` is before `start` are left out, so that it need not read them. It is called
    /// before the source is asked for its splits.
    fn skip_before(&self, _field: &str, _start: Timestamp) {}

    /// Opens a split where [`SourceFactory::open`] will, for a first pass that leaves no trace.
    fn preview(&self, split: &str, _cx: &SplitContext) -> Result<Box<dyn Split>> {
        bail!("{split} cannot be read twice")
    }

    /// Called for each split that has a position in a checkpoint, once that is complete. It may be
    /// missed, so no record may depend on it, and it must not wait.
    fn checkpointed(&self, _split: &str, _position: &[u8]) {}

    /// Called when the job is drained. A source that has acknowledged records to their senders takes no more, and
    /// returns `true`. Its splits are then read until they end, where others are cut off.
    fn drain(&self) -> bool {
        false
    }

    /// What it reads, if no other source may read there too.
    fn exclusive_input(&self) -> Option<String> {
        None
    }

    /// The operator that makes its records of what its splits give, if that takes keyed state. The shape has one
    /// input, with no streams yet.
    fn materializer(&self) -> Option<(Shape, Box<dyn OperatorFactory>)> {
        None
    }

    /// Whether a side job may read on from a checkpoint, with no effect on a job that runs the source.
    fn may_be_read_aside(&self) -> bool {
        false
    }

    /// The source `name` as it reads again all that its `stored` splits have read, unless it cannot go back.
    fn rewind(&self, _name: &str, _stored: &[SplitState]) -> Result<Option<Rewound>> {
        Ok(None)
    }

    /// What the user is told at the start if the source cannot go back to a position.
    fn caveat(&self) -> Option<String> {
        None
    }
}

/// What [`SourceFactory::rewind`] gives.
pub struct Rewound {
    /// Its splits start where the job first did, or at the oldest record left, and end at the stored positions.
    pub factory: Arc<dyn SourceFactory>,
    /// What was read and is no longer there.
    pub lost: Vec<Lost>,
}

/// Records that a source has read, and no longer has.
pub struct Lost {
    /// Names them, for a message.
    pub what: String,
    /// None of them has a later event time.
    pub until: Timestamp,
    /// The split whose first records they were, if so. The records that follow may give an earlier `until`.
    pub split: Option<String>,
}

/// What [`SourceFactory::resume`] does by default, for a source whose splits have these `names`.
pub fn match_splits(name: &str, names: Vec<String>, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
    let mut stored: BTreeMap<_, _> = stored.into_iter().map(|split| (split.name.clone(), split)).collect();
    let restore = |name| stored.remove(&name).unwrap_or_else(|| SplitState::new(name));
    let splits = names.into_iter().map(restore).collect();
    match stored.values().find(|split| split.status == SplitStatus::Reading && split.position.is_some()) {
        Some(unfinished) => Err(no_longer_read(name, &unfinished.name)),
        None => Ok(splits),
    }
}

/// The refusal to resume the source `name` without an input that it had not finished.
pub fn no_longer_read(name: &str, input: &str) -> anyhow::Error {
    ErrorClass::Usage.mark(anyhow!(
        "it was in the middle of {}, which it no longer reads; put that back, or give up its position with \
         `--drop-state {name}`",
        excerpt(input.as_bytes())
    ))
}

/// What a source has of the job that runs it.
pub struct SourceContext {
    /// The job.
    pub job: Box<dyn JobControl>,
    /// Its `checkpoint.dir`.
    pub checkpoints: Option<Arc<dyn Storage>>,
    /// Whether a node reads the source's `errors`. If none does, a bad record ends the job.
    pub keeps_bad_records: bool,
}

/// What a split is opened with.
#[derive(Clone)]
pub struct SplitContext {
    /// Numbers the files or partitions that rows come from.
    pub places: Arc<Places>,
    /// Makes the task read again before its wait is over.
    pub waker: Waker,
    /// Reads the records' times, if the source takes them from a field.
    pub times: Option<RecordTimes>,
    /// The source's figures.
    pub metrics: Arc<NodeMetrics>,
    /// Whether another host may take the split over while this one goes on.
    pub may_move: bool,
}

/// What a split has left after a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remaining {
    /// It can be read again at once.
    More,
    /// Nothing for now. It is read again when it wakes the task, or after this time.
    Later(Option<Duration>),
    /// Like `Later`, but there may be records that have not arrived, so it does not count as idle.
    Delayed(Option<Duration>),
    /// Nothing, ever.
    End,
    /// It no longer exists, and is to be forgotten. Its name may come back as that of a new split.
    Gone,
}

/// An ordered input, such as a file or a partition.
pub trait Split: Send {
    /// Adds records to the empty `batch`, as `Header::new(origin)`, until it is full at `max_rows`.
    /// What cannot be decoded goes to `batch.bad`. It never waits for input, so that barriers flow.
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining>;

    /// Like [`Split::read`], but it may leave `batch` empty and return the text to fill it from. Any thread can then
    /// decode that while the split is read on. It has up to `max_rows` lines, of which one may hold several records.
    fn read_undecoded(
        &mut self,
        batch: &mut Batch,
        max_rows: usize,
    ) -> Result<(Remaining, Option<Undecoded>)> {
        Ok((self.read(batch, max_rows)?, None))
    }

    /// Where the next read will start. Later releases must be able to read it.
    fn position(&self) -> Result<Vec<u8>>;

    /// How much of it has been read, if it has a known end. It must not wait.
    fn extent(&self) -> Option<Extent> {
        None
    }
}

impl dyn Split + '_ {
    /// Reads and decodes on this thread. The rows may have been scanned by `scanner`, which saves the decoder work.
    pub fn read_for(
        &mut self,
        scanner: Option<&mut Scanner>,
        batch: &mut Batch,
        max_rows: usize,
    ) -> Result<Remaining> {
        let (remaining, undecoded) = self.read_undecoded(batch, max_rows)?;
        if let Some(undecoded) = undecoded {
            undecoded.decode(batch, scanner);
        }
        Ok(remaining)
    }
}

/// Turns text into the rows of an empty batch, and may scan them.
pub type Decode = Box<dyn FnOnce(Vec<u8>, &mut Batch, Option<&mut Scanner>) + Send>;

/// Whole records that were read and are not yet rows.
pub struct Undecoded {
    /// Their text.
    pub text: Vec<u8>,
    /// What knows their format and their origin.
    pub decode: Decode,
}

impl Undecoded {
    /// Fills the `batch` that it was read for. `scanner` is that of the source's output.
    pub fn decode(self, batch: &mut Batch, scanner: Option<&mut Scanner>) {
        (self.decode)(self.text, batch, scanner);
    }
}

/// How far a split is, in any unit that all splits of its source share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// What has been read.
    pub done: u64,
    /// All that there is.
    pub total: u64,
    /// Whether more may be added, as to a file that is followed.
    pub grows: bool,
}

/// The names of the files and partitions that records come from.
#[derive(Default)]
pub struct Places {
    names: Mutex<Vec<(Arc<str>, [&'static str; 2])>>,
    /// The numbers that are no longer given to rows, oldest first.
    released: Mutex<VecDeque<u32>>,
}

impl Places {
    /// The number that stands for `name` in an [`Origin`].
    pub fn add(&self, name: &str) -> u32 {
        self.push(name, ["file", "line"])
    }

    /// Like [`Places::add`], for a place whose positions are offsets.
    pub fn add_partition(&self, name: &str) -> u32 {
        self.push(name, ["partition", "offset"])
    }

    fn push(&self, name: &str, terms: [&'static str; 2]) -> u32 {
        // Rows that are still on their way may have a number that was released only lately.
        const KEPT: usize = 1 << 16;
        let mut names = self.names.lock();
        let mut released = self.released.lock();
        if released.len() > KEPT
            && let Some(place) = released.pop_front()
        {
            names[place as usize - 1] = (name.into(), terms);
            return place;
        }
        names.push((name.into(), terms));
        names.len() as u32
    }

    /// Lets a later place have this one's number.
    pub fn release(&self, place: u32) {
        self.released.lock().push_back(place);
    }

    /// The name of the place that `origin` is in, unless it is in none.
    pub fn name(&self, origin: Origin) -> Option<Arc<str>> {
        self.describe(origin).map(|(name, _)| name)
    }

    /// Its name, with the words for such a place and for a position in it.
    pub fn describe(&self, origin: Origin) -> Option<(Arc<str>, [&'static str; 2])> {
        self.names.lock().get((origin.place as usize).checked_sub(1)?).cloned()
    }
}
