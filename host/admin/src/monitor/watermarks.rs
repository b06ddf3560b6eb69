//! Finds the splits that windows and timers are waiting for.

use wasmill_core::message::excerpt;
use wasmill_core::plan::{Role, TimeUse};
use wasmill_core::time::{Millis, rfc3339};
use wasmill_runtime::Outline;

use super::findings::names;
use super::trend::Point;
use super::{Finding, Level, NodeStatus, SplitStatus, Status};

/// The first node that needs a watermark and has none, or else the one whose watermark is lowest.
pub fn slowest_node<'a>(nodes: &'a [NodeStatus], point: &Point, outline: &Outline) -> Option<&'a NodeStatus> {
    let needs_one = |node: &NodeStatus| match (node.role, &outline.times[node.id]) {
        (Role::Source, Some(time)) if node.splits.is_empty() => time.idle_timeout.is_none(),
        (Role::Source, Some(_)) => {
            node.splits.iter().any(|split| split.is_active() && split.watermark.is_none())
        }
        _ => outline.plan.nodes[node.id].shape.time == TimeUse::Needs,
    };
    let lacking = nodes.iter().find(|node| point.nodes[node.id].lacks_watermark && needs_one(node));
    lacking.or_else(|| nodes.iter().filter(|node| node.watermark.is_some()).min_by_key(|node| node.watermark))
}

/// The split that an operator's watermark waits for, with its source, and whether any other is ahead.
fn slowest_split<'a>(
    operator: &NodeStatus,
    status: &'a Status,
    outline: &Outline,
) -> Option<(&'a NodeStatus, &'a SplitStatus, bool)> {
    let sources =
        status.nodes.iter().filter(|source| outline.plan.followers(source.id).contains(&operator.id));
    let splits = sources.flat_map(|source| source.splits.iter().map(move |split| (source, split)));
    let (source, slowest) = splits
        .clone()
        .filter(|(_, split)| split.is_active())
        .min_by_key(|(_, split)| (split.watermark, split.quiet_ms.is_none()))?;
    let is_ahead = |split: &SplitStatus| split.status == "ended" || split.watermark > slowest.watermark;
    Some((source, slowest, splits.clone().any(|(_, split)| is_ahead(split))))
}

/// A finding for each split that operators wait for.
pub fn held_watermarks(status: &Status, outline: &Outline) -> Vec<Finding> {
    let waits = |node: &&NodeStatus| {
        node.first_timer.is_some()
            || (outline.plan.nodes[node.id].shape.time == TimeUse::Needs && node.records_out == 0)
    };
    let mut waiting: Vec<_> = status.nodes.iter().filter(waits).collect();
    let mut found = Vec::new();
    for source in status.nodes.iter().filter(|node| node.role == Role::Source && node.split_count == 0) {
        let Some(None) = outline.times[source.id].as_ref().map(|time| time.idle_timeout) else { continue };
        let followers = outline.plan.followers(source.id);
        let group: Vec<_> = waiting.extract_if(.., |node| followers.contains(&node.id)).collect();
        if !group.is_empty() {
            let title = format!("`{}` has found nothing to read, and holds the watermark back", source.name);
            let fix = format!("To go on without it, set `sources.{}.time.idle_timeout`.", source.name);
            let detail = format!("{} {fix}", awaited(&group));
            found.push(Finding::new(Level::Warning, "watermark", Some(source), title, detail));
        }
    }
    while let Some(&first) = waiting.first() {
        let holder =
            |node| slowest_split(node, status, outline).map(|(source, split, _)| (source.id, &split.name));
        let group;
        (group, waiting) = waiting.into_iter().partition::<Vec<_>, _>(|node| holder(node) == holder(first));
        if let Some((source, split, is_behind)) = slowest_split(first, status, outline) {
            found.push(held_watermark(&group, (source, split), is_behind, outline));
        } else if let Some(source) = status.nodes.iter().find(|source| {
            outline.plan.followers(source.id).contains(&first.id)
                && source.splits.iter().any(|split| split.status == "idle")
                && outline.times[source.id].as_ref().is_some_and(|time| !time.follow_clock)
        }) {
            let title = format!("Every split of `{}` is idle, so the watermark stands still", source.name);
            let fix =
                format!("To let it follow the wall clock, set `sources.{}.time.follow_clock`.", source.name);
            let detail = format!("{} {fix}", awaited(&group));
            found.push(Finding::new(Level::Note, "idle", Some(source), title, detail));
        }
    }
    found
}

/// What the operators wait for. A window's timer is a millisecond before its end, which reads better.
fn awaited(operators: &[&NodeStatus]) -> String {
    match operators.iter().filter_map(|node| Some((node.first_timer?, &node.name))).min() {
        Some((time, name)) => {
            let due = rfc3339(time + i64::from(time.rem_euclid(1000) == 999));
            format!("The next window or timer, in `{name}`, is due at {due}.")
        }
        None => format!("Windows and timers in {} wait for it.", names(operators)),
    }
}

fn held_watermark(
    operators: &[&NodeStatus],
    (source, split): (&NodeStatus, &SplitStatus),
    is_behind: bool,
    outline: &Outline,
) -> Finding {
    let name = excerpt(split.name.as_bytes());
    let owner = &source.name;
    let stands = match split.watermark {
        Some(time) => format!("Its watermark is {}.", rfc3339(time)),
        None => "It has no watermark yet.".to_owned(),
    };
    let awaited = awaited(operators);
    let (level, title, detail) = match (split.quiet_ms, &outline.times[source.id]) {
        (quiet_ms, None) => (
            if quiet_ms.is_some() { Level::Warning } else { Level::Note },
            format!("The watermark follows `{name}` of `{owner}`, through an operator's `time`"),
            format!("It moves only when that operator emits a later record. {awaited}"),
        ),
        (Some(quiet_ms), Some(time)) => {
            let quiet_for = Millis(quiet_ms as i64).rounded();
            let fix = match time.idle_timeout {
                Some(timeout) => format!("It stops counting after {}.", Millis(timeout.as_millis() as i64)),
                None if is_behind => format!("To go on without it, set `sources.{owner}.time.idle_timeout`."),
                None => format!(
                    "Only a later record moves it, unless `sources.{owner}.time` has `idle_timeout` and `follow_clock`."
                ),
            };
            (
                if time.idle_timeout.is_some() { Level::Note } else { Level::Warning },
                format!("`{name}` of `{owner}` holds the watermark back"),
                format!("It has had no record for {quiet_for}. {stands} {awaited} {fix}"),
            )
        }
        (None, Some(time)) => (
            Level::Note,
            format!("The watermark follows `{name}` of `{owner}`"),
            match time.delay() {
                Millis(0) => format!("{stands} {awaited}"),
                delay => {
                    format!("{stands} That is {delay} (`max_delay`) behind its latest record. {awaited}")
                }
            },
        ),
    };
    let finding = Finding::new(level, "watermark", Some(source), title, detail);
    Finding { split: Some(split.name.clone()), ..finding }
}
