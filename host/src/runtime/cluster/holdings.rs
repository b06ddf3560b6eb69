//! The partitions that one host owns, each with its thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::partition::Partition;
use super::shared::{Order, Shared, Tether};
use super::stages::PartitionId;
use crate::connectors::kafka::group::TopicPartition;
use crate::log;
use crate::runtime::ownership::{OwnedPartition, Ownership, PartitionPhase};
use crate::runtime::threads::{STACK_BYTES, guarded};

struct Held {
    tether: Arc<Tether>,
    /// `None` once it has been joined.
    thread: Option<JoinHandle<Result<()>>>,
    trimmed_to: i64,
}

pub(super) struct Holdings {
    shared: Arc<Shared>,
    held: BTreeMap<PartitionId, Held>,
    /// The threads of partitions that it has lost, which may still have their splits open.
    leftovers: BTreeMap<PartitionId, JoinHandle<Result<()>>>,
    /// Those of the partitions that it no longer has.
    earlier_restarts: u64,
    trimming: Option<JoinHandle<()>>,
}

impl Holdings {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            held: BTreeMap::new(),
            leftovers: BTreeMap::new(),
            earlier_restarts: 0,
            trimming: None,
        }
    }

    fn ids(&self, partitions: &[TopicPartition]) -> Vec<PartitionId> {
        let mut ids: Vec<_> =
            partitions.iter().filter_map(|partition| self.shared.stages.find(partition)).collect();
        ids.sort();
        ids
    }

    fn announce(&self, verb: &str, ids: &[PartitionId]) {
        if !ids.is_empty() {
            let names: Vec<_> = ids.iter().map(|&id| self.shared.stages.name(id)).collect();
            log::info(format_args!("{verb} {}", names.join(", ")));
        }
    }

    pub fn take(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let ids = self.ids(partitions);
        self.announce("taking over", &ids);
        for id in ids {
            let stages = &self.shared.stages;
            let tether = Arc::new(Tether::new(OwnedPartition {
                stage: stages.names[id.stage].clone(),
                index: id.index,
                phase: PartitionPhase::Restoring,
                commits: 0,
                state_bytes: 0,
                waits_for: None,
            }));
            let (shared, own, earlier) = (self.shared.clone(), tether.clone(), self.leftovers.remove(&id));
            let run = move || {
                drop(earlier.map(JoinHandle::join));
                own.alarm.bind();
                guarded(|| Partition { shared: &shared, id, tether: &own }.run())
            };
            let builder = std::thread::Builder::new().name(stages.name(id)).stack_size(STACK_BYTES);
            let thread = builder.spawn(run).context("cannot start a thread")?;
            self.held.insert(id, Held { tether, thread: Some(thread), trimmed_to: 0 });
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
        ids.iter().filter_map(|id| self.held.get(id)).for_each(|held| held.tether.give(order));
    }

    /// A thread that is still there ends by itself, and can commit nothing.
    pub fn forget(&mut self, partitions: &[TopicPartition]) {
        for id in self.ids(partitions) {
            if let Some(Held { tether, thread, .. }) = self.held.remove(&id) {
                self.leftovers.extend(thread.map(|thread| (id, thread)));
                tether.give(Order::Abandon);
                self.earlier_restarts += tether.showing.lock().restarts;
            }
        }
    }

    /// [`Order::Work`] only wakes them.
    pub fn order_all(&self, order: Order) {
        self.held.values().for_each(|held| held.tether.give(order));
    }

    /// Whether every partition with `order`, or one beyond it, has ended and been reaped.
    pub fn have_ended(&self, order: Order) -> bool {
        self.held.values().all(|held| held.tether.order() < order || held.thread.is_none())
    }

    /// Whether no thread is left, however they ended.
    pub fn are_quiet(&self) -> bool {
        self.held.values().all(|held| held.thread.as_ref().is_none_or(JoinHandle::is_finished))
    }

    /// Fails if a partition has.
    pub fn reap(&mut self) -> Result<()> {
        self.leftovers.retain(|_, thread| !thread.is_finished());
        let ended =
            self.held.values_mut().filter_map(|held| held.thread.take_if(|thread| thread.is_finished()));
        ended.into_iter().try_for_each(|thread| thread.join().unwrap_or(Ok(())))
    }

    /// Brings the job's page up to date.
    pub fn show(&self) {
        let Shared { cluster, charter, stages, pipeline, job, .. } = &*self.shared;
        let (mut partitions, mut doors, mut restarts) = (Vec::new(), Vec::new(), self.earlier_restarts);
        for showing in self.held.values().map(|held| held.tether.showing.lock()) {
            partitions.push(showing.status.clone());
            doors.push(showing.door.clone());
            restarts += showing.restarts;
        }
        let ownership = Ownership {
            group: cluster.group.clone(),
            run: charter.run.clone(),
            partitions_in_all: stages.all().count(),
            partitions,
            instances: (0..pipeline.plan.nodes.len()).map(|node| stages.layout.instances(node)).collect(),
            key_groups: charter.key_groups,
        };
        job.live().own(ownership, doors, restarts);
    }

    /// Removes what is committed from the topics, off this thread, and what is not needed from the mirror.
    pub fn trim(&mut self) {
        if self.trimming.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        let (shared, mut ends) = (self.shared.clone(), Vec::new());
        for (&id, held) in &mut self.held {
            let end = held.tether.showing.lock().committed_offset;
            if std::mem::replace(&mut held.trimmed_to, end) < end {
                ends.push((shared.stages.in_kafka(id), end));
            }
        }
        let owned: Vec<_> = self.held.keys().map(|&id| shared.stages.folder(id)).collect();
        self.trimming = Some(std::thread::spawn(move || {
            shared.mirror.sweep(&shared.charter.run, &owned);
            if let Some(Err(failure)) = (!ends.is_empty()).then(|| shared.group.trim(&ends)) {
                log::warn(format_args!(
                    "cannot remove old records from the cluster's topics: {:#}",
                    failure.cause()
                ));
            }
        }));
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        self.trimming.take().map(JoinHandle::join);
    }
}
