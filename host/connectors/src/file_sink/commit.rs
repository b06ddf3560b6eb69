//! Commits hidden files by renaming them, and rolls a folder back to a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use wasmill_core::error::ErrorClass;
use wasmill_core::message::excerpt;
use wasmill_core::sink::Start;
use wasmill_core::storage::Access;
use wasmill_core::warn;

use super::folder::{Folder, Receipt, Stage};
use super::part::{Part, Pending};
use super::{open_folder, segments};

/// A file whose name starts with `part-`.
struct Output {
    /// Its path within the folder.
    name: String,
    /// Its part and the checkpoint that committed it, unless another program wrote it.
    ours: Option<(Part, u64)>,
}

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
    overwrite: bool,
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

/// Whether a committed file would be mixed with this start's output, or repeated by it.
fn is_in_the_way(output: &Output, start: Start<'_>) -> bool {
    output.ours.as_ref().is_some_and(|(part, checkpoint)| {
        start.anew || part.run() != start.run || *checkpoint > start.checkpoint
    })
}

impl Committer {
    pub fn new(folder: Arc<dyn Folder>, access: Access, depth: usize) -> Self {
        Self { folder, access, depth, state: Mutex::default() }
    }

    /// The committed files, in name order.
    fn outputs(&self) -> Result<Vec<Output>> {
        let mut names = self.folder.files(self.depth)?;
        names.sort_unstable();
        let output = |path: String| {
            let (subfolder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            let ours = name.starts_with("part-").then(|| Part::from_committed_name(name, subfolder))?;
            Some(Output { name: path, ours })
        };
        Ok(names.into_iter().filter_map(output).collect())
    }

    /// The files with this extension that a sink has committed, oldest first.
    pub fn committed(&self, extension: &str) -> Result<Vec<String>> {
        let ours = self.outputs()?.into_iter().filter_map(|output| Some((output.ours?.1, output.name)));
        let ours = BTreeSet::from_iter(ours.filter(|(_, name)| name.ends_with(extension)));
        Ok(ours.into_iter().map(|(_, name)| name).collect())
    }

    /// The schema that the latest checkpoint has for this folder.
    pub fn schema(&self) -> Option<Vec<u8>> {
        self.state.lock().schema.clone()
    }

    pub fn check(&self, start: Start<'_>) -> Result<()> {
        self.folder.lock()?;
        self.state.lock().overwrite = start.overwrite;
        let folder = self.folder.place();
        let outputs = self.outputs()?;
        let name = |output: &Output| excerpt(output.name.as_bytes());
        let foreign = outputs.iter().find(|output| start.anew && output.ours.is_none());
        if start.overwrite {
            if let Some(foreign) = foreign {
                warn!("{} stays in {folder}, since another program wrote it", name(foreign));
            }
            return Ok(());
        }
        let is_this_run = |output: &&Output| {
            !start.anew && output.ours.as_ref().is_some_and(|(part, _)| part.run() == start.run)
        };
        let in_the_way = outputs.iter().find(|output| is_in_the_way(output, start)).or(foreign);
        let is_ahead = self.folder.receipt()?.is_some_and(|receipt| {
            !start.anew && receipt.run == start.run && receipt.stage.0 > start.checkpoint
        });
        let refusal = match in_the_way.filter(|output| !is_this_run(output)) {
            Some(output) => anyhow!(
                "{folder} holds the output of another run, such as {}; pass --overwrite to replace it, or give the \
                 sink another `path`",
                name(output)
            ),
            None if in_the_way.is_some() || is_ahead => anyhow!(
                "output was committed to {folder} after checkpoint {}, and would now be written again; pass \
                 --overwrite to replace it, or give the sink another `path`",
                start.checkpoint
            ),
            None => return Ok(()),
        };
        Err(ErrorClass::Usage.mark(refusal))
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
        self.keep(&closed, state.overwrite)
    }

    pub fn clean(&self, start: Start<'_>) -> Result<()> {
        let mut state = self.state.lock();
        self.folder.take_over()?;
        if state.overwrite {
            let mut changed = BTreeSet::new();
            for output in self.outputs()?.iter().filter(|output| is_in_the_way(output, start)) {
                // A file that was open at the checkpoint starts with rows that will not come again.
                match output.ours.as_ref().filter(|(part, _)| state.open.contains_key(part)) {
                    Some((part, _)) => self.folder.rename(&output.name, &part.hidden_name())?,
                    None => self.folder.remove(&output.name)?,
                }
                changed.extend(output.ours.as_ref().map(|(part, _)| part.subfolder.clone()));
            }
            // An earlier try may have died before it had synced what it removed.
            self.folder.sync_all_names(self.depth)?;
            changed.iter().for_each(|subfolder| self.folder.prune(subfolder));
        }
        // The writers that had these open may not exist at a new parallelism, so they are closed here.
        let open: Vec<_> = std::mem::take(&mut state.open).into_values().collect();
        self.keep(&open, state.overwrite)?;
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
        state.overwrite = false;
        Ok(())
    }

    /// Commits each file at its promised length, unless that has been done.
    fn keep(&self, committables: &[Committable], accept_loss: bool) -> Result<()> {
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
