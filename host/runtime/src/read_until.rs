//! How far in event time a checkpoint's job had read. Watermarks are behind that, so they cannot tell.

use anyhow::Result;
use itertools::Itertools;
use wasmill_core::checkpoint::{Kept, SplitState};
use wasmill_core::plan::Role;
use wasmill_core::time::{END_OF_TIME, Millis, NO_TIME, Timestamp, is_usable};
use wasmill_core::watermark::Emit;

use crate::Pipeline;
use crate::restore_point::Loaded;

/// The latest event time of the records that were read for node `id` and will not be read again, or `None` if there
/// are no such records. It is the end of time if the checkpoint does not tell.
pub(super) fn read_until(
    pipeline: &Pipeline,
    id: usize,
    Loaded { saved, operator_state }: &Loaded,
    kept: &[Option<Kept>],
) -> Result<Option<Timestamp>> {
    let (nodes, stored) = (&pipeline.plan.nodes, &saved.checkpoint.nodes);
    let own = stored.get(&nodes[id].name);
    let has_read = |node| pipeline.plan.sources_of(node).iter().any(|&source| kept[source].is_some());
    // Each generator of a split, with the names of its source and of the node that keeps it.
    let mut generators = Vec::new();
    // What a source has read that is gone, as after a backfill, may have been for this node.
    let mut replaced = Vec::new();
    for (name, _) in stored.iter().filter(|(_, record)| record.role == Role::Source) {
        for entry in operator_state.get(name).into_iter().flat_map(|state| state.instances.iter().flatten()) {
            let SplitState { generator, times, .. } = SplitState::from_state_entry(entry)?;
            generators.push((name, name.clone(), generator));
            generators.extend(times.into_iter().map(|time| (name, time.node, time.generator)));
        }
        replaced.extend(own.filter(|_| nodes.iter().all(|node| node.name != *name)).map(|_| name));
    }
    if !has_read(id) && replaced.is_empty() {
        return Ok(None);
    }
    let latest_of = |name: &String, Millis(delay)| {
        let record = stored.get(name)?;
        let delay = Millis(delay.max(record.schema.delay.unwrap_or(0)));
        let of_splits =
            generators.iter().filter(|(_, node, _)| node == name).map(|(.., generator)| generator);
        let latest = of_splits.chain(&record.generators).map(|it| it.latest(delay)).fold(NO_TIME, i64::max);
        // With no delay stored, the node had no `time`.
        (latest != NO_TIME || record.schema.delay.is_some()).then_some(latest)
    };
    let timed = pipeline.timed_inputs(id).into_iter().filter(|&(node, _)| has_read(node));
    let times = timed.map(|(node, time)| match time.emit {
        Emit::Marker(_) | Emit::Guest => None,
        _ => latest_of(&nodes[node].name, time.delay()),
    });
    let times = times.chain(replaced.iter().map(|&name| {
        let keepers = generators.iter().filter(|(source, ..)| *source == name).map(|(_, node, _)| node);
        keepers.unique().filter_map(|node| latest_of(node, Millis(0))).max()
    }));
    let latest = times.map(|time| time.unwrap_or(END_OF_TIME)).max().unwrap_or(END_OF_TIME);
    // The splits that raised its watermark may be gone.
    let watermarks =
        own.into_iter().flat_map(|own| own.watermarks.iter().copied()).filter(|&it| is_usable(it));
    Ok(Some(watermarks.fold(latest, i64::max)).filter(|&latest| latest != NO_TIME))
}
