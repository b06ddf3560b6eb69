//! Where a source starts and stops in each partition.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use wasmill_core::manifest::{FromManifest, Item, Json, schema};
use wasmill_core::message::suggestion;
use wasmill_core::retry::{self, Failure};
use wasmill_core::time::Timestamp;
use wasmill_core::warn;
use wasmill_kafka::client::{Consumer, METADATA_DELAY, PATIENCE, Probe};

use super::Spec;
use super::identity::{Identities, Identity};

/// A partition. As text it is the name of its split: `orders/0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionId {
    pub topic: String,
    pub number: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

impl FromStr for PartitionId {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let (topic, number) = name.split_once('/').context("a split's name has no partition")?;
        Ok(Self { topic: topic.to_owned(), number: number.parse()? })
    }
}

pub(super) type Offsets = BTreeMap<PartitionId, i64>;

/// What a checkpoint holds of a partition. It is JSON, so that people can read it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// The offset to read next. `None` for the oldest that there is.
    #[serde(rename = "offset")]
    pub next: Option<i64>,
    /// The offset at which a bounded read ends, until it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<i64>,
    /// The offset at which the job began to read, unless that is 0 or was not noted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<i64>,
    /// The topic that the offsets belong to.
    #[serde(flatten)]
    pub identity: Identity,
}

impl Position {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).context("the checkpoint holds an offset that this version cannot read")
    }
}

/// A source's `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Earliest,
    Latest,
    Group,
    At(Timestamp),
}

impl FromManifest for Start {
    fn schema() -> Json {
        schema::any_of([schema::words(&["earliest", "latest", "group"]), schema::matching("[-+0-9].+", &[])])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let text = String::from_manifest(item, folder)?;
        match (text.as_str(), text.parse::<jiff::Timestamp>()) {
            ("earliest", _) => Ok(Self::Earliest),
            ("latest", _) => Ok(Self::Latest),
            ("group", _) => Ok(Self::Group),
            (_, Ok(time)) => Ok(Self::At(time.as_millisecond())),
            _ => Err(format!(
                "expected \"earliest\", \"latest\", \"group\" or a time such as \"2024-05-06T09:00:00Z\"{}",
                suggestion(&text, ["earliest", "latest", "group"])
            )),
        }
    }
}

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a PartitionId, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition_offset(&id.topic, id.number, offset)?;
    }
    Ok(list)
}

/// The partitions of an answer that have an offset.
fn offsets_in(answer: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in answer.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            offsets.insert(
                PartitionId { topic: element.topic().to_owned(), number: element.partition() },
                offset,
            );
        }
    }
    Ok(offsets)
}

/// The offsets at the beginning, at the end of what is committed, or at a time.
pub(super) fn look_up<'a>(
    probe: &Consumer,
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    at: Offset,
) -> Result<Offsets, Failure> {
    let answer = list(partitions.into_iter().map(|id| (id, at)))
        .and_then(|all| probe.offsets_for_times(all, PATIENCE));
    answer.and_then(|answer| offsets_in(&answer)).map_err(|error| probe.classify(&error))
}

pub(super) fn partitions(spec: &Spec, probe: &Consumer) -> Result<Vec<PartitionId>, Failure> {
    let mut partitions = Vec::new();
    for topic in &spec.topics {
        let count = probe.partitions(topic)?.ok_or_else(|| Failure::Fatal(probe.no_topic(topic)))?;
        partitions.extend((0..count).map(|number| PartitionId { topic: topic.clone(), number }));
    }
    Ok(partitions)
}

/// Repeats a question for a moment, since a partition that is new or has just moved has no leader.
fn insist<T>(ask: impl FnMut() -> Result<T, Failure>) -> Result<T> {
    retry::repeat(METADATA_DELAY, ask, |answer| matches!(answer, Err(Failure::Away(_))))
        .map_err(Failure::into_error)
}

/// The topics as they were when the source reached them.
pub(super) struct InitialOffsets {
    pub identities: Identities,
    beginnings: Offsets,
    ends: Offsets,
    starts: OnceLock<Offsets>,
}

impl InitialOffsets {
    pub fn take(spec: &Spec, probe: &Consumer) -> Result<Self> {
        let all = partitions(spec, probe).map_err(Failure::into_error)?;
        // The ids come first, so that offsets are never taken for those of a later topic.
        let identities = insist(|| Identity::of_all(spec, probe))?;
        let beginnings = insist(|| look_up(probe, &all, Offset::Beginning))?;
        let ends = insist(|| look_up(probe, &all, Offset::End))?;
        let lacking = all.iter().find(|id| !beginnings.contains_key(id) || !ends.contains_key(id));
        lacking.map_or(Ok(()), |id| Err(anyhow::anyhow!("the cluster gave no offsets for {id}")))?;
        Ok(Self { identities, beginnings, ends, starts: OnceLock::new() })
    }

    pub fn ends(&self) -> Offsets {
        self.ends.clone()
    }

    /// The oldest offset that a partition had.
    pub fn beginning(&self, id: &PartitionId) -> i64 {
        self.beginnings.get(id).copied().unwrap_or(0)
    }

    pub fn has(&self, id: &PartitionId) -> bool {
        self.ends.contains_key(id)
    }

    fn identity(&self, id: &PartitionId) -> Identity {
        self.identities.get(&id.topic).cloned().unwrap_or_default()
    }

    /// Whether `stored` belongs to an earlier topic of the partition's name. See [`Identity::replaces`].
    pub fn is_replaced(&self, spec: &Spec, id: &PartitionId, stored: Option<&Position>) -> Result<bool> {
        stored.map_or(Ok(false), |stored| self.identity(id).replaces(&stored.identity, &id.topic, spec))
    }

    /// Where `start` lies in a partition that was there at the start.
    pub fn first_position(&self, spec: &Spec, id: &PartitionId) -> Result<Option<Position>> {
        let starts = match self.starts.get() {
            Some(starts) => starts,
            None => {
                let starts = self.find_starts(spec)?;
                self.starts.get_or_init(|| starts)
            }
        };
        let end = self.ends.get(id).copied().filter(|_| spec.is_bounded);
        Ok(starts.get(id).map(|&next| Position {
            next: Some(next),
            end,
            first: Some(next).filter(|&first| first > 0),
            identity: self.identity(id),
        }))
    }

    fn find_starts(&self, spec: &Spec) -> Result<Offsets> {
        let (mut starts, found) = match spec.start {
            Start::Earliest => (self.beginnings.clone(), Offsets::new()),
            Start::Latest => (self.ends(), Offsets::new()),
            Start::At(time) => (self.first_at(spec, time)?, Offsets::new()),
            Start::Group => {
                let member = spec.brokers.consumer(spec.group.as_deref().unwrap_or_default(), &[])?;
                let ask = || {
                    let all = list(self.ends.keys().map(|id| (id, Offset::Invalid)))?;
                    offsets_in(&member.committed_offsets(all, PATIENCE)?)
                };
                (self.beginnings.clone(), insist(|| ask().map_err(|error| member.classify(&error)))?)
            }
        };
        starts.extend(found);
        if let Some(&(time, is_timestamp)) = spec.time_start.get() {
            let firsts = self.first_at(spec, time)?;
            self.warn_of_retention(spec, &firsts);
            // Any other time may be far from the message's timestamp, so nothing can be skipped by it.
            if is_timestamp {
                starts.iter_mut().for_each(|(id, start)| *start = firsts[id].max(*start));
            }
        }
        Ok(starts)
    }

    /// In each partition, the offset before which all messages have a timestamp earlier than `time`.
    fn first_at(&self, spec: &Spec, time: Timestamp) -> Result<Offsets> {
        let probe = spec.brokers.client(&[])?;
        let mut firsts = self.ends();
        // Kafka gives the times before 1970 other meanings.
        firsts.extend(insist(|| look_up(&probe, self.ends.keys(), Offset::Offset(time.max(0))))?);
        Ok(firsts)
    }

    /// Warns if a partition has lost its oldest records, and has none left from before `time.start`.
    fn warn_of_retention(&self, spec: &Spec, firsts: &Offsets) {
        let is_short = |(id, beginning): &(&PartitionId, &i64)| **beginning > 0 && firsts[*id] == **beginning;
        if let Some((id, beginning)) = self.beginnings.iter().find(is_short) {
            warn!(
                "source `{}`: {id} has nothing before offset {beginning}, and no message from before `time.start`, so \
                 retention may have removed records of the range",
                spec.name
            );
        }
    }

    /// Where to read on. A partition with no position is younger than the job, so all of it is read.
    pub fn resume(&self, id: &PartitionId, stored: Option<Position>, is_bounded: bool) -> Position {
        let stored = stored.unwrap_or_default();
        let next = stored.next.or_else(|| self.beginnings.get(id).copied());
        let end = stored.end.or_else(|| self.ends.get(id).copied());
        let first = if stored.next.is_some() { stored.first } else { next.filter(|&first| first > 0) };
        Position { next, end: end.filter(|_| is_bounded), first, identity: self.identity(id) }
    }
}
