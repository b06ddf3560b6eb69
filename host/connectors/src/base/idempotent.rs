//! Sinks that keep the latest record of each key, so that writing a record again does no harm.
//!
//! Batches gather while a request is in flight, and the next request holds them all. One request at a
//! time keeps every key in order, even keys that only the server finds equal. All rows are in the store
//! before a barrier passes. So a checkpoint needs nothing of such a sink, and a record that the server
//! refuses is an ordinary bad record.

use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use wasmill_core::bail_usage;
use wasmill_core::batch::{BadRecord, Batch, Row};
use wasmill_core::metrics::BacklogPart;
use wasmill_core::plan::Upstream;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{Barrier, Prepared, Sink, SinkContext, SinkFactory, Start};

use super::link::{Link, Server};
use super::worker::Worker;

/// How long a request should take beyond one of a single row. A barrier waits for two at most.
const REQUEST_TIME: Duration = Duration::from_millis(200);
/// A request of one row that takes longer has met an outage or a lock, which says nothing of the next.
const MOST_LATENCY: Duration = Duration::from_secs(1);
pub(super) const MOST_QUEUED_ROWS: usize = 8192;
const MOST_QUEUED_BYTES: usize = 4 << 20;

/// A server that holds one value for each key.
pub trait KeyedStore: Server {
    /// What a row does to its key.
    type Change<'a>;

    /// See [`SinkFactory::expect`].
    fn expect(&self, _upstream: &Upstream) {}

    /// Reads a row. An error makes it a bad record.
    fn change<'a>(&self, row: Row<'a>) -> Result<Self::Change<'a>, String>;

    /// Has the effect of making the changes in order.
    fn apply<'a>(
        &self,
        connection: &mut Self::Connection,
        changes: &[(Row<'a>, Self::Change<'a>)],
    ) -> Result<(), Failure>;
}

/// The sink that writes to `store` at once.
pub(super) fn sink(store: Arc<impl KeyedStore>) -> Box<dyn SinkFactory> {
    Box::new(Factory { store, cx: OnceLock::new() })
}

struct Factory<S> {
    store: Arc<S>,
    cx: OnceLock<Arc<SinkContext>>,
}

impl<S: KeyedStore> SinkFactory for Factory<S> {
    fn expect(&self, upstream: &Upstream) {
        self.store.expect(upstream);
    }

    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        if !start.log.files.is_empty() {
            bail_usage!(
                "it has rows staged from when it appended, or had `delivery = \"checkpoint\"`; run it without `key`, or \
                 with that, until they are delivered, or give them up with `--drop-state`"
            );
        }
        self.store.check()
    }

    fn open(&self, _: &str, _: usize) -> Result<Box<dyn Sink>> {
        let cx = self.cx.get().context("the sink is not attached to a job")?;
        let link = Link::new(self.store.clone(), "sink", cx.clone());
        let backlog =
            Arc::new(Mutex::new(Backlog { shown: cx.metrics.backlog.join(), ..Backlog::default() }));
        let shared = backlog.clone();
        let worker = Worker::start(link, move |link, mut batches, task| {
            while !batches.is_empty() {
                let request = shared.lock().take_request(&mut batches);
                send(link, &shared, request, task)?;
            }
            Ok(())
        })?;
        Ok(Box::new(Writer { worker, backlog }))
    }

    fn is_transactional(&self) -> bool {
        false
    }
}

/// What a writer and its thread both know.
#[derive(Default)]
struct Backlog {
    /// The rows that are in flight or wait for the next request, and their size.
    rows: usize,
    bytes: usize,
    /// How many rows the server has shown that it takes in time.
    allowed_rows: usize,
    /// The shortest time of a request of one row. Smaller requests cannot save that time.
    latency: Option<Duration>,
    bad: Vec<BadRecord>,
    shown: BacklogPart,
}

impl Backlog {
    /// Whether a request of this size may take one more batch.
    fn has_room(&self, rows: usize, bytes: usize) -> bool {
        rows == 0 || (rows < self.allowed_rows && bytes < MOST_QUEUED_BYTES)
    }

    /// Takes the batches of the next request off the front of `batches`.
    fn take_request<'a>(&self, batches: &mut &'a [Batch]) -> &'a [Batch] {
        let [mut count, mut rows, mut bytes] = [0; 3];
        while count < batches.len() && self.has_room(rows, bytes) {
            rows += batches[count].len();
            bytes += batches[count].byte_len();
            count += 1;
        }
        batches.split_off(..count).unwrap_or_default()
    }

    fn note_request(&mut self, rows: usize, took: Duration) {
        if rows == 1 {
            self.latency = Some(self.latency.unwrap_or(MOST_LATENCY).min(took));
        }
        let growth = (REQUEST_TIME + self.latency.unwrap_or_default()).div_duration_f64(took).min(8.0);
        let in_time = ((rows as f64 * growth).ceil() as usize).min(MOST_QUEUED_ROWS);
        // A request that was small and quick says nothing against a larger one.
        self.allowed_rows = if growth < 1.0 { in_time } else { in_time.max(self.allowed_rows) };
    }
}

/// Makes one request, on the writer's thread.
fn send<S: KeyedStore>(
    link: &mut Link<S>,
    backlog: &Mutex<Backlog>,
    batches: &[Batch],
    task: &AtomicWaker,
) -> Result<()> {
    let start = Instant::now();
    let store = link.server.clone();
    let bad = |row: &Row<'_>, cause| BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause };
    let rows = batches.iter().map(Batch::len).sum();
    let mut changes = Vec::with_capacity(rows);
    let mut unfit = Vec::new();
    for row in batches.iter().flat_map(Batch::rows) {
        match store.change(row) {
            Ok(change) => changes.push((row, change)),
            Err(cause) => unfit.push(bad(&row, cause)),
        }
    }
    link.request(
        &changes,
        &mut |connection, changes| store.apply(connection, changes),
        &mut |(row, _), cause| {
            // The task hears of it at once, since it may stop the job.
            backlog.lock().bad.push(bad(row, cause));
            task.wake();
        },
    )?;
    let mut backlog = backlog.lock();
    backlog.rows -= rows;
    backlog.shown.lock().note_delivered(rows as u64);
    backlog.bytes -= batches.iter().map(Batch::byte_len).sum::<usize>();
    backlog.bad.append(&mut unfit);
    if !changes.is_empty() {
        backlog.note_request(changes.len(), start.elapsed());
    }
    drop(backlog);
    task.wake();
    Ok(())
}

struct Writer {
    worker: Worker<Batch>,
    backlog: Arc<Mutex<Backlog>>,
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, _: &mut Vec<BadRecord>) -> Result<()> {
        let mut backlog = self.backlog.lock();
        backlog.rows += batch.len();
        backlog.shown.lock().note_due(batch.len() as u64);
        backlog.bytes += batch.byte_len();
        drop(backlog);
        self.worker.push(vec![batch.clone()]);
        Ok(())
    }

    fn poll(&mut self, waker: &Waker, bad: &mut Vec<BadRecord>) -> Result<bool> {
        self.worker.watch(waker)?;
        let mut backlog = self.backlog.lock();
        bad.append(&mut backlog.bad);
        // There is room for two requests. A larger batch holds the task up while it is in flight, so that
        // the task makes its next one smaller.
        Ok(backlog.has_room(backlog.rows / 2, backlog.bytes / 2))
    }

    fn drain(&mut self, bad: &mut Vec<BadRecord>) -> Result<()> {
        self.worker.drain()?;
        bad.append(&mut self.backlog.lock().bad);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        Ok(Prepared::default())
    }
}
