//! A host's membership of the consumer group. It only receives partition assignments, and reads no records.

use std::time::Duration;

use anyhow::Result;
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::{Offset, TopicPartitionList};
use wasmill_core::retry::Failure;

use super::{Group, TopicPartition, list};
use crate::client::Consumer;

/// A change in what a member owns. The group waits until [`Member::confirm`] is called with it.
#[derive(Debug)]
pub enum Rebalance {
    /// These are its own from now on.
    Given(Vec<TopicPartition>),
    /// These go to others. Until it confirms, it may commit for them.
    Taken(Vec<TopicPartition>),
    /// Its session is over, so others may have these already.
    Lost(Vec<TopicPartition>),
}

/// Dropping it leaves the group, and waits for the brokers to know.
pub struct Member(Consumer);

fn partitions_in(list: &TopicPartitionList) -> Vec<TopicPartition> {
    let elements = list.elements();
    elements
        .iter()
        .map(|it| TopicPartition { topic: it.topic().to_owned(), index: it.partition() as usize })
        .collect()
}

impl Group {
    /// Asks for a share of the partitions of `topics`. The group gives a member up after `session` of silence.
    pub fn join(&self, topics: &[String], session: Duration) -> Result<Member> {
        // The heartbeat also brings word of a rebalance, so it is quicker than the session needs.
        let heartbeat = (session / 3).min(Duration::from_millis(500));
        let [session, heartbeat] = [session, heartbeat].map(|time| time.as_millis().to_string());
        let consumer: Consumer = self.brokers.client(&[
            ("group.id", &self.name),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &session),
            ("heartbeat.interval.ms", &heartbeat),
            ("enable.auto.commit", "false"),
        ])?;
        *consumer.context().rebalances.lock() = Some(Vec::new());
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(Member(consumer))
    }
}

impl Member {
    /// Waits up to `wait` for a change. A failure that is `Away` needs nothing done.
    pub fn poll(&self, wait: Duration) -> Result<Option<Rebalance>, Failure> {
        if let Some(Err(error)) = self.0.poll(wait) {
            return Err(self.0.context().classify(&error));
        }
        let next = self.0.context().rebalances.lock().as_mut().and_then(Vec::pop);
        Ok(next.map(|(is_given, list)| match partitions_in(&list) {
            partitions if is_given => Rebalance::Given(partitions),
            partitions if self.is_lost() => Rebalance::Lost(partitions),
            partitions => Rebalance::Taken(partitions),
        }))
    }

    /// Lets the group go on.
    pub fn confirm(&self, rebalance: &Rebalance) -> Result<()> {
        let (Rebalance::Given(partitions) | Rebalance::Taken(partitions) | Rebalance::Lost(partitions)) =
            rebalance;
        let partitions = list(partitions.iter().map(|partition| (partition, Offset::End)))?;
        if let Rebalance::Given(_) = rebalance {
            self.0.incremental_assign(&partitions)?;
            Ok(self.0.pause(&partitions)?)
        } else {
            Ok(self.0.incremental_unassign(&partitions)?)
        }
    }

    /// Whether its session is over, which it may know before [`Member::poll`] says so.
    pub fn is_lost(&self) -> bool {
        self.0.assignment_lost()
    }

    /// Shows the brokers that a commit comes from the group's present generation.
    pub(super) fn credentials(&self) -> Option<ConsumerGroupMetadata> {
        self.0.group_metadata()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        *self.0.context().rebalances.lock() = None;
    }
}
