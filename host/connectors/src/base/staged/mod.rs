//! Write-ahead-log sinks: rows are staged in the checkpoint, and sent once it is complete.
//!
//! A connector implements [`Target`] and [`Connection`], and its `define` ends with
//! `Some(staged::sink(target, settings))`, where it has flattened [`Settings`] into its own.
//!
//! A sink's records form one log, numbered from 0 through the run, whatever the parallelism. One
//! connection sends it in [`Chunk`]s, in order. With each chunk, and in the same transaction, the
//! server stores a **marker**: how many records of the log it has. After a restore, and after any
//! failure, a new connection reads the marker and goes on from there, so commit and recovery are one
//! path. The webhook, whose server keeps no marker, shares only the [`Writer`] and the [`Backlog`].
//!
//! What a connector need not do:
//! - retry. [`Failure::Away`] is retried with back-off while checkpoints go on. Past `max_staged`, or
//!   past what the server takes in a few seconds, the sources pause. Only the first connection of a
//!   process is not retried, so a wrong address shows.
//! - find the record at fault. After [`Failure::Refused`] the chunk is halved until one is left.
//! - judge the marker. One that is missing, behind or ahead is refused unless `--overwrite` is given.
//! - know `delivery = "immediate"`, where each writer has its own connection and no marker.
//!
//! Every call must end within seconds, since a stop waits for it.

mod backlog;
mod buffered;
mod committer;
mod factory;
mod immediate;
mod records;
mod sending;
mod writer;

use std::sync::Arc;

use anyhow::{Result, ensure};
use wasmill_core::message::cause_and_record;
use wasmill_core::warn;

pub use self::backlog::Backlog;
pub use self::records::FILE_BYTES;
pub use self::writer::Writer;
use wasmill_core::batch::Row;
use wasmill_core::manifest::{Bytes, Positive, Setting};
use wasmill_core::plan::Upstream;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{SinkContext, SinkFactory, Start, Topic};

/// Appends what [`Connection::send`] needs of a row, in a form that later releases can read.
/// An error makes the row a bad record, and should name the setting that would let it pass.
pub type RowEncoder = Box<dyn FnMut(Row<'_>, &mut Vec<u8>) -> Result<(), String> + Send>;

/// A server that rows are sent to.
pub trait Target: Send + Sync {
    /// Names it in messages, with no secret: "topic `alerts` at 127.0.0.1:9092".
    fn describe(&self) -> String;

    /// See [`SinkFactory::expect`].
    fn expect(&self, _upstream: &Upstream) {}

    /// Encodes the rows of one writer.
    fn encoder(self: Arc<Self>) -> RowEncoder;

    /// Connects, and checks what can be checked: address, password, table. It must not disturb a job
    /// that is running. `log` names the marker, and is `None` for immediate delivery.
    fn connect(&self, log: Option<&LogName>) -> Result<Box<dyn Connection>, Failure>;

    /// Whether sending records again, in order, does no harm. It then keeps no marker.
    fn is_idempotent(&self) -> bool {
        false
    }

    /// The most records in a chunk. A chunk also stays near 4 MiB, and near half a second.
    fn chunk_records(&self) -> usize {
        100_000
    }

    /// The Kafka topic that it is, if it is one.
    fn topic(&self) -> Option<Topic> {
        None
    }

    /// An encoded record as the user knows it, for a message.
    fn show(&self, record: &[u8]) -> Vec<u8> {
        record.to_vec()
    }
}

/// One connection. It is dropped after [`Failure::Away`], and used again after [`Failure::Refused`].
pub trait Connection: Send {
    /// Makes sure that no transaction of an earlier connection to this log can still commit.
    fn fence(&mut self) -> Result<(), Failure>;

    /// The log's marker, if it has one. Before [`Connection::fence`] an older one will do.
    fn marker(&mut self) -> Result<Option<u64>, Failure>;

    /// Stores the records and the marker, all or none.
    fn send(&mut self, chunk: &Chunk<'_>) -> Result<(), Failure>;
}

/// Tells one sink's marker from all others on its server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogName {
    /// The run, in letters and digits.
    pub run: String,
    /// The sink's name in the manifest.
    pub sink: String,
}

/// Records that are sent together.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    /// As a [`RowEncoder`] wrote them. There are none when only the marker moves, in either direction.
    pub records: &'a [&'a [u8]],
    /// What the log's marker becomes. `None` on a connection that has no log.
    pub marker: Option<u64>,
}

/// The keys that every such sink has.
#[derive(Clone, Copy, Setting)]
pub struct Settings {
    /// The sources pause while this much waits to be sent.
    #[setting(default = "128MiB", via = Positive<Bytes>)]
    pub max_staged: usize,
    /// `checkpoint` is exact. `immediate` is at least once.
    #[setting(default = "checkpoint")]
    delivery: Delivery,
    /// When the server refuses a record.
    #[setting(default = "stop")]
    on_refusal: OnRefusal,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Delivery {
    Checkpoint,
    Immediate,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum OnRefusal {
    Stop,
    Skip,
}

impl Settings {
    /// Whether rows are sent at once, and so at least once.
    pub fn is_immediate(&self) -> bool {
        self.delivery == Delivery::Immediate
    }

    /// Whether an attempt has a log to deliver. Even immediate delivery sends what an earlier run has left staged.
    pub fn uses_log(&self, start: Start<'_>) -> bool {
        !self.is_immediate() || !start.log.files.is_empty()
    }

    /// Whether a record that the server refuses is passed over.
    pub fn skips_refused(&self) -> bool {
        self.on_refusal == OnRefusal::Skip
    }

    /// Skips a record that `server` has refused, or fails if the job is to stop at it.
    pub fn skip(&self, cx: &SinkContext, server: &str, record: &[u8], why: &anyhow::Error) -> Result<()> {
        let name = &cx.name;
        let why = cause_and_record(&format!("{why:#}"), record);
        let refusal = format!("{server} will never accept a record: {why}");
        ensure!(
            self.skips_refused(),
            "{refusal}\n  Nothing is lost. Run again once the server accepts it, or skip such records with \
             `sinks.{name}.on_refusal = \"skip\"`."
        );
        warn!("sink `{name}` skips a record, since {refusal}");
        cx.metrics.counter("skipped").add(1);
        Ok(())
    }
}

/// The sink that writes to `target`.
pub fn sink(target: impl Target + 'static, settings: Settings) -> Box<dyn SinkFactory> {
    Box::new(factory::Staged::new(Arc::new(target), settings))
}
