//! The committed output that is in the way of a start: the refusal, and what `--overwrite` does with it.

use std::collections::BTreeSet;

use anyhow::Result;
use tracing::info;
use wasmill_core::message::excerpt;
use wasmill_core::sink::Start;
use wasmill_core::time::{Timestamp, rfc3339};
use wasmill_core::{bail_usage, warn};

use super::folder::Folder;
use super::outputs::{Listing, Output, inventory};
use super::part::Part;
use super::replacement::Replacement;

/// What the user has agreed to give up.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Overwrite {
    #[default]
    Nothing,
    /// What is in the way in the subfolders that the run writes to.
    Subfolders,
    /// All that is in the way.
    All,
}

/// A sink's folder as a start finds it.
pub struct Obstacles<'a> {
    folder: &'a dyn Folder,
    /// How deep the subfolders go.
    depth: usize,
    start: Start<'a>,
    listing: Listing,
    replacement: Replacement,
}

impl<'a> Obstacles<'a> {
    pub fn find(folder: &'a dyn Folder, depth: usize, start: Start<'a>) -> Result<Self> {
        Ok(Self {
            folder,
            depth,
            start,
            listing: Listing::of(folder, depth)?,
            replacement: Replacement::read(folder)?,
        })
    }

    fn outputs(&self, is_wanted: impl Fn(&Output) -> bool) -> Vec<&Output> {
        self.listing.outputs.iter().filter(|output| is_wanted(output)).collect()
    }

    /// The files that an `--overwrite` gives up.
    fn in_the_way(&self) -> Vec<&Output> {
        self.outputs(|output| output.is_in_the_way(self.start) || self.replacement.lists(output, self.start))
    }

    /// Those of them that no earlier start has agreed to.
    fn unagreed(&self) -> Vec<&Output> {
        self.outputs(|output| {
            output.is_in_the_way(self.start) && !self.replacement.allows(output, self.start)
        })
    }

    /// Refuses the start, or returns what it may remove. `cut` is a bound of the input that lies within a subfolder.
    pub fn check(&self, cut: Option<Timestamp>) -> Result<Overwrite> {
        let (start, place) = (self.start, self.folder.place());
        let foreign =
            self.listing.foreign.first().filter(|_| start.anew).map(|name| excerpt(name.as_bytes()));
        if !start.anew && self.replacement.is_anothers(start) {
            warn!(
                "another start has replaced subfolders of {place} since this checkpoint; rows that both write may be \
                 there twice"
            );
        }
        if start.overwrite {
            foreign.iter().for_each(|name| warn!("{name} stays in {place}, since another program wrote it"));
            if start.overwrite_all || self.depth == 0 {
                return Ok(Overwrite::All);
            }
            if let Some(cut) = cut.filter(|_| !self.in_the_way().is_empty()) {
                bail_usage!(
                    "its input starts or ends at {}, in the middle of a folder of {place}, so --overwrite would remove \
                     rows that this run does not write again; move `time.start` and `time.end` to where `folders` \
                     changes, or give the sink another `path`",
                    rfc3339(cut)
                );
            }
            return Ok(Overwrite::Subfolders);
        }
        let unagreed = self.unagreed();
        let is_ahead = self.folder.receipt()?.is_some_and(|receipt| {
            !start.anew && receipt.run == start.run && receipt.stage.0 > start.checkpoint
        });
        let why = match foreign {
            _ if unagreed.iter().any(|output| !output.is_of(start)) => {
                format!("{place} holds the output of another run")
            }
            Some(name) => format!("{place} holds the output of another run or program, such as {name}"),
            None if is_ahead || !unagreed.is_empty() => format!(
                "output was committed to {place} after checkpoint {}, and would now be written again",
                start.checkpoint
            ),
            None => return Ok(Overwrite::Nothing),
        };
        let choices = match (&self.in_the_way()[..], self.depth) {
            ([], _) => "--overwrite goes on, and removes no file".to_owned(),
            (old, 0) => format!("--overwrite removes {}", inventory(old)),
            (old, _) => format!(
                "--overwrite-all removes {}\n  --overwrite replaces them only in the folders that this run writes to",
                inventory(old)
            ),
        };
        bail_usage!("{why}; give the sink another `path`, or pass a flag:\n  {choices}")
    }

    /// Removes what `overwrite` gives up at once, and returns what is left to the commits. `is_open` tells the files
    /// that were open at the restored checkpoint.
    pub fn clear(&self, overwrite: Overwrite, is_open: impl Fn(&Part) -> bool) -> Result<Replacement> {
        let Self { folder, start, .. } = *self;
        let given_up = match overwrite {
            Overwrite::All | Overwrite::Subfolders => self.in_the_way(),
            Overwrite::Nothing => self.outputs(|output| self.replacement.lists(output, start)),
        };
        let (reopened, old): (Vec<_>, Vec<_>) =
            given_up.into_iter().partition(|output| is_open(&output.part));
        // A file that was open at the checkpoint starts with rows that will not come again.
        reopened.iter().try_for_each(|output| folder.rename(&output.name, &output.part.hidden_name()))?;
        let (removed, next) = match overwrite {
            Overwrite::All => (&old[..], Replacement::default()),
            _ => (&[][..], self.replacement.next(start, &old)),
        };
        removed.iter().try_for_each(|output| folder.remove(&output.name))?;
        if overwrite != Overwrite::Nothing || next != self.replacement {
            // An earlier try may have died before it had synced what it removed.
            folder.sync_all_names(self.depth)?;
        }
        let changed =
            BTreeSet::from_iter(reopened.iter().chain(removed).map(|output| &output.part.subfolder));
        changed.into_iter().for_each(|subfolder| folder.prune(subfolder));
        if next != self.replacement {
            next.write(folder)?;
        }
        if !removed.is_empty() {
            info!("removed from {}: {}", folder.place(), inventory(removed));
        } else if !old.is_empty() {
            info!(
                "{} holds old output: {}. Each folder keeps its own until this run writes to it",
                folder.place(),
                inventory(&old)
            );
        }
        Ok(next)
    }
}
