//! What a run would make of the stored state, node by node.

use anyhow::{Context, Result};
use itertools::Itertools;
use wasmill_core::checkpoint::{Comparison, Kept, Saved};
use wasmill_core::error::{ErrorClass, Mark};
use wasmill_core::message::excerpt;
use wasmill_core::plan::{Node, Role};
use wasmill_core::state::Whole;
use wasmill_core::time::{TimeDomain, rfc3339};

use crate::figures::{Figures, Pending};
use crate::restore_point::{Claims, Loaded, resumed_splits};
use crate::{Pipeline, StartOptions, cluster};

/// A running job may remove a checkpoint while it is read, so that is tried this often.
const READS: usize = 5;

/// A pipeline beside the checkpoint that it would start from.
pub struct Preview {
    /// The path or URL of that checkpoint.
    pub place: String,
    /// When it was taken, in RFC 3339.
    pub taken_at: String,
    /// Whether the job had reached the end of its input, so that a run would do nothing.
    pub is_finished: bool,
    /// The name of each node of either, and what becomes of its state.
    pub nodes: Vec<(String, String)>,
    /// The error with which a run would refuse to start.
    pub outcome: Result<()>,
}

impl Preview {
    /// Compares as a run with these `options` would, or returns `None` if that would start with no state. It takes no
    /// lock and changes nothing. A retryable error says that the checkpoints cannot be listed.
    pub fn new(pipeline: &Pipeline, options: &StartOptions) -> Result<Option<Self>> {
        let Some(loaded) = load(pipeline, options)? else { return Ok(None) };
        let Loaded { saved, operator_state } = &loaded;
        let (taken_at, is_finished) = (saved.checkpoint.taken_at.clone(), saved.checkpoint.finished);
        let mut preview =
            Self { place: saved.place(), taken_at, is_finished, nodes: Vec::new(), outcome: Ok(()) };
        if is_finished {
            return Ok(Some(preview));
        }
        let Claims { nodes, drops, .. } = Claims::new(pipeline, Some(saved), Some(&options.drop_state))?;
        let mut comparison = Comparison::new(saved, operator_state.clone(), &nodes, &drops)?;
        preview.outcome = comparison.check(saved);
        let figures = Figures::of_all(pipeline, Some(&loaded), &mut comparison.kept, &options.drop_state)?;
        let mut refusals = comparison.refusals.into_iter().map(|it| (it.name, it.why)).into_group_map();
        // Other sources would have to ask a server, or take a port from the job.
        let kept = |id: usize| comparison.kept[id].as_ref();
        let files = pipeline.sources().filter(|&(id, _)| nodes[id].kind == "file");
        let splits = files.map(|source @ (id, _)| (id, resumed_splits(pipeline, source, kept(id)).map(drop)));
        let ranges = (0..nodes.len()).map(|id| (id, pipeline.check_stored_range(id, kept(id))));
        for (id, checked) in ranges.chain(splits) {
            if let Err(error) = checked {
                refusals.entry(nodes[id].name.clone()).or_default().push(error.root_cause().to_string());
                preview.outcome = preview.outcome.and(Err(error));
            }
        }
        let gone = saved.checkpoint.nodes.keys().filter(|&name| !nodes.iter().any(|node| node.name == *name));
        let own = pipeline.plan.order.iter().map(|&id| (&nodes[id].name, Some(id)));
        for (name, id) in own.chain(gone.map(|name| (name, None))) {
            let was_stored = saved.checkpoint.nodes.contains_key(name);
            let verdict = match (refusals.get(name), id) {
                (Some(reasons), _) => format!("refused: {}", reasons.join("; ")),
                (None, Some(id)) => {
                    verdict(&nodes[id], comparison.kept[id].as_ref(), was_stored, &figures[id])
                }
                (None, None) => "dropped".to_owned(),
            };
            preview.nodes.push((name.clone(), verdict));
        }
        Ok(Some(preview))
    }
}

fn load(pipeline: &Pipeline, options: &StartOptions) -> Result<Option<Loaded>> {
    if let Some(location) = &options.from {
        return Loaded::new(Saved::open(location)?).map(Some);
    }
    let Some(storage) = &pipeline.settings.checkpoint.storage else { return Ok(None) };
    storage.list().with_context(|| format!("cannot list {}", storage.locate(""))).retryable()?;
    cluster::admit_one_host(&**storage, options)?;
    let read = || Saved::newest(storage)?.map(Loaded::new).transpose();
    let may_pass = |error: &anyhow::Error| ErrorClass::of(error) != ErrorClass::Usage;
    (1..READS).fold(read(), |last, _| if last.as_ref().is_err_and(may_pass) { read() } else { last })
}

/// What becomes of the state of a node that is not refused.
fn verdict(node: &Node, kept: Option<&Kept>, was_stored: bool, figures: &Figures) -> String {
    let has_new_version = |kept: &Kept| {
        let mut tables = kept.record.schema.tables.iter();
        tables.any(|old| node.shape.schema.table(&old.name).is_some_and(|new| new.version > old.version))
    };
    let start = match kept {
        None if !was_stored => "new",
        None if node.role == Role::Source => "dropped, and read from its start",
        None => "dropped",
        Some(kept) if figures.rewrite.is_some() || has_new_version(kept) => "migrated",
        Some(_) => "kept",
    };
    [start.to_owned()].into_iter().chain(details(node, figures)).join("; ")
}

/// What has changed about a node's figures, and until when any are null.
pub(super) fn details(node: &Node, figures: &Figures) -> Vec<String> {
    let is_pending = |name: &&String| figures.pending.iter().any(|pending| pending.name == **name);
    let changes = [
        ("complete at once", listed(figures.answered.iter().filter(|name| !is_pending(name)))),
        ("removed", listed(figures.removed.iter())),
    ];
    let changes = changes.into_iter().filter(|(_, names)| !names.is_empty());
    let mut details = Vec::from_iter(changes.map(|(what, names)| format!("{what}: {names}")));
    let ends = Vec::from_iter(figures.pending.iter().map(|pending| (until(node, pending), &pending.name)));
    for end in ends.iter().map(|(end, _)| end).unique() {
        let names = listed(ends.iter().filter(|(own, _)| own == end).map(|&(_, name)| name));
        let effect = if names == "``" { "no results".to_owned() } else { format!("null in {names}") };
        details.push(format!("warming up until {end}, with {effect}"));
    }
    details
}

fn until(node: &Node, Pending { whole, is_marked, .. }: &Pending) -> String {
    let time = |domain, time| match domain {
        TimeDomain::Event => rfc3339(time),
        TimeDomain::Processing => format!("{} by the wall clock", rfc3339(time)),
    };
    match *whole {
        Whole::From(domain, from) => time(domain, from),
        Whole::InSessionsAfter(domain, last) => {
            format!("the sessions that start by {} end", time(domain, last))
        }
        Whole::AfterRecords(records) => format!("a key has had {records} more records"),
        Whole::Never if *is_marked => format!("`--rebuild {}` for the keys that had state", node.name),
        Whole::Never => format!("`--rebuild {}`", node.name),
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| format!("`{}`", excerpt(name.as_bytes()))).join(", ")
}
