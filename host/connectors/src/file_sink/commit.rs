//! Commits hidden files by renaming them, and rolls a folder back to a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use wasmill_core::sink::Start;
use wasmill_core::storage::Access;
use wasmill_core::time::Timestamp;
use wasmill_core::warn;

use super::folder::{Folder, Receipt, Stage};
use super::obstacles::{Obstacles, Overwrite};
use super::outputs::Listing;
use super::part::{Part, Pending};
use super::replacement::Replacement;
use super::{open_folder, segments};

/// A file that a checkpoint covers up to a length.
struct Committable {
    folder: Arc<dyn Folder>,
    part: Part,
    length: u64,
    stage: Stage,
}

impl Committable {
    /// Whether its length counts rows.
    fn is_in_segments(&self) -> bool {
        self.stage.1 && self.part.is_parquet()
    }
}

#[derive(Default)]
struct State {
    overwrite: Overwrite,
    /// That of this folder, once it has been read.
    replacement: Option<Replacement>,
    /// The files that were open at the latest checkpoint.
    open: BTreeMap<Part, Committable>,
    /// The schema that the latest checkpoint has for this folder.
    schema: Option<Vec<u8>>,
}

pub struct Committer {
    folder: Arc<dyn Folder>,
    /// Reaches a folder that the sink had earlier.
    access: Access,
    /// How deep the subfolders go.
    depth: usize,
    state: Mutex<State>,
}

impl Committer {
    pub fn new(folder: Arc<dyn Folder>, access: Access, depth: usize) -> Self {
        Self { folder, access, depth, state: Mutex::default() }
    }

    /// The files with this extension that a sink has committed, oldest first.
    pub fn committed(&self, extension: &str) -> Result<Vec<String>> {
        let outputs = Listing::of(&*self.folder, self.depth)?.outputs.into_iter();
        let ours = outputs.filter(|output| output.name.ends_with(extension));
        let ours = BTreeSet::from_iter(ours.map(|output| (output.checkpoint, output.name)));
        Ok(ours.into_iter().map(|(_, name)| name).collect())
    }

    /// The schema that the latest checkpoint has for this folder.
    pub fn schema(&self) -> Option<Vec<u8>> {
        self.state.lock().schema.clone()
    }

    /// See [`Obstacles::check`].
    pub fn check(&self, start: Start<'_>, cut: Option<Timestamp>) -> Result<()> {
        self.folder.lock()?;
        self.state.lock().overwrite = Obstacles::find(&*self.folder, self.depth, start)?.check(cut)?;
        Ok(())
    }

    pub fn has_place_of(&self, pending: &[u8]) -> bool {
        Pending::decode(pending).is_ok_and(|pending| pending.folder == self.folder.place())
    }

    pub fn commit(&self, pending: &[Vec<u8>]) -> Result<()> {
        let mut state = self.state.lock();
        let mut closed = Vec::new();
        let mut folders = vec![self.folder.clone()];
        for bytes in pending {
            let pending = Pending::decode(bytes)?;
            if !pending.schema.is_empty() && pending.folder == self.folder.place() {
                state.schema = Some(pending.schema);
            }
            let folder = match folders.iter().find(|folder| folder.place() == pending.folder) {
                Some(folder) => folder.clone(),
                None => {
                    folders.push_mut(open_folder(self.access.find(&pending.folder, Path::new(""))?)?).clone()
                }
            };
            let committable = |part, length, is_open| Committable {
                folder: folder.clone(),
                part,
                length,
                stage: (pending.checkpoint, is_open),
            };
            for (part, length) in pending.closed {
                state.open.remove(&part);
                closed.push(committable(part, length, false));
            }
            for (part, length) in pending.open {
                state.open.insert(part.clone(), committable(part, length, true));
            }
        }
        self.keep(&closed, &mut state)
    }

    pub fn clean(&self, start: Start<'_>) -> Result<()> {
        let mut state = self.state.lock();
        self.folder.take_over()?;
        let obstacles = Obstacles::find(&*self.folder, self.depth, start)?;
        state.replacement = Some(obstacles.clear(state.overwrite, |part| state.open.contains_key(part))?);
        // The writers that had these open may not exist at a new parallelism, so they are closed here.
        let open: Vec<_> = std::mem::take(&mut state.open).into_values().collect();
        self.keep(&open, &mut state)?;
        let names = self.folder.files(0)?;
        // In this order, none of the names can be those of a successor's files.
        self.folder.confirm_owner()?;
        names
            .iter()
            .filter(|name| Part::is_hidden_name(name))
            .try_for_each(|name| self.folder.remove(name))?;
        self.folder.set_receipt(&Receipt { run: start.run.to_owned(), stage: (start.checkpoint, true) })?;
        self.folder.sync_names("")?;
        // The user agreed to what stood in the way at the start, and to nothing since.
        state.overwrite = Overwrite::Nothing;
        Ok(())
    }

    /// Commits each file at its promised length, unless that has been done.
    fn keep(&self, committables: &[Committable], state: &mut State) -> Result<()> {
        let accept_loss = state.overwrite != Overwrite::Nothing;
        if !committables.is_empty() {
            self.folder.confirm_owner()?;
        }
        let mut waiting = Vec::new();
        for committable in committables {
            waiting.extend(
                self.find(committable, accept_loss)?.map(|(folder, length)| (folder, length, committable)),
            );
        }
        // The receipt comes first, since a consumer may take a file the moment that it has its name.
        if let Some((.., latest)) = waiting.iter().rfind(|(folder, ..)| folder.place() == self.folder.place())
        {
            self.folder.set_receipt(&Receipt { run: latest.part.run().to_owned(), stage: latest.stage })?;
        }
        // What is committed already is synced too, since whoever renamed it may have died before that.
        let mut changed = BTreeMap::new();
        let own = committables.iter().map(|committable| (&*self.folder, committable));
        for (folder, committable) in
            own.chain(waiting.iter().map(|&(folder, _, committable)| (folder, committable)))
        {
            let subfolders = Path::new(&committable.part.subfolder).ancestors().filter_map(Path::to_str);
            changed.extend(subfolders.map(|subfolder| ((folder.place(), subfolder), folder)));
        }
        for (folder, length, committable) in waiting {
            if folder.place() != self.folder.place() {
                Replacement::read(folder)?.make_room(&committable.part, folder)?;
            } else {
                let known = state.replacement.take().map_or_else(|| Replacement::read(folder), Ok)?;
                state.replacement.insert(known).make_room(&committable.part, folder)?;
            }
            let hidden = committable.part.hidden_name();
            if committable.is_in_segments() {
                folder.lock()?;
                segments::join(folder, &committable.part, committable.length)?;
            } else if length > committable.length || committable.stage.1 {
                // One that was open may have been cut already, by a process that died before the sync.
                folder.lock()?;
                folder.truncate(&hidden, committable.length)?;
            }
            folder.share(&hidden);
            folder.rename(&hidden, &committable.part.committed_name(committable.stage.0))?;
        }
        changed.into_iter().try_for_each(|((_, subfolder), folder)| folder.sync_names(subfolder))
    }

    /// The folder in which a file waits to be committed and its length there, or `None` if it needs
    /// nothing more. The pipeline may have been moved, or the sink given another `path`.
    fn find<'a>(
        &'a self,
        committable: &'a Committable,
        accept_loss: bool,
    ) -> Result<Option<(&'a dyn Folder, u64)>> {
        let Committable { part, stage: (checkpoint, _), .. } = committable;
        let committed = part.committed_name(*checkpoint);
        let mut receipts = Vec::new();
        let mut fault = "is gone";
        for folder in [&*self.folder, &*committable.folder] {
            match folder.length(&part.hidden_name())? {
                Some(length) if length >= committable.length || committable.is_in_segments() => {
                    return Ok(Some((folder, length)));
                }
                Some(_) => fault = "is shorter than it was",
                None if folder.length(&committed)?.is_some() => return Ok(None),
                None => receipts.extend(folder.receipt()?.filter(|receipt| receipt.run == part.run())),
            }
        }
        let place = committable.folder.place();
        let hidden = part.hidden_name();
        let lost =
            format!("{place}/{hidden} {fault}, and held rows that checkpoint {checkpoint} had yet to commit");
        match receipts.iter().map(|receipt| receipt.stage).max() {
            Some(latest) if latest >= committable.stage => {}
            None if fault == "is gone" => warn!(
                "{committed} is not in {place}; unless a consumer has taken it, its rows are missing, and --fresh \
                 starts over"
            ),
            _ if accept_loss => warn!("{lost}; going on without them"),
            _ => bail!(
                "{lost}; put it back, start over with --fresh --overwrite, or go on without them with --overwrite"
            ),
        }
        Ok(None)
    }
}
