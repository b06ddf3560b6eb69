//! Finds a partition's restore point: its own snapshot, or its part of the state that the run began with.

use anyhow::Result;
use wasmill_core::checkpoint::{Kept, Saved, reconcile};
use wasmill_core::sink::WriteAheadLog;

use super::folder::start_of;
use super::shared::Shared;
use super::stages::PartitionId;
use crate::figures::Figures;
use crate::restore_point::{Claims, Loaded, RestorePoint};

/// The origin of a partition that has no snapshot yet.
pub(super) fn at_start(shared: &Shared) -> Result<RestorePoint> {
    let nodes = &shared.pipeline.plan.nodes;
    let Some(from) = &shared.run_spec.from else {
        return restore_point(shared, None, vec![None; nodes.len()], &[]);
    };
    let loaded = Loaded::new(Saved::savepoint_in(start_of(&*shared.root, &shared.run_spec.run)?)?)?;
    let Claims { drops, .. } = Claims::new(&shared.pipeline, None, Some(&from.drops))?;
    let kept = reconcile(&loaded.saved, loaded.operator_state.clone(), nodes, &drops)?;
    restore_point(shared, Some(loaded), kept, &from.drops)
}

/// The origin of a partition whose snapshot is `saved`.
pub(super) fn at_snapshot(shared: &Shared, id: PartitionId, saved: Saved) -> Result<RestorePoint> {
    let nodes = &shared.pipeline.plan.nodes;
    let chain = &shared.stages.layout.chains[id.stage];
    let loaded = Loaded::new(saved)?;
    let mut all_kept = vec![None; nodes.len()];
    let own_nodes: Vec<_> = chain.nodes.iter().map(|&node| nodes[node].clone()).collect();
    for (&node, kept) in
        chain.nodes.iter().zip(reconcile(&loaded.saved, loaded.operator_state.clone(), &own_nodes, &[])?)
    {
        // As one instance among all, so that redistribution gives it its own operator state back.
        all_kept[node] = kept.map(|mut kept| {
            let own =
                std::mem::replace(&mut kept.operator_state.instances, vec![Vec::new(); chain.instances]);
            kept.operator_state.instances[id.index] = own.concat();
            kept
        });
    }
    let is_source = shared.pipeline.sources().any(|(source, _)| source == chain.nodes[0]);
    let own_splits = all_kept[chain.nodes[0]].as_ref().filter(|_| is_source).map(Kept::splits).transpose()?;
    Ok(RestorePoint { own_splits, ..restore_point(shared, Some(loaded), all_kept, &[])? })
}

fn restore_point(
    shared: &Shared,
    loaded: Option<Loaded>,
    mut kept: Vec<Option<Kept>>,
    drops: &[String],
) -> Result<RestorePoint> {
    let nodes = &shared.pipeline.plan.nodes;
    let run_spec = &shared.run_spec;
    let splits = nodes.iter().map(|node| run_spec.splits.get(&node.name).cloned().unwrap_or_default());
    Ok(RestorePoint {
        figures: Figures::of_all(&shared.pipeline, loaded.as_ref(), &mut kept, drops)?,
        loaded,
        run: run_spec.run.clone(),
        barrier: 0,
        key_groups: run_spec.key_groups,
        kept,
        have_plain_state: nodes.iter().map(|node| run_spec.has_plain_state(node)).collect(),
        splits: splits.collect(),
        own_splits: None,
        logs: vec![WriteAheadLog::default(); nodes.len()],
        versions: vec![None; nodes.len()],
    })
}
