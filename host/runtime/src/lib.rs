//! Runs a pipeline: tasks, the checkpoint coordinator, recovery and clusters.
//!
//! [`Pipeline`] is a checked manifest, and a [`Job`] runs it. `assemble` cuts the plan into tasks, and each [`task`]
//! is stepped from outside: by `threads`, or by `simulation` in tests. `coordinator` decides on checkpoints with no
//! I/O of its own, `writer` stores them and `delivery` commits the sinks. A [`Cluster`] runs tasks on several hosts.

mod assemble;
mod at_most_once;
mod cluster;
mod coordinator;
mod copy;
mod delivery;
mod event;
mod event_time;
mod figures;
mod history;
mod job;
mod job_control;
mod live;
mod materialize;
mod node;
mod ownership;
mod pipeline;
mod preview;
mod read_until;
mod rebuild;
mod restore_point;
mod savepoint_schedule;
mod scheduler;
mod settings;
mod side_job;
#[cfg(test)]
mod simulation;
mod summary;
mod tap;
pub mod task;
#[cfg(test)]
#[path = "../../wasmill/src/registry.rs"]
mod test_registry;
mod threads;
mod time_range;
mod version;
mod wanted;
mod writer;

pub use cluster::Cluster;
pub use coordinator::Outcome;
pub use copy::Copied;
pub use event::{Handle, Inbox, Request, Savepoint};
pub use event_time::Watermarking;
pub use history::CheckpointEntry;
pub use job::{Job, StartOptions};
pub use live::{Live, Outline, Phase};
pub use node::{Part, manifest_schema};
pub use ownership::{OwnedPartition, Ownership, PartitionPhase};
pub use pipeline::Pipeline;
pub use preview::Preview;
pub use rebuild::RebuildProgress;
pub use savepoint_schedule::Schedule;
pub use settings::{Checkpointing, Guarantee, Restart, Settings};
pub use summary::log_summary;
pub use tap::Tapped;
pub use threads::guarded;
pub use version::{Upgrade, Version};

/// Letters and digits that no other run, process or attempt has.
fn unique_name() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
