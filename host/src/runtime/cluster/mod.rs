//! Runs a job on several hosts, which meet only in Kafka and in the checkpoint folder.
//!
//! Each chain of the plan is a **stage**, and each of its instances a **partition**: one task, whose
//! channels lead to topics. A consumer group deals the partitions out. Each commits by itself, with
//! its output, its offset and the pointer to its snapshot in one transaction.

mod admission;
mod charter;
mod commit;
mod errands;
mod folder;
#[cfg(test)]
mod formats;
mod holdings;
mod host;
mod inlet;
mod journal;
mod mirror;
mod outlet;
mod partition;
mod pointer;
mod restore;
mod rules;
mod savepoint;
mod settings;
mod shared;
mod shelf;
mod stages;
mod wire;
mod worker;

pub(super) use folder::admit_one_host;
pub(super) use host::run;
pub(super) use rules::check;
pub use settings::Cluster;
