//! Stages one writer's rows until a barrier, and pauses the sources when too many wait.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::records::{FILE_BYTES, Records};
use super::sending::Setup;
use crate::batch::{BadRecord, Batch};
use crate::metrics::Gauge;
use crate::sink::{Barrier, Prepared, Sink, StagedFile};

#[derive(Default)]
struct Sizes {
    undelivered: u64,
    since_barrier: u64,
    is_paused: bool,
}

/// How much all the writers of a sink have staged in one attempt.
pub(super) struct Backlog {
    setup: Arc<Setup>,
    sizes: Mutex<Sizes>,
    gauge: Arc<Gauge>,
}

impl Backlog {
    pub fn new(setup: Arc<Setup>, restored_bytes: u64) -> Self {
        let sizes = Mutex::new(Sizes { undelivered: restored_bytes, ..Sizes::default() });
        Self { gauge: setup.cx.metrics.gauge("staged_bytes"), setup, sizes }
    }

    fn change(&self, change: impl FnOnce(&mut Sizes)) {
        let (job, limit) = (&self.setup.cx.job, self.setup.settings.max_staged_bytes);
        let sizes = &mut *self.sizes.lock();
        let before = sizes.since_barrier;
        change(sizes);
        self.gauge.set(sizes.undelivered as f64);
        // At half, so that one half can be sent while the other fills.
        if before <= limit / 2 && sizes.since_barrier > limit / 2 {
            job.hurry();
        }
        if sizes.is_paused != (sizes.undelivered >= limit) {
            sizes.is_paused = !sizes.is_paused;
            job.pause_sources(sizes.is_paused);
        }
    }

    pub fn note_delivered(&self, bytes: u64) {
        self.change(|sizes| sizes.undelivered -= bytes);
        // Writers pass a barrier one by one, so the sum may never have fallen below half.
        if self.sizes.lock().since_barrier > self.setup.settings.max_staged_bytes / 2 {
            self.setup.cx.job.hurry();
        }
    }
}

pub(super) struct Writer {
    backlog: Arc<Backlog>,
    open: Records,
    closed: Vec<StagedFile>,
    /// Holds the closed files. It has no name, so that a kill leaves nothing behind.
    spill: Option<Arc<File>>,
    spilled_bytes: u64,
}

impl Writer {
    pub fn new(backlog: Arc<Backlog>) -> Self {
        Self { backlog, open: Records::default(), closed: Vec::new(), spill: None, spilled_bytes: 0 }
    }

    fn spill(&mut self) -> std::io::Result<()> {
        let spill = match &self.spill {
            Some(spill) => spill.clone(),
            None => self.spill.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let (offset, length) = (self.spilled_bytes, self.open.bytes.len());
        spill.write_all_at(&self.open.bytes, offset)?;
        self.spilled_bytes += length as u64;
        self.open.bytes.clear();
        self.closed.push(StagedFile {
            records: std::mem::take(&mut self.open.count),
            write: Box::new(move |out| {
                let mut bytes = vec![0; length];
                spill.read_exact_at(&mut bytes, offset)?;
                Ok(out.write_all(&bytes)?)
            }),
        });
        Ok(())
    }
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let mut added = 0;
        for row in batch.rows() {
            added += self.open.push(&*self.backlog.setup.target, row, bad) as u64;
            if self.open.bytes.len() >= FILE_BYTES {
                self.spill().with_context(|| {
                    let folder = std::env::temp_dir();
                    format!("cannot stage records in {}; set TMPDIR to a folder with room", folder.display())
                })?;
            }
        }
        self.backlog.change(|sizes| {
            sizes.undelivered += added;
            sizes.since_barrier += added;
        });
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        let (Records { bytes, count }, mut staged) =
            (std::mem::take(&mut self.open), std::mem::take(&mut self.closed));
        let prepared_bytes = std::mem::take(&mut self.spilled_bytes) + bytes.len() as u64;
        self.backlog.change(|sizes| sizes.since_barrier -= prepared_bytes);
        self.spill = None;
        if count > 0 {
            staged
                .push(StagedFile { records: count, write: Box::new(move |out| Ok(out.write_all(&bytes)?)) });
        }
        Ok(Prepared { staged, ..Prepared::default() })
    }
}
