//! Matches a checkpoint's nodes to a pipeline's by name, and refuses what would lose or misread state.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{IN_FLIGHT, NodeOperatorState, NodeRecord, Saved, SplitState, SplitStatus};
use crate::bail_usage;
use crate::message::alternatives;
use crate::plan::{Node, Role};
use crate::state::Table;

/// What a node takes over from a checkpoint.
#[derive(Clone, Debug)]
pub struct Kept {
    /// The stored node, without the states that were dropped.
    pub record: NodeRecord,
    /// Its operator state and pending work, likewise.
    pub operator_state: NodeOperatorState,
    /// The tables that its snapshots still hold but that were dropped.
    pub dropped: Vec<Table>,
}

impl Kept {
    /// The splits of a source.
    pub fn splits(&self) -> Result<Vec<SplitState>> {
        self.operator_state.instances.iter().flatten().map(SplitState::from_state_entry).collect()
    }

    /// Whether the barrier overtook rows or a watermark on their way to the node.
    pub fn has_in_flight(&self) -> bool {
        self.operator_state.instances.iter().flatten().any(|entry| entry.name == IN_FLIGHT)
    }

    /// Whether anything would be lost with it.
    fn has_state(&self) -> Result<bool> {
        Ok(match self.record.role {
            Role::Source => self.splits()?.iter().any(|split| split.status == SplitStatus::Reading),
            // A guest's timers are keyed state, though they are in no declared table.
            Role::Operator => {
                !self.record.keyed.is_empty()
                    || self.operator_state.instances.iter().any(|operator_state| !operator_state.is_empty())
            }
            Role::Sink => !self.record.log.files.is_empty() || self.has_in_flight(),
        })
    }

    fn drop_state(&mut self, name: &str) {
        self.dropped.extend(self.record.schema.table(name).and_then(|info| info.table));
        self.record.schema.tables.retain(|table| table.name != name);
        for instance in &mut self.operator_state.instances {
            instance.retain(|entry| entry.name != name);
        }
    }

    /// Why `node` cannot take it over, each with what to give to `--drop-state`.
    fn objections(&self, name: &str, node: Option<&Node>) -> Vec<(String, String)> {
        let stored = &self.record;
        let whole = |why: String| (why, name.to_owned());
        match node {
            None => vec![whole(
                "it is no longer in the manifest; if it was renamed, give it its old name".to_owned(),
            )],
            Some(node) if node.kind != stored.kind => {
                vec![whole(format!("its `type` changed from {} to {}", stored.kind, node.kind))]
            }
            Some(node) => {
                let schema = node.shape.schema_after(&stored.schema);
                let migrates = node.shape.aggregating.is_some() && schema.has_other_figures(&stored.schema);
                let settings = match migrates {
                    true => schema.without_figures().changed_settings(&stored.schema.without_figures()),
                    false => schema.changed_settings(&stored.schema),
                };
                let settings: Vec<_> = settings.into_iter().map(whole).collect();
                // A migration leaves the tables of the figures that are gone.
                let tables = stored.schema.tables.iter().filter(|_| !migrates);
                let tables = tables.filter_map(|table| {
                    Some((schema.objection_to(table)?, format!("{name}.{}", table.name)))
                });
                if settings.is_empty() { tables.collect() } else { settings }
            }
        }
    }
}

/// A reason why a pipeline cannot take over a node's state.
pub struct Refusal {
    /// The node's section of the manifest.
    pub role: Role,
    /// Its name.
    pub name: String,
    /// What has changed.
    pub why: String,
    /// What to give to `--rebuild`, if that can help.
    rebuild: Option<String>,
    /// What to give to `--drop-state`.
    drop: String,
}

/// How a pipeline fits a checkpoint.
pub struct Comparison {
    /// What each of its nodes takes over.
    pub kept: Vec<Option<Kept>>,
    /// The state that it would lose or misread.
    pub refusals: Vec<Refusal>,
}

impl Comparison {
    /// Compares `nodes` with `saved`. `drops` names nodes, or states as `NODE.STATE`, that the user has agreed to lose.
    pub fn new(
        saved: &Saved,
        mut operator_state: BTreeMap<String, NodeOperatorState>,
        nodes: &[Node],
        drops: &[String],
    ) -> Result<Self> {
        let mut all_kept = vec![None; nodes.len()];
        let mut refusals = Vec::new();
        for (name, record) in saved.checkpoint.nodes.iter().filter(|(name, _)| !drops.contains(name)) {
            let mut kept = Kept {
                record: record.clone(),
                operator_state: operator_state.remove(name).unwrap_or_default(),
                dropped: Vec::new(),
            };
            for state in drops.iter().filter_map(|drop| drop.strip_prefix(name.as_str())?.strip_prefix('.')) {
                kept.drop_state(state);
            }
            let index = nodes.iter().position(|node| node.name == *name && node.role == record.role);
            let objections = kept.objections(name, index.map(|index| &nodes[index]));
            let rebuild = || to_rebuild(name, record, nodes).map(str::to_owned);
            let refusal = |(why, drop)| Refusal {
                role: record.role,
                name: name.clone(),
                why,
                rebuild: rebuild(),
                drop,
            };
            match index {
                Some(index) if objections.is_empty() => all_kept[index] = Some(kept),
                _ if kept.has_state()? => refusals.extend(objections.into_iter().map(refusal)),
                _ => {}
            }
        }
        if refusals.is_empty() {
            check_drops(saved, nodes, drops)?;
        }
        Ok(Self { kept: all_kept, refusals })
    }

    /// Fails if anything is refused.
    pub fn check(&self, saved: &Saved) -> Result<()> {
        if self.refusals.is_empty() {
            return Ok(());
        }
        let place = saved.place();
        let refusals = String::from_iter(self.refusals.iter().map(|Refusal { role, name, why, rebuild, drop }| {
let offer = |node| format!("build its state again from the input with `--rebuild {node}`, ");
let rebuild = rebuild.as_ref().map(offer).unwrap_or_default();
            format!(
                "\n  {role} `{name}`: {why}\n    Undo that, {rebuild}or give up this state with `--drop-state {drop}`."
            )
        }));
        bail_usage!(
            "the pipeline no longer fits the state in {place}:{refusals}\n  `--fresh` starts the whole job over."
        )
    }
}

/// What each of `nodes` takes over from `saved`, unless their [`Comparison`] refuses any.
pub fn reconcile(
    saved: &Saved,
    operator_state: BTreeMap<String, NodeOperatorState>,
    nodes: &[Node],
    drops: &[String],
) -> Result<Vec<Option<Kept>>> {
    let comparison = Comparison::new(saved, operator_state, nodes, drops)?;
    comparison.check(saved).map(|()| comparison.kept)
}

/// What to give to `--rebuild` for a stored operator. One that a query was planned into is named after the query.
fn to_rebuild<'a>(name: &str, record: &NodeRecord, nodes: &'a [Node]) -> Option<&'a str> {
    let is_query = |node: &&Node| name.starts_with(&format!("{}-{}", node.name, record.kind));
    let is_itself = |node: &&Node| node.name == name && node.role == Role::Operator;
    let found = nodes.iter().find(is_query).or_else(|| nodes.iter().find(is_itself));
    found.filter(|_| record.role == Role::Operator).map(|node| &*node.name)
}

/// A mistyped name would leave in place the state that the user means to be rid of.
fn check_drops(saved: &Saved, nodes: &[Node], drops: &[String]) -> Result<()> {
    let stored = saved.checkpoint.nodes.iter().map(|(name, record)| (name, &record.schema));
    let mut known = Vec::new();
    for (name, schema) in stored.chain(nodes.iter().map(|node| (&node.name, &node.shape.schema))) {
        known.push(name.clone());
        known.extend(schema.tables.iter().map(|table| format!("{name}.{}", table.name)));
    }
    known.sort();
    known.dedup();
    if let Some(drop) = drops.iter().find(|drop| !known.contains(drop)) {
        bail_usage!("--drop-state {drop}: there is no such state{}", alternatives(drop, &known));
    }
    Ok(())
}
