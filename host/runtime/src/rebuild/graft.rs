//! Makes the checkpoint that a job goes on from after a rebuild.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use wasmill_core::checkpoint::{FILE_PREFIX, Saved, Store};

use super::scope::Scope;
use crate::restore_point::Loaded;
use crate::{Pipeline, Version, unique_name};

/// Completes a copy of the job's `own` checkpoint in which the rebuilt nodes have the state that was `built`.
/// `versions` are the components that those were built with, and `drops` the nodes that the user gives up.
pub(super) fn graft(
    (side, versions): (&Pipeline, &[Option<Arc<Version>>]),
    scope: &Scope,
    (own, built): (&Loaded, &Loaded),
    drops: &[String],
    store: &mut Store,
) -> Result<Saved> {
    let mut checkpoint = own.saved.checkpoint.clone();
    let mut operator_state = own.operator_state.clone();
    ensure!(
        checkpoint.key_groups == built.saved.checkpoint.key_groups,
        "the checkpoint has other key groups"
    );
    for name in scope.obsolete.iter().filter(|name| !drops.contains(name)) {
        checkpoint.nodes.remove(name);
        operator_state.remove(name);
    }
    for &id in &scope.rebuilt {
        let name = &side.plan.nodes[id].name;
        let mut record = built.saved.checkpoint.nodes.get(name).context("the rebuild lacks a node")?.clone();
        for file in record.keyed.iter().flat_map(|snapshot| &snapshot.files) {
            store.put(&file.name, &mut |out| file.copy_to(&*built.saved.storage, out))?;
        }
        let old = checkpoint.nodes.remove(name);
        record.upgraded = old.and_then(|old| old.upgraded).filter(|_| versions[id].is_some());
        checkpoint.nodes.insert(name.clone(), record);
        operator_state.insert(name.clone(), built.operator_state.get(name).cloned().unwrap_or_default());
    }
    let bytes = postcard::to_stdvec(&operator_state)?;
    let name = format!("{FILE_PREFIX}{}-{}.shares", unique_name(), checkpoint.barrier);
    checkpoint.operator_state = store.put(&name, &mut |out| Ok(out.write_all(&bytes)?))?;
    let saved = store.publish(checkpoint)?;
    store.witness().map(|()| saved)
}
