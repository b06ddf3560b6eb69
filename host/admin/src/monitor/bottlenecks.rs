//! Finds the nodes that the job waits for, and how many records wait for them.

use std::time::{Duration, Instant};

use wasmill_core::message::{counted, grouped};
use wasmill_core::plan::Role;
use wasmill_core::time::Millis;
use wasmill_runtime::Outline;

use super::findings::names;
use super::{Finding, Level, NodeStatus, Status};

/// The share of its time for which a node must wait to count as held up.
pub const BLOCKED: f64 = 0.3;
/// The share of its time from which a task counts as having none to spare.
const SATURATED: f64 = 0.8;
/// A server is slow once records have waited this long for it, and away once it has failed for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long ago `since` was, if that is long enough to speak of.
fn overdue(since: Instant) -> Option<Millis> {
    Some(since.elapsed())
        .filter(|&time| time >= PATIENCE)
        .map(|time| Millis(time.as_millis() as i64).rounded())
}

/// A job, and the nodes of each of its tasks.
pub struct Load<'a> {
    pub status: &'a Status,
    pub outline: &'a Outline,
    pub chains: &'a [Vec<usize>],
}

impl Load<'_> {
    /// A finding for each node whose server is away or slow, in any phase of the job.
    pub fn servers(&self) -> Vec<Finding> {
        self.status.nodes.iter().filter_map(|node| self.server(node)).collect()
    }

    fn server(&self, node: &NodeStatus) -> Option<Finding> {
        let NodeStatus { name, own_backlog: own, .. } = node;
        let pauses = node.pausing >= BLOCKED;
        let effect = if own.is_full {
            format!(" They have reached `sinks.{name}.max_staged`, so the sources are paused.")
        } else if pauses {
            " The sources are paused until it catches up.".to_owned()
        } else {
            String::new()
        };
        let outage = own.outage.as_ref().and_then(|(since, cause)| Some((overdue(*since)?, cause)));
        let (kind, title, cause) = match (outage, own.due_since.and_then(overdue)) {
            (Some((time, cause)), _) => (
                "outage",
                format!("`{name}` cannot reach its server"),
                format!("It has tried for {time}, and keeps trying. The last failure, of {cause}"),
            ),
            (None, None) if !pauses => return None,
            (None, time) => (
                "backpressure",
                format!("Backpressure: `{name}` is the bottleneck"),
                match time {
                    Some(time) => {
                        format!("The oldest has waited {time} for its server, which is not keeping up.")
                    }
                    None => {
                        "They come faster than checkpoints release them and its server takes them.".to_owned()
                    }
                },
            ),
        };
        let (backlog, waiting) = self.backlog(node);
        let detail = format!("{waiting}{effect} {cause}").trim_start().to_owned();
        Some(Finding { backlog, ..Finding::new(Level::Warning, kind, Some(node), title, detail) })
    }

    /// The busiest node of each task that has no time to spare, and the busiest that blocked nodes wait for.
    /// `known` already explain some of the waits.
    pub fn bottlenecks(&self, known: &[Finding]) -> Vec<Finding> {
        let nodes = &self.status.nodes;
        let mut slowest =
            Vec::from_iter(self.chains.iter().filter_map(|chain| self.busiest_if_saturated(chain)));
        let is_known = |node: &NodeStatus| known.iter().any(|it| it.node.as_ref() == Some(&node.name));
        let is_paused = nodes.iter().any(|node| node.pausing >= BLOCKED);
        for blocked in nodes.iter().filter(|node| self.is_blocked(node) && !is_paused) {
            let after = self.outline.plan.downstream(blocked.id);
            let after = nodes.iter().filter(|node| node.id != blocked.id && after.contains(&node.id));
            if !after.clone().any(|node| is_known(node) || slowest.iter().any(|it| it.id == node.id)) {
                let free = after.filter(|node| !self.is_blocked(node) && node.busy > 0.0);
                let work = |node: &NodeStatus| node.busy * node.instances as f64;
                slowest.extend(free.max_by(|a, b| work(a).total_cmp(&work(b))));
            }
        }
        slowest.into_iter().filter(|node| !is_known(node)).map(|node| self.bottleneck(node)).collect()
    }

    /// What turns a share of all the time of a node's instances into one of those that have any input.
    fn scale(&self, node: &NodeStatus) -> f64 {
        let chain = self.chains.iter().find(|chain| chain.contains(&node.id));
        let head = self.status.nodes.iter().find(|it| chain.is_some_and(|chain| chain[0] == it.id));
        let Some(source) = head.filter(|head| head.role == Role::Source) else { return 1.0 };
        let reading = source.splits.iter().filter(|split| matches!(split.status, "reading" | "blocked"));
        (source.instances as f64 / reading.count().max(1) as f64).max(1.0)
    }

    fn is_blocked(&self, node: &NodeStatus) -> bool {
        node.blocked * self.scale(node) >= BLOCKED
    }

    fn busiest_if_saturated(&self, chain: &[usize]) -> Option<&NodeStatus> {
        let nodes = self.status.nodes.iter().filter(|node| chain.contains(&node.id));
        let head = nodes.clone().next()?;
        let busy: f64 = nodes.clone().map(|node| node.busy).sum();
        // A hot key keeps one instance at work, and the others idle.
        let has_queue = head.role != Role::Source && head.queued as f64 > head.rate_in * 2.0;
        let scale = if has_queue { head.instances as f64 } else { self.scale(head) };
        // A source's time includes its wait for the maps that other threads run ahead.
        let weight = |node: &NodeStatus| if node.role == Role::Source { node.busy / 2.0 } else { node.busy };
        nodes.filter(|_| busy * scale >= SATURATED).max_by(|a, b| weight(a).total_cmp(&weight(b)))
    }

    /// The nodes whose records reach `node`.
    fn before<'a>(&'a self, node: &'a NodeStatus) -> impl Iterator<Item = &'a NodeStatus> {
        let feeds = |other: &&NodeStatus| self.outline.plan.downstream(other.id).contains(&node.id);
        self.status.nodes.iter().filter(|other| other.id != node.id).filter(feeds)
    }

    fn bottleneck(&self, node: &NodeStatus) -> Finding {
        let name = &node.name;
        let (backlog, waiting) = self.backlog(node);
        let busy = format!("It is busy {:.0}% of the time", (node.busy * self.scale(node)).min(1.0) * 100.0);
        let held = self.before(node).filter(|it| it.role == Role::Source || self.is_blocked(it));
        let held = names(&Vec::from_iter(held));
        let (level, kind, title, detail) = if node.role == Role::Source {
            (Level::Note, "reading", format!("`{name}` reads as fast as it can"), format!("{busy}."))
        } else {
            let fix = match (node.role, &node.key) {
                (Role::Sink, _) => "Whatever it writes to is not keeping up.",
                _ if node.kind == "lookup" => "Whatever it asks is not keeping up.",
                (_, Some(_)) => "Look at its hot keys, or raise `parallelism`.",
                _ => "It has as many instances as its input.",
            };
            let title = format!("Backpressure: `{name}` is the bottleneck");
            (Level::Warning, "backpressure", title, format!("{busy}, and holds up {held}. {fix}"))
        };
        let detail = format!("{detail} {waiting}").trim_end().to_owned();
        Finding { backlog, ..Finding::new(level, kind, Some(node), title, detail) }
    }

    /// The records that wait for a node, as far as they are known: in all, and in words.
    fn backlog(&self, node: &NodeStatus) -> (Option<u64>, String) {
        let (sources, others): (Vec<_>, Vec<_>) =
            self.before(node).chain([node]).partition(|it| it.role == Role::Source);
        let own = if node.role == Role::Source { 0 } else { node.own_backlog.records };
        let queued: u64 = others.iter().map(|it| it.queued).sum();
        let sources = Vec::from_iter(sources.into_iter().filter(|it| it.backlog > 0));
        let unread: u64 = sources.iter().map(|it| it.backlog).sum();
        let parts = [
            (own > 0).then(|| format!("{} undelivered", grouped(own))),
            (queued > 0).then(|| format!("{} on their way to it", grouped(queued))),
            (unread > 0).then(|| format!("about {} unread in {}", grouped(unread), names(&sources))),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        match own + queued + unread {
            0 => (None, String::new()),
            all => (Some(all), format!("Its backlog is {}: {parts}.", counted(all, "record"))),
        }
    }
}
