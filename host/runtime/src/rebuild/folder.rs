//! The files of a rebuild, which lie among the job's checkpoints under names of their own.

use std::io::Read;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use wasmill_core::checkpoint::Saved;
use wasmill_core::storage::{Content, Storage};
use xxhash_rust::xxh3::xxh3_64;

use crate::Pipeline;

const PREFIX: &str = "rebuild-";

/// What a start finds of rebuilds, and what it leaves of its own.
pub(super) struct Folder {
    /// Stands for the pipeline and the nodes to rebuild, unless there are none.
    request: Option<String>,
    /// The files of any rebuild that were there.
    found: Vec<String>,
}

impl Folder {
    pub fn new(pipeline: &Pipeline, names: &[String], storage: &dyn Storage) -> Result<Self> {
        let request = format!("{} {}", pipeline.fingerprint, names.iter().sorted().join(" "));
        let request = (!names.is_empty()).then(|| format!("{PREFIX}{:016x}", xxh3_64(request.as_bytes())));
        Ok(Self { request, found: files_in(storage)? })
    }

    /// An empty file that keeps a supervisor, which repeats the flag at each restart, from rebuilding each time.
    fn marker(&self) -> Option<String> {
        self.request.as_ref().map(|request| format!("{request}.done"))
    }

    /// Whether this very rebuild was done, and every start since has asked for it.
    pub fn is_done(&self) -> bool {
        self.marker().is_some_and(|marker| self.found.contains(&marker))
    }

    /// The store for the checkpoints of a rebuild up to `saved`. What any other rebuild has left is removed.
    pub fn open(&self, saved: &Saved) -> Result<Arc<dyn Storage>> {
        let checkpoint = &saved.checkpoint;
        let target = xxh3_64(format!("{} {}", checkpoint.run, checkpoint.operator_state.name).as_bytes());
        let prefix = format!("{}-{target:016x}-", self.request.as_deref().unwrap_or(PREFIX));
        let mut others = self.found.iter().filter(|name| !name.starts_with(&prefix));
        others.try_for_each(|name| saved.storage.delete(name))?;
        Ok(Arc::new(Prefixed { inner: saved.storage.clone(), prefix }))
    }

    /// Leaves only the marker, if this start has asked for a rebuild.
    pub fn close(&self, storage: &dyn Storage) -> Result<()> {
        let marker = self.marker();
        let Some(marker) = &marker else {
            return self.found.iter().try_for_each(|name| storage.delete(name));
        };
        storage.put(marker, &mut |_| Ok(()))?;
        storage.sync()?;
        files_in(storage)?.iter().filter(|&name| name != marker).try_for_each(|name| storage.delete(name))
    }
}

/// In the order of their names, so that a checkpoint's metadata goes before its files.
fn files_in(storage: &dyn Storage) -> Result<Vec<String>> {
    Ok(storage.list()?.into_iter().filter(|name| name.starts_with(PREFIX)).sorted().collect())
}

/// The objects of a store whose names start with `prefix`.
struct Prefixed {
    inner: Arc<dyn Storage>,
    prefix: String,
}

impl Prefixed {
    fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

impl Storage for Prefixed {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        self.inner.put(&self.name(name), content)
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.inner.publish(&self.name(name), bytes)
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        self.inner.open(&self.name(name))
    }

    fn list(&self) -> Result<Vec<String>> {
        let names = self.inner.list()?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(&self.prefix)).map(str::to_owned).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.inner.delete(&self.name(name))
    }

    fn sync(&self) -> Result<()> {
        self.inner.sync()
    }

    /// The job owns the whole store. One that has lost it cannot publish the result.
    fn lock(&self) -> Result<bool> {
        Ok(true)
    }

    fn locate(&self, name: &str) -> String {
        self.inner.locate(&self.name(name))
    }
}
