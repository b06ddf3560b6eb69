//! Finds in the job's checkpoint where each node of a rebuild is to stop. See [`Cut`].

use anyhow::Result;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::{IN_FLIGHT, NodeRecord, SplitState};
use wasmill_core::plan::{Layout, Node, Role, TimeUse};
use wasmill_core::state::OperatorStateEntry;
use wasmill_core::time::{NO_TIME, Timestamp};

use super::scope::Scope;
use crate::restore_point::Loaded;
use crate::task::{Cut, IN_FLIGHT_FIX, Overtaken, overtaken_rows};
use crate::{Pipeline, Watermarking};

/// Gives `side` its cuts, and the parallelism that they need.
pub(super) fn set(side: &mut Pipeline, scope: &Scope, loaded: &Loaded) -> Result<()> {
    let record = |name: &String| loaded.saved.checkpoint.nodes.get(name);
    let busy =
        scope.replayed.iter().map(|&id| &side.plan.nodes[id].name).filter(|name| is_busy(loaded, name));
    // The instances of a busy node are at different points, which only the same instances can take up.
    let instances = busy.filter_map(record).map(|record| record.keyed.len()).max();
    side.settings.parallelism = instances.filter(|&count| count > 1).unwrap_or(side.settings.parallelism);
    let layout = Layout::new(&side.plan, side.settings.parallelism, true, |_| 1);
    let is_head = |id: usize| {
        side.plan.nodes[id].role != Role::Source && layout.chains[layout.places[id].0].nodes[0] == id
    };
    let chained = scope.rebuilt.iter().filter(|&&id| !is_head(id)).map(|&id| &side.plan.nodes[id].name);
    if let Some(name) = chained.chain(&scope.obsolete).find(|name| is_busy(loaded, name)) {
        bail_usage!("the checkpoint holds rows that were on their way to `{name}`; {IN_FLIGHT_FIX}");
    }
    let cuts = |id: usize| match is_head(id) && scope.replayed.contains(&id) {
        true => cuts_of(side, id, layout.instances(id), loaded),
        false => Ok(Vec::new()),
    };
    side.cuts = (0..side.parts.len()).map(cuts).collect::<Result<_>>()?;
    Ok(())
}

fn instances<'a>(loaded: &'a Loaded, name: &str) -> &'a [Vec<OperatorStateEntry>] {
    loaded.operator_state.get(name).map_or(&[], |state| &state.instances)
}

pub(super) fn has_same_key(record: &NodeRecord, node: &Node) -> bool {
    record.schema.settings.get("key") == node.shape.schema.settings.get("key")
}

/// Whether the barrier overtook rows or a watermark on their way to the node.
pub(super) fn is_busy(loaded: &Loaded, name: &str) -> bool {
    instances(loaded, name).iter().flatten().any(|entry| entry.name == IN_FLIGHT)
}

/// One for each of the node's `count` instances, or one for all.
fn cuts_of(side: &Pipeline, id: usize, count: usize, loaded: &Loaded) -> Result<Vec<Cut>> {
    let node = &side.plan.nodes[id];
    let whole = Cut { watermark: watermark(side, id, loaded)?, ..Cut::default() };
    let stored = loaded.saved.checkpoint.nodes.get(&node.name);
    let Some(record) = stored.filter(|_| is_busy(loaded, &node.name)) else { return Ok(vec![whole]) };
    let mut cuts = match has_same_key(record, node) && record.keyed.len() == count {
        true => record.watermarks.iter().map(|&watermark| Cut { watermark, ..Cut::default() }).collect(),
        false => vec![whole],
    };
    let last = cuts.len() - 1;
    for (index, entries) in instances(loaded, &node.name).iter().enumerate() {
        note_unhandled(&mut cuts[index.min(last)], entries, node)?;
    }
    Ok(cuts)
}

fn note_unhandled(cut: &mut Cut, entries: &[OperatorStateEntry], node: &Node) -> Result<()> {
    cut.is_lenient = node.shape.results.have_window && node.shape.time == TimeUse::Needs;
    for row in overtaken_rows(entries)? {
        match row {
            Overtaken::Record(position, record) => cut.unhandled.entry(position).or_default().push(record),
            Overtaken::Result if cut.is_lenient => {}
            _ => bail_usage!("the checkpoint holds rows that were on their way to {node}; {IN_FLIGHT_FIX}"),
        }
    }
    Ok(())
}

/// The watermark that a node had reached, or would have if it is new.
pub(super) fn watermark(side: &Pipeline, id: usize, loaded: &Loaded) -> Result<Timestamp> {
    let node = &side.plan.nodes[id];
    if let Some(record) = loaded.saved.checkpoint.nodes.get(&node.name) {
        let all = record.watermarks.iter().copied();
        let is_uneven = node.key().is_none() || is_busy(loaded, &node.name);
        return Ok(if is_uneven { all.min() } else { all.max() }.unwrap_or(NO_TIME));
    }
    let edges = side.plan.edges_into(id).filter(|edge| !side.plan.is_broadcast(edge));
    let sent = edges.map(|edge| sent_watermark(side, edge.from.node, loaded)).collect::<Result<Vec<_>>>()?;
    Ok(sent.into_iter().min().unwrap_or(NO_TIME))
}

/// The watermark that a node had passed on, or a lower one where the checkpoint does not say.
fn sent_watermark(side: &Pipeline, id: usize, loaded: &Loaded) -> Result<Timestamp> {
    let node = &side.plan.nodes[id];
    let time = match &side.times[id] {
        Some(time) if node.role == Role::Operator => time,
        _ => return watermark(side, id, loaded),
    };
    if time.follows_input() {
        return Ok(time.behind(watermark(side, id, loaded)?));
    } else if side.watermarking(id) != Watermarking::Trailing {
        return Ok(NO_TIME);
    }
    let mut generators = Vec::new();
    for source in side.plan.sources_of(id) {
        let times = splits(loaded, &side.plan.nodes[source].name)?.into_iter().flat_map(|split| split.times);
        generators.extend(times.filter(|time| time.node == node.name).map(|time| time.generator));
    }
    if generators.is_empty() {
        generators.extend(loaded.saved.checkpoint.nodes.get(&node.name).iter().flat_map(|it| &it.generators));
    }
    Ok(generators.iter().map(|generator| generator.watermark).min().unwrap_or(NO_TIME))
}

/// The stored splits of the source `name`.
pub(super) fn splits(loaded: &Loaded, name: &str) -> Result<Vec<SplitState>> {
    instances(loaded, name).iter().flatten().map(SplitState::from_state_entry).collect()
}
