//! What the graph means for each `time`: how its watermark is kept from passing a record, and whose late
//! records stop the job.

use itertools::Itertools;
use wasmill_core::plan::{ERRORS, LATE, Layout, Plan, Role, Stream};
use wasmill_core::watermark::{Emit, TimeSpec};

use crate::Pipeline;
use crate::node::Part;
use crate::task::TimedNode;

/// How a node's watermark follows its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watermarking {
    /// It stays `max_delay` behind the highest time, or just behind it if there is none.
    Trailing,
    /// The input ends, and a first pass finds the records that it must wait for.
    Measured,
    /// The input ends, but the order in which it reaches the node cannot be known, so it waits for that end.
    Held,
}

/// Whether node `id` runs in the tasks of a source, and so can tell that source's splits apart.
pub fn sees_splits(plan: &Plan, id: usize) -> bool {
    let layout = Layout::new(plan, 1, false, |_| 1);
    let chain = layout.chains.get(layout.places[id].0).filter(|chain| chain.nodes.contains(&id));
    chain.is_some_and(|chain| plan.nodes[chain.nodes[0]].role == Role::Source)
}

impl Pipeline {
    /// How the `time` of node `id` makes its watermark.
    pub fn watermarking(&self, id: usize) -> Watermarking {
        let is_finite =
            |&source: &usize| matches!(&self.parts[source], Part::Source(it) if it.factory.is_finite());
        let is_undecided = self.times[id].as_ref().is_some_and(|time| time.max_delay.is_none());
        let is_awaited = self.plan.followers(id).iter().any(|&follower| follower != id);
        if !is_undecided || !is_awaited || !self.plan.sources_of(id).iter().all(is_finite) {
            return Watermarking::Trailing;
        }
        // A row of `NAME.errors` does not say which record of its batch it stands for.
        let takes_errors = |node| self.plan.edges_into(node).any(|edge| edge.from.port == ERRORS);
        let is_given =
            self.times[id].as_ref().is_some_and(|time| matches!(time.emit, Emit::Guest | Emit::Marker(_)));
        match sees_splits(&self.plan, id) && !self.upstream(id).into_iter().any(takes_errors) {
            true => Watermarking::Measured,
            // A watermark that the guest or a marker sets is the manifest's own promise.
            false if is_given => Watermarking::Trailing,
            false => Watermarking::Held,
        }
    }

    /// The `time` of node `id`, if that makes watermarks from its records.
    fn own_watermarks(&self, id: usize) -> Option<&TimeSpec> {
        self.times[id].as_ref().filter(|time| !time.follows_input())
    }

    /// Node `id` as the tasks of `source` keep its watermarks, if it makes any.
    pub(super) fn timed_node(&self, id: usize, source: usize) -> Option<TimedNode> {
        let mut spec = self.own_watermarks(id)?.clone();
        spec.idle_timeout =
            spec.idle_timeout.or(self.times[source].as_ref().and_then(|time| time.idle_timeout));
        let followers = self.plan.followers(id);
        let meets = |&other: &usize| {
            self.own_watermarks(other).is_some()
                && (other == id || self.plan.nodes[other].role == Role::Source)
                && self.plan.followers(other).iter().any(|node| followers.contains(node))
        };
        Some(TimedNode {
            node: id,
            name: self.plan.nodes[id].name.clone(),
            is_source: id == source,
            spec,
            peers: (0..self.parts.len()).filter(meets).collect(),
            waits: self.watermarking(id) != Watermarking::Trailing,
            ends_splits: self.ends_early(id, source),
        })
    }

    /// Node `id`, and all whose records reach it.
    pub(super) fn upstream(&self, id: usize) -> Vec<usize> {
        (0..self.parts.len()).filter(|&node| self.plan.downstream(node).contains(&id)).collect()
    }

    /// The nearest nodes upstream of `id` that make watermarks.
    pub(super) fn timed_inputs(&self, id: usize) -> Vec<(usize, &TimeSpec)> {
        let nearest = |from: usize| match self.own_watermarks(from) {
            Some(time) => vec![(from, time)],
            None => self.timed_inputs(from),
        };
        let edges = self.plan.edges_into(id).filter(|edge| !self.plan.is_broadcast(edge));
        let found = edges.flat_map(|edge| nearest(edge.from.node));
        found.unique_by(|&(node, _)| node).sorted_by_key(|&(node, _)| node).collect()
    }

    /// If a late record of node `id` is to stop the job, the nodes whose `max_delay` would allow it.
    pub(super) fn lacking_max_delay(&self, id: usize) -> Option<String> {
        if !self.plan.nodes[id].shape.has_late || self.plan.is_read(Stream { node: id, port: LATE }) {
            return None;
        }
        let inputs = self.timed_inputs(id);
        let some_chose = inputs.iter().any(|(_, time)| time.max_delay.is_some());
        // Beside an input that may have late records, one that cannot is not to blame for them.
        let to_blame = inputs.iter().filter(|(node, time)| {
            time.max_delay.is_none() && !(some_chose && self.watermarking(*node) != Watermarking::Trailing)
        });
        let names: Vec<_> = to_blame.map(|&(node, _)| self.plan.nodes[node].to_string()).collect();
        (!names.is_empty()).then(|| names.join(" and "))
    }
}
