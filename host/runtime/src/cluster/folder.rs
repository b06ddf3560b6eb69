//! A cluster's own files in `checkpoint.dir`, beside its partitions' subfolders.
//!
//! A folder that both a cluster and a single host have used holds two histories. Each refuses to go
//! on from its own once the other has run, since it would write the other's output again.

use std::sync::Arc;

use anyhow::{Context, Result};
use wasmill_core::bail_usage;
use wasmill_core::message::excerpt;
use wasmill_core::storage::Storage;

use super::run_spec::RunSpec;
use super::stages::folder_name;
use crate::StartOptions;

/// With the group's name, an empty file that shows that a run has begun.
const SIGN: &str = "cluster-";
/// In a run's first subfolder from before it begins, so that a host can tell that it sees the right folder.
const BEACON: &str = "run";

/// The top of a checkpoint folder, as it was when it was listed.
pub(super) struct Folder {
    storage: Arc<dyn Storage>,
    names: Vec<String>,
}

pub(super) fn within(root: &dyn Storage, name: &str) -> Result<Arc<dyn Storage>> {
    root.within(name).with_context(|| format!("a cluster cannot use {}", root.locate("")))
}

/// The subfolder with the copy of the savepoint that a run starts from.
pub(super) fn start_of(root: &dyn Storage, run: &str) -> Result<Arc<dyn Storage>> {
    within(root, &format!("{run}-start"))
}

pub(super) fn empty(storage: &dyn Storage) -> Result<()> {
    storage.list()?.iter().try_for_each(|name| storage.delete(name))
}

/// Leaves an empty file that outlasts a power cut.
pub(super) fn leave_sign(storage: &dyn Storage, name: &str) -> Result<()> {
    storage.put(name, &mut |_| Ok(()))?;
    storage.sync()
}

impl Folder {
    pub fn list(storage: Arc<dyn Storage>) -> Result<Self> {
        Ok(Self { names: storage.list()?, storage })
    }

    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    /// The groups that have run here.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|name| name.strip_prefix(SIGN))
    }

    /// The newest checkpoint of a single host.
    pub fn newest_checkpoint(&self) -> Option<&String> {
        self.names.iter().filter(|name| name.starts_with("checkpoint-")).max()
    }

    pub fn announce(&self, run: &str) -> Result<()> {
        leave_sign(&*start_of(&*self.storage, run)?, BEACON)
    }

    /// Fails unless this is the folder of `run_spec`'s run, and no single host has used it since.
    pub fn enter(&self, group: &str, run_spec: &RunSpec) -> Result<()> {
        let place = self.storage.locate("");
        if start_of(&*self.storage, &run_spec.run)?.open(BEACON)?.is_none() {
            bail_usage!(
                "group `{group}` keeps its state somewhere else than {place}: every host needs the same \
                 `checkpoint.dir`, shared between them. If that state is gone, start from a savepoint with `--from`, \
                 or over with `--fresh`"
            );
        }
        if self.newest_checkpoint() != run_spec.supersedes.as_ref() {
            bail_usage!(
                "a single host has run the job in {place} since the cluster did. Go on from a savepoint of that with \
                 `--from`, or start over with `--fresh`"
            );
        }
        wasmill_core::storage::close_to_others(&*self.storage, &|name| name.starts_with(&run_spec.run));
        let sign = format!("{SIGN}{group}");
        leave_sign(&*self.storage, &sign)?;
        self.storage.check_conditional_writes(&sign, &[])
    }

    /// Removes the files of a run that is no longer the group's.
    pub fn clear(&self, run_spec: &RunSpec) -> Result<()> {
        for (name, stage) in &run_spec.stages {
            for index in 0..stage.partitions {
                empty(&*within(&*self.storage, &folder_name(&run_spec.run, name, index))?)?;
            }
        }
        empty(&*start_of(&*self.storage, &run_spec.run)?)
    }
}

/// Keeps a single host from starting empty, or from an old checkpoint, where a cluster has run. Returns
/// the files that say so, for the job to remove once it has replaced that state.
pub fn admit_one_host(storage: &dyn Storage, options: &StartOptions) -> Result<Vec<String>> {
    let signs: Vec<_> = storage.list()?.into_iter().filter(|name| name.starts_with(SIGN)).collect();
    match signs.first().map(|sign| &sign[SIGN.len()..]) {
        Some(group) if !options.fresh && options.from.is_none() => bail_usage!(
            "{} holds the state of the cluster `{}`. To move it to one host, run `wasmill stop --savepoint` on the \
             cluster and start from that with `--from`; `--fresh` starts over",
            storage.locate(""),
            excerpt(group.as_bytes())
        ),
        _ => Ok(signs),
    }
}
