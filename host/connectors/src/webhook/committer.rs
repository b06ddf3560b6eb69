//! `delivery = "checkpoint"`: divides the write-ahead log into requests, and records in it which were
//! answered.
//!
//! The server keeps no marker, so after a crash it gets requests again. Each is the same as before, since it follows
//! from its file and that file's [`Requests`] alone, and those are in a checkpoint before it is first sent.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use wasmill_core::sink::{LogFile, Requests, Start, WriteAheadLog, split_records};
use wasmill_core::storage::Storage;
use xxhash_rust::xxh3::xxh3_64;

use super::outbox::{FinalAnswer, Outbox};
use super::record::Decoder;
use super::request::Request;
use crate::base::http::Dispatcher;

/// How long a call waits for answers. Checkpoints are written by the same thread.
const TURN: Duration = Duration::from_millis(100);
/// How long an attempt that ends waits for its last answers. A request that is slower comes again.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// No further file is read while the queue has this much.
const QUEUE_REQUESTS: usize = 16_384;
const QUEUE_BYTES: usize = 32 << 20;

pub struct Committer {
    dispatcher: Dispatcher<Outbox>,
    decoder: Decoder,
    batch_size: Option<usize>,
    run: String,
    /// The end of what earlier attempts have staged.
    restored_until: u64,
    /// The end of what the dispatcher has been given.
    queued_until: u64,
    /// The batches whose refusal the last call has noted in the log.
    refused: Vec<u64>,
}

impl Committer {
    pub fn new(
        dispatcher: Dispatcher<Outbox>,
        decoder: Decoder,
        batch_size: Option<usize>,
        start: Start<'_>,
    ) -> Self {
        let run = start.run.to_owned();
        let restored_until = start.log.end();
        Self { dispatcher, decoder, batch_size, run, restored_until, queued_until: 0, refused: Vec::new() }
    }

    /// See [`SinkFactory::deliver`](wasmill_core::sink::SinkFactory::deliver).
    pub fn deliver(&mut self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        if log.files.iter().any(|file| file.requests.is_none()) {
            // 0.1.0 cut its files by the manifest that it was run with.
            for file in &mut log.files {
                file.requests.get_or_insert(Requests { batch_size: self.batch_size, ..Requests::default() });
            }
            return Ok(Some(Duration::ZERO));
        }
        self.dispatcher.with(|state| self.refused.drain(..).for_each(|id| state.work.queue.halve(id)));
        let is_short =
            |outbox: &Outbox| outbox.queue.len() < QUEUE_REQUESTS && outbox.queue.bytes() < QUEUE_BYTES;
        for file in &log.files[log.files.partition_point(|file| file.first < self.queued_until)..] {
            if !self.dispatcher.with(|state| is_short(&state.work)) {
                break;
            }
            let requests = self.cut(file, log.delivered, storage)?;
            self.dispatcher
                .with(|state| requests.into_iter().for_each(|request| state.work.queue.push(request)));
            self.queued_until = file.first + file.records;
        }
        // With nothing in flight or due, the dispatcher waits for this committer or has failed.
        self.dispatcher.wait_until(TURN, |state| {
            state.in_flight == 0 && (!state.work.queue.has_ready() || state.check().is_err())
        });
        let is_away = self.dispatcher.with(|state| {
            self.refused = note_final_answers(&mut state.work, log);
            state.check().map(|()| state.is_away())
        })?;
        Ok((!log.files.is_empty()).then_some(if is_away { TURN } else { Duration::ZERO }))
    }

    /// See [`SinkFactory::settle`](wasmill_core::sink::SinkFactory::settle).
    pub fn settle(&self, log: &mut WriteAheadLog) {
        self.dispatcher.close();
        self.dispatcher.wait_until(SETTLING_TIME, |state| state.in_flight == 0);
        self.dispatcher.with(|state| note_final_answers(&mut state.work, log));
    }

    /// The requests of a file that the server is not known to have.
    fn cut(&mut self, file: &LogFile, delivered: u64, storage: &dyn Storage) -> Result<Vec<Request>> {
        let Requests { batch_size, refused, answered } = &file.requests.clone().unwrap_or_default();
        // Numbers come again after a start from an older checkpoint, and a file's name never does.
        let name: Arc<str> = format!("{}-{:016x}", self.run, xxh3_64(file.file.name.as_bytes())).into();
        let bytes = file.file.read(storage)?;
        let size = batch_size.unwrap_or(1);
        let records = split_records(&bytes)?;
        let batch = |(index, records): (usize, &[&[u8]])| Request {
            name: name.clone(),
            first: file.first + (index * size) as u64,
            records: records.iter().map(|record| self.decoder.decode(record)).collect(),
            is_array: batch_size.is_some(),
            is_restored: file.first < self.restored_until,
            is_in_doubt: false,
        };
        let mut stack = Vec::from_iter(records.chunks(size).enumerate().map(batch).rev());
        let mut requests = Vec::new();
        while let Some(mut request) = stack.pop() {
            let Range { start, end } = request.numbers();
            if end <= delivered
                || answered.range(..=start).next_back().is_some_and(|(_, &until)| end <= until)
            {
                continue;
            }
            // 0.1.0 noted of a refused batch only how far its halves had got.
            let was_refused = refused.contains(&(start, end)) || start < delivered;
            if was_refused && request.records.len() > 1 {
                stack.extend(request.halves().into_iter().rev());
            } else {
                // The server is not at work on a record that it has refused, so a 409 is another refusal.
                request.is_restored &= !was_refused;
                requests.push(request);
            }
        }
        Ok(requests)
    }
}

/// Moves the final answers into the log, and returns the batches that were refused.
fn note_final_answers(outbox: &mut Outbox, log: &mut WriteAheadLog) -> Vec<u64> {
    let mut batches = Vec::new();
    for (numbers, final_answer) in outbox.final_answers.drain(..) {
        let index = log.files.partition_point(|file| file.first <= numbers.start) - 1;
        let Requests { refused, answered, .. } = log.files[index].requests.get_or_insert_default();
        match final_answer {
            FinalAnswer::Done => {
                let before =
                    answered.range(..numbers.start).next_back().filter(|(_, end)| **end == numbers.start);
                let start = before.map_or(numbers.start, |(&start, _)| start);
                let end = answered.remove(&numbers.end).unwrap_or(numbers.end);
                answered.insert(start, end);
            }
            FinalAnswer::Refused => {
                refused.insert((numbers.start, numbers.end));
                batches.extend((numbers.end - numbers.start > 1).then_some(numbers.start));
            }
        }
    }
    while let Some(requests) = log.files.first_mut().and_then(|file| file.requests.as_mut())
        && let Some(end) = requests.answered.remove(&log.delivered)
    {
        requests.refused.retain(|&(_, until)| until > end);
        log.advance(end);
    }
    batches
}
