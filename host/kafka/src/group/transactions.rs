//! Commits a partition's output, its offset and the offset's metadata in one transaction.

use std::time::Duration;

use anyhow::anyhow;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseRecord, Producer as _};
use rdkafka::{Offset, TopicPartitionList};
use wasmill_core::retry::{self, Failure};
use wasmill_core::sink::split_records;

use super::{Committed, Group, LARGEST_MESSAGE, Member, TopicPartition};
use crate::client::{PATIENCE, Probe, Producer};
use crate::produce::{self, Outgoing, Sending};

/// A member's generation is out of date in each rebalance, which gets this long.
const REBALANCE_TIME: Duration = Duration::from_secs(15);

/// What is stored together, or not at all.
#[derive(Default)]
pub struct Transaction {
    /// Messages for the partitions of other stages.
    pub shuffled: Vec<(TopicPartition, Vec<u8>)>,
    /// By topic, the records that a sink has buffered.
    pub output: Vec<(String, Vec<u8>)>,
}

/// The one producer that may commit for a partition. After a failure it must be made anew, since
/// only that settles whether the last transaction was committed.
pub struct Transactions {
    producer: Producer,
    partition: TopicPartition,
}

impl Group {
    /// Fences out the partition's earlier owners. Their last transaction is over when this returns.
    pub fn take_over(
        &self,
        partition: &TopicPartition,
        largest_batch: usize,
    ) -> Result<Transactions, Failure> {
        let id = format!("{}-{}", partition.topic, partition.index);
        let own = [("transactional.id", &*id), ("allow.auto.create.topics", "false")];
        let producer = produce::producer(&self.brokers, (LARGEST_MESSAGE, largest_batch), &own)?;
        producer.init_transactions(PATIENCE).map_err(|error| producer.classify(&error))?;
        Ok(Transactions { producer, partition: partition.clone() })
    }
}

impl Transactions {
    /// The brokers refuse it unless `member` is in the group. `is_owner` must turn false before the
    /// member confirms that the partition is gone.
    pub fn commit(
        &self,
        (transaction, position): (&Transaction, &Committed),
        member: &Member,
        is_owner: impl Fn() -> bool,
    ) -> Result<(), Failure> {
        let classify = |error| self.producer.classify(&error);
        let mut output = Vec::new();
        for (topic, records) in &transaction.output {
            for record in split_records(records)? {
                output.push((topic, Outgoing::decode(record)?));
            }
        }
        self.begin(position, member, is_owner)?;
        let mut sending = Sending::new(&self.producer);
        for (TopicPartition { topic, index }, message) in &transaction.shuffled {
            sending
                .add(BaseRecord::to(topic).partition(*index as i32).payload(&message[..]))
                .map_err(classify)?;
        }
        output
            .iter()
            .try_for_each(|(topic, message)| sending.add_staged(topic, message))
            .map_err(classify)?;
        sending.finish().and_then(|()| self.producer.commit_transaction(PATIENCE)).map_err(classify)
    }

    /// The offset goes first, so that a refusal by the group costs nothing to try again.
    fn begin(
        &self,
        position: &Committed,
        member: &Member,
        is_owner: impl Fn() -> bool,
    ) -> Result<(), Failure> {
        let classify = |error| self.producer.classify(&error);
        let offsets = self.offsets(position).map_err(classify)?;
        // The inner error is the group's refusal.
        let begin = || {
            // In this order, so that a later membership never vouches for an earlier one's work.
            let credentials = member.credentials().filter(|_| is_owner() && !member.is_lost());
            let credentials =
                credentials.ok_or_else(|| Failure::Away(anyhow!("this host no longer owns it")))?;
            self.producer.begin_transaction().map_err(classify)?;
            match self.producer.send_offsets_to_transaction(&offsets, &credentials, PATIENCE) {
                Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => {
                    self.producer.abort_transaction(PATIENCE).map_err(classify)?;
                    match classify(KafkaError::Transaction(error)) {
                        failure @ Failure::Fatal(_) => Err(failure),
                        refusal => Ok(Err(refusal)),
                    }
                }
                sent => sent.map(Ok).map_err(classify),
            }
        };
        retry::repeat(REBALANCE_TIME, begin, |begun| matches!(begun, Ok(Err(_))))?
    }

    fn offsets(&self, Committed { offset, note }: &Committed) -> KafkaResult<TopicPartitionList> {
        let mut offsets = TopicPartitionList::new();
        let mut own = offsets.add_partition(&self.partition.topic, self.partition.index as i32);
        own.set_offset(Offset::Offset(*offset))?;
        own.set_metadata(note);
        Ok(offsets)
    }
}
