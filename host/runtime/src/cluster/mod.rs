//! Runs a job on several hosts, which meet only in Kafka and in the checkpoint folder.
//!
//! Each chain of the plan is a **stage**, and each of its instances a **partition**: one task, whose
//! channels lead to topics. A consumer group assigns the partitions. Each commits by itself, with
//! its output, its offset and the pointer to its snapshot in one transaction.

mod admission;
mod assignment;
mod commit;
mod folder;
#[cfg(test)]
mod formats;
mod host;
mod journal;
mod mirror;
mod partition;
mod pointer;
mod restore;
mod rules;
mod run_spec;
mod savepoint;
mod savepoint_queue;
mod settings;
mod shared;
mod shuffle_reader;
mod shuffle_writer;
mod snapshot_store;
mod stages;
mod wire;
mod worker;

pub(super) use folder::admit_one_host;
pub(super) use host::run;
pub(super) use rules::check;
pub use settings::{Cluster, ClusterSettings};
