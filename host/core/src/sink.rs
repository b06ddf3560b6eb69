//! The traits that a sink implements, and that a task and the coordinator call.
//!
//! At a barrier each writer turns what it has written into a piece of pending work, which the
//! checkpoint stores. Once that checkpoint or a later one is complete the work is committed, and a
//! restore commits it again. So commit and recovery are one path, and must be idempotent.
//!
//! A writer may stage the records themselves instead. They join the sink's [`WriteAheadLog`], and stay in every
//! checkpoint until [`SinkFactory::deliver`] has sent them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::batch::{BadRecord, Batch};
use crate::metrics::NodeMetrics;
use crate::plan::Upstream;
use crate::state::{StoredFile, WriteFile};
use crate::storage::Storage;

/// The records of a staged file, in which each comes after its length, in four bytes, little-endian.
pub fn split_records(mut bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let mut records = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let (record, rest) = rest
            .split_at_checked(u32::from_le_bytes(*length) as usize)
            .context("the checkpoint holds staged records that this version cannot read")?;
        records.push(record);
        bytes = rest;
    }
    Ok(records)
}

/// The point from which a job starts.
#[derive(Clone, Copy, Debug)]
pub struct Start<'a> {
    /// Names the run, in letters and digits. A fresh start has a new one, which its checkpoints and
    /// savepoints hand on.
    pub run: &'a str,
    /// The [branch](crate::checkpoint::Checkpoint::branch) of the run that it goes on with.
    pub branch: &'a str,
    /// The checkpoint that is restored, or 0. Whatever this run committed under a later one would be
    /// written again.
    pub checkpoint: u64,
    /// Whether the run starts anew, so that any committed output is another run's.
    pub anew: bool,
    /// Whether output that is in the way may be removed.
    pub overwrite: bool,
    /// Whether that includes the subfolders of a file sink that the run does not write to.
    pub overwrite_all: bool,
    /// What the sink has staged in that checkpoint.
    pub log: &'a WriteAheadLog,
}

/// Lets a sink control its job, from any thread.
pub trait JobControl: Send + Sync {
    /// Asks for a checkpoint now.
    fn hurry(&self);
    /// Keeps the sources from reading, or lets them go on. Barriers still flow.
    fn pause_sources(&self, is_paused: bool);
    /// Sleeps before a retry. Returns `false`, at once, if the job or the attempt is ending.
    fn wait(&self, time: Duration) -> bool;
}

/// What a sink has of the job that runs it.
pub struct SinkContext {
    /// Its name in the manifest.
    pub name: String,
    /// Its figures.
    pub metrics: Arc<NodeMetrics>,
    /// The job.
    pub job: Box<dyn JobControl>,
}

/// A sink of the manifest.
pub trait SinkFactory: Send + Sync {
    /// Called once the plan is made, with what it knows of the sink's records.
    fn expect(&self, _upstream: &Upstream) {}

    /// Called once, before all that follows, by a job that runs it.
    fn attach(&self, _cx: SinkContext) {}

    /// Refuses a start that would mix runs or repeat committed output, and changes no output. It is
    /// called once in a process, for every sink, before anything is recovered.
    fn check(&self, _start: Start<'_>) -> Result<()> {
        Ok(())
    }

    /// Commits pending work, in the order in which it was prepared. Some may be committed already.
    fn commit(&self, _pending: &[Vec<u8>]) -> Result<()> {
        Ok(())
    }

    /// Whether work that any sink has prepared lies where this one writes.
    fn has_place_of(&self, _pending: &[u8]) -> bool {
        false
    }

    /// Called before each attempt's writers are opened, once the restored checkpoint's work is
    /// committed. It removes all uncommitted work, and with `overwrite` what `check` would refuse.
    fn clean(&self, _start: Start<'_>) -> Result<()> {
        Ok(())
    }

    /// Sends staged records of complete checkpoints for a fraction of a second, and advances `log` past them.
    /// If some are left it returns how long to wait before the next call, which is zero unless the server is
    /// away. It is never called before `clean`, nor before a change to [`WriteAheadLog::cuts`] is in a checkpoint.
    fn deliver(&self, _log: &mut WriteAheadLog, _storage: &dyn Storage) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Stops sending staged records in the background, and notes the last answers in `log`.
    fn settle(&self, _log: &mut WriteAheadLog) {}

    /// Opens writer number `index` of the run.
    fn open(&self, run: &str, index: usize) -> Result<Box<dyn Sink>>;

    /// Whether readers see nothing before it is committed.
    fn is_transactional(&self) -> bool;

    /// How it works on several hosts.
    fn in_cluster(&self) -> InCluster {
        InCluster::unless_transactional(self.is_transactional())
    }

    /// What it writes to, if no other sink may write there too.
    fn exclusive_target(&self) -> Option<String> {
        None
    }
}

/// What becomes of a sink when several hosts run its job.
pub enum InCluster {
    /// Each host writes to it as a single one would.
    Direct,
    /// Its rows are produced in their partition's transaction.
    Topic(Topic, OpenBuffered),
    /// It cannot keep its promise, for this reason.
    Refused(String),
}

impl InCluster {
    /// For a sink that cannot join a Kafka transaction.
    pub fn unless_transactional(is_transactional: bool) -> Self {
        let why = "it commits with a checkpoint of the whole job, and a cluster commits each partition in a Kafka \
                   transaction that only a `kafka` sink can join";
        if is_transactional { Self::Refused(why.to_owned()) } else { Self::Direct }
    }
}

/// Opens a writer that hands its messages over as [`Prepared::pending`], and adds their size to a count.
pub type OpenBuffered = Box<dyn Fn(Arc<AtomicUsize>) -> Box<dyn Sink>>;

/// A sink's Kafka topic.
pub struct Topic {
    /// The brokers' addresses, with commas between them.
    pub brokers: String,
    /// Its name.
    pub name: String,
    /// The most bytes that it takes at once, as far as that is known.
    pub largest_batch: usize,
}

/// The checkpoint that a barrier belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// Ids rise. One that never completed may come again after a restore.
    pub id: u64,
    /// Whether the job ends with it, so that nothing may be left open.
    pub is_last: bool,
    /// Whether it is also saved for a later start, so that nothing may be left open either.
    pub is_savepoint: bool,
}

/// What a writer hands to a checkpoint.
#[derive(Default)]
pub struct Prepared {
    /// What [`SinkFactory::commit`] gets. Later releases must be able to read it.
    pub pending: Option<Vec<u8>>,
    /// Makes the work durable, and returns what is to be `pending`.
    pub rest: Option<AsyncPhase>,
    /// Records for the sink's [`WriteAheadLog`], in order.
    pub staged: Vec<StagedFile>,
}

/// The part of a writer's work at a barrier that runs off the task's thread, once every writer has
/// passed the barrier. It is told whether the job's input has ended for good. If it fails, the job restarts.
pub type AsyncPhase = Box<dyn FnOnce(bool) -> Result<Option<Vec<u8>>> + Send>;

impl Prepared {
    /// Does the [`AsyncPhase`] of the work, which must precede the checkpoint's completion.
    pub fn complete(&mut self, is_finished: bool) -> Result<()> {
        if let Some(rest) = self.rest.take() {
            self.pending = rest(is_finished)?;
        }
        Ok(())
    }
}

/// Records on their way into a checkpoint.
pub struct StagedFile {
    /// How many. At least one.
    pub records: u64,
    /// Writes them.
    pub write: WriteFile,
    /// For a server that keeps no marker.
    pub requests: Option<Requests>,
}

/// The requests that carry a file's records. They are stored before any is sent, so that each comes again
/// unchanged after a restore. A range is of records, by their numbers in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    /// The most records in one, which is then an array.
    pub batch_size: Option<usize>,
    /// The start and end of each that was refused. One of several records is replaced by its halves.
    pub refused: BTreeSet<(u64, u64)>,
    /// By their starts, the ends of the ranges past [`WriteAheadLog::delivered`] that the server has.
    pub answered: BTreeMap<u64, u64>,
}

/// The records that a sink has staged, numbered from 0 through the run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteAheadLog {
    /// How many the server is known to have.
    pub delivered: u64,
    /// The files that hold the rest, in order.
    pub files: Vec<LogFile>,
}

/// A [`StagedFile`] that is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFile {
    /// The number of its first record.
    pub first: u64,
    /// How many it holds.
    pub records: u64,
    /// The file.
    pub file: StoredFile,
    /// For a server that keeps no marker. 0.1.0 stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<Requests>,
}

impl WriteAheadLog {
    /// How many records were ever staged.
    pub fn end(&self) -> u64 {
        self.files.last().map_or(self.delivered, |last| last.first + last.records)
    }

    /// How many the server is not known to have.
    pub fn undelivered(&self) -> u64 {
        let ahead = self.files.iter().flat_map(|file| &file.requests).flat_map(|it| &it.answered);
        self.end() - self.delivered - ahead.map(|(start, end)| end - start).sum::<u64>()
    }

    /// Whether none were ever staged.
    pub fn is_unused(&self) -> bool {
        self.end() == 0
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|staged| staged.file.size).sum()
    }

    /// Where its records are cut into requests: the first record of each file that has [`Requests`], as an
    /// empty range, and each refused range.
    pub fn cuts(&self) -> BTreeSet<(u64, u64)> {
        let files = self.files.iter().filter_map(|file| Some((file.first, file.requests.as_ref()?)));
        files.flat_map(|(first, it)| it.refused.iter().copied().chain([(first, first)])).collect()
    }

    /// Notes that the server has the first `delivered` records.
    pub fn advance(&mut self, delivered: u64) {
        self.delivered = delivered;
        self.files.retain(|file| file.first + file.records > delivered);
    }
}

/// One parallel writer.
pub trait Sink: Send {
    /// Writes rows. Those that it can never write go to `bad`.
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()>;

    /// For a writer that sends in the background: adds the records that were refused since the last call to
    /// `bad`, and returns whether it has room for more rows. It calls `waker` when either changes.
    fn poll(&mut self, _waker: &Waker, _bad: &mut Vec<BadRecord>) -> Result<bool> {
        Ok(true)
    }

    /// Waits until all that such a writer was given has been sent or refused. It is called before each barrier,
    /// so the writer holds no more than it can send in a fraction of a second.
    fn drain(&mut self, _bad: &mut Vec<BadRecord>) -> Result<()> {
        Ok(())
    }

    /// Called when the task has nothing to do, and every few milliseconds while it has.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Closes off all that was written before the barrier.
    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared>;
}
