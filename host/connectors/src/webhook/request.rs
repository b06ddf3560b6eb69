//! Records, and the requests that carry them.

use std::ops::Range;
use std::sync::Arc;

use crate::base::http::UrlValues;

/// What is sent for a record.
#[derive(PartialEq, Eq)]
pub enum Action {
    SendRecord,
    /// This body.
    Send(Vec<u8>),
    Delete,
}

/// A record on its way to the server.
pub struct Record {
    pub json: Vec<u8>,
    pub action: Action,
    /// An error says why a record that was staged under another `url` does not fit this one.
    pub values: Result<UrlValues, String>,
    /// The hashes of its key and its URL, where it must follow the earlier records that share one.
    pub keys: [Option<u64>; 2],
}

impl Default for Record {
    fn default() -> Self {
        Self { json: Vec::new(), action: Action::SendRecord, values: Ok(UrlValues::new()), keys: [None; 2] }
    }
}

impl Record {
    fn body(&self) -> &[u8] {
        if let Action::Send(body) = &self.action { body } else { &self.json }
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
        self.records.iter().map(|record| record.json.len().max(record.body().len())).sum()
    }

    pub fn idempotency_key(&self) -> String {
        format!("{}-{}-{}", self.name, self.first, self.records.len())
    }

    pub fn body(&self) -> Vec<u8> {
        let records = Vec::from_iter(self.records.iter().map(Record::body)).join(&b',');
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
