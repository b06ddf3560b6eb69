//! Produces chunks, each in a transaction with its marker unless delivery is immediate.

use std::sync::Arc;

use anyhow::anyhow;
use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseRecord, Producer as _};
use wasmill_core::retry::{self, Failure};
use wasmill_kafka::client::{Consumer, METADATA_DELAY, PATIENCE, Probe, Producer};
use wasmill_kafka::produce::{self, Outgoing, Sending};

use super::Spec;
use super::admin::{self, TopicRules};
use super::marker::{Marker, MarkerReader};
use crate::base::staged::{Chunk, Connection, LogName};

pub(super) struct KafkaConnection {
    spec: Arc<Spec>,
    /// Produces outside transactions.
    plain: Producer,
    /// The transactional id, which is also the marker's key. It does not depend on the parallelism,
    /// so one fence covers every earlier attempt.
    id: String,
    /// Set by the fence.
    transactional: Option<Producer>,
}

/// A producer that has reached the cluster and found the topic.
fn producer(spec: &Spec, more: &[(&str, &str)]) -> Result<Producer, Failure> {
    let limit = spec.rules.get().copied().unwrap_or_default().max_bytes;
    let largest = limit.max(TopicRules::default().max_bytes);
    // The end of the marker topic must include the transactions that are open.
    let mut more = [&[("isolation.level", "read_uncommitted")], more].concat();
    // A retraction must follow its row, so the messages of a changelog that have no key share one partition.
    more.extend(spec.messages.writes_changelog().then_some(("partitioner", "murmur2")));
    let producer = produce::producer(&spec.brokers, (largest, limit), &more)?;
    // A broker that makes topics on first use needs a moment for it.
    if retry::until_found(METADATA_DELAY, || producer.partitions(&spec.topic))?.is_some() {
        return Ok(producer);
    }
    let error = producer.no_topic(&spec.topic);
    // A topic that was there may only be unknown to a broker that has just started.
    Err(if spec.rules.get().is_some() { Failure::Away(error) } else { Failure::Fatal(error) })
}

impl KafkaConnection {
    pub fn open(spec: Arc<Spec>, log: Option<&LogName>) -> Result<Self, Failure> {
        let plain = producer(&spec, &[])?;
        if spec.rules.get().is_none() {
            let rules = admin::topic_rules(&spec)?;
            if rules.is_compacted && !spec.messages.has_key() {
                return Err(Failure::Fatal(anyhow!("the topic is compacted, so the sink needs a `key`")));
            }
            spec.rules.get_or_init(|| rules);
        }
        let name =
            |log: &LogName| format!("{}-{}-{}-{}", spec.transaction_prefix, log.run, log.sink, spec.topic);
        Ok(Self { id: log.map(name).unwrap_or_default(), spec, plain, transactional: None })
    }

    /// Aborts the open transaction of every earlier producer with this id, and waits for their commits.
    fn begin_anew(&mut self) -> Result<(), Failure> {
        self.transactional = None;
        let producer =
            producer(&self.spec, &[("transactional.id", &self.id), ("transaction.timeout.ms", "45000")])?;
        producer.init_transactions(PATIENCE).map_err(|error| producer.classify(&error))?;
        self.transactional = Some(producer);
        Ok(())
    }

    fn produce(
        &self,
        producer: &Producer,
        messages: &[Outgoing<'_>],
        marker: Option<u64>,
    ) -> KafkaResult<()> {
        let mut sending = Sending::new(producer);
        messages.iter().try_for_each(|message| sending.add_staged(&self.spec.topic, message))?;
        if let Some(records) = marker {
            let value = serde_json::to_vec(&Marker { records }).unwrap_or_default();
            let record = BaseRecord::to(&self.spec.marker_topic).partition(0);
            sending.add(record.key(self.id.as_bytes()).payload(&value[..]))?;
        }
        sending.finish()
    }
}

impl Connection for KafkaConnection {
    fn fence(&mut self) -> Result<(), Failure> {
        // A producer would make the topic by asking, and without compaction.
        let probe: Consumer = self.spec.brokers.client(&[]).map_err(Failure::Fatal)?;
        if probe.partitions(&self.spec.marker_topic)?.is_none() {
            admin::create_marker_topic(&self.spec)?;
        } else {
            admin::check_marker_topic(&self.spec)?;
        }
        self.begin_anew()
    }

    fn marker(&mut self) -> Result<Option<u64>, Failure> {
        let is_fenced = self.transactional.is_some();
        let Some(reader) = MarkerReader::open(&self.spec)? else {
            let unknown =
                || Failure::Away(anyhow!("the brokers do not know `{}` yet", self.spec.marker_topic));
            return if is_fenced { Err(unknown()) } else { Ok(None) };
        };
        let ends =
            is_fenced.then(|| self.plain.client().fetch_watermarks(&self.spec.marker_topic, 0, PATIENCE));
        let ends = ends.transpose().map_err(|error| self.plain.classify(&error))?;
        reader.find(&self.id, ends.map(|(_, end)| end))
    }

    fn send(&mut self, chunk: &Chunk<'_>) -> Result<(), Failure> {
        let messages: Result<Vec<_>, _> =
            chunk.records.iter().map(|record| Outgoing::decode(record)).collect();
        let mut messages = messages.map_err(Failure::Fatal)?;
        // An earlier run may have staged them under other rules.
        let rules = self.spec.rules.get().copied().unwrap_or_default();
        for message in &mut messages {
            message.timestamp = message.timestamp.map(|time| rules.acceptable(time));
        }
        // No later job could fence a run that is killed before its first checkpoint, so its first
        // marker must not leave a transaction open.
        let Some(producer) = self.transactional.as_ref().filter(|_| chunk.marker != Some(0)) else {
            let sent = self
                .produce(&self.plain, &messages, chunk.marker)
                .map_err(|error| self.plain.classify(&error));
            if let Err(Failure::Refused(_)) = sent {
                self.plain = producer(&self.spec, &[])?;
            }
            return sent;
        };
        let sent = producer
            .begin_transaction()
            .and_then(|()| self.produce(producer, &messages, chunk.marker))
            .and_then(|()| producer.commit_transaction(PATIENCE))
            .map_err(|error| producer.classify(&error));
        match sent {
            Err(Failure::Refused(_)) => self.begin_anew()?,
            // The job ends, and a transaction that stayed open would hold the topic's readers up.
            Err(Failure::Fatal(_)) => drop(self.begin_anew()),
            _ => {}
        }
        sent
    }
}
