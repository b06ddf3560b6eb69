//! Cuts the body of a request into the items of an entry.
//!
//! That happens before the answer, so a sender hears of a bad record that nothing would keep, and the job goes on.

use std::io::Cursor;
use std::sync::Arc;

use wasmill_core::batch::{BadRecord, Batch, Row};
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::json::Scanner;
use wasmill_core::time::NO_TIME;
use wasmill_core::timestamp::LocalTimes;
use wasmill_core::watermark::RecordTimes;
use wasmill_formats::Content;
use wasmill_formats::read::{RecordReader, Settings, Step};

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

    pub fn decode(&self, body: Vec<u8>) -> Result<Records, Fault> {
        let format = self.format.format_or_json();
        let mut reader = RecordReader::new(Box::new(Cursor::new(body)), format, self.format.clone());
        reader.set_name("the request", 0);
        let mut checks = Checks {
            json: (format.content == Content::Json).then(|| Scanner::new::<&str>(&[])),
            times: self.times.clone().map(|times| (times, LocalTimes::default())),
        };
        let (mut records, mut batch) = (Records::default(), Batch::default());
        loop {
            let step = reader.read(&mut batch, BATCH_ROWS, true);
            let step = step.map_err(|error| Fault::Malformed(format!("cannot read the body: {error:#}")))?;
            if reader.progress().offset() > self.limits.max_body as u64 {
                return Err(Fault::LongText);
            }
            self.add(&mut batch, &mut checks, &mut records)?;
            if records.items.len() > self.limits.largest_request() {
                return Err(Fault::LargeRecords);
            }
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
        Ok(())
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
