//! Stages one writer's rows until a barrier.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use wasmill_core::batch::{BadRecord, Batch, Row};
use wasmill_core::sink::{Barrier, Prepared, Requests, Sink, StagedFile};

use super::backlog::{Amount, Backlog};
use super::records::{FILE_BYTES, Records};

/// Makes the files of a sink's log.
pub struct Writer<E> {
    backlog: Arc<Backlog>,
    requests: Option<Requests>,
    encode: E,
    since_barrier: Amount,
    open: Records,
    closed: Vec<StagedFile>,
    /// Holds the closed files. It has no name, so that a kill leaves nothing behind.
    spill: Option<Arc<File>>,
    spilled_bytes: u64,
}

impl<E: FnMut(Row<'_>, &mut Vec<u8>) -> Result<(), String>> Writer<E> {
    /// Each file gets `requests`. `encode` is like a [`RowEncoder`](super::RowEncoder).
    pub fn new(backlog: Arc<Backlog>, requests: Option<Requests>, encode: E) -> Self {
        let (since_barrier, open, closed) = Default::default();
        Self { backlog, requests, encode, since_barrier, open, closed, spill: None, spilled_bytes: 0 }
    }

    fn spill(&mut self) -> std::io::Result<()> {
        let spill = match &self.spill {
            Some(spill) => spill.clone(),
            None => self.spill.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let offset = self.spilled_bytes;
        let length = self.open.bytes.len();
        spill.write_all_at(&self.open.bytes, offset)?;
        self.spilled_bytes += length as u64;
        self.open.bytes.clear();
        self.closed.push(StagedFile {
            records: std::mem::take(&mut self.open.count),
            requests: self.requests.clone(),
            write: Box::new(move |out| {
                let mut bytes = vec![0; length];
                spill.read_exact_at(&mut bytes, offset)?;
                Ok(out.write_all(&bytes)?)
            }),
        });
        Ok(())
    }
}

impl<E: FnMut(Row<'_>, &mut Vec<u8>) -> Result<(), String> + Send> Sink for Writer<E> {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let mut added = Amount::default();
        for row in batch.rows() {
            let bytes = self.open.push(&mut self.encode, row, bad) as u64;
            added += Amount { bytes, records: u64::from(bytes > 0) };
            if self.open.bytes.len() >= FILE_BYTES {
                self.spill().with_context(|| {
                    let folder = std::env::temp_dir();
                    format!("cannot stage records in {}; set TMPDIR to a folder with room", folder.display())
                })?;
            }
        }
        self.since_barrier += added;
        self.backlog.note_staged(added);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        let Records { bytes, count } = std::mem::take(&mut self.open);
        let mut staged = std::mem::take(&mut self.closed);
        self.backlog.note_barrier(std::mem::take(&mut self.since_barrier));
        self.spill = None;
        self.spilled_bytes = 0;
        if count > 0 {
            staged.push(StagedFile {
                records: count,
                requests: self.requests.clone(),
                write: Box::new(move |out| Ok(out.write_all(&bytes)?)),
            });
        }
        Ok(Prepared { staged, ..Prepared::default() })
    }
}
