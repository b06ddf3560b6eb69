//! The writer of a sink in a cluster, whose records wait in memory for their partition's transaction.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use wasmill_core::batch::{BadRecord, Batch, Row};
use wasmill_core::sink::{Barrier, Prepared, Sink};

use super::Target;
use super::records::Records;

pub(super) struct Buffered {
    target: Arc<dyn Target>,
    records: Records,
    size: Arc<AtomicUsize>,
}

impl Buffered {
    pub fn new(target: Arc<dyn Target>, size: Arc<AtomicUsize>) -> Self {
        Self { target, records: Records::default(), size }
    }
}

impl Sink for Buffered {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let encode = |row: Row<'_>, out: &mut Vec<u8>| self.target.encode(row, out);
        let added = batch.rows().map(|row| self.records.push(encode, row, bad)).sum();
        self.size.fetch_add(added, Relaxed);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        let Records { bytes, count } = std::mem::take(&mut self.records);
        Ok(Prepared { pending: (count > 0).then_some(bytes), ..Prepared::default() })
    }
}
