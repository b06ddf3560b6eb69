//! A checkpoint's metadata file, which lists its other files. The checkpoint is complete once this is stored.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::key::KeyGroups;
use crate::plan::Role;
use crate::sink::WriteAheadLog;
use crate::state::{OperatorStateEntry, Schema, StoredFile, StoredSnapshot};
use crate::time::{NO_TIME, Timestamp};
use crate::watermark::{Generator, TimeRange};

/// The version of this file, of the operator state's file, and of all that they hold. Version 2 may also hold packed
/// values, and reads as version 1 otherwise.
const FORMAT: u32 = 2;

/// Starts the name of every file that a checkpoint refers to. Nothing else is ever cleaned away.
pub const FILE_PREFIX: &str = "state-";

/// Whether a checkpoint may refer to a file of this name.
pub fn is_state_file(name: &str) -> bool {
    name.starts_with(FILE_PREFIX) && !name.contains(['/', '\\'])
}

/// A job at one barrier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The run that it belongs to, which began at a fresh start.
    pub run: String,
    /// Grows at each start from a savepoint. Such a start uses barriers' ids again, and this tells them apart.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub branch: String,
    /// The barrier's id, which sinks put on their output.
    pub barrier: u64,
    /// When it was taken, in RFC 3339.
    pub taken_at: String,
    /// Whether every source had ended, and time with them.
    pub finished: bool,
    /// How keys map to groups.
    pub key_groups: KeyGroups,
    /// The nodes by name.
    pub nodes: BTreeMap<String, NodeRecord>,
    /// A map from node's name to [`NodeOperatorState`], in postcard.
    #[serde(rename = "shares")]
    pub operator_state: StoredFile,
}

/// One node of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    /// Its section of the manifest.
    pub role: Role,
    /// Its `type`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What its state means.
    pub schema: Schema,
    /// The watermark of each instance, and so of the key groups that it owned.
    pub watermarks: Vec<Timestamp>,
    /// For an operator with a `time`, the watermark of each instance's output.
    pub generators: Vec<Generator>,
    /// For a keyed operator, the state of each instance.
    pub keyed: Vec<StoredSnapshot>,
    /// For a sink, the records that it has staged.
    #[serde(default, skip_serializing_if = "WriteAheadLog::is_unused")]
    pub log: WriteAheadLog,
    /// The component that it runs, if that is not the manifest's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgraded: Option<Upgraded>,
    /// The range that its `time` has kept.
    #[serde(default, skip_serializing_if = "TimeRange::is_all")]
    pub range: TimeRange,
}

/// A component that `wasmill upgrade` gave to an operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upgraded {
    /// Where it was read.
    pub path: String,
    /// The hash of the manifest's component that it stands in for.
    pub replaces: String,
    /// Its bytes.
    pub file: StoredFile,
}

/// What a checkpoint holds of a node beside its keyed state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeOperatorState {
    /// The operator state of each instance.
    pub instances: Vec<Vec<OperatorStateEntry>>,
    /// A sink's work that may not be committed yet, oldest first.
    pub pending: Vec<Vec<u8>>,
}

impl Checkpoint {
    /// When it was taken, by the wall clock.
    pub fn taken_at_ms(&self) -> Timestamp {
        self.taken_at.parse().map_or(NO_TIME, jiff::Timestamp::as_millisecond)
    }

    /// Every file that it needs.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let keyed = self.nodes.values().flat_map(|node| &node.keyed).flat_map(|snapshot| &snapshot.files);
        let staged = self.nodes.values().flat_map(|node| &node.log.files).map(|staged| &staged.file);
        let components = self.nodes.values().flat_map(|node| &node.upgraded).map(|upgraded| &upgraded.file);
        std::iter::once(&self.operator_state).chain(keyed).chain(staged).chain(components)
    }
}

/// The content of a metadata file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Slot {
    /// Names the process that wrote it, which so knows its own write when that is retried.
    pub writer: String,
    /// `None` if the slot was only taken to fence an earlier job out.
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// XXH3-64 of the text of `content`.
    checksum: String,
    #[serde(borrow)]
    content: &'a RawValue,
}

fn checksum(content: &RawValue) -> String {
    format!("{:016x}", xxh3_64(content.get().as_bytes()))
}

impl Slot {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let content = &serde_json::value::to_raw_value(self)?;
        Ok(serde_json::to_vec(&Envelope { format: FORMAT, checksum: checksum(content), content })?)
    }

    /// Reads the file at `place`.
    pub fn decode(bytes: &[u8], place: &str) -> Result<Self> {
        let damaged = |why: &dyn std::fmt::Display| anyhow!("the checkpoint file {place} is damaged: {why}");
        let envelope: Envelope<'_> = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        ensure!(
            (1..=FORMAT).contains(&envelope.format),
            "the checkpoint file {place} has format {}, and this version reads up to format {FORMAT}; it is damaged, \
             or needs a newer wasmill",
            envelope.format
        );
        ensure!(envelope.checksum == checksum(envelope.content), damaged(&"its checksum does not match"));
        let slot: Self = serde_json::from_str(envelope.content.get()).map_err(|error| damaged(&error))?;
        if let Some(checkpoint) = &slot.checkpoint {
            ensure!(
                checkpoint.files().all(|file| is_state_file(&file.name)),
                damaged(&"it names a file outside its folder")
            );
            ensure!(checkpoint.key_groups.0 > 0, damaged(&"it has no key groups"));
        }
        Ok(slot)
    }
}
