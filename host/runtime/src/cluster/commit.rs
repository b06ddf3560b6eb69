//! Stores a partition's snapshot, and commits its pointer with the output that led to it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use wasmill_core::checkpoint::{CheckpointBuilder, InstanceSnapshot};
use wasmill_core::retry::{Backoff, Failure};
use wasmill_core::state::{Schema, StoredFile};
use wasmill_core::warn;
use wasmill_kafka::group::{Transaction, Transactions};
use xxhash_rust::xxh3::xxh3_64;

use super::pointer::{ChannelStatus, Pointer, Snapshot};
use super::shared::{Order, PartitionHandle, Shared};
use super::snapshot_store::SnapshotStore;
use super::stages::PartitionId;
use crate::writer::notify_complete;

/// All that a partition has done between two barriers.
pub(super) struct Epoch {
    /// The id of the second.
    pub barrier: u64,
    pub nodes: Vec<(usize, InstanceSnapshot)>,
    /// How long the task stood still for them.
    pub pause: Duration,
    pub input_statuses: Vec<ChannelStatus>,
    pub transaction: Transaction,
    /// It has yet to be given its snapshot.
    pub pointer: Pointer,
}

pub(super) struct Committer<'a> {
    pub shared: &'a Shared,
    pub id: PartitionId,
    pub handle: &'a PartitionHandle,
    pub snapshot_store: SnapshotStore,
    pub transactions: Transactions,
    /// For each node of the plan, the schema to store.
    pub schemas: Vec<Schema>,
}

impl Committer<'_> {
    pub fn commit_pointer(&self, transaction: &Transaction, pointer: &Pointer) -> Result<(), Failure> {
        let is_owner = || self.handle.order() != Order::Abandon;
        self.transactions.commit((transaction, &pointer.encode()?), &self.shared.member, is_owner)
    }

    /// After a failure the partition must be taken over anew.
    pub fn commit(&mut self, epoch: Epoch) -> Result<(), Failure> {
        let Shared { job, clock, commits, .. } = self.shared;
        let history = &job.live().checkpoints;
        let number = commits.fetch_add(1, Relaxed) + 1;
        history.start(number, clock.elapsed());
        history.pause(number, epoch.pause);
        let committed = self.try_commit(&epoch, number);
        let error = committed.as_ref().err().map(|failure| format!("{:#}", failure.cause()));
        history.end(number, clock.elapsed(), error);
        committed
    }

    fn try_commit(&mut self, epoch: &Epoch, number: u64) -> Result<(), Failure> {
        let (snapshot, sealed) = self.store_patiently(epoch)?;
        let mut pointer = epoch.pointer.clone();
        pointer.snapshot = Some(sealed.clone());
        self.commit_pointer(&epoch.transaction, &pointer)?;
        let bytes = snapshot.checkpoint.files().map(|file| file.size).sum();
        self.shared.job.live().checkpoints.note_size(number, bytes, self.snapshot_store.new_bytes);
        let mut report = self.handle.report.lock();
        report.committed_offset = pointer.offset;
        report.status.state_bytes = bytes;
        report.status.commits += 1;
        drop(report);
        if let Err(error) = self.snapshot_store.tidy(&snapshot, &sealed) {
            warn!("cannot remove old checkpoint files: {error:#}");
        }
        for (node, instance) in &epoch.nodes {
            notify_complete(&self.shared.pipeline.parts[*node], instance)?;
        }
        Ok(())
    }

    /// Storage that is away holds the partition up, and costs it none of its work.
    fn store_patiently(&mut self, epoch: &Epoch) -> Result<(Snapshot, StoredFile), Failure> {
        let mut backoff = Backoff::default();
        loop {
            let error = match self.store(epoch) {
                Ok(stored) => return Ok(stored),
                Err(error) => error,
            };
            let name = self.shared.stages.name(self.id);
            warn!("partition {name} cannot store its snapshot, and keeps trying: {error:#}");
            if !self.handle.rest(backoff.next_wait(), Order::Abandon) {
                return Err(Failure::Away(error));
            }
        }
    }

    fn store(&mut self, epoch: &Epoch) -> Result<(Snapshot, StoredFile)> {
        let Shared { pipeline, run_spec, stages, clock, .. } = self.shared;
        let store = &mut self.snapshot_store;
        let place = (self.id.index, stages.layout.chains[self.id.stage].instances);
        let mut builder = CheckpointBuilder::new(&run_spec.run, epoch.barrier, run_spec.key_groups);
        for (id, instance) in &epoch.nodes {
            let node = &pipeline.plan.nodes[*id];
            builder
                .add(node, &self.schemas[*id], place, instance, |name, content| store.put(name, content))?;
        }
        let checkpoint = builder.build(clock.now(), false, |bytes| {
            // Named by its content, so that a stage whose state is all keyed stores it once.
            let name = format!("{}{:016x}.shares", store.prefix, xxh3_64(bytes));
            store.put(&name, &mut |out| Ok(out.write_all(bytes)?))
        })?;
        let snapshot = Snapshot { checkpoint, input_statuses: epoch.input_statuses.clone() };
        store.seal(&snapshot).map(|sealed| (snapshot, sealed))
    }
}
