//! Writes a barrier's snapshots as a checkpoint, and commits the sinks' work once the checkpoint is durable.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use wasmill_core::checkpoint::{
    Checkpoint, CheckpointBuilder, InstanceSnapshot, Saved, SplitState, Store, Upgraded,
};
use wasmill_core::clock::Clock;
use wasmill_core::error::{ErrorClass, Mark};
use wasmill_core::sink::Barrier;
use wasmill_core::state::Schema;
use wasmill_core::time::END_OF_TIME;
use wasmill_core::warn;

use crate::coordinator::Gathered;
use crate::delivery::Deliveries;
use crate::event::Ending;
use crate::node::SourcePart;
use crate::restore_point::RestorePoint;
use crate::savepoint_schedule::ScheduledSavepoints;
use crate::{Live, Part, Pipeline, Upgrade, Version};

/// Tells a source the positions in its `snapshot`, once a complete checkpoint has them.
pub(crate) fn notify_complete(part: &Part, snapshot: &InstanceSnapshot) -> Result<()> {
    let Part::Source(source @ SourcePart { is_aside: false, .. }) = part else { return Ok(()) };
    for entry in &snapshot.operator_state {
        let SplitState { name, position, .. } = SplitState::from_state_entry(entry)?;
        position.iter().for_each(|position| source.factory.checkpointed(&name, position));
    }
    Ok(())
}

/// Writes the checkpoints of one attempt, in order.
pub(super) struct Writer<'a> {
    pub pipeline: &'a Pipeline,
    pub store: &'a mut Store,
    pub clock: &'a dyn Clock,
    pub restore_point: &'a RestorePoint,
    /// Starts the names of this attempt's files.
    pub file_prefix: String,
    /// For each node, the schema to store.
    pub schemas: Vec<Schema>,
    /// For each node, what it runs in the place of the manifest's component.
    pub versions: Vec<Option<Arc<Version>>>,
    /// The swaps that have happened and that no complete checkpoint has yet.
    pub upgrades: Vec<Upgrade>,
    pub live: Arc<Live>,
    pub schedule: Option<Arc<ScheduledSavepoints>>,
    /// For each node, the work that a sink has prepared and no checkpoint has yet committed.
    pub pending: Vec<Vec<Vec<u8>>>,
    pub deliveries: Deliveries<'a>,
    /// The newest complete checkpoint.
    pub newest: Option<Saved>,
}

impl Writer<'_> {
    /// Returns how the checkpoint ended, unless it was aborted. An error ends the attempt.
    pub fn write(&mut self, mut gathered: Gathered) -> Result<Option<Ending>> {
        let nodes = &self.pipeline.plan.nodes;
        gathered.snapshots.sort_by_key(|&(node, index, _)| (node, index));
        let is_finished = self.is_finished(gathered.barrier, &gathered.snapshots);
        let prefix = format!("{}{}", self.file_prefix, gathered.barrier.id);
        for (node, _, snapshot) in &mut gathered.snapshots {
            let mut prepared = std::mem::take(&mut snapshot.prepared);
            prepared.complete(is_finished).with_context(|| nodes[*node].to_string())?;
            self.pending[*node].extend(prepared.pending);
            self.deliveries.add(*node, &prefix, prepared.staged);
        }
        for upgrade in gathered.upgrades {
            let Upgrade { node, version, .. } = &upgrade;
            let Schema { tables, warm_up, delay, .. } = std::mem::take(&mut self.schemas[*node]);
            self.schemas[*node] = Schema { warm_up, delay, ..version.schema.succeeding(&tables) };
            self.versions[*node] = Some(version.clone());
            self.upgrades.push(upgrade);
        }
        if gathered.is_aborted {
            return Ok(None);
        }
        let stored = self.store_files(gathered.barrier.id, is_finished, &mut gathered.snapshots).retryable();
        let saved = match stored.and_then(|checkpoint| self.store.publish(checkpoint)) {
            Ok(saved) => saved,
            Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable => {
                for savepoint in gathered.savepoints {
                    (savepoint.done)(Err(anyhow!("{error:#}")));
                }
                self.store.clean();
                return Ok(Some(Ending::Failed(error)));
            }
            Err(error) => return Err(error),
        };
        self.live.checkpoints.measure(&saved.checkpoint);
        for Upgrade { node, version, done } in self.upgrades.drain(..) {
            self.live.set_version(node, version, self.schemas[node].clone());
            done();
        }
        self.commit(&saved)?;
        let saved = self.deliver_checkpoint(saved, gathered.barrier.is_last)?;
        for (node, _, snapshot) in &gathered.snapshots {
            notify_complete(&self.pipeline.parts[*node], snapshot)?;
        }
        for savepoint in gathered.savepoints {
            (savepoint.done)(saved.save_to(&*savepoint.target));
        }
        // A finished job has nothing to go on with.
        if let Some(schedule) = self.schedule.as_ref().filter(|_| gathered.is_scheduled && !is_finished) {
            schedule.take(&saved);
        }
        self.store.clean();
        if gathered.barrier.is_last {
            self.deliveries.check_done(is_finished)?;
        }
        Ok(Some(Ending::Complete))
    }

    /// Delivers staged records that are due, and returns how soon to call again if a server is away.
    pub fn deliver(&mut self) -> Result<Option<Duration>> {
        self.newest.as_ref().map_or(Ok(None), |newest| self.deliveries.deliver(newest, self.store))
    }

    /// Returns the checkpoint without the records that are delivered.
    fn deliver_checkpoint(&mut self, saved: Saved, is_last: bool) -> Result<Saved> {
        self.deliveries.complete(&saved);
        self.newest = Some(saved.clone());
        if is_last {
            self.deliveries.finish(&saved, self.store)?;
        } else {
            self.deliver()?;
        }
        Ok(self.deliveries.trim(&saved).unwrap_or(saved))
    }

    fn commit(&mut self, saved: &Saved) -> Result<()> {
        if let Err(error) = self.store.witness() {
            warn!("{} is complete, but: {error:#}", saved.place());
        }
        for (node, sink) in self.pipeline.sinks() {
            sink.commit(&std::mem::take(&mut self.pending[node]))
                .with_context(|| self.pipeline.plan.nodes[node].to_string())?;
        }
        Ok(())
    }

    fn store_component(&mut self, node: usize) -> Result<Option<Upgraded>> {
        let Some(version) = &self.versions[node] else { return Ok(None) };
        let name = format!("{}{}.wasm", self.file_prefix, version.schema.code.as_deref().unwrap_or_default());
        let file = self.store.put(&name, &mut |out| Ok(out.write_all(&version.component.wasm)?))?;
        let path = version.component.path.display().to_string();
        Ok(Some(Upgraded { path, replaces: version.replaces.clone(), file }))
    }

    /// Whether every source has ended, and every row was handled. Only at the last barrier do sinks close all that they have open.
    fn is_finished(&self, barrier: Barrier, snapshots: &[(usize, usize, InstanceSnapshot)]) -> bool {
        let is_source = |node: usize| self.pipeline.sources().any(|(source, _)| source == node);
        barrier.is_last
            && snapshots.iter().all(|(node, _, snapshot)| {
                !snapshot.has_in_flight() && (!is_source(*node) || snapshot.watermark == END_OF_TIME)
            })
    }

    /// `snapshots` are in the order of their nodes and instances.
    fn store_files(
        &mut self,
        barrier: u64,
        is_finished: bool,
        snapshots: &mut [(usize, usize, InstanceSnapshot)],
    ) -> Result<Checkpoint> {
        let mut builder =
            CheckpointBuilder::new(&self.restore_point.run, barrier, self.restore_point.key_groups);
        for instances in snapshots.chunk_by_mut(|a, b| a.0 == b.0) {
            let count = instances.len();
            for &mut (id, index, ref mut snapshot) in instances {
                let node = &self.pipeline.plan.nodes[id];
                let (record, operator_state) =
                    builder.add(node, &self.schemas[id], (index, count), snapshot, |name, content| {
                        self.store.put(name, content)
                    })?;
                // The state need not be kept for this snapshot any longer.
                snapshot.keyed = None;
                if index == 0 {
                    record.log = self.deliveries.store(id, self.store)?;
                    record.upgraded = self.store_component(id)?;
                    record.range = self.pipeline.own_range(id);
                    operator_state.pending = self.pending[id].clone();
                }
            }
        }
        let name = format!("{}{barrier}.shares", self.file_prefix);
        let checkpoint = builder.build(self.clock.now(), is_finished, |bytes| {
            self.store.put(&name, &mut |out| Ok(out.write_all(bytes)?))
        })?;
        Ok(Checkpoint { branch: self.restore_point.branch().to_owned(), ..checkpoint })
    }
}
