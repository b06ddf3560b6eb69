//! What a partition starts from: its own snapshot, or its share of what the run began with.

use anyhow::Result;

use super::folder::start_of;
use super::shared::Shared;
use super::stages::PartitionId;
use crate::checkpoint::{Kept, Saved, reconcile};
use crate::runtime::origin::{Loaded, Origin};
use crate::sink::Log;

/// The origin of a partition that has no snapshot yet.
pub(super) fn at_start(shared: &Shared) -> Result<Origin> {
    let nodes = &shared.pipeline.plan.nodes;
    let Some(from) = &shared.charter.from else { return Ok(origin(shared, None, vec![None; nodes.len()])) };
    let loaded = Loaded::new(Saved::savepoint_in(start_of(&*shared.root, &shared.charter.run)?)?)?;
    let kept = reconcile(&loaded.saved, loaded.shares.clone(), nodes, &from.drops)?;
    Ok(origin(shared, Some(loaded), kept))
}

/// The origin of a partition whose snapshot is `saved`.
pub(super) fn at_snapshot(shared: &Shared, id: PartitionId, saved: Saved) -> Result<Origin> {
    let (nodes, chain) = (&shared.pipeline.plan.nodes, &shared.stages.layout.chains[id.stage]);
    let (loaded, mut all_kept) = (Loaded::new(saved)?, vec![None; nodes.len()]);
    let own_nodes: Vec<_> = chain.nodes.iter().map(|&node| nodes[node].clone()).collect();
    for (&node, kept) in
        chain.nodes.iter().zip(reconcile(&loaded.saved, loaded.shares.clone(), &own_nodes, &[])?)
    {
        // As one instance among all, so that its shares are dealt back to it.
        all_kept[node] = kept.map(|mut kept| {
            let own = std::mem::replace(&mut kept.shares.instances, vec![Vec::new(); chain.instances]);
            kept.shares.instances[id.index] = own.concat();
            kept
        });
    }
    let is_source = shared.pipeline.sources().any(|(source, _)| source == chain.nodes[0]);
    let own_splits = all_kept[chain.nodes[0]].as_ref().filter(|_| is_source).map(Kept::splits).transpose()?;
    Ok(Origin { own_splits, ..origin(shared, Some(loaded), all_kept) })
}

fn origin(shared: &Shared, loaded: Option<Loaded>, kept: Vec<Option<Kept>>) -> Origin {
    let (nodes, charter) = (&shared.pipeline.plan.nodes, &shared.charter);
    Origin {
        loaded,
        run: charter.run.clone(),
        barrier: 0,
        key_groups: charter.key_groups,
        kept,
        splits: nodes
            .iter()
            .map(|node| charter.splits.get(&node.name).cloned().unwrap_or_default())
            .collect(),
        own_splits: None,
        logs: vec![Log::default(); nodes.len()],
        versions: vec![None; nodes.len()],
    }
}
