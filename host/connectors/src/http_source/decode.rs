//! Cuts the body of a request into the items of an entry.
//!
//! That happens before the answer, so a sender hears of a bad record that nothing would keep, and the job goes on.

use std::io::{Cursor, Read};
use std::sync::Arc;

use wasmill_core::batch::{BadRecord, Batch, Header, Origin, Row};
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::json::Scanner;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::time::NO_TIME;
use wasmill_core::timestamp::LocalTimes;
use wasmill_core::watermark::RecordTimes;
use wasmill_formats::Content;
use wasmill_formats::read::{MessageReader, RecordReader, Settings, Step, decompressed, oversized};
use wasmill_formats::schema::Language;

use super::Limits;
use super::entry::Item;

const BATCH_ROWS: usize = 1024;

/// The records of one request.
#[derive(Default)]
pub struct Records {
    pub items: Vec<u8>,
    pub good: usize,
    pub bad: usize,
}

/// Why nothing of a request is stored.
pub enum Fault {
    /// With the cause.
    Malformed(String),
    /// Its text is over `max_body`.
    LongText,
    /// Its records are over [`Limits::largest_request`].
    LargeRecords,
}

impl Fault {
    fn unreadable(error: &anyhow::Error) -> Self {
        Self::Malformed(format!("cannot read the body: {error:#}"))
    }
}

/// What the headers say of a body in Protobuf, whose bytes do not show it.
#[derive(Clone, Copy)]
pub struct Framing {
    /// Whether it has any number of messages, each after its length. Otherwise it is one.
    pub is_delimited: bool,
    pub is_compressed: bool,
}

pub struct Decoding {
    format: Arc<Settings>,
    limits: Limits,
    keeps_bad: bool,
    /// Set if a record with no usable time would end the job.
    times: Option<RecordTimes>,
}

impl Decoding {
    /// Unless it `keeps_bad` records, one of them spoils its request.
    pub fn new(format: Arc<Settings>, limits: Limits, keeps_bad: bool, times: Option<RecordTimes>) -> Self {
        Self { format, limits, keeps_bad, times: times.filter(|_| !keeps_bad) }
    }

    pub fn decode(&self, body: Vec<u8>, framing: Framing) -> Result<Records, Fault> {
        let content = self.format.format_or_json().content;
        let mut checks = Checks {
            json: (content == Content::Json).then(|| Scanner::new::<&str>(&[])),
            times: self.times.clone().map(|times| (times, LocalTimes::default())),
        };
        if content.language() == Some(Language::Protobuf) && !framing.is_delimited {
            let message = if framing.is_compressed { self.decompress(body)? } else { body };
            return self.decode_message(message, &mut checks);
        }
        self.decode_stream(body, &mut checks)
    }

    fn decompress(&self, body: Vec<u8>) -> Result<Vec<u8>, Fault> {
        let mut plain = Vec::new();
        let mut limited = decompressed(Box::new(Cursor::new(body))).take(self.limits.max_body as u64 + 1);
        limited.read_to_end(&mut plain).map_err(|error| Fault::unreadable(&error.into()))?;
        if plain.len() > self.limits.max_body { Err(Fault::LongText) } else { Ok(plain) }
    }

    fn decode_message(&self, message: Vec<u8>, checks: &mut Checks) -> Result<Records, Fault> {
        let (mut records, mut batch) = (Records::default(), Batch::default());
        let origin = Origin { place: 0, position: 1 };
        let mut emit = |record: &[u8]| {
            let fits = record.len() <= MAX_RECORD_BYTES;
            fits.then(|| batch.push(Header::new(origin), record)).ok_or_else(oversized)
        };
        if let Err(cause) = MessageReader::new(self.format.clone()).read(&message, None, &mut emit) {
            batch.bad.push(BadRecord { raw: message, origin, cause });
        }
        self.add(&mut batch, checks, &mut records).map(|()| records)
    }

    fn decode_stream(&self, body: Vec<u8>, checks: &mut Checks) -> Result<Records, Fault> {
        let format = self.format.format_or_json();
        let mut reader = RecordReader::new(Box::new(Cursor::new(body)), format, self.format.clone());
        reader.set_name("the request", 0);
        let (mut records, mut batch) = (Records::default(), Batch::default());
        loop {
            let step =
                reader.read(&mut batch, BATCH_ROWS, true).map_err(|error| Fault::unreadable(&error))?;
            if reader.progress().offset() > self.limits.max_body as u64 {
                return Err(Fault::LongText);
            }
            self.add(&mut batch, checks, &mut records)?;
            if step != Step::More {
                return Ok(records);
            }
            batch.clear();
        }
    }

    fn add(&self, batch: &mut Batch, checks: &mut Checks, records: &mut Records) -> Result<(), Fault> {
        let mut bad = std::mem::take(&mut batch.bad);
        if let Some((times, local_times)) = &mut checks.times {
            times.read(batch, local_times, SystemClock::default().now());
        }
        for row in batch.rows() {
            match checks.objection(row) {
                Some(cause) => bad.push(BadRecord::of(row, cause)),
                None => {
                    Item::Row(row.header.kind).write(row.value, &mut records.items);
                    records.good += 1;
                }
            }
        }
        bad.sort_by_key(|bad| bad.origin.position);
        for BadRecord { raw, origin, cause } in bad {
            let cause = format!("line {} of the request: {cause}", origin.position);
            if !self.keeps_bad {
                return Err(Fault::Malformed(cause));
            }
            Item::Bad(cause).write(&raw, &mut records.items);
            records.bad += 1;
        }
        if records.items.len() > self.limits.largest_request() { Err(Fault::LargeRecords) } else { Ok(()) }
    }
}

/// What a decoder leaves to the source's task, which would find it only after the answer.
struct Checks {
    json: Option<Scanner>,
    times: Option<(RecordTimes, LocalTimes)>,
}

impl Checks {
    fn objection(&mut self, row: Row<'_>) -> Option<String> {
        if let Some(Err(error)) = self.json.as_mut().map(|json| json.scan(row.value)) {
            return Some(error.to_string());
        }
        let (field, _) = self.times.as_ref().filter(|_| row.header.time == NO_TIME)?.0.spec.field.as_ref()?;
        Some(format!("the field `{field}` holds no time that the source's `time` accepts"))
    }
}
