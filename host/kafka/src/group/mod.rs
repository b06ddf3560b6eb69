//! The Kafka operations that a cluster's hosts use: topics, a consumer group, and transactions.

mod member;
mod reader;
mod transactions;

use std::sync::Arc;

use anyhow::anyhow;
use futures::executor::block_on;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::BaseRecord;
use rdkafka::{Offset, TopicPartitionList};

pub use self::member::{Member, Rebalance};
pub use self::reader::PartitionReader;
pub use self::transactions::{Transaction, Transactions};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::retry::{self, Failure};

use crate::Brokers;
use crate::admin::{self, Admin};
use crate::client::{Consumer, METADATA_DELAY, PATIENCE, Probe};
use crate::produce::{self, Sending};

/// Room for the largest record, and for those that share its message.
const LARGEST_MESSAGE: usize = MAX_RECORD_BYTES + (4 << 20);

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    /// The topic.
    pub topic: String,
    /// Its number there.
    pub index: usize,
}

/// What a group has committed for a partition.
#[derive(Clone, Debug)]
pub struct Committed {
    /// The offset to read next.
    pub offset: i64,
    /// The text that goes with it, of at most 4 KiB.
    pub note: String,
}

/// How a question about offsets treats the transactions that are under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recency {
    /// It waits until none of its partitions has one, which in a large job may be never.
    Settled,
    /// It leaves them out.
    SoFar,
}

fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(&partition.topic, partition.index as i32, offset)?;
    }
    Ok(list)
}

/// A consumer group, as seen from outside it.
pub struct Group {
    brokers: Arc<Brokers>,
    name: String,
    admin: Admin,
    probe: Consumer,
    hasty_probe: Consumer,
}

impl Group {
    /// Makes the clients, and asks nothing yet.
    pub fn new(brokers: Arc<Brokers>, name: &str) -> anyhow::Result<Self> {
        let probe = |level| {
            brokers.client(&[("group.id", name), ("enable.auto.commit", "false"), ("isolation.level", level)])
        };
        // Under `read_committed` a question about offsets waits for the transactions that would change them.
        let hasty_probe = probe("read_uncommitted")?;
        let probe = probe("read_committed")?;
        Ok(Self { admin: brokers.client(&[])?, probe, hasty_probe, name: name.to_owned(), brokers })
    }

    /// Makes sure that there is a topic of `partitions` whose records never expire.
    pub fn ensure_topic(
        &self,
        topic: &str,
        partitions: usize,
        replicas: Option<usize>,
    ) -> Result<(), Failure> {
        let find = || match self.probe.partitions(topic)? {
            None => self.create_topic(topic, partitions, replicas).map(|()| None),
            found => Ok(found),
        };
        match retry::until_found(2 * METADATA_DELAY, find)? {
            Some(found) if found as usize == partitions => Ok(()),
            Some(found) => Err(Failure::Fatal(anyhow!(
                "the topic `{topic}` has {found} partitions, and wasmill needs {partitions} there"
            ))),
            None => Err(Failure::Away(anyhow!("the brokers do not know the new topic `{topic}` yet"))),
        }
    }

    fn create_topic(&self, name: &str, partitions: usize, replicas: Option<usize>) -> Result<(), Failure> {
        let replicas = replicas.map_or(-1, |count| count as i32);
        let largest = LARGEST_MESSAGE.to_string();
        let topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(replicas))
            .set("cleanup.policy", "delete")
            .set("retention.ms", "-1")
            .set("retention.bytes", "-1")
            .set("max.message.bytes", &largest);
        admin::create_topic(&self.admin, topic)
            .map_err(|failure| failure.context(format!("cannot create the topic `{name}`")))
    }

    /// Removes those of `topics` that exist.
    pub fn delete_topics(&self, topics: &[String]) -> Result<(), Failure> {
        let names: Vec<_> = topics.iter().map(String::as_str).collect();
        let results = block_on(self.admin.delete_topics(&names, &admin::options()));
        let mut failed =
            results.map_err(|error| self.probe.classify(&error))?.into_iter().filter_map(Result::err);
        let failed = failed.find(|(_, code)| *code != Code::UnknownTopicOrPartition);
        failed.map_or(Ok(()), |(_, code)| Err(self.probe.classify(&KafkaError::Global(code))))
    }

    /// Removes each partition's records before its offset.
    pub fn trim(&self, ends: &[(TopicPartition, i64)]) -> Result<(), Failure> {
        let trimmed = list(ends.iter().map(|(partition, end)| (partition, Offset::Offset(*end))))
            .and_then(|ends| block_on(self.admin.delete_records(&ends, &admin::options())))
            .and_then(|answer| answer.elements().iter().try_for_each(|partition| partition.error()));
        trimmed.map_err(|error| self.probe.classify(&error))
    }

    /// Adds a record to a partition, outside any transaction. After a failure it may be there or not.
    pub fn append(&self, to: &TopicPartition, value: &[u8]) -> Result<(), Failure> {
        let own = [("allow.auto.create.topics", "false")];
        let producer = produce::producer(&self.brokers, (LARGEST_MESSAGE, LARGEST_MESSAGE), &own)?;
        let mut sending = Sending::new(&producer);
        let added = sending.add(BaseRecord::to(&to.topic).partition(to.index as i32).payload(value));
        added.and_then(|()| sending.finish()).map_err(|error| producer.classify(&error))
    }

    /// The offset after a partition's last record.
    pub fn end_of(&self, partition: &TopicPartition) -> Result<i64, Failure> {
        let ends = self.probe.fetch_watermarks(&partition.topic, partition.index as i32, PATIENCE);
        ends.map(|(_, end)| end).map_err(|error| self.probe.classify(&error))
    }

    /// What is committed for each of `partitions`.
    pub fn committed(
        &self,
        partitions: &[TopicPartition],
        recency: Recency,
    ) -> Result<Vec<Option<Committed>>, Failure> {
        let probe = if recency == Recency::Settled { &self.probe } else { &self.hasty_probe };
        let ask = || {
            let asked = list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
            let answer = probe.committed_offsets(asked, PATIENCE)?;
            let find = |partition: &TopicPartition| {
                let found = answer.find_partition(&partition.topic, partition.index as i32);
                let found = found.ok_or(KafkaError::OffsetFetch(Code::UnknownPartition))?;
                found.error()?;
                let Offset::Offset(offset) = found.offset() else { return Ok(None) };
                Ok(Some(Committed { offset, note: found.metadata().to_owned() }))
            };
            partitions.iter().map(find).collect::<KafkaResult<_>>()
        };
        ask().map_err(|error| probe.classify(&error))
    }

    /// How many members it has. One that has died counts until its session is over.
    pub fn members(&self) -> Result<usize, Failure> {
        let found = self.probe.fetch_group_list(Some(&self.name), PATIENCE);
        let found = found.map_err(|error| self.probe.classify(&error))?;
        Ok(found.groups().iter().map(|group| group.members().len()).sum())
    }
}
