//! `wasmill trace`: one key's records, timers, state changes and output, in order.
//!
//! The operator itself is never watched. A `shadow` of it starts with a copy of the key's state, gets the key's
//! input one event at a time, and is compared before and after each. The input is captured in a running job, or made
//! by the nodes before the operator as they read on from a savepoint.

mod event;
mod shadow;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Saved;
use wasmill_core::error::Mark;
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::plan::Plan;
use wasmill_runtime::task::{Capture, StateScope};
use wasmill_runtime::{Live, Part, Phase, Pipeline, Tapped};

use self::shadow::{Shadow, Subject, is_of_key};
use crate::Reply;
use crate::inspect::spellings;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

/// The operator `name`, and the keys that `key` may stand for. Text such as `42` is followed as a number and as a
/// string.
fn resolve(plan: &Plan, name: &str, key: &str) -> Result<(usize, Vec<Vec<u8>>)> {
    let id = plan.find(name).usage()?;
    if plan.nodes[id].key().is_none() {
        let keyed =
            plan.nodes.iter().filter(|node| node.key().is_some()).map(|node| format!("`{}`", node.name));
        let keyed = Vec::from_iter(keyed).join(", ");
        let hint = if keyed.is_empty() { String::new() } else { format!("; these have one: {keyed}") };
        bail_usage!("{} has no `key`{hint}", plan.nodes[id]);
    }
    let keys = Vec::from_iter(spellings(key));
    if keys.iter().any(|key| key.len() > MAX_KEY_BYTES) {
        bail_usage!("no key is that long");
    }
    Ok((id, keys))
}

/// Follows a key from `saved` over the input that has come since, and gives `print` its lines.
pub fn from_savepoint(
    pipeline: &Pipeline,
    saved: Saved,
    (name, key): (&str, &str),
    print: fn(&[String]) -> Result<()>,
) -> Result<()> {
    let (id, keys) = resolve(&pipeline.plan, name, key)?;
    let tapped = Tapped::new(pipeline, id, saved.clone())?;
    let Pipeline { plan, parts, settings, registry, .. } = &tapped.pipeline;
    let Part::Operator(factory) = &parts[id] else { bail_usage!("{} is no operator", plan.nodes[id]) };
    let (node, backend) = (&plan.nodes[id], &settings.state.backend);
    let subject = Subject { node, factory: &**factory, backend, registry };
    let open = |key| Shadow::open(&subject, key, &saved, tapped.places.clone());
    let mut shadows = keys.into_iter().map(open).collect::<Result<Vec<_>>>()?;
    shadows.iter_mut().try_for_each(|shadow| print(&shadow.take_lines()))?;
    tapped.run(Box::new(move |batch, now| {
        shadows.iter_mut().try_for_each(|shadow| shadow.play(batch, now).and(print(&shadow.take_lines())))
    }))
}

/// Counts a trace of a node for as long as it lasts.
struct Watching<'a>(&'a NodeMetrics);

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.traces.fetch_sub(1, Relaxed);
    }
}

/// Follows a key in a running job for `time`, or until the job stops or `print` fails. That is called even with no
/// lines, so that a reader who has gone is noticed.
pub fn live(
    live: &Live,
    (name, key): (&str, &str),
    time: Option<Duration>,
    print: &mut dyn FnMut(Reply) -> Result<()>,
) -> Result<Reply> {
    let outline = live.running()?;
    if live.ownership().is_some() {
        bail_usage!(
            "a key moves between the hosts of a cluster; take a savepoint, and trace it with `--from`"
        );
    }
    let (id, keys) = resolve(&outline.plan, name, key)?;
    let node = &outline.plan.nodes[id];
    let (version, restarts) = (live.version(id), live.restarts());
    let factory = version.as_ref().map(|it| &it.factory).or(outline.operators[id].as_ref());
    let factory = &**factory.context("it is no operator")?;
    let subject = Subject { node, factory, backend: &outline.backend, registry: outline.registry };
    outline.metrics[id].traces.fetch_add(1, Relaxed);
    let _watching = Watching(&outline.metrics[id]);
    let mut shadows =
        keys.into_iter().map(|key| attach(live, id, &subject, key)).collect::<Result<Vec<_>>>()?;
    print(Reply { summary: format!("tracing {node}"), ..Reply::default() })?;
    let until = time.map(|time| outline.clock.elapsed().saturating_add(time));
    loop {
        let ending = if live.phase() != Phase::Running || live.restarts() != restarts {
            Some("the trace ends, since the job is stopping or restarting")
        } else if live.version(id).as_ref().map(Arc::as_ptr) != version.as_ref().map(Arc::as_ptr) {
            Some("the trace ends, since the operator was upgraded")
        } else {
            until.filter(|&until| outline.clock.elapsed() >= until).map(|_| "")
        };
        for (shadow, capture) in &mut shadows {
            let behind =
                "the key's records come faster than they can be shown; trace a savepoint with `--from`";
            for round in capture.drain().context(behind)? {
                shadow.play(&round.input, round.now)?;
                print(Reply { lines: shadow.take_lines(), ..Reply::default() })?;
            }
            print(Reply { lines: shadow.take_lines(), ..Reply::default() })?;
        }
        if let Some(ending) = ending {
            return Ok(Reply { summary: ending.to_owned(), ..Reply::default() });
        }
        std::thread::sleep(POLL);
    }
}

/// Copies a key's state in the instance that owns it, which captures the key's input from then on.
fn attach(live: &Live, id: usize, subject: &Subject<'_>, key: Vec<u8>) -> Result<(Shadow, Arc<Capture>)> {
    let (groups, tasks) = (live.key_groups(), live.task_handles_of(id));
    let index = groups.owner(groups.of(Key::new(&key)), tasks.len().max(1));
    let owner = tasks.iter().find(|task| task.index == index).context("the job is restarting").retryable()?;
    let capture = Arc::new(Capture::of_input(is_of_key(subject.node, key.clone())));
    let pending = Live::ask_for_copy(id, (owner, tasks.len()), StateScope::Whole, Arc::downgrade(&capture));
    drop(tasks);
    let copy = live.receive(pending, PATIENCE)?;
    Ok((Shadow::open(subject, key, &copy.saved, copy.places.clone())?, capture))
}
