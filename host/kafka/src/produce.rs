//! Produces messages, and waits until the brokers have them all.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};
use serde::{Deserialize, Serialize};
use wasmill_core::retry::Failure;

use crate::Brokers;
use crate::client::{PATIENCE, Producer};

const POLL: Duration = Duration::from_millis(1);
/// librdkafka's own bounds on a message and on a batch.
const LARGEST: (usize, usize) = (1_000_000_000, 1_000_000);

/// A staged message. Checkpoints hold it in postcard, so its fields cannot change.
#[derive(Deserialize)]
pub struct Outgoing<'a> {
    /// `None` for the time of sending.
    pub timestamp: Option<i64>,
    /// `None` for any partition.
    #[serde(borrow)]
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Names and values.
    pub headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl<'a> Outgoing<'a> {
    /// Reads a staged record.
    pub fn decode(record: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(record).context("the checkpoint holds a message that this version cannot read")
    }

    /// Appends it as a staged record.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), String> {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name, value.map(Blob))).collect();
        let fields = (self.timestamp, self.key.map(Blob), self.value.map(Blob), headers);
        postcard::to_io(&fields, out).map(drop).map_err(|error| error.to_string())
    }
}

/// A slice that postcard writes as it would its elements, but in one copy.
struct Blob<'a>(&'a [u8]);

impl Serialize for Blob<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// An idempotent producer, given the most bytes in a message and in a batch of several.
pub fn producer(
    brokers: &Brokers,
    (message, batch): (usize, usize),
    more: &[(&str, &str)],
) -> Result<Producer, Failure> {
    let message = message.min(LARGEST.0).to_string();
    let batch = batch.clamp(1, LARGEST.1).to_string();
    let common = [
        ("enable.idempotence", "true"),
        // Java's choice of partition, which librdkafka does not make by default.
        ("partitioner", "murmur2_random"),
        ("message.max.bytes", &message),
        // A topic's limit applies to a batch, and one that is refused is not split.
        ("batch.size", &batch),
        ("retry.backoff.ms", "20"),
    ];
    brokers.client(&[&common, more].concat()).map_err(Failure::Fatal)
}

/// Messages on their way. A producer has one of these at a time.
pub struct Sending<'a> {
    producer: &'a Producer,
    added: usize,
}

impl<'a> Sending<'a> {
    /// Starts with no message.
    pub fn new(producer: &'a Producer) -> Self {
        producer.context().settled.store(0, Relaxed);
        Self { producer, added: 0 }
    }

    /// Like [`Sending::add`], for a staged message.
    pub fn add_staged(&mut self, topic: &str, message: &Outgoing<'_>) -> KafkaResult<()> {
        let add = |all: OwnedHeaders, &(key, value)| all.insert(Header { key, value });
        let headers =
            (!message.headers.is_empty()).then(|| message.headers.iter().fold(OwnedHeaders::new(), add));
        let key = message.key;
        let payload = message.value;
        let timestamp = message.timestamp;
        self.add(BaseRecord { key, payload, timestamp, headers, ..BaseRecord::to(topic) })
    }

    /// Queues a message, and waits while the queue is full.
    pub fn add(&mut self, mut record: BaseRecord<'_, [u8], [u8]>) -> KafkaResult<()> {
        self.added += 1;
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), returned)) => record = returned,
                Err((error, _)) => {
                    // A record that was refused makes those after it fail for a reason of their own.
                    self.producer.poll(100 * POLL);
                    return self.check_reports().and(Err(error));
                }
            }
            self.await_report()?;
        }
    }

    /// Waits for the delivery report of every message.
    pub fn finish(self) -> KafkaResult<()> {
        while self.settled() < self.added {
            self.await_report()?;
        }
        self.check_reports()
    }

    fn settled(&self) -> usize {
        self.producer.context().settled.load(Relaxed)
    }

    /// A slow cluster is given all the time that it needs, and a silent one is not.
    fn await_report(&self) -> KafkaResult<()> {
        let before = self.settled();
        for _ in 0..PATIENCE.as_millis() / POLL.as_millis() {
            self.producer.poll(POLL);
            if self.settled() != before {
                return Ok(());
            }
        }
        self.check_reports().and(Err(KafkaError::Flush(Code::RequestTimedOut)))
    }

    fn check_reports(&self) -> KafkaResult<()> {
        self.producer.context().undelivered.lock().take().map_or(Ok(()), Err)
    }
}
