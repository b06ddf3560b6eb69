//! Stores a partition's snapshot, and commits its pointer with the output that led to it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::pointer::{Heard, Pointer, Snapshot};
use super::shared::{Order, Shared, Tether};
use super::shelf::Shelf;
use super::stages::PartitionId;
use crate::checkpoint::{Checkpoint, InstanceSnapshot, NodeRecord, NodeShares, SplitState};
use crate::connectors::Failure;
use crate::connectors::kafka::group::{Transaction, Transactions};
use crate::log;
use crate::runtime::{Part, Restart};
use crate::state::{Schema, StoredFile};
use crate::time::rfc3339;

/// All that a partition has done between two barriers.
pub(super) struct Epoch {
    /// The id of the second.
    pub barrier: u64,
    pub nodes: Vec<(usize, InstanceSnapshot)>,
    /// How long the task stood still for them.
    pub pause: Duration,
    pub heard: Vec<Heard>,
    pub transaction: Transaction,
    /// It has yet to be given its snapshot.
    pub pointer: Pointer,
}

pub(super) struct Committer<'a> {
    pub shared: &'a Shared,
    pub id: PartitionId,
    pub tether: &'a Tether,
    pub shelf: Shelf,
    pub transactions: Transactions,
    /// For each node of the plan, the schema to store.
    pub schemas: Vec<Schema>,
}

impl Committer<'_> {
    pub fn commit_pointer(&self, transaction: &Transaction, pointer: &Pointer) -> Result<(), Failure> {
        let is_owner = || self.tether.order() != Order::Abandon;
        self.transactions.commit((transaction, &pointer.encode()?), &self.shared.member, is_owner)
    }

    /// After a failure the partition must be taken over anew.
    pub fn commit(&mut self, epoch: Epoch) -> Result<(), Failure> {
        let Shared { job, clock, commits, stats, .. } = self.shared;
        let (history, number) = (&job.live().checkpoints, commits.fetch_add(1, Relaxed) + 1);
        history.start(number, clock.elapsed());
        history.pause(number, epoch.pause);
        let committed = self.try_commit(&epoch, number);
        history.end(
            number,
            clock.elapsed(),
            committed.as_ref().err().map(|failure| format!("{:#}", failure.cause())),
        );
        let mut stats = stats.lock();
        *if committed.is_ok() { &mut stats.completed } else { &mut stats.failed } += 1;
        stats.longest_pause = stats.longest_pause.max(epoch.pause);
        committed
    }

    fn try_commit(&mut self, epoch: &Epoch, number: u64) -> Result<(), Failure> {
        let (snapshot, sealed) = self.store_patiently(epoch)?;
        let mut pointer = epoch.pointer.clone();
        pointer.snapshot = Some(sealed.clone());
        self.commit_pointer(&epoch.transaction, &pointer)?;
        let bytes = snapshot.checkpoint.files().map(|file| file.size).sum();
        self.shared.job.live().checkpoints.note_size(number, bytes, self.shelf.new_bytes);
        let mut showing = self.tether.showing.lock();
        (showing.committed_offset, showing.status.state_bytes) = (pointer.offset, bytes);
        showing.status.commits += 1;
        drop(showing);
        if let Err(error) = self.shelf.tidy(&snapshot, &sealed) {
            log::warn(format_args!("cannot remove old checkpoint files: {error:#}"));
        }
        for (node, instance) in &epoch.nodes {
            let Part::Source(source) = &self.shared.pipeline.parts[*node] else { continue };
            for share in &instance.shares {
                let SplitState { name, position, .. } = SplitState::from_share(share)?;
                position.iter().for_each(|position| source.factory.checkpointed(&name, position));
            }
        }
        Ok(())
    }

    /// Storage that is away holds the partition up, and costs it none of its work.
    fn store_patiently(&mut self, epoch: &Epoch) -> Result<(Snapshot, StoredFile), Failure> {
        let endless = Restart { attempts: usize::MAX, ..self.shared.pipeline.settings.restart };
        let mut failures = 0;
        loop {
            let error = match self.store(epoch) {
                Ok(stored) => return Ok(stored),
                Err(error) => error,
            };
            failures += 1;
            let name = self.shared.stages.name(self.id);
            log::warn(format_args!(
                "partition {name} cannot store its snapshot, and keeps trying: {error:#}"
            ));
            if !self.tether.rest(endless.wait_after(failures).unwrap_or_default(), Order::Abandon) {
                return Err(Failure::Away(error));
            }
        }
    }

    fn store(&mut self, epoch: &Epoch) -> Result<(Snapshot, StoredFile)> {
        let Shared { pipeline, charter, stages, clock, .. } = self.shared;
        let groups = charter.key_groups.range(self.id.index, stages.layout.chains[self.id.stage].instances);
        let (mut nodes, mut shares) = (BTreeMap::new(), BTreeMap::new());
        for (id, instance) in &epoch.nodes {
            let node = &pipeline.plan.nodes[*id];
            let mut record = NodeRecord::new(node, self.schemas[*id].clone());
            record.add(instance, groups.clone(), |file| {
                self.shelf.put(&file.name, &mut |out| (file.write)(out))
            })?;
            nodes.insert(node.name.clone(), record);
            shares.insert(
                &node.name,
                NodeShares { instances: vec![instance.shares.clone()], pending: Vec::new() },
            );
        }
        // Named by their content, so that a stage whose state is all keyed stores them once.
        let bytes = postcard::to_stdvec(&shares)?;
        let name = format!("{}{:016x}.shares", self.shelf.prefix, xxh3_64(&bytes));
        let checkpoint = Checkpoint {
            run: charter.run.clone(),
            barrier: epoch.barrier,
            taken_at: rfc3339(clock.now()),
            finished: false,
            key_groups: charter.key_groups,
            nodes,
            shares: self.shelf.put(&name, &mut |out| Ok(out.write_all(&bytes)?))?,
        };
        let snapshot = Snapshot { checkpoint, heard: epoch.heard.clone() };
        self.shelf.seal(&snapshot).map(|sealed| (snapshot, sealed))
    }
}
