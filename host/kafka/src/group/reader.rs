//! Reads the committed records of one of a cluster's own partitions.

use std::task::Waker;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset};
use wasmill_core::retry::Failure;

use super::{Group, TopicPartition, list};
use crate::client::{Consumer, NO_GROUP};

/// It keeps trying while the brokers are away.
pub struct PartitionReader {
    consumer: Consumer,
    partition: TopicPartition,
    next: i64,
}

impl Group {
    /// Starts at offset `next`. `waker` is woken when there is something to read again.
    pub fn read(&self, partition: &TopicPartition, next: i64, waker: Waker) -> Result<PartitionReader> {
        let properties = [
            ("group.id", NO_GROUP),
            ("enable.auto.commit", "false"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let consumer = self.brokers.prepared_client(&properties, |consumer: &mut BaseConsumer<_>| {
            consumer.set_nonempty_callback(move || waker.wake_by_ref());
        })?;
        consumer.assign(&list([(partition, Offset::Offset(next))])?)?;
        Ok(PartitionReader { consumer, partition: partition.clone(), next })
    }
}

impl PartitionReader {
    /// The offset after the last record that was taken.
    pub fn next_offset(&self) -> i64 {
        self.next
    }

    /// Gives `take` the next record's offset and value, if one comes within `wait`.
    pub fn poll<T>(
        &mut self,
        wait: Duration,
        take: impl FnOnce(i64, &[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let TopicPartition { topic, index } = &self.partition;
        loop {
            let error = match self.consumer.poll(wait) {
                None => return Ok(None),
                Some(Ok(message)) => {
                    self.next = message.offset() + 1;
                    let taken = take(message.offset(), message.payload().unwrap_or_default());
                    let place = || format!("cannot use offset {} of {topic}/{index}", message.offset());
                    return taken.map(Some).map_err(|error| error.context(place()));
                }
                Some(Err(error)) => error,
            };
            if error.rdkafka_error_code() == Some(Code::AutoOffsetReset) {
                return Err(anyhow!(
                    "{topic}/{index} no longer has offset {}, so records are lost; only wasmill may remove any \
                     from its own topics. Start from a savepoint with `--from`, or over with `--fresh`",
                    self.next
                ));
            }
            if let Failure::Fatal(error) = self.consumer.context().classify(&error) {
                return Err(error.context(format!("cannot read {topic}/{index}")));
            }
        }
    }
}
