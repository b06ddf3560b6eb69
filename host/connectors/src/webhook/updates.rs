//! Makes one request of a retraction and the record that replaces it, so that readers never see the URL deleted.

use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use foldhash::HashSet;
use wasmill_core::batch::{BadRecord, Batch, Projection, RowKind};
use wasmill_core::sink::{Barrier, Prepared, Sink};

use super::target::Target;

/// Keeps from `sink` each retraction whose URL a later record of its batch writes.
pub struct Updates {
    pub sink: Box<dyn Sink>,
    pub target: Arc<Target>,
}

impl Sink for Updates {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        if batch.headers().iter().all(|header| header.kind != RowKind::Retract) {
            return self.sink.write(batch, bad);
        }
        let mut written = HashSet::default();
        let is_needed = |&index: &u32| {
            let row = batch.row(index as usize);
            match self.target.values_of(row) {
                Ok(values) if row.header.kind == RowKind::Retract => return !written.contains(&values),
                values => written.extend(values),
            }
            true
        };
        let mut rows = Vec::from_iter((0..batch.len() as u32).rev().filter(is_needed));
        rows.reverse();
        let mut needed = Batch::default();
        needed.extend(batch, &rows, Projection::default());
        self.sink.write(&needed, bad)
    }

    fn poll(&mut self, waker: &Waker, bad: &mut Vec<BadRecord>) -> Result<bool> {
        self.sink.poll(waker, bad)
    }

    fn drain(&mut self, bad: &mut Vec<BadRecord>) -> Result<()> {
        self.sink.drain(bad)
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared> {
        self.sink.prepare(barrier)
    }
}
