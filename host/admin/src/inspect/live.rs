//! Reads one key's state in a running job.

use std::sync::Weak;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use wasmill_core::bail_usage;
use wasmill_core::error::Mark;
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::message::{alternatives, excerpt};
use wasmill_runtime::Live;
use wasmill_runtime::task::StateScope;

use super::{Inspector, Selection, TIMERS, spellings};

const PATIENCE: Duration = Duration::from_secs(30);

/// Queries take turns, since one may copy all of an instance's state.
static TURN: Mutex<()> = Mutex::new(());

/// What `key` has now in `NODE[.STATE]`, as lines of JSON. The key is read as by [`Inspector::read_key`].
///
/// A guest's values, maps and lists are looked up. Timers and the cells of built-in operators cannot
/// be found by key, so for those the instance's state is frozen as for a checkpoint, and read here.
pub fn read_live_key(live: &Live, name: &str, key: &str) -> Result<Vec<String>> {
    let outline = live.running()?;
    let (node_name, state) = name.split_once('.').map_or((name, None), |(node, state)| (node, Some(state)));
    let id = outline.node(node_name)?;
    let node = &outline.plan.nodes[id];
    let schema = live.schema(id);
    if node.key().is_none() {
        bail_usage!("{node} has no `key`, so it keeps no state by key");
    }
    let states: Vec<_> = schema.tables.iter().map(|info| info.name.as_str()).chain([TIMERS]).collect();
    if let Some(state) = state.filter(|state| !states.contains(state)) {
        let shown = excerpt(state.as_bytes());
        let hint = alternatives(state, &states);
        bail_usage!("`{node_name}` has no state `{shown}`{hint}");
    }
    if spellings(key).into_iter().any(|spelling| spelling.len() > MAX_KEY_BYTES) {
        bail_usage!("no key is that long");
    }
    let wanted = || schema.tables.iter().filter(|info| state.is_none_or(|state| state == info.name));
    let _turn = TURN.lock();
    let groups = live.key_groups();
    let mut lines = Vec::new();
    let mut elsewhere = None;
    for key in spellings(key) {
        let part = if node.kind == "wasm" && state != Some(TIMERS) {
            let tables = wanted().filter_map(|info| info.table).collect();
            let operator_state = wanted().any(|info| info.table.is_none());
            StateScope::Key { key: key.clone(), tables, groups, operator_state }
        } else {
            StateScope::Whole
        };
        let task_handles = live.task_handles_of(id);
        let ownership = live.ownership();
        let instances = ownership.as_ref().map_or(task_handles.len(), |ownership| ownership.instances[id]);
        let index = groups.owner(groups.of(Key::new(&key)), instances);
        let Some(owner) = task_handles.iter().find(|task_handle| task_handle.index == index) else {
            ownership.context("the job is restarting").retryable()?;
            elsewhere.get_or_insert(index);
            continue;
        };
        let pending_copy = Live::ask_for_copy(id, (owner, instances), part, Weak::new());
        drop(task_handles);
        let copy = live.receive(pending_copy, PATIENCE)?;
        let inspector = Inspector {
            saved: copy.saved.clone(),
            backend: outline.backend.clone(),
            registry: outline.registry,
        };
        inspector.read(Selection { node: None, state, key: Some(&key) }, &mut |item| {
            let mut line = Vec::new();
            item.write(&mut line)?;
            lines.extend(String::from_utf8(line)?.lines().map(str::to_owned));
            Ok(())
        })?;
        if !lines.is_empty() {
            break;
        }
    }
    match elsewhere.filter(|_| lines.is_empty()) {
        Some(index) => {
            Err(anyhow!("that key is in partition {node_name}/{index}, which is not running on this host"))
                .retryable()
        }
        None => Ok(lines),
    }
}
