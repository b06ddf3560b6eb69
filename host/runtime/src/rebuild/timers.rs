//! Refuses a rebuild after which timers would fire that the job has already fired.

use std::collections::HashSet;

use anyhow::Result;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Saved;
use wasmill_core::plan::Node;
use wasmill_core::state::{Restore, Timer};
use wasmill_core::time::TimeDomain;

use super::cuts::{has_same_key, is_busy};
use super::scope::{START_OVER, Scope};
use crate::Pipeline;
use crate::restore_point::Loaded;
use crate::task::IN_FLIGHT_FIX;

/// A guest's timer by the wall clock would be set again for every record of the past.
pub(super) fn refuse_wall_clock(side: &Pipeline, scope: &Scope, saved: &Saved) -> Result<()> {
    for node in scope.replayed.iter().map(|&id| &side.plan.nodes[id]).filter(|node| node.kind == "wasm") {
        if !timers(side, saved, node, &|domain, _| domain == TimeDomain::Processing)?.is_empty() {
            bail_usage!(
                "{node} sets timers by the wall clock, so reading again would not give what it gave; `--drop-state` \
                 starts a node empty, and {START_OVER}"
            );
        }
    }
    Ok(())
}

/// A barrier may have come among the timers of one time, just above a busy node's watermark. The keys whose timers
/// had fired then lack them in the job's `own` checkpoint, and have them in what was `built`.
pub(super) fn refuse_half_fired(side: &Pipeline, scope: &Scope, own: &Loaded, built: &Saved) -> Result<()> {
    for node in scope.replayed.iter().map(|&id| &side.plan.nodes[id]).filter(|it| is_busy(own, &it.name)) {
        let checkpoint = &own.saved.checkpoint;
        let Some(record) = checkpoint.nodes.get(&node.name).filter(|it| has_same_key(it, node)) else {
            continue;
        };
        let is_next = |domain, timer: &Timer| {
            let group = checkpoint.key_groups.of(timer.key());
            let mut instances = record.keyed.iter().zip(&record.watermarks);
            domain == TimeDomain::Event
                && instances.any(|(it, &reached)| {
                    it.groups.contains(&group) && timer.time <= reached.saturating_add(1)
                })
        };
        let keys = |saved| {
            anyhow::Ok(HashSet::<_>::from_iter(
                timers(side, saved, node, &is_next)?.into_iter().map(|it| it.key),
            ))
        };
        if !keys(built)?.is_subset(&keys(&own.saved)?) {
            bail_usage!("the checkpoint was taken while {node} was putting out results; {IN_FLIGHT_FIX}");
        }
    }
    Ok(())
}

/// Those of a node's timers in `saved` that `is_wanted` accepts.
fn timers(
    side: &Pipeline,
    saved: &Saved,
    node: &Node,
    is_wanted: &dyn Fn(TimeDomain, &Timer) -> bool,
) -> Result<HashSet<Timer>> {
    let key_groups = saved.checkpoint.key_groups;
    let snapshots =
        saved.checkpoint.nodes.get(&node.name).into_iter().flat_map(|record| &record.keyed).collect();
    let restore =
        Restore { storage: &*saved.storage, snapshots, key_groups, groups: 0..key_groups.0, dropped: &[] };
    let mut timers = HashSet::new();
    side.settings.state.backend.read_entries(&restore, &mut |entry| {
        if let Some((_, timer)) = Timer::from_cell(entry.cell).filter(|(domain, it)| is_wanted(*domain, it)) {
            _ = if entry.stored.is_some() { timers.insert(timer) } else { timers.remove(&timer) };
        }
        Ok(())
    })?;
    Ok(timers)
}
