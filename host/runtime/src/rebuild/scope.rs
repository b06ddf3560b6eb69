//! Which nodes a rebuild concerns, and the graphs in which it could not be exact.

use anyhow::{Context, Result};
use itertools::Itertools;
use wasmill_core::bail_usage;
use wasmill_core::error::Mark;
use wasmill_core::plan::{Node, Recall, Role};

use crate::Pipeline;
use crate::restore_point::Loaded;

/// The way out that is always exact.
pub(super) const START_OVER: &str = "`--fresh --overwrite` writes all output anew";

/// The nodes of a rebuild, in the plan's order.
pub(super) struct Scope {
    /// Those that get new state: the named ones, and those after them that hold their earlier results.
    pub rebuilt: Vec<usize>,
    /// Those and all that feed them.
    pub replayed: Vec<usize>,
    /// The stored operators of a named query, which its new plan lacks.
    pub obsolete: Vec<String>,
}

pub(super) fn has_state(node: &Node) -> bool {
    node.role == Role::Operator && (node.key().is_some() || !node.shape.schema.tables.is_empty())
}

impl Scope {
    pub fn new(pipeline: &Pipeline, names: &[String], loaded: Option<&Loaded>) -> Result<Self> {
        let plan = &pipeline.plan;
        let (mut named, mut obsolete) = (Vec::new(), Vec::new());
        for name in names {
            let id = plan.find(name).context("--rebuild").usage()?;
            let is_planned = |other: &str| other.strip_prefix(name).is_some_and(|rest| rest.starts_with('-'));
            let mut planned = pipeline.upstream(id);
            planned.retain(|&id| plan.nodes[id].role == Role::Operator && is_planned(&plan.nodes[id].name));
            let is_sink = plan.nodes[id].role == Role::Sink;
            if is_sink || !planned.is_empty() {
                let stored = loaded.iter().flat_map(|loaded| &loaded.saved.checkpoint.nodes);
                let stored = stored.filter(|(name, it)| it.role == Role::Operator && is_planned(name));
                let is_gone = |name: &String| plan.nodes.iter().all(|node| node.name != *name);
                obsolete.extend(stored.map(|(name, _)| name.clone()).filter(is_gone));
            }
            let feeder = || pipeline.upstream(id).into_iter().rfind(|&id| has_state(&plan.nodes[id]));
            if is_sink
                && planned.is_empty()
                && let Some(feeder) = feeder()
            {
                let feeder = &plan.nodes[feeder].name;
                bail_usage!(
                    "--rebuild {name}: a sink has no state to rebuild; name an operator, such as `{feeder}`"
                );
            }
            named.extend(planned.into_iter().chain([id]));
        }
        let affected = Vec::from_iter(named.iter().flat_map(|&id| plan.downstream(id)));
        let stateful = affected.iter().filter(|&&id| has_state(&plan.nodes[id]));
        let feeders = Vec::from_iter(stateful.flat_map(|&id| pipeline.upstream(id)));
        let replayed = Vec::from_iter(plan.order.iter().copied().filter(|id| feeders.contains(id)));
        let is_rebuilt = |id: &usize| affected.contains(id) && plan.nodes[*id].role == Role::Operator;
        Ok(Self { rebuilt: replayed.iter().copied().filter(is_rebuilt).collect(), replayed, obsolete })
    }

    /// The names of the stored nodes that do not outlast the rebuild.
    pub fn replaced(&self, pipeline: &Pipeline) -> Vec<String> {
        let rebuilt = self.rebuilt.iter().map(|&id| pipeline.plan.nodes[id].name.clone());
        rebuilt.chain(self.obsolete.iter().cloned()).collect()
    }

    /// Refuses what the manifest alone shows to be inexact. `drops` are those of `--drop-state`.
    pub fn check(&self, pipeline: &Pipeline, drops: &[String]) -> Result<()> {
        let plan = &pipeline.plan;
        for &id in &self.replayed {
            let node = &plan.nodes[id];
            let is_its = |drop: &&String| drop.split('.').next() == Some(&node.name) && !drop.contains('@');
            if let Some(drop) = drops.iter().find(is_its) {
                bail_usage!(
                    "it reads through {node}, so it cannot go with `--drop-state {drop}`; leave one out"
                );
            }
            let time = pipeline.times[id].as_ref();
            let stamps_arrival = time.is_some_and(|time| time.field.is_none() && !time.follows_input());
            if node.shape.recall == Recall::WallClock || stamps_arrival {
                bail_usage!(
                    "{node} goes by the wall clock, so reading again would not give what it gave; `--drop-state` \
                     starts a node empty, and {START_OVER}"
                );
            }
        }
        let upstream = plan.upstream(&|_| None);
        let reached = self.rebuilt.iter().flat_map(|&id| plan.downstream(id)).unique();
        let mut sinks = reached.filter(|&id| plan.nodes[id].role == Role::Sink);
        if let Some(sink) = sinks.find(|&id| upstream[id].has_retractions) {
            bail_usage!(
                "{} holds a table of the earlier results, and the new state would retract rows that are not in it \
                 and leave those that are; {START_OVER}, which reads the same input",
                plan.nodes[sink]
            );
        }
        Ok(())
    }
}
