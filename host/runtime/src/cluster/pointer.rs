//! The pointer that a partition commits with its offset, and the snapshot that it names. Both are JSON.

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::retry::Failure;
use wasmill_core::state::StoredFile;
use wasmill_core::storage::Storage;
use wasmill_core::time::{NO_TIME, Timestamp};
use wasmill_kafka::group::{Committed, Group, Recency, TopicPartition};

/// The version of a pointer and of its snapshot.
const FORMAT: u32 = 1;

/// Whether a partition has more to send. Its latest message tells the partitions downstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SendState {
    #[default]
    #[serde(rename = "going")]
    Running,
    /// It sends nothing until the halt with this id is released.
    Halted(u64),
    /// It will send nothing more.
    Finished,
}

impl SendState {
    /// Whether the partition has stopped sending for this halt.
    pub fn is_still_for(self, halt: u64) -> bool {
        self == Self::Halted(halt) || self == Self::Finished
    }
}

/// The watermark, idleness and send state that a channel's sender last reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ChannelStatus {
    pub watermark: Timestamp,
    pub is_idle: bool,
    #[serde(rename = "motion")]
    pub send_state: SendState,
}

impl Default for ChannelStatus {
    fn default() -> Self {
        Self { watermark: NO_TIME, is_idle: false, send_state: SendState::Running }
    }
}

/// One partition at one commit.
#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// Its nodes, with one instance each.
    pub checkpoint: Checkpoint,
    /// One for each partition that feeds it.
    #[serde(rename = "heard")]
    pub input_statuses: Vec<ChannelStatus>,
}

impl Snapshot {
    pub fn read(file: &StoredFile, storage: &dyn Storage) -> Result<Self> {
        let unreadable =
            || format!("{} is not a file that this version can read", storage.locate(&file.name));
        let snapshot: Self = serde_json::from_slice(&file.read(storage)?).with_context(unreadable)?;
        ensure!(snapshot.checkpoint.files().all(is_in_folder), unreadable());
        Ok(snapshot)
    }
}

fn is_in_folder(file: &StoredFile) -> bool {
    wasmill_core::checkpoint::is_state_file(&file.name)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pointer {
    format: u32,
    /// The offset to read next in its stage's topic.
    #[serde(skip)]
    pub offset: i64,
    /// `None` while it is as at the run's start.
    pub snapshot: Option<StoredFile>,
    #[serde(rename = "motion")]
    pub send_state: SendState,
    /// The last halt that it has gone on from.
    pub released: u64,
}

impl Pointer {
    pub const START: Self =
        Self { format: FORMAT, offset: 0, snapshot: None, send_state: SendState::Running, released: 0 };

    pub fn encode(&self) -> Result<Committed> {
        Ok(Committed { offset: self.offset, note: serde_json::to_string(self)? })
    }

    pub fn decode(Committed { offset, note }: Committed) -> Option<Self> {
        let pointer: Self = serde_json::from_str(&note).ok()?;
        (pointer.format == FORMAT && pointer.snapshot.iter().all(is_in_folder))
            .then_some(Self { offset, ..pointer })
    }

    /// Those that are committed for `partitions`.
    pub fn fetch(
        group: &Group,
        partitions: &[TopicPartition],
        recency: Recency,
    ) -> Result<Vec<Option<Self>>, Failure> {
        let decode = |(TopicPartition { topic, index }, committed): (&TopicPartition, Option<Committed>)| {
            let unreadable = || {
                Failure::Fatal(anyhow!(
                    "the group's offset for {topic}/{index} has no snapshot pointer that this version can read; was it \
                     reset? Start from a savepoint with `--from`, or over with `--fresh`"
                ))
            };
            committed.map(|committed| Self::decode(committed).ok_or_else(unreadable)).transpose()
        };
        partitions.iter().zip(group.committed(partitions, recency)?).map(decode).collect()
    }
}
