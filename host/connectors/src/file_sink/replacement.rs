//! Replaces the old files of each subfolder when a run first commits there.
//!
//! The start lists the old files in a note in the sink's folder. A commit removes those of its subfolders before it
//! gives any new file its name. A restore repeats that commit with the same note, so after a kill at any moment no
//! subfolder has both old files and new, and one that the run never commits to has lost none.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracing::info;
use wasmill_core::error::Mark;
use wasmill_core::message::{counted, excerpt};
use wasmill_core::sink::Start;

use super::folder::Folder;
use super::outputs::Output;
use super::part::Part;

/// Query engines pass over names that start with an underscore.
const NOTE: &str = "_wasmill-replacing";

/// What a start with `--overwrite` has agreed to. The default is that of a folder with no note.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The run and the branch that replace `files`.
    run: String,
    branch: String,
    /// By subfolder, the paths of the old files.
    files: BTreeMap<String, BTreeSet<String>>,
    /// The runs that have started anew beside older output. The older run may go on beside theirs.
    later_runs: BTreeSet<String>,
}

impl Replacement {
    pub fn read(folder: &dyn Folder) -> Result<Self> {
        let Some(mut file) = folder.open(NOTE)? else { return Ok(Self::default()) };
        let place = folder.place();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(|| format!("cannot read {place}/{NOTE}")).retryable()?;
        // On HDFS a kill can leave it empty. The next start is then refused, as if nobody had agreed.
        let note = if bytes.is_empty() { Some(Self::default()) } else { serde_json::from_slice(&bytes).ok() };
        let note = note.filter(Self::names_only_parts);
        note.with_context(|| format!("{place}/{NOTE} is damaged; remove it, and pass --overwrite again"))
    }

    /// Nothing else may be removed on a note's word.
    fn names_only_parts(&self) -> bool {
        self.files.iter().all(|(subfolder, paths)| {
            let name_of = |path: &str| Part::from_committed_name(path.rsplit('/').next()?, subfolder);
            !subfolder.starts_with('/')
                && subfolder.split('/').all(|name| !name.starts_with('.'))
                && paths
                    .iter()
                    .all(|path| name_of(path).is_some_and(|(part, at)| part.committed_name(at) == *path))
        })
    }

    /// Stores it durably, in the place of the folder's note.
    pub fn write(&self, folder: &dyn Folder) -> Result<()> {
        if *self == Self::default() {
            folder.remove(NOTE)?
        } else {
            folder.put(NOTE, &serde_json::to_vec(self)?)?
        }
        folder.sync_names("")
    }

    /// Whether `start` goes on from the start that made it.
    fn is_for(&self, start: Start<'_>) -> bool {
        self.run == start.run && start.branch.starts_with(&self.branch)
    }

    /// Whether another start than the one that `start` goes on from was the last to replace subfolders.
    pub fn is_anothers(&self, start: Start<'_>) -> bool {
        !self.run.is_empty() && !self.is_for(start)
    }

    /// Whether `start` is to replace this file if it writes to its subfolder.
    pub fn lists(&self, output: &Output, start: Start<'_>) -> bool {
        self.is_for(start)
            && self.files.get(&output.part.subfolder).is_some_and(|it| it.contains(&output.name))
    }

    /// Whether `start` needs no further consent to run beside this file.
    pub fn allows(&self, output: &Output, start: Start<'_>) -> bool {
        let is_later = |run: &str| self.later_runs.contains(run);
        self.lists(output, start) || (!start.anew && !is_later(start.run) && is_later(output.part.run()))
    }

    /// The one with which `start` replaces `old`.
    pub fn next(&self, start: Start<'_>, old: &[&Output]) -> Self {
        let mut next = Self { later_runs: self.later_runs.clone(), ..Self::default() };
        for output in old {
            next.files.entry(output.part.subfolder.clone()).or_default().insert(output.name.clone());
        }
        if !old.is_empty() {
            (next.run, next.branch) = (start.run.to_owned(), start.branch.to_owned());
            next.later_runs.extend(start.anew.then(|| start.run.to_owned()));
        }
        next
    }

    /// Durably removes the old files from the subfolder that `part` is about to be committed to.
    pub fn make_room(&mut self, part: &Part, folder: &dyn Folder) -> Result<()> {
        let Some(old) = self.files.get(&part.subfolder).filter(|_| part.run() == self.run) else {
            return Ok(());
        };
        old.iter().try_for_each(|name| folder.remove(name))?;
        folder.sync_names(&part.subfolder)?;
        let subfolder = excerpt(part.subfolder.as_bytes());
        info!("replacing {} in {}/{subfolder}", counted(old.len() as u64, "old file"), folder.place());
        self.files.remove(&part.subfolder);
        if self.files.is_empty() {
            *self = Self::default();
            self.write(folder)?;
        }
        Ok(())
    }
}
