//! Replaces a running operator's component, after a rehearsal on a copy of its state and input.

mod compare;
mod rehearsal;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::error::Mark;
use wasmill_core::message::{counted, excerpt, grouped};
use wasmill_core::operator::Component;
use wasmill_core::plan::{ERRORS, Stream};
use wasmill_runtime::{Handle, Live, Outline, Request, Upgrade, Version};

use self::rehearsal::{Rehearsal, rehearse};
use crate::Reply;

/// How much input a rehearsal waits for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RehearsalLimit {
    /// It ends once it has this many records.
    pub records: usize,
    /// Or after this time.
    pub time: Duration,
}

/// What is to be done with a new component.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Swap it in, unless its rehearsal, if it has one, goes badly.
    Swap(Option<RehearsalLimit>),
    /// Only rehearse it.
    DryRun(RehearsalLimit),
}

/// Tries `component` as the job's `operator`. After an error the old version is still at work.
/// The reply to a dry run has a line of JSON for each event on which the versions differ.
pub fn upgrade(job: &Handle, operator: &str, component: &Path, mode: Mode) -> Result<Reply> {
    let live = job.live();
    let outline = live.running()?;
    if live.ownership().is_some() {
        bail_usage!("a cluster is upgraded by restarting its hosts, one by one, with the new component");
    }
    let id = outline.node(operator)?;
    let node = &outline.plan.nodes[id];
    let shown = excerpt(component.as_os_str().as_encoded_bytes());
    let listed = outline.operators[id].as_ref().filter(|listed| listed.component().is_some());
    let listed = listed.with_context(|| format!("{node} has no component to replace")).usage()?;
    let wasm = std::fs::read(component).with_context(|| format!("cannot read {shown}")).usage()?;
    let _only_one = live.upgrading.try_lock().context("another upgrade of this job is under way")?;
    let refused = || format!("{node} goes on as it was, since it cannot use {shown}");
    let component = Component { path: component.to_owned(), wasm };
    let version = Version::load(&outline.plan, id, &**listed, component).with_context(refused)?;
    check_state(live, id, &version).with_context(refused)?;
    let limit = match mode {
        Mode::DryRun(limit) => {
            let rehearsal = rehearse(live, id, &version, limit).with_context(refused)?;
            let summary = report(&rehearsal, objection(outline, id, &rehearsal));
            return Ok(Reply { lines: rehearsal.comparison.differences, summary });
        }
        Mode::Swap(limit) => limit,
    };
    let rehearsal = limit.map(|limit| rehearse(live, id, &version, limit));
    let rehearsal = rehearsal.transpose().with_context(refused)?;
    if let Some(why) = rehearsal.as_ref().and_then(|rehearsal| objection(outline, id, rehearsal)) {
        return Err(anyhow!(why).context(refused()));
    }
    let (done, outcome) = mpsc::channel();
    // The order's client may have gone, and the swap stands all the same.
    let done = Box::new(move || done.send(()).unwrap_or_default());
    job.request(Request::Upgrade(Upgrade { node: id, version: Arc::new(version), done }));
    if outcome.recv().is_err() {
        bail!(
            "the job stopped or restarted before a checkpoint had the new version, so {node} keeps the old one"
        );
    }
    info!("{node} now runs {shown}");
    let rehearsed =
        rehearsal.map_or_else(String::new, |it| format!(", after a rehearsal on {}", extent(&it)));
    Ok(Reply { lines: Vec::new(), summary: format!("{node} now runs {shown}{rehearsed}") })
}

/// Applies the rules by which a restart matches stored state to a component.
fn check_state(live: &Live, id: usize, version: &Version) -> Result<()> {
    let stored = live.schema(id).tables;
    let objections = stored.iter().filter_map(|table| version.schema.objection_to(table)).join("; ");
    let way_out =
        "To build the state again or give it up, stop the job and run it with `--rebuild` or `--drop-state`";
    ensure!(objections.is_empty(), "{objections}. {way_out}");
    Ok(())
}

/// Why the rehearsal speaks against a swap, if it does.
fn objection(outline: &Outline, id: usize, rehearsal: &Rehearsal) -> Option<String> {
    /// With fewer records than this, that it failed on all of them may be chance.
    const TELLING: u64 = 10;
    let comparison = &rehearsal.comparison;
    let first = comparison.first_new_failure.as_ref()?;
    let would_stop = !outline.plan.is_read(Stream { node: id, port: ERRORS });
    let fails_on_all = comparison.records >= TELLING && comparison.new.failures >= comparison.records;
    (would_stop || fails_on_all).then(|| {
        format!(
            "in a rehearsal on {} it failed {} where the running version did not, first with: {first}",
            counted(comparison.records, "record"),
            counted(comparison.new_failures, "time")
        )
    })
}

fn extent(rehearsal: &Rehearsal) -> String {
    let records = counted(rehearsal.comparison.records, "record");
    match rehearsal.migrated {
        0 => records,
        values => format!("{records} and {}", counted(values, "migration")),
    }
}

fn report(rehearsal: &Rehearsal, objection: Option<String>) -> String {
    let comparison = &rehearsal.comparison;
    let mut lines = vec![format!("dry run on {}; nothing was changed", extent(rehearsal))];
    for (name, tally) in [("running", comparison.old), ("new", comparison.new)] {
        lines.push(format!("  {name:7}  {} out, {} bad", grouped(tally.rows), grouped(tally.failures)));
    }
    let conclusion = match (comparison.differing, comparison.differences.len() as u64) {
        (0, _) if comparison.records == 0 => "no record came, so wait longer with `--for`".to_owned(),
        (0, _) => "the outputs are the same".to_owned(),
        (all, shown) if all > shown => {
            format!("the outputs differ for {}, of which {shown} are shown", counted(all, "event"))
        }
        (all, _) => format!("the outputs differ for {}", counted(all, "event")),
    };
    lines.push(format!("  {conclusion}"));
    lines.extend(objection.map(|why| format!("  an upgrade would be refused: {why}")));
    lines.join("\n")
}
