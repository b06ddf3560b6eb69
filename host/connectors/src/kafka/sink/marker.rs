//! Finds a sink's marker: the last committed message with its key in partition 0 of the marker topic.

use std::time::Duration;

use anyhow::anyhow;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use wasmill_core::retry::Failure;
use wasmill_kafka::client::{Consumer, NO_GROUP, PATIENCE, Probe};

use super::Spec;

/// The marker is nearly always among the last few messages, so the search starts there.
const FIRST_REACH: i64 = 256;
const POLL: Duration = Duration::from_millis(20);

/// A marker's value, in JSON.
#[derive(Serialize, Deserialize)]
pub struct Marker {
    /// How many records of the sink's log are in its topic.
    pub records: u64,
}

pub(super) struct MarkerReader<'a> {
    consumer: Consumer,
    topic: &'a str,
}

impl<'a> MarkerReader<'a> {
    /// `None` if there is no marker topic. Unlike a producer, it never makes one by asking.
    pub fn open(spec: &'a Spec) -> Result<Option<Self>, Failure> {
        let properties = [
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "10"),
        ];
        let consumer = spec.brokers.consumer(NO_GROUP, &properties)?;
        let topic = &spec.marker_topic;
        Ok(consumer.partitions(topic)?.map(|_| Self { consumer, topic }))
    }

    /// With an `end`, it waits for the transactions that are open before that offset, since one of
    /// them may hide a marker that is committed.
    pub fn find(&self, key: &str, end: Option<i64>) -> Result<Option<u64>, Failure> {
        let classify = |error| self.consumer.classify(&error);
        let (oldest, stable) = self.consumer.fetch_watermarks(self.topic, 0, PATIENCE).map_err(classify)?;
        let end = end.unwrap_or(stable);
        let mut reach = FIRST_REACH;
        loop {
            let from = (stable - reach).max(oldest);
            self.assign(from).map_err(classify)?;
            let found = if from < end { self.scan(key, end)? } else { None };
            if found.is_some() || from == oldest {
                return Ok(found);
            }
            reach *= 32;
        }
    }

    fn assign(&self, from: i64) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(self.topic, 0, Offset::Offset(from))?;
        self.consumer.assign(&list)
    }

    /// Only an end-of-partition event shows that the new assignment has been read.
    fn scan(&self, key: &str, end: i64) -> Result<Option<u64>, Failure> {
        let mut found = None;
        let mut silence = Duration::ZERO;
        while silence < PATIENCE {
            match self.consumer.poll(POLL) {
                Some(Ok(message)) => {
                    silence = Duration::ZERO;
                    if message.key() == Some(key.as_bytes()) {
                        let marker = message.payload().and_then(|value| serde_json::from_slice(value).ok());
                        found = marker.map(|Marker { records }| records);
                    }
                    if message.offset() + 1 >= end {
                        return Ok(found);
                    }
                }
                Some(Err(KafkaError::PartitionEOF(_))) if self.has_reached(end) => return Ok(found),
                Some(Err(error @ KafkaError::MessageConsumption(_))) => {
                    match self.consumer.context().classify(&error) {
                        // It may be about the group, which is never used.
                        Failure::Fatal(_) if !is_about_topic(&error) => {}
                        Failure::Fatal(error) => return Err(Failure::Fatal(error)),
                        _ => silence += POLL,
                    }
                }
                _ => silence += POLL,
            }
        }
        Err(Failure::Away(anyhow!(
            "cannot read `{}` to its end; a job that was killed may have left a transaction open there, which the \
             broker ends within a minute",
            self.topic
        )))
    }

    fn has_reached(&self, end: i64) -> bool {
        let position = self.consumer.position().ok();
        position
            .and_then(|all| all.find_partition(self.topic, 0)?.offset().to_raw())
            .is_some_and(|next| next >= end)
    }
}

fn is_about_topic(error: &KafkaError) -> bool {
    error.rdkafka_error_code() != Some(rdkafka::error::RDKafkaErrorCode::GroupAuthorizationFailed)
}
