//! What staged and immediate delivery share: chunks and refused records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;

use super::{Chunk, Connection, Settings, Target};
use crate::base::outage::Outage;

/// How long a chunk should take, since a checkpoint may have to wait for it.
const CHUNK_TIME: Duration = Duration::from_millis(500);
const MOST_GROWTH: usize = 16;

/// One sink of a running job.
pub(super) struct Setup {
    pub target: Arc<dyn Target>,
    pub settings: Settings,
    pub cx: Arc<SinkContext>,
}

/// Consecutive records, and how far they are sent.
pub(super) struct Run<'a> {
    pub records: &'a [&'a [u8]],
    /// The number of the first.
    pub first: u64,
    pub has_marker: bool,
}

/// Sends records in order, and keeps its place through failures.
pub(super) struct Sender {
    pub setup: Arc<Setup>,
    /// The number of the next record to send.
    pub next: u64,
    /// What `next` would be if the chunk that failed last was stored after all.
    pub in_doubt: Option<u64>,
    /// The end of the last chunk that was refused, while the record at fault is being looked for.
    refused_until: u64,
    size: ChunkSize,
    pub outage: Outage,
}

/// How many records the server takes in [`CHUNK_TIME`].
struct ChunkSize {
    records: usize,
    /// What even the smallest chunk takes.
    overhead: Duration,
}

impl ChunkSize {
    fn note(&mut self, records: usize, took: Duration) {
        self.overhead = if records == 1 { took } else { self.overhead.min(took) };
        let allowed = CHUNK_TIME.max(2 * self.overhead);
        let fitting = (records as f64 * allowed.div_duration_f64(took)).round() as usize;
        self.records = match took > allowed {
            true => fitting.max(1),
            false => self.records.max(fitting.min(records * MOST_GROWTH)),
        };
    }
}

impl Sender {
    pub fn new(setup: Arc<Setup>, next: u64) -> Self {
        let outage = Outage::new("sink", setup.cx.clone(), setup.target.describe());
        let size = ChunkSize { records: 1, overhead: Duration::ZERO };
        Self { setup, next, in_doubt: None, refused_until: 0, size, outage }
    }

    /// Sleeps before another try if `failure` may pass, and otherwise returns it.
    pub fn wait_out(&mut self, failure: Failure) -> anyhow::Result<()> {
        match failure {
            Failure::Away(error) => self.outage.wait_out(error, || false),
            failure => Err(failure.into_error()),
        }
    }

    /// Sends what is left of `run`, or stops at the first chunk that ends after `until`. It never fails with
    /// [`Failure::Refused`].
    pub fn send(
        &mut self,
        connection: &mut dyn Connection,
        run: &Run<'_>,
        until: Option<Instant>,
    ) -> Result<(), Failure> {
        loop {
            let left = run.records.get((self.next - run.first) as usize..).unwrap_or_default();
            if left.is_empty() {
                return Ok(());
            }
            self.send_chunk(connection, &left[..left.len().min(self.chunk_records())], run.has_marker)?;
            if until.is_some_and(|until| Instant::now() >= until) {
                return Ok(());
            }
        }
    }

    fn chunk_records(&self) -> usize {
        match self.refused_until.saturating_sub(self.next) as usize {
            0 => self.size.records.min(self.setup.target.chunk_records()),
            suspects => (suspects / 2).max(1),
        }
    }

    fn send_chunk(
        &mut self,
        connection: &mut dyn Connection,
        records: &[&[u8]],
        has_marker: bool,
    ) -> Result<(), Failure> {
        let end = self.next + records.len() as u64;
        let chunk = Chunk { records, marker: has_marker.then_some(end) };
        self.in_doubt = Some(end);
        let started = Instant::now();
        match connection.send(&chunk) {
            Ok(()) => {
                self.size.note(records.len(), started.elapsed());
                self.next = end;
            }
            Err(Failure::Refused(_)) if records.len() > 1 => self.refused_until = end,
            Err(Failure::Refused(error)) => {
                self.skip(connection, chunk, &error)?;
                self.next = end;
                self.refused_until = 0;
            }
            Err(failure) => {
                // The chunk may have been too large for the `timeout`.
                self.size.records = self.size.records.div_ceil(4);
                return Err(failure);
            }
        }
        self.in_doubt = None;
        self.outage.note_answer();
        Ok(())
    }

    fn skip(
        &self,
        connection: &mut dyn Connection,
        chunk: Chunk<'_>,
        why: &anyhow::Error,
    ) -> Result<(), Failure> {
        let Setup { target, settings, cx } = &*self.setup;
        if settings.skips_refused() && chunk.marker.is_some() {
            connection.send(&Chunk { records: &[], ..chunk }).map_err(|failure| match failure {
                Failure::Refused(error) => Failure::Fatal(error),
                other => other,
            })?;
        }
        Ok(settings.skip(cx, &target.describe(), &target.show(chunk.records[0]), why)?)
    }
}
