//! `delivery = "immediate"`: each writer sends its rows as they come, and before any barrier passes.

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::metrics::BacklogPart;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{Barrier, Prepared, Sink, split_records};

use super::records::{FILE_BYTES, Records};
use super::sending::{Run, Sender, Setup};
use super::{Connection, RowEncoder};

pub(super) struct Immediate {
    encode: RowEncoder,
    sender: Sender,
    connection: Option<Box<dyn Connection>>,
    unsent: Records,
    shown: BacklogPart,
}

impl Immediate {
    pub fn new(setup: Arc<Setup>) -> Self {
        let encode = setup.target.clone().encoder();
        let shown = setup.cx.metrics.backlog.join();
        Self { shown, encode, sender: Sender::new(setup, 0), connection: None, unsent: Records::default() }
    }

    fn send(&mut self, records: &[&[u8]], first: u64) -> Result<(), Failure> {
        let mut connection =
            self.connection.take().map_or_else(|| self.sender.setup.target.connect(None), Ok)?;
        self.sender.send(&mut *connection, &Run { records, first, has_marker: false }, None)?;
        self.connection = Some(connection);
        Ok(())
    }
}

impl Sink for Immediate {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        for row in batch.rows() {
            self.unsent.push(&mut self.encode, row, bad);
        }
        if self.unsent.bytes.len() >= FILE_BYTES { self.flush() } else { Ok(()) }
    }

    /// Holds the task up while the server is away, which is what slows the sources.
    fn flush(&mut self) -> Result<()> {
        if self.unsent.count == 0 {
            return Ok(());
        }
        let unsent = std::mem::take(&mut self.unsent);
        let first = self.sender.next;
        let records = split_records(&unsent.bytes)?;
        self.shown.lock().note_due(unsent.count);
        while let Err(failure) = self.send(&records, first) {
            self.sender.wait_out(failure)?;
        }
        self.shown.lock().note_delivered(unsent.count);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        self.flush().map(|()| Prepared::default())
    }
}
