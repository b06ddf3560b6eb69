//! What staged and immediate delivery share: chunks and refused records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::{Chunk, Connection, Settings, Target};
use crate::connectors::Failure;
use crate::connectors::outage::Outage;
use crate::log;
use crate::sink::SinkContext;

/// Half of what a stop waits for its checkpoint, which is written after the one being delivered.
const ENDING_PATIENCE: Duration = Duration::from_secs(10);

/// One sink of a running job.
pub(super) struct Setup {
    pub target: Arc<dyn Target>,
    pub settings: Settings,
    pub cx: SinkContext,
}

/// Consecutive records, and how far they are sent.
pub(super) struct Run<'a> {
    pub records: &'a [&'a [u8]],
    /// The number of the first.
    pub first: u64,
    /// Starts the id of each chunk.
    pub name: &'a str,
    pub has_marker: bool,
}

/// Sends records in order, and keeps its place through failures.
pub(super) struct Sender {
    pub setup: Arc<Setup>,
    /// The number of the next record to send.
    pub next: u64,
    /// What `next` would be if the chunk that failed last was stored after all.
    pub in_doubt: Option<u64>,
    /// The most records in the next chunk, while one that was refused is being halved.
    limit: usize,
    pub outage: Outage,
    /// When it first saw that the job is ending.
    ending_since: Option<Instant>,
}

impl Sender {
    pub fn new(setup: Arc<Setup>, next: u64) -> Self {
        let Setup { target, cx, .. } = &*setup;
        let outage = Outage::new(format!("sink `{}`", cx.name), target.describe(), cx.metrics.clone());
        Self { limit: usize::MAX, setup, next, in_doubt: None, outage, ending_since: None }
    }

    /// Whether a job that is ending should leave the rest of its log to the next run.
    pub fn is_out_of_time(&mut self) -> bool {
        !self.setup.cx.job.wait(Duration::ZERO)
            && self.ending_since.get_or_insert_with(Instant::now).elapsed() >= ENDING_PATIENCE
    }

    /// Sends what is left of `run`, of a log only [as long as there is time](Self::is_out_of_time). It never fails with [`Failure::Refused`].
    pub fn send(&mut self, connection: &mut dyn Connection, run: &Run<'_>) -> Result<(), Failure> {
        loop {
            let sent = (self.next - run.first) as usize;
            if sent >= run.records.len() || (run.has_marker && self.is_out_of_time()) {
                return Ok(());
            }
            let records = &run.records[sent..self.chunk_end(sent, run.records.len())];
            let end = self.next + records.len() as u64;
            let id = &format!("{}-{}-{}", run.name, self.next, records.len());
            let chunk = Chunk { records, marker: run.has_marker.then_some(end), id };
            self.in_doubt = Some(end);
            match connection.send(&chunk) {
                Err(Failure::Refused(_)) if records.len() > 1 => self.limit = records.len() - 1,
                Err(Failure::Refused(error)) => {
                    self.skip(connection, chunk, &error)?;
                    (self.next, self.limit) = (end, usize::MAX);
                }
                Err(failure) => return Err(failure),
                Ok(()) => (self.next, self.limit) = (end, usize::MAX),
            }
            self.in_doubt = None;
            self.outage.note_answer();
        }
    }

    /// Where the chunk that starts at `start` ends. Chunks are whole blocks, or halves of them, or halves
    /// of those. So they are cut alike, and keep their ids, wherever a restore takes up the sending.
    fn chunk_end(&self, start: usize, total: usize) -> usize {
        let block = self.setup.target.chunk_records();
        let mut low = start - start % block;
        let mut high = total.min(low + block);
        while low < start || high - low > self.limit {
            let middle = low.midpoint(high);
            if start < middle { high = middle } else { low = middle }
        }
        high
    }

    fn skip(
        &self,
        connection: &mut dyn Connection,
        chunk: Chunk<'_>,
        why: &anyhow::Error,
    ) -> Result<(), Failure> {
        let Setup { target, settings, cx } = &*self.setup;
        let name = &cx.name;
        let why = log::cause_and_record(&format!("{why:#}"), &target.show(chunk.records[0]));
        let refusal = format!("{} will never accept a record: {why}", target.describe());
        if !settings.skips_refused {
            return Err(Failure::Fatal(anyhow!(
                "{refusal}\n  Nothing is lost. Run again once the server accepts it, or skip such records with \
                 `sinks.{name}.on_refusal = \"skip\"`."
            )));
        }
        if chunk.marker.is_some() && target.keeps_markers() {
            connection.send(&Chunk { records: &[], ..chunk }).map_err(|failure| match failure {
                Failure::Refused(error) => Failure::Fatal(error),
                other => other,
            })?;
        }
        log::warn(format_args!("sink `{name}` skips a record, since {refusal}"));
        cx.metrics.counter("skipped").add(1);
        Ok(())
    }
}
