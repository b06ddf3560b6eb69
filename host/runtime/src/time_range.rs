//! What the graph means for `time.start` and `time.end`: which windows they cut, and when they end a source.

use anyhow::Result;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Kept;
use wasmill_core::manifest::Problems;
use wasmill_core::plan::{MAIN, Plan, Role, Stream, TimeUse};
use wasmill_core::warn;
use wasmill_core::watermark::{TimeRange, TimeSpec};

use crate::{Part, Pipeline, Watermarking};

/// Reports each `time.end` that would end a source before its last record in the range, with no word of it.
pub(super) fn check(plan: &Plan, parts: &[Option<Part>], times: &[Option<TimeSpec>], problems: &Problems) {
    let is_endless =
        |source: usize| matches!(&parts[source], Some(Part::Source(it)) if !it.factory.is_bounded());
    for (id, (node, time)) in plan.nodes.iter().zip(times).enumerate() {
        if time.as_ref().is_some_and(|time| time.range.ends() && time.max_delay.is_none())
            && plan.sources_of(id).into_iter().any(is_endless)
        {
            let why =
                "ends when its watermark reaches `time.end`, and would miss the records that come after that";
            let fix = "say in `time.max_delay` how far out of order they may be";
            problems.add(&node.location, format!("{node} {why}; {fix}"));
        }
    }
}

impl Pipeline {
    /// The range that the `time` of node `id` keeps.
    pub(super) fn own_range(&self, id: usize) -> TimeRange {
        self.times[id].as_ref().map_or(TimeRange::ALL, |time| time.range)
    }

    /// The times that the records of `stream` can have, as far as windows are to know.
    fn range_of(&self, stream: Stream) -> TimeRange {
        let time = self.times[stream.node].as_ref().filter(|_| stream.port == MAIN);
        let own = time.filter(|time| !time.partial_windows).map_or(TimeRange::ALL, |time| time.range);
        let is_timed_anew = time.is_some_and(|time| !time.follows_input());
        if is_timed_anew { own } else { own.intersection(self.range_into(stream.node)) }
    }

    /// The range outside of which some input of node `id` has no records. The streams of a union fill in for each other.
    pub(super) fn range_into(&self, id: usize) -> TimeRange {
        // The walk below takes every path through the graph.
        if self.cutting_nodes().next().is_none() {
            return TimeRange::ALL;
        }
        let of_input = |input: usize| {
            let edges = self.plan.edges_into(id).filter(|edge| usize::from(edge.input) == input);
            let timed = edges.filter(|edge| !self.plan.is_broadcast(edge));
            timed.map(|edge| self.range_of(edge.from)).reduce(TimeRange::hull)
        };
        let inputs = 0..self.plan.nodes[id].shape.inputs.len();
        inputs.filter_map(of_input).fold(TimeRange::ALL, TimeRange::intersection)
    }

    /// The range within which a window of node `id` must lie to give a result.
    pub(super) fn whole_windows(&self, id: usize) -> TimeRange {
        let shape = &self.plan.nodes[id].shape;
        let has_windows = shape.results.have_window && shape.time == TimeUse::Needs;
        if has_windows { self.range_into(id) } else { TimeRange::ALL }
    }

    /// The nodes whose range must not cut a window unnoticed.
    fn cutting_nodes(&self) -> impl Iterator<Item = usize> {
        let cuts = |time: &TimeSpec| !time.range.is_all() && !time.partial_windows;
        (0..self.times.len()).filter(move |&id| self.times[id].as_ref().is_some_and(cuts))
    }

    /// Whether the tasks of `source` stop reading once the watermark of node `id`, which runs in them, is at its end.
    /// Input that ends by itself is read on for records that are out of order, unless a first pass has found them.
    pub(super) fn ends_early(&self, id: usize, source: usize) -> bool {
        let is_bounded = matches!(&self.parts[source], Part::Source(it) if it.factory.is_bounded());
        let mut readers =
            self.plan.edges.iter().filter(|edge| edge.from == Stream { node: source, port: MAIN });
        self.own_range(id).ends()
            && (id == source || readers.all(|edge| edge.to == id))
            && (!is_bounded || self.watermarking(id) == Watermarking::Measured)
    }

    /// Whether some `time.end` ends `source`.
    pub(super) fn has_time_end(&self, source: usize) -> bool {
        (0..self.times.len()).any(|id| self.plan.sources_of(id) == [source] && self.ends_early(id, source))
    }

    /// Warns of each operator with state whose results a range may cut in a way that it cannot tell.
    pub(super) fn warn_of_cut_state(&self) {
        let nodes = &self.plan.nodes;
        let has_state = |id: usize| nodes[id].role == Role::Operator && nodes[id].key().is_some();
        for cut in self.cutting_nodes() {
            let range = self.own_range(cut);
            let stateful = Vec::from_iter(
                self.plan.downstream(cut).into_iter().filter(|&id| id != cut && has_state(id)),
            );
            for &id in &stateful {
                // Only windows on a grid, which are those with a zone, know every time that bears on a result.
                let can_tell = nodes[id].shape.results.zone.is_some()
                    && range.covers(self.whole_windows(id))
                    && !stateful
                        .iter()
                        .any(|&other| other != id && self.plan.downstream(other).contains(&id));
                if !can_tell {
                    warn!(
                        "{} gets only the records {range} of {}, so its results near those bounds may differ from \
                         those of a whole run",
                        nodes[id], nodes[cut]
                    );
                }
            }
        }
    }

    /// Refuses to go on past the end that node `id` had in the checkpoint, since it has left out what it read there.
    pub(super) fn check_stored_range(&self, id: usize, kept: Option<&Kept>) -> Result<()> {
        let node = &self.plan.nodes[id];
        let stored = kept.map_or(TimeRange::ALL, |kept| kept.record.range);
        if self.own_range(id).end > stored.end {
            bail_usage!(
                "{node} has kept only the records {stored}, and those that it read past that end are not read \
                 again; put `time.end` back, or start from an earlier savepoint or with `--fresh`"
            );
        } else if self.own_range(id).start < stored.start {
            warn!("{node} has kept only the records {stored}, and open windows still lack the earlier ones");
        }
        Ok(())
    }
}
