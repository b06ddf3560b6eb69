//! The definition of a run, which all its hosts share, and the check that a manifest is compatible with it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_core::checkpoint::SplitState;
use wasmill_core::key::KeyGroups;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::plan::{Edge, Layout, Link, Node, Plan, Role, Routing};
use wasmill_core::state::Schema;

use super::stages::Stages;
use crate::{Part, Pipeline};

/// Ends the description of what a stage reads, if that is partial aggregates.
const COMBINED: &str = ", combined before the shuffle";

/// The definition of a run. The host that begins the run writes it, and it never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RunSpec {
    pub run: String,
    /// The `cluster.partitions` of the manifest.
    pub partitions: usize,
    pub key_groups: KeyGroups,
    /// By source, the splits that there were at the start, each where it starts.
    pub splits: BTreeMap<String, Vec<SplitState>>,
    pub stages: BTreeMap<String, StageSpec>,
    /// The operators that have state.
    pub operators: BTreeMap<String, OperatorSpec>,
    /// The savepoint that it starts from, of which the checkpoint folder has a copy.
    pub from: Option<StartSavepoint>,
    /// The newest checkpoint that a single host had left in the folder.
    pub supersedes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StageSpec {
    pub partitions: usize,
    /// A description of everything that determines how the stage's input is read.
    pub reads: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OperatorSpec {
    stage: String,
    #[serde(rename = "type")]
    kind: String,
    schema: Schema,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StartSavepoint {
    /// Identifies the savepoint, wherever it is kept.
    pub identity: String,
    /// The state that `--drop-state` has dropped from the savepoint.
    pub drops: Vec<String>,
}

impl RunSpec {
    /// Cuts `plan` into this run's stages.
    pub fn cut(&self, plan: &Plan, group: &str) -> Stages {
        let splits = |source: usize| self.splits.get(&plan.nodes[source].name).map_or(0, Vec::len);
        Stages::new(plan, Layout::new(plan, self.partitions, false, splits), group, &self.run)
    }

    /// Fills in the stages and operators of `pipeline`, whose state is stored under `schemas`.
    pub fn describing(mut self, pipeline: &Pipeline, schemas: &[Schema]) -> Self {
        let plan = &pipeline.plan;
        let stages = self.cut(&pipeline.plan, "");
        self.stages = stage_specs(pipeline, &stages);
        for (id, node) in plan.nodes.iter().enumerate().filter(|(_, node)| node.role == Role::Operator) {
            if node.key().is_some() || !schemas[id].tables.is_empty() {
                let stage = stages.names[stages.layout.places[id].0].clone();
                let spec = OperatorSpec { stage, kind: node.kind.clone(), schema: schemas[id].clone() };
                self.operators.insert(node.name.clone(), spec);
            }
        }
        self
    }

    /// Whether `node` applies a changelog to plain state, as it then must in every partition.
    pub fn has_plain_state(&self, node: &Node) -> bool {
        self.operators.get(&node.name).is_some_and(|agreed| node.shape.keeps_plain(&agreed.schema))
    }

    /// Each way in which a host with this pipeline would misread the run's topics or state.
    pub fn conflicts(&self, pipeline: &Pipeline, partitions: usize) -> Vec<String> {
        let plan = &pipeline.plan;
        let stages = self.cut(&pipeline.plan, "");
        let own = stage_specs(pipeline, &stages);
        let mut found = Vec::new();
        if partitions != self.partitions {
            found.push(format!("`cluster.partitions` changed from {} to {partitions}", self.partitions));
        }
        for (name, agreed) in &self.stages {
            // Such an operator still takes the combined rows that it is no longer sent.
            let is_plain = plan.nodes.iter().any(|node| node.name == *name && self.has_plain_state(node));
            match own.get(name) {
                Some(own) if is_plain && agreed.reads.strip_suffix(COMBINED) == Some(&own.reads) => {}
                None => found.push(format!("the stage that starts at `{name}` is gone")),
                Some(own) if own.reads != agreed.reads => {
                    found.push(format!("`{name}`: its input changed from {} to {}", agreed.reads, own.reads));
                }
                Some(_) => {}
            }
        }
        let added = own.keys().filter(|name| !self.stages.contains_key(*name));
        found.extend(added.map(|name| format!("`{name}` starts a new stage")));
        for (name, agreed) in &self.operators {
            let is_same = |&id: &usize| {
                (&plan.nodes[id].name, &plan.nodes[id].kind) == (name, &agreed.kind)
                    && stages.names[stages.layout.places[id].0] == agreed.stage
            };
            let Some(shape) = (0..plan.nodes.len()).find(is_same).map(|id| &plan.nodes[id].shape) else {
                found.push(format!(
                    "the stage `{}` no longer has the {} operator `{name}`",
                    agreed.stage, agreed.kind
                ));
                continue;
            };
            let schema = shape.schema_after(&agreed.schema);
            let tables = agreed.schema.tables.iter().filter_map(|table| schema.objection_to(table));
            let all = schema.changed_settings(&agreed.schema).into_iter().chain(tables);
            found.extend(all.map(|why| format!("operator `{name}`: {why}")));
        }
        found
    }
}

fn stage_specs(pipeline: &Pipeline, stages: &Stages) -> BTreeMap<String, StageSpec> {
    let plan = &pipeline.plan;
    let spec = |stage: usize| {
        let chain = &stages.layout.chains[stage];
        let links: Vec<_> = stages.links_into(stage).map(|link| describe_link(plan, stages, link)).collect();
        let reads = match &pipeline.parts[chain.nodes[0]] {
            Part::Source(_) => format!("the topics {}", plan.nodes[chain.nodes[0]].shape.summary),
            Part::Operator(head) if head.combiner(usize::MAX, &NodeMetrics::default()).is_some() => {
                format!("{}{COMBINED}", links.join(" and "))
            }
            _ => links.join(" and "),
        };
        (stages.names[stage].clone(), StageSpec { partitions: chain.instances, reads })
    };
    (0..stages.names.len()).map(spec).collect()
}

/// Rows cross a shuffle with their key, and with the places of the fields that their reader declares.
fn describe_link(plan: &Plan, stages: &Stages, link: &Link) -> String {
    let describe = |edge: &Edge| {
        let input = plan.input(edge);
        let routing = match &input.routing {
            Routing::Any => String::new(),
            Routing::Keyed(key) => format!(" by {key:?}"),
            Routing::Broadcast { .. } => " to all".to_owned(),
        };
        format!("input {}{routing} with the fields {:?}", edge.input, input.fields)
    };
    let mut inputs: Vec<_> = link.edges.iter().map(|&edge| describe(&plan.edges[edge])).collect();
    inputs.dedup();
    format!("({} from `{}`)", inputs.join(", "), stages.names[link.from])
}
