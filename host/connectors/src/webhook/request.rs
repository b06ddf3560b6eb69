//! Records, and the requests that carry them.

use std::ops::Range;
use std::sync::{Arc, Once};

use wasmill_core::batch::Row;
use wasmill_core::json::{Scanner, write_canonical};
use wasmill_core::message::grouped;
use wasmill_core::warn;
use wasmill_formats::JsonLines;
use xxhash_rust::xxh3::xxh3_64;

/// Writes rows as they are sent and staged.
pub struct Encoder {
    json: JsonLines,
    most_bytes: usize,
}

impl Encoder {
    pub fn new(most_bytes: usize) -> Self {
        Self { json: JsonLines::default(), most_bytes }
    }

    pub fn encode(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        self.json.write(row, out)?;
        out.pop();
        match out.len() - start {
            size if size > self.most_bytes => {
                Err(format!("it has {} bytes, which is more than `max_record`", grouped(size as u64)))
            }
            _ => Ok(()),
        }
    }
}

pub struct Record {
    pub json: Vec<u8>,
    /// The hash of its key, if it must follow the earlier records of that key.
    pub key: Option<u64>,
}

/// The fields whose values keep their order. With no fields, all records keep theirs.
pub struct Order {
    paths: Vec<String>,
    warned: Once,
}

impl Order {
    pub fn new(paths: Vec<String>) -> Arc<Self> {
        Arc::new(Self { paths, warned: Once::new() })
    }
}

/// Finds the keys of one sink's records.
pub struct Keys {
    sink: String,
    order: Option<(Arc<Order>, Scanner)>,
    canonical: Vec<u8>,
}

impl Keys {
    pub fn new(sink: &str, order: Option<&Arc<Order>>) -> Self {
        let order = order.map(|order| (order.clone(), Scanner::new(&order.paths)));
        Self { sink: sink.to_owned(), order, canonical: Vec::new() }
    }

    /// A field that is missing counts as null.
    pub fn record(&mut self, json: Vec<u8>) -> Record {
        let Some((order, scanner)) = &mut self.order else { return Record { json, key: None } };
        let spans = scanner.scan(&json).unwrap_or_default();
        if !spans.is_empty() && spans.iter().all(|span| span.of(&json).is_none()) {
            order.warned.call_once(|| {
                warn!("sink `{0}` sends records that lack `{1}` one at a time, to keep their order; set `sinks.{0}.key` \
                     to fields that they have",
                    self.sink,
                    order.paths.join("`, `"));
            });
        }
        self.canonical.clear();
        for span in spans {
            write_canonical(span.of(&json).unwrap_or(b"null"), &mut self.canonical);
            self.canonical.push(b',');
        }
        Record { json, key: Some(xxh3_64(&self.canonical)) }
    }
}

/// Consecutive records that are sent together.
#[derive(Default)]
pub struct Request {
    /// Starts the idempotency key. With the records' numbers it names no other records, ever.
    pub name: Arc<str>,
    /// The number of the first record.
    pub first: u64,
    pub records: Vec<Record>,
    pub is_array: bool,
    /// Whether an earlier attempt of the job may have sent it.
    pub is_restored: bool,
    /// Whether this attempt has sent it, and got no final answer.
    pub is_in_doubt: bool,
}

impl Request {
    pub fn numbers(&self) -> Range<u64> {
        self.first..self.first + self.records.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.records.iter().map(|record| record.json.len()).sum()
    }

    pub fn idempotency_key(&self) -> String {
        format!("{}-{}-{}", self.name, self.first, self.records.len())
    }

    pub fn body(&self) -> Vec<u8> {
        let records = Vec::from_iter(self.records.iter().map(|record| &record.json[..])).join(&b',');
        if self.is_array { [b"[", &records[..], b"]"].concat() } else { records }
    }

    /// Where a request is halved is part of the stored format.
    pub fn halves(mut self) -> [Self; 2] {
        let records = self.records.split_off(self.records.len() / 2);
        self.is_in_doubt = false;
        let second = Self { name: self.name.clone(), first: self.numbers().end, records, ..self };
        [self, second]
    }
}
