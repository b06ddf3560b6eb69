//! The partitions that one host owns, each with its thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use itertools::Itertools;
use tracing::info;
use wasmill_core::warn;
use wasmill_kafka::group::TopicPartition;

use super::partition::Partition;
use super::shared::{Order, PartitionHandle, Shared};
use super::stages::PartitionId;
use crate::ownership::{OwnedPartition, Ownership};
use crate::threads::{STACK_BYTES, guarded};

struct AssignedPartition {
    handle: Arc<PartitionHandle>,
    /// `None` once it has been joined.
    thread: Option<JoinHandle<Result<()>>>,
    trimmed_to: i64,
}

pub(super) struct Assignment {
    shared: Arc<Shared>,
    assigned: BTreeMap<PartitionId, AssignedPartition>,
    /// The threads of partitions that it has lost, which may still have their splits open.
    leftovers: BTreeMap<PartitionId, JoinHandle<Result<()>>>,
    /// The restarts of partitions that this host no longer owns.
    earlier_restarts: u64,
    trimming: Option<JoinHandle<()>>,
}

impl Assignment {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (assigned, leftovers) = Default::default();
        Self { shared, assigned, leftovers, earlier_restarts: 0, trimming: None }
    }

    fn ids(&self, partitions: &[TopicPartition]) -> Vec<PartitionId> {
        partitions.iter().filter_map(|partition| self.shared.stages.find(partition)).sorted().collect()
    }

    fn announce(&self, verb: &str, ids: &[PartitionId]) {
        if !ids.is_empty() {
            info!("{verb} {}", ids.iter().map(|&id| self.shared.stages.name(id)).join(", "));
        }
    }

    pub fn take(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let ids = self.ids(partitions);
        self.announce("taking over", &ids);
        for id in ids {
            let stages = &self.shared.stages;
            let stage = stages.names[id.stage].clone();
            let status = OwnedPartition { stage, index: id.index, ..OwnedPartition::default() };
            let handle = Arc::new(PartitionHandle::new(status));
            let shared = self.shared.clone();
            let own = handle.clone();
            let earlier = self.leftovers.remove(&id);
            let run = move || {
                drop(earlier.map(JoinHandle::join));
                own.alarm.bind();
                guarded(|| Partition { shared: &shared, id, handle: &own }.run())
            };
            let builder = std::thread::Builder::new().name(stages.name(id)).stack_size(STACK_BYTES);
            let thread = builder.spawn(run).context("cannot start a thread")?;
            self.assigned.insert(id, AssignedPartition { handle, thread: Some(thread), trimmed_to: 0 });
        }
        Ok(())
    }

    pub fn give_up(&self, partitions: &[TopicPartition], order: Order) {
        let ids = self.ids(partitions);
        let verb = if order == Order::Abandon {
            "the group lost touch with this host, which gives up"
        } else {
            "handing over"
        };
        self.announce(verb, &ids);
        ids.iter().filter_map(|id| self.assigned.get(id)).for_each(|assigned| assigned.handle.give(order));
    }

    /// A thread that is still there ends by itself, and can commit nothing.
    pub fn forget(&mut self, partitions: &[TopicPartition]) {
        for id in self.ids(partitions) {
            if let Some(AssignedPartition { handle, thread, .. }) = self.assigned.remove(&id) {
                self.leftovers.extend(thread.map(|thread| (id, thread)));
                handle.give(Order::Abandon);
                self.earlier_restarts += handle.report.lock().restarts;
            }
        }
    }

    /// [`Order::Work`] only wakes them.
    pub fn order_all(&self, order: Order) {
        self.assigned.values().for_each(|assigned| assigned.handle.give(order));
    }

    /// Whether every partition with `order`, or one beyond it, has ended and been reaped.
    pub fn have_ended(&self, order: Order) -> bool {
        self.assigned.values().all(|assigned| assigned.handle.order() < order || assigned.thread.is_none())
    }

    /// Whether every partition's thread has ended, with or without an error.
    pub fn are_quiet(&self) -> bool {
        self.assigned.values().all(|assigned| assigned.thread.as_ref().is_none_or(JoinHandle::is_finished))
    }

    /// Joins the threads that have ended, and fails if one of them has failed.
    pub fn reap(&mut self) -> Result<()> {
        self.leftovers.retain(|_, thread| !thread.is_finished());
        let threads = self.assigned.values_mut().map(|assigned| &mut assigned.thread);
        let mut ended = threads.filter_map(|thread| thread.take_if(|thread| thread.is_finished()));
        ended.try_for_each(|thread| thread.join().unwrap_or(Ok(())))
    }

    /// Brings the job's page up to date.
    pub fn show(&self) {
        let Shared { cluster, run_spec, stages, pipeline, job, .. } = &*self.shared;
        let mut partitions = Vec::new();
        let mut task_handles = Vec::new();
        let mut restarts = self.earlier_restarts;
        for report in self.assigned.values().map(|assigned| assigned.handle.report.lock()) {
            partitions.push(report.status.clone());
            task_handles.push(report.task_handle.clone());
            restarts += report.restarts;
        }
        let ownership = Ownership {
            group: cluster.group.clone(),
            run: run_spec.run.clone(),
            partitions_in_all: stages.all().count(),
            partitions,
            instances: (0..pipeline.plan.nodes.len()).map(|node| stages.layout.instances(node)).collect(),
            key_groups: run_spec.key_groups,
        };
        job.live().own(ownership, task_handles, restarts);
    }

    /// Deletes committed records from the topics, on another thread, and unneeded files from the mirror.
    pub fn trim(&mut self) {
        if self.trimming.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        let shared = self.shared.clone();
        let mut ends = Vec::new();
        for (&id, assigned) in &mut self.assigned {
            let end = assigned.handle.report.lock().committed_offset;
            if std::mem::replace(&mut assigned.trimmed_to, end) < end {
                ends.push((shared.stages.in_kafka(id), end));
            }
        }
        let owned: Vec<_> = self.assigned.keys().map(|&id| shared.stages.folder(id)).collect();
        self.trimming = Some(std::thread::spawn(move || {
            shared.mirror.sweep(&shared.run_spec.run, &owned);
            if let Some(Err(failure)) = (!ends.is_empty()).then(|| shared.group.trim(&ends)) {
                warn!("cannot remove old records from the cluster's topics: {:#}", failure.cause());
            }
        }));
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        self.trimming.take().map(JoinHandle::join);
    }
}
