//! Answers "why is there no output?".

use serde::Serialize;
use wasmill_core::json::missing_field;
use wasmill_core::message::{counted, excerpt, grouped};
use wasmill_core::plan::Role;
use wasmill_runtime::{Outline, OwnedPartition, Ownership, PartitionPhase, Phase};

use super::bottlenecks::Load;
use super::commits::uncommitted;
use super::watermarks::held_watermarks;
use super::{NodeStatus, Status};

/// How much a finding matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// It will not pass by itself, or it costs records or speed.
    Warning,
    /// It is how the job is meant to work.
    Note,
}

/// One reason for output that is missing or slow. Names are in backticks.
#[derive(Serialize)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// One word for its kind.
    pub kind: &'static str,
    /// The node at fault.
    pub node: Option<String>,
    /// The split at fault.
    pub split: Option<String>,
    /// How many records wait because of it, if any are known to.
    pub backlog: Option<u64>,
    /// What is the matter.
    pub title: String,
    /// What follows from it, and what to do.
    pub detail: String,
}

impl Finding {
    pub(super) fn new(
        level: Level,
        kind: &'static str,
        node: Option<&NodeStatus>,
        title: String,
        detail: String,
    ) -> Self {
        Self {
            level,
            kind,
            node: node.map(|node| node.name.clone()),
            split: None,
            backlog: None,
            title,
            detail,
        }
    }
}

pub(super) fn find(load: &Load<'_>) -> Vec<Finding> {
    let Load { status, outline, .. } = *load;
    let mut found = load.servers();
    if status.phase != Phase::Running {
        let detail = match status.phase {
            Phase::Starting => "It is restoring its state and opening its sources and sinks.",
            Phase::Rebuilding => "It reads its input again for `--rebuild`, and writes nothing until then.",
            Phase::Stopping => "It ends once its last checkpoint is complete.",
            _ => "It has failed and goes back to its last checkpoint. The recent errors say why.",
        };
        let level = if status.phase == Phase::Restarting { Level::Warning } else { Level::Note };
        let title = format!("The job is {}", status.phase);
        found.push(Finding::new(level, "phase", None, title, detail.into()));
        return found;
    }
    found.extend(load.bottlenecks(&found));
    // A source that is held up only seems to have no records.
    let is_paused = status.nodes.iter().any(|node| node.own_backlog.is_full || node.pausing > 0.0);
    let slow = status.nodes.iter().filter(|node| {
        found.iter().any(|it| it.level == Level::Warning && it.node.as_ref() == Some(&node.name))
    });
    let held = Vec::from_iter(slow.flat_map(|node| outline.plan.sources_of(node.id)));
    let is_held = |name: &Option<String>| {
        is_paused || held.iter().any(|&source| Some(&outline.plan.nodes[source].name) == name.as_ref())
    };
    let mut watermarks = held_watermarks(status, outline);
    watermarks.retain(|finding| !is_held(&finding.node));
    if let Some(ownership) = &status.cluster {
        // A host sees only its own splits, so it can tell only that one of those is quiet.
        watermarks.retain(|finding| finding.level == Level::Warning && finding.split.is_some());
        watermarks.extend(partitions(ownership, status));
    }
    found.extend(watermarks);
    found.extend(uncommitted(status, outline));
    let running = status.nodes.iter().filter(|node| node.instances > 0);
    let troubles = running.flat_map(|node| troubles(node, outline));
    found.extend(troubles.filter(|finding| finding.kind != "no-input" || !is_held(&finding.node)));
    found.sort_by_key(|finding| finding.level);
    found
}

pub(super) fn names(nodes: &[&NodeStatus]) -> String {
    let quoted: Vec<_> = nodes.iter().map(|node| format!("`{}`", node.name)).collect();
    match &quoted[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => quoted.concat(),
    }
}

/// What holds up the partitions of a cluster's host.
fn partitions(ownership: &Ownership, status: &Status) -> Vec<Finding> {
    let mut found: Vec<Finding> = Vec::new();
    for OwnedPartition { stage, index, phase, waits_for, .. } in &ownership.partitions {
        let node = status.nodes.iter().find(|node| node.name == *stage);
        let has_timer = node.is_some_and(|node| node.first_timer.is_some());
        let (level, kind, title, detail) = match (phase, waits_for) {
            (PartitionPhase::Retrying, _) => (
                Level::Warning,
                "partition",
                format!("`{stage}/{index}` has failed"),
                "It goes back to its last commit. The recent errors say why.",
            ),
            (PartitionPhase::Halted, _) => (
                Level::Note,
                "partition",
                "The cluster stands still for a savepoint".to_owned(),
                "It goes on once every partition has read all that was sent to it, and the files are copied.",
            ),
            (PartitionPhase::Running, Some(slowest)) if has_timer => (
                Level::Note,
                "watermark",
                format!("The watermark of `{stage}` waits for partition `{slowest}`"),
                "The page of the host that owns it says why.",
            ),
            _ => continue,
        };
        if found.iter().all(|known| known.title != title) {
            found.push(Finding::new(level, kind, node, title, detail.to_owned()));
        }
    }
    found
}

/// What one node's own counts show.
fn troubles(node: &NodeStatus, outline: &Outline) -> Vec<Finding> {
    let name = &node.name;
    let mut found = Vec::new();
    let mut add =
        |level, kind, title, detail| found.push(Finding::new(level, kind, Some(node), title, detail));
    let taken = if node.role == Role::Source { node.records_out + node.bad } else { node.records_in };
    let of_all = |count| format!("{} of {}", grouped(count), counted(taken, "record"));
    if node.role == Role::Source && taken == 0 && node.splits.iter().all(|split| split.status != "ended") {
        let detail = match node.splits.first() {
            Some(split) => format!("It waits for records in `{}`.", excerpt(split.name.as_bytes())),
            None => "It has found nothing to read so far.".to_owned(),
        };
        add(Level::Note, "no-input", format!("`{name}` has read nothing in this run"), detail);
    }
    if node.late > taken / 2 {
        let late = of_all(node.late);
        let detail = format!("{late} came after the watermark. Raise `max_delay` in the source's `time`.");
        add(Level::Warning, "late", format!("Most records are late in `{name}`"), detail);
    }
    if node.bad > taken / 2 {
        let detail = format!("{} went to `{name}.errors`. The recent errors say why.", of_all(node.bad));
        add(Level::Warning, "bad", format!("Most records are bad in `{name}`"), detail);
    }
    for (path, record) in outline.metrics[node.id].fields_never_seen() {
        let title = format!("`{name}` reads a field that no record has had");
        add(Level::Warning, "field", title, missing_field(&path, &record));
    }
    let is_silent = node.records_out == 0 && taken > node.late + node.bad && node.first_timer.is_none();
    if node.role == Role::Operator && is_silent {
        let why =
            if node.kind == "filter" { "None has met its `where`." } else { "It may be waiting for more." };
        let detail = format!("It has taken {}. {why}", counted(taken, "record"));
        add(Level::Note, "no-output", format!("`{name}` has emitted nothing"), detail);
    }
    found
}
