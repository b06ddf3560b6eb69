//! The writer of a sink in a cluster, whose records wait in memory for their partition's transaction.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::sink::{Barrier, Prepared, Sink};

use super::RowEncoder;
use super::records::Records;

pub(super) struct Buffered {
    encode: RowEncoder,
    records: Records,
    size: Arc<AtomicUsize>,
}

impl Buffered {
    pub fn new(encode: RowEncoder, size: Arc<AtomicUsize>) -> Self {
        Self { encode, records: Records::default(), size }
    }
}

impl Sink for Buffered {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let added = batch.rows().map(|row| self.records.push(&mut self.encode, row, bad)).sum();
        self.size.fetch_add(added, Relaxed);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        let Records { bytes, count } = std::mem::take(&mut self.records);
        Ok(Prepared { pending: (count > 0).then_some(bytes), ..Prepared::default() })
    }
}
