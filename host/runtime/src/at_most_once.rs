//! At-most-once for a sink that has no transactions.
//!
//! Its rows wait in memory until their checkpoint is complete, and are not in that checkpoint. So a
//! restore never makes them again, and a crash just after the checkpoint loses them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::message::cause_and_record;
use wasmill_core::sink::{Barrier, Prepared, Sink, SinkContext, SinkFactory, Start, WriteAheadLog};
use wasmill_core::storage::Storage;

use crate::event::{Event, Handle};

/// A writer that holds this much asks for a checkpoint.
const HURRY_BYTES: usize = 16 << 20;
/// Past this, checkpoints are failing and the job gives up.
const MOST_BYTES: usize = 1 << 30;

#[derive(Default)]
struct Held {
    /// Rows before a barrier, by a token that only this process knows.
    prepared: BTreeMap<Vec<u8>, (Barrier, Vec<Batch>)>,
    bytes: usize,
    run: String,
    writer: Option<Box<dyn Sink>>,
}

#[derive(Clone)]
pub(super) struct AtMostOnceFactory {
    inner: Arc<dyn SinkFactory>,
    held: Arc<Mutex<Held>>,
    events: Handle,
}

impl AtMostOnceFactory {
    pub fn new(inner: Arc<dyn SinkFactory>, events: Handle) -> Self {
        Self { inner, held: Arc::default(), events }
    }

    fn release(&self, pending: &[Vec<u8>]) -> Result<()> {
        let held = &mut *self.held.lock();
        for (barrier, batches) in pending.iter().filter_map(|token| held.prepared.remove(token)) {
            let writer = match &mut held.writer {
                Some(writer) => writer,
                closed => closed.insert(self.inner.open(&held.run, 0)?),
            };
            let mut bad = Vec::new();
            for batch in &batches {
                held.bytes -= weight(batch);
                writer.write(batch, &mut bad)?;
                if !writer.poll(Waker::noop(), &mut bad)? {
                    writer.drain(&mut bad)?;
                }
            }
            writer.drain(&mut bad)?;
            writer.prepare(barrier)?;
            if let Some(bad) = bad.first() {
                bail!("cannot write a record: {}", cause_and_record(&bad.cause, &bad.raw));
            }
        }
        Ok(())
    }
}

fn weight(batch: &Batch) -> usize {
    batch.byte_len() + 128 * batch.len()
}

impl SinkFactory for AtMostOnceFactory {
    fn attach(&self, cx: SinkContext) {
        self.inner.attach(cx);
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        self.inner.check(start)
    }

    fn commit(&self, pending: &[Vec<u8>]) -> Result<()> {
        self.events.send(Event::Releasing(true));
        let released = self.release(pending);
        self.events.send(Event::Releasing(false));
        released
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        *self.held.lock() = Held { run: start.run.to_owned(), ..Held::default() };
        self.inner.clean(start)
    }

    fn deliver(&self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        self.inner.deliver(log, storage)
    }

    fn settle(&self, log: &mut WriteAheadLog) {
        self.inner.settle(log);
    }

    fn open(&self, _run: &str, _index: usize) -> Result<Box<dyn Sink>> {
        Ok(Box::new(AtMostOnceWriter { batches: Vec::new(), bytes: 0, factory: self.clone() }))
    }

    fn is_transactional(&self) -> bool {
        true
    }
}

struct AtMostOnceWriter {
    batches: Vec<Batch>,
    bytes: usize,
    factory: AtMostOnceFactory,
}

impl Sink for AtMostOnceWriter {
    fn write(&mut self, batch: &Batch, _bad: &mut Vec<BadRecord>) -> Result<()> {
        if self.bytes < HURRY_BYTES && self.bytes + weight(batch) >= HURRY_BYTES {
            self.factory.events.send(Event::Hurry);
        }
        self.bytes += weight(batch);
        self.batches.push(batch.clone());
        // The lock is held while rows are written, so a slow reader slows the job down.
        let mut held = self.factory.held.lock();
        held.bytes += weight(batch);
        ensure!(
            held.bytes <= MOST_BYTES,
            "at-most-once output has waited for a checkpoint until it filled 1 GiB"
        );
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared> {
        if self.batches.is_empty() {
            return Ok(Prepared::default());
        }
        self.bytes = 0;
        let token = fastrand::u128(..).to_le_bytes().to_vec();
        self.factory.held.lock().prepared.insert(token.clone(), (barrier, std::mem::take(&mut self.batches)));
        Ok(Prepared { pending: Some(token), ..Prepared::default() })
    }
}
