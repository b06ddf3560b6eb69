//! The stored form of checkpoints and savepoints, and the folder that holds a job's checkpoints.

mod builder;
mod metadata;
mod saved;
mod split;
mod store;
#[cfg(test)]
mod tests;
mod upgrade;

pub use builder::CheckpointBuilder;
pub use metadata::{Checkpoint, FILE_PREFIX, NodeOperatorState, NodeRecord, Upgraded, is_state_file};
pub use saved::Saved;
pub use split::{SplitState, SplitStatus, StoredTime};
pub use store::Store;
pub use upgrade::{Comparison, Kept, Refusal, reconcile};

use crate::sink::Prepared;
use crate::state::{OperatorStateEntry, Snapshot};
use crate::time::Timestamp;
use crate::watermark::Generator;

/// The name of the operator state that holds a node's in-flight rows: those that a barrier has overtaken.
pub const IN_FLIGHT: &str = "(in flight)";

/// What one instance of a node hands over at a barrier.
#[derive(Default)]
pub struct InstanceSnapshot {
    /// Its keyed state, if it has a key.
    pub keyed: Option<Snapshot>,
    /// What it keeps by itself. For a source, its splits.
    pub operator_state: Vec<OperatorStateEntry>,
    /// The watermark that it has reached.
    pub watermark: Timestamp,
    /// The watermark of its output, if it is an operator with a `time`.
    pub generator: Option<Generator>,
    /// A sink's uncommitted work.
    pub prepared: Prepared,
}

impl InstanceSnapshot {
    /// Whether the barrier came before the instance had handled all that was sent before it.
    pub fn has_in_flight(&self) -> bool {
        self.operator_state.iter().any(|entry| entry.name == IN_FLIGHT)
    }

    /// The snapshot of an instance that has only a watermark.
    pub fn new(watermark: Timestamp) -> Self {
        Self { watermark, ..Self::default() }
    }
}
