//! What one host of a cluster owns, for those who watch it.

use serde::Serialize;
use wasmill_core::key::KeyGroups;

/// A host's share of its job.
#[derive(Clone, Serialize)]
pub struct Ownership {
    /// The `cluster.group`.
    pub group: String,
    /// The run, which is part of the name of each topic and subfolder.
    pub run: String,
    /// How many partitions all hosts have together.
    pub partitions_in_all: usize,
    /// Those that this one has.
    pub partitions: Vec<OwnedPartition>,
    /// For each node, how many instances all hosts have together.
    #[serde(skip)]
    pub instances: Vec<usize>,
    #[serde(skip)]
    pub(super) key_groups: KeyGroups,
}

/// One instance of a stage.
#[derive(Clone, Default, Serialize)]
pub struct OwnedPartition {
    /// The stage's first node.
    pub stage: String,
    /// Which of the stage's partitions it is.
    pub index: usize,
    /// What it is doing.
    pub phase: PartitionPhase,
    /// How often it has committed since it came to this host.
    pub commits: u64,
    /// The size of its snapshot.
    pub state_bytes: u64,
    /// The partition that its watermark waits for, if another is ahead.
    pub waits_for: Option<String>,
}

/// What a partition is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionPhase {
    /// It is fencing out its last owner, and fetching its state.
    #[default]
    Restoring,
    /// It is at work.
    Running,
    /// It stands still for a savepoint.
    Halted,
    /// It has failed, and is about to go back to its last commit.
    Retrying,
    /// Its input has ended.
    Finished,
}
