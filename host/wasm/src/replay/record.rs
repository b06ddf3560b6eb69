//! Writes replay files.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use wasmill_core::operator::hash_of;
use wasmill_core::warn;

use super::{Blob, FORMAT, Saved, SavedCell, SavedEvent};
use crate::cells::{Cells, Owner};
use crate::plan::{Cursor, NO_SLOT, Plan};
use crate::program::Program;

/// The most files of one operator in the folder.
const MOST_FILES: usize = 100;
/// How many cells of each state are saved though the guest did not read them, since a mended guest
/// may, and their size in all.
const UNREAD_CELLS: usize = 100;
const UNREAD_BYTES: usize = 256 << 10;

/// A call's plan, where that starts, the guest's states, and why it failed.
type FailedCall<'a> = (&'a Plan, &'a Cursor<'a>, &'a mut Cells, &'a str);

/// Saves one operator's failures.
pub struct Recorder {
    operator: String,
    folder: PathBuf,
    has_stopped: AtomicBool,
    /// Instances take turns, so that the count of files holds.
    turn: parking_lot::Mutex<()>,
}

impl Recorder {
    pub fn new(operator: &str, folder: PathBuf) -> Self {
        Self { operator: operator.to_owned(), folder, has_stopped: false.into(), turn: Default::default() }
    }

    /// Whether it still saves failures.
    pub fn has_room(&self) -> bool {
        !self.has_stopped.load(Relaxed)
    }

    /// Saves the plan's only event, whose call has been undone. If it cannot, the job goes on.
    pub fn save(&self, program: &Program, call: FailedCall<'_>) -> Option<PathBuf> {
        let _turn = self.turn.lock();
        let stop = |error| {
            self.has_stopped.store(true, Relaxed);
            let folder = self.folder.display();
            warn!("no more failures of `{}` are saved in {folder}: {error:#}", self.operator);
        };
        self.has_room().then(|| self.write(program, call))?.map_err(stop).ok()
    }

    fn write(&self, program: &Program, (plan, cursor, cells, cause): FailedCall<'_>) -> Result<PathBuf> {
        wasmill_core::disk::create_private_folder(&self.folder)?;
        let is_ours = |name: &str| name.rsplit_once('-').is_some_and(|(owner, _)| owner == self.operator);
        let files = std::fs::read_dir(&self.folder)?.flatten();
        let count = files.filter(|file| is_ours(&file.file_name().to_string_lossy())).count();
        ensure!(count < MOST_FILES, "it holds {MOST_FILES} of them");
        let event = &plan.events[0];
        let owner = plan.owner(plan.events[0].slot);
        let (state, state_is_whole) = gather_state(cells, &owner, event.slot != NO_SLOT)?;
        let saved = Saved {
            format: FORMAT,
            operator: self.operator.clone(),
            cause: cause.to_owned(),
            component: self.copy_component(program)?,
            config: program.settings.config.clone(),
            limits: program.settings.limits,
            event: SavedEvent {
                kind: event.kind,
                key: (event.slot != NO_SLOT).then(|| String::from_utf8_lossy(owner.key.bytes).into_owned()),
                record: Blob::new(plan.first_record(cursor).unwrap_or_default()),
                input: event.input,
                position: event.cause.origin.position,
                time: event.time,
                watermark: event.cause.watermark,
                wall_clock: plan.now,
            },
            state,
            state_is_whole,
        };
        // A failure that comes again after a restart replaces its own file.
        let name = format!("{}-{:016x}.json", self.operator, plan.fingerprint(cursor));
        self.put(Path::new(&name), &serde_json::to_vec_pretty(&saved)?)
    }

    fn copy_component(&self, program: &Program) -> Result<PathBuf> {
        let name = PathBuf::from(format!("{}.wasm", program.hash));
        if !self.folder.join(&name).exists() {
            // If it has been rebuilt since the job started, the user has to name the old one.
            let wasm = std::fs::read(&program.settings.component).ok();
            wasm.filter(|wasm| hash_of(wasm) == program.hash)
                .map(|wasm| self.put(&name, &wasm))
                .transpose()?;
        }
        Ok(name)
    }

    /// Writes a whole file or none, which only its user can read: the config may hold secrets.
    fn put(&self, name: &Path, contents: &[u8]) -> Result<PathBuf> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let path = self.folder.join(name);
        file.write_all(contents)?;
        file.persist(&path)?;
        Ok(path)
    }
}

/// The cells that the failed call read and a few more, and whether those are all there are.
fn gather_state(cells: &mut Cells, owner: &Owner<'_>, has_key: bool) -> Result<(Vec<SavedCell>, bool)> {
    let read = cells.note_reads(false);
    let mut wanted = read.clone();
    let mut room = UNREAD_BYTES;
    let mut is_whole = true;
    let declared = cells.declared.clone();
    for (id, _) in declared.states.iter().enumerate().filter(|(_, spec)| has_key || !spec.kind.is_keyed()) {
        let mut count = 0;
        cells.visit_stored(id, owner, &mut |sub, stored| {
            let address = (id, sub.to_vec());
            let size = sub.len() + stored.value.len();
            if !read.contains(&address) {
                if count == UNREAD_CELLS || size > room {
                    is_whole = false;
                    return ControlFlow::Break(());
                }
                count += 1;
                room -= size;
                wanted.insert(address);
            }
            ControlFlow::Continue(())
        })?;
    }
    let mut saved = Vec::new();
    for (id, sub) in wanted {
        let spec = &declared.states[id];
        let stored = cells.stores.of(spec).state.get(owner.cell(spec, &sub))?;
        saved.extend(stored.filter(|stored| !owner.now.has_expired(stored.stamp)).map(|stored| SavedCell {
            state: spec.name.clone(),
            kind: spec.kind.name().to_owned(),
            sub: Blob::new(&sub),
            value: Blob::new(stored.value),
            version: stored.stamp.version,
        }));
    }
    Ok((saved, is_whole))
}
