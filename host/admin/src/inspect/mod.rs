//! Reads the state in a checkpoint or savepoint, or one key's in a running job.

mod describe;
mod live;
mod sizes;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

pub(crate) use describe::{describe_cell, describe_entry, time};
pub use live::read_live_key;
pub use sizes::Size;

use wasmill_core::bail_usage;
use wasmill_core::checkpoint::{NodeRecord, Saved};
use wasmill_core::error::Mark;
use wasmill_core::json::{elements, write_canonical, write_string};
use wasmill_core::key::Key;
use wasmill_core::manifest::Keys;
use wasmill_core::message::{alternatives, excerpt};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::Role;
use wasmill_core::registry::{NodeType, Registry};
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{
    Backend, Cell, Entry, Format, OperatorStateEntry, Redistribution, Restore, State, StateSettings, Stored,
    TableInfo, Times,
};
use wasmill_core::storage::CheckpointDir;

/// What stands for a node's timers, a source's splits and a sink's uncommitted work, among its states.
const TIMERS: &str = "(timers)";
const SPLITS: &str = "splits";
const PENDING: &str = "pending";

/// One piece of a node's state.
#[derive(Clone, Copy)]
enum Piece<'a> {
    /// A cell, or a timer in the form of one.
    Cell(Cell<'a>, Stored<'a>),
    OperatorState(&'a OperatorStateEntry),
    Pending(&'a [u8]),
}

/// A piece, and whose it is.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    node: &'a str,
    record: &'a NodeRecord,
    /// For an operator of a known type.
    node_type: Option<&'a NodeType<dyn OperatorFactory>>,
    state: &'a TableInfo,
    piece: Piece<'a>,
}

/// The part of a checkpoint to read.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    node: Option<&'a str>,
    state: Option<&'a str>,
    /// A key's canonical bytes.
    key: Option<&'a [u8]>,
}

type Visit<'a> = &'a mut dyn FnMut(Item<'_>) -> Result<()>;

/// A checkpoint that is being read. It is neither locked nor changed.
pub struct Inspector {
    /// The checkpoint.
    pub saved: Saved,
    /// Says where a RocksDB snapshot is copied to, to be read.
    backend: Backend,
    registry: &'static Registry,
}

/// All that a node may hold.
fn states_of(record: &NodeRecord) -> Vec<TableInfo> {
    let implied = match record.role {
        Role::Source => Some(TableInfo::new(SPLITS, "splits", None)),
        Role::Operator => (!record.keyed.is_empty()).then(|| TableInfo::new(TIMERS, "timers", None)),
        Role::Sink => Some(TableInfo::new(PENDING, "commits", None)),
    };
    record.schema.tables.iter().cloned().chain(implied).collect()
}

impl Inspector {
    /// Opens what [`Saved::open`] does, or the newest checkpoint of the manifest or script at `location`.
    pub fn open(location: &str, registry: &'static Registry) -> Result<Self> {
        if !location.ends_with(".toml") && !location.ends_with(".sql") {
            return Ok(Self { saved: Saved::open(location)?, backend: Backend::default(), registry });
        }
        let document = (registry.load)(Path::new(location), &[])?;
        let root = document.root();
        root.ignore_rest();
        let checkpoint = root.at("checkpoint");
        let storage = CheckpointDir::from_table(&checkpoint).check(&checkpoint);
        let state = root.at("state");
        let backend = StateSettings::from_table(&state).check(&state).unwrap_or_default().backend;
        document.problems.check()?;
        if root.has("cluster") {
            bail_usage!(
                "a cluster has no checkpoint of the whole job; take one with `wasmill savepoint`, and name that"
            );
        }
        let storage = storage.with_context(|| format!("{location} has no `checkpoint.dir`")).usage()?;
        let none = || format!("there is no checkpoint in {} yet", storage.locate(""));
        Ok(Self { saved: Saved::newest(&storage)?.with_context(none).usage()?, backend, registry })
    }

    /// The node, or the state of one, that `NODE[.STATE]` names.
    pub fn select<'a>(&self, name: &'a str) -> Result<Selection<'a>> {
        let nodes = &self.saved.checkpoint.nodes;
        let (node, state) = name.split_once('.').map_or((name, None), |(node, state)| (node, Some(state)));
        let missing = |what: &str, name: &str, known: Vec<String>| {
            let known: Vec<_> = known.iter().map(|name| excerpt(name.as_bytes())).collect();
            Err(anyhow!("{what} `{}`{}", excerpt(name.as_bytes()), alternatives(name, &known))).usage()
        };
        let Some(record) = nodes.get(node) else {
            return missing("the checkpoint has no node", node, nodes.keys().cloned().collect());
        };
        let states: Vec<_> = states_of(record).into_iter().map(|state| state.name).collect();
        match state {
            Some(state) if !states.iter().any(|known| known == state) => {
                missing(&format!("`{node}` has no state"), state, states)
            }
            _ => Ok(Selection { node: Some(node), state, key: None }),
        }
    }

    /// Visits what one key has. `key` is JSON, or else, or if that finds nothing, the text of a string.
    pub fn read_key(&self, selection: Selection<'_>, key: &str, visit: Visit<'_>) -> Result<bool> {
        let mut found = false;
        for key in spellings(key) {
            if !found {
                self.read(Selection { key: Some(&key), ..selection }, &mut |item| {
                    found = true;
                    visit(item)
                })?;
            }
        }
        Ok(found)
    }

    /// Visits what is selected and had not expired at the checkpoint, node by node.
    pub fn read(&self, selection: Selection<'_>, visit: Visit<'_>) -> Result<()> {
        let mut all_operator_state = self.saved.operator_state()?;
        for (node, record) in &self.saved.checkpoint.nodes {
            if selection.node.is_some_and(|wanted| wanted != node) {
                continue;
            }
            let mut states = states_of(record);
            states.retain(|state| selection.state.is_none_or(|wanted| wanted == state.name));
            let named = |name: &str| states.iter().find(|state| state.name == name);
            let node_type = self.registry.operator(&record.kind).filter(|_| record.role == Role::Operator);
            let mut offer = |state: Option<&TableInfo>, piece: Piece<'_>| {
                state.map_or(Ok(()), |state| visit(Item { node, record, node_type, state, piece }))
            };
            self.read_cells(record, selection.key, &mut |cell, stored| {
                let state = match cell.table.timer_domain() {
                    Some(_) => named(TIMERS),
                    None => states.iter().find(|state| state.table == Some(cell.table)),
                };
                offer(state, Piece::Cell(cell, stored))
            })?;
            let operator_state = all_operator_state.remove(node).unwrap_or_default();
            for (instance, own) in operator_state.instances.iter().enumerate() {
                let is_wanted = |entry: &&OperatorStateEntry| match (&entry.redistribution, selection.key) {
                    (Redistribution::ByKey(key), Some(wanted)) => key == wanted,
                    (redistribution, wanted) => {
                        wanted.is_none() && (instance == 0 || *redistribution != Redistribution::Copy)
                    }
                };
                for entry in own.iter().filter(is_wanted) {
                    offer(named(&entry.name), Piece::OperatorState(entry))?;
                }
            }
            for pending in operator_state.pending.iter().filter(|_| selection.key.is_none()) {
                offer(named(PENDING), Piece::Pending(pending))?;
            }
        }
        Ok(())
    }

    /// Visits the cells and then the timers of each instance of a node, or those of one key.
    fn read_cells(
        &self,
        record: &NodeRecord,
        key: Option<&[u8]>,
        visit: &mut dyn FnMut(Cell<'_>, Stored<'_>) -> Result<()>,
    ) -> Result<()> {
        let key_groups = self.saved.checkpoint.key_groups;
        let group = key.map(|key| key_groups.of(Key::new(key)));
        let taken_at = self.saved.checkpoint.taken_at_ms();
        for (snapshot, &watermark) in record.keyed.iter().zip(&record.watermarks) {
            let groups = match group {
                None => snapshot.groups.clone(),
                Some(group) if snapshot.groups.contains(&group) => group..group + 1,
                Some(_) => continue,
            };
            let storage = &*self.saved.storage;
            let restore = Restore { storage, snapshots: vec![snapshot], key_groups, groups, dropped: &[] };
            let now = Times { event: watermark, processing: taken_at };
            let mut offer = |Entry { cell, stored }: Entry<'_>| {
                let wanted = key.is_none_or(|key| key == cell.key.bytes);
                let live = stored.filter(|stored| wanted && !now.has_expired(stored.stamp));
                live.map_or(Ok(()), |stored| visit(cell, stored))
            };
            if snapshot.format == Format::RocksDb {
                self.backend.read_entries(&restore, &mut offer)?;
                continue;
            }
            // A log also holds what was replaced later, so it is played to its end first.
            let mut state = MemoryState::new(key_groups, String::new());
            self.backend.read_entries(&restore, &mut |entry| (&mut state as &mut dyn State).load(entry))?;
            let mut entries = state.entries().sorted_unstable_by_key(|&Entry { cell, .. }| {
                let is_timer = cell.table.timer_domain().is_some();
                (is_timer, key_groups.of(cell.key), cell.table, cell.key.bytes, cell.sub)
            });
            entries.try_for_each(offer)?;
        }
        Ok(())
    }
}

/// The keys that a user's text may stand for, the likelier first.
pub(crate) fn spellings(text: &str) -> impl Iterator<Item = Vec<u8>> {
    let as_string = |text| {
        let mut key = Vec::new();
        write_string(text, &mut key);
        key
    };
    // A key that was pasted may have brought white space along.
    let trimmed = text.trim();
    let pasted = (trimmed != text).then(|| canonical(trimmed).into_iter().chain([as_string(trimmed)]));
    let null_key = (text == "null").then(|| text.into());
    canonical(text)
        .into_iter()
        .chain(null_key)
        .chain([as_string(text)])
        .chain(pasted.into_iter().flatten())
        .unique()
}

/// The canonical bytes of the key that this JSON text stands for, if it is JSON. An operator that has
/// no `key` has the one key `null`.
fn canonical(text: &str) -> Option<Vec<u8>> {
    let text = serde_json::from_str::<&serde_json::value::RawValue>(text).ok()?.get().as_bytes();
    let mut key = Vec::new();
    if text.starts_with(b"[") {
        elements(text, |part| {
            key.push(if key.is_empty() { b'[' } else { b',' });
            write_canonical(part, &mut key);
        })
        .ok()?;
        key.push(b']');
    } else if text != b"null" {
        write_canonical(text, &mut key);
    }
    Some(key)
}
