//! `delivery = "immediate"`: rows are sent as they come, and all are answered before a barrier passes.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::sink::{Barrier, Prepared, Sink};

use super::outbox::Outbox;
use super::record::{Decoder, Encoder};
use super::request::{Record, Request};
use crate::base::http::Dispatcher;
use crate::base::staged::FILE_BYTES;

/// How often a wait for answers looks whether the job is ending.
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// What the writers of an attempt share, so that `max_in_flight` holds for them all.
pub struct SharedDispatcher {
    dispatcher: Dispatcher<Outbox>,
    /// No other attempt has it.
    name: Arc<str>,
    batch_size: Option<usize>,
    /// The number of the next record.
    next: Mutex<u64>,
}

impl SharedDispatcher {
    pub fn new(dispatcher: Dispatcher<Outbox>, run: &str, batch_size: Option<usize>) -> Self {
        let name = format!("{run}-{:016x}", fastrand::u64(..)).into();
        Self { dispatcher, name, batch_size, next: Mutex::new(0) }
    }

    /// Whether more requests should be added. `waker` is called when that may have changed.
    fn has_room(&self, waker: &Waker) -> bool {
        self.dispatcher.watch(waker, |state| state.work.has_room(&state.concurrency))
    }

    /// Queues a request, and returns the number that follows its records.
    fn send(&self, records: Vec<Record>) -> u64 {
        let mut next = self.next.lock();
        let is_array = self.batch_size.is_some();
        let request =
            Request { name: self.name.clone(), first: *next, records, is_array, ..Request::default() };
        *next = request.numbers().end;
        self.dispatcher.with(|state| state.work.push_unlogged(request));
        *next
    }
}

pub struct Immediate {
    shared: Arc<SharedDispatcher>,
    encoder: Encoder,
    decoder: Decoder,
    /// The records of a request that is not full yet, and their size.
    open: Vec<Record>,
    open_bytes: usize,
    /// Whether that request has got records since the last flush.
    has_grown: bool,
    waker: Waker,
    /// The end of this writer's last request.
    queued_until: u64,
}

impl Immediate {
    pub fn new(shared: Arc<SharedDispatcher>, encoder: Encoder, decoder: Decoder) -> Self {
        Self {
            shared,
            encoder,
            decoder,
            open: Vec::new(),
            open_bytes: 0,
            has_grown: false,
            waker: Waker::noop().clone(),
            queued_until: 0,
        }
    }

    fn close_request(&mut self) {
        if !self.open.is_empty() {
            self.open_bytes = 0;
            self.queued_until = self.shared.send(std::mem::take(&mut self.open));
        }
    }
}

impl Sink for Immediate {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let mut encoded = Vec::new();
        for row in batch.rows() {
            encoded.clear();
            if let Err(cause) = self.encoder.encode(row, &mut encoded) {
                bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
                continue;
            }
            self.open_bytes += encoded.len();
            self.has_grown = true;
            self.open.push(self.decoder.decode(&encoded));
            if self.open.len() >= self.shared.batch_size.unwrap_or(1) || self.open_bytes >= FILE_BYTES {
                self.close_request();
            }
        }
        Ok(())
    }

    fn poll(&mut self, waker: &Waker, _: &mut Vec<BadRecord>) -> Result<bool> {
        self.waker.clone_from(waker);
        let has_room = self.shared.has_room(waker);
        self.shared.dispatcher.check().map(|()| has_room)
    }

    fn drain(&mut self, _: &mut Vec<BadRecord>) -> Result<()> {
        self.close_request();
        let dispatcher = &self.shared.dispatcher;
        let end = self.queued_until;
        while !dispatcher
            .wait_until(CHECK_EVERY, |state| state.work.queue.earliest().is_none_or(|first| first >= end))
        {
            dispatcher.check()?;
        }
        Ok(())
    }

    /// While the server is busy, a batch stays open for as long as more rows are at hand.
    fn flush(&mut self) -> Result<()> {
        let dispatcher = &self.shared.dispatcher;
        if self.open.is_empty() || !self.shared.has_room(&self.waker) {
            return Ok(());
        }
        if std::mem::take(&mut self.has_grown) && dispatcher.with(|state| state.work.queue.len() > 0) {
            self.waker.wake_by_ref();
        } else {
            self.close_request();
        }
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        self.drain(&mut Vec::new()).map(|()| Prepared::default())
    }
}
