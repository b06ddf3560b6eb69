//! Decides how far downstream deletes travel, and likewise the keys and headers of Kafka's messages.

use super::{
    Deletes, Edge, GraphContext, Input, MAIN, Marks, Node, Plan, Retractions, Role, Routing, Stream, TimeUse,
};
use crate::manifest::Problems;
use crate::retraction;

/// Fills in what a node's shape takes from the nodes around it.
pub(super) fn settle(plan: &mut Plan, problems: &Problems) {
    let mut found = vec![GraphContext::default(); plan.nodes.len()];
    for index in plan.order.clone().into_iter().rev() {
        found[index] = look_downstream(plan, index, &found);
        let node = &plan.nodes[index];
        let mut edges = plan.edges.iter().filter(|edge| edge.from.node == index);
        found[index].may_hold_results = node.shape.time != TimeUse::Needs
            && !node.stamps_time
            && edges.all(|edge| found[edge.to].may_hold_results);
        if plan.nodes[index].shape.marks == Marks::Undeclared {
            plan.nodes[index].shape.marks = meaning_of_marks(plan, index, found[index]);
        }
        let node = &mut plan.nodes[index];
        if hands_on(node) {
            let deletes =
                if reads(node, retraction::TOMBSTONE) { Deletes::No } else { found[index].all_delete };
            for input in &mut node.shape.inputs {
                input.takes_envelopes = found[index].has_envelopes;
                input.deletes = deletes;
            }
        }
    }
    super::versions::settle(plan, &mut found, problems);
    let upstream = plan.upstream(&|_| None);
    for &index in &plan.order {
        let node = &plan.nodes[index];
        found[index].has_retractions = upstream[index].has_retractions;
        if node.role != Role::Source {
            let brings = |edge: &Edge| edge.from.port == MAIN && found[edge.from.node].has_envelopes;
            let is_fed = plan.edges_into(index).any(brings);
            found[index].has_envelopes =
                is_fed && node.shape.inputs.iter().any(|input| input.takes_envelopes);
        }
        node.shape.graph_context.get_or_init(|| found[index]);
        // State that can take records back has another form.
        if found[index].has_retractions && node.shape.retractions.are_applied() {
            let shape = &mut plan.nodes[index].shape;
            shape.schema.fix_changelog(false);
            shape.is_unbounded |= shape.is_unbounded_over_changelog;
        }
    }
}

fn readers(plan: &Plan, node: usize) -> impl Iterator<Item = &Edge> + Clone {
    plan.edges.iter().filter(move |edge| edge.from == Stream { node, port: MAIN })
}

/// Whether it is an operator that retractions pass through.
fn hands_on(node: &Node) -> bool {
    node.role == Role::Operator && node.shape.retractions == Retractions::Passes
}

fn reads(node: &Node, field: &str) -> bool {
    let names = |input: &Input| {
        let key = if let Routing::Keyed(key) = &input.routing { &key[..] } else { &[] };
        input.fields.iter().chain(key).any(|path| path == field)
    };
    node.shape.inputs.iter().any(names)
}

fn look_downstream(plan: &Plan, node: usize, found: &[GraphContext]) -> GraphContext {
    let keeps_envelopes = plan.nodes[node].shape.keeps_envelopes;
    let possible =
        |deletes| if deletes == Deletes::ByEnvelope && !keeps_envelopes { Deletes::No } else { deletes };
    let all = readers(plan, node).map(|edge| possible(plan.input(edge).deletes));
    let some = readers(plan, node).map(|edge| match hands_on(&plan.nodes[edge.to]) {
        true => possible(found[edge.to].some_delete),
        false => possible(plan.input(edge).deletes),
    });
    let is_unanimous = all.clone().all(|deletes| deletes != Deletes::No);
    GraphContext {
        has_envelopes: keeps_envelopes && readers(plan, node).any(|edge| plan.input(edge).takes_envelopes),
        all_delete: all.max().filter(|_| is_unanimous).unwrap_or_default(),
        some_delete: some.max().unwrap_or_default(),
        ..GraphContext::default()
    }
}

/// Marks are retractions if every node that they reach can apply those, and data if the manifest reads the
/// field itself on every path.
fn meaning_of_marks(plan: &Plan, source: usize, graph_context: GraphContext) -> Marks {
    let passes = |node: usize| {
        node == source || (hands_on(&plan.nodes[node]) && !reads(&plan.nodes[node], retraction::FIELD))
    };
    let step =
        |edge: &Edge| (edge.from.port == MAIN && passes(edge.from.node)).then_some((edge.from.node, edge.to));
    let ends =
        plan.reach(source, step).into_iter().filter(|&node| !passes(node)).map(|node| &plan.nodes[node]);
    let (reading, others): (Vec<_>, Vec<_>) = ends.partition(|node| reads(node, retraction::FIELD));
    match (others.iter().find(|node| node.shape.retractions != Retractions::Passes), reading.first()) {
        (Some(node), _) if node.shape.retractions.are_applied() => Marks::Refused(format!(
            "{node} cannot apply retractions unless the source has `changelog = true`"
        )),
        (Some(node), _) => Marks::Refused(format!("{node} cannot apply retractions")),
        (None, None) => Marks::Retractions,
        (None, Some(_)) if others.is_empty() && graph_context.some_delete != Deletes::ByKey => Marks::Data,
        (None, Some(node)) => Marks::Refused(format!(
            "{node} reads `{}` as a field, which a sink would apply with `changelog = true`",
            retraction::FIELD
        )),
    }
}
