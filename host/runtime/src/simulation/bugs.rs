//! Bugs that are planted to show that the simulator can fail.
//!
//! They are planted from outside, in what passes between the real parts, so no shipped code has a switch.

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::checkpoint::{InstanceSnapshot, SplitState};
use wasmill_core::key::KeyGroups;
use wasmill_core::sink::SinkFactory;
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Snapshot, State};

use super::ends::offset;
use super::scenario::{CHECKPOINTS, OUTPUT};
use super::world::World;
use crate::coordinator::Gathered;
use crate::{Part, Pipeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// No channel waits for a barrier.
    NoAlignment,
    /// Output is committed before its checkpoint is written.
    EarlyCommit,
    StateFileNotSynced,
    MetadataNotSynced,
    CheckpointFolderNotSynced,
    OutputFileNotSynced,
    OutputFolderNotSynced,
    TimersLeftOut,
    /// A split's stored position is off by this many records.
    Offset(isize),
    /// A checkpoint's files go with it, though a later one shares them.
    SharedFileDeleted,
}

/// Whether the sync of this file or folder does nothing.
pub fn skips_sync(bug: Option<Bug>, path: &str) -> bool {
    match bug {
        Some(Bug::StateFileNotSynced) => path.starts_with(CHECKPOINTS) && path.ends_with(".log"),
        Some(Bug::MetadataNotSynced) => path.starts_with(CHECKPOINTS) && path.ends_with(".draft"),
        Some(Bug::CheckpointFolderNotSynced) => path == CHECKPOINTS,
        Some(Bug::OutputFileNotSynced) => path.ends_with(".pending"),
        Some(Bug::OutputFolderNotSynced) => super::files::parent(path) == OUTPUT,
        _ => false,
    }
}

/// Called with the content of each object that is deleted.
pub fn after_deleting(world: &mut World, content: &[u8]) {
    if world.bug == Some(Bug::SharedFileDeleted) && content.starts_with(b"{") {
        let metadata = String::from_utf8_lossy(content);
        world.objects.retain(|name, _| !metadata.contains(&format!("\"{name}\"")));
    }
}

/// Called with a barrier's snapshots on their way to the writer.
pub fn tamper(bug: Bug, gathered: &mut Gathered, pipeline: &Pipeline) -> Result<()> {
    for (node, _, snapshot) in &mut gathered.snapshots {
        match (bug, &pipeline.parts[*node]) {
            (Bug::EarlyCommit, Part::Sink(sink)) => commit_now(snapshot, sink)?,
            (Bug::TimersLeftOut, Part::Operator(_)) => {
                snapshot.keyed = snapshot.keyed.take().map(without_timers).transpose()?;
            }
            (Bug::Offset(error), Part::Source(_)) => {
                for entry in &mut snapshot.operator_state {
                    let mut split = SplitState::from_state_entry(entry)?;
                    let moved = offset(split.position.as_deref()).saturating_add_signed(error);
                    split.position = split.position.map(|_| moved.to_le_bytes().to_vec());
                    *entry = split.to_state_entry()?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn commit_now(snapshot: &mut InstanceSnapshot, sink: &Arc<dyn SinkFactory>) -> Result<()> {
    snapshot.prepared.complete(false)?;
    sink.commit(snapshot.prepared.pending.as_slice())
}

fn without_timers(snapshot: Snapshot) -> Result<Snapshot> {
    let key_groups = KeyGroups::DEFAULT;
    let state: &mut dyn State = &mut MemoryState::new(key_groups, format!("state-{:x}-", fastrand::u64(..)));
    snapshot.read_entries(&mut |entry| {
        if entry.cell.table.timer_domain().is_some() { Ok(()) } else { state.load(entry) }
    })?;
    state.snapshot()
}
